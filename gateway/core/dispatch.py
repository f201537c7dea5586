"""The commits on either side of a call to a broker."""

from decimal import Decimal

from contracts.amounts import exactly
from contracts.controls import ORDER_UNKNOWN
from contracts.orders import Order, OrderStatus, Report
from contracts.problems import Problem
from gateway.core.breakers import lift, watch
from gateway.core.orders import EXPIRED, SHORT_OF_CASH, STALE, book, is_backed, is_stale
from gateway.core.price_caps import price_cap
from gateway.core.send_order import must_wait
from gateway.core.transaction import Draft
from gateway.risk import Desk, measures
from portfolio.orders import TrackedOrder


@exactly
def claim(draft: Draft, name: str, order_id: str) -> Order | None:
    """The right to send an order. It is given once, whatever the number of nodes, and is committed before the send."""
    watch(draft, name)
    account = draft.ledger.accounts[name]
    tracked = account.orders.get(order_id)
    if tracked is None or tracked.status != "new" or must_wait(account, tracked, draft.now):
        return None
    report = _why_not_now(draft, tracked) or _sent(draft, tracked)
    claimed = book(draft, tracked, report)
    return claimed.as_sent if report.status == "sent" else None


@exactly
def take_report(draft: Draft, name: str, order_id: str, report: Report) -> None:
    tracked = draft.ledger.accounts[name].find(order_id)
    if tracked is not None and tracked.is_news(report):
        book(draft, tracked, report)
        watch(draft, name)


def take_reports(draft: Draft, name: str, reports: dict[str, Report]) -> None:
    for order_id, report in reports.items():
        take_report(draft, name, order_id, report)
        draft.end_entry()  # A replay tells why an order ended from what shares its entry.


@exactly
def resolve(
    draft: Draft, name: str, order_id: str, filled: tuple[Decimal, Decimal, Decimal] | None, by: str, why: str
) -> TrackedOrder:
    """An operator ends an order that the broker cannot account for. `filled` is its quantity, price and fees."""
    account = draft.ledger.accounts[name]
    tracked, drift = account.orders.get(order_id), account.broker.drift
    is_lost = drift is not None and any(it.name == order_id for it in drift.differences)
    if tracked is None or not (tracked.status == "unknown" or is_lost):
        raise Problem(
            "order_not_in_doubt", "only an order that is unknown, or that the broker has lost, can be resolved"
        )
    report = Report("cancelled", reason=f"resolved by {by}: {why}")
    if filled is not None:
        quantity, price, fees = filled
        status: OrderStatus = "filled" if quantity >= tracked.order.quantity else "cancelled"
        report = Report(status, quantity, quantity * price, fees, report.reason)
    resolved = book(draft, tracked, report)
    lift(draft, name, ORDER_UNKNOWN, by, why)
    return resolved


def _sent(draft: Draft, tracked: TrackedOrder) -> Report:
    if tracked.order.side == "sell" or tracked.order.limit_price is not None:
        return Report("sent")
    if cap := price_cap(draft.ledger.accounts[tracked.account], draft.ledger.settings(tracked.account), tracked):
        return Report("sent", price_cap=cap)
    return Report("cancelled", reason="its price cap is below the broker's smallest tick")


def _why_not_now(draft: Draft, tracked: TrackedOrder) -> Report | None:
    desk, order = Desk(draft.ledger, tracked.account, draft.now), tracked.order
    if tracked.is_overdue(draft.now):
        return EXPIRED
    if is_stale(draft, tracked):
        return STALE
    if order.side == "sell":
        return None if desk.can_deliver(order.ticker) else Report("cancelled", reason="its shares are not there")
    if not is_backed(desk.account, tracked):
        return SHORT_OF_CASH
    has_waited = order.funded_by and abs(draft.now - tracked.placed_at) > desk.settings.intent_ttl
    if has_waited and order.limit_price is None and not _is_still_affordable(desk, order):
        return Report("cancelled", reason="its price moved, or went stale, while it waited for a sell")
    return None


def _is_still_affordable(desk: Desk, order: Order) -> bool:
    quote, oldest = desk.market.quote(order.ticker), desk.limits.of(order.ticker).max_quote_age
    if quote is None or (oldest and measures.age(quote, desk.now) > oldest):
        return False
    value = order.quantity * quote.ask
    return value + desk.settings.costs.fee(value) <= order.reserved_cash
