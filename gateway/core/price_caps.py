"""A market buy reaches its broker as a limit order, so that no wrong quote can make it cost much more than admitted."""

from datetime import datetime, timedelta
from decimal import Decimal

from contracts.amounts import ONE, PERCENT, ZERO, plain, round_down
from gateway.config.policy import AccountSettings
from gateway.core.ledger import Ledger
from gateway.core.orders import cancel
from gateway.core.transaction import Transaction
from portfolio.account import Account
from portfolio.orders import TrackedOrder

_LONGEST_REST = timedelta(seconds=10)
_CENT = Decimal("0.01")


def price_cap(account: Account, settings: AccountSettings, buy: TrackedOrder) -> Decimal:
    """The highest price on the broker's tick that is within the margin, an approval and the account's cash."""
    order = buy.order
    cash = order.reserved_cash + max(ZERO, _spare_cash(account, settings))
    affordable = settings.costs.quantity_within(cash, order.quantity)  # The sum is the same for a price.
    cap = min(order.price * (ONE + settings.market_buy_margin_pct * PERCENT), max(affordable, order.price))
    cap = min(cap, order.max_price or cap)
    rules = account.broker.rules.get(order.ticker)
    quoted_step = min(_CENT, ONE.scaleb(int(order.price.as_tuple().exponent)))
    return round_down(cap, (rules and rules.tick(cap)) or quoted_step)


def has_rested(ledger: Ledger, tracked: TrackedOrder, now: datetime) -> bool:
    """Whether a capped buy is still unfilled, when a market order would long have been."""
    if tracked.price_cap is None or tracked.sent_at is None or tracked.cancel_reason is not None:
        return False
    if abs(now - (tracked.fills[-1].time if tracked.fills else tracked.sent_at)) < _LONGEST_REST:
        return False
    if tracked.fills or tracked.order.time_in_force != "day":
        return True
    # Unless the price has passed the cap, its market is closed, and it waits for the open as a market order would.
    quote = ledger.quotes.get(tracked.order.ticker)
    return quote is None or (quote.suspect or quote).ask > tracked.price_cap


def cancel_resting(tx: Transaction, name: str) -> None:
    for tracked in list(tx.ledger.accounts[name].orders.values()):
        if tracked.price_cap and has_rested(tx.ledger, tracked, tx.now):
            why = f"it did not fill at its price cap of {plain(tracked.price_cap)}; see market_buy_margin_pct"
            cancel(tx, name, tracked.order.id, why)
            tx.end_entry()  # A replay follows a cancel that stands alone.


def _spare_cash(account: Account, settings: AccountSettings) -> Decimal:
    """What no order has reserved, less what the broker holds for other capped buys beyond their reservations."""
    spare = account.portfolio.available_cash()
    for it in account.orders.values():
        if it.price_cap:
            most = it.order.quantity * it.price_cap
            spare -= max(ZERO, most + settings.costs.fee(most) - it.order.reserved_cash)
    return spare
