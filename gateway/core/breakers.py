"""Stops an account that reaches a loss limit or whose books are in doubt, and lets an operator resume it."""

from decimal import Decimal

from msgspec.structs import replace

from contracts.amounts import exactly
from contracts.controls import DRIFT, LOSS_LIMITS, ORDER_UNKNOWN, STRICTNESS, Control, State, Target
from contracts.problems import Problem
from gateway.core.controls import GATEWAY, bar_if_kept, set_control, tighten
from gateway.core.restore import end_recovery
from gateway.core.risk_events import Marked
from gateway.core.transaction import Draft
from gateway.risk.limits.loss import daily_loss, drawdown
from gateway.risk.limits.proposal import Objection
from gateway.risk.market import Market
from portfolio import Portfolio
from portfolio.marks import Marks, marked


def watch_all(draft: Draft) -> None:
    for name in draft.ledger.policy.accounts:
        watch(draft, name)


@exactly
def watch(draft: Draft, name: str) -> None:
    if name not in draft.ledger.policy.accounts:
        return  # A reload dropped it while its broker was answering.
    _watch_losses(draft, name)
    if not draft.ledger.accounts[name].is_paper:
        _watch_broker(draft, name)


def _watch_broker(draft: Draft, name: str) -> None:
    """Books that cannot be trusted take on no new exposure."""
    account, patience = draft.ledger.accounts[name], draft.ledger.settings(name).unknown_timeout
    if drift := account.broker.drift:
        _trip(draft, name, DRIFT, f"the books differ from the broker: {drift.differences[0]}")
    for order_id, tracked in list(account.orders.items()):
        if tracked.is_in_doubt and tracked.sent_at and abs(draft.now - tracked.sent_at) >= patience:
            _trip(draft, name, ORDER_UNKNOWN, f"the broker has not said what became of order {order_id}")


def _trip(draft: Draft, name: str, cause: str, reason: str) -> None:
    tighten(draft, Control(Target("account", name), "reducing", GATEWAY, reason, draft.now, cause))


def lift(draft: Draft, name: str, cause: str, by: str, reason: str) -> None:
    """Resume an account that `cause`, and nothing else, has stopped."""
    target = Target("account", name)
    if (held := draft.ledger.controls.get(target.key)) and held.tripped == cause:
        set_state(draft, target, "active", by, reason)


def _watch_losses(draft: Draft, name: str) -> None:
    limits, held = draft.ledger.policy.account_limits[name].general, draft.ledger.accounts[name].marks
    if limits.max_daily_loss_pct is None and limits.max_drawdown_pct is None:
        # They last out the day, so that a limit which is dropped and put back finds the loss as it was.
        if held is not None and draft.ledger.day(name, draft.now).date > held.day:
            draft.emit(Marked(name, None))
        return
    market, books = Market(draft.ledger, name), draft.ledger.accounts[name].portfolio
    equity, unquoted = market.worth(books)
    today = draft.ledger.day(name, draft.now).date
    marks = marked(_with_first_quotes(held, market, books) if held and held.unquoted else held, today, equity)
    if marks.unquoted != unquoted:
        marks = replace(marks, unquoted=unquoted)
    if marks is not held:
        draft.emit(Marked(name, marks))
    for limit, objection in _reached(draft, name, marks, equity).items():
        if not limits.is_shadow(limit):
            _trip(draft, name, limit, objection.why.message)


def _with_first_quotes(marks: Marks, market: Market, books: Portfolio) -> Marks:
    """A holding's first quote shows what it was worth all along, which is neither a gain nor a loss."""
    held = ((books.positions[it], market.quote(it)) for it in marks.unquoted if it in books.positions)
    found = sum(position.quantity * quote.mid - position.cost for position, quote in held if quote)
    return replace(marks, day_start=marks.day_start + found, peak=marks.peak + found) if found else marks


@exactly
def set_state(draft: Draft, target: Target, state: State, by: str, reason: str, *, may_loosen: bool = True) -> Control:
    """Returns the control in force on `target`."""
    control, held = Control(target, state, by, reason, draft.now), draft.ledger.controls.get(target.key)
    if may_loosen:
        if target.scope == "account" and state != "halted":
            end_recovery(draft, target.name)
        set_control(draft, control)
        bar_if_kept(draft, target)
    elif state == "active" or (held and STRICTNESS[state] < STRICTNESS[held.state]):
        raise Problem("forbidden", "only an operator can resume or loosen a state")
    else:
        tighten(draft, control)
    if target.scope == "account" and state == "active" and target.name in draft.ledger.policy.accounts:
        if held and held.tripped in LOSS_LIMITS:
            _start_afresh(draft, target.name)
        # Lifting any other state accepts no loss: one that came about behind it trips now, in the operator's sight.
        watch(draft, target.name)
    return draft.ledger.controls.get(target.key, control)


def _start_afresh(draft: Draft, name: str) -> None:
    """An operator who lifts a breaker accepts the loss so far. Otherwise it would trip again at once."""
    marks, equity = draft.ledger.accounts[name].marks, latest_equity(draft, name)
    if marks is None:
        return
    limits = draft.ledger.policy.account_limits[name].general
    starts = {"max_daily_loss_pct": "day_start", "max_drawdown_pct": "peak"}
    if moved := {
        starts[limit]: equity for limit in _reached(draft, name, marks, equity) if not limits.is_shadow(limit)
    }:
        draft.emit(Marked(name, replace(marks, **moved)))


def _reached(draft: Draft, name: str, marks: Marks, equity: Decimal) -> dict[str, Objection]:
    limits = draft.ledger.policy.account_limits[name].general
    return {
        key: objection
        for key, check in (("max_daily_loss_pct", daily_loss), ("max_drawdown_pct", drawdown))
        if (limit := getattr(limits, key)) is not None and (objection := check(marks, equity, limit))
    }


def latest_equity(draft: Draft, name: str) -> Decimal:
    """At the latest quotes, however old, or else at cost: one missing quote must not hide a loss on the rest."""
    return Market(draft.ledger, name).worth(draft.ledger.accounts[name].portfolio)[0]
