"""Limits on what is traded, when, and at what price."""

from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal

from contracts.amounts import HUNDRED
from contracts.findings import finding
from gateway.config.calendars import is_open, last_day
from gateway.config.policy import Policy
from gateway.risk.limits.proposal import Objection, Proposal
from gateway.risk.measures import age, percent, seconds

_NOTICE = timedelta(days=30)


def restricted(it: Proposal, tickers: frozenset[str]) -> Objection | None:
    ticker = it.order.ticker
    return Objection(finding("restricted", ticker=ticker)) if ticker in tickers else None


def trading_hours(it: Proposal, usual: str) -> Objection | None:
    calendar = it.instrument.calendar or usual
    if it.snapshot.stop_order or is_open(calendar, it.snapshot.now):
        return None
    if it.snapshot.now.date() <= (last := last_day(calendar, it.snapshot.now)):
        return Objection(finding("trading_hours", ticker=it.order.ticker, calendar=calendar))
    # Nobody knows whether the market is open. A protective sell is left to the broker, which does.
    why = finding("calendar_ended", ticker=it.order.ticker, calendar=calendar, last_day=last.isoformat())
    return None if it.snapshot.exit_id else Objection(why)


def ending_calendars(policy: Policy, now: datetime) -> dict[str, date]:
    """The last day of each calendar in use that has ended, or soon will."""
    return {name: last for name, last in last_days(policy, now).items() if last <= (now + _NOTICE).date()}


def last_days(policy: Policy, now: datetime) -> dict[str, date]:
    """The last day of each calendar in use. The first call of a year loads them all."""
    layers = [layer for it in policy.account_limits.values() for layer in (it.general, *it.by_ticker.values())]
    if names := {layer.trading_hours for layer in layers if layer.trading_hours}:
        names |= {it.calendar for it in policy.instruments.values() if it.calendar}
    found = {}
    for name in sorted(names):
        with suppress(Exception):  # It fails in admission too, where it blocks the order by name.
            found[name] = last_day(name, now)
    return found


def is_closed(policy: Policy, account: str, ticker: str, now: datetime) -> bool:
    """Whether enforced `trading_hours` keep the account from trading `ticker`. They do if the calendar fails."""
    limits, instrument = policy.account_limits[account].of(ticker), policy.instrument(ticker)
    if limits.trading_hours is None or limits.is_shadow("trading_hours"):
        return False
    try:
        return not is_open((instrument and instrument.calendar) or limits.trading_hours, now)
    except Exception:
        return True


def max_quote_age(it: Proposal, oldest: timedelta) -> Objection | None:
    if (old := age(it.quote, it.snapshot.now)) <= oldest:
        return None
    limit, observed = seconds(oldest), seconds(old)
    return Objection(finding("stale_quote", ticker=it.order.ticker, observed=observed, limit=limit), limit, observed)


def price_collar_pct(it: Proposal, limit: Decimal) -> Objection | None:
    price, mid = it.order.limit_price, it.quote.mid
    if price is None or abs(price - mid) * HUNDRED <= mid * limit:
        return None
    observed = percent(abs(price - mid), mid)
    return Objection(finding("price_collar_pct", price=price, mid=mid, observed=observed, limit=limit), limit, observed)
