"""Admits a strategy to an account, and lets an operator start and stop it."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from contracts.action_table import ENTRIES
from contracts.amounts import ONE, ZERO, plain
from contracts.bars import length_of
from contracts.findings import Finding, finding
from contracts.problems import Problem
from contracts.strategies import Strategy, StrategyRecord, StrategyVerdict
from gateway.config import Policy
from gateway.core.events import QuestionClosed
from gateway.core.ledger import Ledger
from gateway.core.orders import cancel_each
from gateway.core.signals import end_of
from gateway.core.strategy_events import BarSpent, StrategySet
from gateway.core.transaction import Transaction
from gateway.strategies.contract import check_strategy, verdict_of

MOST_STRATEGIES = 200
"""On one account."""


def examine_strategy(policy: Policy, account: str, response: bytes | str) -> StrategyVerdict:
    return for_account(policy, account, check_strategy(response, policy.trading_rules(account)))


def for_account(policy: Policy, account: str, verdict: StrategyVerdict) -> StrategyVerdict:
    """The contract's verdict, less what this account could never trade."""
    if verdict.strategy and (objections := list(_objections(policy, account, verdict.strategy))):
        return verdict_of(None, [*objections, *verdict.findings])
    return verdict


def _objections(policy: Policy, account: str, it: Strategy) -> Iterator[Finding]:
    kind = policy.accounts[account].accounting
    if listings := policy.listings.get(it.ticker):
        yield finding("ambiguous_scope", words=it.ticker, why=f"it may be {' or '.join(listings)}")
    elif policy.instrument(it.ticker) is None:
        yield finding("unknown_ticker", ticker=it.ticker)
    elif instrument := policy.in_subunits.get(it.ticker):
        yield finding("quoted_in_subunits", ticker=it.ticker, unit=instrument.quoted_in, what="bars and rules")
    if it.direction == "short" and not kind.carries_shorts:
        yield finding("not_representable", what="a short on a cash account")
    if it.leverage and it.leverage != ONE and not kind.is_isolated:
        yield finding("not_representable", what=f"leverage {plain(it.leverage)} on an account without perpetuals")


def add_strategy(tx: Transaction, account: str, strategy: Strategy, by: str) -> StrategyRecord:
    """Keep it as a draft. One that is kept already is returned as it stands, so a retry adds nothing."""
    tx.ledger.settings(account)
    records = tx.ledger.accounts[account].strategies
    if same := next((it for it in records.values() if it.strategy == strategy), None):
        return same
    idle = (id for id, it in records.items() if it.state != "active" and not it.held)
    evicts = next(idle, None) if len(records) >= MOST_STRATEGIES else None
    if len(records) >= MOST_STRATEGIES and evicts is None:
        raise Problem("invalid_request", f"{account} has {MOST_STRATEGIES} strategies in use; stop one first")
    record = StrategyRecord(tx.next_id(), account, strategy, "draft", by, tx.now)
    tx.emit(StrategySet(account, record, evicts))
    return record


def find_strategy(ledger: Ledger, id: str) -> StrategyRecord:
    for name in ledger.policy.accounts:
        if record := ledger.accounts[name].strategies.get(id):
            return record
    raise Problem("not_found", "there is no such strategy")


def activate(tx: Transaction, id: str, by: str, newest_bar: datetime | None) -> StrategyRecord:
    """Start it, in place of any other version with its name. Bars up to `newest_bar` only warm it up."""
    record = find_strategy(tx.ledger, id)
    name, rule = record.account, record.strategy
    if record.state == "active":
        return record
    if why := next(_objections(tx.ledger.policy, name, rule), None):
        raise Problem("invalid_request", why.message)
    versions = [it for it in tx.ledger.accounts[name].strategies.values() if it.strategy.name == rule.name]
    for it in versions:
        if it.held and (it.strategy.ticker, it.strategy.direction) != (rule.ticker, rule.direction):
            holding = f"{plain(it.held)} {it.strategy.ticker}"
            raise Problem("name_in_use", f"{rule.name} still holds {holding}; close that, or choose another name")
    last = next((it for it in reversed(versions) if it.last_bar), record)
    for it in versions:
        if it.id != id and (it.state == "active" or it.held):
            _set_stopped(tx, replace(it, held=ZERO), by)
    # With no history yet, whatever closed before this moment is history.
    warm = max(filter(None, (newest_bar or tx.now - length_of(rule.timeframe), record.last_bar, _spent(last, rule))))
    held = sum((it.held for it in versions), ZERO)
    active = replace(record, state="active", by=by, time=tx.now, last_bar=warm, held=held, is_exiting=False)
    tx.emit(StrategySet(name, active := replace(active, day=last.day, entries=last.entries, closed_at=last.closed_at)))
    return active


def _spent(earlier: StrategyRecord, rule: Strategy) -> datetime | None:
    return earlier.last_bar if earlier.strategy.timeframe == rule.timeframe else None


def take_as_history(tx: Transaction, ticker: str, timeframe: str, newest: datetime) -> None:
    """Several new bars at once are a backfill. It gives no signal to a strategy that began after they had closed."""
    for name in tx.ledger.policy.accounts:
        for it in tx.ledger.accounts[name].strategies.values():
            is_its = it.state == "active" and (it.strategy.ticker, it.strategy.timeframe) == (ticker, timeframe)
            if is_its and it.last_bar and it.last_bar < newest and end_of(tx.ledger.policy, it, newest) <= it.time:
                tx.emit(BarSpent(name, it.id, newest))


def stop(tx: Transaction, id: str, by: str) -> StrategyRecord:
    """It gives no more signals. Its position stays, and so do the exits on it."""
    if (record := find_strategy(tx.ledger, id)).state == "active":
        _set_stopped(tx, record, by)
    elif record.state == "draft":
        tx.emit(StrategySet(record.account, replace(record, state="stopped", by=by, time=tx.now)))
    return find_strategy(tx.ledger, id)


def _set_stopped(tx: Transaction, record: StrategyRecord, by: str) -> None:
    tx.emit(StrategySet(record.account, replace(record, state="stopped", by=by, time=tx.now)))
    name, questions = record.strategy.name, tx.ledger.accounts[record.account].questions
    for id in [id for id, it in questions.items() if it.bot == name and it.action.action in ENTRIES]:
        tx.emit(QuestionClosed(record.account, id, "expired"))
    cancel_each(tx, record.account, lambda it: it.bot == name and it.order.opens, f"{name} was stopped")
