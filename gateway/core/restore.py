"""Keeps a store that was restored from a backup from repeating what happened after the backup was taken."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from itertools import accumulate
from operator import mul

from msgspec import Struct
from msgspec.structs import replace

from contracts.amounts import ZERO
from contracts.brokers import Holdings, PastOrder
from contracts.controls import RESTORED, Control, Target
from contracts.exits import Exit
from contracts.id_tags import exit_tag, key_tag, tag_in
from contracts.orders import Report
from contracts.problems import Problem
from gateway.core.controls import GATEWAY, set_control
from gateway.core.events import QuestionClosed
from gateway.core.ledger import Ledger
from gateway.core.orders import book
from gateway.core.restore_events import MOST_MISSED, ExitsSpent, OrdersMissed, RecoveryBegan, RecoveryEnded, Restored
from gateway.core.risk_events import StateSet
from gateway.core.transaction import Transaction
from portfolio.account import Account
from portfolio.ratios import new_quantity

# A third of a share has no exact value in decimals.
_NOISE = Decimal("1e-15")
_MAYBE_SENT = Report("unknown", reason="it was unsent in the backup, and may have been sent since")


class Copy(Struct, frozen=True):
    """The evidence that a store is a restored backup."""

    name: str | None
    """Differs with each restore, and stays the same through restarts."""
    last_written: datetime
    is_declared: bool = False
    """An operator says that it was restored just now."""


@contextmanager
def restoring(tx: Transaction, copy: Copy | None) -> Iterator[None]:
    """Begin recovery, once for each copy. It wraps a start-up's policy, which can cancel orders and open accounts."""
    if copy is None or (copy.name == tx.ledger.copy and not copy.is_declared):
        yield
        return
    _doubt_unsent(tx)
    yield
    _halt_all(tx, copy)


def _doubt_unsent(tx: Transaction) -> None:
    """Treat unsent orders as sent, so that they are looked up. A cancel would lose their fills and stops."""
    accounts = [it for it in tx.ledger.accounts.values() if not it.is_paper]
    for tracked in [it for account in accounts for it in account.orders.values() if it.status == "new"]:
        book(tx, book(tx, tracked, Report("sent")), _MAYBE_SENT)


def _halt_all(tx: Transaction, copy: Copy) -> None:
    ledger = tx.ledger
    tx.emit(Restored(copy.name))
    for name in list(ledger.accounts):
        # They may have been answered since.
        for id in list(ledger.accounts[name].questions):
            tx.emit(QuestionClosed(name, id, "expired"))
        target = Target("account", name)
        reason = f"restored from a backup that ends at {copy.last_written:%Y-%m-%dT%H:%M:%SZ}"
        if (held := ledger.controls.get(target.key)) and held.tripped != RESTORED:
            reason += f", when it was {held.state}: {held.reason}"
        halt = Control(target, "halted", GATEWAY, reason, tx.now, RESTORED)
        if ledger.accounts[name].is_paper:
            set_control(tx, halt)
            continue
        # No cancels: what rests at the broker may stay.
        tx.emit(RecoveryBegan(name, copy.last_written))
        tx.emit(StateSet(halt))


def note_missed(tx: Transaction, name: str, orders: Iterable[PastOrder] | None) -> None:
    """Record the gateway's orders that the broker has and the store lacks. None if the broker cannot list them."""
    restore = tx.ledger.accounts[name].broker.restore
    if restore is None or restore.history != "unread":
        return
    known = {it.id for it in restore.missed}
    new = sorted((it for it in orders or () if it.id not in known), key=lambda it: it.id)
    tx.emit(OrdersMissed(name, None if orders is None or len(new) > MOST_MISSED else tuple(new)))


def spend_exits(tx: Transaction, name: str, holdings: Holdings | None = None) -> None:
    """Reduce each exit by what it sold after the backup. Call it before `holdings` become the books."""
    account = tx.ledger.accounts[name]
    if (restore := account.broker.restore) is None or not account.broker.restored:
        return
    if restore.uncounted:
        splits, gone = _splits_since(tx.ledger, restore.since), _missing_from(holdings, account) if holdings else {}
        spent = _sold_by(restore.missed[-restore.uncounted :], account, splits, gone)
        tx.emit(ExitsSpent(name, _with_lost_stop_orders(spent, restore.missed, holdings, account)))
    elif holdings and restore.history != "read":
        # An exit whose order is open at the broker, and is not in the books, is that order's to close.
        tags = {tag_in(id) for id in holdings.open_orders - account.broker.foreign_orders if not account.find(id)}
        taken = {id: it.quantity for id, it in account.exits.items() if exit_tag(id) in tags}
        if spent := _gone_from(holdings, account) | taken:
            tx.emit(ExitsSpent(name, spent))


def end_recovery(tx: Transaction, name: str) -> None:
    """An operator resumes the account, which may then send to its broker again."""
    account = tx.ledger.accounts.get(name)
    if account is None or not account.broker.restored:
        return
    if why := _why_unreconciled(account):
        detail = f"{name} was restored from a backup, and {why}; see GET /v1/accounts/{name}/broker"
        raise Problem("not_reconciled", detail)
    spend_exits(tx, name)
    tx.emit(RecoveryEnded(name))


def refuse_missed_key(ledger: Ledger, name: str, key: str | None) -> None:
    restore = ledger.accounts[name].broker.restore
    if restore and key is not None and (order := restore.by_tag.get(key_tag(name, key))):
        detail = f"this Idempotency-Key placed order {order.id} at the broker, and a restore has lost its decision"
        raise Problem("key_reused", f"{detail}; nothing was sent again. Use a new key for a new response")


def _why_unreconciled(account: Account) -> str | None:
    if doubtful := [id for id, tracked in account.orders.items() if tracked.is_in_doubt]:
        return f"order {doubtful[0]} may have been sent since; wait until it is found, or resolve it"
    if drift := account.broker.drift:
        return f"its books differ from the broker ({drift.differences[0]}); adopt the broker's figures"
    if (restore := account.broker.restore) and not restore.is_compared:
        return "its books have not been compared with the broker yet; try again shortly"
    return None


def _splits_since(ledger: Ledger, since: datetime) -> dict[str, list[Fraction]]:
    """By ticker, the ratios that the books have applied since then, the latest first."""
    tickers = {it.action.ticker or "" for it in ledger.corporate_actions.ended}
    splits_of = ledger.corporate_actions.splits_of
    return {ticker: [it.action.factor for it in splits_of(ticker)[::-1] if it.time > since] for ticker in tickers}


def _in_new_shares(order: PastOrder, splits: list[Fraction]) -> list[PastOrder]:
    """What it may come to, the most first. A broker's record does not say which splits came after it."""
    ratios = sorted(accumulate(splits, mul, initial=Fraction(1)), reverse=True)
    sizes = ((new_quantity(order.quantity, it), new_quantity(order.filled_quantity, it)) for it in ratios)
    return [replace(order, quantity=quantity, filled_quantity=filled) for quantity, filled in sizes]


def _sold_by(
    missed: Iterable[PastOrder], account: Account, splits: dict[str, list[Fraction]], gone: dict[str, Decimal]
) -> dict[str, Decimal]:
    """What each exit sold, by the broker's orders. An untagged sell of just an exit's size counts as its own."""
    spent: dict[str, Decimal] = {}
    tagged, by_precedence = {exit_tag(id): it for id, it in account.exits.items()}, _stops_first(account)

    def left(armed: Exit) -> Decimal:
        return armed.quantity - spent.get(armed.id, ZERO)

    def fits(armed: Exit, order: PastOrder) -> bool:
        rules, spare = account.broker.rules.get(order.ticker), left(armed) - order.quantity
        is_rounded_down = bool(rules and 0 < spare < max(rules.steps.values()))
        return armed.ticker == order.ticker and (abs(spare) < _NOISE or is_rounded_down)

    closing = {(it.ticker, "buy" if it.short else "sell") for it in by_precedence}
    closes = [it for it in missed if (it.ticker, it.side) in closing]
    for listed in sorted(closes, key=lambda it: tag_in(it.id) not in tagged):
        sizes = _in_new_shares(listed, splits.get(listed.ticker, []))
        if tag_in(listed.id) not in tagged:
            # A bot's sell in new shares may have a stop's old size. The missing shares tell which it was in.
            missing = gone.get(listed.ticker, listed.filled_quantity)
            sizes = [min(listed, *sizes, key=lambda it: abs(it.filled_quantity - missing))]
        fitting = (it for it in by_precedence if any(fits(it, size) for size in sizes))
        if (armed := tagged.get(tag_in(listed.id)) or next(fitting, None)) is None:
            continue
        # An exit sells all that it has. If it had changed since, the largest size cannot leave it to sell twice.
        order = next((it for it in sizes if fits(armed, it)), sizes[0])
        sold = order.quantity if order.is_open else min(order.quantity, order.filled_quantity)
        # An exit that sold more than it had has grown since, perhaps by taking in the ticker's other exits.
        for it in (armed, *(it for it in by_precedence if it.ticker == order.ticker)):
            if (part := min(sold, left(it))) > 0:
                spent[it.id] = spent.get(it.id, ZERO) + part
                sold -= part
    return spent


def _with_lost_stop_orders(
    spent: dict[str, Decimal], missed: Iterable[PastOrder], holdings: Holdings | None, account: Account
) -> dict[str, Decimal]:
    """An exit's order that is still open keeps its shares, so the exits must fit into the rest of the position."""
    tags = {exit_tag(id) for id in account.exits}
    room: dict[str, Decimal] = {}
    for order in (it for it in missed if it.is_open and tag_in(it.id) in tags):
        if holdings and (held := holdings.positions.get(order.ticker)):
            room[order.ticker] = room.get(order.ticker, abs(held.quantity)) - (order.quantity - order.filled_quantity)
    spent = spent.copy()
    for armed in (it for it in reversed(account.exits.values()) if it.ticker in room):
        kept = max(ZERO, min(armed.quantity - spent.get(armed.id, ZERO), room[armed.ticker]))
        room[armed.ticker] -= kept
        spent[armed.id] = armed.quantity - kept
    return {id: it for id, it in spent.items() if it}


def _gone_from(holdings: Holdings, account: Account) -> dict[str, Decimal]:
    """What each exit sold, where the broker lists no orders: the missing shares count as the exits'."""
    spent: dict[str, Decimal] = {}
    gone = _missing_from(holdings, account)
    for armed in _stops_first(account):
        if (sold := min(gone.get(armed.ticker, ZERO), armed.quantity)) > 0:
            spent[armed.id] = sold
            gone[armed.ticker] -= sold
    return spent


def _missing_from(holdings: Holdings, account: Account) -> dict[str, Decimal]:
    """By ticker, how much smaller the broker's position is than the books', long or short."""
    books, theirs = account.portfolio.positions, {ticker: it.quantity for ticker, it in holdings.positions.items()}
    gaps = ((ticker, it.quantity, it.quantity - theirs.get(ticker, ZERO)) for ticker, it in books.items())
    return {ticker: gap if held > 0 else -gap for ticker, held, gap in gaps}


def _stops_first(account: Account) -> list[Exit]:
    """Sort exits in the order in which a losing price would reach them."""

    def nearness(armed: Exit) -> Decimal:
        return armed.sign * stop if (stop := armed.nearest_stop) else Decimal("-Infinity")

    return sorted(account.exits.values(), key=nearness, reverse=True)
