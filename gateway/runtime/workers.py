"""Keeps costly reading off the event loop: one thread for all requests' bodies, behind a bounded queue.

One, since each further thread would only take the GIL away from the loop.
"""

import asyncio
from bisect import bisect_left
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from queue import PriorityQueue
from time import perf_counter, sleep
from typing import Any, TypeVar

from contracts.amounts import use_exact_arithmetic
from contracts.problems import Problem

_T = TypeVar("_T")

LARGEST_INLINE = 16 * 1024
# Size alone says little about cost: a few kilobytes of brackets take a thousand times as long as a batch of orders.
_SLOW_SECONDS = 0.003
_WARY_SECONDS = 5
_PLAIN_BYTES = 2048
_PLAIN_PIECES = 80

# Bodies up to each size, and those beyond, have places of their own, so a flood of one size shuts out no other.
_SIZES = (4 * 1024, 128 * 1024)
_PLACES = (256, 64, 8)
_LEAST_SIZE = 1024
_LONG_SECONDS = 0.02
_LONGEST_REST_SECONDS = 0.5


class _Reader:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "reader", use_exact_arithmetic)
        self._queue: PriorityQueue[tuple[int, int, Callable[[], Any], Future[Any]]] = PriorityQueue()
        self._tickets = count()
        self._taken = [0] * len(_PLACES)
        self._progress = 0
        self._wary_until = 0.0

    async def reading(self, body: bytes, work: Callable[[], _T], *, always: bool = False) -> _T:
        """Do `work` on `body`: at once if it should be quick, or else `in_turn`."""
        started = perf_counter()
        if len(body) > LARGEST_INLINE or (started < self._wary_until and not _is_plain(body)):
            return await self.in_turn(len(body), work, always=always)
        try:
            return work()
        finally:
            if perf_counter() - started > _SLOW_SECONDS:
                self._grow_wary()

    async def in_turn(self, size: int, work: Callable[[], _T], *, always: bool = False) -> _T:
        """Do `work` in the thread. `always` takes it even into a full queue, for a caller with a bound of its own."""
        kind = bisect_left(_SIZES, size)
        if self._taken[kind] >= _PLACES[kind] and not always:
            raise Problem("overloaded", "too much is waiting to be read; nothing was done, so send it again shortly")
        result: Future[_T] = Future()
        # Small work overtakes large work, but only by as many bytes as the large work has.
        self._queue.put((self._progress + max(size, _LEAST_SIZE), next(self._tickets), work, result))
        self._thread.submit(self._do_next)
        self._taken[kind] += 1
        try:
            return await asyncio.wrap_future(result)
        finally:
            self._taken[kind] -= 1
            self._progress += max(size, _LEAST_SIZE)
            # An error's traceback holds this frame, and a cycle would keep the body until the next full collection.
            del result

    def _do_next(self) -> None:
        _, _, work, result = self._queue.get()
        if not result.set_running_or_notify_cancel():
            return
        started = perf_counter()
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)
        finally:
            del result
        spent = perf_counter() - started
        if spent > _SLOW_SECONDS and perf_counter() < self._wary_until:
            self._grow_wary()
        # One search of a megabyte never lets go of the GIL, so the loop gets as long to itself before the next.
        if spent > _LONG_SECONDS and not self._queue.empty():
            sleep(min(spent, _LONGEST_REST_SECONDS))

    def _grow_wary(self) -> None:
        """For a while, only plain bodies are read on the loop."""
        self._wary_until = perf_counter() + _WARY_SECONDS


def _is_plain(body: bytes) -> bool:
    return len(body) <= _PLAIN_BYTES and sum(map(body.count, b"{[,")) <= _PLAIN_PIECES


_reader = _Reader()
reading = _reader.reading
in_turn = _reader.in_turn
looking_back = _Reader().in_turn
"""For tracing a stored response, which can take seconds. No order waits behind that."""
