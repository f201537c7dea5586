"""The paper executor: whole fills at the quote, with fees and slippage."""

from collections.abc import Callable
from decimal import Decimal

from msgspec import Struct

from contracts.amounts import ZERO
from contracts.market import Costs, Quote
from contracts.orders import Order, Report

_RESTING = Report("open")


class PaperExecutor(Struct, frozen=True):
    costs: Costs
    reserves: Callable[[Decimal, Decimal | None], Decimal]
    """The cash that an entry of this value and leverage takes."""
    spare: Decimal = ZERO
    """What a short can take beyond its reservation, since a better price needs more margin."""

    def match(self, order: Order, quote: Quote) -> Report:
        buying, limit = order.side == "buy", order.limit_price
        if quote.missing and quote.lacks(order.side):
            return _RESTING
        touch = quote.price(order.side)
        price = self.costs.slipped(touch, order.side)
        if limit is not None:
            if touch > limit if buying else touch < limit:
                return _RESTING
            price = min(price, limit) if buying else max(price, limit)
            if order.intent == "short":
                if self._needed(order, report := self._filled(order, price)) <= order.reserved_cash + self.spare:
                    return report
                price = min(price, order.price)
        report = self._filled(order, price)
        if order.opens:
            is_too_dear = self._needed(order, report) > order.reserved_cash
        else:
            is_too_dear = not buying and report.fees > report.filled_value
        if is_too_dear:
            return Report("cancelled", reason="its costs rose above what admission allowed for")
        return report

    def _filled(self, order: Order, price: Decimal) -> Report:
        return Report("filled", order.quantity, value := order.quantity * price, self.costs.fee(value))

    def _needed(self, order: Order, filled: Report) -> Decimal:
        return self.reserves(filled.filled_value, order.leverage) + filled.fees
