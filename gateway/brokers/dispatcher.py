"""Works off one account's outbox, and follows each order until it ends.

It keeps nothing that matters: after a crash, or on another node, a new one carries on from the ledger alone.
"""

from contextlib import suppress
from datetime import datetime, timedelta

from msgspec import Struct

from contracts.orders import Report
from executors.protocol import BrokerError
from gateway.brokers.line import Line
from gateway.brokers.reconciler import Reconciler
from gateway.brokers.rulebook import Rulebook
from gateway.commands.dispatch import claim
from gateway.ledger.orders import TrackedOrder

_FIRST_WAIT = timedelta(milliseconds=200)
_LONGEST_WAIT = timedelta(seconds=5)


class _Visit(Struct, frozen=True):
    due: datetime
    wait: timedelta
    cancel_asked: bool


class Dispatcher:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._reconciler = Reconciler(line)
        self._rulebook = Rulebook(line)
        self._visits: dict[str, _Visit] = {}

    @property
    def has_looked(self) -> bool:
        """Whether the first comparison is over, or has failed."""
        return self._reconciler.has_run or self._reconciler.has_failed

    async def step(self) -> bool:
        """Do the most pressing thing. False when there was nothing to do."""
        line, now = self._line, self._line.engine.clock()
        working = line.account.orders
        self._visits = {id: visit for id, visit in self._visits.items() if id in working}
        sent = [tracked for tracked in working.values() if tracked.status != "new"]
        if cancelled := next((it for it in sent if self._may_cancel(it) and not self._visit_of(it).cancel_asked), None):
            await self._visit(cancelled, _FIRST_WAIT)
        elif not self._rulebook.has_asked:
            # Before the first comparison: some exchanges list open orders only for the markets that were named.
            await self._rulebook.run()
        elif self._reconciler.is_due(now):
            await self._reconciler.run()
        elif unsent := self._next_to_send():
            await self._send(unsent)
        elif self._rulebook.is_due(now):
            await self._rulebook.run()
        elif due := [tracked for tracked in sent if self._visit_of(tracked).due <= now]:
            longest_due = min(due, key=lambda tracked: self._visit_of(tracked).due)
            await self._visit(longest_due, min(self._visit_of(longest_due).wait * 2, _LONGEST_WAIT))
        else:
            return False
        return True

    def _next_to_send(self) -> TrackedOrder | None:
        if not self._reconciler.is_settled or self._line.account.broker.restored:
            return None
        account = self._line.account
        return next((it for it in account.orders.values() if it.status == "new" and not account.is_waiting(it)), None)

    async def _send(self, tracked: TrackedOrder) -> None:
        line = self._line
        if order := await line.engine.run(lambda draft: claim(draft, line.name, tracked.order.id), urgent=True):
            await line.submit(order)
            self._visits[order.id] = _Visit(line.engine.clock() + _FIRST_WAIT, _FIRST_WAIT, False)

    async def _visit(self, tracked: TrackedOrder, wait: timedelta) -> None:
        line, order = self._line, tracked.order
        self._visits[order.id] = _Visit(line.engine.clock() + wait, wait, self._may_cancel(tracked))
        if self._may_cancel(tracked):
            with suppress(BrokerError):
                await line.cancel(order)
        try:
            if await line.refresh(order):
                return
            why = "the broker does not know its client order id"
        except BrokerError as error:
            why = str(error)
        await line.book(order, Report("unknown", reason=why))

    def _may_cancel(self, tracked: TrackedOrder) -> bool:
        return tracked.cancel_reason is not None and not self._line.account.broker.restored

    def _visit_of(self, tracked: TrackedOrder) -> _Visit:
        return self._visits.get(tracked.order.id) or _Visit(tracked.placed_at, _FIRST_WAIT, False)
