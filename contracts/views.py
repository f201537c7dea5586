"""Replies that the gateway writes and its clients read."""

from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from contracts.amounts import ZERO
from contracts.controls import Control, State
from contracts.exits import Exit
from contracts.orders import Execution, OrderView

AccountKindName = Literal["cash", "margin", "perpetual"]
Unit = Literal["money", "pct", "orders", "seconds", "times"]


class PositionView(Struct, frozen=True):
    """One position. A short's quantity and value are negative. Without a quote it has no price, value or P&L."""

    quantity: Decimal
    avg_price: Decimal
    reserved: Decimal
    price: Decimal | None = None
    price_source: Literal["quote", "fixed"] | None = None
    value: Decimal | None = None
    unrealised_pnl: Decimal | None = None
    suspect_price: Decimal | UnsetType = UNSET
    """The feed's latest price, while it is too far from `price` to be believed."""
    leverage: Decimal | UnsetType = UNSET
    margin: Decimal | UnsetType = UNSET
    liquidation_price: Decimal | UnsetType = UNSET
    """These three are a perpetual's."""


class PortfolioView(Struct, frozen=True):
    """An account's cash and positions. Equity is null while any position has no quote. P&L is before fees."""

    account: str
    currency: str
    cash: Decimal
    available_cash: Decimal
    equity: Decimal | None
    realised_pnl: Decimal
    unrealised_pnl: Decimal | None
    fees: Decimal
    net_deposits: Decimal
    positions: dict[str, PositionView]
    exits: tuple[Exit, ...]
    text: str = ""
    """The same in words, with the working orders, for a prompt."""
    kind: AccountKindName = "cash"
    margin: Decimal = ZERO
    """Posted for perpetuals. It is part of equity, and no part of cash."""
    financing: Decimal = ZERO
    """Funding and borrow fees paid, less funding received."""
    gross_exposure: Decimal | None = None
    maintenance_margin: Decimal | None = None
    """The least that must stand behind the positions. Null on a cash account."""
    income: Decimal = ZERO
    """Dividends and interest, less those paid."""
    receivable: Decimal = ZERO
    """The dividends among them that the broker has yet to pay. It is part of equity, and no part of cash."""


class Gauge(Struct, frozen=True, omit_defaults=True):
    """One limit. One that looks at each order alone has no `used`."""

    name: str
    unit: Unit
    limit: Decimal
    scope: str | None = None
    """The ticker or group that it is for."""
    used: Decimal | None = None
    remaining: Decimal | None = None
    """In the limit's unit. For a wait, the time still to pass."""
    buyable: Decimal | None = None
    """What is left, as money."""
    shadow: bool = False
    unavailable: str | None = None
    """Why it cannot be measured, in which case it blocks."""
    max_loss: Decimal | None = None
    """What one trade may lose at its stop, as money."""


class Headroom(Struct, frozen=True):
    account: str
    state: State
    controls: tuple[Control, ...]
    available_cash: Decimal
    limits: tuple[Gauge, ...]
    restricted: tuple[str, ...]
    closed: tuple[str, ...]
    """The listed tickers that are outside their trading hours."""
    text: str
    """The enforced limits in words, for a prompt."""
    tighten_only: dict[str, bool] = {}
    """Where it is enforced: `*` for every ticker, and each ticker that differs from that."""
    require_stop: dict[str, bool] = {}
    """Likewise."""


class Instructions(Struct, frozen=True):
    """What an account accepts, for a model."""

    account: str
    revision: int
    """Of the policy that they were made from."""
    tickers: list[str]
    schema: dict[str, Any]
    response_format: dict[str, Any]
    """The schema, as Chat Completions takes it."""
    prompt: str
    dialect: str | None = None
    """The schema and the prompt use its names and words."""


class OrderRecord(OrderView, frozen=True, kw_only=True):
    account: str
    decision_id: str
    placed_at: datetime
    fills: tuple[Execution, ...]


class OrderPage(Struct, frozen=True):
    orders: tuple[OrderRecord, ...]
    next: str | None
    """Give it as `before` for the page after this one."""


class QuotesTaken(Struct, frozen=True, omit_defaults=True):
    accepted: int
    outdated: tuple[str, ...]
    """Not applied: the gateway holds a later quote."""
    unlisted: tuple[str, ...]
    """Kept, but no account can trade them until they are listed."""
    suspect: tuple[str, ...] = ()
    """Not applied: too far from the last believed quote. Nothing trades on these until that is settled."""
