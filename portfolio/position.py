"""One holding, kept at average cost."""

from decimal import Decimal

from msgspec import Struct

from contracts.amounts import ZERO, trimmed
from contracts.market import Quote


class Position(Struct, frozen=True):
    """The quantity is negative only after a broker sold more than it was asked to."""

    quantity: Decimal
    cost: Decimal
    """What the quantity cost, without fees. Keeping the total instead of the average keeps the books exact."""

    @property
    def avg_price(self) -> Decimal:
        return trimmed(self.cost / self.quantity)

    def value(self, quote: Quote | None) -> Decimal:
        """At the mid price, or at cost for want of a quote."""
        return self.cost if quote is None else self.quantity * quote.mid

    def after(self, quantity: Decimal, value: Decimal) -> tuple["Position", Decimal]:
        """The position after a trade, and the P&L realised. A sale has a negative quantity and value."""
        realised = ZERO
        if self.quantity * quantity < ZERO:
            closed = min(abs(quantity), abs(self.quantity))
            realised = -_share(value, closed, quantity) - _share(self.cost, closed, self.quantity)
        return Position(self.quantity + quantity, self.cost + value + realised), realised


FLAT = Position(ZERO, ZERO)


def _share(amount: Decimal, part: Decimal, whole: Decimal) -> Decimal:
    return amount if part == abs(whole) else trimmed(amount * part / abs(whole))
