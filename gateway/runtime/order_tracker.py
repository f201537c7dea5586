"""Sends, cancels and looks up one account's orders, and keeps the times at which each is next due."""

from collections.abc import Collection, Container, Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from contracts.orders import Report
from executors.protocol import BrokerError
from gateway.runtime.broker_connection import BrokerConnection
from gateway.runtime.claims import claimed
from portfolio.orders import TrackedOrder


class Backoff:
    """When to retry each key. A new key is due at once, and each wait doubles, up to `longest`."""

    def __init__(self, first: timedelta, longest: timedelta) -> None:
        self._first, self._longest = first, longest
        self._entries: dict[str, tuple[datetime, timedelta]] = {}
        """The time that it is due, and the wait after that."""

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def overdue_by(self, key: str, now: datetime) -> timedelta:
        return now - self._entries[key][0] if key in self else timedelta.max

    def is_due(self, key: str, now: datetime) -> bool:
        # Further off than any wait means that the clock was set back.
        return not -self._longest <= self.overdue_by(key, now) < timedelta(0)

    def postpone(self, key: str, now: datetime, wait: timedelta | None = None) -> None:
        usual = self._entries[key][1] if key in self else self._first
        self._entries[key] = now + (wait or usual), min(usual * 2, self._longest)

    def keep_only(self, keys: Container[str]) -> None:
        self._entries = {key: entry for key, entry in self._entries.items() if key in keys}


class OrderTracker:
    def __init__(self, connection: BrokerConnection) -> None:
        self._connection = connection
        self.lookups = Backoff(timedelta(milliseconds=200), timedelta(seconds=5))
        self.cancels = Backoff(timedelta(seconds=1), timedelta(seconds=5))
        self.sending: set[str] = set()
        """Until its send is over, an order is not worth asking about."""

    def forget_ended(self) -> None:
        for schedule in self.lookups, self.cancels:
            schedule.keep_only(self._connection.account.orders)

    def is_cancel_due(self, tracked: TrackedOrder, now: datetime) -> bool:
        is_wanted = tracked.cancel_reason is not None and not self._connection.account.broker.restored
        return is_wanted and self.cancels.is_due(tracked.order.id, now)

    async def send(self, tracked: TrackedOrder) -> None:
        connection, order_id = self._connection, tracked.order.id
        self.sending.add(order_id)
        try:
            async with connection.places:
                order = await claimed(connection.engine, connection.name, order_id)
            if order:
                await connection.submit(order)
                self.lookups.postpone(order_id, connection.engine.clock())
        finally:
            self.sending.discard(order_id)

    async def cancel(self, tracked: TrackedOrder) -> None:
        with suppress(BrokerError):
            await self._connection.cancel(tracked.as_sent)
        self.cancels.postpone(tracked.order.id, self._connection.engine.clock())

    async def look_up(self, tracked: TrackedOrder) -> None:
        connection, order = self._connection, tracked.as_sent
        self.lookups.postpone(order.id, connection.engine.clock())
        try:
            if await connection.refresh(order):
                return
            why = "the broker does not know its client order id"
        except BrokerError as error:
            why = str(error)
        await connection.book(order, Report("unknown", reason=why))

    async def look_up_many(self, orders: Collection[TrackedOrder]) -> set[str]:
        """Look up orders in one call. Returns the ids that it covered; the rest need a lookup each."""
        try:
            return await self._connection.refresh_many([tracked.as_sent for tracked in orders])
        except BrokerError:
            return set()
