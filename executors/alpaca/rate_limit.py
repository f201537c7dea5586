"""Keeps one key under Alpaca's limit of 200 requests a minute, and reserves part of it for orders and stops."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from enum import IntEnum

_WINDOW_SECONDS = 60
_SHORTEST_PAUSE_SECONDS = 1


class Budget(IntEnum):
    """A request's priority. It waits once the last minute holds this many requests of any priority."""

    READS = 110
    ORDERS = 150
    """Sends, cancels, and the lookups that cannot wait."""
    PROTECTION = 180
    """Quotes, and the cancels and lookups that a protective sell waits for."""
    PROTECTIVE_SELLS = 195


class RateLimiter:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._sent: deque[float] = deque(maxlen=max(Budget))
        self._paused_until = dict.fromkeys(Budget, clock())

    def take(self, budget: Budget) -> float:
        """Take a slot and return 0, or return the seconds until one is free."""
        now = self._clock()
        free_at = self._sent[-budget] + _WINDOW_SECONDS if len(self._sent) >= budget else now
        if not (seconds := max(now, free_at, self._paused_until[budget]) - now):
            self._sent.append(self._clock())
        return seconds

    async def wait(self, budget: Budget, longest: float) -> float:
        """As `take`, but waits for a slot that will be free within `longest` seconds."""
        deadline = self._clock() + longest
        while (seconds := self.take(budget)) and self._clock() + seconds <= deadline:  # noqa: ASYNC110
            await asyncio.sleep(seconds)
        return seconds

    def apply_server_count(self, remaining: int, seconds: float) -> None:
        """Pauses the budgets that Alpaca's own count has used up. `seconds` compares two clocks, so it is bounded."""
        until = self._clock() + min(max(seconds, _SHORTEST_PAUSE_SECONDS), _WINDOW_SECONDS)
        for budget in Budget:
            if remaining <= max(Budget) - budget:
                self._paused_until[budget] = max(self._paused_until[budget], until)
