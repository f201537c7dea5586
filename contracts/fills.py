"""An account's latest fills."""

from datetime import datetime
from decimal import Decimal

from msgspec import Struct

from contracts.action_table import Side


class FiredExit(Struct, frozen=True, omit_defaults=True):
    """The exit that a fill closed, with the levels that it had. It has none if it was removed before the fill."""

    id: str
    at_broker: bool = False
    """Whether the fill was of its stop order."""
    stop_loss: Decimal | None = None
    trailing_price: Decimal | None = None
    take_profit: Decimal | None = None


class BookedFill(Struct, frozen=True, omit_defaults=True):
    time: datetime
    """When the gateway booked it."""
    order_id: str
    ticker: str
    side: Side
    quantity: Decimal
    price: Decimal
    short: bool = False
    bot: str | None = None
    exit: FiredExit | None = None


class Fills(Struct, frozen=True):
    fills: tuple[BookedFill, ...]
