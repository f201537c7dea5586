"""How much of each limit an account has used, and what is left."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import ROUND_DOWN, Decimal
from typing import cast, get_args

from msgspec.structs import replace

from contracts.amounts import HUNDRED, ZERO, plain, trimmed
from contracts.controls import LOSS_LIMITS
from contracts.limit_table import LIMITS, Limit, Usage
from contracts.views import Gauge, Headroom, Unit
from gateway.config.limits import EVERY_TICKER, AccountLimits
from gateway.core.ledger import Ledger
from gateway.risk import AccountSnapshot, measures
from gateway.risk.limits.market import is_closed
from gateway.risk.measures import MissingData, percent, seconds

_CENT = Decimal("0.01")
_LISTED = sorted(
    (it for it in LIMITS.values() if it.unit in get_args(Unit)),
    key=lambda it: (get_args(Usage).index(it.usage), it.unit != "money"),
)
_Setting = tuple[Limit, Decimal, str | None]
"""A limit, its value, and the ticker or group that the value is for."""


def headroom(ledger: Ledger, name: str, now: datetime, bot: str | None = None) -> Headroom:
    snapshot = AccountSnapshot(ledger, name, now, bot=bot)
    general, control = snapshot.limits.general, snapshot.control(None)
    controls = tuple(it for it in ledger.controls.values() if it.target.scope == "ticker" or it.covers(name, bot, None))
    gauges = tuple(_gauge(snapshot, *setting) for setting in _settings(snapshot))
    restricted = () if general.is_shadow("restricted") else tuple(sorted(general.restricted))
    closed = tuple(
        ticker for ticker in sorted(snapshot.policy.instruments) if is_closed(snapshot.policy, name, ticker, now)
    )
    tightened = _tighten_only(snapshot.limits)
    lines = [
        f"Available cash: {plain(trimmed(snapshot.cash_left, _CENT))} {snapshot.account.currency}.",
        *(f"{it.target} is {it.state}{': sells only' * (it.state == 'reducing')}." for it in controls),
        *([f"Do not trade {', '.join(restricted)}."] if restricted else []),
        *([f"The market is closed for {', '.join(closed)}."] if closed else []),
        *([_tighten_only_in_words(tightened)] if tightened else []),
        *(_in_words(gauge, snapshot.account.currency) for gauge in gauges if not gauge.shadow),
    ]
    state = control.state if control else "active"
    return Headroom(name, state, controls, snapshot.cash_left, gauges, restricted, closed, "\n".join(lines), tightened)


def _tighten_only(limits: AccountLimits) -> dict[str, bool]:
    if limits.general.is_shadow("tighten_only"):
        return {}
    is_on = bool(limits.general.tighten_only)
    differing = sorted(ticker for ticker, it in limits.by_ticker.items() if bool(it.tighten_only) != is_on)
    return ({EVERY_TICKER: True} if is_on else {}) | dict.fromkeys(differing, not is_on)


def _tighten_only_in_words(scopes: dict[str, bool]) -> str:
    named = ", ".join(it for it in scopes if it != EVERY_TICKER)
    where = f"{', except' * (EVERY_TICKER in scopes)} on {named}" if named else ""
    return f"A stop may only be moved nearer the price{where}."


def _settings(snapshot: AccountSnapshot) -> Iterator[_Setting]:
    general = snapshot.limits.general
    for limit in _LISTED:
        if limit.set_for != "ticker" and (value := getattr(general, limit.key)) is not None:
            by_scope = value if isinstance(value, dict) else {None: value}
            yield from ((limit, _in_unit(it), scope) for scope, it in by_scope.items())
    traded = {key.partition(" ")[2] for key in snapshot.account.activity.last_fills}
    for ticker in (
        None,
        *sorted({*snapshot.portfolio.positions, *snapshot.buying(), *snapshot.limits.by_ticker, *traded}),
    ):
        yield from _ticker_settings(snapshot, ticker)


def _ticker_settings(snapshot: AccountSnapshot, ticker: str | None) -> Iterator[_Setting]:
    """A ticker gets a line of its own only where it has its own value, or has used some of the limit."""
    general = snapshot.limits.general
    for limit in _LISTED:
        if limit.set_for != "ticker" or (value := getattr(snapshot.limits.of(ticker or ""), limit.key)) is None:
            continue
        if (
            ticker is None
            or value != getattr(general, limit.key)
            or _is_in_use(snapshot, limit, _in_unit(value), ticker)
        ):
            yield limit, _in_unit(value), ticker


def _in_unit(value: Decimal | int | timedelta) -> Decimal:
    return seconds(value) if isinstance(value, timedelta) else Decimal(value)


def _is_in_use(snapshot: AccountSnapshot, limit: Limit, value: Decimal, ticker: str) -> bool:
    if limit.usage == "wait":
        return (waited := _waited(snapshot, limit, ticker)) is not None and waited < value
    return limit.usage != "none" and (ticker in snapshot.portfolio.positions or ticker in snapshot.buying())


def _waited(snapshot: AccountSnapshot, limit: Limit, ticker: str | None) -> Decimal | None:
    """The seconds since the last fill on the side opposite to the one that the limit binds."""
    last = ticker and snapshot.account.activity.last_fill("sell" if limit.sides == "buy" else "buy", ticker)
    return seconds(snapshot.now - last) if last else None


def _gauge(snapshot: AccountSnapshot, limit: Limit, value: Decimal, scope: str | None) -> Gauge:
    gauge = Gauge(limit.key, cast(Unit, limit.unit), value, scope, shadow=snapshot.limits.general.is_shadow(limit.key))
    try:
        used, buyable = _measure(snapshot, limit, value, scope)
    except MissingData as missing:
        return replace(gauge, unavailable=missing.why.message)
    if used is None:
        return gauge
    remaining = max(ZERO, used - value if limit.usage == "cash" else value - used)
    return replace(gauge, used=used, remaining=remaining, buyable=buyable and trimmed(max(ZERO, buyable), _CENT))


def _measure(
    snapshot: AccountSnapshot, limit: Limit, value: Decimal, scope: str | None
) -> tuple[Decimal | None, Decimal | None]:
    """What is used, and the money that is left to spend."""
    tickers = measures.members(snapshot, scope) if scope else ()
    match limit.usage:
        case "none":
            return None, None
        case "wait":
            return _waited(snapshot, limit, scope), None
        case "orders":
            return Decimal(measures.orders_this(limit.key.rpartition("_")[2], snapshot)), None
        case "exposure":
            return (total := measures.total_exposure(snapshot, tickers)), value - total
        case "cash":
            equity = measures.equity(snapshot)
            return percent(snapshot.cash_left, equity, ROUND_DOWN), snapshot.cash_left - equity * value / HUNDRED
        case "share":
            equity = measures.equity(snapshot)
            return percent(held := measures.exposure(snapshot, tickers), equity), equity * value / HUNDRED - held
        case "loss":
            equity, start = measures.equity(snapshot), getattr(measures.marks(snapshot), LOSS_LIMITS[limit.key])
            return percent(start - equity, start) if start > equity else ZERO, None


def _in_words(gauge: Gauge, currency: str) -> str:
    unit = {"money": f" {currency}", "pct": "%", "orders": "", "seconds": " s"}[gauge.unit]
    scope = f" for {gauge.scope}" if gauge.scope not in (None, EVERY_TICKER) else ""
    words = f"{gauge.name}{scope} is {plain(gauge.limit)}{unit}"
    # Only where the key does not make it plain.
    if (limit := LIMITS[gauge.name]).sides == "buy" and limit.usage in ("none", "orders"):
        words += " (sells are never blocked)"
    if gauge.unavailable:
        return f"{words}, and blocks buys while {gauge.unavailable}."
    if gauge.buyable is not None:
        return f"{words}: up to {plain(gauge.buyable)} {currency} more can be bought."
    return f"{words}." if gauge.remaining is None else f"{words}: {plain(gauge.remaining)}{unit} left."
