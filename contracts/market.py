"""Prices, and what it costs to trade at them."""

from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from contracts.action_table import Side
from contracts.amounts import EXACT, ONE, ZERO

_BASIS_POINT = Decimal("0.0001")
_HALF = Decimal("0.5")


class Suspect(Struct, frozen=True):
    """The latest of the quotes that lie too far from the believed one."""

    bid: Decimal
    ask: Decimal
    time: datetime | None
    """As the feed gave it."""
    confirmations: int = 0

    def furthest_from(self, believed: "Quote") -> tuple[Decimal, Decimal]:
        """Its bid or its ask, whichever moved more, and the believed price on that side."""
        return max((self.bid, believed.bid), (self.ask, believed.ask), key=lambda pair: max(pair) / min(pair))


class Wide(Struct, frozen=True):
    """What is known of the price while quotes are too wide, or too one-sided, for any one of them to say."""

    price: Decimal
    """The mid before they widened, or else one that has lasted since."""
    low: Decimal
    high: Decimal
    """Of the mids since `price` was last set."""
    waited: timedelta = timedelta(0)
    has_lasted: bool = False
    """Whether `price` comes from the wide quotes themselves."""


class Jump(Struct, frozen=True):
    """A believed move, in one step, that is large enough to have been a split."""

    before: Decimal
    after: Decimal
    time: datetime


class Quote(Struct, frozen=True, omit_defaults=True):
    bid: Decimal
    ask: Decimal
    # A factory, unlike a default, is written even when it gives None, and clients read `"time": null`.
    time: datetime | None = field(default_factory=lambda: None)
    """None for a price that the configuration fixes, which never grows stale."""
    feed_time: datetime | None = None
    """The feed's own time, where that lay ahead of the gateway's clock. `time` is then when the quote arrived."""
    suspect: Suspect | None = None
    """While it is set, nothing trades on this ticker."""
    funding_rate_pct: Decimal | None = None
    """The latest that a feed gave for a perpetual: what longs pay shorts at each interval."""
    missing: Literal["bid", "ask"] | None = None
    """The side that the feed left out. Its figure only stands in, and sizes and fills no order."""
    wide: Wide | None = None
    """Set by the gateway, never by a feed."""
    jump: Jump | None = None
    """The latest large one, which tells a split that is announced late that the price shows it already."""

    @classmethod
    def of_sides(cls, bid: Decimal | None, ask: Decimal | None, time: datetime | None) -> "Quote | None":
        """From a feed that gives 0 or None for an empty side. None when both are empty."""
        if bid and ask:
            return cls(bid, ask, time)
        return cls(only, only, time, missing="ask" if bid else "bid") if (only := bid or ask) else None

    @property
    def mid(self) -> Decimal:
        """Of a wide quote, the price between its sides that is nearest to the one last believed."""
        if self.wide:
            return min(max(self.wide.price, self.bid), self.ask)
        return self.bid if self.bid == self.ask else (self.bid + self.ask) * _HALF

    def lacks(self, side: Side) -> bool:
        """Whether the side that such an order would trade at is missing."""
        return self.missing == ("ask" if side == "buy" else "bid")

    def peak_price(self, short: bool) -> Decimal | None:
        """The price that a trailing stop may follow. None when this quote is no evidence of one."""
        side: Side = "buy" if short else "sell"
        if not self.wide:
            return self.price(side)
        is_evidence = self.wide.has_lasted and not self.lacks(side)
        return (max if short else min)(self.price(side), self.wide.price) if is_evidence else None

    def repriced(self, new: Callable[[Decimal], Decimal]) -> "Quote":
        """With `new` applied to every price in it."""
        suspect, wide = self.suspect, self.wide
        return replace(
            self,
            bid=new(self.bid),
            ask=new(self.ask),
            suspect=suspect and replace(suspect, bid=new(suspect.bid), ask=new(suspect.ask)),
            wide=wide and replace(wide, price=new(wide.price), low=new(wide.low), high=new(wide.high)),
        )

    def price(self, side: Side) -> Decimal:
        return self.ask if side == "buy" else self.bid


class Totals(Struct, frozen=True, omit_defaults=True):
    """What a decision records of an account's holdings, where they are too many for it to record each quote."""

    worth: Decimal
    """What they add to equity."""
    gross: Decimal
    """Their market value, long and short alike."""
    maintenance: Decimal
    """The margin that a margin account must keep for them."""
    unquoted: str | None = None
    """The first that has no quote. Such a holding counts at cost."""


class Costs(Struct, frozen=True, dict=True):
    """What sizing allows for, and what the paper executor charges."""

    fee_bps: Decimal = ZERO
    fee_per_order: Decimal = ZERO
    slippage_bps: Decimal = ZERO

    @cached_property
    def _fee_rate(self) -> Decimal:
        return EXACT.multiply(self.fee_bps, _BASIS_POINT)

    def slipped(self, price: Decimal, side: Side) -> Decimal:
        """`price`, moved against the order."""
        if not self.slippage_bps:
            return price
        move = price * self.slippage_bps * _BASIS_POINT
        return price + move if side == "buy" else price - move

    def fee(self, value: Decimal) -> Decimal:
        return value * self._fee_rate + self.fee_per_order

    def quantity_within(self, amount: Decimal, price: Decimal, leverage: Decimal | None = None) -> Decimal:
        """The most that `amount` pays for at `price`, its fee included. With leverage, it pays for the margin."""
        if (spendable := amount - self.fee_per_order) <= ZERO:
            return ZERO
        if leverage:
            return spendable * leverage / (price * (ONE + self._fee_rate * leverage))
        return spendable / (price * (ONE + self._fee_rate))
