"""Decides which quotes to believe, so that nothing trades on a feed's glitch or its wrong clock."""

from datetime import datetime, timedelta
from decimal import Decimal

from msgspec.structs import replace

from contracts.amounts import HUNDRED, ZERO
from contracts.market import Quote, Suspect

CLOCK_SKEW = timedelta(seconds=5)
_CONFIRMATIONS = 2


def is_ahead(time: datetime | None, now: datetime) -> bool:
    return time is not None and time > now + CLOCK_SKEW


def aged(held: Quote, now: datetime) -> Quote:
    """Backdate a quote from before the clock stepped back by as much as it lay ahead, so it never looks fresh."""
    return replace(held, time=now - (held.time - now)) if held.time and is_ahead(held.time, now) else held


def is_outdated(given: Quote, held: Quote | None, now: datetime) -> bool:
    """Whether `given` is older than the held quote, or than the suspect one beside it."""
    if held is None or given.time is None:
        return False
    doubted = held.suspect.time if held.suspect and not is_ahead(held.suspect.time, now) else None
    return given.time < now and bool((held.time and given.time < held.time) or (doubted and given.time < doubted))


def taken(given: Quote, held: Quote | None, now: datetime, band: Decimal | None) -> Quote:
    """What to hold once `given` has arrived. With no `band`, it is believed wherever it lies."""
    feed_time = given.time if is_ahead(given.time, now) else None
    rate = held.funding_rate_pct if held and given.funding_rate_pct is None else given.funding_rate_pct
    fresh = Quote(given.bid, given.ask, min(given.time or now, now), feed_time, None, rate, given.missing)
    if held is None or band is None:
        return fresh
    if _agree(given, held, band):
        # A feed that is ahead and has stopped keeps giving its last quote, which must be left to grow stale.
        return held if held.feed_time and _repeats(given, replace(held, time=held.feed_time)) else fresh
    if (suspect := held.suspect) and _repeats(given, suspect):
        return held
    confirmations = suspect.confirmations + 1 if suspect and _agree(given, suspect, band) else 0
    if confirmations >= _CONFIRMATIONS:
        return fresh
    return replace(held, suspect=Suspect(given.bid, given.ask, given.time, confirmations))


def _agree(one: Quote, other: Quote | Suspect, band: Decimal) -> bool:
    """Whether the bids and the asks are each within `band`. The mid alone would hide a glitch in one side."""
    missing = one.missing or (other.missing if isinstance(other, Quote) else None)
    most = HUNDRED + band
    return (missing == "bid" or _is_within(one.bid, other.bid, most)) and (
        missing == "ask" or _is_within(one.ask, other.ask, most)
    )


def _is_within(one: Decimal, other: Decimal, most_pct: Decimal) -> bool:
    return one * HUNDRED <= other * most_pct if one > other else other * HUNDRED <= one * most_pct


def _repeats(given: Quote, earlier: Quote | Suspect) -> bool:
    """Whether the feed was only asked again. The same tick twice is no second quote."""
    return given.time is not None and given.time == earlier.time and _agree(given, earlier, ZERO)
