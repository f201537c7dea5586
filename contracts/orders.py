"""Orders, their states, and what executors report about them."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from contracts.action_table import Side
from contracts.actions import TimeInForce
from contracts.amounts import ZERO

OrderStatus = Literal[
    "new", "sent", "unknown", "open", "partially_filled", "filled", "cancelled", "expired", "rejected"
]

OrderFlag = Literal["overfill", "over_reservation", "late_fill"]

_ENDINGS: frozenset[OrderStatus] = frozenset({"filled", "cancelled", "expired", "rejected"})

# A report that names any other move is late or repeated: its fills still count, and the status stays.
TRANSITIONS: dict[OrderStatus, frozenset[OrderStatus]] = {
    "new": _ENDINGS | {"sent", "open", "partially_filled"},
    "sent": _ENDINGS | {"unknown", "open", "partially_filled"},
    "unknown": _ENDINGS | {"open", "partially_filled"},
    "open": _ENDINGS | {"partially_filled"},
    "partially_filled": _ENDINGS - {"rejected"},
    "filled": frozenset(),
    "cancelled": frozenset({"filled"}),
    "expired": frozenset({"filled"}),
    "rejected": frozenset({"filled"}),
}

WORKING: frozenset[OrderStatus] = frozenset(TRANSITIONS.keys() - _ENDINGS)


class Order(Struct, frozen=True, omit_defaults=True):
    """The only thing that an executor accepts. It cannot be built without an exact positive quantity."""

    id: str
    """Also the client order id that a broker sees."""
    ticker: str
    side: Side
    quantity: Decimal
    price: Decimal
    """What it was sized at: its limit, or else the quote."""
    time_in_force: TimeInForce
    limit_price: Decimal | None = None
    reserved_cash: Decimal = ZERO
    """The most that a buy may cost, fees and slippage included."""
    expires_at: datetime | None = None
    funded_by: tuple[str, ...] = ()
    """The sells whose proceeds a buy was sized on. It waits for them, and falls with them."""
    stop_loss: str | None = None
    take_profit: str | None = None
    """The gateway holds these itself. An executor never sends them."""
    max_price: Decimal | None = None
    """For a market buy that a person approved: the price at which it comes to the amount that they saw."""
    trailing_stop: str | None = None
    replaces: tuple[str, ...] = ()
    """The cancelled orders that it waits for. If one on its own side fills any further, it is cancelled too."""

    @property
    def needs(self) -> Decimal:
        """What it reserves: cash for a buy, and shares for a sell."""
        return self.reserved_cash if self.side == "buy" else self.quantity

    def __post_init__(self) -> None:
        limit = self.limit_price
        for amount in (self.quantity, self.price) if limit is None else (self.quantity, self.price, limit):
            if type(amount) is not Decimal or not amount.is_finite() or amount <= ZERO:
                raise ValueError(f"an order's quantity and prices must be positive Decimals, not {amount!r}")
        if self.side not in ("buy", "sell"):
            raise ValueError(f"an order's side must be buy or sell, not {self.side!r}")


class Report(Struct, frozen=True, omit_defaults=True):
    """An executor's status of one order. Figures are running totals, so a repeated or late report adds nothing."""

    status: OrderStatus
    filled_quantity: Decimal = ZERO
    filled_value: Decimal = ZERO
    """Quantity times price, summed over the fills, without fees."""
    fees: Decimal = ZERO
    """Those paid in cash."""
    reason: str | None = None
    fee_quantity: Decimal = ZERO
    """Fees taken in the traded asset, as crypto exchanges do on a buy."""
    price_cap: Decimal | None = None
    """Only the gateway sets it, on `sent`: the limit with which a market buy goes to its broker."""


class Fill(Struct, frozen=True):
    """What one report added to an order."""

    order_id: str
    ticker: str
    side: Side
    quantity: Decimal
    value: Decimal
    fee: Decimal
    fee_quantity: Decimal = ZERO


class Execution(Struct, frozen=True):
    """A fill, as its order lists it."""

    time: datetime
    quantity: Decimal
    value: Decimal
    fee: Decimal


class OrderView(Struct, frozen=True, omit_defaults=True):
    """An order as callers see it. A dry run's orders have the status `dry_run`."""

    id: str
    ticker: str
    side: Side
    quantity: Decimal
    price: Decimal
    status: OrderStatus | Literal["dry_run"]
    time_in_force: TimeInForce
    filled_quantity: Decimal
    limit_price: Decimal | None = None
    fill_price: Decimal | None = None
    fees: Decimal | None = None
    expires_at: datetime | None = None
    reason: str | None = None
    funded_by: tuple[str, ...] = ()
    cancel_requested: bool = False
    flags: tuple[OrderFlag, ...] = ()
    price_cap: Decimal | None = None
    replaces: tuple[str, ...] = ()
