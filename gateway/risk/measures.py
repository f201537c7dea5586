"""The figures that limits are held against. Admission, the breakers and the headroom view all read them here."""

from collections.abc import Collection
from datetime import datetime, timedelta
from decimal import ROUND_UP, Decimal

from contracts.amounts import HUNDRED, ZERO, plain
from contracts.controls import CORPORATE_ACTION, Target
from contracts.findings import Finding, finding
from contracts.market import Quote
from gateway.config.limits import EVERY_TICKER, Limits
from gateway.risk.holdings import Holdings, with_exact_times
from gateway.risk.snapshot import AccountSnapshot
from portfolio import Position
from portfolio.account import Account
from portfolio.kinds import Mark
from portfolio.marks import Marks, marked

_MICROSECOND = timedelta(microseconds=1)
_SHOWN = Decimal("0.0001")


class MissingData(Exception):
    """Raised by a limit that lacks a quote or equity, which blocks the order."""

    def __init__(self, why: Finding) -> None:
        self.why = why


def seconds(duration: timedelta) -> Decimal:
    return Decimal(duration // _MICROSECOND).scaleb(-6)


def percent(part: Decimal, whole: Decimal, rounding: str = ROUND_UP) -> Decimal:
    """For display, rounded away from the limit so that a breach never reads as equal to it."""
    return (part * HUNDRED / whole).quantize(_SHOWN, rounding)


def ratio(part: Decimal, whole: Decimal) -> Decimal:
    return (part / whole).quantize(_SHOWN, ROUND_UP)


def age(quote: Quote, now: datetime) -> timedelta:
    """How old a quote is. One from the future was taken before the clock stepped back, so it is not fresh."""
    return abs(now - (quote.time or now))


def staleness(ticker: str, quote: Quote, limits: Limits, now: datetime) -> Finding | None:
    oldest = limits.max_quote_age
    if oldest and (old := age(quote, now)) > oldest and not limits.is_shadow("max_quote_age"):
        return finding("stale_quote", ticker=ticker, observed=seconds(old), limit=seconds(oldest))
    return None


def _value(snapshot: AccountSnapshot, ticker: str, position: Position) -> Decimal:
    if (quote := snapshot.market.quote(ticker)) is None:
        if not snapshot.market.is_dust(ticker, position):
            raise MissingData(finding("no_quote", ticker=ticker))
    elif quote.time is not None and (why := staleness(ticker, quote, snapshot.limits.of(ticker), snapshot.now)):
        # A ticker that was merged or renamed is never quoted again, which must not stop every other.
        control = snapshot.ledger.controls.get(Target("ticker", ticker).key)
        if control is None or control.tripped != CORPORATE_ACTION:
            raise MissingData(why)
    return position.value(quote)


def mark(snapshot: AccountSnapshot, ticker: str, position: Position) -> Mark:
    return Mark(_value(snapshot, ticker, position), snapshot.market.maintenance(ticker, position.quantity < ZERO))


def holdings(snapshot: AccountSnapshot, name: str, but: str | None = None) -> Holdings:
    """Of this account or another. Each, `but` one, must have a quote that is fresh enough for this account."""
    books = snapshot.portfolio if name == snapshot.name else snapshot.ledger.accounts[name].portfolio
    it, now, most = snapshot.market.holdings(books, name), snapshot.now, snapshot.limits.shortest_quote_age
    if it.unquoted or (
        it.may_be_older(most, now) and with_exact_times(it, snapshot.ledger, books).may_be_older(most, now)
    ):
        live, limits = snapshot.ledger.quotes, snapshot.limits
        for ticker, position in books.positions.items():
            is_stale = ticker in live and staleness(ticker, live[ticker], limits.of(ticker), now)
            # Only these are recorded with the decision.
            if ticker != but and (is_stale or ticker in it.unquoted):
                _value(snapshot, ticker, position)
    return it


def equity(snapshot: AccountSnapshot) -> Decimal:
    """The account's equity when the batch arrived."""
    if snapshot.equity is None:
        if (total := snapshot.portfolio.balance + holdings(snapshot, snapshot.name).worth) <= ZERO:
            raise MissingData(finding("no_equity", equity=total))
        snapshot.equity = total
    return snapshot.equity


def exposure(snapshot: AccountSnapshot, tickers: Collection[str] | None) -> Decimal:
    """The account's exposure to `tickers`, or to everything. The batch's own entries count."""
    return _exposure(snapshot, snapshot.name, snapshot.account, snapshot.entering(), tickers)


def _exposure(
    snapshot: AccountSnapshot,
    name: str,
    account: Account,
    entering: dict[str, Decimal],
    tickers: Collection[str] | None,
) -> Decimal:
    """What is held, long or short, plus working entries. A close counts once it fills."""
    if tickers is None:
        return sum(entering.values(), holdings(snapshot, name).gross)
    total, held = ZERO, account.portfolio.positions
    for ticker in tickers:
        if position := held.get(ticker):
            total += abs(_value(snapshot, ticker, position))
        if ticker in entering:
            total += entering[ticker]
    return total


def total_exposure(snapshot: AccountSnapshot, tickers: Collection[str] | None) -> Decimal:
    """Exposure over every account in the same currency. Paper and real money are never added together."""
    return exposure(snapshot, tickers) + sum(exposure_of_others(snapshot, tickers).values())


def exposure_of_others(snapshot: AccountSnapshot, tickers: Collection[str] | None) -> dict[str, Decimal]:
    """Exposure by account. One that has left the policy still holds what it held, so it counts."""
    return {
        name: _exposure(snapshot, name, account, account.entering(), tickers)
        for name, account in snapshot.ledger.accounts.items()
        if name != snapshot.name
        and (account.currency, account.is_paper) == (snapshot.account.currency, snapshot.account.is_paper)
    }


def removed_accounts(snapshot: AccountSnapshot, tickers: Collection[str] | None) -> str:
    """A clause that names the removed accounts which still count in the total exposure, if any do."""
    if snapshot.ledger.accounts.keys() <= snapshot.policy.accounts.keys():
        return ""
    held = exposure_of_others(snapshot, tickers).items()
    removed = [f"{plain(amount)} in {name}" for name, amount in held if amount and name not in snapshot.policy.accounts]
    return f"; it counts accounts that were removed: {', '.join(removed)}" if removed else ""


def members(snapshot: AccountSnapshot, scope: str) -> Collection[str] | None:
    """The tickers of a group, one ticker, or None for all of them."""
    return None if scope == EVERY_TICKER else snapshot.policy.groups.get(scope, (scope,))


def orders_this(period: str, snapshot: AccountSnapshot) -> int:
    """The number of orders in this minute, day or week, the batch's own included."""
    if period not in snapshot.counts:
        activity = snapshot.account.activity
        if period == "minute":
            snapshot.counts[period] = activity.orders_in_last_minute(snapshot.now)
        else:
            today = snapshot.today()
            snapshot.counts[period] = activity.orders_since(today.week_began if period == "week" else today.began)
    return snapshot.counts[period] + len(snapshot.orders)


def marks(snapshot: AccountSnapshot) -> Marks:
    """The account's marks, brought up to the batch's arrival."""
    if snapshot.marks is None:
        snapshot.marks = marked(snapshot.account.marks, snapshot.today().date, equity(snapshot))
    return snapshot.marks
