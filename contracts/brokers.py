"""What a broker says about its markets and about an account."""

from datetime import datetime, time
from decimal import Decimal
from typing import Literal
from zoneinfo import ZoneInfo

from msgspec import Struct

from contracts.action_table import Side
from contracts.actions import TimeInForce
from contracts.amounts import ZERO

_SATURDAY = 5


class Hours(Struct, frozen=True):
    """A session from Monday to Friday. It knows no holidays."""

    zone: str
    opens: time
    closes: time

    def include(self, moment: datetime) -> bool:
        local = moment.astimezone(ZoneInfo(self.zone))
        return local.weekday() < _SATURDAY and self.opens <= local.time() < self.closes


class AssetRules(Struct, frozen=True, omit_defaults=True):
    """A broker's steps, ticks and minimums for one asset. Admission applies them, so no adapter rounds."""

    steps: dict[TimeInForce, Decimal]
    """The quantity step under each time in force that the market takes."""
    ticks: tuple[tuple[Decimal, Decimal], ...] = ()
    """From each price upwards, the step of a limit price. In rising order."""
    min_quantity: Decimal = ZERO
    max_quantity: Decimal | None = None
    min_buy_notional: Decimal = ZERO
    min_sell_notional: Decimal = ZERO
    buys_block_sells: bool = False
    """Whether the broker refuses a market order while one on the other side is open, as a possible wash trade."""
    short_step: Decimal | None = None
    """The quantity step of a short. None where the broker takes no shorts."""
    max_leverage: Decimal | None = None
    """Set for a perpetual, whose leverage is a whole number up to this."""
    maintenance_margin_pct: Decimal | None = None
    short_maintenance_margin_pct: Decimal | None = None
    """Where a short's differs."""
    stop_orders: Literal["stop", "stop_limit"] | None = None
    """The kind of `gtc` stop order that the broker holds, if any."""
    has_oco: bool = False
    """Whether it also holds a stop and a take-profit as one order, which `buys_block_sells` does not bind."""
    max_market_quantity: Decimal | None = None
    """Where a market or stop order's largest quantity is below `max_quantity`."""
    max_notional: Decimal | None = None
    """The most that one order may be worth."""
    unreported_fee_pct: Decimal | None = None
    """The most that the broker takes from what a fill delivers, where its orders show no fees."""
    stop_hours: Hours | None = None
    """When the broker triggers a stop order, unless it always does."""

    def tick(self, price: Decimal) -> Decimal | None:
        return next((tick for start, tick in reversed(self.ticks) if price >= start), None)


class Holding(Struct, frozen=True):
    quantity: Decimal
    """Negative for a short."""
    avg_price: Decimal | None = None
    leverage: Decimal | None = None
    margin: Decimal | None = None
    """Of a perpetual: what is posted, without unrealised P&L."""
    liquidation_price: Decimal | None = None


class Holdings(Struct, frozen=True):
    """An account as its broker sees it. Cash includes what open orders and perpetuals hold, and never credit."""

    cash: Decimal
    positions: dict[str, Holding]
    open_orders: frozenset[str]
    """Their client order ids."""


PaymentType = Literal["financing", "dividend", "interest", "fee", "transfer"]


class Payment(Struct, frozen=True):
    """Cash that a broker has moved apart from a trade."""

    id: str
    time: datetime
    ticker: str
    amount: Decimal
    """Negative when the account received it."""
    type: PaymentType = "financing"
    """`financing` is funding, a borrow fee or a loan's interest. A cash account books none."""


class Obstacle(Struct, frozen=True):
    """Something about a broker's account or key that a person has to put right."""

    what: str
    fix: str
    blocks_trading: bool = True


class Inspection(Struct, frozen=True):
    """What a broker says of an account beyond its holdings. None where it does not say."""

    is_live: bool | None
    time: datetime | None
    """By the broker's clock, from the last request of the inspection."""
    obstacles: tuple[Obstacle, ...] = ()
    has_checked_permissions: bool = False


class PastOrder(Struct, frozen=True):
    """An order in a broker's records, whatever became of it."""

    id: str
    """Its client order id."""
    ticker: str
    side: Side
    quantity: Decimal
    filled_quantity: Decimal
    is_open: bool
