"""Delivers the journal's notices to one destination: in order, at least once, and through restarts."""

import asyncio
import time
from contextlib import suppress
from datetime import datetime, timedelta

import msgspec
import structlog
from msgspec import Struct, field

from gateway.config.notify import Destination
from gateway.core.journal import Link, decode_entry
from gateway.notify.notices import Facts, Memory, Notice, notices_in, order_ids
from gateway.notify.senders import Message, NotDelivered, Sender
from gateway.notify.waiting import Waiting, drop_released, held_back, if_it_lasts, next_due
from gateway.notify.wording import message_for
from gateway.runtime.engine import Engine
from gateway.storage import StoreError
from gateway.storage.cursors import failures_between, read_cursor, write_cursor
from gateway.storage.store import journal_after

log = structlog.get_logger()

_POLL_SECONDS = 0.2
# How long it reads entries before admission gets the event loop back.
_TURN_SECONDS = 0.0002
# Short, since newer notices wait behind the one that fails.
_RETRY_SECONDS = (1, 2, 5, 15, 60, 300)
_LONGEST_RETRY_AFTER = 3600
_GIVE_UP_AFTER = timedelta(days=3)
# Each save takes a turn at the store's write lock.
_SAVE_AFTER_A_DELIVERY, _SAVE_OTHERWISE = timedelta(seconds=1), timedelta(seconds=60)


class Cursor(Struct):
    seq: int
    """The last journal entry whose notices were all delivered, or are waiting."""
    memory: Memory = field(default_factory=Memory)
    waiting: Waiting = {}
    last_id: str = ""
    """The last notice that is done. One entry can hold hundreds."""


class Delivery:
    def __init__(self, engine: Engine, name: str, destination: Destination, sender: Sender, console_url: str) -> None:
        self._engine, self._name, self._destination, self._sender = engine, name, destination, sender
        self._console_url = console_url.rstrip("/")
        self._cursor: Cursor | None = None
        self._saved, self._saved_at, self._has_delivered = b"", engine.clock(), False

    async def run(self, first_seq: int) -> None:
        """Deliver for as long as this node holds the destination's lock. A new one starts after `first_seq`."""
        engine = self._engine
        stored = await read_cursor(engine.store.database, self._name) or b""
        # After a fault of the store, the one in memory is ahead, unless another node has delivered since.
        if (cursor := self._cursor) is None or stored != self._saved:
            self._cursor = cursor = msgspec.json.decode(stored, type=Cursor) if stored else Cursor(first_seq)
            self._saved = stored
        await self.save()
        while await self.leads():
            if cursor.seq < (head := engine.ledger.seq):
                async for links in journal_after(engine.store.database, cursor.seq):
                    await self._take(links, cursor)
                    break
            else:
                await self._send_those_due(cursor, engine.clock())
            # A busy journal is read in pages too, and not once for each commit.
            if cursor.seq >= head:
                await asyncio.sleep(_POLL_SECONDS)
            await self._save_if_due()

    async def leads(self) -> bool:
        return await self._engine.store.database.leads(f"notify {self._name}")

    async def save(self) -> None:
        """A store that cannot be written holds up no notice. The next save tries again."""
        self._saved_at = self._engine.clock()
        if self._cursor and (body := msgspec.json.encode(self._cursor)) != self._saved and await self.leads():
            with suppress(StoreError):
                async with self._engine.writer.transaction() as transaction:
                    await write_cursor(transaction, self._name, body)
                self._saved, self._has_delivered = body, False

    async def _save_if_due(self) -> None:
        wait = _SAVE_AFTER_A_DELIVERY if self._has_delivered else _SAVE_OTHERWISE
        if abs(self._engine.clock() - self._saved_at) >= wait:
            await self.save()

    async def _take(self, links: list[Link], cursor: Cursor) -> None:
        store = self._engine.store
        failures = await failures_between(store.database, links[0].seq, links[-1].seq)
        turn_ends = time.perf_counter() + _TURN_SECONDS
        for link in links:
            entry = decode_entry(link.body)
            await self._send_those_due(cursor, entry.time)
            orders = {id: it for id in order_ids(entry) if (it := await store.order(id))}
            # The cursor may be saved during a send, and must not show this entry as done until it is.
            memory = cursor.memory.copy()
            facts = Facts(orders, failures.get(link.seq, {}), self._engine.ledger.accounts)
            notices = notices_in(link, entry, facts, memory, self._destination)
            done = next((count for count, it in enumerate(notices, 1) if it.id == cursor.last_id), 0)
            for notice in notices[done:]:
                if not held_back(notice, cursor.waiting):
                    await self._send(notice)
                    cursor.last_id = notice.id
                    await self._save_if_due()
            drop_released(cursor.waiting, memory.holds)
            cursor.seq, cursor.memory = link.seq, memory
            if time.perf_counter() >= turn_ends:
                await self._save_if_due()
                await asyncio.sleep(0)
                turn_ends = time.perf_counter() + _TURN_SECONDS

    async def _send_those_due(self, cursor: Cursor, now: datetime) -> None:
        while subject := next_due(cursor.waiting, now):
            if notice := if_it_lasts(cursor.waiting[subject], self._engine.ledger):
                await self._send(notice)
            del cursor.waiting[subject]

    async def _send(self, notice: Notice) -> None:
        engine, attempts = self._engine, 0
        message = message_of(notice, self._console_url)
        while engine.clock() - notice.time < _GIVE_UP_AFTER:
            if not await self.leads():
                raise LockLost
            try:
                await self._sender.send(message)
            except NotDelivered as error:
                if engine.notify_errors.get(self._name) != str(error):
                    log.warning("notify_failed", destination=self._name, error=str(error))
                engine.notify_errors[self._name] = str(error)
                if error.is_gone:
                    raise
                await self.save()
                attempts += 1
                await asyncio.sleep(max(_RETRY_SECONDS[:attempts][-1], min(error.retry_after, _LONGEST_RETRY_AFTER)))
            else:
                engine.notify_errors.pop(self._name, None)
                self._has_delivered = True
                return
        log.error("notify_dropped", destination=self._name, type=notice.type, id=notice.id)


class LockLost(Exception):
    """Another node delivers to this destination now."""


def message_of(notice: Notice, console_url: str) -> Message:
    link = f"{console_url}/#{notice.page}"
    payload = msgspec.json.encode({"type": notice.type, "timestamp": notice.time, "data": notice.data | {"url": link}})
    return Message(notice.id, payload, *message_for(notice, link))
