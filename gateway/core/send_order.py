"""Decides which orders must wait for which before they are sent to a broker."""

from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction

from contracts.amounts import ZERO
from contracts.orders import Order
from portfolio.account import Account
from portfolio.orders import TrackedOrder
from portfolio.ratios import new_quantity

SHARES_HELD = "insufficient_position"
"""What holds up an exit until the broker confirms the cancel of a resting sell, or of its own stop order."""
UNFILLED = "order_not_filled"

# After this, a buy in doubt may never have arrived, and it is left to the broker to refuse the sell or not.
_WAIT_FOR_DOUBT = timedelta(seconds=1)


def must_wait(account: Account, unsent: TrackedOrder, now: datetime) -> bool:
    if account.broker.restored or account.is_waiting(unsent) or stop_orders_in_the_way(account, unsent.order):
        return True
    ticker = unsent.order.ticker
    if unsent.order.opens:
        return _buys_block_sells(account, ticker) and any(
            it.order_id or it.held_by == SHARES_HELD for it in account.exits.on(ticker)
        )
    return unsent.is_exit_close and is_opposed(account, ticker, now)


def stop_orders_in_the_way(account: Account, unsent: Order) -> list[TrackedOrder]:
    """Those that would get an entry refused, or that could sell the same shares as a close."""
    ticker = unsent.ticker
    sent = [it for it in account.orders.of("stop", ticker) if it.sent_at]
    if unsent.opens:
        return [it for it in sent if not it.order.target_price] if _buys_block_sells(account, ticker) else []
    needed = sum((_may_sell(account, it) for it in sent), unsent.quantity if unsent.stop_price else ZERO)
    return sent if needed > account.portfolio.free_quantity(ticker, unsent.short) else []


def _may_sell(account: Account, stop: TrackedOrder) -> Decimal:
    """Until one from before a split is cancelled, the broker may count it in either shares."""
    ratio = account.split_orders.get(stop.order.id)
    return max(stop.unfilled, new_quantity(stop.unfilled, Fraction(ratio))) if ratio else stop.unfilled


def is_opposed(account: Account, ticker: str, now: datetime) -> bool:
    """Whether the broker would refuse a market close because an entry in the ticker is open."""
    return any(
        not it.is_in_doubt or (it.sent_at is not None and timedelta(0) <= now - it.sent_at < _WAIT_FOR_DOUBT)
        for it in opposing_entries(account, ticker)
    )


def opposing_entries(account: Account, ticker: str) -> list[TrackedOrder]:
    """The open entries that would block a market close, less any that the broker is known to have lost."""
    if not _buys_block_sells(account, ticker):
        return []
    lost = {it.name for it in account.broker.drift.differences} if account.broker.drift else ()
    return [it for it in account.orders.of("entry", ticker) if it.status != "new" and it.order.id not in lost]


def holding_up_exits(account: Account) -> dict[str, list[TrackedOrder]]:
    """By ticker, the orders whose cancels a protective sell waits for."""
    found = {}
    for ticker in sorted({it.order.ticker for it in account.orders.cancelling()}):
        is_short_of_shares = any(it.held_by == SHARES_HELD for it in account.exits.on(ticker))
        if is_short_of_shares or any(account.orders.unsent_exits(ticker)):
            closes = (it for it in account.orders.on(ticker) if not it.order.opens)
            orders = opposing_entries(account, ticker)
            orders += closes if is_short_of_shares else account.orders.of("stop", ticker)
            if cancelled := [it for it in orders if it.cancel_reason is not None]:
                found[ticker] = cancelled
    return found


def _buys_block_sells(account: Account, ticker: str) -> bool:
    return (rules := account.broker.rules.get(ticker)) is not None and rules.buys_block_sells
