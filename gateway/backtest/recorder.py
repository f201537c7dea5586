"""Collects a backtest's trades and rejections from its commits."""

from collections import Counter
from datetime import datetime
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from contracts.amounts import ZERO, trimmed
from contracts.backtests import Blocked, Trade
from contracts.decisions import Decision
from contracts.orders import Fill
from gateway.core.corporate_events import SharesSplit
from gateway.core.events import OrderReported
from gateway.core.exit_events import ExitHeld, ExitReached
from gateway.core.margin_events import Liquidated
from gateway.core.transaction import Transaction
from portfolio import Portfolio
from portfolio.account import Account
from portfolio.position import FLAT
from portfolio.ratios import new_price, new_quantity
from portfolio.splits import Split, apply_split

_EXAMPLES_A_CODE = 5


class Recorder:
    def __init__(self, account: str, books: Portfolio, start: datetime) -> None:
        self.trades: list[Trade] = []
        self.rejections = Counter[str]()
        self.blocked: list[Blocked] = []
        self.decisions = 0
        self._account = account
        self._books = Account("paper", "", books.copy(), opened_at=start)
        """As they stood at each fill, which the ledger at the end of a commit cannot tell."""
        self._entries = dict.fromkeys(books.positions, (start, ZERO))
        """By ticker: when the position was opened, and the entry fees that no trade has been charged yet."""

    def take(self, tx: Transaction) -> None:
        triggers: dict[str | None, Any] = {}
        for entry in tx.entries:
            for it in entry.events:
                if type(it) is OrderReported and it.report.filled_quantity:
                    order, report = (tracked := tx.orders[it.order_id]).order, it.report
                    sizes = report.filled_quantity, report.filled_value, report.fees
                    fill = Fill(order.id, order.ticker, order.side, *sizes, ZERO, order.short, order.leverage)
                    self._book(fill, tx.now, triggers.get(tracked.exit_id, "signal"), opens=order.opens)
                elif type(it) is ExitReached:
                    triggers[it.id] = it.trigger
                elif type(it) is Liquidated and it.account == self._account:
                    self._book(it.fill, tx.now, "liquidation", opens=False)
                elif type(it) is SharesSplit and it.account == self._account:
                    self._split(it.split, tx.now)
                elif type(it) is ExitHeld and it.code and (armed := tx.ledger.accounts[it.account].exits.get(it.id)):
                    self._block(Blocked(tx.now, it.code, "it held up a protective exit", armed.ticker, "exit"))
        for record in tx.records:
            self._count(record.decision, tx.now)

    def _count(self, decision: Decision, now: datetime) -> None:
        self.decisions += 1
        if decision.code:
            self._block(Blocked(now, decision.code, str(decision.reason), None, None))
        for it in decision.verdicts:
            if it.code:
                self._block(Blocked(now, it.code, str(it.reason), it.ticker, it.action))

    def _block(self, it: Blocked) -> None:
        self.rejections[it.code] += 1
        if self.rejections[it.code] <= _EXAMPLES_A_CODE:
            self.blocked.append(it)

    def _split(self, split: Split, now: datetime) -> None:
        apply_split(self._books, split, now)
        for at, it in enumerate(self.trades):
            if it.ticker == split.ticker and (split.as_of is None or it.exit_time < split.as_of):
                entry, exit = (new_price(price, split.factor) for price in (it.entry_price, it.exit_price))
                quantity = new_quantity(it.quantity, split.factor)
                self.trades[at] = replace(it, entry_price=entry, exit_price=exit, quantity=quantity)

    def _book(self, fill: Fill, now: datetime, reason: Any, *, opens: bool) -> None:
        books, sign = self._books.portfolio, 1 if fill.side == "buy" else -1
        held = books.positions.get(fill.ticker, FLAT)
        after, realised, _ = books.accounting.trade(held, sign * fill.quantity, sign * fill.value, fill.leverage)
        self._books.book(fill, now)
        since, fees = self._entries[fill.ticker] if held.quantity else (now, ZERO)
        if opens:
            self._entries[fill.ticker] = since, fees + fill.fee
            return
        share = fees if not after.quantity else trimmed(fees * fill.quantity / abs(held.quantity))
        self._entries[fill.ticker], paid = (since, fees - share), share + fill.fee
        entry, exit = (since, _shortest(held.avg_price)), (now, _shortest(fill.value / fill.quantity))
        side: Any = "short" if fill.short else "long"
        self.trades.append(Trade(fill.ticker, side, *entry, *exit, fill.quantity, reason, realised - paid, paid))


def _shortest(price: Decimal) -> Decimal:
    return trimmed(price).normalize() + 0
