"""Keeps the stop orders at a broker in step with an account's exits.

An order is never amended. It is cancelled, and the next is placed once the broker has confirmed that.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from contracts.amounts import plain
from contracts.controls import ORDER_UNKNOWN
from contracts.exits import Exit, StopOrder, Trigger
from contracts.id_tags import exit_tag
from gateway.core.exit_events import StopOrderReached, StopOrderRefused
from gateway.core.ledger import Ledger
from gateway.core.orders import cancel
from gateway.core.pipeline import record
from gateway.core.records import Labels, exit_response
from gateway.core.send_order import SHARES_HELD, UNFILLED
from gateway.core.transaction import Transaction
from gateway.risk import AccountSnapshot
from gateway.risk.limits.market import is_closed
from gateway.risk.stop_orders import room_for_stop_orders, stop_orders_on
from portfolio.account import Account

# A broker triggers on trades and the gateway on quotes, so either may be first.
_BROKERS_TURN = timedelta(seconds=10)
_PAUSES = tuple(timedelta(seconds=it) for it in (5, 15, 60, 300))
# Exits that keep failing, as when there are more than the broker takes, share one try in this time.
_KEEPS_FAILING_AFTER, _SHARED_PAUSE = 3, timedelta(minutes=1)
_MOST_UNSENT = 20
# A broker may leave the old prices on an order, which a split then triggers. This covers a long weekend's outage.
_BEFORE_A_SPLIT = timedelta(days=4)


class Changes(Struct, frozen=True):
    to_cancel: list[str]
    to_place: list[tuple[Exit, StopOrder]]

    def __bool__(self) -> bool:
        return bool(self.to_cancel or self.to_place)


def changes_due(ledger: Ledger, name: str, now: datetime) -> Changes:
    account, changes = ledger.accounts[name], Changes([], [])
    resting = account.orders.of("stop")
    if account.broker.restored or not (resting or ledger.settings(name).exits_at == "broker"):
        return changes
    snapshot = AccountSnapshot(ledger, name, now)
    wanted = {armed.id: order for armed, order in _wanted(ledger, snapshot)}
    taken: dict[str, Decimal] = defaultdict(Decimal)
    for it in resting:
        taken[it.order.ticker] += it.unfilled
        if wanted.pop(it.exit_id or "", None) != it.stop_order and it.cancel_reason is None:
            changes.to_cancel.append(it.order.id)
    room = _MOST_UNSENT - sum(it.status == "new" for it in resting)
    for armed in _to_try(account, wanted, now):
        order = wanted[armed.id]
        fits = taken[armed.ticker] + order.quantity <= room_for_stop_orders(armed.ticker, armed.short, snapshot)
        if fits and len(changes.to_place) < room:
            taken[armed.ticker] += order.quantity
            changes.to_place.append((armed, order))
    return changes


def sync_stop_orders(tx: Transaction, name: str) -> None:
    cancel_outdated(tx, name)
    for armed, order in changes_due(tx.ledger, name, tx.now).to_place:
        begun = tx.begin_decision(name, Labels(armed.bot), exit_tag(armed.id))
        context = replace(begun, exit_id=armed.id, stop_order=order)
        why = f"the stop_loss of order {armed.id} is to rest at the broker, at {plain(order.stop_price)}"
        why += f", with its take_profit at {plain(order.target_price)}" if order.target_price else ""
        _, decision = record(tx, context, armed, exit_response(armed, order.quantity, why))
        if code := decision.verdicts[0].code:
            tx.emit(StopOrderRefused(name, armed.id, code))


def cancel_outdated(tx: Transaction, name: str) -> None:
    for order_id in changes_due(tx.ledger, name, tx.now).to_cancel:
        tx.end_entry()
        cancel(tx, name, order_id, "its exit, or the position behind it, changed")
        tx.end_entry()  # A replay follows a cancel that stands alone.


def is_brokers_turn(tx: Transaction, name: str, armed: Exit, trigger: Trigger | None) -> bool:
    """Whether a level that was reached is left to the broker for now. Its stop may fail, as a stop-limit in a gap."""
    state, tracked = armed.stop_order, tx.ledger.accounts[name].stop_order_of(armed)
    if state is None or tracked is None:
        return False
    is_brokers = trigger is not None and tracked.holds(trigger)
    is_early = is_brokers and not _should_have_triggered(tx, name, armed, trigger)
    if state.reached_at is None:
        if is_brokers and not is_early:
            tx.emit(StopOrderReached(name, armed.id))
        return is_brokers
    if abs(tx.now - state.reached_at) < _BROKERS_TURN:
        return is_brokers
    if trigger is None or is_early:
        tx.emit(StopOrderReached(name, armed.id, is_over=True))
    return is_early


def _should_have_triggered(tx: Transaction, name: str, armed: Exit, trigger: Trigger | None) -> bool:
    """Not while its market is shut, and not while a wide quote leaves room for trades on the safe side of the stop."""
    rules, quote = tx.ledger.accounts[name].broker.rules.get(armed.ticker), tx.ledger.quotes.get(armed.ticker)
    if rules and rules.stop_hours and not rules.stop_hours.include(tx.now):
        return False
    if quote and quote.wide and armed.trigger(quote.bid if armed.short else quote.ask) != trigger:
        return False
    return not is_closed(tx.ledger.policy, name, armed.ticker, tx.now)


def _wanted(ledger: Ledger, snapshot: AccountSnapshot) -> Iterator[tuple[Exit, StopOrder]]:
    for ticker in dict.fromkeys(it.ticker for it in snapshot.exits.values()):
        if (split_at := ledger.corporate_actions.next_split(ticker)) and split_at - snapshot.now < _BEFORE_A_SPLIT:
            continue
        yield from (it for it in stop_orders_on(ticker, snapshot) if not _is_about_to_sell(it[0]))


def _is_about_to_sell(armed: Exit) -> bool:
    """Whether the gateway waits for a cancel so as to sell it, or has sold a part and goes on to the next."""
    is_between_parts = bool(armed.attempts and armed.sold) and armed.held_by in (None, UNFILLED)
    return is_between_parts or armed.held_by in (SHARES_HELD, ORDER_UNKNOWN)


def _to_try(account: Account, wanted: Iterable[str], now: datetime) -> list[Exit]:
    """Those whose pause is over. Of those that keep failing, at most the one that has waited longest."""
    waited = {
        id: abs(now - state.failed_at)
        for id, it in account.exits.items()
        if (state := it.stop_order) and state.failed_at and state.failures >= _KEEPS_FAILING_AFTER
    }
    due = [account.exits[id] for id in wanted if not _is_pausing(account.exits[id], now)]
    tries = (account.stop_order_of(account.exits[id]) for id in waited)
    is_trying = any(it and it.status in ("new", "sent") for it in tries)
    may_retry = not is_trying and all(it >= _SHARED_PAUSE for it in waited.values())
    retries = sorted((it for it in due if may_retry and it.id in waited), key=lambda it: waited[it.id])
    return [it for it in due if it.id not in waited] + retries[-1:]


def _is_pausing(armed: Exit, now: datetime) -> bool:
    state = armed.stop_order
    return bool(state and state.failed_at and abs(now - state.failed_at) < _PAUSES[: state.failures][-1])
