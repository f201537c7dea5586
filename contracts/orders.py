"""Orders, their states, and what executors report about them."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from contracts.action_table import OF_SHORTS, SIDE_OF, Intent, Side
from contracts.actions import TimeInForce
from contracts.amounts import ZERO

OrderStatus = Literal[
    "new", "sent", "unknown", "open", "partially_filled", "filled", "cancelled", "expired", "rejected"
]

OrderFlag = Literal["overfill", "over_reservation", "late_fill"]

_INTENTS = {(side, intent in OF_SHORTS): intent for intent, side in SIDE_OF.items()}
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
    """What it was sized at: its limit, or else the quote. A short that is priced under the bid has the bid."""
    time_in_force: TimeInForce
    limit_price: Decimal | None = None
    reserved_cash: Decimal = ZERO
    """The most cash that an entry may take, fees and slippage included. For a perpetual, its margin and fee."""
    expires_at: datetime | None = None
    funded_by: tuple[str, ...] = ()
    """The closes whose proceeds an entry was sized on. It waits for them, and falls with them."""
    stop_loss: str | None = None
    take_profit: str | None = None
    """The gateway holds these itself. An executor never sends them."""
    max_price: Decimal | None = None
    """For a market buy that a person approved: the price at which it comes to the amount that they saw."""
    trailing_stop: str | None = None
    replaces: tuple[str, ...] = ()
    """The cancelled orders that it waits for. If one of its own intent fills any further, it is cancelled too."""
    short: bool = False
    """Whether it is for a short position: a sell then opens one, and a buy covers it."""
    leverage: Decimal | None = None
    """Of a perpetual's entry. Its executor sets it, and isolated margin, before sending."""
    stop_price: Decimal | None = None
    """Makes a close a stop order, and with a `limit_price` a stop-limit. Only where `AssetRules.stop_orders` is set."""
    target_price: Decimal | None = None
    """Makes a stop order an OCO, whose other leg is a limit at this price. Only where `AssetRules.has_oco` is set."""

    @property
    def opens(self) -> bool:
        """Whether it adds exposure. No order does both, since none crosses zero."""
        return (self.side == "buy") != self.short

    @property
    def intent(self) -> Intent:
        return _INTENTS[self.side, self.short]

    @property
    def needs(self) -> Decimal:
        """What it reserves: cash for an entry, its part of the position for a close, and nothing for a stop order."""
        return self.reserved_cash if self.opens or self.stop_price else self.quantity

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
    """Only the gateway sets it, on `sent`: the limit with which a market entry goes to its broker."""


class Fill(Struct, frozen=True):
    """What one report added to an order."""

    order_id: str
    ticker: str
    side: Side
    quantity: Decimal
    value: Decimal
    fee: Decimal
    fee_quantity: Decimal = ZERO
    short: bool = False
    leverage: Decimal | None = None

    @property
    def intent(self) -> Intent:
        return _INTENTS[self.side, self.short]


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
    short: bool = False
    """Whether it is for a short position: a sell then opens one, and a buy covers it."""
    leverage: Decimal | None = None
    stop_price: Decimal | None = None
    target_price: Decimal | None = None

    @property
    def intent(self) -> Intent:
        return _INTENTS[self.side, self.short]
