"""What the ledger knows of an account's broker."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from contracts.amounts import plain
from contracts.brokers import AssetRules, Holdings


class Difference(Struct, frozen=True):
    """For an order, 1 stands for open and 0 for not."""

    kind: Literal["cash", "position", "order"]
    name: str
    books: Decimal
    broker: Decimal

    def __str__(self) -> str:
        if self.kind == "order":
            return f"order {self.name} is open only {'here' if self.books else 'there'}"
        return f"{self.name} is {plain(self.books)} here and {plain(self.broker)} there"


class Drift(Struct, frozen=True):
    time: datetime
    holdings: Holdings
    differences: tuple[Difference, ...]
    is_current: bool = True
    """False once the books have moved, after which these holdings must not be adopted."""


class BrokerState(Struct, frozen=True, omit_defaults=True):
    opened: bool = False
    """Whether the opening state has been taken from the broker."""
    rules: dict[str, AssetRules] = {}
    drift: Drift | None = None
    foreign_orders: frozenset[str] = frozenset()
    """Open at the broker, not the gateway's, and known to an operator."""
    restored: bool = False
    """The books came from a backup, so the broker may only be read until an operator resumes the account."""
