"""Turns each target into a side and a quantity, and puts a batch's orders in the sequence in which they are judged."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from msgspec import Struct

from contracts.action_table import WORDS, Side
from contracts.actions import Action
from contracts.amounts import ONE, PERCENT, ZERO, plain, round_down, trimmed
from contracts.decisions import Verdict
from contracts.findings import Finding, finding
from gateway.risk.measures import MissingData, equity, percent
from gateway.risk.snapshot import AccountSnapshot
from gateway.risk.terms import believed_quote, instrument_of, terms_of

_WIDEST_TOLERANCE = Decimal("0.02")


class Leg(Struct, frozen=True):
    """The order that an action comes to."""

    side: Side
    quantity: Decimal | None = None
    """For a target. None where the action has a size of its own, or is a full exit."""


Step = tuple[int, Action, Leg | Finding]
"""An action's place in its batch, and its order or the reason why it has none."""

_AS_STATED: dict[str, Leg] = {"buy": Leg("buy"), "sell": Leg("sell")}


def plan(entries: Sequence[Action | Verdict], snapshot: AccountSnapshot) -> list[Step]:
    """In a batch with a target, sells come first, so that they can pay for the buys."""
    orders = [(place, it) for place, it in enumerate(entries) if type(it) is Action and WORDS[it.action].sides]
    if not (targets := [it for _, it in orders if it.target_pct is not None]):
        return [(place, it, _AS_STATED[it.action]) for place, it in orders]
    snapshot.is_rebalancing = True
    tolerance = min(3 * max(_cost_rates(targets, snapshot), default=ZERO), _WIDEST_TOLERANCE)
    steps = [(place, it, _leg(it, snapshot, tolerance, len(orders))) for place, it in orders]
    return sorted(steps, key=lambda step: not (isinstance(step[2], Leg) and step[2].side == "sell"))


def _cost_rates(targets: list[Action], snapshot: AccountSnapshot) -> Iterator[Decimal]:
    """For each target, the share of an order's value that goes in spread, slippage and fees."""
    costs = snapshot.settings.costs
    for action in targets:
        if quote := snapshot.market.quote(action.ticker):
            price = costs.slipped(quote.ask, "buy")
            yield (price + costs.fee(price) - costs.fee_per_order) / quote.mid - ONE


def _leg(action: Action, snapshot: AccountSnapshot, tolerance: Decimal, orders: int) -> Leg | Finding:
    ticker, target = action.ticker, action.target_pct
    if target is None:
        return _AS_STATED[action.action]
    if isinstance(instrument := instrument_of(ticker, snapshot), Finding):
        return instrument
    held, met = snapshot.quantity_once_filled(ticker), finding("target_met", ticker=ticker, target=target)
    if not target:
        return _full_exit(action, held, snapshot) or met
    if isinstance(terms := terms_of(action, "buy", instrument, snapshot), Finding):
        return terms
    if isinstance(quote := believed_quote(ticker, snapshot), Finding):
        return quote
    try:
        whole = equity(snapshot)
    except MissingData as missing:
        return missing.why
    costs, step, wanted = snapshot.settings.costs, terms.instrument.step, whole * target * PERCENT
    gap = wanted - held * quote.mid
    # A rebalance's own costs leave it this far off its targets, and sending it again must not trade the difference.
    beyond = abs(gap) - wanted * tolerance - costs.fee_per_order * (ONE + orders * target * PERCENT) if held else gap
    side: Side = "buy" if gap > 0 else "sell"
    if side not in WORDS[action.action].sides and beyond > 0:
        why = f"{ticker} is {plain(percent(held * quote.mid, whole))}% of equity, with working orders"
        return finding("target_conflict", action=action.action, target=target, why=why)
    if held and beyond < step * quote.mid:
        return met
    quantity = costs.quantity_within(gap, costs.slipped(quote.ask, side)) if side == "buy" else -gap / quote.mid
    return Leg(side, round_down(trimmed(quantity), step))


def _full_exit(action: Action, held: Decimal, snapshot: AccountSnapshot) -> Leg | Finding | None:
    """It needs no equity, so a missing quote for another holding never traps it. None when nothing is left."""
    if held >= ZERO:
        return _AS_STATED["sell"] if held else None
    if action.action == "sell":
        return finding("target_conflict", action=action.action, target=ZERO, why="the position is short")
    return Leg("buy", -held)
