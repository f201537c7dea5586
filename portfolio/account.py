"""One account: its portfolio, orders, exits and open questions, and what its limits remember."""

from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING

from msgspec import Struct, field
from msgspec.structs import replace

from contracts.action_table import Side
from contracts.actions import Action
from contracts.adjustments import Adjustment
from contracts.amounts import ZERO, trimmed
from contracts.decisions import Question
from contracts.exits import Exit
from contracts.fills import BookedFill, FiredExit
from contracts.orders import Fill, Order, Report
from contracts.strategies import StrategyRecord
from portfolio import Portfolio
from portfolio.activity import Activity
from portfolio.armed_exits import after_entry, after_own_close, shrink
from portfolio.broker_state import BrokerState
from portfolio.days import LongDay
from portfolio.indexed import Exits, WorkingOrders
from portfolio.marks import Marks
from portfolio.orders import TrackedOrder
from portfolio.position import FLAT, Position
from portfolio.position_history import Span, first_since, make_room, with_change
from portfolio.split_orders import restated_fill, restated_order
from portfolio.strategy_books import Records, after_fill, owner_of, within_position

_CLOSED_ORDERS_KEPT = 500
_FILLS_KEPT = 50

if TYPE_CHECKING:
    _Orders = WorkingOrders
    _Exits = Exits
else:
    # A checkpoint holds them as plain tables.
    _Orders, _Exits = dict[str, TrackedOrder], dict[str, Exit]


class OpenQuestion(Struct, frozen=True, omit_defaults=True):
    """A pending action, with all that is needed to admit it again."""

    question: Question
    code: str
    action: Action
    decision_id: str
    """The decision that holds the model's response."""
    bot: str | None = None
    rivals: tuple[Action, ...] = ()
    """Its siblings on the tickers that an answer may name."""
    amount: Decimal | None = None
    """The most that an approval covers."""
    atomic_with: int | None = None
    """The index of an order that its atomic batch has already lost."""
    exit_up_to: Decimal | None = None
    """For a repaired action, the largest full exit that an answer covers."""
    quantity: Decimal | None = None
    """The quantity that the question showed, which an answer never exceeds."""
    rungs: dict[str, Decimal] = {}
    """The notional that its batch has placed, by ticker, through other answers too."""
    side: Side | None = None
    """The side that the question showed, which a `rebalance` leaves open."""
    replaces: dict[str, Decimal] = {}
    """The orders at a broker that its batch cancelled on its ticker, and what each had filled."""
    is_unreplaceable: bool = False
    """Whether its batch had a cancel for it that did not go through."""


class Account(Struct):
    executor: str
    currency: str
    portfolio: Portfolio
    orders: _Orders = field(default_factory=WorkingOrders)
    questions: dict[str, OpenQuestion] = {}
    activity: Activity = field(default_factory=Activity)
    marks: Marks | None = None
    """Kept only under a loss limit."""
    broker: BrokerState = BrokerState()
    closed: dict[str, TrackedOrder] = {}
    """The latest orders that ended at a broker, which may yet report a fill."""
    exits: _Exits = field(default_factory=Exits)
    transfers: dict[str, tuple[Decimal, str]] = {}
    """The amount and reason of the latest transfers, by idempotency key. Replaced whole, so copies can share it."""
    adjustments: tuple[Adjustment, ...] = ()
    long_day: LongDay | None = None
    financed_until: datetime | None = None
    """Funding and borrow fees are settled up to this time."""
    strategies: Records = {}
    """Replaced whole too."""
    opened_at: datetime | None = None
    history: dict[str, tuple[Span, ...]] = {}
    """The latest trades of each position."""
    entered_at: dict[str, datetime] = {}
    """By the id of an exit, or of a strategy with a position: when its entry was placed. Replaced whole."""
    adoptions: dict[str, tuple[datetime, Decimal, Decimal]] = {}
    """When a position was last changed to the broker's figure, from what and to what. Replaced whole."""
    split_orders: dict[str, str] = {}
    """The ratio of the splits since each order at the broker was placed. Replaced whole."""
    dividends_due: tuple[Adjustment, ...] = ()
    """What the portfolio's `receivable` adds up, the oldest first."""
    fills: tuple[BookedFill, ...] = ()
    """The latest, the oldest first."""

    def __post_init__(self) -> None:
        if type(self.orders) is not WorkingOrders:
            self.orders = WorkingOrders(self.orders)
        if type(self.exits) is not Exits:
            self.exits = Exits(self.exits)

    def find(self, order_id: str) -> TrackedOrder | None:
        return self.orders.get(order_id) or self.closed.get(order_id)

    def is_waiting(self, tracked: TrackedOrder) -> bool:
        """For the closes that pay for it, or for the orders that it replaces."""
        others = tracked.order.funded_by + tracked.order.replaces
        return bool(others) and not self.orders.keys().isdisjoint(others)

    def stop_order_of(self, armed: Exit) -> TrackedOrder | None:
        return self.orders.get(armed.stop_order.order_id or "") if armed.stop_order else None

    def replacements_of(self, order_id: str) -> list[TrackedOrder]:
        return [it for it in self.orders.after(order_id) if order_id in it.order.replaces]

    def unreserved(self, tracked: TrackedOrder) -> Decimal:
        """What a replacement needs and does not hold yet, since the orders that it replaces do."""
        order = tracked.order
        used = tracked.cash_used if order.opens else tracked.filled_quantity
        return max(ZERO, order.needs - used - self.portfolio.outstanding(order.id))

    def entering(self) -> dict[str, Decimal]:
        """The value of its unfilled entries, by ticker."""
        values: dict[str, Decimal] = {}
        for tracked in self.orders.of("entry"):
            order = tracked.order
            values[order.ticker] = values.get(order.ticker, ZERO) + tracked.unfilled * order.price
        return values

    def adds_exposure(self, order: Order) -> bool:
        """A cash account has no cover, so its buys close a short that it adopted, while they do no more than that."""
        if order.intent != "buy" or (short := self.portfolio.held(order.ticker, short=True)) <= ZERO:
            return order.opens
        return sum(it.unfilled for it in self.orders.on(order.ticker) if it.order.side == "buy") > short

    def position_at(self, ticker: str, time: datetime | None) -> Position:
        """Just before `time`, or else now."""
        if time and self.opened_at and self.opened_at >= time:
            return FLAT
        if time and (span := first_since(self.history.get(ticker, ()), time)):
            return Position(span.quantity, span.cost)
        return self.portfolio.positions.get(ticker, FLAT)

    def note_adoption(self, positions: dict[str, Position], time: datetime) -> None:
        """Call before the broker's `positions` replace the books'."""
        books = self.portfolio
        if not self.broker.opened:
            self.opened_at = time
            return
        after = {it: positions.get(it, FLAT).quantity for it in sorted(positions.keys() | books.positions.keys())}
        changed = {it: (time, books.quantity(it), new) for it, new in after.items() if new != books.quantity(it)}
        self.adoptions = {it: old for it, old in self.adoptions.items() if it in positions} | changed

    def take_report(self, before: TrackedOrder, report: Report, time: datetime) -> TrackedOrder:
        tracked, fill = before.after(report, time)
        restated, fill = self.in_new_shares(tracked, fill) if self.split_orders else (tracked, fill)
        if fill is not None:
            self.book(fill, time)
            if fill.quantity:
                self.list_fill(tracked, fill, time)
        self.keep(tracked)
        self.follow_exits(restated, fill, time)
        return tracked

    def in_new_shares(self, tracked: TrackedOrder, fill: Fill | None) -> tuple[TrackedOrder, Fill | None]:
        """An order and its fill as the books take them, which differs only for one from before a split."""
        if fill is None or (ratio := self.split_orders.get(fill.order_id)) is None:
            return tracked, fill
        return restated_order(tracked, Fraction(ratio)), restated_fill(tracked.order, fill, Fraction(ratio))

    def book(self, fill: Fill, time: datetime) -> None:
        books, ticker = self.portfolio, fill.ticker
        held = books.positions.get(ticker, FLAT)
        if not (spans := self.history.get(ticker, ())):
            make_room(self.history, books.positions)
        self.history[ticker] = with_change(spans, Span(time, time, held.quantity, held.cost))
        if not books.positions and books.accounting.carries_shorts:
            self.financed_until = time
        books.book(fill)
        if self.broker.restored or self.broker.drift:
            self.note_books_moved()
        if fill.quantity:
            self.activity.note_fill(fill.intent, ticker, time)

    def list_fill(self, tracked: TrackedOrder, fill: Fill, time: datetime) -> None:
        """Call before `follow_exits`, which removes an exit that has closed."""
        fired = tracked.exit_id and self._fired(tracked.exit_id, at_broker=not tracked.is_exit_close)
        price = trimmed(fill.value / fill.quantity)
        booked = BookedFill(
            time, fill.order_id, fill.ticker, fill.side, fill.quantity, price, fill.short, tracked.bot, fired or None
        )
        self.fills = (*self.fills[1 - _FILLS_KEPT :], booked)

    def _fired(self, exit_id: str, *, at_broker: bool) -> FiredExit:
        if (armed := self.exits.get(exit_id)) is None:
            return FiredExit(exit_id, at_broker)
        return FiredExit(exit_id, at_broker, armed.stop_loss, armed.trailing_price, armed.take_profit)

    def keep(self, tracked: TrackedOrder) -> None:
        order_id = tracked.order.id
        if tracked.is_working:
            self.orders[order_id] = tracked
            return
        left = self.portfolio.release(order_id)
        if self.orders and (before := self.orders.remove(order_id)) and before.cancel_reason is not None:
            self._hand_over(before.order, left)
        if tracked.sent_at:
            self.closed[order_id] = tracked
            if len(self.closed) > _CLOSED_ORDERS_KEPT:
                del self.closed[next(iter(self.closed))]

    def _hand_over(self, old: Order, left: Decimal) -> None:
        """Pass what an ended order held to its replacements at once, or another batch could take it."""
        for it in self.replacements_of(old.id):
            if it.order.intent == old.intent:
                olds = (self.orders[id].order for id in it.order.replaces if id in self.orders)
                is_last = all(other.intent != old.intent for other in olds)
                # After a restore, one that was waiting may be at the broker.
                amount = self.unreserved(it) if is_last or it.sent_at else min(self.unreserved(it), left)
                self.portfolio.reserve_more(it.order.id, amount)
                left = max(ZERO, left - amount)

    def follow_exits(self, tracked: TrackedOrder, fill: Fill | None, time: datetime) -> None:
        order = tracked.order
        if fill and (order.stop_loss or order.take_profit or order.trailing_stop):
            after_entry(self.exits, tracked, fill)
            self._note_entry(order.id, tracked)
        elif tracked.exit_id:
            after_own_close(self.exits, tracked, fill, time)
        if fill and self.strategies:
            self._follow_strategy(tracked, fill, time)
        if fill and (self.exits or self.strategies):
            self.shrink_exits(order.ticker)

    def _note_entry(self, id: str, entry: TrackedOrder) -> None:
        kept = {key: it for key, it in self.entered_at.items() if key in self.exits or key in self.strategies}
        self.entered_at = kept | {id: entry.placed_at}

    def _follow_strategy(self, tracked: TrackedOrder, fill: Fill, time: datetime) -> None:
        if (owner := owner_of(self.strategies, tracked.bot, fill)) is None:
            return
        if tracked.order.opens and not owner.held:
            self._note_entry(owner.id, tracked)
        owner = after_fill(owner, fill, time, opens=tracked.order.opens)
        self.strategies = self.strategies | {owner.id: owner}
        self._fit_exits_of(owner)

    def _fit_exits_of(self, owner: StrategyRecord) -> None:
        """A strategy's stop goes with its shares, or it would stay armed on another bot's."""
        rule = owner.strategy
        own = [it for it in self.exits.on(rule.ticker) if it.bot == rule.name]
        shrink(self.exits, own, -owner.held if rule.direction == "short" else owner.held)

    def shrink_exits(self, ticker: str) -> None:
        """And the strategies' shares, to the position."""
        position, before = self.portfolio.quantity(ticker), self.strategies
        self.strategies = within_position(before, ticker, position)
        for id, it in self.strategies.items():
            if it is not before[id]:
                self._fit_exits_of(it)
        if not self.exits.fit(ticker, position):
            # Another bot's close takes that bot's shares, so it must not take a strategy's stop.
            shrink(self.exits, self.exits.on(ticker), position, {it.strategy.name for it in before.values() if it.held})

    def note_books_moved(self) -> None:
        self.broker = self.broker.compared(False)
        if self.broker.drift:
            self.broker = replace(self.broker, drift=replace(self.broker.drift, is_current=False))

    @property
    def is_paper(self) -> bool:
        return self.executor == "paper"

    def copy(self) -> "Account":
        return replace(
            self,
            portfolio=self.portfolio.copy(),
            orders=self.orders.copy(),
            exits=self.exits.copy(),
            questions=self.questions.copy(),
            activity=self.activity.copy(),
            closed=self.closed.copy(),
            history=self.history.copy(),
        )
