"""A share with its margin of error, and whether two shares can be told apart."""

from math import sqrt
from typing import Literal

from msgspec import Struct

from gateway.storage.scores import Score

_Z = 1.959964
"""For 95% confidence."""

Comparison = Literal["worse", "better", "unclear"]


class Rate(Struct, frozen=True):
    """A share in percent, and its 95% interval."""

    pct: float
    low: float
    high: float
    versus_baseline: Comparison | None
    """`unclear` when the two intervals overlap."""


class Rates(Struct, frozen=True):
    """`rejected` is a share of actions, and null without any. The others are shares of decisions."""

    refused: Rate | None
    rejected: Rate | None
    repaired: Rate | None


_Interval = tuple[float, float, float]


def rates(score: Score, baseline: Score | None) -> Rates:
    pairs = zip(_intervals(score), _intervals(baseline or Score()), strict=True)
    return Rates(*(ours and _rate(ours, theirs) for ours, theirs in pairs))


def _intervals(it: Score) -> list[_Interval | None]:
    # The actions of one batch tend to fail together, so the sample is Kish's effective number of batches.
    batches = it.actions**2 / (it.actions_squared or 1)
    return [
        _wilson(it.refused, it.decisions, it.decisions),
        _wilson(it.rejected, it.actions, batches),
        _wilson(it.repaired, it.decisions, it.decisions),
    ]


def _wilson(part: int, whole: int, sample: float) -> _Interval | None:
    if not whole:
        return None
    share, pull = part / whole, _Z * _Z / sample
    middle, half = share + pull / 2, sqrt(pull * share * (1 - share) + pull * pull / 4)
    return share, max(0.0, middle - half) / (1 + pull), (middle + half) / (1 + pull)


def _rate(ours: _Interval, theirs: _Interval | None) -> Rate:
    comparison: Comparison | None = None
    if theirs:
        comparison = "worse" if ours[1] > theirs[2] else "better" if ours[2] < theirs[1] else "unclear"
    pct, low, high = (round(100 * it, 4) for it in ours)
    return Rate(pct, low, high, comparison)
