"""Fires protective exits in a what-if. One that is about to fire for real waits for that recorded decision."""

from msgspec.structs import replace

from contracts.exits import Exit
from contracts.market import Quote
from contracts.orders import Report
from gateway.config import Policy
from gateway.core.exit_events import ExitAdded, ExitMoved, PeaksRaised
from gateway.core.exits import cancel_blocking_orders, consider, obstacle_to, trigger_of
from gateway.core.ledger import Ledger
from gateway.core.levels import raise_peaks
from gateway.core.orders import book, match
from gateway.core.strategy_events import StrategySet
from gateway.core.transaction import Transaction

_BLOCKING_LIMITS = ("restricted", "trading_hours", "max_quote_age", "rules", "shadow")


def follow_levels(tx: Transaction, real: Ledger, event: PeaksRaised | ExitAdded | ExitMoved) -> None:
    """Levels that were set for a long mean nothing for a short, and would close it at once."""
    ours, name = tx.ledger, event.account
    if isinstance(event, PeaksRaised):
        tx.emit(
            replace(event, bids={it: at for it, at in event.bids.items() if not _is_opposite(ours, real, name, it)})
        )
        return
    subject = event if isinstance(event, ExitAdded) else ours.accounts[name].exits.get(event.id)
    if subject and not _is_opposite(ours, real, name, subject.ticker):
        tx.emit(event)


def follow_strategy(tx: Transaction, real: Ledger, event: StrategySet) -> None:
    """So that its close takes its stop along. It keeps its shares here, unless the event hands some over."""
    record = event.record
    ours, before = (it.accounts[event.account].strategies.get(record.id) for it in (tx.ledger, real))
    if ours and before and before.held == record.held:
        record = replace(record, held=ours.held)
    tx.emit(replace(event, record=record))


def raise_unmatched_peaks(tx: Transaction, real: Ledger, name: str, quotes: dict[str, Quote]) -> None:
    """The journal has the peaks of real trailing stops only. Any other follows the recorded quotes."""
    trailing = {it.ticker for it in real.accounts[name].exits.values() if it.peak}
    trailing = {it for it in trailing if not _is_opposite(tx.ledger, real, name, it)}
    raise_peaks(tx, name, {ticker: quote for ticker, quote in quotes.items() if ticker not in trailing})


def fire_unmatched_exits(tx: Transaction, real: Ledger, name: str, quotes: dict[str, Quote]) -> int:
    """Fires the exits that no real one matches, and returns how many. No broker saw them, so they fill on paper."""
    ledger, fired = tx.ledger, 0
    for exit_id in list(ledger.accounts[name].exits):
        armed = ledger.accounts[name].exits.get(exit_id)
        if armed is None or (quote := quotes.get(armed.ticker)) is None or not armed.trigger_at(quote):
            continue
        if not _fires_for_real(real, ledger, name, armed, quote) and consider(tx, name, armed):
            fired += 1
            if (after := ledger.accounts[name].exits.get(exit_id)) and after.order_id:
                match(tx, ledger.accounts[name].orders[after.order_id], quote)
    return fired


def prepare_exit(tx: Transaction, name: str, exit_id: str) -> bool:
    """Whether this ledger's exit is due too. If it can sell, the orders in its way are cancelled."""
    armed = tx.ledger.accounts[name].exits.get(exit_id)
    if armed is None or (trigger := trigger_of(tx, name, armed)) is None:
        return False
    if obstacle_to(tx, name, armed) is None:
        cancel_blocking_orders(tx, name, armed, trigger)
    return True


def has_same_exit(ours: Ledger, real: Ledger, name: str, exit_id: str | None) -> bool:
    """Whether the real exit's stop order would serve this ledger's too."""
    exits = (ledger.accounts[name].exits.get(exit_id or "") for ledger in (ours, real))
    one, other = (it and (it.quantity, it.stop_loss, it.take_profit, it.order_id) for it in exits)
    return one == other


def drop_unmatched_stop_orders(tx: Transaction, real: Ledger, name: str) -> None:
    """No broker would confirm their cancels. Their exits go on as ones that the gateway holds."""
    for tracked in [it for it in tx.ledger.accounts[name].orders.values() if it.order.stop_price]:
        if not has_same_exit(tx.ledger, real, name, tracked.exit_id):
            book(tx, tracked, Report("cancelled", reason="its exit differs from the real one"))


def _is_opposite(ours: Ledger, real: Ledger, name: str, ticker: str) -> bool:
    return ours.accounts[name].portfolio.quantity(ticker) * real.accounts[name].portfolio.quantity(ticker) < 0


def _fires_for_real(real: Ledger, ours: Ledger, name: str, armed: Exit, quote: Quote) -> bool:
    real_exit = real.accounts[name].exits.get(armed.id)
    if real_exit is None or real_exit.order_id or real_exit.trigger_at(quote) is None:
        return False
    return real_exit.held_by is None or _blocking_settings(real.policy, name, armed.ticker) == _blocking_settings(
        ours.policy, name, armed.ticker
    )


def _blocking_settings(policy: Policy, name: str, ticker: str) -> tuple[object, ...]:
    """The settings of a policy that can block an exit."""
    if name not in policy.accounts:
        return ()
    limits = policy.account_limits[name].of(ticker)
    return policy.instrument(ticker), *(getattr(limits, key) for key in _BLOCKING_LIMITS)
