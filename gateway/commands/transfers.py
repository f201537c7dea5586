"""Changes to the books that are neither a gain nor a loss."""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal

from msgspec.structs import replace

from contracts.amounts import exactly, plain, trimmed
from gateway.commands.breakers import latest_equity, watch
from gateway.ledger.draft import Draft
from gateway.ledger.risk_events import CashMoved, Marked
from gateway.problems import Problem


@exactly
def move_cash(draft: Draft, name: str, amount: Decimal, by: str, reason: str) -> None:
    """A deposit, or a withdrawal when negative."""
    draft.ledger.settings(name)
    if amount < 0 and -amount > (available := draft.ledger.accounts[name].portfolio.available_cash()):
        raise Problem("insufficient_cash", f"only {plain(available)} is available to withdraw")
    with apart_from_pnl(draft, name):
        draft.emit(CashMoved(name, amount, by, reason))


@contextmanager
def apart_from_pnl(draft: Draft, name: str, *, counting_losses: bool = False) -> Iterator[None]:
    """Moves the marks with whatever is done to the books inside, so that it is neither a gain nor a loss."""
    watch(draft, name)
    account = draft.ledger.accounts[name]
    is_opening = not (account.is_paper or account.broker.opened)
    before = latest_equity(draft, name)
    yield
    if (marks := draft.ledger.accounts[name].marks) is None:
        return
    if is_opening:
        # They were taken from empty books, against which nothing is ever a loss.
        draft.emit(Marked(name, None))
        watch(draft, name)
        return
    amount = latest_equity(draft, name) - before
    if counting_losses and amount < 0:
        return
    day_start, peak = (_moved(mark, before, amount) for mark in (marks.day_start, marks.peak))
    draft.emit(Marked(name, replace(marks, day_start=day_start, peak=peak)))


def _moved(mark: Decimal, equity: Decimal, amount: Decimal) -> Decimal:
    """In proportion, which keeps the percentage lost as it was."""
    if equity <= 0 or mark == equity:
        return mark + amount
    return trimmed(mark * (equity + amount) / equity)
