"""The interface that SQLite and PostgreSQL both implement. They share all SQL, with `?` for parameters."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol

from msgspec import Struct

Row = tuple[Any, ...]

OWN_TABLES = frozenset({"migrations", "journal"})
"""A database that lacks these is not a store."""

MOST_READS_WAITING = 512

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class StoreError(Exception):
    """The store could not be opened, read or written. Its message holds no credentials."""


class StoreBusy(StoreError):
    """Too many reads are waiting. Nothing is wrong with the store."""

    def __init__(self) -> None:
        super().__init__("too many reads are waiting for the store")


class Difference(Exception):
    """A record that is not what was written. `seq` is the journal entry that it belongs to."""

    def __init__(self, seq: int, message: str) -> None:
        super().__init__(message)
        self.seq = seq


class Table(Struct, frozen=True):
    name: str
    columns: tuple[str, ...]
    on_conflict: str = ""

    def insert(self, rows: int = 1) -> str:
        values = ",".join(["(" + ",".join("?" * len(self.columns)) + ")"] * rows)
        return f"INSERT INTO {self.name} ({', '.join(self.columns)}) VALUES {values} {self.on_conflict}"


Writes = Sequence[tuple[Table, Sequence[Row]]]


class Reader(Protocol):
    async def fetch(self, sql: str, *parameters: object) -> list[Row]: ...


class Snapshot(Reader, Protocol):
    """A read-only view. Every read sees the store as it stood when the view was opened."""

    async def close(self) -> None: ...


class SqlTransaction(Reader, Protocol):
    async def commit(self, writes: Writes) -> None:
        """Make all the writes or none. They are durable when this returns."""


class Database(Reader, Protocol):
    shared: bool
    """Whether other processes write to it too."""

    def transaction(self) -> AbstractAsyncContextManager[SqlTransaction]:
        """Take the write lock, which one process holds at a time."""

    async def require_room(self) -> None:
        """Inside a transaction: raise unless a large commit would fit. A tiny one can succeed on a full disk."""

    async def leads(self, account: str) -> bool:
        """Whether this process holds the account's lock, and so talks to its broker. It takes a free lock."""

    async def copy_name(self) -> str | None:
        """An id of the restore that this store came from, or None if it was never restored from a backup."""

    async def changed(self) -> Reader:
        """Wait until another process may have committed. Returns a reader that never raises `StoreBusy`."""

    async def close(self) -> None: ...


def as_bytes(value: object) -> bytes:
    """A column's value as bytes. SQLite lets an edit leave a value of any type there."""
    return value if isinstance(value, bytes) else str(value).encode()


def micros(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def from_micros(count: int) -> datetime:
    return _EPOCH + count * _MICROSECOND
