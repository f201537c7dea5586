"""Runs costly parsing off the event loop, in threads with bounded queues."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from math import inf
from time import perf_counter, sleep
from typing import TypeVar

from contracts.amounts import use_exact_arithmetic
from contracts.problems import Problem

_T = TypeVar("_T")

_INLINE_BYTES = 2048
# Size alone says little about cost: a few kilobytes of brackets take a thousand times as long as a batch of orders.
_INLINE_VALUES = 80
_NOT_BEFORE_A_VALUE = bytes(set(range(256)) - set(b"{[,"))


class _Worker:
    """One thread, with room for `limit` jobs. After a job it pauses for as long as that took, up to `longest_pause`."""

    def __init__(self, limit: int, longest_pause: float = 0) -> None:
        self._thread = ThreadPoolExecutor(1, "parser", use_exact_arithmetic)
        self._limit, self._longest_pause = limit, longest_pause
        self._jobs = 0
        self._pause = 0.0

    async def run(self, work: Callable[[], _T], *, always: bool = False) -> _T:
        if self._jobs >= self._limit and not always:
            raise Problem("overloaded", "too much is waiting to be read; nothing was done, so send it again shortly")
        self._jobs += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, self._paced, work)
        finally:
            self._jobs -= 1

    def _paced(self, work: Callable[[], _T]) -> _T:
        if self._pause and self._jobs > 1:
            sleep(self._pause)
        started = perf_counter()
        try:
            return work()
        finally:
            self._pause = min(perf_counter() - started, self._longest_pause)


# By the largest body that each takes, so that a flood of one size holds up no other. A search of a megabyte never lets
# go of the GIL: without the pause, a halt in a flood of those took 2 s, and with it under half a second.
_WORKERS = {4 * 1024: _Worker(256), 16 * 1024: _Worker(256), 128 * 1024: _Worker(64), inf: _Worker(8, 0.5)}

run_trace = _Worker(64).run
"""Finds a stored response's actions in its text, which can take seconds. No order waits behind that."""


async def run_queued(size: int, work: Callable[[], _T], *, always: bool = False) -> _T:
    """Run `work` in the thread for bodies of `size` bytes. A full queue is a 503, unless `always` is set."""
    return await next(it for largest, it in _WORKERS.items() if size <= largest).run(work, always=always)


async def run_parser(body: bytes, work: Callable[[], _T], *, always: bool = False) -> _T:
    """Run `work`, which parses `body`: on the event loop if the body is short and simple, or else in a thread."""
    return work() if is_simple(body) else await run_queued(len(body), work, always=always)


def is_simple(body: bytes) -> bool:
    return len(body) <= _INLINE_BYTES and len(body.translate(None, _NOT_BEFORE_A_VALUE)) <= _INLINE_VALUES
