"""One batch's view of an account."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from contracts.action_table import CLOSES, ENTRIES, Intent
from contracts.actions import Action
from contracts.amounts import ZERO
from contracts.controls import Control, keys_over
from contracts.exits import Exit, Levels, StopOrder
from contracts.orders import Order
from gateway.config.limits import AccountLimits, Limits
from gateway.config.policy import AccountSettings, Policy
from gateway.risk.funding import MOST_FUNDING_SELLS, Funding
from gateway.risk.halts import strictest
from gateway.risk.market import Market
from gateway.risk.replacement import Freed, Replacement
from gateway.risk.state import TradingState
from portfolio import Portfolio
from portfolio.account import Account
from portfolio.armed_exits import covering, whole
from portfolio.days import Day
from portfolio.indexed import Exits
from portfolio.kinds import AccountKind
from portfolio.marks import Marks
from portfolio.orders import TrackedOrder


@dataclass(init=False, eq=False, repr=False, slots=True)
class AccountSnapshot:
    """The account as it stood when the batch arrived, plus the batch's orders so far. Never changes the ledger."""

    ledger: TradingState
    policy: Policy
    settings: AccountSettings
    limits: AccountLimits
    name: str
    account: Account
    portfolio: Portfolio
    kind: AccountKind
    market: Market
    now: datetime
    decision_id: str
    bot: str | None
    exit_id: str | None
    """Set for a protective exit, which pace limits, review and a quarantine do not hold up."""
    stop_order: StopOrder | None
    """Set when that exit's order is to wait at the broker, so that the present price and hour do not matter."""
    cash_at_arrival: Decimal
    cash_left: Decimal
    orders: dict[int, Order]
    """By the index of their action."""
    orders_on: dict[str, list[Order]]
    """The same, by ticker."""
    notionals: dict[str, Decimal]
    """Of those orders, by ticker."""
    placed: dict[tuple[str, Intent], Decimal]
    """Their quantity, by ticker and intent."""
    proceeds: dict[str, Decimal]
    """Where closes pay for entries: the least that each of the batch's closes brings in, by order id."""
    lendable: dict[str, Decimal]
    """For each replacement, what it can count on from the orders that it waits for."""
    signatures: dict[str, str]
    """By order id, for the orders that a `duplicate_window` must remember."""
    is_rebalancing: bool
    """Whether the batch has a target, so that its sells pay for its buys."""
    cash_floor: Decimal
    """The cash that its buys leave alone, unless they wait for sells."""
    cancelled: dict[str, dict[str, TrackedOrder]]
    """By ticker and id, for each ticker on which the batch has a cancel."""
    why_not_replaced: dict[str, str]
    """By ticker, why no new order may follow those cancels."""
    exits: Exits
    exit_count: int
    levels: list[tuple[str, str, Levels]]
    """For each admitted `set_exits`: the id of a new exit, the ticker and the levels."""
    equity: Decimal | None
    marks: Marks | None
    counts: dict[str, int]
    """These three spare `measures` from working a figure out again for each action."""
    seconds_in_rules: float
    _entering: dict[str, Decimal] | None
    _today: Day | None
    _working: dict[str, list[TrackedOrder]]
    _exits: dict[str, dict[str, Exit]]
    _unfilled: dict[tuple[str, Intent], Decimal]
    _replacements: dict[str, Replacement]
    _funding: Funding | None
    _awaited: set[str]

    def __init__(
        self,
        ledger: TradingState,
        account: str,
        now: datetime,
        decision_id: str = "",
        bot: str | None = None,
        exit_id: str | None = None,
        stop_order: StopOrder | None = None,
    ) -> None:
        self.ledger, self.policy, self.settings = ledger, ledger.policy, ledger.settings(account)
        self.name, self.account, self.limits = account, ledger.accounts[account], ledger.policy.account_limits[account]
        self.portfolio, self.kind = self.account.portfolio, self.account.portfolio.accounting
        self.market, self.now, self.decision_id = Market(ledger, account), now, decision_id
        self.bot, self.exit_id, self.stop_order = bot, exit_id, stop_order
        self.cash_at_arrival = self.cash_left = self.portfolio.available_cash()
        self.orders, self.orders_on, self.notionals = {}, {}, {}
        self.placed, self.proceeds, self.lendable = {}, {}, {}
        self.signatures, self.cancelled, self.why_not_replaced = {}, {}, {}
        self.is_rebalancing, self.cash_floor, self.seconds_in_rules = False, ZERO, 0.0
        self.exits, self.exit_count, self.levels = self.account.exits, len(self.account.exits), []
        self.equity = self.marks = self._entering = self._today = self._funding = None
        self.counts, self._working, self._exits = {}, {}, {}
        self._unfilled, self._replacements, self._awaited = {}, {}, set()

    def control(self, ticker: str | None) -> Control | None:
        """The strictest halt on this account, bot or ticker."""
        if not (controls := self.ledger.controls):
            return None
        return strictest(controls, keys_over(self.name, self.bot, ticker), for_exit=bool(self.exit_id))

    def today(self) -> Day:
        if self._today is None:
            self._today = self.ledger.day(self.name, self.now)
        return self._today

    def entering(self) -> dict[str, Decimal]:
        """The value of unfilled entries by ticker, the batch's own included."""
        if self._entering is None:
            self._entering = self.account.entering() if self.account.orders else {}
        return self._entering

    def working(self, ticker: str) -> list[TrackedOrder]:
        """Without stop orders, which give way to any other."""
        if ticker not in self._working:
            self._working[ticker] = [it for it in self.account.orders.on(ticker) if not it.order.stop_price]
        return self._working[ticker]

    def being_replaced(self, ticker: str) -> list[TrackedOrder]:
        """The working orders that another of the same intent waits for. Only one of the two can fill."""
        working = self.working(ticker)
        awaited = {(id, it.order.intent) for it in working for id in it.order.replaces}
        return [it for it in working if (it.order.id, it.order.intent) in awaited]

    def staying(self, ticker: str) -> list[TrackedOrder]:
        """The working orders, less those that are cancelled or being replaced."""
        going = {*self.cancelled.get(ticker, ()), *(it.order.id for it in self.being_replaced(ticker))}
        return [it for it in self.working(ticker) if it.order.id not in going]

    def unfilled(self, ticker: str, intent: Intent) -> Decimal:
        """What the orders that stay have yet to trade."""
        if (ticker, intent) not in self._unfilled:
            staying = (it for it in self.staying(ticker) if it.order.intent == intent)
            self._unfilled[ticker, intent] = sum((it.unfilled for it in staying), ZERO)
        return self._unfilled[ticker, intent]

    def quantity_once_filled(self, ticker: str) -> Decimal:
        bought = self.unfilled(ticker, "buy") + self.unfilled(ticker, "cover")
        return self.portfolio.quantity(ticker) + bought - self.unfilled(ticker, "sell") - self.unfilled(ticker, "short")

    def cancel(self, ticker: str, orders: Iterable[TrackedOrder] = (), doubt: str | None = None) -> None:
        """Count orders as cancelled. Call it before the batch's first order on `ticker` is sized."""
        self.cancelled.setdefault(ticker, {}).update((it.order.id, it) for it in orders)
        if doubt:
            self.why_not_replaced.setdefault(ticker, doubt)

    def replacement(self, ticker: str) -> Replacement:
        if ticker not in self._replacements:
            cancelled = self.cancelled[ticker].values()
            self._replacements[ticker] = Replacement(self.account, cancelled, self.working(ticker))
        return self._replacements[ticker]

    def freed(self, ticker: str, intent: Intent) -> Freed | None:
        return self.replacement(ticker).freed[intent] if ticker in self.cancelled else None

    def exits_on(self, ticker: str) -> dict[str, Exit]:
        if ticker not in self._exits:
            self._exits[ticker] = {it.id: it for it in self.exits.on(ticker)}
        return self._exits[ticker]

    def set_levels(self, id: str, ticker: str, levels: Levels) -> None:
        position, exits = whole(id, ticker, self.portfolio.quantity(ticker), self.bot), self.exits_on(ticker)
        after = covering(exits.values(), position, levels, self.account.orders)
        self.exit_count += len(after) - len(exits)
        exits.clear()
        exits.update(after)
        self.levels.append((id, ticker, levels))

    def cash_for(self, ticker: str, intent: Intent) -> Decimal:
        """What an entry can still spend."""
        if ticker in self.cancelled:
            return self.cash_left + self.replacement(ticker).freed[intent].left
        return self.cash_left

    def cash_base(self, action: Action, intent: Intent) -> Decimal:
        """What an entry's `pct` is a share of."""
        if self.settings.cash_basis == "arrival":
            freed = self.cancelled and self.freed(action.ticker, intent)
            return self.cash_at_arrival + freed.total if freed else self.cash_at_arrival
        # A rebalance judges its sells first, but a sell that is listed later is still no part of the base.
        later = self.funding().listed_after(action.index) if self.is_rebalancing else ZERO
        return self.cash_for(action.ticker, intent) - later

    def funding(self) -> Funding:
        """For a rebalance's buys, which are judged after all its sells."""
        if self._funding is None:
            self._funding = Funding(self.orders, self.proceeds)
        return self._funding

    def funders(self, ticker: str, intent: Intent, cost: Decimal) -> tuple[str, ...]:
        """The closes that an entry waits for. In a rebalance, only those that pay what cash does not."""
        if not self.is_rebalancing:
            return tuple(self.proceeds)
        lacking = self._lacking(ticker, intent, cost)
        # On a loan it is not cash that the closes free, but room under the leverage limit.
        is_on_loan = lacking > ZERO and self.kind.lends
        return self.funding().largest if is_on_loan else self.funding().sells_for(lacking)

    def awaited_by(self, entry: Order) -> list[Order]:
        """The batch's closes that an entry waits for, and those whose proceeds earlier entries have taken."""
        ids = self._awaited.union(entry.funded_by) if entry.funded_by else ()
        return [it for it in self.orders.values() if it.id in ids] if ids else []

    def mid_of(self, order: Order) -> Decimal:
        return quote.mid if (quote := self.market.quote(order.ticker)) else order.price

    def _lacking(self, ticker: str, intent: Intent, cost: Decimal) -> Decimal:
        return cost - (self.cash_for(ticker, intent) - self.funding().undrawn - self.cash_floor)

    def free_quantity(self, ticker: str, short: bool) -> Decimal:
        """The part of a position that no order is closing, once the batch's cancels are done."""
        free = self.portfolio.free_quantity(ticker, short)
        return free + self.replacement(ticker).freed[CLOSES[short]].total if ticker in self.cancelled else free

    def quantity_left(self, ticker: str, short: bool) -> Decimal:
        return self.free_quantity(ticker, short) - self.placed.get((ticker, CLOSES[short]), ZERO)

    def short_left(self, ticker: str) -> Decimal:
        """How much of a short position no buy is covering yet. A cash account opens none, but can adopt one."""
        if (held := self.portfolio.quantity(ticker)) >= ZERO:
            return ZERO
        return -held - self.unfilled(ticker, "buy") - self.placed.get((ticker, "buy"), ZERO)

    def can_deliver(self, ticker: str, short: bool, more: Decimal = ZERO) -> bool:
        """Whether the position is there for every close."""
        return self.deliverable(ticker, short) >= more

    def deliverable(self, ticker: str, short: bool) -> Decimal:
        """What no order is closing, and the broker has too where its count is known to differ."""
        spare = self.quantity_left(ticker, short)
        if drift := self.account.broker.drift:
            spare -= sum(
                max(ZERO, it.broker - it.books if short else it.books - it.broker)
                for it in drift.differences
                if (it.kind, it.name) == ("position", ticker)
            )
        return spare

    def take(self, action: Action, order: Order, notional: Decimal, limits: Limits) -> None:
        ticker, intent = order.ticker, order.intent
        freed = self.freed(ticker, intent) if self.cancelled else None
        if intent in ENTRIES:
            self._take_cash(order, notional, freed)
        elif self.is_rebalancing or (self.settings.cash_basis == "running" and len(self.proceeds) < MOST_FUNDING_SELLS):
            costs = self.settings.costs
            value = order.quantity * (order.limit_price or costs.slipped(order.price, order.side))
            self.proceeds[order.id] = self.portfolio.proceeds(order, value) - costs.fee(value)
            self.cash_left += self.proceeds[order.id]
        if freed:
            self.lendable[order.id] = freed.lendable
            freed.take(order, notional)
        self.orders[action.index] = order
        self.orders_on.setdefault(ticker, []).append(order)
        self.notionals[ticker] = self.notionals.get(ticker, ZERO) + notional
        self.placed[ticker, intent] = self.placed.get((ticker, intent), ZERO) + order.quantity
        if limits.duplicate_window and not self.exit_id:
            self.signatures[order.id] = action.signature

    def _take_cash(self, order: Order, notional: Decimal, freed: Freed | None) -> None:
        entering, cost = self.entering(), order.reserved_cash
        if order.funded_by:
            self._awaited.update(order.funded_by)
        if self.is_rebalancing:
            self.funding().draw(self._lacking(order.ticker, order.intent, cost))
        if freed:
            cost, notional = max(ZERO, cost - freed.left), max(ZERO, notional - freed.exposure)
        entering[order.ticker] = entering.get(order.ticker, ZERO) + notional
        self.cash_left -= cost
