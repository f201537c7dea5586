"""How much of each limit an account has used, and what is left."""

from collections.abc import Iterator
from datetime import datetime
from decimal import ROUND_DOWN, Decimal

from contracts.amounts import HUNDRED, ZERO, exactly, plain, trimmed
from contracts.views import Gauge, Headroom, Unit
from gateway.config.limits import EVERY_TICKER, Limits
from gateway.core.ledger import Ledger
from gateway.risk import AccountSnapshot, measures
from gateway.risk.limits.market import is_closed
from gateway.risk.measures import MissingData, percent, seconds

_CENT = Decimal("0.01")
_FIXED: dict[str, Unit] = {
    "max_order_notional": "money",
    "review_above_notional": "money",
    "price_collar_pct": "pct",
    "max_quote_age": "seconds",
    "duplicate_window": "seconds",
    "min_hold": "seconds",
    "reentry_cooldown": "seconds",
}
_WAITS = {"min_hold": "buy", "reentry_cooldown": "sell"}
_SPARE_SELLS = ("max_order_notional", "max_orders_per_day", "max_orders_per_week")


@exactly
def headroom(ledger: Ledger, name: str, now: datetime, bot: str | None = None) -> Headroom:
    snapshot = AccountSnapshot(ledger, name, now, bot=bot)
    general, control = snapshot.limits.general, snapshot.control(None)
    controls = tuple(it for it in ledger.controls.values() if it.target.scope == "ticker" or it.covers(name, bot, None))
    gauges = tuple(_gauge(snapshot, *setting) for setting in _settings(snapshot))
    restricted = () if general.is_shadow("restricted") else tuple(sorted(general.restricted))
    closed = tuple(
        ticker for ticker in sorted(snapshot.policy.instruments) if is_closed(snapshot.policy, name, ticker, now)
    )
    lines = [
        f"Available cash: {plain(trimmed(snapshot.cash_left, _CENT))} {snapshot.account.currency}.",
        *(f"{it.target} is {it.state}{': sells only' * (it.state == 'reducing')}." for it in controls),
        *([f"Do not trade {', '.join(restricted)}."] if restricted else []),
        *([f"The market is closed for {', '.join(closed)}."] if closed else []),
        *(_in_words(gauge, snapshot.account.currency) for gauge in gauges if not gauge.shadow),
    ]
    state = control.state if control else "active"
    return Headroom(name, state, controls, snapshot.cash_left, gauges, restricted, closed, "\n".join(lines))


def _settings(snapshot: AccountSnapshot) -> Iterator[tuple[str, Unit, Decimal, str | None]]:
    general = snapshot.limits.general
    for period in ("minute", "day", "week"):
        if (count := getattr(general, f"max_orders_per_{period}")) is not None:
            yield f"max_orders_per_{period}", "orders", Decimal(count), None
    for name in ("max_daily_loss_pct", "max_drawdown_pct", "min_cash_pct"):
        if (limit := getattr(general, name)) is not None:
            yield name, "pct", limit, None
    yield from (("max_group_pct", "pct", limit, group) for group, limit in general.max_group_pct.items())
    yield from (("max_total_exposure", "money", limit, scope) for scope, limit in general.max_total_exposure.items())
    yield from _ticker_settings(snapshot, None, general)
    traded = {key.partition(" ")[2] for key in snapshot.account.activity.last_fills}
    for ticker in sorted({*snapshot.portfolio.positions, *snapshot.buying(), *snapshot.limits.by_ticker, *traded}):
        yield from _ticker_settings(snapshot, ticker, snapshot.limits.of(ticker))


def _ticker_settings(
    snapshot: AccountSnapshot, ticker: str | None, limits: Limits
) -> Iterator[tuple[str, Unit, Decimal, str | None]]:
    """A ticker gets a line of its own only where it has its own value, or has used some of the limit."""
    units: dict[str, Unit] = {"max_position_pct": "pct", **_FIXED}
    for name, unit in units.items():
        if (value := getattr(limits, name)) is None:
            continue
        limit = seconds(value) if unit == "seconds" else value
        if (
            ticker is None
            or value != getattr(snapshot.limits.general, name)
            or _is_in_use(snapshot, name, ticker, limit)
        ):
            yield name, unit, limit, ticker


def _is_in_use(snapshot: AccountSnapshot, name: str, ticker: str, limit: Decimal) -> bool:
    if name == "max_position_pct":
        return ticker in snapshot.portfolio.positions or ticker in snapshot.buying()
    return (waited := _waited(snapshot, name, ticker)) is not None and waited < limit


def _waited(snapshot: AccountSnapshot, name: str, ticker: str | None) -> Decimal | None:
    last = snapshot.account.activity.last_fill(_WAITS[name], ticker) if name in _WAITS and ticker else None
    return None if last is None else seconds(snapshot.now - last)


def _gauge(snapshot: AccountSnapshot, name: str, unit: Unit, limit: Decimal, scope: str | None) -> Gauge:
    shadow = snapshot.limits.general.is_shadow(name)
    try:
        used, buyable = _measure(snapshot, name, limit, scope)
    except MissingData as missing:
        return Gauge(name, unit, limit, scope, shadow=shadow, unavailable=missing.why.message)
    if used is None:
        return Gauge(name, unit, limit, scope, shadow=shadow)
    remaining = max(ZERO, used - limit if name == "min_cash_pct" else limit - used)
    return Gauge(name, unit, limit, scope, used, remaining, buyable and trimmed(max(ZERO, buyable), _CENT), shadow)


def _measure(
    snapshot: AccountSnapshot, name: str, limit: Decimal, scope: str | None
) -> tuple[Decimal | None, Decimal | None]:
    """What is used, and the money that is left to spend."""
    if name in _FIXED:
        return _waited(snapshot, name, scope), None
    if name.startswith("max_orders_per_"):
        return Decimal(measures.orders_this(name.rpartition("_")[2], snapshot)), None
    tickers = measures.members(snapshot, scope) if scope else ()
    if name == "max_total_exposure":
        return (total := measures.total_exposure(snapshot, tickers)), limit - total
    equity = measures.equity(snapshot)
    if name == "min_cash_pct":
        return percent(snapshot.cash_left, equity, ROUND_DOWN), snapshot.cash_left - equity * limit / HUNDRED
    if name in ("max_position_pct", "max_group_pct"):
        return percent(held := measures.exposure(snapshot, tickers), equity), equity * limit / HUNDRED - held
    marks = measures.marks(snapshot)
    start = marks.day_start if name == "max_daily_loss_pct" else marks.peak
    return percent(start - equity, start) if start > equity else ZERO, None


def _in_words(gauge: Gauge, currency: str) -> str:
    unit = {"money": f" {currency}", "pct": "%", "orders": "", "seconds": " s"}[gauge.unit]
    scope = f" for {gauge.scope}" if gauge.scope not in (None, EVERY_TICKER) else ""
    words = f"{gauge.name}{scope} is {plain(gauge.limit)}{unit}"
    if gauge.name in _SPARE_SELLS:
        words += " (sells are never blocked)"
    if gauge.unavailable:
        return f"{words}, and blocks buys while {gauge.unavailable}."
    if gauge.buyable is not None:
        return f"{words}: up to {plain(gauge.buyable)} {currency} more can be bought."
    return f"{words}." if gauge.remaining is None else f"{words}: {plain(gauge.remaining)}{unit} left."
