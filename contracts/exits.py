"""A stop or a take-profit that the gateway holds."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from contracts.amounts import ZERO

Trigger = Literal["stop_loss", "take_profit", "trailing_stop"]


class Levels(Struct, frozen=True, omit_defaults=True):
    """The levels to set on exits. One that is None stays as it is."""

    bid: Decimal
    """When they were set. A new trailing stop starts from it."""
    stop_loss: Decimal | None = None
    take_profit: Decimal | None = None
    trailing_stop: str | None = None


class Exit(Struct, frozen=True, omit_defaults=True):
    """Sells its quantity at whichever of its levels the bid reaches first. It reserves nothing."""

    id: str
    """The id of the buy, or of the `set_exits` that covered shares which had no exit."""
    ticker: str
    quantity: Decimal
    stop_loss: Decimal | None = None
    take_profit: Decimal | None = None
    bot: str | None = None
    order_id: str | None = None
    """Its sell, while that is working."""
    held_by: str | None = None
    """What keeps it from selling, though its level was reached."""
    sold: Decimal = ZERO
    attempts: int = 0
    """Its sells in a row that ended with something left to sell."""
    failed_at: datetime | None = None
    """When the last of those ended."""
    trailing_stop: str | None = None
    """A distance below `peak`, such as "5%"."""
    peak: Decimal | None = None
    """The highest bid since the trailing stop was set, or the buy's price if that is higher."""
    trailing_price: Decimal | None = None
    is_moved: bool = False
    """Whether its levels were set after its buy's, whose further fills then keep them."""

    def level(self, trigger: Trigger) -> Decimal | None:
        return self.trailing_price if trigger == "trailing_stop" else getattr(self, trigger)

    def trigger(self, bid: Decimal) -> Trigger | None:
        if self.stop_loss is not None and bid <= self.stop_loss:
            return "stop_loss"
        if self.trailing_price is not None and bid <= self.trailing_price:
            return "trailing_stop"
        return "take_profit" if self.take_profit is not None and bid >= self.take_profit else None
