"""The commands that are committed before and after an order is sent to a broker."""

from collections.abc import Container
from datetime import datetime
from decimal import Decimal

from msgspec.structs import replace

from contracts.controls import ORDER_UNKNOWN
from contracts.orders import Order, OrderStatus, Report
from contracts.problems import Problem
from gateway.core.breakers import check_breakers, lift
from gateway.core.orders import CROSSES_ZERO, EXPIRED, SHORT_OF_CASH, STALE, book, is_backed, is_stale
from gateway.core.price_caps import price_cap
from gateway.core.send_order import must_wait
from gateway.core.stop_orders import cancel_outdated
from gateway.core.transaction import Transaction
from gateway.risk import AccountSnapshot, measures
from portfolio.orders import TrackedOrder


def claim(tx: Transaction, name: str, order_id: str) -> Order | None:
    """Mark an order as sent, before it is. Only one caller gets the order back, whatever the number of nodes."""
    check_breakers(tx, name)
    if (tracked := tx.ledger.accounts[name].orders.get(order_id)) and tracked.order.stop_price:
        cancel_outdated(tx, name)
    account = tx.ledger.accounts[name]
    tracked = account.orders.get(order_id)
    if tracked is None or tracked.status != "new" or must_wait(account, tracked, tx.now):
        return None
    report = _why_not_now(tx, tracked) or _sent(tx, tracked)
    claimed = book(tx, tracked, report)
    return claimed.as_sent if report.status == "sent" else None


def reclaim(tx: Transaction, name: str, order_id: str, times: Container[datetime]) -> Order | None:
    """Take up a claim that the caller made at one of `times`, and sent nothing for. An order no longer wanted ends."""
    account = tx.ledger.accounts[name]
    tracked = account.orders.get(order_id)
    if tracked is None or not tracked.is_in_doubt or tracked.sent_at not in times:
        return None
    if tracked.cancel_reason is not None or account.broker.restored:
        report: Report | None = Report("cancelled", reason=tracked.cancel_reason or "the store was restored")
    else:
        report = _why_not_now(tx, replace(tracked, status="new"))
    if report is None:
        return tracked.as_sent
    book(tx, tracked, replace(report, reason=f"never sent: {report.reason}"))
    return None


def take_report(tx: Transaction, name: str, order_id: str, report: Report) -> None:
    tracked = tx.ledger.accounts[name].find(order_id)
    if tracked is not None and tracked.is_news(report):
        book(tx, tracked, report)
        check_breakers(tx, name)


def take_reports(tx: Transaction, name: str, reports: dict[str, Report]) -> None:
    for order_id, report in reports.items():
        take_report(tx, name, order_id, report)
        tx.end_entry()  # A replay tells why an order ended from what shares its entry.


def resolve(
    tx: Transaction, name: str, order_id: str, filled: tuple[Decimal, Decimal, Decimal] | None, by: str, why: str
) -> TrackedOrder:
    """An operator ends an order that the broker cannot account for. `filled` is its quantity, price and fees."""
    account = tx.ledger.accounts[name]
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
    resolved = book(tx, tracked, report)
    lift(tx, name, ORDER_UNKNOWN, by, why)
    return resolved


def _sent(tx: Transaction, tracked: TrackedOrder) -> Report:
    if not tracked.order.opens or tracked.order.limit_price is not None:
        return Report("sent")
    ledger, name = tx.ledger, tracked.account
    instrument = ledger.policy.instrument(tracked.order.ticker)
    if cap := price_cap(ledger.accounts[name], ledger.settings(name), tracked, instrument):
        return Report("sent", price_cap=cap)
    return Report("cancelled", reason="its price cap is below the broker's smallest tick")


def _why_not_now(tx: Transaction, tracked: TrackedOrder) -> Report | None:
    snapshot, order = AccountSnapshot(tx.ledger, tracked.account, tx.now), tracked.order
    if tracked.is_overdue(tx.now):
        return EXPIRED
    if is_stale(tx, tracked):
        return STALE
    if not order.opens:
        is_there = snapshot.can_deliver(order.ticker, order.short)
        return None if is_there else Report("cancelled", reason="its shares are not there")
    if snapshot.portfolio.is_opposite(order):
        return CROSSES_ZERO
    if not is_backed(snapshot.account, tracked):
        return SHORT_OF_CASH
    has_waited = order.funded_by and abs(tx.now - tracked.placed_at) > snapshot.settings.intent_ttl
    if has_waited and order.limit_price is None and not _is_still_affordable(snapshot, order):
        return Report("cancelled", reason="its price moved, or went stale, while it waited for a sell")
    return None


def _is_still_affordable(snapshot: AccountSnapshot, order: Order) -> bool:
    quote, oldest = snapshot.market.quote(order.ticker), snapshot.limits.of(order.ticker).max_quote_age
    if quote is None or (oldest and measures.age(quote, snapshot.now) > oldest):
        return False
    value = order.quantity * quote.price(order.side)
    needed = snapshot.portfolio.accounting.reserves(value, order.leverage)
    return needed + snapshot.settings.costs.fee(value) <= order.reserved_cash
