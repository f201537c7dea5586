"""The paper executor: whole fills at the quote, with fees and slippage."""

from msgspec import Struct

from contracts.market import Costs, Quote
from contracts.orders import Order, Report

_RESTING = Report("open")


class PaperExecutor(Struct, frozen=True):
    costs: Costs

    def match(self, order: Order, quote: Quote) -> Report:
        buying, limit = order.side == "buy", order.limit_price
        touch = quote.price(order.side)
        price = self.costs.slipped(touch, order.side)
        if limit is not None:
            if touch > limit if buying else touch < limit:
                return _RESTING
            price = min(price, limit) if buying else max(price, limit)
        value = order.quantity * price
        fee = self.costs.fee(value)
        if value + fee > order.reserved_cash if buying else fee > value:
            return Report("cancelled", reason="its costs rose above what admission allowed for")
        return Report("filled", order.quantity, value, fee)
