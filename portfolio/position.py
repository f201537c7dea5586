"""One holding, kept at average cost."""

from decimal import Decimal

from msgspec import Struct

from contracts.amounts import ZERO, trimmed
from contracts.market import Quote


class Position(Struct, frozen=True, omit_defaults=True):
    """A short has a negative quantity and cost."""

    quantity: Decimal
    cost: Decimal
    """What the quantity cost, without fees. Keeping the total instead of the average keeps the books exact."""
    margin: Decimal = ZERO
    leverage: Decimal | None = None
    """These two are a perpetual's."""

    @property
    def avg_price(self) -> Decimal:
        return trimmed(self.cost / self.quantity)

    def value(self, quote: Quote | None) -> Decimal:
        """At the mid price, or at cost for want of a quote."""
        return self.cost if quote is None else self.quantity * quote.mid

    def closed_by(self, quantity: Decimal) -> Decimal:
        """How much of a trade closes the position. The rest opens exposure."""
        return min(abs(quantity), abs(self.quantity)) if self.quantity * quantity < ZERO else ZERO

    def after(self, quantity: Decimal, value: Decimal) -> tuple["Position", Decimal]:
        """The position after a trade, and the P&L realised. A sale has a negative quantity and value."""
        if not (closed := self.closed_by(quantity)):
            return Position(self.quantity + quantity, self.cost + value), ZERO
        realised = -share_of(value, closed, quantity) - share_of(self.cost, closed, self.quantity)
        return Position(self.quantity + quantity, self.cost + value + realised), realised


FLAT = Position(ZERO, ZERO)


def share_of(amount: Decimal, part: Decimal, whole: Decimal) -> Decimal:
    return amount if part == abs(whole) else trimmed(amount * part / abs(whole))
