"""Places orders, books what executors report, and cancels."""

from collections.abc import Callable, Iterator

from contracts.amounts import ZERO, exactly
from contracts.market import Quote
from contracts.orders import Order, Report
from contracts.problems import Problem
from executors.paper import PaperExecutor
from executors.protocol import Simulator
from gateway.core.broker_events import CancelRequested
from gateway.core.events import OrderPlaced, OrderReported
from gateway.core.transaction import Draft
from gateway.risk import Desk
from gateway.risk.limits.market import is_closed
from gateway.risk.market import Market
from gateway.risk.measures import staleness
from portfolio.account import Account
from portfolio.orders import TrackedOrder

EXPIRED = Report("expired", reason="its day ended")
STALE = Report("cancelled", reason="it grew stale before it could be sent")
SHORT_OF_CASH = Report("cancelled", reason="the cash that it was sized on is not there")


def place(draft: Draft, desk: Desk, order: Order) -> TrackedOrder:
    expected = ZERO
    for sell in order.funded_by:
        if draft.orders[sell].is_working:
            expected += desk.proceeds[sell]
    draft.ledger.accounts[desk.name].portfolio.require_backing(order, expected)
    signature = desk.signatures.get(order.id)
    draft.emit(OrderPlaced(desk.name, order, desk.decision_id, desk.bot, signature, expected, desk.exit_id))
    if desk.settings.is_paper and (quote := desk.market.quote(order.ticker)):
        match(draft, draft.orders[order.id], quote)
    return draft.orders[order.id]


def match(draft: Draft, tracked: TrackedOrder, quote: Quote) -> None:
    """Offer a paper order this quote, if its market is open and the quote is good."""
    account, order = draft.ledger.accounts[tracked.account], tracked.order
    # An earlier fill may have ended this order, or set it going.
    if account.orders.get(order.id) is not tracked or account.is_waiting(tracked):
        return
    if tracked.is_overdue(draft.now):
        book(draft, tracked, EXPIRED)
    elif order.funded_by and tracked.status == "new" and not is_backed(account, tracked):
        book(draft, tracked, SHORT_OF_CASH)
    elif _can_trade_on(draft, tracked, quote):
        simulator: Simulator = PaperExecutor(draft.ledger.settings(tracked.account).costs)
        if (report := simulator.match(order, quote)).status != tracked.status:
            book(draft, tracked, report)


def _can_trade_on(draft: Draft, tracked: TrackedOrder, quote: Quote) -> bool:
    policy, name, ticker = draft.ledger.policy, tracked.account, tracked.order.ticker
    if quote.suspect or staleness(ticker, quote, policy.account_limits[name].of(ticker), draft.now):
        return False
    # Admission has passed an exit's sell, which it does even where the calendar has ended.
    return bool(tracked.exit_id) or not is_closed(policy, name, ticker, draft.now)


def book(draft: Draft, tracked: TrackedOrder, report: Report) -> TrackedOrder:
    """The one way in for every executor's reports."""
    name, order = tracked.account, tracked.order
    draft.emit(OrderReported(name, order.id, report))
    after = draft.orders[order.id]
    if order.side == "sell":
        if after.filled_quantity > tracked.filled_quantity:
            _start_cooldown(draft, name, order.ticker)
        if not after.is_working and draft.ledger.accounts[name].orders:
            for buy in _each(draft, name, lambda it: order.id in it.order.funded_by and it.status == "new"):
                _follow_sell(draft, buy, after)
    return after


def cancel_each(draft: Draft, account: str, is_barred: Callable[[TrackedOrder], bool], why: str) -> None:
    for tracked in _each(draft, account, is_barred):
        cancel(draft, account, tracked.order.id, why)


def expire(draft: Draft, account: str) -> None:
    """A broker ends the orders that it has by its own calendar."""
    for tracked in _each(draft, account, lambda it: it.is_overdue(draft.now) and not it.sent_at):
        book(draft, tracked, EXPIRED)
    # While a broker is down nothing is claimed, and these would keep their reservations for as long.
    for tracked in _each(draft, account, lambda it: is_stale(draft, it)):
        book(draft, tracked, STALE)


def is_stale(draft: Draft, tracked: TrackedOrder) -> bool:
    """Whether an intent has been ready to send for too long. A buy is ready once its sells have filled."""
    account = draft.ledger.accounts[tracked.account]
    if account.is_paper or tracked.status != "new" or account.is_waiting(tracked):
        return False
    funders = (account.closed.get(id) for id in tracked.order.funded_by)
    ready_at = max([tracked.placed_at, *(it.fills[-1].time for it in funders if it and it.fills)])
    return abs(draft.now - ready_at) > draft.ledger.settings(tracked.account).intent_ttl


@exactly
def cancel(draft: Draft, account: str, order_id: str, why: str) -> TrackedOrder:
    """An order that a broker may have stays working until the broker says otherwise."""
    if (tracked := draft.ledger.accounts[account].orders.get(order_id)) is None:
        raise Problem("order_ended", f"order {order_id} has ended already, so there is nothing to cancel")
    if tracked.sent_at is None:
        return book(draft, tracked, Report("cancelled", reason=why))
    if tracked.cancel_reason is not None:
        return tracked
    draft.emit(CancelRequested(account, order_id, why))
    return draft.orders[order_id]


def is_backed(account: Account, buy: TrackedOrder) -> bool:
    """Whether the cash is really there, leaving aside what other buys hope to get from their sells."""
    unstarted = (it for it in account.orders.values() if it.status == "new" and it.order.funded_by and it is not buy)
    return account.portfolio.available_cash() + sum((it.order.reserved_cash for it in unstarted), ZERO) >= 0


def _follow_sell(draft: Draft, buy: TrackedOrder, sell: TrackedOrder) -> None:
    if sell.status != "filled":
        book(draft, buy, Report("cancelled", reason=f"the sell that was to pay for it was {sell.status}"))
        return
    quote = Market(draft.ledger, buy.account).quote(buy.order.ticker)
    if quote and draft.ledger.accounts[buy.account].is_paper:
        match(draft, buy, quote)


def _start_cooldown(draft: Draft, account: str, ticker: str) -> None:
    """A buy that was left resting before the sale would otherwise re-enter during the cooldown."""
    limits = draft.ledger.policy.account_limits[account].of(ticker)
    if limits.reentry_cooldown and not limits.is_shadow("reentry_cooldown"):
        why = f"{ticker} was sold, which began its reentry_cooldown"
        cancel_each(draft, account, lambda it: (it.order.side, it.order.ticker) == ("buy", ticker), why)


def _each(draft: Draft, account: str, is_wanted: Callable[[TrackedOrder], bool]) -> Iterator[TrackedOrder]:
    """Each is looked up again when its turn comes, since dealing with one order can end another."""
    for order_id in [id for id, tracked in draft.ledger.accounts[account].orders.items() if is_wanted(tracked)]:
        if tracked := draft.ledger.accounts[account].orders.get(order_id):
            yield tracked
