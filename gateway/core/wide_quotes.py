"""Keeps a price to believe while quotes are very wide or one-sided.

Such a quote says only that the price lies between its sides. So the last believed price stands, moved no further than
to the nearer side. It follows the mids only as far as all of them have gone for `wide_quote_wait`.
"""

from datetime import datetime, timedelta
from decimal import Decimal

from msgspec.structs import replace

from contracts.amounts import HUNDRED, ZERO
from contracts.market import Quote, Wide
from gateway.config.policy import Policy
from gateway.core.ledger import Ledger
from gateway.risk.limits.market import is_closed

# A silence counts for no more than this share of the wait, so that two quotes a night apart settle nothing.
_FEWEST_QUOTES = 3
_NO_TIME = timedelta(0)


def widest_spread_pct(ticker: str, policy: Policy) -> Decimal:
    instrument = policy.instruments.get(ticker)
    return (instrument and instrument.max_spread_pct) or policy.max_spread_pct


def is_wide(ticker: str, quote: Quote, policy: Policy) -> bool:
    """No market is narrower than one tick, however large a share of a low price that is."""
    spread, instrument = quote.ask - quote.bid, policy.instruments.get(ticker)
    tick = instrument.in_books(instrument.tick) if instrument and instrument.tick else ZERO
    return bool(quote.missing or (spread > tick and spread * HUNDRED > quote.mid * widest_spread_pct(ticker, policy)))


def with_width(ticker: str, quote: Quote, held: Quote | None, ledger: Ledger, now: datetime) -> Quote:
    """`quote` as it is to be held, once it has passed the check for a jump."""
    if not is_wide(ticker, quote, policy := ledger.policy):
        return quote
    if held and held.wide:
        is_shut = all(is_closed(policy, name, ticker, now) for name in policy.accounts)
        elapsed = (quote.time or now) - (held.time or now)
        wide = _restarted(held.wide, quote.mid) if is_shut else _after(held.wide, quote.mid, elapsed, policy)
    else:
        # A configured price may be far out of date, so it serves only where two sides bound it.
        before = held or (None if quote.missing else ledger.fixed_quotes.get(ticker)) or quote
        wide = Wide(before.mid, quote.mid, quote.mid)
    bid = min(wide.price, quote.ask) if quote.missing == "bid" else quote.bid
    ask = max(wide.price, quote.bid) if quote.missing == "ask" else quote.ask
    return replace(quote, bid=bid, ask=ask, wide=wide)


def _restarted(wide: Wide, mid: Decimal) -> Wide:
    return replace(wide, low=mid, high=mid, waited=_NO_TIME)


def _after(wide: Wide, mid: Decimal, elapsed: timedelta, policy: Policy) -> Wide:
    low, high, wait = min(wide.low, mid), max(wide.high, mid), policy.wide_quote_wait
    waited = wide.waited + min(max(elapsed, _NO_TIME), wait / _FEWEST_QUOTES + timedelta.resolution)
    if waited < wait:
        return replace(wide, low=low, high=high, waited=waited)
    return Wide(min(max(wide.price, low), high), mid, mid, has_lasted=True)
