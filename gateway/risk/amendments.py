"""Gives their verdicts to the actions that make no order: a cancel and a `set_exits`."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from msgspec.structs import replace

from contracts.action_table import ENTRIES, LEVELS
from contracts.actions import Action, noting
from contracts.amounts import PERCENT, ZERO, plain
from contracts.decisions import Verdict, verdict_on
from contracts.exits import Exit, Levels
from contracts.findings import Finding, finding
from contracts.limits import Breach
from gateway.risk.cancels import NOT_CANCELLED, OwnOrders
from gateway.risk.exit_checks import exit_room, levels_for, loosened
from gateway.risk.halts import stopped_by
from gateway.risk.measures import MissingData, equity, percent
from gateway.risk.questions import QuestionCollector
from gateway.risk.snapshot import AccountSnapshot
from gateway.risk.terms import instrument_of
from portfolio.armed_exits import moved

_TIGHTEN_ONLY = "tighten_only"
_MAX_RISK = "max_risk_per_trade_pct"


def judge_cancels(
    entries: Sequence[Action | Verdict], snapshot: AccountSnapshot, collector: QuestionCollector
) -> dict[int, Verdict]:
    """No halt or limit holds up a cancel. One that fails keeps the batch from adding to what it was to end."""
    cancels = {at: it for at, it in enumerate(entries) if it.action == "cancel"}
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
    if control and (why := stopped_by(control, opens=False)):
        return verdict_on(action, why)
    if listings := snapshot.policy.listings.get(ticker):
        return collector.which_listing(action, listings)
    if isinstance(instrument := instrument_of(ticker, snapshot), Finding):
        return verdict_on(action, instrument)
    held = snapshot.portfolio.quantity(ticker)
    if ZERO <= -held < snapshot.placed.get((ticker, "buy"), ZERO) or (
        not held and (ticker, "short") in snapshot.placed
    ):
        # There is no position yet, and the batch's entry has taken the levels.
        return verdict_on(_noting_entries(action, snapshot), collector.restraint.objection(action.index, "admitted"))
    exits = list(snapshot.exits_on(ticker).values())
    if isinstance(checked := levels_for(action, exits, snapshot), Finding):
        return verdict_on(action, checked)
    action, levels = checked
    shadow: tuple[Breach, ...] = ()
    if what := loosened(levels, exits):
        if control:
            return verdict_on(action, stopped_by(control, opens=True))
        for why, breach in _breaches_by_loosening(ticker, what, levels, exits, snapshot):
            if not snapshot.limits.of(ticker).is_shadow(breach.name):
                return replace(verdict_on(action, why), breach=breach)
            shadow += (breach,)
    is_covered = sum(it.quantity for it in exits) >= abs(held)
    if why := (None if is_covered else exit_room(snapshot)) or collector.restraint.objection(action.index, "admitted"):
        return verdict_on(action, why)
    return replace(_set(action, levels, snapshot), shadow=shadow)


def setters_by_ticker(entries: Sequence[Action | Verdict]) -> dict[str, list[Action]]:
    found: dict[str, list[Action]] = {}
    for it in entries:
        if isinstance(it, Action) and it.action == "set_exits":
            found.setdefault(it.ticker, []).append(it)
    return found


def _breaches_by_loosening(
    ticker: str, what: str, levels: Levels, exits: list[Exit], snapshot: AccountSnapshot
) -> Iterator[tuple[Finding, Breach]]:
    """A stop that could be moved at will would make nothing of the limit on an entry's risk."""
    limits = snapshot.limits.of(ticker)
    if limits.tighten_only:
        yield finding("tighten_only", ticker=ticker, what=what), Breach(_TIGHTEN_ONLY)
    if (limit := limits.max_risk_per_trade_pct) is None:
        return
    try:
        whole = equity(snapshot)
    except MissingData as missing:
        yield missing.why, Breach(_MAX_RISK)
        return
    entry = snapshot.portfolio.positions[ticker].avg_price
    if (risk := sum((_loss_at_stop(moved(it, levels), entry) for it in exits), ZERO)) > whole * limit * PERCENT:
        share = f"{plain(observed := percent(risk, whole))}% of equity at its stop"
        why = finding("max_risk_per_trade_pct", ticker=ticker, observed=share, limit=limit)
        yield why, Breach(_MAX_RISK, limit, observed)


def _loss_at_stop(armed: Exit, entry: Decimal) -> Decimal:
    return armed.quantity * armed.sign * (entry - stop) if (stop := armed.nearest_stop) else ZERO


def _set(action: Action, levels: Levels, snapshot: AccountSnapshot) -> Verdict:
    ticker = action.ticker
    snapshot.set_levels(f"{snapshot.decision_id}-{action.index}", ticker, levels)
    return replace(verdict_on(_noting_entries(action, snapshot)), exits=tuple(snapshot.exits_on(ticker).values()))


def _noting_entries(action: Action, snapshot: AccountSnapshot) -> Action:
    """Name the entries that it does not reach: those working, and the batch's own that state another level."""
    ticker, named = action.ticker, {key: level for key in LEVELS if (level := getattr(action, key))}
    placed = snapshot.orders_on.get(ticker, ())
    unlike = [it for it in placed if any(getattr(it, key) not in (None, level) for key, level in named.items())]
    for intent in ENTRIES:
        if quantity := sum((it.quantity for it in unlike if it.intent == intent), snapshot.unfilled(ticker, intent)):
            effect = "keep the levels that they came with"
            note = finding("buys_working", orders=f"{intent}s", quantity=quantity, ticker=ticker, effect=effect)
            action = noting(action, note)
    return action
