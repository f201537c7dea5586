"""The events of corporate actions and income."""

from datetime import datetime
from decimal import Decimal

from contracts.adjustments import IncomeType
from contracts.corporate_actions import ActionRecord
from contracts.market import Quote
from gateway.core.events import Event
from gateway.core.ledger import Ledger
from portfolio.income import earn_dividend, lapse, take_income
from portfolio.splits import Split, apply_split


class ActionRecorded(Event, frozen=True, tag="ActionRecorded"):
    """A corporate action was announced, withdrawn or applied. What it did to each account follows in this entry."""

    record: ActionRecord

    def apply(self, ledger: Ledger, time: datetime) -> None:
        ledger.corporate_actions = ledger.corporate_actions.with_record(self.record)


class SharesSplit(Event, frozen=True, tag="SharesSplit"):
    account: str
    split: Split

    def apply(self, ledger: Ledger, time: datetime) -> None:
        apply_split(ledger.edit(self.account), self.split, time)


class FixedPriceSplit(Event, frozen=True, tag="FixedPriceSplit"):
    ticker: str
    configured: Quote
    quote: Quote

    def apply(self, ledger: Ledger, time: datetime) -> None:
        ledger.split_prices = ledger.split_prices | {self.ticker: (self.configured, self.quote)}


class DividendEarned(Event, frozen=True, tag="DividendEarned"):
    account: str
    ticker: str
    quantity: Decimal
    """Negative for a short, which pays."""
    per_share: Decimal

    def apply(self, ledger: Ledger, time: datetime) -> None:
        earn_dividend(ledger.edit(self.account), self.ticker, self.quantity, self.per_share, time)


class IncomeBooked(Event, frozen=True, tag="IncomeBooked"):
    """Cash that came or went, as a broker listed it or an operator posted it."""

    account: str
    kind: IncomeType
    ticker: str
    amount: Decimal

    def apply(self, ledger: Ledger, time: datetime) -> None:
        take_income(ledger.edit(self.account), self.kind, self.ticker, self.amount, time)


class DividendsLapsed(Event, frozen=True, tag="DividendsLapsed"):
    account: str
    before: datetime

    def apply(self, ledger: Ledger, time: datetime) -> None:
        lapse(ledger.edit(self.account), self.before, time)
