"""Gives each action that passed the contract its verdict against an account."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from contracts.action_table import ENTRIES, OF_SHORTS
from contracts.actions import Action, noting
from contracts.amounts import HUNDRED, ZERO
from contracts.controls import LOSS_LIMITS
from contracts.decisions import Verdict, verdict_on
from contracts.exits import Levels
from contracts.findings import Finding, finding
from contracts.limits import Breach
from contracts.loop import UNRESTRAINED, Restraint, Shown
from contracts.market import Quote
from contracts.orders import Order
from gateway.risk.amendments import judge_cancels, judge_set_exits, setters_by_ticker
from gateway.risk.approvals import beyond, capped, most_of, shown_of
from gateway.risk.cancels import levels_left_behind, replacement_objection
from gateway.risk.exit_checks import with_levels_of, with_usable_exits
from gateway.risk.halts import stopped_by
from gateway.risk.limits import Ruling, rule_on
from gateway.risk.limits.margin import liquidation_note
from gateway.risk.limits.proposal import Proposal
from gateway.risk.plan import Leg, plan
from gateway.risk.positions import resolved, side_objection, with_leverage
from gateway.risk.questions import REVIEW, QuestionCollector
from gateway.risk.sizing import growth_beyond, size
from gateway.risk.snapshot import AccountSnapshot
from gateway.risk.subunits import unit_objection
from gateway.risk.terms import believed_quote, instrument_of, missing_side, terms_of
from portfolio.account import OpenQuestion

MAX_OPEN_ORDERS = 2000


class Admission(Struct, frozen=True):
    """One verdict for each action, in order, and what to commit with them."""

    verdicts: list[Verdict]
    orders: dict[int, Order] = {}
    """By the index of their action."""
    questions: list[OpenQuestion] = []
    proposals: list[Proposal] = []
    """Of the orders."""
    asked: dict[int, Shown] = {}
    """The orders that the questions show."""
    levels: list[tuple[str, str, Levels]] = []
    """For each `set_exits`: the id of a new exit, the ticker and the levels."""

    def shown(self) -> dict[int, Shown]:
        """What to show a person who is to confirm the batch."""
        return self.asked | {it.action.index: shown_of(it) for it in self.proposals}


def admit(
    entries: Sequence[Action | Verdict],
    snapshot: AccountSnapshot,
    *,
    atomic: bool = False,
    restraint: Restraint = UNRESTRAINED,
    approved: Decimal = ZERO,
    exits: Mapping[int, Decimal] | None = None,
) -> Admission:
    """Judge a batch. An operator has approved up to the notional `approved`, and full exits up to `exits`."""
    entries = resolved(entries, snapshot)
    collector = QuestionCollector(entries, snapshot, restraint, exits or dict.fromkeys(restraint.repaired, ZERO))
    verdicts = _verdicts(entries, snapshot, collector, approved)
    questions = collector.questions and collector.with_rungs()
    admission = Admission(verdicts, snapshot.orders, questions, collector.taken, collector.shown, snapshot.levels)
    return _all_or_none(entries, admission) if atomic else admission


def _verdicts(
    entries: Sequence[Action | Verdict], snapshot: AccountSnapshot, collector: QuestionCollector, approved: Decimal
) -> list[Verdict]:
    """Cancels come first, since they free what orders need. Levels come last, since they cover what is entered."""
    words = {it.action for it in entries}
    judged = judge_cancels(entries, snapshot, collector) if "cancel" in words else {}
    setters = setters_by_ticker(entries) if "set_exits" in words else {}
    for at, action, leg in plan(entries, snapshot, judged):
        if action.ticker in setters and isinstance(leg, Leg) and leg.opens:
            action = with_levels_of(action, setters[action.ticker])
        judged[at] = _judge(action, leg, snapshot, collector, approved)
    return [judged.get(at) or _judge_rest(it, snapshot, collector) for at, it in enumerate(entries)]


def _judge_rest(entry: Action | Verdict, snapshot: AccountSnapshot, collector: QuestionCollector) -> Verdict:
    if type(entry) is not Action:
        return entry
    if entry.action == "set_exits":
        return judge_set_exits(entry, snapshot, collector)
    return verdict_on(entry, collector.restraint.objection(entry.index, "admitted"))


def _judge(
    action: Action, leg: Leg | Finding, snapshot: AccountSnapshot, collector: QuestionCollector, approved: Decimal
) -> Verdict:
    why, may_cover = None, False
    control = snapshot.ledger.controls and snapshot.control(action.ticker)
    if control and (why := stopped_by(control, opens=isinstance(leg, Leg) and leg.opens)):
        # Only its size says whether a buy does no more than cover an adopted short.
        may_cover = why.code == "reduce_only" and snapshot.short_left(action.ticker) > ZERO
        if not may_cover and control.tripped not in LOSS_LIMITS:
            return verdict_on(action, why)
    if listings := snapshot.policy.listings.get(action.ticker):
        return collector.which_listing(action, listings)
    if type(leg) is Finding:
        if leg.code != "target_met":
            return verdict_on(action, leg)
        return verdict_on(noting(action, leg), collector.restraint.objection(action.index, "admitted"))
    shown = collector.restraint.shown
    proposal = _propose(action, leg, snapshot, most_of(action, shown.get(action.index)) if shown else None)
    if type(proposal) is Finding:
        return verdict_on(action, proposal)
    ruling = rule_on(proposal)
    # While the loss that tripped a breaker lasts, the limit itself says more than the state that it led to.
    if why and not (may_cover and not proposal.opening) and not (ruling.breach and ruling.breach.name in LOSS_LIMITS):
        return verdict_on(action, why)
    return _conclude(proposal, ruling, collector, approved)


def _propose(action: Action, leg: Leg, snapshot: AccountSnapshot, most: Decimal | None = None) -> Proposal | Finding:
    ticker, intent = action.ticker, leg.intent
    if type(instrument := instrument_of(ticker, snapshot)) is Finding:
        return instrument
    misplaced = side_objection(ticker, intent, snapshot)
    if (action.leverage or snapshot.kind.is_isolated) and leg.opens and not misplaced:
        if type(levered := with_leverage(action, snapshot)) is Finding:
            return levered
        action = levered
    if type(terms := terms_of(action, intent, instrument, snapshot)) is Finding:
        return terms
    if misplaced:
        return misplaced
    stop = snapshot.stop_order.stop_price if snapshot.stop_order else None
    if type(quote := Quote(stop, stop) if stop else believed_quote(ticker, snapshot)) is Finding:
        return quote
    if quote.missing and (why := missing_side(ticker, intent, quote, snapshot)):
        return why
    if instrument.quoted_in and (why := unit_objection(action, instrument, quote)):
        return why
    if len(snapshot.account.orders) + len(snapshot.orders) >= MAX_OPEN_ORDERS and _is_full(snapshot):
        return finding("too_many_open", limit=MAX_OPEN_ORDERS, what="open orders")
    if action.stop_loss or action.take_profit or action.trailing_stop:
        if isinstance(
            protected := with_usable_exits(action, intent in OF_SHORTS, terms.limit_price, quote, snapshot), Finding
        ):
            return protected
        action = protected
    sized = action
    if action.target_pct is not None:
        sized = replace(action, pct=HUNDRED) if leg.quantity is None else replace(action, quantity=leg.quantity)
        if leg.quantity is None and (open := snapshot.unfilled(ticker, entry := ENTRIES[intent in OF_SHORTS])):
            note = finding("buys_working", orders=f"{entry}s", quantity=open, ticker=ticker, effect="stay open")
            action = noting(action, note)
    if most is not None and (growth := growth_beyond(most, sized, intent, terms, quote, snapshot)):
        action = noting(action, growth)
    if type(order := size(sized, intent, terms, quote, snapshot, most)) is Finding:
        return order
    if ticker in snapshot.cancelled:
        if objection := replacement_objection(action, order, snapshot):
            return objection
        action = noting(action, *levels_left_behind(order, snapshot))
    # A sell that is priced under the bid trades at the bid, so a low limit never makes it look small.
    notional = order.quantity * (quote.bid if order.side == "sell" and order.price < quote.bid else order.price)
    earlier_rungs = snapshot.notionals.get(ticker, ZERO)
    return Proposal(
        action, order, terms.instrument, quote, snapshot.limits.of(ticker), snapshot, notional, earlier_rungs
    )


def _is_full(snapshot: AccountSnapshot) -> bool:
    """Stop orders do not count, or they could keep a bot from selling. The exits' own limit bounds them."""
    working, room = snapshot.account.orders.values(), MAX_OPEN_ORDERS - len(snapshot.orders)
    return not snapshot.exit_id and sum(not it.order.stop_price for it in working) >= room


def _conclude(proposal: Proposal, ruling: Ruling, collector: QuestionCollector, approved: Decimal) -> Verdict:
    action, threshold = proposal.action, proposal.limits.review_above_notional
    if ruling.why:
        return replace(verdict_on(action, ruling.why), breach=ruling.breach, shadow=ruling.shadow)
    shadow, order, shown = ruling.shadow, proposal.order, collector.restraint.shown
    changed = None if shown is None else beyond(proposal, shown.get(action.index))
    # An operator's approval that no longer fits is asked for again, below. A confirmation has no way to ask.
    if changed and not (approved or collector.exits):
        return verdict_on(action, changed)
    if (
        action.index in collector.exits
        and order.quantity > collector.exits[action.index]
        and _is_full_exit(proposal, collector)
    ):
        return replace(collector.confirm_exit(action, order), shadow=shadow)
    notional = proposal.notional
    is_reviewed = threshold is not None and not proposal.snapshot.exit_id and (changed or notional > approved)
    if is_reviewed and (observed := proposal.earlier_rungs + notional) > threshold:
        breach = Breach(REVIEW, threshold, observed)
        if not proposal.limits.is_shadow(REVIEW):
            return replace(collector.sign_off(proposal, breach), breach=breach, shadow=shadow)
        shadow += (breach,)
    if objection := changed or collector.restraint.objection(action.index, "admitted"):
        return verdict_on(action, objection)
    collector.taken.append(proposal)
    proposal.snapshot.take(action, capped(order, shown[action.index]) if shown else order, notional, proposal.limits)
    noted = _noting_rounding(proposal) if action.quantity or action.limit_price else action
    verdict = verdict_on(noting(noted, note) if order.leverage and (note := liquidation_note(proposal)) else noted)
    return replace(verdict, shadow=shadow) if shadow else verdict


def _is_full_exit(proposal: Proposal, collector: QuestionCollector) -> bool:
    """Whether less than one step would be left, once the batch's other closes of that ticker are counted too."""
    order, snapshot = proposal.order, proposal.snapshot
    if order.opens:
        return False
    left = snapshot.quantity_left(order.ticker, order.short) - order.quantity
    for it in collector.siblings:
        if left < proposal.instrument.step:
            break
        if isinstance(it, Action) and it.index > proposal.action.index and it.ticker == order.ticker:
            later = _propose(it, Leg(order.intent), snapshot) if it.action == order.intent else None
            left -= later.order.quantity if isinstance(later, Proposal) else ZERO
    return left < proposal.instrument.step


def _noting_rounding(proposal: Proposal) -> Action:
    action, order, notes = proposal.action, proposal.order, []
    if action.quantity not in (None, order.quantity):
        step = proposal.instrument.step
        notes.append(finding("quantity_rounded", given=action.quantity, quantity=order.quantity, step=step))
    if action.limit_price != order.limit_price:
        notes.append(finding("price_rounded", given=action.limit_price, price=order.limit_price))
    return noting(action, *notes)


def _all_or_none(entries: Sequence[Action | Verdict], admission: Admission) -> Admission:
    culprit = next((verdict for verdict in admission.verdicts if verdict.status != "admitted"), None)
    if culprit is None:
        return admission
    objection = finding("batch_rejected", index=culprit.index)
    verdicts = [
        verdict_on(entry, objection) if isinstance(entry, Action) and verdict.status == "admitted" else verdict
        for entry, verdict in zip(entries, admission.verdicts, strict=True)
    ]
    # An answer must not place, alone, an order that was to go with others or not at all.
    traded = [entry.index for entry in entries if isinstance(entry, Verdict) or entry.action != "hold"]
    questions = [
        replace(asked, atomic_with=next((index for index in traded if index != asked.action.index), None))
        for asked in admission.questions
    ]
    return Admission(verdicts, {}, questions)
