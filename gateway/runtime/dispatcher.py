"""Sends one account's new orders to its broker, and follows each until it ends.

It holds no durable state: after a crash, or on another node, a new one carries on from the ledger alone.
"""

import asyncio
from datetime import datetime, timedelta

from gateway.core.price_caps import cancel_resting, has_rested
from gateway.core.send_order import holding_up_exits, must_wait
from gateway.runtime.broker_connection import BrokerConnection
from gateway.runtime.broker_rules import BrokerRules
from gateway.runtime.exit_sender import ExitSender
from gateway.runtime.order_tracker import OrderTracker
from gateway.runtime.reconciler import Reconciler
from gateway.runtime.stop_orders import StopOrders
from portfolio.orders import TrackedOrder

_SWEEP_EVERY = timedelta(seconds=2)
_SWEEP_AFTER_CANCEL = timedelta(milliseconds=200)


class Dispatcher:
    def __init__(self, connection: BrokerConnection) -> None:
        self._connection = connection
        self._reconciler = Reconciler(connection)
        self._rules = BrokerRules(connection)
        self._tracker = OrderTracker(connection)
        self._stop_orders = StopOrders(connection, self._tracker)
        self._exit_sender = ExitSender(connection, self._reconciler, self._tracker)
        self._sweep_at = connection.engine.clock()

    @property
    def has_reconciled(self) -> bool:
        """Whether the first reconciliation has finished or failed."""
        return self._reconciler.has_run or self._reconciler.has_failed

    @property
    def tasks(self) -> list[asyncio.Task[None]]:
        """The running tasks that send protective sells, or cancel orders for them."""
        return list(self._exit_sender.running.values())

    def protect(self) -> None:
        """Start the protective sells and cancels that are due. It never waits, so it may run during a `step`."""
        if self._connection.is_concurrent:
            self._exit_sender.start_jobs()

    async def step(self) -> bool:
        """Do the most urgent piece of work. False when there was none."""
        self.protect()
        if not self._connection.is_concurrent and await self._exit_sender.run_one_job():
            return True
        return not self._exit_sender.is_about_to_send and await self._routine_step()

    async def _routine_step(self) -> bool:
        connection, tracker, now = self._connection, self._tracker, self._connection.engine.clock()
        tracker.forget_ended()
        sent = self._orders_to_poll()
        confirmed = [it for it in sent if not it.is_in_doubt]
        cancels = [it for it in sent if tracker.is_cancel_due(it, now)]
        if any(has_rested(connection.engine.ledger, it, now) for it in connection.account.orders.of("entry")):
            await connection.engine.run(lambda tx: cancel_resting(tx, connection.name), urgent=True)
        elif self._stop_orders.is_due(now):
            await self._stop_orders.sync()
        elif unasked := next((it for it in cancels if it.order.id not in tracker.cancels), None):
            await self._cancel(unasked)
        elif not self._rules.has_asked:
            # Before the first comparison: some exchanges list open orders only for the markets that were named.
            await self._rules.run()
        elif self._reconciler.is_due(now):
            await self._reconciler.run()
        elif unsent := self._next_to_send(now):
            await self._send(unsent)
        elif self._rules.is_due(now):
            await self._rules.run()
        elif confirmed and connection.has_bulk_lookup and not timedelta(0) < self._sweep_at - now <= _SWEEP_EVERY:
            await self._sweep(confirmed)
        elif due := cancels + [it for it in sent if tracker.lookups.is_due(it.order.id, now)]:
            await self._cancel_or_look_up(max(due, key=lambda it: tracker.lookups.overdue_by(it.order.id, now)), now)
        elif idle := self._stop_orders.due_for_lookup(now):
            await self._stop_orders.look_up(idle, now)
        else:
            return False
        return True

    def _orders_to_poll(self) -> list[TrackedOrder]:
        """The orders that the broker may have, except idle stops and those being sent, or cancelled for an exit."""
        account = self._connection.account
        taken = {it.order.id for orders in holding_up_exits(account).values() for it in orders} | self._tracker.sending
        sent = (it for it in account.orders.sent() if it.order.id not in taken)
        return [it for it in sent if not self._stop_orders.is_idle(it)]

    def _next_to_send(self, now: datetime) -> TrackedOrder | None:
        if not self._reconciler.is_settled:
            return None
        account = self._connection.account
        new = account.orders.unsent()
        unsent = [it for it in new if it.exit_id is None]
        unsent += [it for it in new if it.order.stop_price] if self._stop_orders.may_send(now) else ()
        ready = (it for it in unsent if not (must_wait(account, it, now) or self._reconciler.holds_back(it.order)))
        return next(ready, None)

    async def _send(self, tracked: TrackedOrder) -> None:
        if tracked.order.stop_price:
            self._stop_orders.count_send(self._connection.engine.clock())
        await self._tracker.send(tracked)
        after = self._connection.account.find(tracked.order.id)
        may_rest = tracked.order.limit_price or tracked.order.stop_price
        if self._connection.has_bulk_lookup and may_rest and after and not after.is_in_doubt:
            self._tracker.lookups.postpone(tracked.order.id, self._connection.engine.clock(), _SWEEP_EVERY)

    async def _cancel(self, tracked: TrackedOrder) -> None:
        await self._tracker.cancel(tracked)
        now = self._connection.engine.clock()
        self._sweep_at = now + _SWEEP_AFTER_CANCEL
        self._tracker.lookups.postpone(tracked.order.id, now, _SWEEP_AFTER_CANCEL)

    async def _sweep(self, orders: list[TrackedOrder]) -> None:
        """Look up all the orders in one call. Only one that this misses gets a lookup of its own."""
        found = await self._tracker.look_up_many(orders)
        now = self._connection.engine.clock()
        self._sweep_at = now + _SWEEP_EVERY
        for order_id in found:
            self._tracker.lookups.postpone(order_id, now, _SWEEP_EVERY)

    async def _cancel_or_look_up(self, tracked: TrackedOrder, now: datetime) -> None:
        if self._tracker.is_cancel_due(tracked, now):
            await self._tracker.cancel(tracked)
        if self._tracker.lookups.is_due(tracked.order.id, now):
            await self._tracker.look_up(tracked)
