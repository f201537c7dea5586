"""The routes that show an account's state at its broker, and let an operator resolve drift or an unknown order."""

from datetime import datetime

from msgspec import Struct

from contracts.amounts import ZERO
from contracts.brokers import PastOrder
from contracts.views import OrderRecord, PortfolioView
from gateway.api.access import OPERATORS, READERS
from gateway.api.routing import Call, Routes
from gateway.config.values import Label, NonNegative, Positive
from gateway.core.dispatch import resolve
from gateway.core.preconditions import SeenDrift, SeenOrder, require_drift, require_order
from gateway.core.reconcile import adopt
from gateway.core.transaction import Transaction
from gateway.core.views.orders import order_record
from gateway.core.views.portfolio import described_portfolio
from portfolio.broker_state import Drift, History
from portfolio.orders import TrackedOrder

routes = Routes()


class RestoreView(Struct, frozen=True):
    since: datetime
    """Where the backup ends."""
    history: History
    """Whether the broker has listed its orders."""
    missed: tuple[PastOrder, ...]
    """The gateway's orders that the broker has and the backup lacks."""


class BrokerView(Struct, frozen=True, omit_defaults=True):
    executor: str
    opened: bool
    """Whether the account has its opening state."""
    drift: Drift | None
    orders_in_doubt: list[OrderRecord]
    error: str | None
    """Why a kind of call from this node to the broker is failing, if one is."""
    restore: RestoreView | None = None
    """The latest restore from a backup, if there was one."""


class Adoption(Struct, frozen=True):
    reason: Label
    seen: SeenDrift | None = None


class Resolution(Struct, frozen=True):
    """What the broker's own records show. An order that never arrived has a `filled_quantity` of 0."""

    reason: Label
    filled_quantity: NonNegative
    fill_price: Positive | None = None
    fees: NonNegative = ZERO
    seen: SeenOrder | None = None

    def __post_init__(self) -> None:
        if bool(self.filled_quantity) != bool(self.fill_price) or (self.fees and not self.filled_quantity):
            raise ValueError("give fill_price, and any fees, exactly when filled_quantity is above 0")


@routes("GET", "/v1/accounts/{account}/broker", READERS)
async def get_broker(call: Call) -> BrokerView:
    """How the account stands with its broker."""
    account = call.engine.ledger.accounts[call.account]
    doubtful = [order_record(tracked) for tracked in account.orders.values() if tracked.status == "unknown"]
    opened, error = account.is_paper or account.broker.opened, call.engine.broker_errors.get(call.account)
    restore = RestoreView(it.since, it.history, it.missed) if (it := account.broker.restore) else None
    return BrokerView(account.executor, opened, account.broker.drift, doubtful, error, restore)


@routes("POST", "/v1/accounts/{account}/adopt", OPERATORS)
async def adopt_figures(call: Call, body: Adoption) -> PortfolioView:
    """End a drift by taking the broker's cash and positions as the books."""
    name = call.account

    def command(tx: Transaction) -> None:
        require_drift(tx.ledger.accounts[name], body.seen)
        adopt(tx, name, call.caller.author, body.reason)

    await call.engine.run(command, urgent=True)
    return described_portfolio(call.engine.ledger, name, call.caller.as_bot(None))


@routes("POST", "/v1/orders/{id}/resolve", OPERATORS)
async def resolve_order(call: Call, body: Resolution) -> OrderRecord:
    """End an order that the broker cannot account for, after checking it there by hand."""
    name, by = (await call.order(call.id)).account, call.caller.author
    filled = (body.filled_quantity, body.fill_price, body.fees) if body.fill_price else None

    def command(tx: Transaction) -> TrackedOrder:
        require_order(tx.ledger.accounts[name], call.id, body.seen)
        return resolve(tx, name, call.id, filled, by, body.reason)

    return order_record(await call.engine.run(command, urgent=True))
