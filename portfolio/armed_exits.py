"""Protective exits. They follow from fills, so the journal needs no event to arm or shrink one."""

from datetime import datetime
from decimal import Decimal

from msgspec.structs import replace

from contracts.amounts import HUNDRED, ZERO, trimmed
from contracts.exits import Exit, Trigger
from contracts.orders import Fill
from portfolio.orders import TrackedOrder


def price_of(level: str | None, trigger: Trigger, entry: Decimal) -> Decimal | None:
    """The price that a level such as "2900" or "8%" stands for."""
    if level is None or not level.endswith("%"):
        return None if level is None else Decimal(level)
    move = entry * Decimal(level[:-1]) / HUNDRED
    return trimmed(entry - move if trigger == "stop_loss" else entry + move)


def after_buy(exits: dict[str, Exit], tracked: TrackedOrder, fill: Fill) -> dict[str, Exit]:
    """Arm or grow a buy's exit for a fill. A distance is measured from the buy's average fill price."""
    order = tracked.order
    if not tracked.filled_quantity or (not (held := exits.get(order.id)) and not fill.quantity):
        return exits
    held, entry = (
        held or Exit(order.id, order.ticker, ZERO, bot=tracked.bot),
        tracked.filled_value / tracked.filled_quantity,
    )
    armed = replace(
        held,
        quantity=held.quantity + fill.quantity - fill.fee_quantity,
        stop_loss=price_of(order.stop_loss, "stop_loss", entry),
        take_profit=price_of(order.take_profit, "take_profit", entry),
    )
    return _with(exits, armed)


def after_own_sell(exits: dict[str, Exit], tracked: TrackedOrder, fill: Fill | None, time: datetime) -> dict[str, Exit]:
    """Reduce an exit by what its sell filled. What the sell leaves unsold stays armed."""
    if (held := exits.get(tracked.exit_id or "")) is None:
        return exits
    sold = fill.quantity if fill else ZERO
    left = replace(held, quantity=held.quantity - sold, sold=held.sold + sold)
    if held.order_id == tracked.order.id and not tracked.is_working:
        left = replace(left, order_id=None, attempts=held.attempts + 1, failed_at=time)
    return _with(exits, left)


def within(exits: dict[str, Exit], ticker: str, position: Decimal) -> dict[str, Exit]:
    """Shrink a ticker's exits to its position: the oldest first, and one that is selling last."""
    covering = [it for it in exits.values() if it.ticker == ticker]
    if (excess := sum(it.quantity for it in covering) - max(position, ZERO)) <= 0:
        return exits
    left = exits.copy()
    for it in sorted(covering, key=lambda it: it.order_id is not None):
        cut = min(excess, it.quantity)
        excess -= cut
        left[it.id] = replace(it, quantity=it.quantity - cut)
    return {id: it for id, it in left.items() if it.quantity > 0}


def _with(exits: dict[str, Exit], changed: Exit) -> dict[str, Exit]:
    return {id: it for id, it in (exits | {changed.id: changed}).items() if it.quantity > 0}
