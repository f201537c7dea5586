"""The events of a protective exit, other than fills."""

from datetime import datetime

from msgspec.structs import replace

from contracts.exits import Trigger
from contracts.market import Quote
from gateway.core.events import Event
from gateway.core.ledger import Ledger


class ExitReached(Event, frozen=True, tag="ExitReached"):
    """An exit is about to sell. The cancels that follow in this entry free its shares."""

    account: str
    id: str
    trigger: Trigger
    quotes: dict[str, Quote]


class ExitHeld(Event, frozen=True, tag="ExitHeld"):
    """An exit's level was reached and it cannot sell; or, without a code, that trouble is over."""

    account: str
    id: str
    code: str | None

    def apply(self, ledger: Ledger, time: datetime) -> None:
        account = ledger.edit(self.account)
        held = replace(account.exits[self.id], held_by=self.code)
        if self.code is None:
            held = replace(held, attempts=0, failed_at=None)
        account.exits = account.exits | {self.id: held}


class ExitRemoved(Event, frozen=True, tag="ExitRemoved"):
    account: str
    id: str
    by: str

    def apply(self, ledger: Ledger, time: datetime) -> None:
        account = ledger.edit(self.account)
        account.exits = {id: it for id, it in account.exits.items() if id != self.id}
