"""A share with its margin of error, and whether two shares can be told apart."""

from math import sqrt
from typing import Literal, NamedTuple

from msgspec import Struct

from gateway.storage.scores import Score

_Z = 1.959964
"""For 95% confidence."""
# Wilson's interval is too narrow for a handful: it would call one failure in one try worse than 10%.
_FEWEST_TO_COMPARE = 10
SMALL_SAMPLE = 30
"""In decisions."""

Comparison = Literal["worse", "better", "unclear"]


class Rate(Struct, frozen=True):
    """A share in percent, and its 95% interval."""

    pct: float
    low: float
    high: float
    versus_baseline: Comparison | None
    """`unclear` when the two intervals overlap, or a sample is tiny."""


class Rates(Struct, frozen=True):
    """`rejected` is a share of actions, and null without any. The others are shares of decisions."""

    refused: Rate | None
    rejected: Rate | None
    repaired: Rate | None


class _Interval(NamedTuple):
    share: float
    low: float
    high: float
    sample: float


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
    return _Interval(share, max(0.0, middle - half) / (1 + pull), (middle + half) / (1 + pull), sample)


def _rate(ours: _Interval, theirs: _Interval | None) -> Rate:
    comparison: Comparison | None = None
    if theirs and min(ours.sample, theirs.sample) < _FEWEST_TO_COMPARE:
        comparison = "unclear"
    elif theirs:
        comparison = "worse" if ours.low > theirs.high else "better" if ours.high < theirs.low else "unclear"
    pct, low, high = (round(100 * it, 4) for it in ours[:3])
    return Rate(pct, low, high, comparison)
