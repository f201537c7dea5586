"""A stop or a take-profit, and the order that holds it at a broker."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from contracts.amounts import ZERO
from contracts.controls import Target
from contracts.market import Quote, Suspect

Trigger = Literal["stop_loss", "take_profit", "trailing_stop"]


class Levels(Struct, frozen=True, omit_defaults=True):
    """The levels to set on exits. One that is None stays as it is."""

    bid: Decimal
    """When they were set, or the ask for a short. A new trailing stop starts from it."""
    stop_loss: Decimal | None = None
    take_profit: Decimal | None = None
    trailing_stop: str | None = None


class StopOrder(Struct, frozen=True, omit_defaults=True):
    """The terms on which a broker holds an exit. `Order` explains the prices."""

    quantity: Decimal
    stop_price: Decimal
    target_price: Decimal | None = None
    limit_price: Decimal | None = None


class StopOrderState(Struct, frozen=True, omit_defaults=True):
    order_id: str | None = None
    """While it is working."""
    reached_at: datetime | None = None
    """When the gateway's own quote reached a level that it holds."""
    failures: int = 0
    """The orders in a row that were refused, or that the broker ended unasked."""
    failed_at: datetime | None = None
    reason: str | None = None
    """These two are of the last of those."""


Holder = Literal["gateway", "broker", "both"]
"""With `both`, the broker holds a part of the quantity, such as the whole shares."""


class Holders(Struct, frozen=True, omit_defaults=True):
    stop_loss: Holder | None = None
    take_profit: Holder | None = None
    trailing_stop: Holder | None = None


class Exit(Struct, frozen=True, omit_defaults=True):
    """Closes its quantity at the first of its levels that the bid reaches, or a short's ask. It reserves nothing."""

    id: str
    """The id of the entry, or of the `set_exits` that covered shares which had no exit."""
    ticker: str
    quantity: Decimal
    stop_loss: Decimal | None = None
    take_profit: Decimal | None = None
    bot: str | None = None
    order_id: str | None = None
    """Its order, while that is working."""
    held_by: str | None = None
    """What keeps it from selling, though its level was reached."""
    sold: Decimal = ZERO
    attempts: int = 0
    """Its sells in a row that ended with something left to sell."""
    failed_at: datetime | None = None
    """When the last of those ended."""
    trailing_stop: str | None = None
    """A distance from `peak`, such as "5%"."""
    peak: Decimal | None = None
    """The best price since the trailing stop was set, the entry's included: the highest bid, or the lowest ask."""
    trailing_price: Decimal | None = None
    is_moved: bool = False
    """Whether its levels were set after its entry's, whose further fills then keep them."""
    short: bool = False
    stop_order: StopOrderState | None = None
    holders: Holders | None = None
    """Who holds each level. Only the portfolio's view sets it, and only where a broker may hold one."""
    halted_by: Target | None = None
    """The halt under which it cannot fire. Only the portfolio's view sets it."""

    @property
    def sign(self) -> int:
        """Multiplied by it, a short's prices compare as a long's do."""
        return -1 if self.short else 1

    @property
    def nearest_stop(self) -> Decimal | None:
        """Of its stop and its trailing stop, the one that a losing price reaches first."""
        return (min if self.short else max)(filter(None, (self.stop_loss, self.trailing_price)), default=None)

    def price_in(self, quote: Quote | Suspect) -> Decimal:
        return quote.ask if self.short else quote.bid

    def level(self, trigger: Trigger) -> Decimal | None:
        return self.trailing_price if trigger == "trailing_stop" else getattr(self, trigger)

    def trigger_at(self, quote: Quote | Suspect) -> Trigger | None:
        """The level that a quote has reached. A wide one reaches a stop only if its believed price does too."""
        trigger = self.trigger(self.price_in(quote))
        if trigger is None or isinstance(quote, Suspect) or not quote.wide:
            return trigger
        if trigger == "take_profit":
            return None if quote.lacks("buy" if self.short else "sell") else trigger
        return None if (believed := self.trigger(quote.mid)) == "take_profit" else believed

    def doubts(self, quote: Quote) -> bool:
        """Whether a stop would have fired on this quote, had it not been wide."""
        near = self.trigger(self.price_in(quote)) if quote.wide else None
        return near not in (None, "take_profit") and self.trigger_at(quote) is None

    def trigger(self, bid: Decimal) -> Trigger | None:
        """The level that a bid has reached. For a short, give the ask."""
        price, sign = bid, self.sign
        if self.stop_loss is not None and sign * (price - self.stop_loss) <= 0:
            return "stop_loss"
        if self.trailing_price is not None and sign * (price - self.trailing_price) <= 0:
            return "trailing_stop"
        return "take_profit" if self.take_profit is not None and sign * (price - self.take_profit) >= 0 else None
