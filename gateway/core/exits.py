"""Fires protective exits, through the same admission as any other close."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from msgspec.structs import replace

from contracts.amounts import ZERO, plain
from contracts.controls import ORDER_UNKNOWN
from contracts.exits import Exit, Trigger
from contracts.id_tags import exit_tag
from contracts.market import Quote
from contracts.problems import Problem
from gateway.core.breakers import check_breakers
from gateway.core.controls import GATEWAY
from gateway.core.exit_events import ExitHeld, ExitReached, ExitRemoved
from gateway.core.orders import cancel_all
from gateway.core.pipeline import judge, record
from gateway.core.records import Context, Labels, exit_response
from gateway.core.send_order import SHARES_HELD, UNFILLED, is_opposed, opposing_entries, stop_orders_in_the_way
from gateway.core.stop_orders import is_brokers_turn
from gateway.core.transaction import Transaction
from gateway.risk import AccountSnapshot
from gateway.risk.halts import halt_on_exit
from gateway.risk.market import Market
from gateway.risk.sizing import next_close
from portfolio.account import Account
from portfolio.orders import TrackedOrder

# After each sell that ends short: time for a late fill to show, and no flood at a broker that keeps refusing.
_PAUSES = tuple(timedelta(seconds=it) for it in (5, 10, 20, 40, 60))
_WIDE = "wide_spread"
# A sell that has not filled by then counts as held up.
_PATIENCE = timedelta(seconds=3)


def fire_exits(tx: Transaction) -> None:
    """Close each exit whose level is reached. The order and the exit's link to it commit together."""
    for name in tx.ledger.policy.accounts:
        _consider_each(tx, name, tx.ledger.accounts[name].exits.affected_by(tx.ledger.quotes))


def fire_exits_on(tx: Transaction, name: str, quotes: Mapping[str, Quote]) -> None:
    """After quotes. An exit on another ticker has seen its latest, and the upkeep retries one that is held up."""
    _consider_each(tx, name, tx.ledger.accounts[name].exits.affected_by(quotes, quotes))


def _consider_each(tx: Transaction, name: str, exits: list[Exit]) -> None:
    for it in exits:
        # One that fires can end or shrink another.
        if (armed := tx.ledger.accounts[name].exits.get(it.id)) and consider(tx, name, armed):
            check_breakers(tx, name)


def hold_if_outdated(tx: Transaction, outdated: dict[str, Quote]) -> None:
    """Record why an exit cannot sell when only an outdated quote reaches it, as after a feed's clock steps back."""
    for name in tx.ledger.policy.accounts:
        for armed in tx.ledger.accounts[name].exits.on_any(outdated):
            if armed.trigger_at(outdated[armed.ticker]) and not (armed.order_id or armed.held_by):
                _hold(tx, name, armed, obstacle_to(tx, name, armed))


def remove_exit(tx: Transaction, name: str, exit_id: str, by: str) -> Exit:
    tx.ledger.settings(name)
    if (armed := tx.ledger.accounts[name].exits.get(exit_id)) is None:
        raise Problem("not_found", "there is no such exit; it may have fired, or its buy may not have filled yet")
    tx.emit(ExitRemoved(name, exit_id, by))
    return armed


def trigger_of(tx: Transaction, name: str, armed: Exit) -> Trigger | None:
    """The level that the latest quote has reached, unless the exit is selling already."""
    quote = tx.ledger.quotes.get(armed.ticker) or Market(tx.ledger, name).quote(armed.ticker)
    return armed.trigger_at(quote) if quote and armed.order_id is None else None


def consider(tx: Transaction, name: str, armed: Exit) -> bool:
    """Fire an exit, or record a change in what holds it up. True when it fired."""
    if armed.order_id:
        _hold(tx, name, armed, _delay_of(tx.ledger.accounts[name], armed.order_id, tx.now) or armed.held_by)
        return False
    quote, trigger = tx.ledger.quotes.get(armed.ticker), trigger_of(tx, name, armed)
    if armed.stop_order and is_brokers_turn(tx, name, armed, trigger):
        return False
    wide = _WIDE if quote and quote.wide and armed.doubts(quote) and not _broker_holds_stop(tx, name, armed) else None
    is_reached_if_believed = quote and quote.suspect and armed.trigger_at(quote.suspect)
    if not (trigger or wide or armed.held_by or armed.attempts or is_reached_if_believed):
        return False
    if armed.held_by == "halted" and _is_still_halted(tx, name, armed):
        return False
    obstacle = obstacle_to(tx, name, armed) or wide
    if obstacle == "order_too_small" and armed.sold:
        tx.emit(ExitRemoved(name, armed.id, GATEWAY))  # Its sell left only what the market cannot trade.
    elif obstacle or _is_pausing(tx.ledger.accounts[name], armed, tx.now):
        # Even once the price is back, or one that wavers round the level would write an entry at every quote.
        _hold(tx, name, armed, obstacle or UNFILLED)
    elif trigger is None:
        tx.emit(ExitHeld(name, armed.id, None))
    else:
        return _fire(tx, name, armed, trigger)
    return False


def obstacle_to(tx: Transaction, name: str, armed: Exit) -> str | None:
    """The code that would reject an exit's sell even after resting sells were cancelled. It changes nothing."""
    if tx.ledger.accounts[name].broker.restored:
        return "restored"
    blocking = _blocking_closes(tx.ledger.accounts[name], armed)
    ledger = tx.ledger.fork() if blocking else tx.ledger
    for order_id in blocking:
        ledger.edit(name).portfolio.release(order_id)
    context = Context("", tx.now, name, ledger.revision, Labels(armed.bot), {}, exit_id=armed.id)
    return judge(ledger, context, armed).admission.verdicts[0].code


def cancel_blocking_orders(tx: Transaction, name: str, armed: Exit, trigger: Trigger) -> None:
    """Cancel its stop order, the rest of its entry, the resting closes in its way, and opposing entries."""
    account, market = tx.ledger.accounts[name], Market(tx.ledger, name)
    wanted = [account.stop_order_of(armed), *map(account.orders.get, (armed.id, *_blocking_closes(account, armed)))]
    wanted += (it for it in account.replacements_of(armed.id) if it.order.opens)
    wanted += opposing_entries(account, armed.ticker)
    doomed = {it.order.id for it in wanted if it and it.cancel_reason is None}
    if doomed or not _awaits_cancels(account, armed):
        market.quote(armed.ticker)
        tx.emit(ExitReached(name, armed.id, trigger, market.seen))
        orders = (it for it in account.orders.on(armed.ticker) if it.order.id in doomed) if doomed else ()
        cancel_all(tx, name, orders, f"the {trigger} of order {armed.id} was reached")


def _awaits_cancels(account: Account, armed: Exit) -> bool:
    is_short_of_shares = account.portfolio.free_quantity(armed.ticker, armed.short) < armed.quantity
    return is_short_of_shares or account.stop_order_of(armed) is not None


def _blocking_closes(account: Account, armed: Exit) -> list[str]:
    """The fewest limit orders to cancel to free an exit's quantity, the least likely to fill first."""
    books, found = account.portfolio, []
    if (missing := armed.quantity - books.free_quantity(armed.ticker, armed.short)) <= 0:
        return []
    closes = account.orders.of("close", armed.ticker)
    for tracked in sorted(closes, key=lambda it: (it.cancel_reason is None, -armed.sign * it.order.price)):
        if missing > 0 and _is_limit_close(tracked):
            found.append(tracked.order.id)
            missing -= account.portfolio.outstanding(tracked.order.id)
    # A limit order that waits to replace one of them would take the same quantity.
    return found + [it.order.id for id in found for it in account.replacements_of(id) if _is_limit_close(it)]


def _is_limit_close(tracked: TrackedOrder) -> bool:
    return not (tracked.order.opens or tracked.order.stop_price) and tracked.order.limit_price is not None


def _fire(tx: Transaction, name: str, armed: Exit, trigger: Trigger) -> bool:
    cancel_blocking_orders(tx, name, armed, trigger)
    account = tx.ledger.accounts[name]
    if _awaits_cancels(account, armed):
        is_in_doubt = (resting := account.stop_order_of(armed)) and resting.status == "unknown"
        _hold(tx, name, armed, ORDER_UNKNOWN if is_in_doubt else SHARES_HELD)
        return False
    # Through a retry it still counts as held up, so that the alert lasts as long as the trouble.
    _hold(tx, name, armed, UNFILLED if _has_failed(account, armed) else None)
    context = replace(tx.begin_decision(name, Labels(armed.bot), exit_tag(armed.id)), exit_id=armed.id)
    quantity = next_close(armed, AccountSnapshot(tx.ledger, name, tx.now))
    why = f"the {trigger} of order {armed.id} was reached, at {plain(armed.level(trigger) or ZERO)}"
    record(tx, context, armed, exit_response(armed, quantity, why))
    return True


def _is_still_halted(tx: Transaction, name: str, armed: Exit) -> bool:
    """Admission would say the same, and under a halt on everything thousands of exits may ask it at each quote."""
    is_restored = tx.ledger.accounts[name].broker.restored
    return not is_restored and halt_on_exit(tx.ledger.controls, name, armed) is not None


def _broker_holds_stop(tx: Transaction, name: str, armed: Exit) -> bool:
    resting = tx.ledger.accounts[name].stop_order_of(armed)
    return resting is not None and resting.holds("stop_loss")


def _delay_of(account: Account, sell_id: str, now: datetime) -> str | None:
    """Why an exit's working sell has not done its job, once that is in doubt or overdue."""
    sell = account.orders.get(sell_id)
    if sell is None or (sell.status != "unknown" and abs(now - sell.placed_at) < _PATIENCE):
        return None
    if sell.status != "new":
        return ORDER_UNKNOWN if sell.is_in_doubt else UNFILLED
    if account.broker.restored:
        return "restored"
    if stop_orders_in_the_way(account, sell.order):
        return SHARES_HELD
    return "opposing_order" if is_opposed(account, sell.order.ticker, now) else "order_not_sent"


def _is_pausing(account: Account, armed: Exit, now: datetime) -> bool:
    return _has_failed(account, armed) and abs(now - (armed.failed_at or now)) < _PAUSES[: armed.attempts][-1]


def _has_failed(account: Account, armed: Exit) -> bool:
    """Whether its last close ended short. One that filled was a part of a large exit, or left a remainder."""
    last = (it for it in reversed(account.closed.values()) if it.exit_id == armed.id and it.is_exit_close)
    return armed.attempts > 0 and next((it.status for it in last), None) != "filled"


def _hold(tx: Transaction, name: str, armed: Exit, code: str | None) -> None:
    if code != armed.held_by:
        tx.emit(ExitHeld(name, armed.id, code))
