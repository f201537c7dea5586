"""Moves exit levels outside a decision: a trailing stop with the market, and any level by an operator's hand."""

from collections.abc import Mapping

from msgspec.structs import replace

from contracts.action_table import ALL_KINDS
from contracts.actions import Action
from contracts.exits import Exit, Levels
from contracts.findings import Finding
from contracts.market import Quote
from contracts.problems import Problem
from gateway.core.exit_events import ExitAdded, ExitMoved, PeaksRaised
from gateway.core.ledger import Ledger
from gateway.core.transaction import Transaction
from gateway.parsing.exit_levels import read_exits
from gateway.risk import AccountSnapshot
from gateway.risk.exit_checks import exit_room, levels_for
from gateway.risk.measures import staleness
from portfolio.armed_exits import unprotected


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
    """Sets levels on one exit. No halt binds an operator, nor does `tighten_only`."""
    snapshot = AccountSnapshot(tx.ledger, name, tx.now)
    if (armed := snapshot.exits.get(exit_id)) is None:
        raise Problem("not_found", "there is no such exit; it may have fired, or its buy may not have filled yet")
    tx.emit(ExitMoved(name, exit_id, _checked(written, armed.ticker, [armed], snapshot), by))
    return tx.ledger.accounts[name].exits[exit_id]


def add_exit(tx: Transaction, name: str, ticker: str, written: dict[str, object], by: str) -> Exit:
    """Arms an exit for the shares that have none. Like a move, it is an operator's."""
    snapshot = AccountSnapshot(tx.ledger, name, tx.now)
    levels = _checked(written, ticker, [], snapshot)
    if unprotected(snapshot.exits, ticker, snapshot.portfolio.quantity(ticker)) <= 0:
        raise Problem("invalid_request", f"exits cover all of {ticker} already; move their levels instead")
    if why := exit_room(snapshot):
        raise Problem("invalid_request", why.message)
    exit_id = tx.next_id()
    tx.emit(ExitAdded(name, exit_id, ticker, levels, by))
    return tx.ledger.accounts[name].exits[exit_id]


def require_removable_by_bot(ledger: Ledger, name: str, exit_id: str) -> None:
    """No stop at all is the loosest stop."""
    armed = ledger.accounts[name].exits.get(exit_id)
    if armed and (armed.stop_loss or armed.trailing_stop):
        limits = ledger.policy.account_limits[name].of(armed.ticker)
        if limits.tighten_only and not limits.is_shadow("tighten_only"):
            raise Problem("forbidden", f"under tighten_only, only an operator can remove a stop on {armed.ticker}")


def _checked(written: dict[str, object], ticker: str, moved: list[Exit], snapshot: AccountSnapshot) -> Levels:
    """The levels are read and checked as a bot's are, except that none is dropped."""
    notes: list[Finding] = []
    stated = read_exits(written, "set_exits", ALL_KINDS, notes)
    if any(it.code == "filler_dropped" for it in notes):
        raise Problem("invalid_request", "a level can be moved, but not taken off; remove the exit and add another")
    if isinstance(stated, Finding):
        raise Problem("invalid_request", stated.message)
    action = replace(Action(0, ticker, "set_exits", notes=tuple(notes)), **stated)
    if isinstance(checked := levels_for(action, moved, snapshot), Finding):
        raise Problem("invalid_request", checked.message)
    if any(it.code == "field_dropped" for it in checked[0].notes):
        raise Problem("invalid_request", "take_profit must be one price, or one distance, above the bid")
    return checked[1]
