"""Finds a split in bars, and restates them in one size of share."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from fractions import Fraction

import numpy as np

from contracts.corporate_actions import ActionRecord
from gateway.strategies.bars import Bars
from portfolio.ratios import VISIBLE, is_nearer_split, shows_split

_SEARCHED = timedelta(days=7)


def restated(bars: Bars, since: int, end: int, ratio: Fraction) -> Bars:
    """With those in [since, end) split by `ratio`."""
    new, old = np.ones(len(bars)), np.ones(len(bars))
    new[since:end], old[since:end] = float(ratio.numerator), float(ratio.denominator)
    open, high, low, close = (it * old / new for it in (bars.open, bars.high, bars.low, bars.close))
    return Bars(bars.time, open, high, low, close, bars.volume * new / old)


def jump_near(bars: Bars, time: datetime, ratio: Fraction) -> int | None:
    """The bar, within a week of `time`, that opens as the first one after such a split would."""
    at = bars.index_of(time)
    first = max(1, min(at - 1, bars.index_of(time - _SEARCHED)))
    end = min(len(bars), max(at + 1, bars.index_of(time + _SEARCHED)))
    if first >= end:
        return None
    moves = np.abs(np.log(bars.open[first:end] / bars.close[first - 1 : end - 1]))
    large = (first + it for it in np.flatnonzero(moves > np.log(float(VISIBLE)) / 2).tolist())
    found = [it for it in large if shows_split(bars.close[it - 1], bars.open[it], ratio)]
    return min(found, key=lambda it: abs(it - at), default=None)


def without_splits(bars: Bars, splits: Iterable[ActionRecord]) -> Bars:
    """In today's shares. Stored bars may be raw or adjusted, so only those that show a split are restated."""
    for it in sorted(splits, key=lambda it: it.when):
        if end := _old_until(bars, it):
            bars = restated(bars, 0, end, it.action.factor)
    return bars


def _old_until(bars: Bars, split: ActionRecord) -> int | None:
    ratio, at = split.action.factor, bars.index_of(split.when)
    if jump := jump_near(bars, split.when, ratio):
        return jump
    if at and at == len(bars):
        return at if split.price is None or is_nearer_split(bars.close[-1], split.price, ratio) else None
    return at if at and is_nearer_split(bars.close[at - 1], bars.open[at], ratio) else None
