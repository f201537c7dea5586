"""The figures that limits are held against. Admission, the breakers and the headroom view all read them here."""

from collections.abc import Collection
from datetime import datetime, timedelta
from decimal import ROUND_UP, Decimal

from contracts.amounts import HUNDRED, ZERO
from contracts.findings import Finding, finding
from contracts.market import Quote
from gateway.admission.desk import Desk, on_order
from gateway.config.limits import EVERY_TICKER
from gateway.ledger.controls import Marks, marked
from portfolio import Portfolio

_MICROSECOND = timedelta(microseconds=1)
_SHOWN = Decimal("0.0001")


class MissingData(Exception):
    """A limit that lacks its data blocks."""

    def __init__(self, why: Finding) -> None:
        self.why = why


def seconds(duration: timedelta) -> Decimal:
    return Decimal(duration // _MICROSECOND).scaleb(-6)


def percent(part: Decimal, whole: Decimal, rounding: str = ROUND_UP) -> Decimal:
    """For display, rounded away from the limit so that a breach never reads as equal to it."""
    return (part * HUNDRED / whole).quantize(_SHOWN, rounding)


def age(quote: Quote, now: datetime) -> timedelta:
    return now - (quote.time or now)


def mark(desk: Desk, ticker: str) -> Decimal:
    if (quote := desk.market.quote(ticker)) is None:
        raise MissingData(finding("no_quote", ticker=ticker))
    if quote.time is not None:
        limits = desk.limits.of(ticker)
        oldest = limits.max_quote_age
        if oldest and (old := age(quote, desk.now)) > oldest and not limits.is_shadow("max_quote_age"):
            raise MissingData(finding("stale_quote", ticker=ticker, observed=seconds(old), limit=seconds(oldest)))
    return quote.mid


def equity(desk: Desk) -> Decimal:
    """When the batch arrived."""
    if desk.equity is None:
        if (total := desk.portfolio.cash + _value(desk, desk.portfolio, None)) <= ZERO:
            raise MissingData(finding("no_equity", equity=total))
        desk.equity = total
    return desk.equity


def exposure_in(desk: Desk, ticker: str) -> Decimal:
    """What is held plus what is being bought. A sell counts only once it fills."""
    buying, held = desk.buying().get(ticker, ZERO), desk.portfolio.positions.get(ticker)
    return buying if held is None else buying + held.quantity * mark(desk, ticker)


def exposure(desk: Desk, tickers: Collection[str] | None) -> Decimal:
    """The same, in `tickers` or in everything."""
    return _value(desk, desk.portfolio, tickers) + _total(desk.buying(), tickers)


def total_exposure(desk: Desk, tickers: Collection[str] | None) -> Decimal:
    """Over every account in the same currency. Paper and real money are never added together."""
    total = exposure(desk, tickers)
    for name, account in desk.ledger.accounts.items():
        if name != desk.name and (account.currency, account.is_paper) == (desk.account.currency, desk.account.is_paper):
            total += _value(desk, account.portfolio, tickers) + _total(on_order(account), tickers)
    return total


def members(desk: Desk, scope: str) -> Collection[str] | None:
    """The tickers of a group, one ticker, or None for all of them."""
    return None if scope == EVERY_TICKER else desk.policy.groups.get(scope, (scope,))


def orders_this(period: str, desk: Desk) -> int:
    """In this minute, day or week, the batch's own included."""
    if period not in desk.counts:
        activity = desk.account.activity
        if period == "minute":
            desk.counts[period] = activity.orders_in_last_minute(desk.now)
        else:
            today = desk.today()
            desk.counts[period] = activity.orders_since(today.week_began if period == "week" else today.began)
    return desk.counts[period] + len(desk.orders)


def marks(desk: Desk) -> Marks:
    """The account's marks, brought up to the batch's arrival."""
    if desk.marks is None:
        desk.marks = marked(desk.account.marks, desk.today().date, equity(desk))
    return desk.marks


def _value(desk: Desk, portfolio: Portfolio, tickers: Collection[str] | None) -> Decimal:
    total, held = ZERO, portfolio.positions
    for ticker in held if tickers is None else [it for it in tickers if it in held]:
        total += held[ticker].quantity * mark(desk, ticker)
    return total


def _total(amounts: dict[str, Decimal], tickers: Collection[str] | None) -> Decimal:
    return sum(amounts.values() if tickers is None else (amounts.get(ticker, ZERO) for ticker in tickers), ZERO)
