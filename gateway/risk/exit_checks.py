"""Checks a buy's stop and take-profit against the market."""

from decimal import Decimal

from msgspec.structs import replace

from contracts.actions import Action
from contracts.amounts import HUNDRED, plain
from contracts.findings import Finding, finding
from contracts.market import Quote
from gateway.risk.snapshot import AccountSnapshot
from portfolio.armed_exits import price_of

MAX_EXITS = 2000


def with_usable_exits(
    action: Action, limit: Decimal | None, quote: Quote, snapshot: AccountSnapshot
) -> Action | Finding:
    """Reject a stop, or drop a take-profit, that would fire as soon as the buy filled."""
    entry = min(limit or quote.ask, quote.ask)
    floor = min(entry, quote.bid)
    if (stop := price_of(action.stop_loss, "stop_loss", entry)) is not None and stop >= floor:
        return finding("price_invalid", detail=f"stop_loss {action.stop_loss} is not below the price of {plain(floor)}")
    if stop is not None and not str(action.stop_loss).endswith("%") and (reading := _other_reading(stop, entry)):
        why = f"with the price at {plain(entry)}, it may mean {reading}"
        return finding("unit_ambiguous", key="stop_loss", given=action.stop_loss, why=why)
    if len(snapshot.account.exits) + len(snapshot.orders) >= MAX_EXITS:
        return finding("too_many_open", limit=MAX_EXITS, what="protective exits")
    if (target := price_of(action.take_profit, "take_profit", entry)) is not None and target <= entry:
        why = f"it is not above the price of {plain(entry)}"
        note = finding("field_dropped", key=f"take_profit {action.take_profit}", why=why)
        return replace(action, take_profit=None, notes=(*action.notes, note))
    return action


def _other_reading(stop: Decimal, entry: Decimal) -> str | None:
    """What a stop so far under the price may be instead of a price. One that deep can be written as a percentage."""
    if stop * 2 < entry and stop < HUNDRED:
        return "a percentage"
    return "a distance" if stop * 5 < entry else None
