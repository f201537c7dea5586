"""A SQLite store as a file: locking it, opening it to read, and copying it."""

import os
import secrets
import sqlite3
from contextlib import closing
from pathlib import Path

from gateway.storage.archives import FILE_NAMES
from gateway.storage.database import OWN_TABLES, StoreError
from gateway.storage.schema import LAST_MIGRATION

BUSY_SECONDS = 2
_PAGES_PER_COPY = 1024


def take_lock(path: Path, advice: str) -> sqlite3.Connection:
    """An exclusive lock on a file beside the store. The system drops it when this process dies, however it dies."""
    try:
        lock = sqlite3.connect(f"{path.resolve()}-lock", timeout=0, isolation_level=None, check_same_thread=False)
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise StoreError(f"another ordergate process is using {path}; {advice}") from None
        raise StoreError(f"cannot open {path}: {error}") from error
    return lock


def copy_store(path: Path, empty_file: Path) -> tuple[int, list[str]]:
    """Copy one moment of a store of any version, whoever is writing to it. Returns its last entry and its archives."""
    source, _ = begin_reading(path)
    try:
        with closing(source), closing(sqlite3.connect(empty_file, isolation_level=None)) as copy:
            copy.execute("PRAGMA journal_mode = OFF")
            # The open read keeps later commits from restarting the copy. The callback lets Ctrl-C through.
            source.backup(copy, pages=_PAGES_PER_COPY, progress=lambda *_: None)
            # Out of WAL mode it is one file, which can be read from read-only media.
            copy.execute("PRAGMA journal_mode = DELETE")
            name_copy(copy)
            if (fault := copy.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise StoreError(f"cannot copy {path}: it is damaged ({' '.join(fault.split())})")
            archives = [name for (name,) in copy.execute(FILE_NAMES)] if "archives" in tables_in(copy) else []
            return int(copy.execute("SELECT coalesce(max(seq), 0) FROM journal").fetchone()[0]), archives
    except sqlite3.Error as error:
        raise StoreError(f"cannot copy {path}: {error}") from error


def name_copy(connection: sqlite3.Connection) -> None:
    """Mark a store as a copy, with a random id in the file's header, which older versions ignore."""
    connection.execute(f"PRAGMA user_version = {_new_number()}")


def is_unserved_copy(connection: sqlite3.Connection) -> bool:
    """Whether it is a backup that no gateway has opened. Backups are not in WAL mode, and served stores are."""
    return bool(tables_in(connection)) and connection.execute("PRAGMA journal_mode").fetchone()[0] != "wal"


def copy_name(connection: sqlite3.Connection) -> str | None:
    number = _new_number() if is_unserved_copy(connection) else connection.execute("PRAGMA user_version").fetchone()[0]
    return f"sqlite {number}" if number else None


def _new_number() -> int:
    return secrets.randbelow(2**31 - 1) + 1


def begin_reading(path: Path) -> tuple[sqlite3.Connection, int]:
    """A connection inside a read transaction, and the store's last migration."""
    connection = None
    try:
        if not path.is_file():
            raise StoreError("there is no such file; give --db the store that `ordergate serve` uses")
        uri = f"{path.resolve().as_uri()}?{_read_mode(path.resolve())}"
        connection = sqlite3.connect(uri, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        connection.execute("PRAGMA query_only = ON")
        connection.execute("BEGIN")
        if not tables_in(connection) >= OWN_TABLES:
            raise StoreError("it is not an ordergate store")
        return connection, connection.execute(LAST_MIGRATION).fetchone()[0]
    except (OSError, sqlite3.Error, StoreError) as error:
        if connection:
            connection.close()
        raise StoreError(f"cannot read {path}: {error}") from error


def _read_mode(path: Path) -> str:
    """The mode to read a store in. Reading in WAL mode makes two files, which only a writer removes afterwards."""
    if Path(f"{path}-wal").exists():
        return "mode=ro"
    return "mode=rw" if os.access(path, os.W_OK) and os.access(path.parent, os.W_OK) else "immutable=1"


def tables_in(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
