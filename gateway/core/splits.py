"""Applies a split to the quote and to each account."""

from datetime import datetime
from decimal import Decimal
from fractions import Fraction

from msgspec.structs import replace

from contracts.amounts import round_down
from contracts.corporate_actions import ActionRecord, CorporateAction
from contracts.market import Quote
from gateway.core.breakers import latest_equity
from gateway.core.corporate_events import FixedPriceSplit, SharesSplit
from gateway.core.events import QuestionClosed
from gateway.core.ledger import Ledger
from gateway.core.orders import cancel_each
from gateway.core.quotes import take_feed
from gateway.core.risk_events import Marked
from gateway.core.split_quotes import EARLY
from gateway.core.strategy_events import StrategySet
from gateway.core.transaction import Transaction
from gateway.strategies.splits import after_split
from portfolio.marks import after_transfer
from portfolio.ratios import is_nearer_split, is_visible, new_price, new_quantity, shows_split
from portfolio.splits import RECENT, Split, old_shares


def priced_since(ledger: Ledger, action: CorporateAction, late: datetime | None, now: datetime) -> datetime | None:
    """Since when the quote has been for new shares. None if it is not. `late` is an effective time that has passed."""
    ticker, ratio = action.ticker or "", action.factor
    quote, earliest = ledger.quotes.get(ticker), action.effective - EARLY if action.effective else now - RECENT
    if quote and (jump := quote.jump) and jump.time >= earliest:
        # Once the split is known to have happened, a rough match will do.
        matches = is_nearer_split if late and jump.time >= late and is_visible(ratio) else shows_split
        if matches(jump.before, jump.after, ratio):
            return jump.time
    if late is None or (quote and (quote.time or late) < late):
        return None
    if quote and quote.suspect and is_visible(ratio) and is_nearer_split(quote.mid, quote.suspect.bid, ratio):
        return None
    # A feed may send the old price again with a new time. Whoever held the shares throughout would have seen a jump.
    return None if ledger.was_held(ticker, late) and (quote is None or is_visible(ratio)) else late


def apply_split(tx: Transaction, record: ActionRecord) -> None:
    ledger, ticker = tx.ledger, record.action.ticker or ""
    first_quote = _explained_suspect(ledger.quotes.get(ticker), record.action.factor)
    at_brokers = [name for name, it in ledger.policy.accounts.items() if not it.is_paper and not record.was_priced]
    equities = {name: latest_equity(tx, name) for name in at_brokers}
    _split_quote(tx, record)
    for name in list(ledger.accounts):
        split_account(tx, name, record)
    for name, before in equities.items():
        # New shares that came from the broker were valued at the old price, which is neither a gain nor a loss.
        if (marks := ledger.accounts[name].marks) and (error := latest_equity(tx, name) - before):
            tx.emit(Marked(name, after_transfer(marks, before, error)))
    if first_quote:
        tx.end_entry()
        take_feed(tx, {ticker: first_quote})


def _split_quote(tx: Transaction, record: ActionRecord) -> None:
    ledger, ticker, ratio = tx.ledger, record.action.ticker or "", record.action.factor
    if (quote := ledger.quotes.get(ticker)) is None:
        if not record.was_priced and (fixed := ledger.fixed_quotes.get(ticker)):
            new = fixed.repriced(lambda it: new_price(it, ratio))
            tx.emit(FixedPriceSplit(ticker, ledger.policy.fixed_quotes[ticker], new))
    elif not record.was_priced:
        tx.set_quote(ticker, replace(quote.repriced(lambda it: new_price(it, ratio)), suspect=quote.suspect, jump=None))
    elif quote.jump and is_nearer_split(quote.jump.before, quote.jump.after, ratio):
        tx.set_quote(ticker, replace(quote, jump=None))


def _explained_suspect(quote: Quote | None, ratio: Fraction) -> Quote | None:
    """The suspect quote beside one for old shares, if the split explains it."""
    if not (quote and (it := quote.suspect) and shows_split(quote.mid, (it.bid + it.ask) / 2, ratio)):
        return None
    return Quote(it.bid, it.ask, it.time or quote.time)  # It is no fresher than it is known to be.


def split_account(tx: Transaction, name: str, record: ActionRecord) -> None:
    action, since, account = record.action, record.as_of, tx.ledger.accounts[name]
    ticker, why = action.ticker or "", f"{action.ticker} was split, at a ratio of {action.ratio}"
    split = Split(ticker, action.ratio or "1", since, record.price, _step(tx.ledger, name, ticker))
    is_affected = since is None or bool(old_shares(account, split, tx.now).quantity)
    cancel_each(tx, name, lambda it: it.order.ticker == ticker and (is_affected or it.placed_at < record.when), why)
    if since is None or tx.now - since <= RECENT:
        for id, asked in list(tx.ledger.accounts[name].questions.items()):
            if ticker in (asked.action.ticker, *asked.question.options):
                tx.emit(QuestionClosed(name, id, "expired"))
    account = tx.ledger.accounts[name]
    is_marked = account.marks is not None and record.was_priced and name in tx.ledger.policy.accounts
    before = latest_equity(tx, name) if is_marked else None
    if ticker in account.portfolio.positions or ticker in account.history or account.orders or account.closed:
        tx.emit(SharesSplit(name, split))
    _split_strategies(tx, name, record, split.step)
    if before is not None and since:
        _correct_marks(tx, name, since, before)


def _step(ledger: Ledger, name: str, ticker: str) -> Decimal | None:
    """None at a broker, which may hold a part of a share that the configuration would not trade."""
    instrument = ledger.policy.instrument(ticker)
    return instrument.step if instrument and ledger.accounts[name].is_paper else None


def _split_strategies(tx: Transaction, name: str, record: ActionRecord, step: Decimal | None) -> None:
    """Restate the rules that were written for old shares. Each is set again, which keeps their order."""
    ratio, account = record.action.factor, tx.ledger.accounts[name]
    records = [it for it in account.strategies.values() if it.strategy.ticker == record.action.ticker]
    rules = {}
    for it in records:
        if record.as_of is None or it.time < record.as_of:
            rule = after_split(it.strategy, ratio)
            if quantity := rule.size.get("quantity"):
                exact = new_quantity(quantity, ratio)
                rule = replace(rule, size={"quantity": (step and round_down(exact, step)) or exact})
            rules[it.id] = rule
    if any(rules.get(it.id, it.strategy) != it.strategy for it in records):
        for it in records:
            tx.emit(StrategySet(name, replace(it, strategy=rules.get(it.id, it.strategy))))


def _correct_marks(tx: Transaction, name: str, since: datetime, before: Decimal) -> None:
    """From `since` until now, equity counted old shares at the new price. A mark that was taken then is as wrong."""
    account = tx.ledger.accounts[name]
    equity = latest_equity(tx, name)
    if (marks := account.marks) is None or not (error := equity - before):
        return
    day_start = marks.day_start + error if tx.ledger.day(name, since).date < marks.day else marks.day_start
    peak = max(marks.peak + error, day_start, equity) if error < 0 else marks.peak
    tx.emit(Marked(name, replace(marks, day_start=day_start, peak=peak)))
