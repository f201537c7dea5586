"""What the ledger knows of an account's broker."""

from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from contracts.amounts import ZERO, plain
from contracts.brokers import AssetRules, Holdings, PastOrder
from contracts.id_tags import tag_in
from portfolio.position import Position


class Difference(Struct, frozen=True):
    """One figure on which the books and the broker disagree. For an order, 1 is open and 0 is not."""

    kind: Literal["cash", "position", "leverage", "order"]
    name: str
    books: Decimal
    broker: Decimal

    def __str__(self) -> str:
        if self.kind == "order":
            return f"order {self.name} is open only {'here' if self.books else 'there'}"
        what = f"the leverage of {self.name}" if self.kind == "leverage" else self.name
        return f"{what} is {plain(self.books)} here and {plain(self.broker)} there"


class Drift(Struct, frozen=True):
    time: datetime
    holdings: Holdings
    differences: tuple[Difference, ...]
    is_current: bool = True
    """False once the books have moved, after which these holdings must not be adopted."""
    explained: tuple[str, ...] = ()
    """The names of the differences that a blocked ticker's corporate action accounts for."""

    @property
    def unexplained(self) -> list[Difference]:
        """The differences that put the whole account in doubt."""
        return [it for it in self.differences if it.name not in self.explained]


History = Literal["unread", "read", "unavailable"]


class Restore(Struct, frozen=True, dict=True):
    """What is known of the time between a backup and its restore."""

    since: datetime
    missed: tuple[PastOrder, ...] = ()
    """The gateway's orders that the broker has and the store lacks, the oldest first."""
    uncounted: int = 0
    """How many of the last of those have yet to be taken off the exits."""
    history: History = "unread"
    """Whether the broker has listed its orders."""
    is_compared: bool = False
    """Whether the books, as they stand, have been compared with the broker's."""

    @cached_property
    def by_tag(self) -> dict[str, PastOrder]:
        return {tag_in(it.id): it for it in self.missed}


class LiquidationPrice(Struct, frozen=True):
    """As the broker reported it. It holds only while the books have this very position."""

    position: Position
    price: Decimal


class BrokerState(Struct, frozen=True, omit_defaults=True):
    opened: bool = False
    """Whether the opening state has been taken from the broker."""
    rules: dict[str, AssetRules] = {}
    drift: Drift | None = None
    foreign_orders: frozenset[str] = frozenset()
    """Open at the broker, not the gateway's, and known to an operator."""
    restored: bool = False
    """The books came from a backup, so the broker may only be read until an operator resumes the account."""
    restore: Restore | None = None
    """The latest one. It outlasts the resume, since a key can be retried at any time."""
    deposited: Decimal = ZERO
    """The part of the drift's cash that arrived after a position was found gone, and so is not that trade's."""
    paid_until: datetime | None = None
    """No payment up to this time is booked any more: the books include it."""
    payments: dict[str, datetime] = {}
    """The later ones that the books include, by id."""
    liquidation_prices: dict[str, LiquidationPrice] = {}
    read_at: datetime | None = None
    """When the books were last taken from the broker. They include the fee of each fill up to then."""
    splits_followed: dict[str, str] = {}
    """By ticker, the id of the last split after which the broker was seen to hold what the books do."""

    @property
    def counted_until(self) -> datetime | None:
        """A balance that became the books includes each payment up to its time, even one that is listed only later."""
        return max(filter(None, (self.paid_until, self.read_at)), default=None)

    @property
    def lost_orders(self) -> list[PastOrder]:
        """The gateway's orders that a restore lost, and that were still open when the broker was last asked."""
        if not (self.restore and self.foreign_orders):
            return []
        return [it for it in self.restore.missed if it.id in self.foreign_orders]

    def liquidation_price(self, ticker: str, position: Position) -> Decimal | None:
        reported = self.liquidation_prices.get(ticker)
        return reported.price if reported and reported.position == position else None

    def compared(self, is_compared: bool) -> "BrokerState":
        if not (self.restored and self.restore):
            return self
        return replace(self, restore=replace(self.restore, is_compared=is_compared))
