"""Moves exit levels outside a decision: a trailing stop with the market, and any level by an operator's hand."""

from collections.abc import Mapping

from msgspec.structs import replace

from contracts.action_table import ALL_KINDS
from contracts.actions import Action
from contracts.exits import Exit
from contracts.findings import Finding
from contracts.market import Quote
from contracts.problems import Problem
from gateway.core.exit_events import ExitMoved, PeaksRaised
from gateway.core.transaction import Transaction
from gateway.parsing.exit_levels import read_exits
from gateway.risk import AccountSnapshot
from gateway.risk.exit_checks import levels_for
from gateway.risk.measures import staleness


def raise_peaks(tx: Transaction, name: str, quotes: Mapping[str, Quote]) -> None:
    """A quote that no exit could sell on raises no peak."""
    limits, bids = tx.ledger.policy.account_limits[name], {}
    for armed in tx.ledger.accounts[name].exits.values():
        if armed.peak and (quote := quotes.get(armed.ticker)) and quote.bid > armed.peak and not quote.suspect:
            bids[armed.ticker] = quote
    fresh = {ticker: it.bid for ticker, it in bids.items() if not staleness(ticker, it, limits.of(ticker), tx.now)}
    if fresh:
        tx.emit(PeaksRaised(name, fresh))


def move_exit(tx: Transaction, name: str, exit_id: str, written: dict[str, object], by: str) -> Exit:
    """The levels are read and checked as a bot's are. No halt binds an operator, nor does `tighten_only`."""
    snapshot = AccountSnapshot(tx.ledger, name, tx.now)
    if (armed := snapshot.exits.get(exit_id)) is None:
        raise Problem("not_found", "there is no such exit; it may have fired, or its buy may not have filled yet")
    notes: list[Finding] = []
    if isinstance(stated := read_exits(written, "set_exits", ALL_KINDS, notes), Finding):
        raise Problem("invalid_request", stated.message)
    action = replace(Action(0, armed.ticker, "set_exits", notes=tuple(notes)), **stated)
    if isinstance(checked := levels_for(action, [armed], snapshot), Finding):
        raise Problem("invalid_request", checked.message)
    if any(it.code == "field_dropped" for it in checked[0].notes):
        raise Problem("invalid_request", "take_profit must be one price, or one distance, above the bid")
    tx.emit(ExitMoved(name, exit_id, checked[1], by))
    return tx.ledger.accounts[name].exits[exit_id]
