"""Keeps a quote from the wrong side of a split from being believed, and remembers the jumps that may be splits."""

from datetime import datetime, timedelta
from decimal import Decimal

from msgspec.structs import replace

from contracts.market import Jump, Quote, Suspect
from gateway.core.ledger import Ledger
from portfolio.ratios import VISIBLE, is_nearer_split, is_visible, move_factor, shows_split
from portfolio.splits import RECENT

EARLY = timedelta(days=1)
"""How far ahead of a split's given time its new price may come."""
_LATE = timedelta(hours=1)


def predates_split(ledger: Ledger, ticker: str, given: Quote, held: Quote | None) -> bool:
    """Whether it is stamped before a split that has applied, and its price does not say otherwise."""
    if given.time is None or not (splits := ledger.corporate_actions.splits_of(ticker)):
        return False
    last = splits[-1]
    is_new = held and is_visible(last.action.factor) and not is_nearer_split(given.mid, held.mid, last.action.factor)
    return given.time < last.when and not is_new


def around_splits(
    ledger: Ledger, ticker: str, new: Quote, held: Quote | None, now: datetime, *, is_confirmed: bool
) -> Quote:
    """What to hold in place of `new`. Further quotes never confirm one that a split explains. An operator can."""
    if new is held or new.suspect:
        return new
    if held is None:
        sample = ledger.fixed_quotes.get(ticker) if ledger.is_held(ticker) else None
        return _with_jump(new, sample, now) if sample else new
    if not is_confirmed and _is_on_other_side(ledger, ticker, new.mid, held, now):
        return replace(held, suspect=Suspect(new.bid, new.ask, new.time))
    return _with_jump(new, held, now)


def _with_jump(new: Quote, held: Quote, now: datetime) -> Quote:
    before, after = held.mid, new.mid
    jump = held.jump
    if (size := move_factor(before, after)) >= VISIBLE:
        # A share may move wildly after its split, which must not hide the split's own move.
        is_outdone = jump and now - jump.time <= RECENT and move_factor(jump.before, jump.after) > size**2
        jump = jump if is_outdone else Jump(before, after, now)
    return replace(new, jump=jump) if jump else new


def _is_on_other_side(ledger: Ledger, ticker: str, price: Decimal, held: Quote, now: datetime) -> bool:
    register = ledger.corporate_actions
    for it in register.splits_of(ticker, "pending")[:1]:
        if it.when - now <= EARLY and shows_split(held.mid, price, it.action.factor):
            return True
    for it in register.splits_of(ticker)[-1:]:
        is_first = not it.was_priced and held.time is not None and held.time <= it.time
        if (is_first or now - it.time <= _LATE) and shows_split(price, held.mid, it.action.factor):
            return True
    return False
