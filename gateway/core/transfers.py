"""Changes to the books that are neither a gain nor a loss."""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal

from contracts.amounts import ZERO, plain
from contracts.problems import Problem
from gateway.core.breakers import check_breakers, latest_equity
from gateway.core.controls import GATEWAY
from gateway.core.risk_events import CashMoved, Marked
from gateway.core.transaction import Transaction, Transfer, Worth
from gateway.risk.market import Market
from portfolio.marks import after_transfer

_LISTED = "listed by the broker"


def move_cash(tx: Transaction, name: str, amount: Decimal, by: str, reason: str, key: str | None = None) -> bool:
    """A deposit, or a withdrawal when negative. False for a repeat of `key`, or of one that the broker has listed."""
    tx.ledger.settings(name)
    if key is not None and (first := tx.ledger.accounts[name].transfers.get(key)):
        if first == (amount, reason):
            return False
        detail = f"this Idempotency-Key was used for a transfer of {plain(first[0])}, with another amount or reason"
        raise Problem("key_reused", f"{detail}; use a new key for a new transfer")
    account = tx.ledger.accounts[name]
    if any(account.transfers.get(id) == (amount, _LISTED) for id in account.broker.payments):
        return False
    if amount < 0 and -amount > (available := _withdrawable(tx, name)):
        raise Problem("insufficient_cash", f"only {plain(available)} is available to withdraw")
    with apart_from_pnl(tx, name):
        tx.emit(CashMoved(name, amount, by, reason, key))
    return True


def book_listed(tx: Transaction, name: str, id: str, amount: Decimal) -> None:
    """A transfer that the broker has made, which is a fact whatever the books have available."""
    with apart_from_pnl(tx, name):
        tx.emit(CashMoved(name, amount, GATEWAY, _LISTED, id))


def _withdrawable(tx: Transaction, name: str) -> Decimal:
    """A short holds cash at its cost, so on a margin account what it has lost since must stay too."""
    books, market = tx.ledger.accounts[name].portfolio, Market(tx.ledger, name)
    if not books.accounting.lends:
        return books.available_cash()
    shorts = ((it, market.quote(ticker)) for ticker, it in books.positions.items() if it.quantity < ZERO)
    lost = sum(max(ZERO, it.cost - it.value(quote)) for it, quote in shorts)
    return max(ZERO, books.available_cash() - 2 * lost)


@contextmanager
def apart_from_pnl(
    tx: Transaction, name: str, *, counting_losses: bool = False, deposited: Decimal = ZERO
) -> Iterator[None]:
    """Moves the marks with whatever is done to the books inside, so that it is neither a gain nor a loss.

    With `counting_losses`, a fall in equity is a loss, and what is known to have been `deposited` makes up for none.
    """
    check_breakers(tx, name)
    account = tx.ledger.accounts[name]
    is_opening = not (account.is_paper or account.broker.opened)
    before, was = latest_equity(tx, name), _worth(tx, name)
    yield
    amount, now = latest_equity(tx, name) - before, _worth(tx, name)
    is_loss = counting_losses and amount < deposited
    if is_loss:
        was = Worth(None if now.equity is None else now.equity - deposited, was.net_deposits)
    tx.transfers.append(Transfer(name, tx.now, was, now))
    if (marks := tx.ledger.accounts[name].marks) is None:
        return
    if is_opening:
        # They were taken from empty books, against which nothing is ever a loss.
        tx.emit(Marked(name, None))
        check_breakers(tx, name)
        return
    if is_loss:
        if deposited:
            tx.emit(Marked(name, after_transfer(marks, before + amount - deposited, deposited)))
        return
    tx.emit(Marked(name, after_transfer(marks, before, amount)))


def _worth(tx: Transaction, name: str) -> Worth:
    books = tx.ledger.accounts[name].portfolio
    return Worth(Market(tx.ledger, name).equity(books), books.deposits)
