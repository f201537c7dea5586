"""Squares a broker's positions with corporate actions, which it applies at an hour of its own."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec.structs import replace

from contracts.amounts import ONE, ZERO, trimmed
from contracts.brokers import Holding, Holdings
from gateway.core.breakers import check_breakers
from gateway.core.broker_events import Adopted, SplitsFollowed
from gateway.core.controls import GATEWAY
from gateway.core.corporate_actions import is_blocked
from gateway.core.ledger import Ledger
from gateway.core.transaction import Transaction
from portfolio import Position
from portfolio.account import Account
from portfolio.broker_state import Difference
from portfolio.orders import TrackedOrder
from portfolio.ratios import VISIBLE, is_nearer_split, move_factor, new_quantity

# After this, a broker that has yet to follow is drift, which an operator can adopt.
_LONGEST_LAG = timedelta(hours=36)
_ROUNDED_WITHIN = timedelta(days=7)
_NOISE = Decimal("1e-6")
_ROUNDED_PRICE = Decimal("0.005")


def out_of_step(ledger: Ledger, name: str, holdings: Holdings) -> dict[str, datetime]:
    """The positions that only one side has split yet, each with the time of that split."""
    register, followed, found = ledger.corporate_actions, ledger.accounts[name].broker.splits_followed, {}
    for ticker, position in ledger.accounts[name].portfolio.positions.items():
        if (holding := holdings.positions.get(ticker)) and holding.quantity != position.quantity:
            last = (it for it in register.splits_of(ticker)[-1:] if it.action.id != followed.get(ticker))
            behind = [(it, holding.quantity, position.quantity) for it in last]
            ahead = [(it, position.quantity, holding.quantity) for it in register.splits_of(ticker, "pending")[:1]]
            for split, old, new in behind + ahead:
                if abs(new_quantity(old, split.action.factor) - new) < _NOISE:
                    found[ticker] = split.when
    return found


def unposted_splits(ledger: Ledger, name: str, holdings: Holdings, now: datetime) -> list[str]:
    """The positions whose average price at the broker has moved as at a split, where no known split says why."""
    known = {ticker for ticker, when in out_of_step(ledger, name, holdings).items() if when - now < _LONGEST_LAG}
    held = ledger.accounts[name].portfolio.positions.items()
    return [it for it, ours in held if it not in known and _is_repriced(ours, holdings.positions.get(it))]


def _is_repriced(ours: Position, theirs: Holding | None) -> bool:
    """A purchase pays for the shares that it adds, and a split does not."""
    if not (theirs and theirs.avg_price and ours.avg_price) or theirs.quantity * ours.quantity <= 0:
        return False
    factor = move_factor(ours.avg_price, theirs.avg_price)
    if theirs.quantity == ours.quantity:
        # A broker that sells the oldest lot first has an average of its own. Only a whole ratio points to a split.
        return round(factor) > 1 and abs(factor / round(factor) - 1) < _ROUNDED_PRICE
    added, paid = abs(theirs.quantity) - abs(ours.quantity), abs(theirs.quantity) * theirs.avg_price - abs(ours.cost)
    is_purchase = added > 0 and paid > added * theirs.avg_price / 2
    return factor >= VISIBLE and not is_purchase


def awaited_splits(ledger: Ledger, name: str, now: datetime) -> dict[str, str]:
    """By held ticker, the id of a recent split that the broker has not been seen to follow."""
    account, splits_of = ledger.accounts[name], ledger.corporate_actions.splits_of
    last = ((ticker, it) for ticker in account.portfolio.positions for it in splits_of(ticker)[-1:])
    recent = ((ticker, it.action.id) for ticker, it in last if abs(now - it.when) < _LONGEST_LAG)
    return {ticker: id for ticker, id in recent if account.broker.splits_followed.get(ticker) != id}


def may_open_in_old_shares(account: Account, holdings: Holdings) -> set[str]:
    """The tickers that the books do not hold, and that a late report of an order from before a split could open."""
    old = filter(None, map(account.find, account.split_orders))
    tickers = {it.order.ticker for it in old if it.is_working or it.order.ticker in holdings.positions}
    return {it for it in tickers if it not in account.portfolio.positions}


def has_old_price(ledger: Ledger, name: str, holdings: Holdings, ticker: str) -> bool:
    """Whether the broker's average price is more like that of the shares before the last split."""
    ours, theirs = ledger.accounts[name].portfolio.positions[ticker].avg_price, holdings.positions.get(ticker)
    ratio = ledger.corporate_actions.splits_of(ticker)[-1].action.factor
    return bool(ours and theirs and theirs.avg_price and is_nearer_split(theirs.avg_price, ours, ratio))


def fits_a_lag(ledger: Ledger, it: Difference, orders: Iterable[TrackedOrder]) -> bool:
    """Whether a broker that has yet to split could hold this much, if `orders` have filled more than is known."""
    gap = it.broker - new_quantity(it.books, 1 / ledger.corporate_actions.splits_of(it.name)[-1].action.factor)
    side = "buy" if gap > 0 else "sell"
    room = sum(each.unfilled for each in orders if (each.order.ticker, each.order.side) == (it.name, side))
    return abs(gap) <= room + _NOISE


def note_followed(tx: Transaction, name: str, ids: dict[str, str]) -> None:
    tx.emit(SplitsFollowed(name, ids))


def in_books_shares(ledger: Ledger, name: str, holdings: Holdings, now: datetime) -> Holdings:
    """`holdings` as if the broker split when the books do, so that its delay is neither drift nor adopted."""
    books, positions = ledger.accounts[name].portfolio, holdings.positions.copy()
    for ticker, when in out_of_step(ledger, name, holdings).items():
        if abs(now - when) < _LONGEST_LAG:
            it, quantity = positions[ticker], books.quantity(ticker)
            positions[ticker] = Holding(quantity, it.avg_price and trimmed(it.avg_price * it.quantity / quantity))
    return replace(holdings, positions=positions)


def rounded_by_splits(ledger: Ledger, name: str, holdings: Holdings, now: datetime) -> dict[str, Decimal]:
    """The broker's quantities, where all that differs is how it rounded the part of a share that a split left."""
    account, found = ledger.accounts[name], {}
    busy = {it.order.ticker for it in account.orders.values() if it.sent_at}
    busy.update(out_of_step(ledger, name, holdings))
    for ticker, position in account.portfolio.positions.items():
        splits, trades = ledger.corporate_actions.splits_of(ticker), account.history.get(ticker, ())
        if splits and now - splits[-1].time < _ROUNDED_WITHIN and position.quantity % ONE and ticker not in busy:
            theirs = holdings.positions.get(ticker, Holding(ZERO)).quantity
            is_untraded = not trades or trades[-1].last < splits[-1].time
            if is_untraded and ZERO < abs(theirs - position.quantity) < (_NOISE if theirs % ONE else ONE):
                found[ticker] = theirs
    return {} if account.broker.restored else found


def take_rounding(tx: Transaction, name: str, holdings: Holdings) -> None:
    """The part that goes is a loss, which the cash in lieu makes up when the broker lists it."""
    if not (rounded := rounded_by_splits(tx.ledger, name, holdings, tx.now)):
        return
    books, broker = tx.ledger.accounts[name].portfolio, tx.ledger.accounts[name].broker
    positions = books.positions | {it: replace(books.positions[it], quantity=new) for it, new in rounded.items()}
    why = f"the broker rounded {', '.join(rounded)} at a split"
    kept = {ticker: it for ticker, it in positions.items() if it.quantity}
    tx.emit(Adopted(name, books.cash, kept, broker.foreign_orders, GATEWAY, why, broker.read_at))
    check_breakers(tx, name)


def explained_by_blocks(ledger: Ledger, name: str, found: tuple[Difference, ...]) -> tuple[str, ...]:
    """The differences in a blocked ticker, and the shares and cash that have arrived in return for it."""
    blocked = {it for it in ledger.accounts[name].portfolio.positions if is_blocked(ledger, it)}
    actions = (it.action for it in ledger.corporate_actions.ended if it.blocked and it.action.ticker in blocked)
    successors = {it.new_ticker for it in actions}

    def is_explained(it: Difference) -> bool:
        if it.kind == "cash":
            return bool(blocked) and it.broker > it.books
        has_grown = abs(it.broker) > abs(it.books)
        return it.kind == "position" and (is_blocked(ledger, it.name) or (it.name in successors and has_grown))

    return tuple(it.name for it in found if is_explained(it))
