"""Gives their verdicts to the actions that make no order: a cancel and a `set_exits`."""

from collections.abc import Sequence

from msgspec.structs import replace

from contracts.actions import Action
from contracts.amounts import ZERO
from contracts.decisions import Verdict, verdict_on
from contracts.exits import Levels
from contracts.findings import Finding, finding
from contracts.limits import Breach
from gateway.risk.cancels import orders_to_cancel, own_orders
from gateway.risk.exit_checks import exit_room, levels_for, loosened
from gateway.risk.halts import stopped_by
from gateway.risk.questions import QuestionCollector
from gateway.risk.snapshot import AccountSnapshot
from gateway.risk.terms import instrument_of

_TIGHTEN_ONLY = "tighten_only"
_NOT_CANCELLED = "the cancel beside it was not admitted"


def judge_cancel(entry: Action | Verdict, snapshot: AccountSnapshot, collector: QuestionCollector) -> Verdict:
    """No halt or limit holds up a cancel. One that fails keeps the batch from adding to what it was to end."""
    if isinstance(entry, Verdict):
        if entry.ticker is None:
            for ticker in {it.order.ticker for it in snapshot.account.orders.values()}:
                if own_orders(ticker, snapshot):
                    snapshot.replace(ticker, [], _NOT_CANCELLED)
        return entry
    ticker = entry.ticker
    if listings := snapshot.policy.listings.get(ticker):
        for listing in (ticker, *listings):
            snapshot.replace(listing, [], _NOT_CANCELLED)
        return collector.which_listing(entry, listings)
    if why := collector.restraint.objection(entry.index, "admitted"):
        snapshot.replace(ticker, [], _NOT_CANCELLED)
        return verdict_on(entry, why)
    if isinstance(orders := orders_to_cancel(entry, snapshot, collector.restraint.cancels), Finding):
        snapshot.replace(ticker, [], entry.order_id and f"order {entry.order_id} is not working, and may have filled")
        return verdict_on(entry, orders)
    snapshot.replace(ticker, orders)
    return replace(verdict_on(entry), cancels=tuple(it.order.id for it in orders))


def judge_set_exits(action: Action, snapshot: AccountSnapshot, collector: QuestionCollector) -> Verdict:
    ticker = action.ticker
    control = snapshot.control(ticker)
    if control and (why := stopped_by(control, "sell")):
        return verdict_on(action, why)
    if listings := snapshot.policy.listings.get(ticker):
        return collector.which_listing(action, listings)
    if isinstance(instrument := instrument_of(ticker, snapshot), Finding):
        return verdict_on(action, instrument)
    if snapshot.portfolio.quantity(ticker) <= ZERO and snapshot.placed(ticker, "buy"):
        return verdict_on(action, collector.restraint.objection(action.index, "admitted"))  # The buy has its levels.
    moved = snapshot.exits_on(ticker)
    if isinstance(checked := levels_for(action, moved, snapshot), Finding):
        return verdict_on(action, checked)
    action, levels = checked
    shadow: tuple[Breach, ...] = ()
    if what := loosened(levels, moved):
        limits = snapshot.limits.of(ticker)
        if control:
            return verdict_on(action, stopped_by(control, "buy"))
        if limits.tighten_only and not limits.is_shadow(_TIGHTEN_ONLY):
            why = finding("tighten_only", ticker=ticker, what=what)
            return replace(verdict_on(action, why), breach=Breach(_TIGHTEN_ONLY))
        shadow = (Breach(_TIGHTEN_ONLY),) if limits.tighten_only else ()
    is_covered = sum(it.quantity for it in moved) >= snapshot.portfolio.quantity(ticker)
    if why := (None if is_covered else exit_room(snapshot)) or collector.restraint.objection(action.index, "admitted"):
        return verdict_on(action, why)
    return replace(_set(action, levels, snapshot), shadow=shadow)


def setters_by_ticker(entries: Sequence[Action | Verdict]) -> dict[str, list[Action]]:
    found: dict[str, list[Action]] = {}
    for it in entries:
        if isinstance(it, Action) and it.action == "set_exits":
            found.setdefault(it.ticker, []).append(it)
    return found


def _set(action: Action, levels: Levels, snapshot: AccountSnapshot) -> Verdict:
    ticker = action.ticker
    snapshot.set_levels(f"{snapshot.decision_id}-{action.index}", ticker, levels)
    if buying := snapshot.unfilled(ticker, "buy"):
        note = finding("buys_working", quantity=buying, ticker=ticker, effect="keep the levels that they came with")
        action = replace(action, notes=(*action.notes, note))
    return replace(verdict_on(action), exits=tuple(snapshot.exits_on(ticker)))
