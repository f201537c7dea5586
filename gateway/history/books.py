"""Derives from the journal a row for each change to an account's books. Every column of money is a change."""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from contracts.amounts import ZERO, require_exact_arithmetic, trimmed
from gateway.core.broker_events import Adopted
from gateway.core.corporate_events import DividendEarned, DividendsLapsed, IncomeBooked, SharesSplit
from gateway.core.events import AccountOpened
from gateway.core.journal import AnyEvent, Entry
from gateway.core.ledger import Ledger
from gateway.core.margin_events import Charged, Liquidated, financing_type
from gateway.core.risk_events import CashMoved
from portfolio import Portfolio
from portfolio.orders import TrackedOrder
from portfolio.position import FLAT

_EMPTY = Portfolio(ZERO)


class BookRow(Struct, frozen=True):
    seq: int
    time: datetime
    account: str
    type: str
    ticker: str | None = None
    order_id: str | None = None
    intent: str | None = None
    price: Decimal | None = None
    leverage: Decimal | None = None
    quantity: Decimal = ZERO
    cost: Decimal = ZERO
    margin: Decimal = ZERO
    cash: Decimal = ZERO
    realised_pnl: Decimal = ZERO
    fees: Decimal = ZERO
    financing: Decimal = ZERO
    net_deposits: Decimal = ZERO
    income: Decimal = ZERO
    receivable: Decimal = ZERO


class Books:
    """Give `rows` every entry from the first. It compares the books around each event, so it can miss no change."""

    def __init__(self) -> None:
        require_exact_arithmetic()
        self._ledger = Ledger()

    def rows(self, seq: int, entry: Entry) -> Iterator[BookRow]:
        accounts = self._ledger.accounts
        for event in entry.events:
            name = getattr(event, "account", "")
            before = accounts[name].portfolio if name in accounts else _EMPTY
            before = replace(before, positions=before.positions.copy())
            tracked = event.apply(self._ledger, entry.time)
            if name in accounts and _balances(after := accounts[name].portfolio) != _balances(before):
                cause = BookRow(seq, entry.time, name, **_cause(event, tracked, after))
                yield from _changes(cause, before, after)


def _balances(books: Portfolio) -> tuple[object, ...]:
    return books.cash, books.realised, books.fees, books.financing, books.deposits, books.income, books.positions


def _cause(event: AnyEvent, tracked: TrackedOrder | None, books: Portfolio) -> dict[str, Any]:
    if tracked:
        order, fill = tracked.order, tracked.fills[-1]
        price = trimmed(fill.value / fill.quantity) if fill.quantity else None
        return {"type": "fill", "ticker": order.ticker, "order_id": order.id, "intent": order.intent, "price": price}
    match event:
        case Liquidated():
            return {"type": "liquidation", "ticker": event.ticker, "intent": event.fill.intent, "price": event.price}
        case Charged():
            return {"type": financing_type(books.accounting), "ticker": event.ticker or None}
        case SharesSplit():
            return {"type": "split", "ticker": event.split.ticker, "price": event.split.price}
        case DividendEarned():
            return {"type": "dividend", "ticker": event.ticker, "price": event.per_share}
        case IncomeBooked():
            return {"type": event.kind, "ticker": event.ticker or None}
        case DividendsLapsed():
            return {"type": "dividend_lapsed"}
    return {"type": {AccountOpened: "opening", Adopted: "adoption", CashMoved: "transfer"}[type(event)]}


def _changes(cause: BookRow, before: Portfolio, after: Portfolio) -> Iterator[BookRow]:
    """One row with the account's totals and the cause's own ticker, then one for each other position that changed."""
    totals = replace(
        cause,
        cash=after.cash - before.cash,
        realised_pnl=after.realised - before.realised,
        fees=after.fees - before.fees,
        financing=after.financing - before.financing,
        net_deposits=after.deposits - before.deposits,
        income=after.income - before.income,
        receivable=after.receivable - before.receivable,
    )
    yield _with_position(totals, cause.ticker, before, after) if cause.ticker else totals
    for ticker in sorted(before.positions.keys() | after.positions.keys()):
        if ticker != cause.ticker and before.positions.get(ticker) != after.positions.get(ticker):
            yield _with_position(cause, ticker, before, after)


def _with_position(row: BookRow, ticker: str, before: Portfolio, after: Portfolio) -> BookRow:
    old, new = before.positions.get(ticker, FLAT), after.positions.get(ticker, FLAT)
    return replace(
        row,
        ticker=ticker,
        leverage=new.leverage or old.leverage,
        quantity=new.quantity - old.quantity,
        cost=new.cost - old.cost,
        margin=new.margin - old.margin,
    )
