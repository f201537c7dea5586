"""Changes to an account's books that no order of its own made."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct

IncomeType = Literal["dividend", "interest", "fee"]
AdjustmentType = Literal[
    "liquidation", "funding", "borrow_fee", "split", "dividend", "interest", "fee", "dividend_due", "dividend_lapsed"
]


class Adjustment(Struct, frozen=True, omit_defaults=True):
    time: datetime
    type: AdjustmentType
    ticker: str
    amount: Decimal
    """Negative for a loss. A liquidation's is the P&L that it realised, less its fee. A split's is cash in lieu."""
    quantity: Decimal | None = None
    """Of the position that was liquidated or earned the dividend, so negative for a short. A split's is the change."""
    price: Decimal | None = None
    """A dividend's is per share."""
    ratio: str | None = None


class Adjustments(Struct, frozen=True):
    adjustments: tuple[Adjustment, ...]
