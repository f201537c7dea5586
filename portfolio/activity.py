"""An account's recent orders and fills, which the pace limits read."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import TypeVar

from msgspec import Struct

from contracts.action_table import Intent
from portfolio.days import QUARTER, second_of

MAX_SIGNATURES = 10_000
_MAX_BOTS = 1000
_MINUTE = timedelta(minutes=1)
_QUARTERS_KEPT = 8 * 96

_Key = TypeVar("_Key")


class Activity(Struct):
    """Each table has its oldest entry first, and is pruned as it grows."""

    seconds: dict[int, tuple[datetime, int]] = {}
    """For each second of the last minute: its last order's time, and its count."""
    quarters: dict[int, int] = {}
    """Orders in each quarter of an hour."""
    signatures: dict[str, datetime] = {}
    """When each distinct order was last placed. Kept only under a `duplicate_window`."""
    last_fills: dict[str, datetime] = {}
    """By intent and ticker."""
    strikes: dict[str, tuple[datetime, ...]] = {}
    """By bot: its recent rejections. Kept only under a `quarantine`."""

    def copy(self) -> "Activity":
        return Activity(
            self.seconds.copy(),
            self.quarters.copy(),
            self.signatures.copy(),
            self.last_fills.copy(),
            self.strikes.copy(),
        )

    def count_order(self, time: datetime) -> None:
        second = second_of(time)
        quarter = second // QUARTER
        if (earlier := self.seconds.get(second)) is None:
            _drop_before(self.seconds, second - 60)
        self.seconds[second] = time, earlier[1] + 1 if earlier else 1
        if quarter not in self.quarters:
            # Sorted again, since a clock can step back.
            self.quarters = dict(sorted([*self.quarters.items(), (quarter, 0)]))
            _drop_before(self.quarters, quarter - _QUARTERS_KEPT)
        self.quarters[quarter] += 1

    def orders_in_last_minute(self, now: datetime) -> int:
        start = now - _MINUTE
        return sum(count for last, count in self.seconds.values() if last > start)

    def orders_since(self, first_quarter: int) -> int:
        total = 0
        for quarter, count in reversed(self.quarters.items()):
            if quarter < first_quarter:
                break
            total += count
        return total

    def sign(self, signature: str, time: datetime, window: timedelta) -> None:
        _put_last(self.signatures, signature, time, MAX_SIGNATURES)
        while time - self.signatures[oldest := next(iter(self.signatures))] > window:
            del self.signatures[oldest]

    def note_fill(self, intent: str, ticker: str, time: datetime) -> None:
        self.last_fills[f"{intent} {ticker}"] = time

    def last_fill(self, intent: str, ticker: str) -> datetime | None:
        return self.last_fills.get(f"{intent} {ticker}")

    def last_of(self, intents: Iterable[Intent], ticker: str) -> tuple[datetime, Intent] | None:
        return max(((time, it) for it in intents if (time := self.last_fill(it, ticker))), default=None)

    def set_strikes(self, bot: str, times: tuple[datetime, ...]) -> None:
        _put_last(self.strikes, bot, times, _MAX_BOTS)


_Value = TypeVar("_Value")


def _drop_before(table: dict[int, _Value], first: int) -> None:
    while table and (oldest := next(iter(table))) < first:
        del table[oldest]


def _put_last(table: dict[_Key, _Value], key: _Key, value: _Value, most: int) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > most:
        del table[next(iter(table))]
