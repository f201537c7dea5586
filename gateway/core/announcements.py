"""Brings the ledger's corporate actions in line with what a broker announces, and with what it has done."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from msgspec.structs import replace

from contracts.controls import CORPORATE_ACTION, Target
from contracts.corporate_actions import ActionRecord, CorporateAction
from contracts.problems import Problem
from gateway.core.breakers import set_state
from gateway.core.corporate_actions import announce, withdraw
from gateway.core.ledger import Ledger
from gateway.core.transaction import Transaction

_MOST_VERSIONS = 20
_DONE = "unannounced:"
_SAME_EVENT = timedelta(days=7)
# Dividends are many, and would fill the room for pending actions.
_DIVIDENDS_AHEAD = timedelta(days=1)
_IS_NO_FAULT = ("already_announced", "not_found")


def take_announced(
    tx: Transaction, by: str, tickers: Collection[str], listed: Collection[CorporateAction]
) -> dict[str, str]:
    """`listed` is all that `by` has for `tickers`. Returns why any were refused, by id."""
    ids = {it.id for it in listed}
    for it in tx.ledger.corporate_actions.pending:
        if it.by == by and it.action.ticker in tickers and it.action.id.partition("~")[0] not in ids:
            withdraw(tx, it.action.id, by)
    in_order = sorted(listed, key=lambda it: (it.effective or tx.now, it.type != "split"))
    refusals = {it.id: why for it in in_order if (why := _take(tx, by, it))}
    _lift_explained(tx, by)
    return refusals


def take_done(tx: Transaction, by: str, listed: Iterable[CorporateAction]) -> dict[str, str]:
    """Of what a broker has done to an account, take whatever nobody announced."""
    done = (replace(it, id=_DONE + it.id) for it in listed)
    return {it.id: why for it in done if not _is_known(tx.ledger, it, tx.now) and (why := _take(tx, by, it))}


def _lift_explained(tx: Transaction, by: str) -> None:
    """Resume each ticker that was blocked only because its split had yet to be announced."""
    register = tx.ledger.corporate_actions
    for it in register.ended:
        ticker, id = it.action.ticker or "", it.action.id
        held = tx.ledger.controls.get((target := Target("ticker", ticker)).key)
        is_its_block = held and held.tripped == CORPORATE_ACTION and held.reason.startswith(f"{id}:")
        is_announced = any(abs(split.when - it.when) <= _SAME_EVENT for split in register.splits_of(ticker))
        if id.startswith(_DONE) and it.action.type == "other" and is_its_block and is_announced:
            set_state(tx, target, "active", by, "its split has been announced")


def _take(tx: Transaction, by: str, action: CorporateAction) -> str | None:
    known, next_id = _latest_version(tx.ledger, action.id)
    if known and known.status == "pending" and replace(known.action, id=action.id) != action:
        known = withdraw(tx, known.action.id, by)
    if next_id is None or not (news := _news(tx, by, action, known)):
        return None
    try:
        announce(tx, replace(news, id=next_id), by)
    except Problem as problem:
        if problem.code in _IS_NO_FAULT:
            return None
        if news.type == "split":
            announce(tx, replace(_block(news, problem.detail), id=next_id), by)
        return problem.detail
    return None


def _news(tx: Transaction, by: str, action: CorporateAction, known: ActionRecord | None) -> CorporateAction | None:
    """What to announce for `action`, whose latest version in the ledger is `known`."""
    when, ticker = action.effective or tx.now, action.ticker or ""
    if known and known.status == "applied":
        is_corrected = known.action.type == "split" and known.action.ratio != action.ratio
        return _block(action, "the broker changed a split that had applied") if is_corrected else None
    if known and (known.status == "pending" or known.by != by):
        return None
    if action.type == "dividend":
        return action if when <= tx.now + _DIVIDENDS_AHEAD else None
    # One that is over concerns only those who held the shares then.
    return action if action.type == "split" or when > tx.now or tx.ledger.was_held(ticker, when) else None


def _latest_version(ledger: Ledger, id: str) -> tuple[ActionRecord | None, str | None]:
    """And the next one's id. An id is taken for good, and a broker may change an action, or list it anew."""
    known = None
    for version in range(_MOST_VERSIONS):
        if (record := ledger.corporate_actions.find(versioned := f"{id}~{version}" if version else id)) is None:
            return known, versioned
        known = record
    return known, None


def _block(action: CorporateAction, why: str) -> CorporateAction:
    return CorporateAction(action.id, "other", action.ticker, note=why)


def _is_known(ledger: Ledger, done: CorporateAction, now: datetime) -> bool:
    register = ledger.corporate_actions
    return any(
        done.ticker in (it.action.ticker, it.action.new_ticker)
        and (it.action.type != "dividend" and it.status != "withdrawn")
        and abs(it.when - (done.effective or now)) <= _SAME_EVENT
        for it in (*register.ended, *register.pending)
    )
