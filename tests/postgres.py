"""A PostgreSQL cluster of the tests' own, and a PgBouncer for it, each on a free loopback port."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from tests.harness import eventually
from tests.programs import program

PASSWORD = "open-sesame"


class Cluster:
    def __init__(self, *, fsync=False):
        # The tests kill processes and never the machine, so for them the system's cache is as good as the disk.
        self._fsync = "on" if fsync else "off"
        versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda it: float(it.parent.name))
        self._bin = Path(program("initdb", "postgresql", versions[-1] if versions else None)).resolve().parent
        # PostgreSQL will not run as root, and pytest's own folders are closed to other users.
        self._user = "nobody" if os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="ordergate-postgres-"))
        self._names = count()
        self.port = _free_port()

    def __enter__(self):
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        options = "--no-sync --no-locale -E UTF8 -U ordergate -A password --pwfile password"
        self._run("initdb", "-D", "data", *options.split())
        with (self._folder / "data/postgresql.conf").open("a") as file:
            file.write(f"listen_addresses = '127.0.0.1'\nport = {self.port}\n")
            file.write(f"unix_socket_directories = ''\nfsync = {self._fsync}\n")
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        self._run("pg_ctl", "-D", "data", "-l", "log", "--wait", "start")

    def crash(self):
        """No checkpoint is written, so the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "-D", "data", "--mode", "immediate", "--wait", "stop")

    def url(self, database="postgres"):
        return f"postgresql://ordergate:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_schema(self):
        """As good as a database of its own, and much quicker to make."""
        self.sql(self.url(), f"CREATE SCHEMA {(name := f'store{next(self._names)}')}")
        return f"{self.url()}?options=-csearch_path%3D{name}"

    def new_database(self, options=""):
        self.sql(self.url(), f"CREATE DATABASE {(name := f'store{next(self._names)}')} {options}")
        return self.url(name)

    def restored(self, url):
        """A new database, from a dump of this one."""
        self._run("pg_dump", "--format", "custom", "--file", "dump", url)
        self._run("pg_restore", "--dbname", copy := self.new_database(), "dump")
        return copy

    @contextmanager
    def pooled(self, url, **settings):
        """`url`, by way of a PgBouncer with `settings`."""
        port = _free_port()
        own = {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": "", "auth_file": "users"}
        lines = ["[databases]", f"* = host=127.0.0.1 port={self.port}", "[pgbouncer]"]
        lines += (f"{name} = {value}" for name, value in (own | settings).items())
        (self._folder / "users").write_text(f'"ordergate" "{PASSWORD}"\n')
        (self._folder / f"{port}.ini").write_text("\n".join(lines) + "\n")
        argv = [program("pgbouncer", "pgbouncer", "/usr/sbin"), "--quiet", f"{port}.ini"]
        with subprocess.Popen(argv, cwd=self._folder, user=self._user, env={}) as process:
            try:
                eventually(lambda: _is_listening(port))
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                process.kill()

    def sql(self, url, statement):
        return self._run("psql", "--no-psqlrc", "--no-align", "--tuples-only", "--command", statement, url).strip()

    def _run(self, name, *arguments):
        argv = [self._bin / name, *arguments]
        done = subprocess.run(argv, cwd=self._folder, user=self._user, env={}, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
