"""Gives their verdicts to the actions that make no order: a cancel and a `set_exits`."""

from collections.abc import Sequence

from msgspec.structs import replace

from contracts.action_table import LEVELS
from contracts.actions import Action
from contracts.amounts import ZERO
from contracts.decisions import Verdict, verdict_on
from contracts.exits import Levels
from contracts.findings import Finding, finding
from contracts.limits import Breach
from gateway.risk.cancels import NOT_CANCELLED, OwnOrders
from gateway.risk.exit_checks import exit_room, levels_for, loosened
from gateway.risk.halts import stopped_by
from gateway.risk.questions import QuestionCollector
from gateway.risk.snapshot import AccountSnapshot
from gateway.risk.terms import instrument_of

_TIGHTEN_ONLY = "tighten_only"


def judge_cancels(
    entries: Sequence[Action | Verdict], snapshot: AccountSnapshot, collector: QuestionCollector
) -> dict[int, Verdict]:
    """No halt or limit holds up a cancel. One that fails keeps the batch from adding to what it was to end."""
    if not (cancels := {at: it for at, it in enumerate(entries) if it.action == "cancel"}):
        return {}
    own, listings = OwnOrders(snapshot, collector.restraint.cancels), snapshot.policy.listings
    for named in {it.ticker for it in cancels.values() if isinstance(it, Verdict) and it.code != "duplicate_action"}:
        for ticker in own.by_ticker if named is None else (named, *listings.get(named, ())):
            if ticker in own.by_ticker:
                snapshot.cancel(ticker, doubt=NOT_CANCELLED)
    return {at: it if isinstance(it, Verdict) else _cancel(it, own, snapshot, collector) for at, it in cancels.items()}


def _cancel(action: Action, own: OwnOrders, snapshot: AccountSnapshot, collector: QuestionCollector) -> Verdict:
    ticker, wanted = action.ticker, action.order_id
    if listings := snapshot.policy.listings.get(ticker):
        for listing in (ticker, *listings):
            snapshot.cancel(listing, doubt=NOT_CANCELLED)
        return collector.which_listing(action, listings)
    if why := collector.restraint.objection(action.index, "admitted"):
        snapshot.cancel(ticker, doubt=NOT_CANCELLED)
        return verdict_on(action, why)
    if isinstance(orders := own.ended_by(action), Finding):
        snapshot.cancel(ticker, doubt=wanted and f"order {wanted} is not working, and may have filled")
        if wanted and (elsewhere := snapshot.account.find(wanted)):
            snapshot.cancel(elsewhere.order.ticker, doubt=NOT_CANCELLED)
        return verdict_on(action, orders)
    for tracked in orders:
        snapshot.cancel(tracked.order.ticker, [tracked])
    return replace(verdict_on(action), cancels=tuple(it.order.id for it in orders))


def judge_set_exits(action: Action, snapshot: AccountSnapshot, collector: QuestionCollector) -> Verdict:
    ticker = action.ticker
    control = snapshot.control(ticker)
    if control and (why := stopped_by(control, "sell")):
        return verdict_on(action, why)
    if listings := snapshot.policy.listings.get(ticker):
        return collector.which_listing(action, listings)
    if isinstance(instrument := instrument_of(ticker, snapshot), Finding):
        return verdict_on(action, instrument)
    if ZERO <= -snapshot.portfolio.quantity(ticker) < snapshot.placed.get((ticker, "buy"), ZERO):
        # There is no position yet, and the batch's buy has taken the levels.
        return verdict_on(_noting_buys(action, snapshot), collector.restraint.objection(action.index, "admitted"))
    moved = list(snapshot.exits_on(ticker).values())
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
    return replace(verdict_on(_noting_buys(action, snapshot)), exits=tuple(snapshot.exits_on(ticker).values()))


def _noting_buys(action: Action, snapshot: AccountSnapshot) -> Action:
    """Name the buys that it does not reach: those already working, and the batch's own that state another level."""
    ticker, named = action.ticker, {key: level for key in LEVELS if (level := getattr(action, key))}
    placed = snapshot.orders.values() if (ticker, "buy") in snapshot.placed else ()
    buys = (it for it in placed if it.ticker == ticker and it.side == "buy")
    unlike = (it.quantity for it in buys if any(getattr(it, key) not in (None, level) for key, level in named.items()))
    if not (quantity := sum(unlike, snapshot.unfilled(ticker, "buy"))):
        return action
    note = finding("buys_working", quantity=quantity, ticker=ticker, effect="keep the levels that they came with")
    return replace(action, notes=(*action.notes, note))
