"""PostgreSQL, shared by any number of nodes. They agree through its locks and notifications, and nothing else."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from secrets import token_hex
from zlib import crc32

from gateway.storage.database import (
    MOST_READS_WAITING,
    OWN_TABLES,
    Reader,
    Row,
    SqlTransaction,
    StoreBusy,
    StoreError,
    Writes,
)
from gateway.storage.inserts import ColumnTypes, column_types, statements
from gateway.storage.schema import CREATE_MIGRATIONS, LAST_MIGRATION, is_readable, upgrade
from gateway.storage.servers import Servers
from gateway.storage.sessions import LockTimeout, NoAnswer, Session, SessionPool

_SQL_TYPES = {"serial": "BIGINT", "blob": "BYTEA", "clustered": ""}
_READERS = 4
_POLL_SECONDS = 1.0
_FROZEN_SECONDS = 5.0
"""A node that is silent for this long loses its locks."""
_LOCK_SECONDS = 8.0
"""Longer, so that a write outlasts a frozen node."""
_SILENT_SECONDS = 5.0
"""A server that takes this long over a heartbeat is gone, or the way to it is."""

# A lock's first key is the schema, so two stores in one database never meet. The second is 0 for the right to write.
_STORE = "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())"
# At a stricter level, what the last holder committed during the wait would be invisible.
_BEGIN = f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({_STORE}::int, 0)"
# Only a commit that wrote something waits for the standbys, and they then have every earlier commit too.
_COMMIT_NO_CHANGE = "UPDATE migrations SET number = number WHERE number = 1; COMMIT"
_LOCK_HELD = "PostgreSQL: the write lock has been held for too long; a commit may be waiting for a synchronous standby"
_TRY_TO_LEAD = f"SELECT pg_try_advisory_lock({_STORE}::int, ?)"
# The server's idle timeouts do not run while it waits for the rest of a statement.
_END_FROZEN = f"""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE wait_event_type = 'Client' AND state_change < now() - make_interval(secs => ?) AND pid IN (
        SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND classid = {_STORE} AND objid = 0
    ) AND datname = current_database() AND application_name = 'ordergate'"""

# Every version creates `migrations` first, and a dump creates tables by name. `ordergate migrate` leaves the comment.
_ORIGIN = """SELECT 'journal'::regclass::oid < 'migrations'::regclass::oid, 'journal'::regclass::oid::bigint,
    obj_description('journal'::regclass, 'pg_class'), has_function_privilege('pg_control_system()', 'EXECUTE')"""


class _SqlTransaction:
    def __init__(self, session: Session, notify: str, types: ColumnTypes) -> None:
        self.is_committed = False
        self._session = session
        self._notify = notify
        self._types = types

    async def fetch(self, sql: str, *parameters: object) -> list[Row]:
        return await self._session.fetch(sql, *parameters)

    async def commit(self, writes: Writes) -> None:
        if self.is_committed:
            raise StoreError("a transaction commits once, since that ends its right to write")
        for sql, rows in (work := list(statements(writes, self._types))):
            await self._session.execute_each(sql, rows)
        # A commit that notifies holds a lock on the whole server until it is durable, so other stores would wait.
        await self._session.commit(f"COMMIT; {self._notify}" if work else _COMMIT_NO_CHANGE)
        self.is_committed = True


class _Listener:
    """The connection that listens for other nodes' commits, and holds this node's account locks while it lives."""

    def __init__(self, servers: Servers, channel: str) -> None:
        self.notified = asyncio.Event()
        self._channel, self._node = channel, token_hex(8)
        self.notify = f"NOTIFY {channel}, '{self._node}'"
        """The statement that wakes the other nodes."""
        self._servers = servers
        self._pool = SessionPool(servers, {"idle_session_timeout": _setting(_FROZEN_SECONDS)})
        self._session: Session | None = None
        self._held: set[str] = set()
        self._heartbeat = asyncio.create_task(self._keep_alive())

    async def leads(self, account: str) -> bool:
        session = self._session
        is_sure = session and session.is_open and time.monotonic() - session.last_reply_at < _FROZEN_SECONDS / 2
        if is_sure and account in self._held:
            return True
        # A caller that is cancelled must not take the connection, and so every other account, with it.
        return await asyncio.shield(self._try_to_lead(account))

    async def close(self) -> None:
        self._heartbeat.cancel()
        await asyncio.wait([self._heartbeat])
        await self._pool.close()

    async def _try_to_lead(self, account: str) -> bool:
        with suppress(StoreError):
            async with self._listening() as session:
                if await session.fetch(_TRY_TO_LEAD, crc32(account.encode()) >> 1 | 1) == [(True,)]:
                    self._held.add(account)
                return account in self._held
        return False

    @asynccontextmanager
    async def _listening(self) -> AsyncIterator[Session]:
        async with self._pool.session() as session:
            try:
                if session is not self._session:
                    self._session, self._held, session.timeout = session, set(), _SILENT_SECONDS
                    await session.call(session.driver.add_listener(self._channel, self._on_notify))
                    self.notified.set()
                yield session
            except NoAnswer:
                self._servers.disconnect()
                raise

    def _on_notify(self, connection: object, pid: int, channel: str, sender: str) -> None:
        if sender != self._node:
            self.notified.set()

    async def _keep_alive(self) -> None:
        while True:
            with suppress(StoreError):
                async with self._listening() as session:
                    await session.execute("SELECT 1")
            await asyncio.sleep(_FROZEN_SECONDS / 5)


class _Readers:
    def __init__(self, servers: Servers) -> None:
        self.pools = [SessionPool(servers, {}) for _ in range(_READERS)]

    @property
    def waiting(self) -> int:
        return sum(pool.waiting for pool in self.pools)

    async def fetch(self, sql: str, *parameters: object) -> list[Row]:
        async with min(self.pools, key=lambda pool: pool.waiting).session() as session:
            return await session.fetch(sql, *parameters)


class Postgres:
    shared = True

    def __init__(self, servers: Servers, types: ColumnTypes, channel: str) -> None:
        self._types = types
        self._writer = _writer_pool(servers)
        self._readers = _Readers(servers)
        self._listener = _Listener(servers, channel)
        self._watch = asyncio.create_task(servers.watch())

    @classmethod
    async def open(cls, url: str) -> "Postgres":
        async with locked(pool := _writer_pool(servers := Servers(url))) as session:
            if (found := await tables(session)) and not found >= OWN_TABLES:
                raise StoreError("the PostgreSQL database holds another program's tables; give --db an empty one")
            await run_migrations(session)
            types = await column_types(session)
            ((schema,),) = await session.fetch(f"SELECT {_STORE}")
            await session.execute("COMMIT")
        await pool.close()
        return cls(servers, types, f"ordergate_{schema}")

    async def fetch(self, sql: str, *parameters: object) -> list[Row]:
        if self._readers.waiting >= MOST_READS_WAITING:
            raise StoreBusy
        return await self._readers.fetch(sql, *parameters)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[SqlTransaction]:
        async with locked(self._writer) as session:
            yield (transaction := _SqlTransaction(session, self._listener.notify, self._types))
            if not transaction.is_committed:
                # What it read may be answered with, as for a repeated key, so that must be as durable as a write.
                await transaction.commit([])

    async def require_room(self) -> None:
        """Check nothing, since a client cannot see the server's disk."""

    async def leads(self, account: str) -> bool:
        return await self._listener.leads(account)

    async def copy_name(self) -> str | None:
        ((is_from_a_dump, table, noted, may_ask),) = await self.fetch(_ORIGIN)
        if not is_from_a_dump:
            return noted if noted and noted.startswith("sqlite ") else None
        # Two new servers hand out the same OIDs.
        server = (await self.fetch("SELECT system_identifier FROM pg_control_system()"))[0][0] if may_ask else 0
        return f"postgresql {server} {table}"

    async def changed(self) -> Reader:
        # Whatever was announced while the listener was away is lost, so there is a poll behind it.
        with suppress(TimeoutError):
            async with asyncio.timeout(_POLL_SECONDS):
                await self._listener.notified.wait()
        self._listener.notified.clear()
        return self._readers

    async def close(self) -> None:
        self._watch.cancel()
        await asyncio.wait([self._watch])
        await asyncio.gather(self._listener.close(), self._writer.close(), *(it.close() for it in self._readers.pools))


class PostgresSnapshot:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._lock = asyncio.Lock()

    @classmethod
    async def open(cls, url: str) -> "PostgresSnapshot":
        # An export goes at the pace of whoever reads it, and holds nothing that a gateway waits for.
        session = await Session.open_on(Servers(url, only_reading=True), {"idle_in_transaction_session_timeout": "0"})
        try:
            await session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            if not await tables(session) >= OWN_TABLES:
                raise StoreError("the PostgreSQL database is not an ordergate store")
            if not is_readable((await session.fetch(LAST_MIGRATION))[0][0]):
                raise StoreError("an earlier version wrote the store; run `ordergate serve` once on it")
        except BaseException:
            session.drop()
            raise
        return cls(session)

    async def fetch(self, sql: str, *parameters: object) -> list[Row]:
        async with self._lock:
            return await self._session.fetch(sql, *parameters)

    async def close(self) -> None:
        await self._session.close()


def writer_pool(url: str) -> SessionPool:
    return _writer_pool(Servers(url))


def _writer_pool(servers: Servers) -> SessionPool:
    limits = {"lock_timeout": _LOCK_SECONDS, "idle_in_transaction_session_timeout": _FROZEN_SECONDS}
    return SessionPool(servers, {name: _setting(seconds) for name, seconds in limits.items()})


@asynccontextmanager
async def locked(pool: SessionPool) -> AsyncIterator[Session]:
    """A transaction that holds the write lock. The caller ends it, and an exception rolls it back."""
    async with pool.session() as session:
        try:
            await session.execute(_BEGIN)
        except LockTimeout:
            await session.execute("ROLLBACK")
            if not await session.fetch(_END_FROZEN, _FROZEN_SECONDS):
                raise StoreError(_LOCK_HELD) from None
            await session.execute(_BEGIN)
        yield session


async def tables(session: Session) -> set[str]:
    return {
        name for (name,) in await session.fetch("SELECT tablename FROM pg_tables WHERE schemaname = current_schema")
    }


async def run_migrations(session: Session) -> None:
    """Run the migrations, under the write lock. It lifts the session's deadline, since they can take long."""
    if await session.fetch("SHOW server_encoding") != [("UTF8",)]:
        raise StoreError("the PostgreSQL database cannot hold every label; create it with ENCODING 'UTF8'")
    await session.execute(f"SET LOCAL statement_timeout = 0; {CREATE_MIGRATIONS}")
    session.timeout = None
    for statement in upgrade((await session.fetch(LAST_MIGRATION))[0][0], _SQL_TYPES):
        await session.execute(statement)


def _setting(seconds: float) -> str:
    return f"{round(seconds * 1000)}ms"
