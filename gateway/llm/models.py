"""Holds the connection to the configured model, and limits how many requests use it at once."""

import asyncio
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from contracts.problems import Problem
from gateway.config.model import Budget, ModelSettings
from gateway.llm.client import BudgetedClient, Completion
from gateway.llm.loop import run_loop
from gateway.llm.task import Outcome, Task
from gateway.llm.transport import Transport

MOST_IN_FLIGHT = 64


class Models:
    def __init__(
        self,
        settings: ModelSettings | None,
        on_call: Callable[[str, Completion], None] = lambda _account, _completion: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.settings = settings
        self._in_flight = 0
        self._transport = Transport(settings) if settings else None
        self._on_call = on_call
        self._clock = clock
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    @property
    def name(self) -> str | None:
        return self.settings.name if self.settings else None

    async def run(self, task: Task) -> Outcome:
        """Runs the repair loop. Raises a `Problem` only before any call, or if the account is removed meanwhile."""
        with self.client(task.account, task.budget, task.caller_left) as client:
            return await run_loop(task, client)

    @contextmanager
    def client(self, account: str, budget: Budget, caller_left: Callable[[], bool]) -> Iterator[BudgetedClient]:
        """A client for one request's calls to the model. Its deadline runs from now."""
        if self._transport is None:
            raise Problem("no_model", "no model is configured; add [model] with base_url and name, and restart")
        if self._in_flight >= MOST_IN_FLIGHT:
            raise Problem("overloaded", "too many requests are waiting for the model; send this one again shortly")
        self._in_flight += 1
        try:
            yield BudgetedClient(
                self._transport, budget, self._clock, caller_left, lambda it: self._on_call(account, it)
            )
        finally:
            self._in_flight -= 1

    def lock(self, key: Hashable | None) -> asyncio.Lock:
        """Serialises requests with one idempotency key, so that a repeat finds the first one's decision."""
        return asyncio.Lock() if key is None else self._locks.setdefault(key, asyncio.Lock())

    async def close(self) -> None:
        if self._transport:
            await self._transport.close()
