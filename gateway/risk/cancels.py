"""Finds the orders that a cancel is for, and refuses a replacement that could fill as well as the order it replaces."""

from datetime import timedelta

from contracts.actions import Action
from contracts.amounts import ZERO, plain
from contracts.findings import Finding, finding
from contracts.orders import Order
from gateway.risk.snapshot import AccountSnapshot
from portfolio.orders import TrackedOrder

# A bot that has not looked at its position for this long may still believe that a filled order is working.
_RECENT = timedelta(days=1)


def orders_to_cancel(
    action: Action, snapshot: AccountSnapshot, confirmed: tuple[str, ...] | None
) -> list[TrackedOrder] | Finding:
    """The bot's own working orders, or those that a person confirmed. One takes along the replacements that wait."""
    if confirmed is None:
        own = own_orders(action.ticker, snapshot)
    else:
        own = [it for it in snapshot.working(action.ticker) if it.order.id in confirmed and it.exit_id is None]
    if (wanted := action.order_id) is not None:
        own = [it for it in own if wanted == it.order.id or (it.status == "new" and wanted in it.order.replaces)]
    return own or finding("nothing_to_cancel", what=f"no order {wanted or ''}".strip(), ticker=action.ticker)


def own_orders(ticker: str, snapshot: AccountSnapshot) -> list[TrackedOrder]:
    """A protective sell is the gateway's, whichever bot set its level."""
    return [it for it in snapshot.working(ticker) if it.bot == snapshot.bot and it.exit_id is None]


def replacement_objection(action: Action, order: Order, snapshot: AccountSnapshot) -> Finding | None:
    """A target counts what has filled and what is working, so it can never fill twice."""
    if action.target_pct is not None or (replaced := snapshot.replaced.get(order.ticker)) is None:
        return None
    alike = [it for it in replaced.orders.values() if it.order.side == order.side]
    filled = sum((it.filled_quantity for it in alike), ZERO)
    unfilled = sum((it.unfilled for it in alike), ZERO) - snapshot.placed(order.ticker, order.side)
    last = snapshot.account.activity.last_fill(order.side, order.ticker)
    if replaced.doubt:
        why = replaced.doubt
    elif filled and order.quantity > unfilled and not (order.side == "sell" and action.pct == 100):
        why = f"{plain(filled)} of the old order has filled, and this is for more than the rest"
    elif not replaced.orders and last and abs(snapshot.now - last) < _RECENT:
        why = f"nothing was working, and a {order.side} filled at {last:%Y-%m-%d %H:%M:%S}Z"
    else:
        return None
    return finding("not_replaced", ticker=order.ticker, why=why)
