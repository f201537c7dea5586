"""Chooses the bucket widths from which to read statistics for a range of time. Everything here is in seconds."""

from collections.abc import Mapping

from gateway.storage.counts import BucketRange
from gateway.storage.sql import DAY, HOUR, MINUTE

KEPT = {10: 6 * HOUR, MINUTE: 3 * DAY, 15 * MINUTE: 35 * DAY, 4 * HOUR: 400 * DAY, DAY: None, 5 * DAY: None}
"""For how long each width is kept. Each width divides the next."""
FINEST = min(KEPT)

_STEPS = (10, 30, MINUTE, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR, 4 * HOUR, 8 * HOUR, DAY)
_FEWEST_STEPS = 30
_MOST_STEPS = 150


def widths_at(kept: Mapping[int, int | None], age: int) -> list[int]:
    """The widths that are still kept at this age, the finest first."""
    return [width for width, longest in kept.items() if longest is None or age <= longest]


def plan(since: int, until: int, now: int) -> tuple[BucketRange, int]:
    """The buckets to draw a range from, widened to whole steps, and that step."""
    span, widths = until - since, widths_at(KEPT, now - since)
    width = max((it for it in widths if span >= it * _FEWEST_STEPS), default=widths[0])
    step = next((it for it in _STEPS if it >= width and span <= it * _MOST_STEPS), _up(span // _MOST_STEPS, width))
    start, end = _down(since, step), _up(until, step)
    # Widening must not reach back to buckets that have been pruned.
    if width not in widths_at(KEPT, now - start):
        return plan(start, until, now)
    return BucketRange(width, start, end), step


def cover(period: BucketRange) -> list[BucketRange]:
    """The same time in the fewest buckets: wide ones in the middle, and narrow ones at the ends."""
    width, start, end = period
    wider = next((it for it in KEPT if it > width), None)
    if wider is None or _up(start, wider) >= _down(end, wider):
        return [period]
    middle = BucketRange(wider, _up(start, wider), _down(end, wider))
    ends = BucketRange(width, start, middle.start), BucketRange(width, middle.end, end)
    return [*cover(middle), *(it for it in ends if it.start < it.end)]


def _down(second: int, width: int) -> int:
    return second - second % width


def _up(second: int, width: int) -> int:
    return second + -second % width
