"""The sized order that a limit's check takes, and the objection that it returns."""

from decimal import Decimal
from typing import final

from msgspec import Struct

from contracts.actions import Action
from contracts.amounts import ZERO
from contracts.findings import Finding
from contracts.limits import Breach
from contracts.market import Quote
from contracts.orders import Order
from gateway.config.limits import Limits
from gateway.config.policy import Instrument
from gateway.risk.measures import exposure
from gateway.risk.snapshot import AccountSnapshot


@final
class Proposal(Struct, frozen=True):
    action: Action
    order: Order
    instrument: Instrument
    quote: Quote
    limits: Limits
    snapshot: AccountSnapshot
    notional: Decimal
    earlier_rungs: Decimal
    """The notional of the batch's earlier orders for this ticker. A ladder is one order in pieces."""

    @property
    def amount(self) -> Decimal:
        """The notional, with the slippage that a market buy is allowed."""
        is_market_buy = self.order.side == "buy" and self.order.limit_price is None
        return self.snapshot.settings.costs.slipped(self.notional, "buy") if is_market_buy else self.notional

    @property
    def fill_price(self) -> Decimal:
        """What it would fill at: the quote with slippage, or its limit if that is better."""
        side = self.order.side
        price = self.snapshot.settings.costs.slipped(self.quote.price(side), side)
        return (min if side == "buy" else max)(price, self.order.limit_price or price)

    @property
    def replaced_value(self) -> Decimal:
        """The exposure of the working entries whose place it takes."""
        freed = self.snapshot.cancelled and self.snapshot.freed(self.order.ticker, self.order.intent)
        return freed.exposure if freed else ZERO

    @property
    def gross_exposure_before(self) -> Decimal:
        """Without the orders that it replaces, and without what is closed before it goes out."""
        closed = sum(it.quantity * self.snapshot.mid_of(it) for it in self.snapshot.awaited_by(self.order))
        return exposure(self.snapshot, None) - self.replaced_value - closed

    @property
    def opening(self) -> Decimal:
        """How much of its quantity opens exposure. The rest closes it.

        That is all or none, but for a cash account's buy of a short that it adopted.
        """
        order = self.order
        if order.intent != "buy":
            return order.quantity if order.opens else ZERO
        covers = self.snapshot.short_left(order.ticker)
        return max(ZERO, order.quantity - covers) if covers > ZERO else order.quantity


class Objection(Struct, frozen=True):
    why: Finding
    limit: Decimal | int | None = None
    observed: Decimal | int | None = None
    room: Decimal | None = None
    """The quantity that this limit would let through, where a smaller order helps."""

    def breach(self, name: str) -> Breach:
        limit, observed = (None if it is None else Decimal(it) for it in (self.limit, self.observed))
        return Breach(name, limit, observed)
