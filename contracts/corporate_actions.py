"""Splits, dividends, interest and fees, and the events that block a ticker since they cannot be applied."""

from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from typing import Literal

from msgspec import Struct

ActionType = Literal["split", "dividend", "interest", "fee", "merger", "renaming", "spin_off", "other"]
ActionStatus = Literal["pending", "applied", "withdrawn"]

LARGEST_RATIO = 100_000
_TERMS = ("ticker", "ratio", "per_share", "amount", "account")
_REQUIRED = {
    "split": ("ticker", "ratio"),
    "dividend": ("ticker", "per_share"),
    "interest": ("account", "amount"),
    "fee": ("account", "amount"),
}


class CorporateAction(Struct, frozen=True, omit_defaults=True):
    id: str
    type: ActionType
    ticker: str | None = None
    ratio: str | None = None
    """New shares for each old one, as a whole number or a fraction: "4", "3/2", "1/3"."""
    per_share: Decimal | None = None
    amount: Decimal | None = None
    """Interest that is received, or paid when negative. A fee is paid, and is positive."""
    account: str | None = None
    effective: datetime | None = None
    """Left out, it applies at once. A dividend's is the start of its ex-date."""
    note: str | None = None
    new_ticker: str | None = None
    """Of a merger, a renaming or a spin-off: the ticker whose shares arrive."""
    currency: str | None = None
    """Of `per_share`. Left out, the instrument's."""

    def __post_init__(self) -> None:
        required = _REQUIRED.get(self.type, ("ticker",))
        for key in _TERMS:
            if (getattr(self, key) is None) == (key in required):
                fault = f"{key} is missing" if key in required else f"leave {key} out"
                raise ValueError(f"the type {self.type} takes {' and '.join(required)}; {fault}")
        if self.new_ticker and self.type in _REQUIRED:
            raise ValueError(f"the type {self.type} takes no new_ticker; leave it out")
        if self.currency and self.per_share is None:
            raise ValueError("currency is that of a dividend's per_share; leave it out")
        if self.ratio is not None and (self.factor == 1 or not 1 <= self.factor * LARGEST_RATIO <= LARGEST_RATIO**2):
            raise ValueError(f"ratio must lie between 1/{LARGEST_RATIO} and {LARGEST_RATIO}, and cannot be 1")
        if self.per_share is not None and self.per_share <= 0:
            raise ValueError("per_share must be above 0")
        if self.type == "fee" and self.amount is not None and self.amount <= 0:
            raise ValueError("a fee's amount is what the account pays, so it must be above 0")

    @property
    def factor(self) -> Fraction:
        return Fraction(self.ratio or 1)


class ActionRecord(Struct, frozen=True, omit_defaults=True):
    action: CorporateAction
    status: ActionStatus
    by: str
    time: datetime
    """When it took that status."""
    as_of: datetime | None = None
    """Where it applied late: it was for the shares that were held at this time."""
    price: Decimal | None = None
    """Of the ticker, once it had applied."""
    was_priced: bool = False
    """Whether the quote showed it already."""
    blocked: str | None = None
    """Why it blocked its ticker, and changed no books."""

    @property
    def when(self) -> datetime:
        """When it happened in the market, as far as is known."""
        return self.as_of or self.action.effective or self.time


class ActionList(Struct, frozen=True):
    corporate_actions: tuple[ActionRecord, ...]


def ratio_of(new: Decimal, old: Decimal) -> str:
    """The one spelling of `new` shares for `old` ones."""
    if new <= 0 or old <= 0:
        raise ValueError("both sides of a ratio must be above 0")
    return str(Fraction(new) / Fraction(old))
