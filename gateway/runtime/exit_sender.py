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
        return any(self._sells(self._connection.engine.clock()))

    def start_jobs(self) -> None:
        for key, job in self._due():
            if len(self.running) < _MOST_JOBS:
                self.running[key] = asyncio.create_task(self._run(key, job))

    async def run_one_job(self) -> bool:
        """Run one due job, for a broker that takes one call at a time. False when none is due."""
        for key, job in self._due():
            await self._run(key, job)
            return True
        return False

    def _due(self) -> list[tuple[str, _Job]]:
        connection, now = self._connection, self._connection.engine.clock()
        jobs: dict[str, _Job] = {it.order.id: partial(self._tracker.send, it) for it in self._sells(now)}
        for ticker, orders in holding_up_exits(connection.account).items():
            jobs[f"cancels of {ticker}"] = partial(self._cancel_all, orders)
        self._schedule.keep_only(jobs)
        return [(key, job) for key, job in jobs.items() if key not in self.running and self._schedule.is_due(key, now)]

    def _sells(self, now: datetime) -> Iterator[TrackedOrder]:
        account = self._connection.account
        unsent = (it for it in account.orders.values() if it.is_exit_close and it.status == "new")
        return (it for it in unsent if not must_wait(account, it, now) and self._reconciler.allows_exit(it.order))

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
