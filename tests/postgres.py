"""A PostgreSQL cluster of the tests' own, and a standby and a PgBouncer for it, each on a free loopback port."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from tests.harness import eventually
from tests.programs import program

PASSWORD = "open-sesame"


class Cluster:
    def __init__(self, *, fsync=False, standby_of=None):
        self._primary, self._is_running = standby_of, False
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
        if self._primary:
            options = "--no-sync --no-manifest --checkpoint fast --wal-method fetch --write-recovery-conf"
            self._run("pg_basebackup", "-D", "data", "--dbname", self._primary.url(), *options.split())
        else:
            options = "--no-sync --no-locale -E UTF8 -U ordergate -A password --pwfile password"
            self._run("initdb", "-D", "data", *options.split())
        with (self._folder / "data/postgresql.conf").open("a") as file:
            file.write(f"listen_addresses = '127.0.0.1'\nport = {self.port}\n")
            file.write(f"unix_socket_directories = ''\nfsync = {self._fsync}\n")
            # In the folder, so that a killed server leaves nothing outside it.
            file.write("dynamic_shared_memory_type = mmap\n")
        self.start()
        if self._primary:
            self._primary.configure("synchronous_standby_names", "*")
            eventually(lambda: self.sql(self._primary.url(), "SELECT sync_state FROM pg_stat_replication") == "sync")
        return self

    def __exit__(self, *_):
        if self._is_running:
            self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        self._run("pg_ctl", "-D", "data", "-l", "log", "--wait", "start")
        self._is_running = True

    def crash(self):
        """No checkpoint is written, so the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "-D", "data", "--mode", "immediate", "--wait", "stop")
        self._is_running = False

    def kill(self):
        """SIGKILL for the server and each of its children. It needs Linux."""
        lines = (self._folder / "data/postmaster.pid").read_text().splitlines()
        server, shared_memory = int(lines[0]), lines[6].split()[1]
        os.kill(server, signal.SIGSTOP)
        for pid in *Path(f"/proc/{server}/task/{server}/children").read_text().split(), server:
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        self._is_running = False
        subprocess.run(["ipcrm", "--shmem-id", shared_memory], check=True)

    def promote(self):
        self._run("pg_ctl", "-D", "data", "--wait", "promote")

    def configure(self, name, value):
        self.sql(self.url(), f"ALTER SYSTEM SET {name} = '{value}'")
        self._run("pg_ctl", "-D", "data", "reload")

    def url(self, database="postgres"):
        return url_for(self, database=database)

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


def url_for(*servers, database="postgres"):
    """One URL that lists the port of each."""
    hosts = ",".join(f"127.0.0.1:{it.port}" for it in servers)
    return f"postgresql://ordergate:{PASSWORD}@{hosts}/{database}"


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
