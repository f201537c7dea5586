"""A stop or a take-profit that the gateway holds."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from contracts.amounts import ZERO

Trigger = Literal["stop_loss", "take_profit"]


class Exit(Struct, frozen=True, omit_defaults=True):
    """Sells what one buy bought, at whichever of its levels the bid reaches first. It reserves nothing."""

    id: str
    """The id of the buy."""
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

    def trigger(self, bid: Decimal) -> Trigger | None:
        if self.stop_loss is not None and bid <= self.stop_loss:
            return "stop_loss"
        return "take_profit" if self.take_profit is not None and bid >= self.take_profit else None
