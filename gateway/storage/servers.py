"""Finds the primary among the servers that a PostgreSQL URL lists, and follows it through a failover."""

import asyncio
import re
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple
from weakref import WeakSet

import structlog

from contracts.extras import install_command
from gateway.storage.database import StoreError

log = structlog.get_logger()

CONNECT_SECONDS = 5
SET_ON_ROLE = "take the setting out of the URL, and give it with ALTER ROLE ... SET"
_STRAGGLER_SECONDS = 0.5
"""How long the other servers have to answer, once a primary has."""
_WATCH_SECONDS = 1.0
_AROUND_HOSTS = re.compile(r"(\w+://(?:[^@/?#]*@)?)([^@/?#]*)([^@]*)")
_BAD_URL = (
    "the PostgreSQL URL cannot be used; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE,"
    " and percent-encode any @ / ? # [ or ] in the password"
)
_STANDBY = "it is a standby, and the gateway needs the primary"
_READ_ONLY = "it is read-only; turn default_transaction_read_only off"
_REPLACED = "it was the primary before a failover; stop it, or if it is the right one, restart this node"
_TWO_PRIMARIES = "the URL lists two primaries, and neither has replaced the other; list one primary and its standbys"

_ROLE = "SELECT pg_is_in_recovery(), current_setting('transaction_read_only') = 'on', pg_postmaster_start_time(), {}"
# Each promotion starts a timeline, whose number begins the name of every log file.
_TIMELINE = "CASE WHEN pg_is_in_recovery() THEN '0' ELSE left(pg_walfile_name(pg_current_wal_lsn()), 8) END"


class _Server(NamedTuple):
    connection: Any
    is_standby: bool
    is_read_only: bool
    started: datetime
    """Tells two servers from two ways to reach one."""
    timeline: int


class Servers:
    """The servers of one URL. All the connections that it has made are to the latest primary that it knows of."""

    def __init__(self, url: str, *, only_reading: bool = False) -> None:
        self.url = url
        self._only_reading = only_reading
        self._urls = _one_for_each_host(url)
        if only_reading and "target_session_attrs=" in url:
            self._urls = [url]  # It names the kind of server that it wants, so the driver chooses.
        self._timeline = 0
        self._chosen: int | None = None
        self._connections = WeakSet[Any]()

    async def connect(self) -> Any:
        """Ask all at once, since in turn a silent server would hide the rest, and an old primary the new one."""
        visits = [asyncio.create_task(self._visit(url)) for url in self._urls]
        chosen = None
        try:
            for visit in asyncio.as_completed(visits):
                if isinstance(found := await visit, _Server) and not found.is_standby and not self._objection(found):
                    await asyncio.wait(visits, timeout=_STRAGGLER_SECONDS)
                    break
            chosen = self._choose([it.result() if it.done() else why(TimeoutError()) for it in visits])
            self._connections.add(chosen.connection)
            return chosen.connection
        finally:
            for it in visits:
                if not it.cancel() and isinstance(found := it.result(), _Server) and found is not chosen:
                    found.connection.terminate()

    def disconnect(self) -> None:
        """End every connection. Statements under way fail at once, and no idle one is left to time out later."""
        for connection in list(self._connections):
            connection.terminate()

    async def watch(self) -> None:
        """Until cancelled, look out for a promotion. An old primary that still runs gives no sign of one."""
        if len(self._urls) > 1:
            await asyncio.gather(*map(self._watch, range(len(self._urls))))

    async def _watch(self, place: int) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            if place == self._chosen or not isinstance(found := await self._visit(self._urls[place]), _Server):
                continue
            with suppress(Exception):
                try:
                    while place != self._chosen:
                        self._note_timeline(place, found.timeline)
                        await asyncio.sleep(_WATCH_SECONDS)
                        found = await self._role(found.connection)
                finally:
                    found.connection.terminate()

    def _choose(self, answers: list[_Server | str]) -> _Server:
        reached = {place: it for place, it in enumerate(answers) if isinstance(it, _Server)}
        for place, it in reached.items():
            self._note_timeline(place, it.timeline)
        usable = {place: it for place, it in reached.items() if not self._objection(it)}
        if not usable:
            reasons = [it if isinstance(it, str) else self._objection(it) for it in answers]
            numbered = (f"host {number}: {reason}" for number, reason in enumerate(reasons, 1))
            raise StoreError(f"cannot connect to PostgreSQL: {'. '.join(numbered if reasons[1:] else reasons)}")
        if len({it.started for it in usable.values() if not it.is_standby}) > 1:
            raise StoreError(_TWO_PRIMARIES)
        self._chosen = min(usable, key=lambda place: usable[place].is_standby)
        return usable[self._chosen]

    def _objection(self, server: _Server) -> str:
        if server.is_standby:
            return "" if self._only_reading else _STANDBY
        if server.timeline < self._timeline:
            return _REPLACED
        return _READ_ONLY if server.is_read_only and not self._only_reading else ""

    def _note_timeline(self, place: int, timeline: int) -> None:
        if timeline > self._timeline:
            if self._chosen is not None:
                log.warning("primary_changed", host=place + 1, timeline=timeline)
            self._timeline = timeline
            self.disconnect()

    async def _visit(self, url: str) -> _Server | str:
        """A new connection and what its server is, or else why there is none."""
        try:
            import asyncpg
        except ImportError:
            return f"it needs its driver; run: {install_command('postgres')}"
        options = {"target_session_attrs": "any"} if len(self._urls) > 1 else {}
        try:
            connection = await asyncpg.connect(
                url, timeout=CONNECT_SECONDS, server_settings={"application_name": "ordergate"}, **options
            )
            return await self._role(connection)
        except Exception as error:
            # A parser's complaint quotes the piece that it choked on, which may be part of the password.
            if isinstance(error, ValueError | LookupError) and not isinstance(error, OSError):
                return _BAD_URL
            return why(error) + (f"; {SET_ON_ROLE}" if "unsupported startup parameter" in str(error) else "")

    async def _role(self, connection: Any) -> _Server:
        # Only when there is a choice, since not every hosted service has the functions.
        sql = _ROLE.format(_TIMELINE if len(self._urls) > 1 else "'0'")
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                # Unnamed, so that nothing is left on a server connection that other clients share.
                is_standby, is_read_only, started, timeline = await (await connection.prepare(sql, name="")).fetchrow()
        except BaseException:
            connection.terminate()
            raise
        return _Server(connection, is_standby, is_read_only, started, int(timeline, 16))


def why(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    return str(error).partition("\n")[0] or type(error).__name__


def _one_for_each_host(url: str) -> list[str]:
    # With a bare `@` or `/` in a password, the rest of it would be taken for a host or a database, and shown.
    if not (parts := _AROUND_HOSTS.fullmatch(url)):
        raise StoreError(_BAD_URL)
    before, hosts, after = parts.groups()
    return [before + host + after for host in hosts.split(",")]
