"""Arms, moves and shrinks protective exits. Arming and shrinking follow from fills, and need no event."""

from collections.abc import Collection, Container
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec.structs import replace

from contracts.amounts import HUNDRED, ZERO, trimmed
from contracts.exits import Exit, Levels, StopOrderState, Trigger
from contracts.orders import Fill, Order
from portfolio.indexed import Exits
from portfolio.orders import TrackedOrder

# A stop order that lasted this long was not refused, so the next one need not wait for longer.
_SETTLED_AFTER = timedelta(minutes=5)


def price_of(level: str | None, trigger: Trigger, entry: Decimal, short: bool) -> Decimal | None:
    """The price that a level such as "2900" or "8%" stands for."""
    if level is None or not level.endswith("%"):
        return None if level is None else Decimal(level)
    move = entry * Decimal(level[:-1]) / HUNDRED
    return trimmed(entry + move if (trigger == "take_profit") != short else entry - move)


def after_entry(exits: Exits, tracked: TrackedOrder, fill: Fill) -> None:
    """Arm or grow an entry's exit for a fill. A distance is measured from the entry's average fill price."""
    order = tracked.order
    if not tracked.filled_quantity or (not (held := exits.get(order.id)) and not fill.quantity):
        return
    held, entry = (
        held or Exit(order.id, order.ticker, ZERO, bot=tracked.bot, short=order.short),
        tracked.filled_value / tracked.filled_quantity,
    )
    armed = replace(held, quantity=held.quantity + fill.quantity - fill.fee_quantity)
    if not armed.is_moved:
        stop = price_of(order.stop_loss, "stop_loss", entry, order.short)
        target = price_of(order.take_profit, "take_profit", entry, order.short)
        armed = trailed(replace(armed, stop_loss=stop, take_profit=target, trailing_stop=order.trailing_stop), entry)
    exits.put(armed)


def trailed(armed: Exit, price: Decimal) -> Exit:
    """Bring a trailing stop along to `price`. Its peak never moves back."""
    if armed.trailing_stop is None:
        return armed
    peak = (min if armed.short else max)(price, armed.peak or price)
    level = price_of(armed.trailing_stop, "trailing_stop", peak, armed.short)
    return replace(armed, peak=trimmed(peak), trailing_price=level)


def moved(armed: Exit, levels: Levels) -> Exit:
    changed = replace(
        armed,
        stop_loss=levels.stop_loss or armed.stop_loss,
        take_profit=levels.take_profit or armed.take_profit,
        trailing_stop=levels.trailing_stop or armed.trailing_stop,
        is_moved=True,
    )
    return trailed(changed, levels.bid) if levels.trailing_stop else changed


def unprotected(exits: dict[str, Exit], ticker: str, position: Decimal) -> Decimal:
    return abs(position) - sum(it.quantity for it in exits.values() if it.ticker == ticker)


def whole(id: str, ticker: str, position: Decimal, bot: str | None) -> Exit:
    """An exit with no levels, for all of a position."""
    return Exit(id, ticker, abs(position), bot=bot, short=position < ZERO)


def covering(held: Collection[Exit], position: Exit, levels: Levels, working: Container[str]) -> dict[str, Exit]:
    """Set `levels` on a ticker's exits, and on what they leave uncovered of `position`, an exit for all of it.

    Exits that end up alike become one, so they close in one order. One whose entry or close is `working` stays apart.
    """
    rest = replace(position, quantity=position.quantity - sum(it.quantity for it in held))
    result: dict[str, Exit] = {}
    firsts: dict[Exit, str] = {}
    for armed in (moved(it, levels) for it in (*held, rest) if it.quantity > 0):
        is_apart = armed.order_id or armed.stop_order or armed.id in working
        first = armed.id if is_apart else firsts.setdefault(replace(armed, id="", quantity=ZERO), armed.id)
        before = result[first].quantity if first in result else ZERO
        result[first] = replace(armed, id=first, quantity=before + armed.quantity)
    return result


def with_order(armed: Exit, order: Order) -> Exit:
    """Link an exit to its close, or to its stop order."""
    if order.stop_price is None:
        return replace(armed, order_id=order.id)
    return replace(armed, stop_order=replace(armed.stop_order or StopOrderState(), order_id=order.id))


def after_own_close(exits: Exits, tracked: TrackedOrder, fill: Fill | None, time: datetime) -> None:
    """Reduce an exit by what its order filled. What the order leaves stays armed."""
    if (held := exits.get(tracked.exit_id or "")) is None:
        return
    sold = fill.quantity if fill else ZERO
    left = replace(held, quantity=held.quantity - sold, sold=held.sold + sold)
    if held.order_id == tracked.order.id and not tracked.is_working:
        left = replace(left, order_id=None, attempts=held.attempts + 1, failed_at=time)
    if held.stop_order and held.stop_order.order_id == tracked.order.id and not tracked.is_working:
        left = replace(left, stop_order=_after_stop_order(held.stop_order, tracked, time))
    exits.put(left)


def after_failure(state: StopOrderState | None, reason: str, time: datetime) -> StopOrderState:
    return StopOrderState(failures=(state.failures if state else 0) + 1, failed_at=time, reason=reason)


def _after_stop_order(state: StopOrderState, ended: TrackedOrder, time: datetime) -> StopOrderState | None:
    if ended.status == "filled" or ended.sent_at is None or (ended.cancel_reason and ended.status != "rejected"):
        return None
    has_lasted = abs(time - ended.sent_at) >= _SETTLED_AFTER
    return after_failure(None if has_lasted else state, ended.reason or f"it was {ended.status} at the broker", time)


def shrink(exits: Exits, held: list[Exit], position: Decimal, spared: Container[str] = ()) -> None:
    """Shrink `held` to fit a position: the oldest first, then the `spared` bots', and one that is closing last."""
    for it in held:
        if it.sign * position <= 0:
            exits.remove(it.id)
    held = [it for it in held if it.id in exits]
    if (excess := sum(it.quantity for it in held) - abs(position)) <= 0:
        return
    for it in sorted(held, key=lambda it: (it.order_id is not None, it.bot in spared)):
        cut = min(excess, it.quantity)
        excess -= cut
        exits.put(replace(it, quantity=it.quantity - cut))
