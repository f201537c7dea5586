"""Restates, in new shares, what a broker reports of an order from before a split."""

from decimal import Decimal
from fractions import Fraction

from msgspec.structs import replace

from contracts.amounts import ZERO, plain
from contracts.orders import Fill, Order
from portfolio.orders import TrackedOrder
from portfolio.ratios import is_nearer_split, new_price, new_quantity


def is_in_old_shares(order: Order, quantity: Decimal, value: Decimal, ratio: Fraction) -> bool:
    """Only its price tells a fill that was reported late from one that came after the split."""
    return quantity > 0 and value > 0 and not is_nearer_split(order.price, value / quantity, ratio)


def restated_fill(order: Order, fill: Fill, ratio: Fraction) -> Fill:
    if fill.value <= 0:
        return replace(fill, quantity=ZERO)  # The broker has restated the earlier fills, which the books split too.
    if not is_in_old_shares(order, fill.quantity, fill.value, ratio):
        return fill
    quantity, fee_quantity = (new_quantity(it, ratio) for it in (fill.quantity, fill.fee_quantity))
    return replace(fill, quantity=quantity, fee_quantity=fee_quantity)


def restated_order(tracked: TrackedOrder, ratio: Fraction) -> TrackedOrder:
    """With the levels that its fills arm, and the quantity that their average price comes from."""
    order = tracked.order
    old = sum((it.quantity for it in tracked.fills if is_in_old_shares(order, it.quantity, it.value, ratio)), ZERO)
    restatements = sum(it.quantity for it in tracked.fills if it.value <= 0)
    stop, target = (
        it if it is None or it.endswith("%") else plain(new_price(Decimal(it), ratio))
        for it in (order.stop_loss, order.take_profit)
    )
    filled = tracked.filled_quantity - restatements - old + new_quantity(old, ratio)
    return replace(tracked, order=replace(order, stop_loss=stop, take_profit=target), filled_quantity=filled)
