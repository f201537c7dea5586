"""Checks exit levels against the market: those on an entry, and those that are set for a position."""

from collections.abc import Collection, Sequence
from decimal import Decimal

from msgspec.structs import replace

from contracts.action_table import LEVELS
from contracts.actions import Action, noting
from contracts.amounts import HUNDRED, ZERO, plain, trimmed
from contracts.exits import Exit, Levels
from contracts.findings import Finding, finding
from contracts.market import Quote
from contracts.orders import Order
from gateway.risk.measures import staleness
from gateway.risk.snapshot import AccountSnapshot
from gateway.risk.subunits import unit_objection
from gateway.risk.terms import believed_quote
from portfolio import valuation
from portfolio.armed_exits import price_of

MAX_EXITS = 2000
_SHOWN_DIGITS = 8


def with_usable_exits(
    action: Action, short: bool, limit: Decimal | None, quote: Quote, snapshot: AccountSnapshot
) -> Action | Finding:
    """Reject a stop, or drop a take-profit, that would fire as soon as the entry filled."""
    entry = max(limit or quote.bid, quote.bid) if short else min(limit or quote.ask, quote.ask)
    edge = max(entry, quote.ask) if short else min(entry, quote.bid)
    why = _stop_objection(action.stop_loss, short, entry, edge)
    if why := why or _trail_objection(action.trailing_stop, short, entry, edge):
        return why
    return exit_room(snapshot) or _with_usable_take_profit(action, short, entry, entry)


def exit_room(snapshot: AccountSnapshot) -> Finding | None:
    if snapshot.exit_count + len(snapshot.orders) < MAX_EXITS:
        return None
    return finding("too_many_open", limit=MAX_EXITS, what="protective exits")


def levels_for(action: Action, moved: Collection[Exit], snapshot: AccountSnapshot) -> tuple[Action, Levels] | Finding:
    """The prices that a `set_exits` comes to. A distance is measured from the position's average price."""
    ticker, books = action.ticker, snapshot.portfolio
    short = books.accounting.carries_shorts and books.quantity(ticker) < ZERO
    if books.held(ticker, short) <= ZERO:
        return finding("no_position", ticker=ticker)
    if isinstance(quote := believed_quote(ticker, snapshot), Finding):
        return quote
    if why := unit_objection(action, snapshot.policy.instrument(ticker), quote):
        return why
    if action.trailing_stop and (why := staleness(ticker, quote, snapshot.limits.of(ticker), snapshot.now)):
        return why
    entry, price = books.positions[ticker].avg_price, quote.ask if short else quote.bid
    peak = (min if short else max)([price, *(it.peak for it in moved if it.peak)])
    why = _stop_objection(action.stop_loss, short, entry, price, price)
    if why := why or _trail_objection(action.trailing_stop, short, peak, price):
        return why
    usable = _with_usable_take_profit(action, short, entry, price)
    if not any(getattr(usable, key) for key in LEVELS):
        why_not = _why_no_take_profit(action.take_profit, short, entry, price)
        return finding("price_invalid", detail=f"take_profit {action.take_profit} {why_not}")
    stop = price_of(usable.stop_loss, "stop_loss", entry, short)
    if stop and books.positions[ticker].leverage:
        note = beyond_liquidation(stop, valuation.liquidation_price(books, ticker, snapshot.market.mark), short)
        usable = noting(usable, note) if note else usable
    return usable, Levels(price, stop, price_of(usable.take_profit, "take_profit", entry, short), usable.trailing_stop)


def loosened(levels: Levels, moved: Collection[Exit]) -> str | None:
    """Describes the first stop that `levels` would move away from the price."""
    for it in moved:
        if levels.stop_loss and it.stop_loss and it.sign * (levels.stop_loss - it.stop_loss) < 0:
            return f"stop_loss from {plain(it.stop_loss)} to {plain(levels.stop_loss)}"
        if (new := levels.trailing_stop) and (old := it.trailing_stop) and Decimal(new[:-1]) > Decimal(old[:-1]):
            return f"trailing_stop from {old} to {new}"
    return None


def with_levels_of(entry: Action, setters: Sequence[Action]) -> Action:
    """A `set_exits` is for the whole position, and so for what its own batch adds too."""
    for setter in setters:
        if taken := {key: level for key in LEVELS if (level := getattr(setter, key)) and not getattr(entry, key)}:
            word = "short" if entry.action == "short" else "buy"
            note = finding("levels_applied", action=word, keys=" and ".join(taken), index=setter.index)
            entry = replace(entry, notes=(*entry.notes, note), **taken)
    return entry


def nearest_stop(order: Order, entry: Decimal) -> Decimal | None:
    """Where an order that fills at `entry` is first stopped out."""
    stops = (price_of(level, "stop_loss", entry, order.short) for level in (order.stop_loss, order.trailing_stop))
    return (min if order.short else max)(filter(None, stops), default=None)


def beyond_liquidation(stop: Decimal, liquidation: Decimal | None, short: bool) -> Finding | None:
    if not liquidation or not _is_past(stop, liquidation, short):
        return None
    return finding("stop_beyond_liquidation", stop=shown_price(stop), price=shown_price(liquidation))


def shown_price(price: Decimal) -> Decimal:
    return trimmed(price, Decimal(1).scaleb(min(0, price.adjusted() + 1 - _SHOWN_DIGITS)))


def _is_past(level: Decimal, price: Decimal, short: bool) -> bool:
    """Whether `level` lies on the losing side of `price`."""
    return level > price if short else level < price


def _stop_objection(
    level: str | None, short: bool, entry: Decimal, edge: Decimal, price: Decimal | None = None
) -> Finding | None:
    if level is None or (stop := price_of(level, "stop_loss", entry, short)) is None:
        return None
    if stop <= ZERO or not _is_past(stop, edge, short):
        given = f"{level}, which is {plain(stop)}," if price and level.endswith("%") else level
        return finding("price_invalid", detail=f"stop_loss {given} {_not_beyond(edge, above=short)}")
    if not level.endswith("%") and (reading := _other_reading(stop, price or entry)):
        why = f"with the price at {plain(price or entry)}, it may mean {reading}"
        return finding("unit_ambiguous", key="stop_loss", given=level, why=why)
    return None


def _trail_objection(distance: str | None, short: bool, peak: Decimal, edge: Decimal) -> Finding | None:
    if (stop := price_of(distance, "trailing_stop", peak, short)) is None or _is_past(stop, edge, short):
        return None
    detail = f"trailing_stop {distance} from {plain(peak)} {_not_beyond(edge, above=short)}"
    return finding("price_invalid", detail=detail)


def _with_usable_take_profit(action: Action, short: bool, entry: Decimal, price: Decimal) -> Action:
    if (why := _why_no_take_profit(action.take_profit, short, entry, price)) is None:
        return action
    note = finding("field_dropped", key=f"take_profit {action.take_profit}", why=f"it {why}")
    return replace(action, take_profit=None, notes=(*action.notes, note))


def _why_no_take_profit(level: str | None, short: bool, entry: Decimal, price: Decimal) -> str | None:
    if level is None or (target := price_of(level, "take_profit", entry, short)) is None:
        return None
    if not _is_past(price, target, short):
        return _not_beyond(price, above=not short)
    if target <= ZERO:
        return "leaves no price above 0"
    # Under a long's price such a figure is plainly no target. Under a short's it would pass for one.
    reading = _other_reading(target, price) if short and not level.endswith("%") else None
    return f"may mean {reading}, with the price at {plain(price)}" if reading else None


def _not_beyond(price: Decimal, *, above: bool) -> str:
    return f"is not {'above' if above else 'below'} the price of {plain(price)}"


def _other_reading(level: Decimal, entry: Decimal) -> str | None:
    """What a level so far from the price may be instead of a price. One that far can be written as a percentage."""
    if abs(entry - level) * 2 > entry and level < HUNDRED:
        return "a percentage"
    return "a distance" if level * 5 < entry else None
