"""The events of a store that was restored from a backup."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from contracts.brokers import PastOrder
from gateway.core.events import Event
from gateway.core.ledger import Ledger
from portfolio.broker_state import Restore

MOST_MISSED = 10_000


class Restored(Event, frozen=True, tag="Restored"):
    copy: str | None

    def apply(self, ledger: Ledger, time: datetime) -> None:
        ledger.copy = self.copy


class RecoveryStep(Event, frozen=True):
    """An event in a broker account's recovery from a backup."""

    account: str

    def note(self, ledger: Ledger, **changes: Any) -> None:
        account = ledger.edit(self.account)
        if restore := account.broker.restore:
            account.broker = replace(account.broker, restore=replace(restore, **changes))


class RecoveryBegan(RecoveryStep, frozen=True, tag="RecoveryBegan"):
    since: datetime

    def apply(self, ledger: Ledger, time: datetime) -> None:
        account = ledger.edit(self.account)
        restore = Restore(self.since)
        if earlier := account.broker.restore:
            since = earlier.since if account.broker.restored else self.since
            restore = Restore(since, earlier.missed, earlier.uncounted)
        # What the broker held before the backup must not be adopted as what it holds now.
        drift = account.broker.drift and replace(account.broker.drift, is_current=False)
        account.broker = replace(account.broker, restored=True, restore=restore, drift=drift)


class OrdersMissed(RecoveryStep, frozen=True, tag="OrdersMissed"):
    orders: tuple[PastOrder, ...] | None
    """None when the broker could not list its orders."""

    def apply(self, ledger: Ledger, time: datetime) -> None:
        if restore := ledger.accounts[self.account].broker.restore:
            new = self.orders or ()
            missed, history = (restore.missed + new)[-MOST_MISSED:], "unavailable" if self.orders is None else "read"
            self.note(ledger, missed=missed, uncounted=restore.uncounted + len(new), history=history)


class ExitsSpent(RecoveryStep, frozen=True, tag="ExitsSpent"):
    """What each exit sold after the backup was taken."""

    quantities: dict[str, Decimal]

    def apply(self, ledger: Ledger, time: datetime) -> None:
        exits = ledger.edit(self.account).exits
        for id in self.quantities.keys() & exits.keys():
            sold = self.quantities[id]
            exits.put(replace(exits[id], quantity=exits[id].quantity - sold, sold=exits[id].sold + sold))
        self.note(ledger, uncounted=0)


class RecoveryEnded(RecoveryStep, frozen=True, tag="RecoveryEnded"):
    def apply(self, ledger: Ledger, time: datetime) -> None:
        account = ledger.edit(self.account)
        account.broker = replace(account.broker, restored=False)
