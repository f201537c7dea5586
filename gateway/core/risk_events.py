"""The events of risk control."""

from datetime import datetime
from decimal import Decimal

from contracts.controls import Control
from gateway.core.events import Event
from gateway.core.ledger import Ledger
from portfolio.days import LongDay
from portfolio.marks import Marks

_TRANSFER_KEYS_KEPT = 1000


class StateSet(Event, frozen=True, tag="StateSet"):
    control: Control

    def apply(self, ledger: Ledger, time: datetime) -> None:
        ledger.controls = ledger.controls | {self.control.target.key: self.control}
        if self.control.state == "active":
            del ledger.controls[self.control.target.key]


class Kept(Event, frozen=True, tag="Kept"):
    """The accounts and tickers that the file has dropped, and that stay in force for their stops."""

    keys: tuple[str, ...]

    def apply(self, ledger: Ledger, time: datetime) -> None:
        ledger.kept = self.keys


class Marked(Event, frozen=True, tag="Marked"):
    account: str
    marks: Marks | None

    def apply(self, ledger: Ledger, time: datetime) -> None:
        ledger.edit(self.account).marks = self.marks


class DayExtended(Event, frozen=True, tag="DayExtended"):
    account: str
    long_day: LongDay

    def apply(self, ledger: Ledger, time: datetime) -> None:
        ledger.edit(self.account).long_day = self.long_day


class CashMoved(Event, frozen=True, tag="CashMoved"):
    """A deposit, or a withdrawal when it is negative."""

    account: str
    amount: Decimal
    by: str
    reason: str
    key: str | None = None

    def apply(self, ledger: Ledger, time: datetime) -> None:
        account = ledger.edit(self.account)
        account.portfolio.transfer(self.amount)
        account.note_books_moved()
        if self.key is not None:
            keys = [*account.transfers.items(), (self.key, (self.amount, self.reason))]
            account.transfers = dict(keys[-_TRANSFER_KEYS_KEPT:])


class Struck(Event, frozen=True, tag="Struck"):
    """A bot's rejections that now count towards its quarantine."""

    account: str
    bot: str
    times: tuple[datetime, ...]

    def apply(self, ledger: Ledger, time: datetime) -> None:
        ledger.edit(self.account).activity.set_strikes(self.bot, self.times)
