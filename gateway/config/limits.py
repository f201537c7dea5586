"""The limits that a policy can set. One that is not set is off."""

from datetime import timedelta
from functools import cached_property
from typing import Annotated, Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from gateway.config.values import Duration, Label, Name, NonNegative, Percent, Ticker, matching, whole

EVERY_TICKER = "*"

_Count = Annotated[int, whole(0, 10**9)]
_Function = Annotated[str, matching(r"[^\x00-\x1f]+:[A-Za-z_]\w*", 'a function, as in "my_rules:no_fridays"')]
_Layer = TypeVar("_Layer", bound="TickerLimits")


class TickerLimits(Struct, frozen=True, omit_defaults=True):
    """The limits that one ticker can have its own values for."""

    max_order_notional: NonNegative | None = None
    max_position_pct: Percent | None = None
    min_hold: Duration | None = None
    min_hold_loss_pct: Percent | None = None
    """A position that is down this much may be sold within `min_hold`."""
    reentry_cooldown: Duration | None = None
    duplicate_window: Duration | None = None
    price_collar_pct: Percent | None = None
    max_quote_age: Duration | None = None
    trading_hours: Label | None = None
    """The calendar of any instrument that names none."""
    review_above_notional: NonNegative | None = None


class Quarantine(Struct, frozen=True):
    rejections: Annotated[int, whole(1, 1000)]
    window: Duration


class Limits(TickerLimits, frozen=True, dict=True):
    min_cash_pct: Percent | None = None
    max_group_pct: dict[Name, Percent] = {}
    max_total_exposure: dict[Label, NonNegative] = {}
    """By group, by ticker, or `*` for everything."""
    max_orders_per_minute: _Count | None = None
    max_orders_per_day: _Count | None = None
    max_orders_per_week: _Count | None = None
    max_daily_loss_pct: Percent | None = None
    max_drawdown_pct: Percent | None = None
    restricted: frozenset[Ticker] = frozenset()
    rules: dict[Name, _Function] = {}
    quarantine: Quarantine | None = None
    shadow: frozenset[Name] | None = None
    """The limits and rules that are recorded and block nothing."""
    tickers: dict[Ticker, TickerLimits] = {}

    def is_shadow(self, name: str) -> bool:
        return self.shadow is not None and name in self.shadow

    @cached_property
    def in_force(self) -> frozenset[str]:
        """The names of those that are set. A limit of 0 is one."""
        return frozenset(name for name, value in asdict(self).items() if value or value == 0)


LIMIT_NAMES = frozenset(Limits.__struct_fields__) - {"min_hold_loss_pct", "rules", "quarantine", "shadow", "tickers"}

# The stricter of two values is the smaller one, except for these.
_LARGER_IS_STRICTER = frozenset({"min_hold", "min_hold_loss_pct", "reentry_cooldown", "duplicate_window"})


class AccountLimits(Struct, frozen=True, dict=True):
    """The shared limits and one account's own, merged."""

    general: Limits
    by_ticker: dict[str, Limits]

    def of(self, ticker: str) -> Limits:
        return self.by_ticker.get(ticker, self.general)

    @cached_property
    def longest_duplicate_window(self) -> timedelta:
        return max(limits.duplicate_window or timedelta(0) for limits in (self.general, *self.by_ticker.values()))


def merged(shared: Limits, own: Limits) -> AccountLimits:
    general = replace(
        _overlaid(shared, own),
        max_group_pct=shared.max_group_pct | own.max_group_pct,
        max_total_exposure=shared.max_total_exposure | own.max_total_exposure,
        restricted=shared.restricted | own.restricted,
        rules=shared.rules | own.rules,
        tickers={},
    )
    by_ticker = {ticker: _overlaid(general, _no_looser(limits, own)) for ticker, limits in shared.tickers.items()}
    for ticker, limits in own.tickers.items():
        by_ticker[ticker] = _overlaid(by_ticker.get(ticker, general), limits)
    return AccountLimits(general, by_ticker)


def _given(limits: TickerLimits) -> dict[str, Any]:
    return {name: value for name, value in asdict(limits).items() if value is not None}


def _overlaid(base: _Layer, layer: TickerLimits) -> _Layer:
    return replace(base, **_given(layer))


def _no_looser(shared: TickerLimits, own: Limits) -> TickerLimits:
    """A shared value for one ticker must not loosen what an account set for all of its tickers."""
    stricter = {
        name: (max if name in _LARGER_IS_STRICTER else min)(value, getattr(own, name))
        for name, value in _given(shared).items()
        if name != "trading_hours" and getattr(own, name) is not None
    }
    return replace(shared, **stricter)
