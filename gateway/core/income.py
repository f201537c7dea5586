"""Books dividends, interest and fees. They are P&L, and no deposits."""

from datetime import timedelta
from decimal import Decimal

from msgspec.structs import replace

from contracts.adjustments import IncomeType
from contracts.amounts import ZERO, trimmed
from contracts.corporate_actions import ActionRecord
from gateway.core.breakers import check_breakers
from gateway.core.corporate_events import DividendEarned, DividendsLapsed, IncomeBooked
from gateway.core.risk_events import Marked
from gateway.core.transaction import Transaction
from portfolio.account import Account
from portfolio.marks import ExDividend
from portfolio.ratios import new_quantity
from portfolio.splits import RECENT

_PAID_WITHIN = timedelta(days=90)


def book_income(tx: Transaction, name: str, type: IncomeType, ticker: str, amount: Decimal) -> None:
    """`amount` is the change in cash. The caller sees to it that each payment comes once."""
    check_breakers(tx, name)  # A day that has just begun starts from the equity before it.
    tx.emit(IncomeBooked(name, type, ticker, amount))
    check_breakers(tx, name)


def pay_dividend(tx: Transaction, name: str, record: ActionRecord) -> None:
    account, ticker, per_share = tx.ledger.accounts[name], record.action.ticker or "", record.action.per_share or ZERO
    quantity = account.position_at(ticker, record.as_of).quantity
    for it in tx.ledger.corporate_actions.splits_of(ticker):
        if record.as_of and it.when > record.as_of:
            quantity = new_quantity(quantity, 1 / it.action.factor)  # It was declared for the old shares.
    if not quantity or account.portfolio.accounting.is_isolated or _is_paid(account, record):
        return
    tx.emit(DividendEarned(name, ticker, quantity, per_share))
    if (marks := account.marks) and record.price and not record.was_priced:
        waiting = ExDividend(ticker, trimmed(quantity * per_share), record.price, tx.now + RECENT)
        tx.emit(Marked(name, replace(marks.shifted(waiting.amount), ex_dividends=(*marks.ex_dividends, waiting))))


def settle_by_cash(tx: Transaction, name: str, surplus: Decimal) -> bool:
    """For a broker that lists no payments: book the due dividends that explain its `surplus` of cash, if any do."""
    dues, tolerance = tx.ledger.accounts[name].dividends_due, tx.ledger.settings(name).cash_tolerance
    for paid in (*((it,) for it in dues), *(dues[:count] for count in range(2, len(dues) + 1))):
        if abs(surplus - sum(it.amount for it in paid)) <= tolerance < abs(surplus):
            for it in paid:
                book_income(tx, name, "dividend", it.ticker, it.amount)
            return True
    return False


def lapse_dividends(tx: Transaction) -> None:
    for name in tx.ledger.policy.accounts:
        if (dues := tx.ledger.accounts[name].dividends_due) and dues[0].time < tx.now - _PAID_WITHIN:
            tx.emit(DividendsLapsed(name, tx.now - _PAID_WITHIN))


def _is_paid(account: Account, record: ActionRecord) -> bool:
    """Whether the broker listed its payment before anyone announced it."""
    since = record.action.effective or record.time - RECENT
    unforeseen = (it for it in account.adjustments if it.type == "dividend" and it.quantity is None)
    return any(it.ticker == record.action.ticker and it.time >= since for it in unforeseen)
