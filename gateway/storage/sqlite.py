"""SQLite in WAL mode with `synchronous=FULL`. Every call runs off the event loop."""

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from itertools import chain
from pathlib import Path
from typing import TypeVar

from gateway.storage.archives import FILE_NAMES
from gateway.storage.database import OWN_TABLES, Row, StoreBusy, StoreError, Transaction, Writes
from gateway.storage.schema import CREATE_MIGRATIONS, LAST_MIGRATION, upgrade

_T = TypeVar("_T")
_WORDS = {"serial": "INTEGER", "blob": "BLOB", "clustered": "WITHOUT ROWID"}
_BUSY_SECONDS = 2
_READERS = 2
_READS_WAITING = 256
_ROOM_BYTES = 1024 * 1024
# One statement for many rows: the thread has to win back the GIL after every statement that it runs.
_ROWS_PER_STATEMENT = 256
_PAGES_PER_COPY = 1024
_ROWS_PER_PAGE = 5000
_BYTES_PER_PAGE = 4 * 1024 * 1024


class _Connection:
    """A connection, and the one thread that uses it."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self.waiting = 0

    async def fetch(self, sql: str, *parameters: object) -> list[Row]:
        return await self._run(lambda: self._connection.execute(sql, parameters).fetchall())

    async def commit(self, writes: Writes) -> None:
        await self._run(lambda: self._write(writes))

    async def require_room(self) -> None:
        await self._run(self._write_and_roll_back)

    async def close(self) -> None:
        await self._run(self._connection.close)
        self._thread.shutdown()

    def _write(self, writes: Writes) -> None:
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            for table, rows in writes:
                for start in range(0, len(rows), _ROWS_PER_STATEMENT):
                    chunk = rows[start : start + _ROWS_PER_STATEMENT]
                    self._connection.execute(table.insert(len(chunk)), list(chain.from_iterable(chunk)))

    def _write_and_roll_back(self) -> None:
        execute = self._connection.execute
        ((cache_size,),) = execute("PRAGMA cache_size")
        try:
            # With no cache to wait in, the pages go to the disk before any commit.
            execute("PRAGMA cache_size = 1")
            execute("BEGIN IMMEDIATE")
            execute(f"CREATE TABLE room AS SELECT randomblob({_ROOM_BYTES})")
        finally:
            self._connection.rollback()
            execute(f"PRAGMA cache_size = {cache_size}")

    async def _run(self, work: Callable[[], _T]) -> _T:
        self.waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except sqlite3.Error as error:
            raise StoreError(str(error)) from error
        finally:
            self.waiting -= 1


class Sqlite:
    shared = False

    def __init__(self, path: Path) -> None:
        if path.is_dir() or not path.parent.is_dir():
            raise StoreError(f"cannot open {path}: --db needs a file in a folder that exists")
        self._lock = _lock(path, "stop it, or give another --db")
        try:
            writer = _connect(path)
            _migrate(writer)
            self._writer = _Connection(writer)
            self._readers = [_Connection(_connect(path)) for _ in range(_READERS)]
        except (sqlite3.Error, StoreError) as error:
            self._lock.close()
            raise StoreError(f"cannot open {path}: {error}") from error

    async def fetch(self, sql: str, *parameters: object) -> list[Row]:
        reader = min(self._readers, key=lambda it: it.waiting)
        if reader.waiting >= _READS_WAITING:
            raise StoreBusy("too many reads are waiting for the store")
        return await reader.fetch(sql, *parameters)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        # This process is the only writer, so nothing needs locking until the commit itself.
        yield self._writer

    async def require_room(self) -> None:
        await self._writer.require_room()

    async def leads(self, account: str) -> bool:
        return True

    async def changed(self) -> None:
        await asyncio.Event().wait()

    async def close(self) -> None:
        for connection in (*self._readers, self._writer):
            await connection.close()
        self._lock.close()


class SqliteSnapshot(_Connection):
    def __init__(self, path: Path) -> None:
        connection, applied = _begin_reading(path)
        try:
            if upgrade(applied, _WORDS):
                raise StoreError("an earlier version wrote it; run `ordergate serve` once on it, or on a backup")
        except StoreError as error:
            connection.close()
            raise StoreError(f"cannot read {path}: {error}") from None
        super().__init__(connection)

    async def tables(self) -> list[str]:
        sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
        return [name for (name,) in await self.fetch(sql)]

    async def pages(self, table: str) -> AsyncIterator[tuple[list[str], list[Row]]]:
        """A whole table in pages of bounded size, each with the names of its columns."""
        cursor = await self._run(lambda: self._connection.execute(f"SELECT * FROM {table}"))
        while rows := await self._run(lambda: _page(cursor)):
            yield [column[0] for column in cursor.description], rows


@asynccontextmanager
async def sole_snapshot(path: Path) -> AsyncIterator[SqliteSnapshot]:
    """A snapshot that stays the latest, since it keeps gateways out."""
    # First, so that a wrong path leaves no lock file.
    await SqliteSnapshot(path).close()
    with closing(_lock(path, "stop it first")):
        snapshot = SqliteSnapshot(path)
        try:
            yield snapshot
        finally:
            await snapshot.close()


def _page(cursor: sqlite3.Cursor) -> list[Row]:
    rows, size = [], 0
    for row in cursor:
        rows.append(row)
        size += sum(len(value) for value in row if isinstance(value, bytes))
        if len(rows) >= _ROWS_PER_PAGE or size >= _BYTES_PER_PAGE:
            break
    return rows


def copy_store(path: Path, empty_file: Path) -> tuple[int, list[str]]:
    """Copy one moment of a store of any version, whoever is writing to it. Returns its last entry and its archives."""
    source, _ = _begin_reading(path)
    try:
        with closing(source), closing(sqlite3.connect(empty_file, isolation_level=None)) as copy:
            copy.execute("PRAGMA journal_mode = OFF")
            # The open read keeps later commits from restarting the copy. The callback lets Ctrl-C through.
            source.backup(copy, pages=_PAGES_PER_COPY, progress=lambda *_: None)
            # Out of WAL mode it is one file, which can be read from read-only media.
            copy.execute("PRAGMA journal_mode = DELETE")
            if (fault := copy.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise StoreError(f"cannot copy {path}: it is damaged ({' '.join(fault.split())})")
            archives = [name for (name,) in copy.execute(FILE_NAMES)] if "archives" in _tables(copy) else []
            return int(copy.execute("SELECT coalesce(max(seq), 0) FROM journal").fetchone()[0]), archives
    except sqlite3.Error as error:
        raise StoreError(f"cannot copy {path}: {error}") from error


def _begin_reading(path: Path) -> tuple[sqlite3.Connection, int]:
    """A connection inside a read transaction, and the store's last migration."""
    connection = None
    try:
        if not path.is_file():
            raise StoreError("there is no such file; give --db the store that `ordergate serve` uses")
        uri = f"{path.resolve().as_uri()}?{_read_mode(path.resolve())}"
        connection = sqlite3.connect(uri, _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        connection.execute("PRAGMA query_only = ON")
        connection.execute("BEGIN")
        if not _tables(connection) >= OWN_TABLES:
            raise StoreError("it is not an ordergate store")
        return connection, connection.execute(LAST_MIGRATION).fetchone()[0]
    except (OSError, sqlite3.Error, StoreError) as error:
        if connection:
            connection.close()
        raise StoreError(f"cannot read {path}: {error}") from error


def _read_mode(path: Path) -> str:
    """Any reader of a WAL store needs two files beside it, and only one that could write removes them afterwards."""
    if Path(f"{path}-wal").exists():
        return "mode=ro"
    return "mode=rw" if os.access(path, os.W_OK) and os.access(path.parent, os.W_OK) else "immutable=1"


def _tables(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path.absolute(), _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA synchronous = FULL")
    return connection


def _lock(path: Path, advice: str) -> sqlite3.Connection:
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


def _migrate(connection: sqlite3.Connection) -> None:
    if (tables := _tables(connection)) and not tables >= OWN_TABLES:
        raise StoreError("it is another program's database; give --db a new file")
    connection.execute("PRAGMA journal_mode = WAL")
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        connection.execute(CREATE_MIGRATIONS)
        for statement in upgrade(connection.execute(LAST_MIGRATION).fetchone()[0], _WORDS):
            connection.execute(statement)
