"""Turns each target into an intent and a quantity, and puts a batch's orders in the sequence for judging."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal

from msgspec import Struct

from contracts.action_table import CLOSES, ENTRIES, OF_SHORTS, SIDE_OF, WORDS, Intent
from contracts.actions import Action, noting
from contracts.amounts import ONE, PERCENT, ZERO, plain, round_down, trimmed
from contracts.decisions import Verdict
from contracts.findings import Finding, finding
from contracts.market import Quote
from gateway.risk.measures import MissingData, equity, percent
from gateway.risk.snapshot import AccountSnapshot
from gateway.risk.terms import believed_quote, instrument_of, terms_of

_WIDEST_TOLERANCE = Decimal("0.02")


class Leg(Struct, frozen=True):
    """The order that an action comes to."""

    intent: Intent
    quantity: Decimal | None = None
    """For a target. None where the action has a size of its own, or is a full exit."""

    @property
    def opens(self) -> bool:
        return self.intent in ENTRIES


class _Target(Struct, frozen=True):
    share: Decimal
    value: Decimal
    """Of the position, with its working orders."""
    quote: Quote
    step: Decimal
    short: bool


Step = tuple[int, Action, Leg | Finding]
"""An action's place in its batch, and its order or the reason why it has none."""

_AS_STATED: dict[str, Leg] = {**{it: Leg(it) for it in SIDE_OF}, "close": Leg("sell")}
"""A `close` gets this far only while its listing is in question."""


def plan(
    entries: Sequence[Action | Verdict], snapshot: AccountSnapshot, judged: Mapping[int, Verdict]
) -> Iterable[Step]:
    """Add each step's verdict to `judged` before taking the next: the buys of a rebalance depend on its sells."""
    orders = [(place, it) for place, it in enumerate(entries) if type(it) is Action and WORDS[it.action].intents]
    if all(it.target_pct is None for _, it in orders):
        return [(place, it, _AS_STATED[it.action]) for place, it in orders]
    return _Rebalance(orders, snapshot).steps(judged)


class _Rebalance:
    def __init__(self, orders: list[tuple[int, Action]], snapshot: AccountSnapshot) -> None:
        self._orders, self._snapshot, self._costs = orders, snapshot, snapshot.settings.costs
        self._rates = dict(self._cost_rates())
        self._tolerance = min(3 * max(self._rates.values(), default=ZERO), _WIDEST_TOLERANCE)
        self._targets: dict[int, _Target] = {}
        """By the index of their action, those that came to an order or are met."""

    def steps(self, judged: Mapping[int, Verdict]) -> Iterator[Step]:
        snapshot = self._snapshot
        snapshot.is_rebalancing, snapshot.cash_floor = True, _cash_floor(snapshot)
        steps = self._trimming([(place, it, self._leg(it)) for place, it in self._orders])
        yield from (step for step in steps if _closes(step[2]))
        whole = self._equity_left_to_buys(steps, judged)
        for place, action, leg in steps:
            if whole is not None and isinstance(leg, Leg) and leg.opens and action.index in self._targets:
                yield place, *self._within(whole, action, leg)
            elif not _closes(leg):
                yield place, action, leg

    def _cost_rates(self) -> Iterator[tuple[int, Decimal]]:
        """For each target, the share of an order's value that goes in spread, slippage and fees."""
        for _, action in self._orders:
            if action.target_pct is not None and (quote := self._snapshot.market.quote(action.ticker)):
                price = self._costs.slipped(quote.ask, "buy")
                yield action.index, (price + self._costs.fee(price) - self._costs.fee_per_order) / quote.mid - ONE

    def _leg(self, action: Action) -> Leg | Finding:
        snapshot, ticker = self._snapshot, action.ticker
        if action.target_pct is None:
            return _AS_STATED[action.action]
        if isinstance(instrument := instrument_of(ticker, snapshot), Finding):
            return instrument
        # An order that is being replaced is left out of the count, so this one must not fill beside it either.
        if going := snapshot.being_replaced(ticker):
            snapshot.cancel(ticker, going)
        held = snapshot.quantity_once_filled(ticker)
        short, can_cover = action.action in OF_SHORTS, snapshot.kind.carries_shorts
        if not action.target_pct:
            return _full_exit(action, held, can_cover) or _met(action)
        if can_cover and (held > 0 if short else held < 0):
            why = f"with its working orders, the account is {'long' if short else 'short'} {plain(abs(held))}"
            if action.action in CLOSES:
                return finding("target_conflict", action=action.action, target=action.target_pct, why=why)
            return finding("opposite_position", action=ENTRIES[short], ticker=ticker, why=why)
        intent = "cover" if action.action == "cover" else ENTRIES[short]
        if isinstance(terms := terms_of(action, intent, instrument, snapshot), Finding):
            return terms
        if isinstance(quote := believed_quote(ticker, snapshot), Finding):
            return quote
        try:
            whole = equity(snapshot)
        except MissingData as missing:
            return missing.why
        target = _Target(
            action.target_pct * PERCENT, (-held if short else held) * quote.mid, quote, terms.instrument.step, short
        )
        gap = whole * target.share - target.value
        needed = (ENTRIES if gap > 0 else CLOSES)[short]
        if needed not in WORDS[action.action].intents and self._beyond_costs(target, gap) > 0:
            why = f"{ticker} is {plain(percent(target.value, whole))}% of equity, with working orders"
            return finding("target_conflict", action=action.action, target=action.target_pct, why=why)
        self._targets[action.index] = target
        return self._closing(target, gap) or _met(action)

    def _trimming(self, steps: list[Step]) -> list[Step]:
        """Sell now what the batch's costs would push above its target, or the same batch would sell it next time."""
        if (whole := self._snapshot.equity) is None:
            return steps
        costs = sum(
            self._cost_of(it, whole) for _, it, leg in steps if isinstance(leg, Leg) and it.index in self._rates
        )
        for at, (place, action, leg) in enumerate(steps):
            if (
                (target := self._targets.get(action.index))
                and not isinstance(leg, Leg)
                and action.action not in ENTRIES
            ):
                gap = whole * target.share - target.value
                if gap < 0 and self._closing(target, gap - costs * target.share):
                    steps[at] = place, action, _sale(target, gap) or leg
        return steps

    def _cost_of(self, action: Action, whole: Decimal) -> Decimal:
        quote, held = self._snapshot.market.quote(action.ticker), self._snapshot.quantity_once_filled(action.ticker)
        held = -held if action.action in OF_SHORTS else held
        traded = abs(whole * (action.target_pct or ZERO) * PERCENT - held * (quote.mid if quote else ZERO))
        return traded * self._rates[action.index] + self._costs.fee_per_order

    def _beyond_costs(self, target: _Target, gap: Decimal) -> Decimal:
        """A rebalance's own costs leave it off its targets, and sending it again must not trade the difference."""
        if not target.value:
            return gap
        fees = self._costs.fee_per_order * (ONE + len(self._orders) * target.share)
        return abs(gap) - (target.value + gap) * self._tolerance - fees

    def _closing(self, target: _Target, gap: Decimal) -> Leg | None:
        quote = target.quote
        if target.value and self._beyond_costs(target, gap) < target.step * quote.mid:
            return None
        if gap < 0:
            return _sale(target, gap)
        quantity = self._costs.quantity_within(gap, self._costs.slipped(quote.ask, "buy"))
        return Leg(ENTRIES[target.short], round_down(trimmed(quantity), target.step))

    def _equity_left_to_buys(self, steps: list[Step], judged: Mapping[int, Verdict]) -> Decimal | None:
        """The most equity at which the buys fit, if all that they lack is what the sells lose to costs and steps."""
        snapshot, whole = self._snapshot, self._snapshot.equity
        if whole is None or snapshot.kind.is_isolated:
            return None  # With leverage, cash is no measure of what fits.
        cash, lost, buys = snapshot.cash_left - snapshot.cash_floor, ZERO, []
        for place, action, leg in steps:
            target, sold = self._targets.get(action.index), snapshot.orders.get(action.index)
            # What is too small to sell at market is lost to rounding, as less than a step is.
            is_dust = _closes(leg) and judged[place].code == "order_too_small" and action.limit_price is None
            if target and (excess := target.value - whole * target.share) < 0:
                freed = snapshot.freed(action.ticker, ENTRIES[target.short])
                buys.append((target.value + (freed.left if freed else ZERO), target.share))
            elif target and (sold or is_dust or not isinstance(leg, Leg)):
                lost += excess - (snapshot.proceeds[sold.id] if sold else ZERO)
            elif action.target_pct == 0 and (quote := snapshot.market.quote(action.ticker)):
                if sold:
                    lost += sold.quantity * quote.mid - snapshot.proceeds[sold.id]
                elif is_dust:
                    lost += snapshot.portfolio.free_quantity(action.ticker, leg == _AS_STATED["cover"]) * quote.mid
        needed = sum(max(ZERO, whole * share - paid_for) for paid_for, share in buys)
        return min(_equities_that_spend(cash, buys)) if buys and cash < needed <= cash + lost else None

    def _within(self, whole: Decimal, action: Action, planned: Leg | Finding) -> tuple[Action, Leg | Finding]:
        target = self._targets[action.index]
        if (leg := self._closing(target, max(ZERO, whole * target.share - target.value))) is None:
            return action, _met(action)
        if leg == planned:
            return action, leg
        note = finding("target_after_costs", equity=trimmed(whole, Decimal("0.01")))
        return noting(action, note), leg


def _sale(target: _Target, gap: Decimal) -> Leg | None:
    quantity = round_down(trimmed(-gap / target.quote.mid), target.step)
    return Leg(CLOSES[target.short], quantity) if quantity else None


def _equities_that_spend(cash: Decimal, buys: list[tuple[Decimal, Decimal]]) -> Iterator[Decimal]:
    """At which the position that is furthest from its target takes all the cash, then the two furthest, and so on."""
    shares = ZERO
    for paid_for, share in sorted(buys, key=lambda it: it[0] / it[1]):
        cash, shares = cash + paid_for, shares + share
        yield trimmed(cash / shares)


def _cash_floor(snapshot: AccountSnapshot) -> Decimal:
    """What `min_cash_pct` keeps back. A buy that needs it waits for sells, or an unfilled one would meet the limit."""
    least: Decimal | None = snapshot.limits.general.min_cash_pct
    if not least or snapshot.limits.general.is_shadow("min_cash_pct"):
        return ZERO
    try:
        return equity(snapshot) * least * PERCENT
    except MissingData:
        return ZERO  # The limit then blocks every buy.


def _closes(leg: Leg | Finding) -> bool:
    return isinstance(leg, Leg) and not leg.opens


def _met(action: Action) -> Finding:
    return finding("target_met", ticker=action.ticker, target=action.target_pct)


def _full_exit(action: Action, held: Decimal, can_cover: bool) -> Leg | Finding | None:
    """It needs no equity, so a missing quote for another holding never traps it. None when nothing is left."""
    if not held:
        return None
    close = CLOSES[held < ZERO]
    if action.action not in (close, "rebalance"):
        why = f"the position is {'short' if held < ZERO else 'long'}"
        return finding("target_conflict", action=action.action, target=ZERO, why=why)
    return _AS_STATED[close] if held > ZERO or can_cover else Leg("buy", -held)
