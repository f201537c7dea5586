"""Books the funding, income, fees and transfers that a broker lists, each once."""

from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal
from itertools import combinations

from contracts.brokers import Payment
from gateway.core.breakers import check_breakers
from gateway.core.broker_events import PaymentsCounted
from gateway.core.income import book_income
from gateway.core.margin_events import Charged
from gateway.core.transaction import Transaction
from gateway.core.transfers import book_listed
from portfolio.broker_state import BrokerState

_IDS_KEPT_FOR = timedelta(days=1)
_MOST_IDS_KEPT = 1000
# More transfers than this in one listing are booked all together, or not at all.
_MOST_TOLD_APART = 10


def uncounted(broker: BrokerState, listed: Iterable[Payment]) -> list[Payment]:
    """Those that the books lack, the oldest first."""
    until = broker.counted_until
    new = {it.id: it for it in listed if it.id not in broker.payments and (until is None or it.time > until)}
    return sorted(new.values(), key=lambda it: (it.time, it.id))


def book_payments(tx: Transaction, name: str, listed: Iterable[Payment], cash: Decimal | None = None) -> None:
    """Book the new ones. Before the opening state they are only counted, since its balance will include them.

    `cash` is the broker's, read after the listing. Transfers need it, since an operator may have posted them already.
    """
    broker = tx.ledger.accounts[name].broker
    if not (new := uncounted(broker, listed)):
        return
    check_breakers(tx, name)  # A day that has just begun starts from the equity before them.
    if broker.opened:
        for it in new:
            _book(tx, name, it)
        _book_transfers(tx, name, [it for it in new if it.type == "transfer"], cash)
    times = sorted([*broker.payments.values(), *(it.time for it in new)])
    until = max([min(times[-1], tx.now) - _IDS_KEPT_FOR, *times[:-_MOST_IDS_KEPT]])
    tx.emit(PaymentsCounted(name, until, {it.id: it.time for it in new}))
    check_breakers(tx, name)


def count_until_now(tx: Transaction, name: str) -> None:
    """For books from a version that kept no such time, which may include any payment so far."""
    tx.emit(PaymentsCounted(name, tx.now))


def _book(tx: Transaction, name: str, it: Payment) -> None:
    if it.type == "financing":
        tx.emit(Charged(name, it.ticker, it.amount))
    elif it.type != "transfer":
        book_income(tx, name, it.type, it.ticker, -it.amount)


def _book_transfers(tx: Transaction, name: str, transfers: list[Payment], cash: Decimal | None) -> None:
    """Those that bring the books nearest to the broker's `cash`. An operator may have posted some and not others."""
    if cash is None:
        return
    books, count = tx.ledger.accounts[name].portfolio, len(transfers)
    gap = cash - books.cash - books.margin
    sizes = range(count + 1) if count <= _MOST_TOLD_APART else (0, count)
    choices = (some for size in sizes for some in combinations(transfers, size))
    for it in min(choices, key=lambda some: abs(gap + sum(it.amount for it in some))):
        book_listed(tx, name, it.id, -it.amount)
