"""A PostgreSQL cluster of the tests' own, in a temporary folder and on a free loopback port."""

import os
import shutil
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path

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
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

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

    def sql(self, url, statement):
        return self._run("psql", "--no-psqlrc", "--no-align", "--tuples-only", "--command", statement, url).strip()

    def _run(self, name, *arguments):
        argv = [self._bin / name, *arguments]
        done = subprocess.run(argv, cwd=self._folder, user=self._user, env={}, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
