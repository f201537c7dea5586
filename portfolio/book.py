"""One account's books: reserve first, then book fills, then release what is left."""

from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from contracts.amounts import ZERO, plain
from contracts.orders import Fill, Order
from portfolio.errors import ImpossibleOrder, InsufficientCash, InsufficientPosition
from portfolio.position import FLAT, Position

_CASH = ""
"""Names cash among the reserved assets. No ticker is empty."""


class Portfolio(Struct):
    cash: Decimal
    positions: dict[str, Position] = {}
    realised: Decimal = ZERO
    """Before fees."""
    fees: Decimal = ZERO
    deposits: Decimal = ZERO
    """Less withdrawals."""
    reservations: dict[str, tuple[str, Decimal]] = {}
    """By order: the asset that it holds, and how much is outstanding."""
    reserved: dict[str, Decimal] = {}
    """The same, summed by asset."""

    def copy(self) -> "Portfolio":
        return replace(
            self, positions=self.positions.copy(), reservations=self.reservations.copy(), reserved=self.reserved.copy()
        )

    @property
    def reserved_cash(self) -> Decimal:
        return self.reserved.get(_CASH, ZERO)

    def available_cash(self) -> Decimal:
        return self.cash - self.reserved.get(_CASH, ZERO)

    def quantity(self, ticker: str) -> Decimal:
        return self.positions.get(ticker, FLAT).quantity

    def free_quantity(self, ticker: str) -> Decimal:
        """The shares that no open order holds."""
        return self.positions.get(ticker, FLAT).quantity - self.reserved.get(ticker, ZERO)

    def require_backing(self, order: Order, expected: Decimal = ZERO) -> None:
        """Raise `ImpossibleOrder` unless the cash or the shares that `order` needs are free.

        An order that waits for others may count on the cash or shares that are `expected` from them. Nothing else can.
        """
        if order.id in self.reservations:
            raise ImpossibleOrder(f"order {order.id} is reserved already")
        if order.side == "sell":
            if order.quantity > (free := self.free_quantity(order.ticker) + expected):
                raise InsufficientPosition(f"order {order.id} sells {plain(order.quantity)} and {plain(free)} are free")
        elif (needed := order.reserved_cash) < order.quantity * order.price:
            raise ImpossibleOrder(f"order {order.id} reserves less than it costs")
        elif needed > (free := self.available_cash() + expected):
            raise InsufficientCash(f"order {order.id} needs {plain(needed)} and {plain(free)} is available")

    def outstanding(self, order_id: str) -> Decimal:
        """The cash or the shares that an order still holds."""
        return self.reservations.get(order_id, (_CASH, ZERO))[1]

    def reserve(self, order: Order, borrowed: Decimal = ZERO) -> None:
        """Set aside what `order` needs, less what the orders that it replaces hold. It never fails."""
        asset, amount = _CASH if order.side == "buy" else order.ticker, order.needs - borrowed
        self.reservations[order.id] = asset, amount
        self._add_reserved(asset, amount)

    def reserve_more(self, order_id: str, amount: Decimal) -> None:
        asset, outstanding = self.reservations[order_id]
        self.reservations[order_id] = asset, outstanding + amount
        self._add_reserved(asset, amount)

    def book(self, fill: Fill) -> None:
        """Book a fill, which is a fact and never fails, even beyond its order's reservation."""
        if fill.side == "buy":
            quantity, value, used = fill.quantity, fill.value, fill.value + fill.fee
        else:
            quantity, value, used = -fill.quantity, -fill.value, fill.quantity
        position, realised = self.positions.get(fill.ticker, FLAT).after(quantity - fill.fee_quantity, value)
        if position.quantity:
            self.positions[fill.ticker] = position
        else:
            self.positions.pop(fill.ticker, None)
            realised -= position.cost
        self.cash -= value + fill.fee
        self.realised += realised
        self.fees += fill.fee
        self._consume(fill.order_id, used)

    def transfer(self, amount: Decimal) -> None:
        self.cash += amount
        self.deposits += amount

    def release(self, order_id: str) -> None:
        """Free whatever an ended order still holds."""
        asset, outstanding = self.reservations.pop(order_id, (_CASH, ZERO))
        if outstanding:
            self._add_reserved(asset, -outstanding)

    def _consume(self, order_id: str, wanted: Decimal) -> None:
        if order_id not in self.reservations:
            return
        asset, outstanding = self.reservations[order_id]
        consumed = wanted if wanted < outstanding else outstanding
        self.reservations[order_id] = asset, outstanding - consumed
        self._add_reserved(asset, -consumed)

    def _add_reserved(self, asset: str, change: Decimal) -> None:
        if total := self.reserved.pop(asset, ZERO) + change:
            self.reserved[asset] = total
