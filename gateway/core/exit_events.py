"""The events of a protective exit, other than fills."""

from datetime import datetime
from decimal import Decimal

from msgspec.structs import replace

from contracts.exits import Levels, Trigger
from contracts.market import Quote
from gateway.core.events import Event
from gateway.core.ledger import Ledger
from portfolio.armed_exits import after_failure, covering, moved, trailed, unprotected, whole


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
        account.exits[self.id] = held


class StopOrderReached(Event, frozen=True, tag="StopOrderReached"):
    """A quote has reached a level that the broker holds; or, with `is_over`, the price has come back."""

    account: str
    id: str
    is_over: bool = False

    def apply(self, ledger: Ledger, time: datetime) -> None:
        account = ledger.edit(self.account)
        if state := (armed := account.exits[self.id]).stop_order:
            reached = replace(state, reached_at=None if self.is_over else time)
            account.exits[self.id] = replace(armed, stop_order=reached)


class StopOrderRefused(Event, frozen=True, tag="StopOrderRefused"):
    """Admission rejected an exit's stop order."""

    account: str
    id: str
    code: str

    def apply(self, ledger: Ledger, time: datetime) -> None:
        account = ledger.edit(self.account)
        state = after_failure((armed := account.exits[self.id]).stop_order, self.code, time)
        account.exits[self.id] = replace(armed, stop_order=state)


class ExitRemoved(Event, frozen=True, tag="ExitRemoved"):
    account: str
    id: str
    by: str

    def apply(self, ledger: Ledger, time: datetime) -> None:
        ledger.edit(self.account).exits.remove(self.id)


class LevelsSet(Event, frozen=True, tag="LevelsSet"):
    """Levels for a whole position. `id` and `bot` are for the exit that covers shares which had none."""

    account: str
    id: str
    ticker: str
    levels: Levels
    bot: str | None = None

    def apply(self, ledger: Ledger, time: datetime) -> None:
        account = ledger.edit(self.account)
        position = whole(self.id, self.ticker, account.portfolio.quantity(self.ticker), self.bot)
        held = account.exits.on(self.ticker)
        for it in held:
            account.exits.remove(it.id)
        for it in covering(held, position, self.levels, account.orders).values():
            account.exits.put(it)


class ExitMoved(Event, frozen=True, tag="ExitMoved"):
    """An operator set levels on one exit."""

    account: str
    id: str
    levels: Levels
    by: str

    def apply(self, ledger: Ledger, time: datetime) -> None:
        account = ledger.edit(self.account)
        account.exits[self.id] = moved(account.exits[self.id], self.levels)


class ExitAdded(Event, frozen=True, tag="ExitAdded"):
    """An operator set levels for the shares of a position that had no exit."""

    account: str
    id: str
    ticker: str
    levels: Levels
    by: str

    def apply(self, ledger: Ledger, time: datetime) -> None:
        account = ledger.edit(self.account)
        # In a what-if there may be none.
        position = whole(self.id, self.ticker, held := account.portfolio.quantity(self.ticker), None)
        if (quantity := unprotected(account.exits, self.ticker, held)) > 0:
            account.exits[self.id] = moved(replace(position, quantity=quantity), self.levels)


class PeaksRaised(Event, frozen=True, tag="PeaksRaised"):
    """By ticker, a trailing stop's new peak (a short's is an ask). Quotes are not journalled, and peaks must last."""

    account: str
    bids: dict[str, Decimal]

    def apply(self, ledger: Ledger, time: datetime) -> None:
        exits = ledger.edit(self.account).exits
        for it in exits.on_any(self.bids):
            if it.trailing_stop:
                exits[it.id] = trailed(it, self.bids[it.ticker])
