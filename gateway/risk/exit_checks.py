"""Checks exit levels against the market: those on a buy, and those that are set for a position."""

from collections.abc import Collection, Sequence
from decimal import Decimal

from msgspec.structs import replace

from contracts.action_table import LEVELS
from contracts.actions import Action
from contracts.amounts import HUNDRED, ZERO, plain
from contracts.exits import Exit, Levels
from contracts.findings import Finding, finding
from contracts.market import Quote
from gateway.risk.measures import staleness
from gateway.risk.snapshot import AccountSnapshot
from gateway.risk.terms import believed_quote
from portfolio.armed_exits import price_of

MAX_EXITS = 2000


def with_usable_exits(
    action: Action, limit: Decimal | None, quote: Quote, snapshot: AccountSnapshot
) -> Action | Finding:
    """Reject a stop, or drop a take-profit, that would fire as soon as the buy filled."""
    entry = min(limit or quote.ask, quote.ask)
    floor = min(entry, quote.bid)
    if why := _stop_objection(action.stop_loss, entry, floor) or _trail_objection(action.trailing_stop, entry, floor):
        return why
    return exit_room(snapshot) or _with_usable_take_profit(action, entry, entry)


def exit_room(snapshot: AccountSnapshot) -> Finding | None:
    if snapshot.exit_count + len(snapshot.orders) < MAX_EXITS:
        return None
    return finding("too_many_open", limit=MAX_EXITS, what="protective exits")


def levels_for(action: Action, moved: Collection[Exit], snapshot: AccountSnapshot) -> tuple[Action, Levels] | Finding:
    """The prices that a `set_exits` comes to. A distance is measured from the position's average price."""
    ticker = action.ticker
    if snapshot.portfolio.quantity(ticker) <= ZERO:
        return finding("no_position", ticker=ticker)
    if isinstance(quote := believed_quote(ticker, snapshot), Finding):
        return quote
    if action.trailing_stop and (why := staleness(ticker, quote, snapshot.limits.of(ticker), snapshot.now)):
        return why
    entry, bid = snapshot.portfolio.positions[ticker].avg_price, quote.bid
    peak = max([bid, *(it.peak for it in moved if it.peak)])
    if why := _stop_objection(action.stop_loss, entry, bid, bid) or _trail_objection(action.trailing_stop, peak, bid):
        return why
    usable = _with_usable_take_profit(action, entry, bid)
    if not any(getattr(usable, key) for key in LEVELS):
        detail = f"take_profit {action.take_profit} is not above the price of {plain(bid)}"
        return finding("price_invalid", detail=detail)
    stop, target = price_of(usable.stop_loss, "stop_loss", entry), price_of(usable.take_profit, "take_profit", entry)
    return usable, Levels(bid, stop, target, usable.trailing_stop)


def loosened(levels: Levels, moved: Collection[Exit]) -> str | None:
    """Describes the first stop that `levels` would move away from the price."""
    for it in moved:
        if levels.stop_loss and it.stop_loss and levels.stop_loss < it.stop_loss:
            return f"stop_loss from {plain(it.stop_loss)} to {plain(levels.stop_loss)}"
        if (new := levels.trailing_stop) and (old := it.trailing_stop) and Decimal(new[:-1]) > Decimal(old[:-1]):
            return f"trailing_stop from {old} to {new}"
    return None


def with_levels_of(buy: Action, setters: Sequence[Action]) -> Action:
    """A `set_exits` is for the whole position, and so for what its own batch buys too."""
    for setter in setters:
        if taken := {key: level for key in LEVELS if (level := getattr(setter, key)) and not getattr(buy, key)}:
            note = finding("levels_applied", keys=" and ".join(taken), index=setter.index)
            buy = replace(buy, notes=(*buy.notes, note), **taken)
    return buy


def _stop_objection(level: str | None, entry: Decimal, floor: Decimal, price: Decimal | None = None) -> Finding | None:
    if level is None or (stop := price_of(level, "stop_loss", entry)) is None:
        return None
    if not ZERO < stop < floor:
        given = f"{level}, which is {plain(stop)}," if price and level.endswith("%") else level
        return finding("price_invalid", detail=f"stop_loss {given} is not below the price of {plain(floor)}")
    if not level.endswith("%") and (reading := _other_reading(stop, price or entry)):
        why = f"with the price at {plain(price or entry)}, it may mean {reading}"
        return finding("unit_ambiguous", key="stop_loss", given=level, why=why)
    return None


def _trail_objection(distance: str | None, peak: Decimal, floor: Decimal) -> Finding | None:
    if (stop := price_of(distance, "trailing_stop", peak)) is None or stop < floor:
        return None
    detail = f"trailing_stop {distance} from {plain(peak)} is not below the price of {plain(floor)}"
    return finding("price_invalid", detail=detail)


def _with_usable_take_profit(action: Action, entry: Decimal, price: Decimal) -> Action:
    if (target := price_of(action.take_profit, "take_profit", entry)) is None or target > price:
        return action
    why = f"it is not above the price of {plain(price)}"
    note = finding("field_dropped", key=f"take_profit {action.take_profit}", why=why)
    return replace(action, take_profit=None, notes=(*action.notes, note))


def _other_reading(stop: Decimal, entry: Decimal) -> str | None:
    """What a stop so far under the price may be instead of a price. One that deep can be written as a percentage."""
    if stop * 2 < entry and stop < HUNDRED:
        return "a percentage"
    return "a distance" if stop * 5 < entry else None
