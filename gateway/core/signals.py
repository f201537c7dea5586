"""Turns what a closed bar says of a strategy into a decision. A live gateway and a backtest both come through here."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, Literal
from zoneinfo import ZoneInfo

from msgspec import Struct

from contracts.action_table import CLOSES, ENTRIES, SIDE_OF
from contracts.actions import STATED_FIELDS, Action, ContractRules
from contracts.amounts import PERCENT, is_amount, plain, round_down, to_json_with_numbers
from contracts.bars import length_of
from contracts.findings import Finding, finding
from contracts.loop import UNRESTRAINED, Restraint
from contracts.reading import Reading
from contracts.strategies import Signal, Strategy, StrategyRecord, Window
from gateway.config import Policy
from gateway.config.calendars import closing_time, next_open
from gateway.core.decide import Examined, Submission, decide
from gateway.core.ledger import Ledger
from gateway.core.records import Labels
from gateway.core.strategy_events import BarSpent
from gateway.core.transaction import Transaction
from gateway.parsing.contract import Checked
from gateway.risk import AccountSnapshot
from gateway.risk.exit_checks import shown_price
from gateway.risk.measures import MissingData, equity, staleness
from gateway.risk.terms import believed_quote, instrument_of
from gateway.strategies.series import series_of
from gateway.strategies.wording import in_words

PROMPT = "strategy"
Skip = Literal["in_position", "max_trades_per_day", "window"]
"""Why an entry signal is no order, by the strategy's own rule."""
_FIRST_QUOTE = timedelta(minutes=1)
_NO_DIALECT, _NO_READING = ContractRules(), Reading([])


class Evaluation(Struct, frozen=True):
    """What one closed bar says of one strategy."""

    bar: datetime
    enters: bool
    exits: bool
    values: dict[str, float]


def take_signal(tx: Transaction, account: str, id: str, it: Evaluation) -> Skip | None:
    record = tx.ledger.accounts[account].strategies.get(id)
    if record is None or record.state != "active" or (record.last_bar and it.bar <= record.last_bar):
        return None
    if (it.exits or record.is_exiting) and holds(tx.ledger, record):
        if not _is_waiting(tx.ledger, record, tx.now):
            _submit(tx, record, it, _close(record))
        tx.emit(BarSpent(account, id, it.bar, is_exiting=True))
    elif it.enters:
        skip = why_no_entry(tx.ledger, record, it.bar, tx.now)
        is_taken = not skip and _submit(
            tx, record, it, _entry(AccountSnapshot(tx.ledger, account, tx.now), record.strategy, it)
        )
        # Even when skipped, or a restart could find the reason gone and enter late.
        tx.emit(BarSpent(account, id, it.bar, tx.ledger.day(account, tx.now).date if is_taken else None))
        return skip
    return None


def holds(ledger: Ledger, record: StrategyRecord) -> bool:
    """What is too small to trade is no position."""
    if not record.held:
        return False
    rules = ledger.accounts[record.account].broker.rules.get(record.strategy.ticker)
    return rules is None or record.held >= max(rules.min_quantity, min(rules.steps.values()))


def why_no_entry(ledger: Ledger, record: StrategyRecord, bar: datetime, now: datetime) -> Skip | None:
    rule = record.strategy
    end = bar + length_of(rule.timeframe)
    # A stop that fired after the bar, as at a gap on the next open, leaves that bar one that ended in a position.
    if holds(ledger, record) or (record.closed_at and record.closed_at >= end) or _is_waiting(ledger, record, now):
        return "in_position"
    if window := rule.window:
        zone = ZoneInfo(window.timezone or ledger.settings(record.account).timezone)
        if not all(_is_within(window, it.astimezone(zone)) for it in (end, now)):
            return "window"
    most = rule.max_trades_per_day
    if most and record.entries >= most and record.day == ledger.day(record.account, now).date:
        return "max_trades_per_day"
    return None


def timing(ledger: Ledger, record: StrategyRecord, bar: datetime, now: datetime) -> Literal["early", "due", "stale"]:
    """For a live signal. It is due at the next bar's open, and stale once that bar should have closed."""
    rule, policy = record.strategy, ledger.policy
    length = length_of(rule.timeframe)
    end = due = bar + length
    if (calendar := calendar_of(policy, record.account, rule.ticker)) and next_open(calendar, bar) < end:
        due = next_open(calendar, end)
    if not due <= now < due + length:
        return "early" if now < due else "stale"
    quote, limits = ledger.quotes.get(rule.ticker), policy.account_limits[record.account].of(rule.ticker)
    is_from_last_session = quote and quote.time and end < due and quote.time < due and now < due + _FIRST_QUOTE
    is_unusable = is_from_last_session or (quote and staleness(rule.ticker, quote, limits, now))
    # In the end it goes to admission all the same, which names what is wrong with the quote.
    return "early" if is_unusable and now < due + length / 2 else "due"


def calendar_of(policy: Policy, account: str, ticker: str) -> str | None:
    instrument = policy.instrument(ticker)
    return (instrument and instrument.calendar) or policy.account_limits[account].of(ticker).trading_hours


def end_of(policy: Policy, record: StrategyRecord, bar: datetime) -> datetime:
    """A day's bar closes with its market."""
    rule = record.strategy
    return closing_time(calendar_of(policy, record.account, rule.ticker), bar, bar + length_of(rule.timeframe))


def _is_within(window: Window, time: datetime) -> bool:
    clock = f"{time.hour:02}:{time.minute:02}"
    return window.start <= clock < window.end if window.start < window.end else not window.end <= clock < window.start


def _is_waiting(ledger: Ledger, record: StrategyRecord, now: datetime) -> bool:
    """For an order of its own, or for an operator to review one."""
    account, name = ledger.accounts[record.account], record.strategy.name
    is_asked = any(it.bot == name and now < it.question.expires_at for it in account.questions.values())
    return is_asked or any(it.bot == name and not it.order.stop_price for it in account.orders.values())


def _submit(tx: Transaction, record: StrategyRecord, it: Evaluation, action: Action | Finding) -> bool:
    """Whether an order was placed, or waits for an operator. The strategy contract has vouched for its terms."""
    rule, is_sized = record.strategy, not isinstance(action, Finding)
    submission = Submission(
        record.account,
        _response(rule, it, action) if tx.is_stored else b"",
        Labels(rule.name, None, PROMPT),
        key=f"strategy {record.id} {it.bar.timestamp():.0f}" if tx.is_stored else None,
        restraint=Restraint(bar=action) if isinstance(action, Finding) else UNRESTRAINED,
        signal=Signal(record.id, it.bar, it.values),
    )
    request = action if isinstance(action, Finding) else Checked([action], (), _NO_READING)
    decide(tx, submission, Examined(_NO_DIALECT, request))
    return is_sized and tx.records[-1].decision.verdicts[0].status != "rejected"


def _response(rule: Strategy, it: Evaluation, action: Action | Finding) -> bytes:
    """What is stored in place of a model's response. A replay reads it back to the same action."""
    if isinstance(action, Finding):
        return b""
    why = in_words(rule.entry if action.action in ENTRIES else rule.exit or rule.entry)
    why = why if it.exits or action.action in ENTRIES else f"the position is still open after the signal {why}"
    values = ", ".join(f"{name} {value:.8g}" for name, value in it.values.items())
    stated = {key: value for key in STATED_FIELDS if (value := getattr(action, key)) is not None}
    return to_json_with_numbers(
        {"actions": [stated], "reasoning": f"On the bar of {it.bar.isoformat()}, {why}: {values}"}
    )


def _close(record: StrategyRecord) -> Action:
    return Action(0, record.strategy.ticker, CLOSES[record.strategy.direction == "short"], quantity=record.held)


def _entry(snapshot: AccountSnapshot, rule: Strategy, it: Evaluation) -> Action | Finding:
    """The action, with its levels and its size worked out at the price that it would fill at."""
    short = rule.direction == "short"
    if isinstance(quote := believed_quote(rule.ticker, snapshot), Finding):
        return quote
    side, sign = SIDE_OF[ENTRIES[short]], -1 if short else 1
    price = snapshot.settings.costs.slipped(quote.price(side), side)
    terms: dict[str, Any] = {"leverage": rule.leverage if snapshot.portfolio.accounting.is_isolated else None}
    stops = []
    for key, way in (("stop_loss", -sign), ("take_profit", sign), ("trailing_stop", -sign)):
        if (level := getattr(rule, key)) is None:
            continue
        if series := series_of(level):
            exact = shown_price(price + way * series.times * Decimal(repr(it.values[series.base])))
            if exact <= 0 or exact == price or not is_amount(exact):
                return finding("price_invalid", detail=f"{key} {level} from {plain(price)} is no usable price")
            terms[key], away = plain(exact), abs(exact - price)
        else:
            terms[key], away = level, price * Decimal(level[:-1]) * PERCENT
        stops += [away] * (key != "take_profit")
    size = _size(snapshot, rule, stops)
    return size if isinstance(size, Finding) else Action(0, rule.ticker, ENTRIES[short], **size, **terms)


def _size(snapshot: AccountSnapshot, rule: Strategy, stops: list[Decimal]) -> dict[str, Any] | Finding:
    """`stops` has how far each is from the price."""
    ((key, size),) = rule.size.items()
    if key != "risk_pct":
        return {key: size}
    if isinstance(instrument := instrument_of(rule.ticker, snapshot), Finding):
        return instrument
    try:
        quantity = round_down(equity(snapshot) * size * PERCENT / min(stops), instrument.step)
    except MissingData as missing:
        return missing.why
    if not quantity:
        return finding(
            "order_too_small", ticker=rule.ticker, why=f"one step would lose over {plain(size)}% at its stop"
        )
    return (
        {"quantity": quantity} if is_amount(quantity) else finding("order_too_large", ticker=rule.ticker, limit="1e18")
    )
