"""Stops an account at a loss limit, at a margin call or with its books in doubt, and lets an operator resume it."""

from datetime import datetime
from decimal import ROUND_UP, Decimal

from msgspec.structs import replace

from contracts.amounts import ZERO, plain
from contracts.controls import DRIFT, LOSS_LIMITS, MAINTENANCE, ORDER_UNKNOWN, STRICTNESS, Control, State, Target
from contracts.problems import Problem
from gateway.config.limits import Limits
from gateway.core.controls import GATEWAY, bar_if_kept, set_control, tighten
from gateway.core.margin import charge_financing, liquidate
from gateway.core.restore import end_recovery
from gateway.core.risk_events import Marked
from gateway.core.transaction import Transaction
from gateway.risk.holdings import holdings_of
from gateway.risk.limits.loss import daily_loss, drawdown
from gateway.risk.limits.proposal import Objection
from gateway.risk.market import Market
from portfolio import Portfolio
from portfolio.marks import Marks, marked


def check_all_breakers(tx: Transaction) -> None:
    for name in tx.ledger.policy.accounts:
        check_breakers(tx, name)


def check_breakers(tx: Transaction, name: str) -> None:
    if name not in tx.ledger.policy.accounts:
        return  # A reload dropped it while its broker was answering.
    account = tx.ledger.accounts[name]
    if account.portfolio.accounting.carries_shorts:
        _check_margin(tx, name)
    check_losses(tx, name)
    if not account.is_paper:
        _check_broker(tx, name)


def _check_margin(tx: Transaction, name: str) -> None:
    if is_paper := tx.ledger.accounts[name].is_paper:
        charge_financing(tx, name)
    books = tx.ledger.accounts[name].portfolio
    if books.accounting.is_isolated:
        if is_paper:
            liquidate(tx, name)
        return
    held = holdings_of(tx.ledger, name, books, is_paper)
    if (excess := books.balance + held.worth - held.maintenance) < ZERO:
        lacking = plain((-excess).quantize(Decimal("0.01"), ROUND_UP))
        _trip(tx, name, MAINTENANCE, f"equity is {lacking} below the maintenance margin")


def _check_broker(tx: Transaction, name: str) -> None:
    """Restrict an account to reducing while its books may differ from its broker's."""
    account, patience = tx.ledger.accounts[name], tx.ledger.settings(name).unknown_timeout
    if (drift := account.broker.drift) and drift.unexplained:
        _trip(tx, name, DRIFT, f"the books differ from the broker: {drift.unexplained[0]}")
    for tracked in account.orders.in_doubt():
        if tracked.sent_at and abs(tx.now - tracked.sent_at) >= patience:
            _trip(tx, name, ORDER_UNKNOWN, f"the broker has not said what became of order {tracked.order.id}")


def _trip(tx: Transaction, name: str, cause: str, reason: str) -> None:
    tighten(tx, Control(Target("account", name), "reducing", GATEWAY, reason, tx.now, cause))


def lift(tx: Transaction, name: str, cause: str, by: str, reason: str) -> None:
    """Resume an account that `cause`, and nothing else, has stopped."""
    target = Target("account", name)
    if (held := tx.ledger.controls.get(target.key)) and held.tripped == cause:
        set_state(tx, target, "active", by, reason)


def check_losses(tx: Transaction, name: str) -> None:
    ledger = tx.ledger
    limits, account = ledger.policy.account_limits[name].general, ledger.accounts[name]
    held, books = account.marks, account.portfolio
    if limits.max_daily_loss_pct is None and limits.max_drawdown_pct is None:
        # They last out the day, so that a limit which is dropped and put back finds the loss as it was.
        if held is not None and ledger.day(name, tx.now).date > held.day:
            tx.emit(Marked(name, None))
        return
    holdings, marks = holdings_of(ledger, name, books, account.is_paper), held
    equity = books.balance + holdings.worth
    if marks and marks.ex_dividends:
        marks = _with_dividends_priced(marks, Market(ledger, name), tx.now)
    if marks and marks.unquoted:
        marks = _with_first_quotes(marks, Market(ledger, name), books)
    marks = marked(marks, ledger.day(name, tx.now).date, equity)
    if marks.unquoted != holdings.unquoted:
        marks = replace(marks, unquoted=holdings.unquoted)
    if marks is not held:
        tx.emit(Marked(name, marks))
    for limit, objection in _reached(limits, marks, equity):
        _trip(tx, name, limit, objection.why.message)


def _with_first_quotes(marks: Marks, market: Market, books: Portfolio) -> Marks:
    """Move the marks by what a holding's first quote changes, since that is neither a gain nor a loss."""
    held = ((books.positions[it], market.quote(it)) for it in marks.unquoted if it in books.positions)
    found = sum(position.value(quote) - position.cost for position, quote in held)
    return marks.shifted(found) if found else marks


def _with_dividends_priced(marks: Marks, market: Market, now: datetime) -> Marks:
    """Let each dividend count as P&L once its ticker's price has moved."""
    waiting = (it for it in marks.ex_dividends if now < it.until)
    left = tuple(it for it in waiting if (quote := market.quote(it.ticker)) and quote.mid == it.price)
    if left == marks.ex_dividends:
        return marks
    counted = sum((it.amount for it in marks.ex_dividends), ZERO) - sum(it.amount for it in left)
    return replace(marks.shifted(-counted), ex_dividends=left)


def set_state(
    tx: Transaction, target: Target, state: State, by: str, reason: str, *, may_loosen: bool = True
) -> Control:
    """Halt, restrict or resume `target`. Returns the control that is then in force on it."""
    control, held = Control(target, state, by, reason, tx.now), tx.ledger.controls.get(target.key)
    if may_loosen:
        if target.scope == "account" and state != "halted":
            end_recovery(tx, target.name)
        set_control(tx, control)
        bar_if_kept(tx, target)
    elif state == "active" or (held and STRICTNESS[state] < STRICTNESS[held.state]):
        raise Problem("forbidden", "only an operator can resume or loosen a state")
    else:
        tighten(tx, control)
    if target.scope == "account" and state == "active" and target.name in tx.ledger.policy.accounts:
        if held and held.tripped in LOSS_LIMITS:
            _reset_marks(tx, target.name)
        # Lifting any other state accepts no loss: one that came about behind it trips now, in the operator's sight.
        check_breakers(tx, target.name)
    return tx.ledger.controls.get(target.key, control)


def _reset_marks(tx: Transaction, name: str) -> None:
    """Reset the marks when an operator lifts a breaker, or it would trip again at once."""
    marks, equity = tx.ledger.accounts[name].marks, latest_equity(tx, name)
    if marks is None:
        return
    limits = tx.ledger.policy.account_limits[name].general
    if moved := {LOSS_LIMITS[limit]: equity for limit, _ in _reached(limits, marks, equity)}:
        tx.emit(Marked(name, replace(marks, **moved)))


def _reached(limits: Limits, marks: Marks, equity: Decimal) -> list[tuple[str, Objection]]:
    """The loss limits that are enforced, and that `equity` has reached."""
    reached = []
    for key, check in ("max_daily_loss_pct", daily_loss), ("max_drawdown_pct", drawdown):
        limit = getattr(limits, key)
        if limit is not None and (objection := check(marks, equity, limit)) and not limits.is_shadow(key):
            reached.append((key, objection))
    return reached


def latest_equity(tx: Transaction, name: str) -> Decimal:
    """Equity at the latest quotes, however old, or else at cost: one missing quote must not hide other losses."""
    return Market(tx.ledger, name).worth(tx.ledger.accounts[name].portfolio)
