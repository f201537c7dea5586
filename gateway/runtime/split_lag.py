"""Keeps a ticker's orders back from its split until the broker is seen to count the same shares as the books."""

from contracts.brokers import Holdings
from contracts.orders import Order
from gateway.core.corporate_register import ActionRegister
from gateway.core.reconcile import differences, is_owed_to_doubt
from gateway.core.split_lag import (
    awaited_splits,
    fits_a_lag,
    has_old_price,
    in_books_shares,
    may_open_in_old_shares,
    note_followed,
    out_of_step,
    rounded_by_splits,
    take_rounding,
)
from gateway.runtime.broker_connection import BrokerConnection
from portfolio.broker_state import Difference


class SplitLag:
    def __init__(self, connection: BrokerConnection) -> None:
        self._connection = connection
        self._asked_with = self._answered_with = connection.engine.ledger.corporate_actions
        """The actions that were known when the last look began, and when the last one that got an answer did."""
        self._out_of_step: set[str] = set()
        self._unmatched: set[str] = set()
        """The newly split tickers that differed at the last look. A fill that the books lack can hide a lag."""
        self._unheld: set[str] = set()
        """Those that the books did not hold then, though a fill from before the split may yet be reported."""

    def want_look(self) -> bool:
        if self._newly_held():
            return True
        if self._asked_with is self._connection.engine.ledger.corporate_actions:
            return False
        return any(self._is_split_since(self._asked_with, it) for it in self._connection.account.portfolio.positions)

    def begin_look(self) -> None:
        self._asked_with = self._connection.engine.ledger.corporate_actions
        self._unmatched |= self._newly_held()
        self._unheld -= self._unmatched

    async def squared(self, holdings: Holdings) -> Holdings:
        """The broker's answer, in the shares that the books count."""
        engine, name = self._connection.engine, self._connection.name
        if rounded_by_splits(engine.ledger, name, holdings, engine.clock()):
            await engine.run(lambda tx: take_rounding(tx, name, holdings), urgent=True)
        awaited = awaited_splits(engine.ledger, name, engine.clock())
        found = differences(engine.ledger, name, holdings) if awaited else ()
        self._unheld = may_open_in_old_shares(self._connection.account, holdings)
        differing = [it for it in found if it.kind == "position" and it.name in awaited]
        self._answered_with, self._out_of_step = self._asked_with, set(out_of_step(engine.ledger, name, holdings))
        self._unmatched = {it.name for it in differing if not self._shows_split(it, holdings)}
        in_doubt = self._connection.account.orders.in_doubt()
        self._out_of_step.update(it.name for it in differing if fits_a_lag(engine.ledger, it, in_doubt))
        unsure = self._out_of_step.union(it.name for it in differing)
        read = {it: id for it, id in awaited.items() if not self._is_split_since(self._asked_with, it)}
        if followed := {it: id for it, id in read.items() if it not in unsure}:
            await engine.run(lambda tx: note_followed(tx, name, followed), urgent=True)
        return in_books_shares(engine.ledger, name, holdings, engine.clock())

    def hold_back(self, order: Order) -> bool:
        account, ticker = self._connection.account, order.ticker
        if ticker not in account.portfolio.positions:
            return False
        # Once a difference is confirmed as drift, a stop sells what the broker has.
        drift = account.broker.drift
        is_drift = drift is not None and drift.is_current and any(it.name == ticker for it in drift.differences)
        is_unsure = ticker in self._unmatched and not is_drift
        is_unread = ticker in self._unheld or self._is_split_since(self._answered_with, ticker)
        return is_unsure or is_unread or ticker in self._out_of_step

    def _newly_held(self) -> set[str]:
        return {it for it in self._unheld if it in self._connection.account.portfolio.positions}

    def _shows_split(self, it: Difference, holdings: Holdings) -> bool:
        """What unknown orders can explain never becomes drift, so a stop would otherwise wait for their resolution."""
        account, ledger = self._connection.account, self._connection.engine.ledger
        is_old = has_old_price(ledger, self._connection.name, holdings, it.name)
        return is_owed_to_doubt(account, (it,)) and not (is_old or fits_a_lag(ledger, it, account.orders.sent()))

    def _is_split_since(self, known: ActionRegister, ticker: str) -> bool:
        return known.splits_of(ticker)[-1:] != self._connection.engine.ledger.corporate_actions.splits_of(ticker)[-1:]
