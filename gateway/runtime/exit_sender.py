"""Sends protective sells, and cancels the orders that they wait for, ahead of an account's other work."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from datetime import datetime, timedelta
from functools import partial

from executors.protocol import PROTECTIVE
from gateway.core.send_order import holding_up_exits, must_wait
from gateway.runtime.broker_connection import BrokerConnection, logging_failures
from gateway.runtime.order_tracker import Backoff, OrderTracker
from gateway.runtime.reconciler import Reconciler
from portfolio.orders import TrackedOrder

_Job = Callable[[], Awaitable[None]]

_MOST_JOBS = 32
_MOST_CALLS_A_JOB = 8


class ExitSender:
    """Runs each sell, and each ticker's cancels, as a job of its own, so that one that hangs holds up no other."""

    def __init__(self, connection: BrokerConnection, reconciler: Reconciler, tracker: OrderTracker) -> None:
        self._connection, self._reconciler, self._tracker = connection, reconciler, tracker
        self._schedule = Backoff(timedelta(milliseconds=100), timedelta(seconds=2))
        self.running: dict[str, asyncio.Task[None]] = {}

    @property
    def is_about_to_send(self) -> bool:
        now = self._connection.engine.clock()
        return any(self._may_send(it, now) for it in self._connection.account.orders.unsent_exits())

    def start_jobs(self) -> None:
        for key, job in self._due():
            if len(self.running) >= _MOST_JOBS:
                return
            self.running[key] = asyncio.create_task(self._run(key, job))

    async def run_one_job(self) -> bool:
        """Run one due job, for a broker that takes one call at a time. False when none is due."""
        for key, job in self._due():
            await self._run(key, job)
            return True
        return False

    def _due(self) -> Iterator[tuple[str, _Job]]:
        """Lazily, since thousands of sells may wait for the few places."""
        account, now = self._connection.account, self._connection.engine.clock()
        cancels = {f"cancels of {ticker}": orders for ticker, orders in holding_up_exits(account).items()}
        tried = filter(None, map(account.orders.get, self._schedule))
        self._schedule.keep_only({*cancels, *(it.order.id for it in tried if self._may_send(it, now))})

        def is_due(key: str) -> bool:
            return key not in self.running and self._schedule.is_due(key, now)

        for it in account.orders.unsent_exits():
            if is_due(it.order.id) and self._may_send(it, now):
                yield it.order.id, partial(self._tracker.send, it)
        yield from ((key, partial(self._cancel_all, orders)) for key, orders in cancels.items() if is_due(key))

    def _may_send(self, sell: TrackedOrder, now: datetime) -> bool:
        is_next = sell.status == "new" and not must_wait(self._connection.account, sell, now)
        return is_next and self._reconciler.allows_exit(sell.order)

    async def _run(self, key: str, job: _Job) -> None:
        token = PROTECTIVE.set(True)
        try:
            with logging_failures(self._connection.name):
                await job()
        finally:
            PROTECTIVE.reset(token)
            self._schedule.postpone(key, self._connection.engine.clock())
            self.running.pop(key, None)

    async def _cancel_all(self, orders: list[TrackedOrder]) -> None:
        tracker, now = self._tracker, self._connection.engine.clock()
        orders = [it for it in orders if it.order.id not in tracker.sending]
        await self._for_each(tracker.cancel, [it for it in orders if tracker.is_cancel_due(it, now)])
        found = await tracker.look_up_many(orders) if len(orders) > 1 else set()
        await self._for_each(tracker.look_up, [it for it in orders if it.order.id not in found])

    async def _for_each(self, call: Callable[[TrackedOrder], Awaitable[None]], orders: list[TrackedOrder]) -> None:
        async def call_each(left: Iterator[TrackedOrder]) -> None:
            with logging_failures(self._connection.name):
                for tracked in left:
                    await call(tracked)

        queue, width = iter(orders), _MOST_CALLS_A_JOB if self._connection.is_concurrent else 1
        await asyncio.gather(*(call_each(queue) for _ in range(width)))
