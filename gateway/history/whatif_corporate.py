"""Gives a what-if the real corporate actions and income, on the shares that it holds itself."""

from msgspec.structs import replace

from contracts.amounts import trimmed
from gateway.core.corporate_events import ActionRecorded, IncomeBooked
from gateway.core.income import pay_dividend
from gateway.core.ledger import Ledger
from gateway.core.splits import split_account
from gateway.core.transaction import Transaction
from portfolio.income import due_for

_FOR_AN_ACCOUNT = {"split": split_account, "dividend": pay_dividend}


def follow_action(tx: Transaction, event: ActionRecorded, names: list[str]) -> None:
    tx.emit(event)
    record = event.record
    if record.status == "applied" and not record.blocked and (apply := _FOR_AN_ACCOUNT.get(record.action.type)):
        for name in names:
            apply(tx, name, record)


def follow_income(tx: Transaction, real: Ledger, event: IncomeBooked) -> None:
    """A dividend is paid in proportion to what was due. Call before the real ledger applies `event`."""
    if event.kind != "dividend" or not (theirs := due_for(real.accounts[event.account], event.ticker, event.amount)):
        tx.emit(event)
    elif ours := due_for(tx.ledger.accounts[event.account], event.ticker, event.amount):
        tx.emit(replace(event, amount=trimmed(event.amount * ours.amount / theirs.amount)))
