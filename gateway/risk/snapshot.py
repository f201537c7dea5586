"""One batch's view of an account."""

from datetime import datetime
from decimal import Decimal

from contracts.actions import Action
from contracts.amounts import ZERO
from contracts.controls import QUARANTINE, STRICTNESS, Control, keys_over
from contracts.orders import Order
from gateway.config.limits import Limits
from gateway.risk.market import Market
from gateway.risk.state import TradingState
from portfolio.days import Day
from portfolio.marks import Marks

_MOST_FUNDING_SELLS = 100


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
        """On a running cash basis: the least that each of the batch's sells brings in, by order id."""
        self.notionals: dict[str, Decimal] = {}
        """Of those orders, by ticker."""
        self.selling: dict[str, Decimal] = {}
        """The quantity of its sells, by ticker."""
        self.signatures: dict[str, str] = {}
        """By order id, for the orders that a `duplicate_window` must remember."""
        self.equity: Decimal | None = None
        self.marks: Marks | None = None
        self.counts: dict[str, int] = {}
        """These three spare `measures` from working a figure out again for each action."""
        self.seconds_in_rules = 0.0
        self._buying: dict[str, Decimal] | None = None
        self._today: Day | None = None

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

    def quantity_left(self, ticker: str) -> Decimal:
        return self.portfolio.free_quantity(ticker) - self.selling.get(ticker, ZERO)

    def short_left(self, ticker: str) -> Decimal:
        """How much of a short position no buy is covering yet. The gateway opens none, but can adopt one."""
        if (held := self.portfolio.quantity(ticker)) >= ZERO:
            return ZERO
        return (
            -held
            - self.account.being_bought(ticker)
            - sum(it.quantity for it in self.orders.values() if (it.side, it.ticker) == ("buy", ticker))
        )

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
            buying = self.buying()
            buying[order.ticker] = buying.get(order.ticker, ZERO) + notional
            self.cash_left -= order.reserved_cash
        else:
            self.selling[order.ticker] = self.selling.get(order.ticker, ZERO) + order.quantity
            if self.settings.cash_basis == "running" and len(self.proceeds) < _MOST_FUNDING_SELLS:
                costs = self.settings.costs
                value = order.quantity * (order.limit_price or costs.slipped(order.price, "sell"))
                self.proceeds[order.id] = value - costs.fee(value)
                self.cash_left += self.proceeds[order.id]
