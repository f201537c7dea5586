"""One account's books: reserve first, then book fills, then release what is left."""

from collections.abc import Callable
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from contracts.amounts import ZERO, plain
from contracts.orders import Fill, Order
from contracts.views import AccountKindName
from portfolio.errors import ImpossibleOrder, InsufficientCash, InsufficientPosition
from portfolio.kinds import KINDS, AccountKind
from portfolio.position import FLAT, Position
from portfolio.versioned import Versioned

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
    kind: AccountKindName = "cash"
    financing: Decimal = ZERO
    """Funding and borrow fees paid, less funding received."""
    income: Decimal = ZERO
    """Dividends and interest, less those paid. It includes `receivable`."""
    receivable: Decimal = ZERO
    """Dividends that are past their ex-date, and that the broker has yet to pay. Part of equity, and not of cash."""

    def __post_init__(self) -> None:
        if type(self.positions) is not Versioned:
            self.positions = Versioned(self.positions)

    @property
    def balance(self) -> Decimal:
        """Equity, less what the positions add."""
        return self.cash + self.receivable

    @property
    def accounting(self) -> AccountKind:
        return KINDS[self.kind]

    @property
    def margin(self) -> Decimal:
        return sum((it.margin for it in self.positions.values()), ZERO)

    def copy(self) -> "Portfolio":
        return replace(
            self, positions=self.positions.copy(), reservations=self.reservations.copy(), reserved=self.reserved.copy()
        )

    @property
    def reserved_cash(self) -> Decimal:
        return self.reserved.get(_CASH, ZERO)

    def available_cash(self) -> Decimal:
        free = self.cash - self.reserved.get(_CASH, ZERO)
        return free - self._collateral() if KINDS[self.kind].lends else free

    def quantity(self, ticker: str) -> Decimal:
        return self.positions.get(ticker, FLAT).quantity

    def held(self, ticker: str, short: bool) -> Decimal:
        """The size of the short or of the long. Negative when the position is on the other side."""
        quantity = self.positions.get(ticker, FLAT).quantity
        return -quantity if short else quantity

    def free_quantity(self, ticker: str, short: bool = False) -> Decimal:
        """What is `held`, and no open order is closing."""
        return self.held(ticker, short) - self.reserved.get(ticker, ZERO)

    def is_opposite(self, entry: Order) -> bool:
        """A cash account has no cover, so there a buy is how a short that it adopted is closed."""
        return self.accounting.carries_shorts and self.held(entry.ticker, entry.short) < ZERO

    def proceeds(self, close: Order, value: Decimal) -> Decimal:
        """What a close that trades for `value` adds to the available cash, before its fee."""
        ticker, sign, kind = close.ticker, 1 if close.short else -1, self.accounting
        before = self.positions.get(ticker, FLAT)
        after, _, cash = kind.trade(before, sign * close.quantity, sign * value, None)
        return cash + kind.collateral({ticker: before}) - kind.collateral({ticker: after})

    def require_backing(self, order: Order, expected: Decimal = ZERO) -> None:
        """Raise `ImpossibleOrder` unless the cash or the shares that `order` needs are free.

        An order that waits for others may count on the cash or shares that are `expected` from them. Nothing else can.
        """
        if order.id in self.reservations:
            raise ImpossibleOrder(f"order {order.id} is reserved already")
        kind = KINDS[self.kind]
        if (order.short and not kind.carries_shorts) or (order.leverage and not kind.is_isolated):
            raise ImpossibleOrder(f"{_named(order)}, which a {self.kind} account cannot carry")
        if not order.opens:
            if order.quantity > (free := self.free_quantity(order.ticker, order.short) + expected):
                raise InsufficientPosition(f"{_named(order)} and {plain(free)} are free")
        elif kind.carries_shorts and self.is_opposite(order):
            raise ImpossibleOrder(f"{_named(order)} against an open position")
        elif (needed := order.reserved_cash) < kind.reserves(order.quantity * order.price, order.leverage):
            raise ImpossibleOrder(f"order {order.id} reserves less than it costs")
        elif not kind.lends and needed > (free := self.available_cash() + expected):
            raise InsufficientCash(f"order {order.id} needs {plain(needed)} and {plain(free)} is available")

    def outstanding(self, order_id: str) -> Decimal:
        """The cash or the shares that an order still holds."""
        return self.reservations.get(order_id, (_CASH, ZERO))[1]

    def reserve(self, order: Order, borrowed: Decimal = ZERO) -> None:
        """Set aside what `order` needs, less what the orders that it replaces hold. It never fails."""
        asset, amount = _CASH if order.opens else order.ticker, order.needs - borrowed
        self.reservations[order.id] = asset, amount
        self._add_reserved(asset, amount)

    def reserve_more(self, order_id: str, amount: Decimal) -> None:
        asset, outstanding = self.reservations[order_id]
        self.reservations[order_id] = asset, outstanding + amount
        self._add_reserved(asset, amount)

    def book(self, fill: Fill) -> None:
        """Book a fill, which is a fact and never fails, even beyond its order's reservation."""
        kind, buys = KINDS[self.kind], fill.side == "buy"
        quantity, value = (fill.quantity, fill.value) if buys else (-fill.quantity, -fill.value)
        used = kind.reserves(fill.value, fill.leverage) + fill.fee if buys != fill.short else fill.quantity
        before = self.positions.get(fill.ticker, FLAT)
        position, realised, cash = kind.trade(before, quantity - fill.fee_quantity, value, fill.leverage)
        if position.quantity:
            self.positions[fill.ticker] = position
        else:
            self.positions.pop(fill.ticker, None)
            realised -= position.cost
            cash += position.margin
        self.cash += cash - fill.fee
        self.realised += realised
        self.fees += fill.fee
        if reservation := self.reservations.get(fill.order_id):
            asset, outstanding = reservation
            consumed = used if used < outstanding else outstanding
            self.reservations[fill.order_id] = asset, outstanding - consumed
            self._add_reserved(asset, -consumed)

    def charge(self, ticker: str, amount: Decimal) -> None:
        """Pay funding or a borrow fee, or receive funding. An isolated position's margin takes it, as far as it can."""
        self.financing += amount
        if self.accounting.is_isolated and (position := self.positions.get(ticker)):
            from_margin = min(amount, position.margin)
            self.positions[ticker] = replace(position, margin=position.margin - from_margin)
            amount -= from_margin
        self.cash -= amount

    def transfer(self, amount: Decimal) -> None:
        self.cash += amount
        self.deposits += amount

    def rescale_reservations(self, ticker: str, scaled: Callable[[Decimal], Decimal]) -> None:
        """For a split: what the working closes of `ticker` hold, in new shares."""
        for order_id, (asset, outstanding) in self.reservations.items():
            if asset == ticker:
                self.reserve_more(order_id, scaled(outstanding) - outstanding)

    def release(self, order_id: str) -> Decimal:
        """Free whatever an ended order still holds, and return that."""
        asset, outstanding = self.reservations.pop(order_id, (_CASH, ZERO))
        if outstanding:
            self._add_reserved(asset, -outstanding)
        return outstanding

    def _collateral(self) -> Decimal:
        positions, collateral = self.positions, self.accounting.collateral
        if type(positions) is not Versioned:
            return collateral(positions)
        total: Decimal
        total, version = positions.sums.get("collateral", (ZERO, None))
        if (changes := positions.changes_since(version)) is None:
            total = collateral(positions)
        elif changes:
            total -= collateral({ticker: old for ticker, old in changes.items() if old})
            total += collateral({ticker: positions[ticker] for ticker in changes if ticker in positions})
        positions.sums["collateral"] = total, positions.version
        return total

    def _add_reserved(self, asset: str, change: Decimal) -> None:
        if total := self.reserved.pop(asset, ZERO) + change:
            self.reserved[asset] = total


def _named(order: Order) -> str:
    return f"order {order.id} {order.intent}s {plain(order.quantity)}"
