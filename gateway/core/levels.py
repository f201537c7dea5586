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
from gateway.parsing.subunits import in_account_currency
from gateway.risk import AccountSnapshot
from gateway.risk.exit_checks import exit_room, levels_for
from gateway.risk.measures import staleness
from portfolio.armed_exits import unprotected


def raise_peaks(tx: Transaction, name: str, quotes: Mapping[str, Quote]) -> None:
    """A quote that no exit could sell on raises no peak."""
    peaks = {}
    for armed in tx.ledger.accounts[name].exits.affected_by(quotes, quotes):
        if not armed.peak or (quote := quotes[ticker := armed.ticker]).suspect:
            continue
        price = quote.peak_price(armed.short)
        if price is None or (price >= armed.peak if armed.short else price <= armed.peak):
            continue
        if not staleness(ticker, quote, tx.ledger.policy.account_limits[name].of(ticker), tx.now):
            peaks[ticker] = price
    if peaks:
        tx.emit(PeaksRaised(name, peaks))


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
        for key in ("tighten_only", "require_stop", "max_risk_per_trade_pct"):
            if key in limits.in_force and not limits.is_shadow(key):
                raise Problem("forbidden", f"under {key}, only an operator can remove a stop on {armed.ticker}")


def _checked(written: dict[str, object], ticker: str, moved: list[Exit], snapshot: AccountSnapshot) -> Levels:
    """The levels are read and checked as a bot's are, except that none is dropped."""
    notes: list[Finding] = []
    why = in_account_currency(ticker, written := dict(written), {}, snapshot.policy.trading_rules(snapshot.name), notes)
    stated = why or read_exits(written, "set_exits", ALL_KINDS, notes)
    if any(it.code == "filler_dropped" for it in notes):
        raise Problem("invalid_request", "a level can be moved, but not taken off; remove the exit and add another")
    if isinstance(stated, Finding):
        raise Problem("invalid_request", stated.message)
    action = replace(Action(0, ticker, "set_exits", notes=tuple(notes)), **stated)
    if isinstance(checked := levels_for(action, moved, snapshot), Finding):
        raise Problem("invalid_request", checked.message)
    if any(it.code == "field_dropped" for it in checked[0].notes):
        raise Problem("invalid_request", "take_profit must be one price, or one distance, beyond the present price")
    return checked[1]
