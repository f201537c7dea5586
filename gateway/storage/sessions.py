"""Connections to PostgreSQL. Every call has a deadline, and fails with a `StoreError` that never quotes the URL."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from itertools import count
from typing import Any, TypeVar
from urllib.parse import unquote_plus, urlsplit

from contracts.extras import install_command
from gateway.storage.database import Row, StoreError

_T = TypeVar("_T")
CONNECT_SECONDS = 5
STATEMENT_SECONDS = 15
_GRACE_SECONDS = 2
_LOCK_NOT_AVAILABLE = "55P03"
_TEXT_OR_MARK = re.compile(r"'[^']*'|\?")
_BAD_URL = (
    "the PostgreSQL URL cannot be used; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE,"
    " and percent-encode any @ / ? # [ or ] in the password"
)
_SHARED_SESSIONS = (
    "a pooler shares PostgreSQL's sessions among its clients, which breaks the gateway's locks, notifications and"
    " settings; connect to PostgreSQL directly, or give this database pool_mode = session in PgBouncer"
)
_POOL_FULL = "the pooler had no connection to spare; raise PgBouncer's pool_size to 6 for each node, and 2 more"
_SET_ON_ROLE = "take the setting out of the URL, and give it with ALTER ROLE ... SET"
_SEARCH_PATH = re.compile(r"search_path=([^\s&]+)")
_PROBES = 3
_SETTINGS = {
    "synchronous_commit": "on",
    # A plan made while a table was small must not outlive its growth.
    "plan_cache_mode": "force_custom_plan",
    "jit": "off",
}


class LockTimeout(StoreError):
    """Another connection kept a lock for too long."""


class Session:
    """One connection. It never reconnects, since its transaction and its locks would be gone."""

    def __init__(self, connection: Any) -> None:
        self.timeout: float | None = STATEMENT_SECONDS + _GRACE_SECONDS
        """For a server that does not even say that it timed out."""
        self.last_reply_at = time.monotonic()
        self.driver = connection

    @classmethod
    async def open(cls, url: str, settings: Mapping[str, str]) -> "Session":
        session = cls(await _connect(url))
        wanted = {**_SETTINGS, "statement_timeout": f"{STATEMENT_SECONDS}s", **settings}
        try:
            # A pooler makes up the process id that it gives a client.
            if await session._server_process() != session.driver.get_server_pid():
                await session._check_pooler(url)
            # Not as start-up parameters, which a pooler refuses or drops.
            await session.execute("; ".join(f"SET {name} = '{value}'" for name, value in wanted.items()))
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

    async def call(self, work: Awaitable[_T]) -> _T:
        asked_at = time.monotonic()
        try:
            async with asyncio.timeout(self.timeout):
                result = await work
        except Exception as error:
            kind = LockTimeout if getattr(error, "sqlstate", None) == _LOCK_NOT_AVAILABLE else StoreError
            raise kind(f"PostgreSQL: {_why(error)}") from None
        self.last_reply_at = asked_at
        return result

    def drop(self) -> None:
        """The server rolls back whatever was open, and frees every lock."""
        self.driver.terminate()

    async def close(self) -> None:
        with suppress(StoreError):
            await self.call(self.driver.close(timeout=_GRACE_SECONDS))
        self.drop()

    async def _server_process(self) -> int:
        # Unnamed, so that nothing is left on a server connection that other clients share.
        statement = await self.call(self.driver.prepare("SELECT pg_backend_pid()", name=""))
        return int(await self.call(statement.fetchval()))

    async def _check_pooler(self, url: str) -> None:
        """In session mode two clients keep a server process each. In any other they share one, or move among them."""
        other = Session(await _connect(url))
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                own, others = [{await it._server_process() for _ in range(_PROBES)} for it in (self, other)]
                own.add(await self._server_process())
        except TimeoutError:
            raise StoreError(_POOL_FULL) from None
        finally:
            other.drop()
        if len(own) > 1 or len(others) > 1 or own == others:
            raise StoreError(_SHARED_SESSIONS)
        asked = _SEARCH_PATH.findall(unquote_plus(urlsplit(url).query))
        if asked and asked[-1] != (await self.fetch("SHOW search_path"))[0][0].replace(" ", ""):
            raise StoreError(f"the pooler dropped the URL's search_path; {_SET_ON_ROLE}")


class SessionPool:
    """Lends a session to one task at a time, and opens a new one after a failure."""

    def __init__(self, url: str, settings: Mapping[str, str]) -> None:
        self.waiting = 0
        self._url = url
        self._settings = settings
        self._session: Session | None = None
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        await self._acquire()
        try:
            if self._session is None or not self._session.is_open:
                self._session = await Session.open(self._url, self._settings)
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


async def _connect(url: str) -> Any:
    try:
        import asyncpg
    except ImportError:
        raise StoreError(f"PostgreSQL needs its driver; run: {install_command('postgres')}") from None
    try:
        _check_url(url)
        return await asyncpg.connect(url, timeout=CONNECT_SECONDS, server_settings={"application_name": "ordergate"})
    except Exception as error:
        # A parser's complaint quotes the piece that it choked on, which may be part of the password.
        if isinstance(error, ValueError | LookupError) and not isinstance(error, OSError):
            raise StoreError(_BAD_URL) from None
        fix = f"; {_SET_ON_ROLE}" if "unsupported startup parameter" in str(error) else ""
        raise StoreError(f"cannot connect to PostgreSQL: {_why(error)}{fix}") from None


def _check_url(url: str) -> None:
    """With a bare `@` or `/` in a password, the rest of it would be taken for a host or a database, and shown."""
    if url.count("@") != min(1, urlsplit(url).netloc.count("@")) or "://" not in url:
        raise ValueError


def _why(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    return str(error).partition("\n")[0] or type(error).__name__


@lru_cache(256)
def _numbered(sql: str) -> str:
    numbers = count(1)
    return _TEXT_OR_MARK.sub(lambda match: f"${next(numbers)}" if match[0] == "?" else match[0], sql)
