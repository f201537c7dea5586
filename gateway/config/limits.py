"""The limits as a policy sets them: one field for each row of the limits table. One that is not set is off."""

from datetime import timedelta
from functools import cached_property
from types import GenericAlias
from typing import Annotated, Any

from msgspec import Struct, defstruct
from msgspec.structs import asdict, replace

from contracts.limit_table import LIMITS, Limit, LimitUnit
from gateway.config.values import Duration, Label, Leverage, Name, NonNegative, Percent, Ticker, matching, whole

EVERY_TICKER = "*"

LIMIT_NAMES = frozenset(LIMITS)

_Function = Annotated[str, matching(r"[^\x00-\x1f]+:[A-Za-z_]\w*", 'a function, as in "my_rules:no_fridays"')]
_VALUES: dict[LimitUnit, Any] = {
    "money": NonNegative,
    "pct": Percent,
    "orders": Annotated[int, whole(0, 10**9)],
    "seconds": Duration,
    "times": Leverage,
    "calendar": Label,
    "flag": bool,
}
_TABLE_KEYS = {"group": Name, "scope": Label}
# An account's own add to the shared ones. Any other value takes the shared one's place.
_ADDED = ("rules", *(key for key, it in LIMITS.items() if it.unit == "tickers" or it.set_for in _TABLE_KEYS))
_LARGER_IS_STRICTER = {"min_hold_loss_pct", *(key for key, it in LIMITS.items() if it.is_minimum)}


def _field(limit: Limit) -> tuple[str, Any, Any]:
    if limit.unit == "tickers":
        return limit.key, frozenset[Ticker], frozenset()
    if key := _TABLE_KEYS.get(limit.set_for):
        return limit.key, GenericAlias(dict, (key, _VALUES[limit.unit])), {}
    return limit.key, (NonNegative if limit.usage == "gross" else _VALUES[limit.unit]) | None, None


_PerTicker: Any = defstruct(
    "_PerTicker", [_field(it) for it in LIMITS.values() if it.set_for == "ticker"], frozen=True, omit_defaults=True
)


class TickerLimits(_PerTicker):  # type: ignore[misc]
    """The limits that one ticker can have its own values for."""

    min_hold_loss_pct: Percent | None = None
    """A position that is down this much may be sold within `min_hold`."""


class Quarantine(Struct, frozen=True):
    rejections: Annotated[int, whole(1, 1000)]
    window: Duration


_PerAccount: Any = defstruct(
    "_PerAccount", [_field(it) for it in LIMITS.values() if it.set_for != "ticker"], bases=(TickerLimits,), dict=True
)


class Limits(_PerAccount):  # type: ignore[misc]
    rules: dict[Name, _Function] = {}
    quarantine: Quarantine | None = None
    shadow: frozenset[Name] | None = None
    """The limits and rules that are recorded and block nothing."""
    tickers: dict[Ticker, TickerLimits] = {}

    def is_shadow(self, name: str) -> bool:
        return self.shadow is not None and name in self.shadow

    @cached_property
    def in_force(self) -> frozenset[str]:
        """The names of the limits that are set. A limit of 0 counts as set."""
        return frozenset(name for name, value in asdict(self).items() if value or (value == 0 and value is not False))


class AccountLimits(Struct, frozen=True, dict=True):
    """The shared limits and one account's own, merged."""

    general: Limits
    by_ticker: dict[str, Limits]

    def of(self, ticker: str) -> Limits:
        return self.by_ticker.get(ticker, self.general)

    @cached_property
    def longest_duplicate_window(self) -> timedelta:
        return max(limits.duplicate_window or timedelta(0) for limits in (self.general, *self.by_ticker.values()))

    @cached_property
    def shortest_quote_age(self) -> timedelta | None:
        return min(filter(None, (it.max_quote_age for it in (self.general, *self.by_ticker.values()))), default=None)


def merged(shared: Limits, own: Limits) -> AccountLimits:
    general = replace(
        _overlaid(shared, own), tickers={}, **{it: getattr(shared, it) | getattr(own, it) for it in _ADDED}
    )
    by_ticker = {ticker: _overlaid(general, _no_looser(limits, own)) for ticker, limits in shared.tickers.items()}
    for ticker, limits in own.tickers.items():
        by_ticker[ticker] = _overlaid(by_ticker.get(ticker, general), limits)
    return AccountLimits(general, by_ticker)


def _given(limits: TickerLimits) -> dict[str, Any]:
    return {name: value for name, value in asdict(limits).items() if value is not None}


def _overlaid(base: Limits, layer: TickerLimits) -> Limits:
    return replace(base, **_given(layer))


def _no_looser(shared: TickerLimits, own: Limits) -> TickerLimits:
    """Tightens one ticker's shared limits, so that they never loosen what an account set for all its tickers."""
    stricter = {
        name: (max if name in _LARGER_IS_STRICTER else min)(value, getattr(own, name))
        for name, value in _given(shared).items()
        if name != "trading_hours" and getattr(own, name) is not None
    }
    return replace(shared, **stricter)
