"""Keeps one key under Alpaca's limit of 200 requests a minute, and keeps part of that for what matters most."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from enum import IntEnum

_WINDOW_SECONDS = 60
_SHORTEST_PAUSE_SECONDS = 1


class Budget(IntEnum):
    """A request waits once the last minute holds this many, of any kind. The rest is kept for the kinds below."""

    READS = 110
    ORDERS = 150
    """Sends, cancels, and the lookups that cannot wait."""
    PROTECTION = 180
    """Quotes, and the cancels and lookups that a protective sell waits for."""
    PROTECTIVE_SELLS = 195


class Pace:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._sent: deque[float] = deque(maxlen=max(Budget))
        self._paused_until = dict.fromkeys(Budget, clock())

    def delay(self, budget: Budget) -> float:
        """The seconds until a slot is free."""
        now = self._clock()
        free_at = self._sent[-budget] + _WINDOW_SECONDS if len(self._sent) >= budget else now
        return max(now, free_at, self._paused_until[budget]) - now

    def take(self, budget: Budget) -> float:
        """Take a slot and return 0, or return the seconds until one is free."""
        if not (seconds := self.delay(budget)):
            self._sent.append(self._clock())
        return seconds

    async def wait(self, budget: Budget, longest: float) -> float:
        """As `take`, but waits for a slot that will be free within `longest` seconds."""
        deadline = self._clock() + longest
        while (seconds := self.take(budget)) and self._clock() + seconds <= deadline:  # noqa: ASYNC110
            await asyncio.sleep(seconds)
        return seconds

    def heed(self, remaining: int, seconds: float) -> None:
        """Alpaca's own count, which includes other programs. `seconds` is bounded, as it compares two clocks."""
        until = self._clock() + min(max(seconds, _SHORTEST_PAUSE_SECONDS), _WINDOW_SECONDS)
        for budget in Budget:
            if remaining <= max(Budget) - budget:
                self._paused_until[budget] = max(self._paused_until[budget], until)
