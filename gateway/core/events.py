"""Everything that can happen, and what each does to the ledger.

Stores hold these structs as JSON: a tag or a field is never renamed, and a new field has a default. Applying an event
checks nothing, so that no later rule can make a stored journal unreadable.
"""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from contracts.amounts import ZERO
from contracts.orders import Order, Report
from contracts.views import AccountKindName
from gateway.config.policy import Policy
from gateway.core.ledger import Ledger
from portfolio import Portfolio, Position
from portfolio.account import Account, OpenQuestion
from portfolio.armed_exits import with_order
from portfolio.orders import TrackedOrder


class Event(Struct, frozen=True, omit_defaults=True):
    def apply(self, ledger: Ledger, time: datetime) -> TrackedOrder | None:
        """Change the ledger. An event about an order returns that order, since the ledger forgets ended ones."""
        return None


class PolicyChanged(Event, frozen=True, tag="PolicyChanged"):
    policy: Policy
    author: str
    from_file: bool = False

    def apply(self, ledger: Ledger, time: datetime) -> None:
        ledger.policy = self.policy
        if self.from_file:
            ledger.file_policy = self.policy
        ledger.revision += 1


class AccountOpened(Event, frozen=True, tag="AccountOpened"):
    account: str
    executor: str
    currency: str
    cash: Decimal
    positions: dict[str, Position]
    kind: AccountKindName = "cash"

    def apply(self, ledger: Ledger, time: datetime) -> None:
        portfolio = Portfolio(self.cash, self.positions.copy(), kind=self.kind)
        since = time if portfolio.accounting.carries_shorts else None
        account = Account(self.executor, self.currency, portfolio, financed_until=since, opened_at=time)
        ledger.accounts[self.account] = account


class Decided(Event, frozen=True, tag="Decided"):
    """Ties a decision into the hash chain. Its response has a digest of its own, so that it can be archived."""

    account: str
    id: str
    record_digest: bytes
    response_digest: bytes | None = None


class OrderPlaced(Event, frozen=True, tag="OrderPlaced"):
    account: str
    order: Order
    decision_id: str
    bot: str | None = None
    signature: str | None = None
    expected: Decimal = ZERO
    """What it counts on from working orders: the proceeds of sells, and what the orders that it replaces hold."""
    exit_id: str | None = None
    borrowed: Decimal = ZERO
    """The part of its reservation that the orders which it replaces hold until they end."""

    def apply(self, ledger: Ledger, time: datetime) -> TrackedOrder:
        account = ledger.edit(self.account)
        account.portfolio.reserve(self.order, self.borrowed)
        tracked = account.orders[self.order.id] = self._count(ledger, account, time)
        return tracked

    def apply_filled(self, ledger: Ledger, time: datetime, report: Report) -> TrackedOrder:
        """`apply`, and then the report that fills it, without what the second would only undo."""
        account = ledger.edit(self.account)
        return account.take_report(self._count(ledger, account, time), report, time)

    def _count(self, ledger: Ledger, account: Account, time: datetime) -> TrackedOrder:
        order = self.order
        if not order.stop_price:
            account.activity.count_order(time)
        if self.signature:
            window = ledger.policy.account_limits[self.account].longest_duplicate_window
            account.activity.sign(self.signature, time, window)
        if self.exit_id:
            account.exits[self.exit_id] = with_order(account.exits[self.exit_id], order)
        return self.tracked(time)

    def tracked(self, time: datetime) -> TrackedOrder:
        return TrackedOrder(self.order, self.account, self.decision_id, time, self.bot, exit_id=self.exit_id)


class OrderReported(Event, frozen=True, tag="OrderReported"):
    account: str
    order_id: str
    report: Report

    def apply(self, ledger: Ledger, time: datetime) -> TrackedOrder:
        account = ledger.edit(self.account)
        return account.take_report(
            account.orders.get(self.order_id) or account.closed[self.order_id], self.report, time
        )


class QuestionAsked(Event, frozen=True, tag="QuestionAsked"):
    account: str
    asked: OpenQuestion

    def apply(self, ledger: Ledger, time: datetime) -> None:
        ledger.edit(self.account).questions[self.asked.question.id] = self.asked


class QuestionClosed(Event, frozen=True, tag="QuestionClosed"):
    account: str
    id: str
    outcome: Literal["answered", "expired"]

    def apply(self, ledger: Ledger, time: datetime) -> None:
        del ledger.edit(self.account).questions[self.id]


class RungPlaced(Event, frozen=True, tag="RungPlaced"):
    """An answer placed an order, which counts towards the ladder of each question that its batch still has open."""

    account: str
    decision_id: str
    ticker: str
    notional: Decimal

    def apply(self, ledger: Ledger, time: datetime) -> None:
        questions = ledger.edit(self.account).questions
        for id, asked in questions.items():
            if asked.decision_id == self.decision_id:
                total = asked.rungs.get(self.ticker, ZERO) + self.notional
                questions[id] = replace(asked, rungs=asked.rungs | {self.ticker: total})
