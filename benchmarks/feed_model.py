"""Prices for the feed benchmark, and its own reckoning of which quote crosses which exit."""

import random
from collections import deque
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

_PLACES = Decimal("0.0001")
_SPREAD = Decimal("0.02")
_STEP = 0.0003
# The price is drawn back to where it began, so that a long run reaches no loss limit.
_PULL = 0.001
_START = 100.0
_TICKS_KEPT = 64


class Tick(NamedTuple):
    bid: Decimal
    ask: Decimal
    due: float
    """When the feed was to send it, in seconds since the epoch."""

    @property
    def sides(self) -> dict[str, object]:
        return {"bid": self.bid, "ask": self.ask}


@dataclass
class Levels:
    """A long position's exit. `trail` is a share of the highest price since the entry."""

    id: str
    account: str
    peak: Decimal
    stop: Decimal | None = None
    target: Decimal | None = None
    trail: Decimal | None = None

    def is_crossed_by(self, bid: Decimal) -> bool:
        self.peak = max(self.peak, bid)
        floor = self.peak * (1 - self.trail) if self.trail else self.stop
        return bool((floor and bid <= floor) or (self.target and bid >= self.target))


class Share:
    """One ticker: a random walk, its latest ticks, and the exits on it."""

    def __init__(self, ticker: str) -> None:
        self.ticker = ticker
        self.ticks: deque[Tick] = deque(maxlen=_TICKS_KEPT)
        self.exits: list[Levels] = []
        self._random, self._price = random.Random(ticker), _START
        self._bar = [_START] * 4

    def tick(self, due: float) -> tuple[Tick, list[Levels]]:
        """The next quote, and the exits that it crosses."""
        self._price += self._price * self._random.gauss(0, _STEP) + (_START - self._price) * _PULL
        start, high, low, _ = self._bar
        self._bar = [start, max(high, self._price), min(low, self._price), self._price]
        bid = Decimal(self._price).quantize(_PLACES)
        self.ticks.append(Tick(bid, bid + _SPREAD, due))
        crossed = [it for it in self.exits if it.is_crossed_by(bid)]
        self.exits = [it for it in self.exits if it not in crossed] if crossed else self.exits
        return self.ticks[-1], crossed

    def follow(self, armed: Levels, entry: Decimal) -> Tick | None:
        """Follow an exit from the quote that its entry filled at. Returns any that has crossed it since."""
        filled_at = max(at for at, it in enumerate(self.ticks) if it.ask == entry)
        for it in list(self.ticks)[filled_at + 1 :]:
            if armed.is_crossed_by(it.bid):
                return it
        self.exits.append(armed)
        return None

    def close_bar(self, time: int) -> dict[str, float]:
        prices, self._bar = self._bar, [self._price] * 4
        return _bar(time, *prices)

    def history(self, times: range) -> list[dict[str, float]]:
        closes = (_START * (1 + self._random.gauss(0, 10 * _STEP)) for _ in times)
        return [_bar(time, it, it, it, it) for time, it in zip(times, closes, strict=True)]


def _bar(time: int, *prices: float) -> dict[str, float]:
    named = zip(("open", "high", "low", "close"), prices, strict=True)
    return {"time": time, **{name: round(price, 4) for name, price in named}, "volume": 1000}
