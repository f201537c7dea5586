"""The events that only an account with a broker has."""

from datetime import datetime
from decimal import Decimal

from msgspec.structs import replace

from contracts.amounts import ZERO
from contracts.brokers import AssetRules
from gateway.core.events import Event
from gateway.core.ledger import Ledger
from portfolio import Position
from portfolio.broker_state import Drift, LiquidationPrice
from portfolio.orders import TrackedOrder
from portfolio.versioned import Versioned


class CancelRequested(Event, frozen=True, tag="CancelRequested"):
    account: str
    order_id: str
    why: str

    def apply(self, ledger: Ledger, time: datetime) -> TrackedOrder:
        orders = ledger.edit(self.account).orders
        orders[self.order_id] = replace(orders[self.order_id], cancel_reason=self.why)
        return orders[self.order_id]


class RulesLearned(Event, frozen=True, tag="RulesLearned"):
    account: str
    rules: dict[str, AssetRules]

    def apply(self, ledger: Ledger, time: datetime) -> None:
        account = ledger.edit(self.account)
        account.broker = replace(account.broker, rules=self.rules)


class LiquidationPricesLearned(Event, frozen=True, tag="LiquidationPricesLearned"):
    account: str
    prices: dict[str, LiquidationPrice]

    def apply(self, ledger: Ledger, time: datetime) -> None:
        account = ledger.edit(self.account)
        account.broker = replace(account.broker, liquidation_prices=self.prices)


class PaymentsCounted(Event, frozen=True, tag="PaymentsCounted"):
    """The books include the broker's payments up to `until`, and those with these ids and times."""

    account: str
    until: datetime
    payments: dict[str, datetime] = {}

    def apply(self, ledger: Ledger, time: datetime) -> None:
        account = ledger.edit(self.account)
        until = max(self.until, account.broker.paid_until or self.until)
        later = {id: at for id, at in (account.broker.payments | self.payments).items() if at > until}
        account.broker = replace(account.broker, paid_until=until, payments=later)


class Reconciled(Event, frozen=True, tag="Reconciled"):
    """The result of comparing the books with the broker. It is journalled only when it differs from the last."""

    account: str
    drift: Drift | None
    deposited: Decimal = ZERO

    def apply(self, ledger: Ledger, time: datetime) -> None:
        account = ledger.edit(self.account)
        account.broker = replace(account.broker.compared(True), drift=self.drift, deposited=self.deposited)


class LostOrdersEnded(Event, frozen=True, tag="LostOrdersEnded"):
    """Orders that a restore lost are no longer open at the broker, so their shares are free again."""

    account: str
    ids: tuple[str, ...]

    def apply(self, ledger: Ledger, time: datetime) -> None:
        account = ledger.edit(self.account)
        account.broker = replace(account.broker, foreign_orders=account.broker.foreign_orders.difference(self.ids))


class SplitsFollowed(Event, frozen=True, tag="SplitsFollowed"):
    """The broker has made these splits too, so no later difference is put down to its delay."""

    account: str
    ids: dict[str, str]
    """By ticker."""

    def apply(self, ledger: Ledger, time: datetime) -> None:
        account = ledger.edit(self.account)
        followed = account.broker.splits_followed | self.ids
        known = {ticker: id for ticker, id in followed.items() if ledger.corporate_actions.find(id)}
        account.broker = replace(account.broker, splits_followed=known)


class Adopted(Event, frozen=True, tag="Adopted"):
    """The broker's figures become the books."""

    account: str
    cash: Decimal
    """Without the margin of `positions`."""
    positions: dict[str, Position]
    foreign_orders: frozenset[str]
    by: str
    reason: str
    read_at: datetime | None = None

    def apply(self, ledger: Ledger, time: datetime) -> None:
        account = ledger.edit(self.account)
        account.note_adoption(self.positions, time)
        account.portfolio.cash, account.portfolio.positions = self.cash, Versioned(self.positions)
        traded = {it.strategy.ticker for it in account.strategies.values()}
        for ticker in traded.union(it.ticker for it in account.exits.values()):
            account.shrink_exits(ticker)
        broker = replace(account.broker.compared(True), read_at=self.read_at)
        account.broker = replace(broker, opened=True, drift=None, deposited=ZERO, foreign_orders=self.foreign_orders)
