"""Connections to PostgreSQL. Every call has a deadline, and fails with a `StoreError` that never quotes the URL."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from itertools import count
from typing import Any, TypeVar
from urllib.parse import unquote_plus

from gateway.storage.database import Row, StoreError
from gateway.storage.servers import CONNECT_SECONDS, SET_ON_ROLE, Servers, why

_T = TypeVar("_T")
STATEMENT_SECONDS = 15
_GRACE_SECONDS = 2
_LOCK_NOT_AVAILABLE = "55P03"
_TEXT_OR_MARK = re.compile(r"'[^']*'|\?")
_SHARED_SESSIONS = (
    "a pooler shares PostgreSQL's sessions among its clients, which breaks the gateway's locks, notifications and"
    " settings; connect to PostgreSQL directly, or give this database pool_mode = session in PgBouncer"
)
_POOL_FULL = "the pooler had no connection to spare; raise PgBouncer's pool_size to 6 for each node, and 2 more"
_SEARCH_PATH = re.compile(r"search_path=([^\s&]+)")
_PROBES = 3
_SETTINGS = {
    # A warning is the only sign that a commit has not reached its standby.
    "client_min_messages": "warning",
    # A plan made while a table was small must not outlive its growth.
    "plan_cache_mode": "force_custom_plan",
    "jit": "off",
}
_SET_WHERE_POSSIBLE = """SELECT set_config(name, wanted, false) FROM pg_settings
    JOIN (VALUES ('synchronous_commit', 'on'), ('default_toast_compression', 'lz4')) AS it (name, wanted) USING (name)
    WHERE wanted = ANY(enumvals) AND setting <> 'remote_apply'"""
"""Only `remote_apply` is stronger than `on`. Not every server is built with lz4, which takes far less CPU."""


class LockTimeout(StoreError):
    """Another connection kept a lock for too long."""


class NoAnswer(StoreError):
    """The server said nothing before the deadline."""


class Session:
    """One connection. It never reconnects, since its transaction and its locks would be gone."""

    def __init__(self, connection: Any) -> None:
        self.timeout: float | None = STATEMENT_SECONDS + _GRACE_SECONDS
        """For a server that does not even say that it timed out."""
        self.last_reply_at = time.monotonic()
        self.driver = connection
        self._warning: str | None = None
        connection.add_log_listener(self._on_warning)

    @classmethod
    async def open(cls, url: str, settings: Mapping[str, str]) -> "Session":
        return await cls.open_on(Servers(url), settings)

    @classmethod
    async def open_on(cls, servers: Servers, settings: Mapping[str, str]) -> "Session":
        session = cls(await servers.connect())
        wanted = {**_SETTINGS, "statement_timeout": f"{STATEMENT_SECONDS}s", **settings}
        try:
            # A pooler makes up the process id that it gives a client.
            if await session._server_process() != session.driver.get_server_pid():
                await session._check_pooler(servers)
            # Not as start-up parameters, which a pooler refuses or drops.
            script = "".join(f"SET {name} = '{value}'; " for name, value in wanted.items())
            await session.execute(script + _SET_WHERE_POSSIBLE)
            # No column is NUMERIC, but the sum of a BIGINT is.
            await session.call(session.driver.set_type_codec("numeric", schema="pg_catalog", encoder=str, decoder=int))
        except BaseException:
            session.drop()
            raise
        return session

    @property
    def is_open(self) -> bool:
        return not self.driver.is_closed()

    async def fetch(self, sql: str, *parameters: object) -> list[Row]:
        return [tuple(row) for row in await self.call(self.driver.fetch(_numbered(sql), *parameters))]

    async def execute(self, script: str) -> None:
        await self.call(self.driver.execute(script))

    async def execute_each(self, sql: str, rows: Iterable[Row]) -> None:
        await self.call(self.driver.executemany(_numbered(sql), rows))

    async def commit(self, script: str) -> None:
        """Run a script that commits. A cancelled wait for a standby raises, though PostgreSQL calls it a success."""
        self._warning = None
        await self.execute(script)
        if self._warning:
            raise StoreError(f"PostgreSQL: the commit may not be durable: {self._warning}")

    async def call(self, work: Awaitable[_T]) -> _T:
        asked_at = time.monotonic()
        try:
            async with asyncio.timeout(self.timeout):
                result = await work
        except TimeoutError as error:
            # Before the driver can send its cancel, which would show other nodes a commit that no standby has.
            self.drop()
            raise NoAnswer(f"PostgreSQL: {why(error)}") from None
        except Exception as error:
            kind = LockTimeout if getattr(error, "sqlstate", None) == _LOCK_NOT_AVAILABLE else StoreError
            raise kind(f"PostgreSQL: {why(error)}") from None
        self.last_reply_at = asked_at
        return result

    def drop(self) -> None:
        """The server rolls back whatever was open, and frees every lock."""
        self.driver.terminate()

    async def close(self) -> None:
        with suppress(StoreError):
            await self.call(self.driver.close(timeout=_GRACE_SECONDS))
        self.drop()

    def _on_warning(self, connection: object, warning: Exception) -> None:
        self._warning = why(warning)

    async def _server_process(self) -> int:
        # Unnamed, so that nothing is left on a server connection that other clients share.
        statement = await self.call(self.driver.prepare("SELECT pg_backend_pid()", name=""))
        return int(await self.call(statement.fetchval()))

    async def _check_pooler(self, servers: Servers) -> None:
        """In session mode two clients keep a server process each. In any other they share one, or move among them."""
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                other = Session(await servers.connect())
                try:
                    own, others = [{await it._server_process() for _ in range(_PROBES)} for it in (self, other)]
                    own.add(await self._server_process())
                finally:
                    other.drop()
        except TimeoutError:
            raise StoreError(_POOL_FULL) from None
        if len(own) > 1 or len(others) > 1 or own == others:
            raise StoreError(_SHARED_SESSIONS)
        asked = _SEARCH_PATH.findall(unquote_plus(servers.url.partition("?")[2]))
        if asked and asked[-1] != (await self.fetch("SHOW search_path"))[0][0].replace(" ", ""):
            raise StoreError(f"the pooler dropped the URL's search_path; {SET_ON_ROLE}")


class SessionPool:
    """Lends a session to one task at a time, and opens a new one after a failure."""

    def __init__(self, servers: Servers, settings: Mapping[str, str]) -> None:
        self.waiting = 0
        self._servers = servers
        self._settings = settings
        self._session: Session | None = None
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        await self._acquire()
        try:
            if self._session is None or not self._session.is_open:
                self._session = await Session.open_on(self._servers, self._settings)
            yield self._session
        except BaseException:
            if self._session:
                self._session.drop()
            raise
        finally:
            self.waiting -= 1
            self._lock.release()

    async def close(self) -> None:
        async with self._lock:
            if self._session:
                await self._session.close()

    async def _acquire(self) -> None:
        self.waiting += 1
        try:
            async with asyncio.timeout(STATEMENT_SECONDS):
                await self._lock.acquire()
        except BaseException as error:
            self.waiting -= 1
            if isinstance(error, TimeoutError):
                raise StoreError("PostgreSQL: no connection came free in time") from None
            raise


@lru_cache(256)
def _numbered(sql: str) -> str:
    numbers = count(1)
    return _TEXT_OR_MARK.sub(lambda match: f"${next(numbers)}" if match[0] == "?" else match[0], sql)
