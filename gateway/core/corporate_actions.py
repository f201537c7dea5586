"""Takes corporate actions, and applies each once, at its time."""

from datetime import datetime, timedelta
from fractions import Fraction

from msgspec.structs import replace

from contracts.controls import CORPORATE_ACTION, Control, Target
from contracts.corporate_actions import ActionRecord, CorporateAction
from contracts.currencies import from_subunits
from contracts.problems import Problem
from gateway.core.breakers import check_all_breakers
from gateway.core.corporate_events import ActionRecorded, IncomeBooked
from gateway.core.corporate_register import MOST_PENDING
from gateway.core.income import pay_dividend
from gateway.core.ledger import Ledger
from gateway.core.orders import cancel_each
from gateway.core.risk_events import StateSet
from gateway.core.split_quotes import EARLY
from gateway.core.splits import apply_split, priced_since
from gateway.core.transaction import Transaction
from portfolio.position_history import first_since
from portfolio.ratios import magnitude, new_price

# Two sources may date one split by its record date, its payable date or its ex-date, and round its ratio.
_SAME_SPLIT = timedelta(days=7)
_SAME_RATIO = Fraction(101, 100)
_SAME_DIVIDEND = timedelta(hours=23)


def announce(tx: Transaction, action: CorporateAction, by: str, *, is_exact: bool = False) -> ActionRecord:
    """Apply it, or keep it until its time.

    `is_exact` is for a backtest that gives each at its very time: no quote has shown it, and no other is the same.
    """
    ledger, register = tx.ledger, tx.ledger.corporate_actions
    action = _in_books(ledger, action)
    if known := register.find(action.id):
        if known.action != action:
            fix = "withdraw that one if it is pending, and give this one another id"
            raise Problem("id_reused", f"the id {action.id!a} is that of another {known.action.type}; {fix}")
        return known
    _require_target(ledger, action)
    record = ActionRecord(action, "pending", by, tx.now)
    _require_new(ledger, record, is_exact=is_exact)
    if record.when <= tx.now:
        late = record.when if record.when < tx.now else None
        return _apply(tx, _planned(ledger, record, tx.now, late, is_exact=is_exact))
    if len(register.pending) >= MOST_PENDING:
        raise Problem("invalid_request", f"{MOST_PENDING} corporate actions are pending; post this one nearer its time")
    tx.emit(ActionRecorded(record))
    return record


def withdraw(tx: Transaction, id: str, by: str) -> ActionRecord:
    """Its id stays taken, so that a feed which lists it again does not bring it back."""
    if (record := tx.ledger.corporate_actions.find(id)) is None:
        raise Problem("not_found", "there is no corporate action with that id")
    if record.status == "applied":
        raise Problem("already_applied", "it has applied already; a split is undone by one of the inverse ratio")
    if record.status == "pending":
        tx.emit(ActionRecorded(record := replace(record, status="withdrawn", by=by, time=tx.now)))
    return record


def apply_due(tx: Transaction) -> None:
    """Runs ahead of every command, so nothing that comes after an action's time meets the books without it."""
    for record in tx.ledger.corporate_actions.pending:
        if record.when > tx.now:
            return
        try:
            planned = _planned(tx.ledger, record, tx.now, None)
        except Problem as problem:
            planned = replace(record, status="applied", time=tx.now, blocked=problem.detail)
        _apply(tx, planned)


def is_blocked(ledger: Ledger, ticker: str) -> bool:
    held = ledger.controls.get(Target("ticker", ticker).key)
    return held is not None and held.tripped == CORPORATE_ACTION


def _in_books(ledger: Ledger, action: CorporateAction) -> CorporateAction:
    """With the tickers and the unit that the books use."""
    ticker, new = (ledger.policy.aliases.get(it or "", it) for it in (action.ticker, action.new_ticker))
    action, instrument = replace(action, ticker=ticker, new_ticker=new), ledger.policy.instrument(ticker or "")
    if action.per_share is None:
        return action
    units = {it.currency for it in ledger.accounts.values()}
    if instrument and instrument.currency:
        units = {instrument.currency, instrument.quoted_in or instrument.currency}
    is_in_doubt = instrument and instrument.quoted_in and action.currency is None
    if is_in_doubt or action.currency not in (None, *units):
        raise Problem("invalid_request", f"say what per_share is in: give currency, as {' or '.join(sorted(units))}")
    is_subunit = instrument and action.currency and action.currency == instrument.quoted_in
    return replace(action, per_share=from_subunits(action.per_share) if is_subunit else action.per_share, currency=None)


def _require_target(ledger: Ledger, action: CorporateAction) -> None:
    """One for a mistyped name must not seem to work."""
    if (ticker := action.ticker) is None:
        ledger.settings(action.account or "")
    elif not ledger.is_held(ticker):
        if listings := ledger.policy.listings.get(ticker):
            raise Problem("not_found", f"{ticker} has several listings; post one for each of {', '.join(listings)}")
        if ledger.policy.instrument(ticker) is None and ticker not in ledger.quotes:
            raise Problem("not_found", f"{ticker} is not listed, quoted or held; check the ticker")


def _require_new(ledger: Ledger, new: ActionRecord, *, is_exact: bool) -> None:
    register, action = ledger.corporate_actions, new.action
    if (forgotten := register.forgotten_until.get(action.type)) and action.effective and action.effective <= forgotten:
        why = f"the ids of those up to {forgotten.isoformat()} are no longer kept"
        raise Problem("invalid_request", f"this {action.type} may have applied already: {why}")
    alike = [it for it in register.ended + register.pending if it.action.ticker == action.ticker]
    alike = [it for it in alike if it.action.type == action.type and it.status != "withdrawn" and not it.blocked]
    for at, old in enumerate(alike):
        is_undone = action.ratio and any(it.action.factor * old.action.factor == 1 for it in alike[at + 1 :])
        if _is_same_event(old, new) and not is_undone and not (is_exact and old.when != new.when):
            detail = f"this {action.type} of {action.ticker} is {old.status} already, under the id {old.action.id!a}"
            fix = "; to change its time, withdraw that one first" if old.status == "pending" else ""
            raise Problem("already_announced", detail + fix, id=old.action.id)


def _is_same_event(old: ActionRecord, new: ActionRecord) -> bool:
    one, other, apart = old.action, new.action, abs(old.when - new.when)
    is_dated = bool(one.effective or other.effective)
    if one.type == "split":
        is_alike = apart <= _SAME_SPLIT and magnitude(one.factor / other.factor) <= _SAME_RATIO
        return is_alike and (is_dated or old.by != new.by)
    return one.type == "dividend" and is_dated and apart <= _SAME_DIVIDEND and one.per_share == other.per_share


def _planned(
    ledger: Ledger, record: ActionRecord, now: datetime, late: datetime | None, *, is_exact: bool = False
) -> ActionRecord:
    """The record as it will apply. `late` is its effective time, if the books have run on past that."""
    action, record = record.action, replace(record, status="applied", time=now)
    if (ticker := action.ticker) is None:
        return record
    if action.type not in ("split", "dividend"):
        what = "corporate action" if action.type == "other" else action.type.replace("_", "-")
        into, note = f" into {action.new_ticker}" * bool(action.new_ticker), f" ({action.note})" * bool(action.note)
        return replace(record, blocked=f"a {what}{into} cannot be applied to the books{note}")
    quote = ledger.quotes.get(ticker) or ledger.fixed_quotes.get(ticker)
    if action.type == "dividend":
        _require_known_positions(ledger, ticker, late, late)
        was_priced = bool(late and quote and quote.time and quote.time > late)
        return replace(record, as_of=late, price=quote.mid if quote else None, was_priced=was_priced)
    priced = None if is_exact else priced_since(ledger, action, late, now)
    if priced and not action.effective:
        _require_opened_before(ledger, ticker, priced)
    as_of = min(filter(None, (late, priced)), default=None)
    _require_known_positions(ledger, ticker, as_of, priced or datetime.max.replace(tzinfo=now.tzinfo))
    quote = quote if priced or quote is None else quote.repriced(lambda it: new_price(it, action.factor))
    return replace(record, as_of=as_of, price=quote.mid if quote else None, was_priced=priced is not None)


def _require_opened_before(ledger: Ledger, ticker: str, priced: datetime) -> None:
    """A broker splits hours before the first new quote, so an opening state from those hours may be in either size."""
    for name, it in ledger.accounts.items():
        is_new = not it.is_paper and it.opened_at and priced - EARLY <= it.opened_at < priced
        if is_new and it.position_at(ticker, priced).quantity:
            why = f"{name} took its {ticker} from its broker just before the price showed the split"
            raise Problem("traded_since", f"{why}, and may hold new shares; give the start of the ex-date as effective")


def _require_known_positions(ledger: Ledger, ticker: str, as_of: datetime | None, priced: datetime | None) -> None:
    """Refuse it if what was held at `as_of` is not known, or paper traded at the old price from then until `priced`."""
    for name, account in ledger.accounts.items():
        if as_of is None or priced is None or (span := first_since(account.history.get(ticker, ()), as_of)) is None:
            continue
        if span.first < as_of:
            why = f"{name} traded {ticker} both before and after {as_of.isoformat()}, and what it held then is not kept"
        elif account.is_paper and span.first < priced:
            why = f"{name} traded {ticker} after {as_of.isoformat()}, at a price from before the split"
        else:
            continue
        raise Problem("traded_since", f"{why}; give a later effective time, or none to apply it to what is held now")


def _apply(tx: Transaction, record: ActionRecord) -> ActionRecord:
    action = record.action
    check_all_breakers(tx)  # A day that has just begun starts from the equity before it.
    tx.end_entry()
    tx.emit(ActionRecorded(record))
    if record.blocked:
        _block(tx, action.ticker or "", f"{action.id}: {record.blocked}", record.by)
    elif action.type == "split":
        apply_split(tx, record)
    elif action.type == "dividend":
        for name in tx.ledger.accounts:
            pay_dividend(tx, name, record)
    elif action.account and action.amount and action.type in ("interest", "fee"):
        amount = -action.amount if action.type == "fee" else action.amount
        tx.emit(IncomeBooked(action.account, action.type, "", amount))
    tx.end_entry()
    check_all_breakers(tx)
    tx.end_entry()
    return record


def _block(tx: Transaction, ticker: str, reason: str, by: str) -> None:
    """A halt on the ticker. It does not go through `set_control`, which refuses one when there are too many."""
    target = Target("ticker", ticker)
    if (held := tx.ledger.controls.get(target.key)) and held.state != "active" and held.tripped != CORPORATE_ACTION:
        reason = f"{held.state} by {held.by}, and then {reason}"  # Only a block of its own is lifted by itself.
    tx.emit(StateSet(Control(target, "halted", by, reason, tx.now, CORPORATE_ACTION)))
    for name in list(tx.ledger.accounts):
        cancel_each(tx, name, lambda it: it.order.ticker == ticker, f"ticker {ticker} is halted")
