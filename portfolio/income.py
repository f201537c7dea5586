"""What dividends, interest and fees do to an account."""

from datetime import datetime
from decimal import Decimal

from contracts.adjustments import Adjustment, IncomeType
from contracts.amounts import ZERO, trimmed
from portfolio.account import Account
from portfolio.adjustments import with_latest


def earn_dividend(account: Account, ticker: str, quantity: Decimal, per_share: Decimal, time: datetime) -> None:
    """On the ex-date. Paper is paid at once, and a broker pays later."""
    books, amount = account.portfolio, trimmed(quantity * per_share)
    books.income += amount
    entry = Adjustment(time, "dividend" if account.is_paper else "dividend_due", ticker, amount, quantity, per_share)
    if account.is_paper:
        books.cash += amount
    else:
        books.receivable += amount
        account.dividends_due += (entry,)
    account.adjustments = with_latest(account.adjustments, entry)


def due_for(account: Account, ticker: str, paid: Decimal) -> Adjustment | None:
    """The oldest dividend that a payment could be for."""
    return next((it for it in account.dividends_due if it.ticker == ticker and it.amount * paid > 0), None)


def take_income(account: Account, type: IncomeType, ticker: str, amount: Decimal, time: datetime) -> None:
    """`amount` is the change in cash. Of a dividend that was due, only the difference is new income."""
    books = account.portfolio
    books.cash += amount
    if type == "fee":
        books.fees -= amount
    else:
        books.income += amount
    entry = Adjustment(time, type, ticker, amount)
    if type == "dividend" and (due := due_for(account, ticker, amount)):
        _drop(account, due)
        entry = Adjustment(time, type, ticker, amount, due.quantity, due.price)
    account.note_books_moved()
    account.adjustments = with_latest(account.adjustments, entry)


def lapse(account: Account, before: datetime, time: datetime) -> None:
    """Take the dividends that were never paid out of income again."""
    for due in account.dividends_due:
        if due.time < before:
            _drop(account, due)
            entry = Adjustment(time, "dividend_lapsed", due.ticker, ZERO - due.amount, due.quantity, due.price)
            account.adjustments = with_latest(account.adjustments, entry)


def _drop(account: Account, due: Adjustment) -> None:
    at = account.dividends_due.index(due)
    account.dividends_due = account.dividends_due[:at] + account.dividends_due[at + 1 :]
    account.portfolio.receivable -= due.amount
    account.portfolio.income -= due.amount
