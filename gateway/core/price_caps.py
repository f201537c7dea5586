"""A market entry reaches its broker as a limit order, so that it cannot fill much worse than it was admitted."""

from datetime import datetime, timedelta
from decimal import Decimal

from contracts.amounts import ONE, PERCENT, ZERO, plain, round_down, round_up
from contracts.orders import Order
from gateway.config.policy import AccountSettings, Instrument
from gateway.core.ledger import Ledger
from gateway.core.orders import cancel
from gateway.core.transaction import Transaction
from gateway.risk.terms import tick_at
from portfolio.account import Account
from portfolio.orders import TrackedOrder

_LONGEST_REST = timedelta(seconds=10)
_CENT = Decimal("0.01")


def price_cap(
    account: Account, settings: AccountSettings, entry: TrackedOrder, instrument: Instrument | None = None
) -> Decimal:
    """The worst price on the broker's tick that is within the margin and, for a buy, an approval and the cash."""
    order, margin = entry.order, settings.market_buy_margin_pct * PERCENT
    if order.short:
        floor = order.price * (ONE - margin)
        tick = _tick(account, order, floor, instrument)
        return max(tick, round_up(floor, tick))
    cap = min(order.price * (ONE + margin), order.max_price or order.price * (ONE + margin))
    if not account.portfolio.accounting.lends:
        cash = order.reserved_cash + max(ZERO, _spare_cash(account, settings))
        # The sum is the same for a price as for a quantity.
        cap = min(cap, max(settings.costs.quantity_within(cash, order.quantity, order.leverage), order.price))
    return round_down(cap, _tick(account, order, cap, instrument))


def has_rested(ledger: Ledger, tracked: TrackedOrder, now: datetime) -> bool:
    """Whether a capped entry is still unfilled, when a market order would long have been."""
    if tracked.price_cap is None or tracked.sent_at is None or tracked.cancel_reason is not None:
        return False
    # One in doubt may not have left yet: a node whose claim failed and landed can send it until it is stale.
    unsent_for = ledger.settings(tracked.account).intent_ttl if tracked.is_in_doubt else timedelta(0)
    if abs(now - (tracked.fills[-1].time if tracked.fills else tracked.sent_at)) < max(_LONGEST_REST, unsent_for):
        return False
    if tracked.fills or tracked.order.time_in_force != "day":
        return True
    # Unless the price has passed the cap, its market is closed, and it waits for the open as a market order would.
    quote = ledger.quotes.get(tracked.order.ticker)
    if quote is None:
        return True
    latest = quote.suspect or quote
    return latest.bid < tracked.price_cap if tracked.order.short else latest.ask > tracked.price_cap


def cancel_resting(tx: Transaction, name: str) -> None:
    for tracked in list(tx.ledger.accounts[name].orders.values()):
        if tracked.price_cap and has_rested(tx.ledger, tracked, tx.now):
            why = f"it did not fill at its price cap of {plain(tracked.price_cap)}; see market_buy_margin_pct"
            cancel(tx, name, tracked.order.id, why)
            tx.end_entry()  # A replay follows a cancel that stands alone.


def _tick(account: Account, order: Order, price: Decimal, instrument: Instrument | None) -> Decimal:
    rules = account.broker.rules.get(order.ticker)
    return tick_at(price, instrument, rules) or min(_CENT, ONE.scaleb(int(order.price.as_tuple().exponent)))


def _spare_cash(account: Account, settings: AccountSettings) -> Decimal:
    """What no order has reserved, less what the broker holds for other capped buys beyond their reservations."""
    spare = account.portfolio.available_cash()
    for it in account.orders.values():
        if it.price_cap:
            most = it.order.quantity * it.price_cap
            needed = account.portfolio.accounting.reserves(most, it.order.leverage)
            spare -= max(ZERO, needed + settings.costs.fee(most) - it.order.reserved_cash)
    return spare
