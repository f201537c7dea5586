"""One batch's view of an account."""

from datetime import datetime
from decimal import Decimal

from msgspec import Struct

from contracts.action_table import Side
from contracts.actions import Action
from contracts.amounts import ZERO
from contracts.controls import QUARANTINE, STRICTNESS, Control, keys_over
from contracts.exits import Exit, Levels
from contracts.orders import Order
from gateway.config.limits import Limits
from gateway.risk.market import Market
from gateway.risk.state import TradingState
from portfolio.armed_exits import covering
from portfolio.days import Day
from portfolio.marks import Marks
from portfolio.orders import TrackedOrder

_MOST_FUNDING_SELLS = 100


class Replaced(Struct):
    """The orders that a batch cancels on one ticker. Only its new orders on that ticker can use what they hold."""

    orders: dict[str, TrackedOrder] = {}
    doubt: str | None = None
    """Why no new order may take their place."""
    shares: Decimal = ZERO
    cash: Decimal = ZERO
    value: Decimal = ZERO
    """The cash and the exposure of its buys, less what replacements have taken."""


_NOTHING_REPLACED = Replaced()


class AccountSnapshot:
    """The account as it stood when the batch arrived, plus the batch's orders so far. Never changes the ledger."""

    def __init__(
        self,
        ledger: TradingState,
        account: str,
        now: datetime,
        decision_id: str = "",
        bot: str | None = None,
        exit_id: str | None = None,
    ) -> None:
        self.ledger = ledger
        self.policy = ledger.policy
        self.settings = ledger.settings(account)
        self.limits = ledger.policy.account_limits[account]
        self.name = account
        self.account = ledger.accounts[account]
        self.portfolio = self.account.portfolio
        self.market = Market(ledger, account)
        self.now = now
        self.decision_id = decision_id
        self.bot = bot
        self.exit_id = exit_id
        """Set for a protective exit, which pace limits, review and a quarantine do not hold up."""
        self.cash_at_arrival = self.portfolio.available_cash()
        self.cash_left = self.cash_at_arrival
        self.orders: dict[int, Order] = {}
        """By the index of their action."""
        self.proceeds: dict[str, Decimal] = {}
        """Where sells pay for buys: the least that each of the batch's sells brings in, by order id."""
        self.notionals: dict[str, Decimal] = {}
        """Of those orders, by ticker."""
        self.selling: dict[str, Decimal] = {}
        """The quantity of its sells, by ticker."""
        self.signatures: dict[str, str] = {}
        """By order id, for the orders that a `duplicate_window` must remember."""
        self.is_rebalancing = False
        """Whether the batch has a target, so that its sells pay for its buys."""
        self.replaced: dict[str, Replaced] = {}
        self.exits = self.account.exits
        self.levels: list[tuple[str, str, Levels]] = []
        """For each admitted `set_exits`: the id of a new exit, the ticker and the levels."""
        self.equity: Decimal | None = None
        self.marks: Marks | None = None
        self.counts: dict[str, int] = {}
        """These three spare `measures` from working a figure out again for each action."""
        self.seconds_in_rules = 0.0
        self._buying: dict[str, Decimal] | None = None
        self._today: Day | None = None
        self._working: dict[str, list[TrackedOrder]] | None = None

    def control(self, ticker: str | None) -> Control | None:
        """The strictest halt on this account, bot or ticker. Of equals, one that a person set."""
        if not (controls := self.ledger.controls):
            return None
        found = [controls[key] for key in keys_over(self.name, self.bot, ticker) if key in controls]
        if self.exit_id:
            found = [control for control in found if control.tripped != QUARANTINE]
        return max(found, key=lambda control: (STRICTNESS[control.state], not control.tripped), default=None)

    def today(self) -> Day:
        if self._today is None:
            self._today = self.ledger.day(self.name, self.now)
        return self._today

    def buying(self) -> dict[str, Decimal]:
        """The value of unfilled buys by ticker, the batch's own included."""
        if self._buying is None:
            self._buying = self.account.buying()
        return self._buying

    def working(self, ticker: str) -> list[TrackedOrder]:
        if self._working is None:
            self._working = {}
            for tracked in self.account.orders.values():
                self._working.setdefault(tracked.order.ticker, []).append(tracked)
        return self._working.get(ticker, [])

    def unfilled(self, ticker: str, side: Side) -> Decimal:
        """What working orders have yet to trade. Of an order and its replacement, only one can fill."""
        working = self.working(ticker)
        going = {*self.replaced_on(ticker).orders, *(id for it in working for id in it.order.replaces)}
        return sum((it.unfilled for it in working if it.order.side == side and it.order.id not in going), ZERO)

    def quantity_once_filled(self, ticker: str) -> Decimal:
        return self.portfolio.quantity(ticker) + self.unfilled(ticker, "buy") - self.unfilled(ticker, "sell")

    def placed(self, ticker: str, side: Side) -> Decimal:
        """The quantity of the batch's own orders so far."""
        return sum((it.quantity for it in self.orders.values() if (it.side, it.ticker) == (side, ticker)), ZERO)

    def replaced_on(self, ticker: str) -> Replaced:
        return self.replaced.get(ticker, _NOTHING_REPLACED)

    def replace(self, ticker: str, orders: list[TrackedOrder], doubt: str | None = None) -> None:
        replaced = self.replaced.setdefault(ticker, Replaced())
        replaced.doubt = replaced.doubt or doubt
        for it in (it for it in orders if it.order.id not in replaced.orders):
            replaced.orders[it.order.id] = it
            if it.order.side == "sell":
                replaced.shares += self.portfolio.outstanding(it.order.id)
            else:
                replaced.cash += self.portfolio.outstanding(it.order.id)
                replaced.value += it.unfilled * it.order.price

    def waited_for(self, ticker: str) -> tuple[str, ...]:
        """The orders that a new one replaces: those cancelled, and any that one of those was still waiting for."""
        if not (orders := self.replaced_on(ticker).orders):
            return ()
        earlier = (id for it in orders.values() for id in it.order.replaces if id in self.account.orders)
        return tuple(dict.fromkeys((*orders, *earlier)))

    def exits_on(self, ticker: str) -> list[Exit]:
        return [it for it in self.exits.values() if it.ticker == ticker]

    def set_levels(self, id: str, ticker: str, levels: Levels) -> None:
        position = Exit(id, ticker, self.portfolio.quantity(ticker), bot=self.bot)
        self.exits = covering(self.exits, position, levels, self.account.orders)
        self.levels.append((id, ticker, levels))

    def cash_for(self, ticker: str) -> Decimal:
        """What a buy of `ticker` can still spend."""
        return self.cash_left + self.replaced[ticker].cash if ticker in self.replaced else self.cash_left

    def cash_base(self, action: Action) -> Decimal:
        """What a buy's `pct` is a share of."""
        if self.settings.cash_basis == "arrival":
            freed = self.replaced_on(action.ticker).orders.values()
            buys = (self.portfolio.outstanding(it.order.id) for it in freed if it.order.side == "buy")
            return sum(buys, self.cash_at_arrival) if freed else self.cash_at_arrival
        # A rebalance judges its sells first, but a sell that is listed later is still no part of the base.
        later = (it.id for index, it in self.orders.items() if index > action.index) if self.is_rebalancing else ()
        return self.cash_for(action.ticker) - sum(self.proceeds.get(id, ZERO) for id in later)

    def funders(self, ticker: str, cost: Decimal) -> tuple[str, ...]:
        """The sells that a buy waits for. In a rebalance: as few as cover what cash does not, market orders first."""
        if not self.is_rebalancing:
            return tuple(self.proceeds)
        missing, found = cost - self.cash_for(ticker) + sum(self.proceeds.values()), []
        sells = (it for it in self.orders.values() if it.side == "sell") if missing > 0 else ()
        for sell in sorted(sells, key=lambda it: (it.limit_price is not None, -self.proceeds[it.id])):
            if missing > 0:
                found.append(sell.id)
                missing -= self.proceeds[sell.id]
        return tuple(found)

    def free_quantity(self, ticker: str) -> Decimal:
        """The shares that no order holds, once the batch's cancels are done."""
        free = self.portfolio.free_quantity(ticker)
        return free + self.replaced[ticker].shares if ticker in self.replaced else free

    def quantity_left(self, ticker: str) -> Decimal:
        return self.free_quantity(ticker) - self.selling.get(ticker, ZERO)

    def short_left(self, ticker: str) -> Decimal:
        """How much of a short position no buy is covering yet. The gateway opens none, but can adopt one."""
        if (held := self.portfolio.quantity(ticker)) >= ZERO:
            return ZERO
        return -held - self.unfilled(ticker, "buy") - self.placed(ticker, "buy")

    def can_deliver(self, ticker: str, more: Decimal = ZERO) -> bool:
        """Whether every sell of `ticker` is covered, at the broker too where its count is known to differ."""
        spare = self.quantity_left(ticker) - more
        if drift := self.account.broker.drift:
            spare -= sum(
                it.books - it.broker
                for it in drift.differences
                if (it.kind, it.name) == ("position", ticker) and it.books > it.broker
            )
        return spare >= 0

    def take(self, action: Action, order: Order, notional: Decimal, limits: Limits) -> None:
        self.orders[action.index] = order
        self.notionals[order.ticker] = self.notionals.get(order.ticker, ZERO) + notional
        if limits.duplicate_window and not self.exit_id:
            self.signatures[order.id] = action.signature
        if order.side == "buy":
            buying, cost = self.buying(), order.reserved_cash
            if replaced := self.replaced.get(order.ticker):
                cost, replaced.cash = max(ZERO, cost - replaced.cash), max(ZERO, replaced.cash - cost)
                notional, replaced.value = max(ZERO, notional - replaced.value), max(ZERO, replaced.value - notional)
            buying[order.ticker] = buying.get(order.ticker, ZERO) + notional
            self.cash_left -= cost
        else:
            self.selling[order.ticker] = self.selling.get(order.ticker, ZERO) + order.quantity
            is_running = self.settings.cash_basis == "running" and len(self.proceeds) < _MOST_FUNDING_SELLS
            if is_running or self.is_rebalancing:
                costs = self.settings.costs
                value = order.quantity * (order.limit_price or costs.slipped(order.price, "sell"))
                self.proceeds[order.id] = value - costs.fee(value)
                self.cash_left += self.proceeds[order.id]
