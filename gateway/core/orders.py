"""Places orders, books what executors report, and cancels."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal

from msgspec.structs import replace

from contracts.action_table import DONE
from contracts.amounts import ZERO
from contracts.market import Quote
from contracts.orders import Order, OrderView, Report
from contracts.problems import Problem
from executors.paper import PaperExecutor
from executors.protocol import Simulator
from gateway.core.broker_events import CancelRequested
from gateway.core.events import OrderPlaced, OrderReported
from gateway.core.transaction import Transaction
from gateway.risk import AccountSnapshot
from gateway.risk.limits.market import is_closed
from gateway.risk.market import Market
from gateway.risk.measures import staleness
from portfolio.account import Account
from portfolio.orders import TrackedOrder

EXPIRED = Report("expired", reason="its day ended")
STALE = Report("cancelled", reason="it grew stale before it could be sent")
CROSSES_ZERO = Report("cancelled", reason="the position is now on the other side")
SHORT_OF_CASH = Report("cancelled", reason="the cash that it was sized on is not there")
_UNLIMITED = Decimal("Infinity")


def place(tx: Transaction, snapshot: AccountSnapshot, orders: Mapping[int, Order]) -> dict[int, OrderView]:
    """Place a batch's orders, in the sequence in which they were admitted."""
    if not orders:
        return {}
    name, decision_id, bot, awaited, views = snapshot.name, snapshot.decision_id, snapshot.bot, ZERO, {}
    account, is_paper = tx.ledger.edit(name), snapshot.settings.is_paper
    for index, order in orders.items():
        id = order.id
        lendable = snapshot.lendable.get(id, ZERO)
        expected = lendable + awaited if awaited and order.opens else lendable
        account.portfolio.require_backing(order, expected)
        signature, borrowed = snapshot.signatures.get(id), lendable and min(lendable, order.needs)
        placed = OrderPlaced(name, order, decision_id, bot, signature, expected, snapshot.exit_id, borrowed)
        if is_paper and (quote := snapshot.market.quote(order.ticker)):
            _place_on_paper(tx, account, placed, quote)
        else:
            tx.emit(placed)
        if id in snapshot.proceeds and tx.orders[id].is_working:
            awaited += snapshot.proceeds[id]
        views[index] = tx.orders[id].view()
    return views


def _place_on_paper(tx: Transaction, account: Account, placed: OrderPlaced, quote: Quote) -> None:
    order = placed.order
    # The others wait for something, or have a fill that depends on their reservation.
    is_plain = not (order.funded_by or order.replaces or order.stop_price or order.short)
    report = _report_on(tx, placed.account, account, order, placed.exit_id, quote) if is_plain else None
    if report and report.status == "filled":
        tx.emit_filled(placed, report)
        if not order.opens:
            _start_cooldown(tx, placed.account, order)
    else:
        tx.emit(placed)
        match(tx, tx.orders[order.id], quote)


def match(tx: Transaction, tracked: TrackedOrder, quote: Quote) -> None:
    """Offer a paper order this quote, if its market is open and the quote is good."""
    account, order = tx.ledger.accounts[tracked.account], tracked.order
    # An earlier fill may have ended this order, or set it going.
    if account.orders.get(order.id) is not tracked or account.is_waiting(tracked) or order.stop_price:
        return
    if order.expires_at and tracked.is_overdue(tx.now):
        book(tx, tracked, EXPIRED)
    elif order.funded_by and tracked.status == "new" and not is_backed(account, tracked):
        book(tx, tracked, SHORT_OF_CASH)
    elif (report := _report_on(tx, tracked.account, account, order, tracked.exit_id, quote)) and (
        report.status != tracked.status
    ):
        book(tx, tracked, report)


def _report_on(
    tx: Transaction, name: str, account: Account, order: Order, exit_id: str | None, quote: Quote
) -> Report | None:
    """What the paper executor makes of a quote. None if the market is closed, or the quote is no good."""
    policy, ticker = tx.ledger.policy, order.ticker
    limits, settings = policy.account_limits[name].of(ticker), policy.accounts[name]
    if quote.suspect or (limits.max_quote_age and staleness(ticker, quote, limits, tx.now)):
        return None
    # Admission has passed an exit's sell, which it does even where the calendar has ended.
    if limits.trading_hours and not exit_id and is_closed(policy, name, ticker, tx.now):
        return None
    kind = settings.accounting
    simulator: Simulator = PaperExecutor(settings.costs, kind.reserves, _spare(account) if order.short else ZERO)
    report = simulator.match(order, quote)
    return _within_margin(account, order, report) if kind.is_isolated else report


def _spare(account: Account) -> Decimal:
    return _UNLIMITED if account.portfolio.accounting.lends else max(ZERO, account.portfolio.available_cash())


def _within_margin(account: Account, order: Order, report: Report) -> Report:
    """An isolated position pays for its close from what that returns, and never from other cash."""
    if order.opens or not report.fees:
        return report
    return replace(report, fees=min(report.fees, account.portfolio.proceeds(order, report.filled_value)))


def book(tx: Transaction, tracked: TrackedOrder, report: Report) -> TrackedOrder:
    """Apply an executor's report to its order, and act on what follows from it."""
    name, order = tracked.account, tracked.order
    tx.emit(OrderReported(name, order.id, report))
    after = tx.orders[order.id]
    if after.cancel_reason is not None and after.filled_quantity > tracked.filled_quantity:
        _cancel_replacements(tx, name, order)
    if not order.opens:
        if after.filled_quantity > tracked.filled_quantity:
            _start_cooldown(tx, name, order)
            if order.stop_price and tracked.exit_id:
                _cancel_rest_of_entry(tx, name, order.ticker, tracked.exit_id)
        if not after.is_working and (waiting := tx.ledger.accounts[name].orders.after(order.id)):
            for buy in _each(tx, name, (it for it in waiting if order.id in it.order.funded_by and it.status == "new")):
                _follow_sell(tx, buy, after)
    return after


def cancel_each(tx: Transaction, account: str, is_barred: Callable[[TrackedOrder], bool], why: str) -> None:
    cancel_all(tx, account, filter(is_barred, tx.ledger.accounts[account].orders.values()), why)


def cancel_all(tx: Transaction, account: str, orders: Iterable[TrackedOrder], why: str) -> None:
    for tracked in _each(tx, account, orders):
        cancel(tx, account, tracked.order.id, why)


def expire(tx: Transaction, account: str) -> None:
    """End orders whose day is over or that waited too long to be sent. A broker expires those that it has."""
    orders = tx.ledger.accounts[account].orders.values()
    for tracked in _each(tx, account, (it for it in orders if it.is_overdue(tx.now) and not it.sent_at)):
        book(tx, tracked, EXPIRED)
    # While a broker is down nothing is claimed, and these would keep their reservations for as long.
    orders = tx.ledger.accounts[account].orders.values()
    for tracked in _each(tx, account, (it for it in orders if is_stale(tx, it))):
        book(tx, tracked, STALE)


def is_stale(tx: Transaction, tracked: TrackedOrder) -> bool:
    """Whether an intent is too old to send. A buy's age counts from when the sells that pay for it have filled."""
    account = tx.ledger.accounts[tracked.account]
    if account.is_paper or tracked.status != "new" or not account.orders.keys().isdisjoint(tracked.order.funded_by):
        return False
    if tracked.order.stop_price:
        return False  # It is compared with its exit just before it is sent.
    funders = (account.closed.get(id) for id in tracked.order.funded_by)
    ready_at = max([tracked.placed_at, *(it.fills[-1].time for it in funders if it and it.fills)])
    return abs(tx.now - ready_at) > tx.ledger.settings(tracked.account).intent_ttl


def cancel(tx: Transaction, account: str, order_id: str, why: str) -> TrackedOrder:
    """Cancel an order. One that a broker may have stays working until the broker confirms."""
    if (tracked := tx.ledger.accounts[account].orders.get(order_id)) is None:
        raise Problem("order_ended", f"order {order_id} has ended already, so there is nothing to cancel")
    if tracked.sent_at is None:
        return book(tx, tracked, Report("cancelled", reason=why))
    if tracked.cancel_reason is not None:
        return tracked
    tx.emit(CancelRequested(account, order_id, why))
    return tx.orders[order_id]


def is_backed(account: Account, buy: TrackedOrder) -> bool:
    """Whether the cash is really there, leaving aside what other buys hope to get from their sells."""
    if account.portfolio.accounting.lends or account.portfolio.available_cash() >= 0:
        return True
    unstarted = (it for it in account.orders.values() if it.status == "new" and it.order.funded_by and it is not buy)
    return (
        sum((account.portfolio.outstanding(it.order.id) for it in unstarted), account.portfolio.available_cash()) >= 0
    )


def _cancel_replacements(tx: Transaction, account: str, filled: Order) -> None:
    why = f"order {filled.id}, which it replaces, filled before its cancel"
    replacements = tx.ledger.accounts[account].replacements_of(filled.id)
    cancel_all(tx, account, (it for it in replacements if it.order.opens == filled.opens), why)


def _cancel_rest_of_entry(tx: Transaction, account: str, ticker: str, entry_id: str) -> None:
    """As when the gateway fires an exit, or the rest would enter a trade that has just been closed."""
    why = f"the broker filled the stop order of order {entry_id}"
    entries = tx.ledger.accounts[account].orders.of("entry", ticker)
    cancel_all(tx, account, (it for it in entries if entry_id in (it.order.id, *it.order.replaces)), why)


def _follow_sell(tx: Transaction, buy: TrackedOrder, sell: TrackedOrder) -> None:
    if sell.status != "filled":
        book(tx, buy, Report("cancelled", reason=f"the sell that was to pay for it was {sell.status}"))
        return
    quote = Market(tx.ledger, buy.account).quote(buy.order.ticker)
    if quote and tx.ledger.accounts[buy.account].is_paper:
        match(tx, buy, quote)


def _start_cooldown(tx: Transaction, account: str, close: Order) -> None:
    """Cancel a ticker's resting entries after a close, or they would re-enter during the `reentry_cooldown`."""
    ticker = close.ticker
    limits = tx.ledger.policy.account_limits[account].of(ticker)
    if limits.reentry_cooldown and not limits.is_shadow("reentry_cooldown"):
        why = f"{ticker} was {DONE[close.intent]}, which began its reentry_cooldown"
        cancel_all(tx, account, tx.ledger.accounts[account].orders.of("entry", ticker), why)


def _each(tx: Transaction, account: str, orders: Iterable[TrackedOrder]) -> Iterator[TrackedOrder]:
    """Each order is looked up again in its turn, since one can end another."""
    for order_id in [it.order.id for it in orders]:
        if tracked := tx.ledger.accounts[account].orders.get(order_id):
            yield tracked
