"""Matches a backtest's corporate actions with its bars, which must be raw."""

from collections.abc import Iterable
from datetime import timedelta

from msgspec.structs import replace

from contracts.corporate_actions import CorporateAction
from contracts.problems import Problem
from gateway.backtest.run import time_of
from gateway.strategies.bars import Bars, exact
from gateway.strategies.split_bars import jump_near
from portfolio.ratios import is_nearer_split, is_visible

_SECOND = timedelta(seconds=1)


def fitted(actions: Iterable[CorporateAction], ticker: str, bars: Bars) -> list[CorporateAction]:
    """A split that the bars do not show would count twice, or on the wrong day. One within a bar moves to its start."""
    return [_fitted(it, bars) if it.ticker == ticker and is_visible(it.factor) else it for it in actions]


def _fitted(split: CorporateAction, bars: Bars) -> CorporateAction:
    time, ratio = time_of(split), split.factor
    if not (at := bars.index_of(time)):
        return split
    if at < len(bars) and is_nearer_split(bars.close[at - 1], bars.open[at], ratio):
        return split
    jump = jump_near(bars, time, ratio)
    if jump == at - 1 and time < bars.time_of(jump) + (bars.time[1:] - bars.time[:-1]).min().item() * _SECOND:
        return replace(split, effective=bars.time_of(jump))
    if at == len(bars) and jump is None:
        return split
    what = f"the bars of {split.ticker} do not show its split of {time:%Y-%m-%d %H:%M} UTC, at a ratio of {split.ratio}"
    if jump:
        raise Problem("invalid_request", f"{what}; they show it at {bars.time_of(jump).isoformat()}, so give that time")
    move = f"a close of {exact(bars.close[at - 1])} is followed by an open of {exact(bars.open[at])}"
    raise Problem("invalid_request", f"{what}: {move}; check the ratio, and leave it out if the bars are adjusted")
