"""The connection with which archiving changes old rows beside a running gateway, without its process lock."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import Protocol

from gateway.storage.database import Reader, Row, SqlTransaction, StoreError, Writes
from gateway.storage.sessions import Session
from gateway.storage.sqlite_file import BUSY_SECONDS
from gateway.storage.store import is_server, open_snapshot

_LOCK_SECONDS = 60
_RETRY_SECONDS = 0.001
# A waiting SQLite writer sleeps for up to as long as it has waited already, and must find the lock free on waking.
_REST_PER_HOLD = 3
_LEAST_REST_SECONDS = 0.005


class Maintenance(Reader, Protocol):
    def transaction(self) -> AbstractAsyncContextManager[SqlTransaction]:
        """Lock out other archiving runs. Keep it short: on SQLite, orders wait while it is open."""


@asynccontextmanager
async def open_for_maintenance(location: str) -> AsyncIterator[Maintenance]:
    # It refuses what is not a store of this version.
    await (await open_snapshot(location)).close()
    if is_server(location):
        session = await Session.open(location, {})
        try:
            yield _PostgresMaintenance(session)
        finally:
            session.drop()
    else:
        with _connected(Path(location)) as connection:
            yield _SqliteMaintenance(connection)


class _PostgresMaintenance:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def fetch(self, sql: str, *parameters: object) -> list[Row]:
        return await self._session.fetch(sql, *parameters)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[SqlTransaction]:
        # Gateways only read this table, and the lock lets them. An error drops the session.
        await self._session.execute("BEGIN ISOLATION LEVEL READ COMMITTED; LOCK TABLE archives IN EXCLUSIVE MODE")
        yield self
        if self._session.driver.is_in_transaction():
            await self._session.execute("ROLLBACK")

    async def commit(self, writes: Writes) -> None:
        for table, rows in writes:
            await self._session.execute_each(table.insert(), rows)
        await self._session.execute("COMMIT")


class _SqliteMaintenance:
    """Calls SQLite on the event loop, since the archiving process has nothing else to do."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    async def fetch(self, sql: str, *parameters: object) -> list[Row]:
        await asyncio.sleep(0)  # Lets Ctrl-C through.
        return self._connection.execute(sql, parameters).fetchall()

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[SqlTransaction]:
        await self._acquire()
        began = time.monotonic()
        with self._connection:
            yield self
        await asyncio.sleep(max(_LEAST_REST_SECONDS, (time.monotonic() - began) * _REST_PER_HOLD))

    async def commit(self, writes: Writes) -> None:
        for table, rows in writes:
            self._connection.executemany(table.insert(), rows)
        self._connection.commit()

    async def _acquire(self) -> None:
        """Poll for the write lock. SQLite's own wait backs off, and would miss the gaps between busy commits."""
        deadline = time.monotonic() + _LOCK_SECONDS
        self._connection.execute("PRAGMA busy_timeout = 0")
        while not self._try_to_begin():
            if time.monotonic() > deadline:
                raise StoreError(f"the store has been locked for {_LOCK_SECONDS} seconds")
            await asyncio.sleep(_RETRY_SECONDS)
        self._connection.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")

    def _try_to_begin(self) -> bool:
        try:
            self._connection.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
        return self._connection.in_transaction


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    uri = f"{path.resolve().as_uri()}?mode=rw"
    try:
        with closing(sqlite3.connect(uri, timeout=BUSY_SECONDS, isolation_level=None, uri=True)) as connection:
            connection.execute("PRAGMA synchronous = FULL")
            yield connection
    except sqlite3.Error as error:
        raise StoreError(f"cannot change {path}: {error}") from error
