"""Works off one account's outbox, and follows each order until it ends.

It keeps nothing that matters: after a crash, or on another node, a new one carries on from the ledger alone.
"""

import asyncio
from datetime import datetime, timedelta

from gateway.core.price_caps import cancel_resting, has_rested
from gateway.core.send_order import holding_up_exits, must_wait
from gateway.runtime.broker_connection import Line
from gateway.runtime.broker_rules import Rulebook
from gateway.runtime.exit_sender import Protector
from gateway.runtime.order_tracker import Follower
from gateway.runtime.reconciler import Reconciler
from portfolio.orders import TrackedOrder

_SWEEP_EVERY = timedelta(seconds=2)
_SWEEP_AFTER_CANCEL = timedelta(milliseconds=200)


class Dispatcher:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._reconciler = Reconciler(line)
        self._rulebook = Rulebook(line)
        self._follower = Follower(line)
        self._protector = Protector(line, self._reconciler, self._follower)
        self._sweep_at = line.engine.clock()

    @property
    def has_looked(self) -> bool:
        """Whether the first comparison is over, or has failed."""
        return self._reconciler.has_run or self._reconciler.has_failed

    @property
    def tasks(self) -> list[asyncio.Task[None]]:
        """The protective work that is under way."""
        return list(self._protector.running.values())

    def protect(self) -> None:
        """Start the protective work that is due. It may be called during a `step`, and so never waits for one."""
        if self._line.is_concurrent:
            self._protector.start_jobs()

    async def step(self) -> bool:
        """Do the most pressing thing. False when there was nothing to do."""
        self.protect()
        if not self._line.is_concurrent and await self._protector.run_one_job():
            return True
        return not self._protector.is_about_to_send and await self._routine_step()

    async def _routine_step(self) -> bool:
        line, follower, now = self._line, self._follower, self._line.engine.clock()
        follower.forget_ended()
        sent = self._left_to_follow()
        confirmed = [it for it in sent if not it.is_in_doubt]
        cancels = [it for it in sent if follower.is_cancel_due(it, now)]
        if any(has_rested(line.engine.ledger, it, now) for it in line.account.orders.values()):
            await line.engine.run(lambda draft: cancel_resting(draft, line.name), urgent=True)
        elif unasked := next((it for it in cancels if it.order.id not in follower.cancels), None):
            await self._cancel(unasked)
        elif not self._rulebook.has_asked:
            # Before the first comparison: some exchanges list open orders only for the markets that were named.
            await self._rulebook.run()
        elif self._reconciler.is_due(now):
            await self._reconciler.run()
        elif unsent := self._next_to_send(now):
            await self._send(unsent)
        elif self._rulebook.is_due(now):
            await self._rulebook.run()
        elif confirmed and line.has_bulk_lookup and not timedelta(0) < self._sweep_at - now <= _SWEEP_EVERY:
            await self._sweep(confirmed)
        elif due := cancels + [it for it in sent if follower.lookups.is_due(it.order.id, now)]:
            await self._visit(max(due, key=lambda it: follower.lookups.overdue_by(it.order.id, now)), now)
        else:
            return False
        return True

    def _left_to_follow(self) -> list[TrackedOrder]:
        """The orders that the broker may have, less those that the protector has in hand."""
        account = self._line.account
        taken = {it.order.id for orders in holding_up_exits(account).values() for it in orders} | self._follower.sending
        return [it for id, it in account.orders.items() if it.status != "new" and id not in taken]

    def _next_to_send(self, now: datetime) -> TrackedOrder | None:
        if not self._reconciler.is_settled:
            return None
        account = self._line.account
        unsent = (it for it in account.orders.values() if it.status == "new" and it.exit_id is None)
        return next((it for it in unsent if not must_wait(account, it, now)), None)

    async def _send(self, tracked: TrackedOrder) -> None:
        await self._follower.send(tracked)
        after = self._line.account.find(tracked.order.id)
        if self._line.has_bulk_lookup and after and after.order.limit_price and not after.is_in_doubt:
            self._follower.lookups.postpone(tracked.order.id, self._line.engine.clock(), _SWEEP_EVERY)

    async def _cancel(self, tracked: TrackedOrder) -> None:
        await self._follower.cancel(tracked)
        now = self._line.engine.clock()
        self._sweep_at = now + _SWEEP_AFTER_CANCEL
        self._follower.lookups.postpone(tracked.order.id, now, _SWEEP_AFTER_CANCEL)

    async def _sweep(self, orders: list[TrackedOrder]) -> None:
        """Looks them all up at once. An order gets a lookup of its own only when a sweep misses it."""
        found = await self._follower.look_up_many(orders)
        now = self._line.engine.clock()
        self._sweep_at = now + _SWEEP_EVERY
        for order_id in found:
            self._follower.lookups.postpone(order_id, now, _SWEEP_EVERY)

    async def _visit(self, tracked: TrackedOrder, now: datetime) -> None:
        if self._follower.is_cancel_due(tracked, now):
            await self._follower.cancel(tracked)
        if self._follower.lookups.is_due(tracked.order.id, now):
            await self._follower.look_up(tracked)
