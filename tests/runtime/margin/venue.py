"""A faulty venue that carries shorts at moving prices. It has no reduce-only orders, so a close can flip a position."""

from decimal import Decimal

from msgspec.structs import replace

from contracts.brokers import Holding
from tests.runtime.margin.books import SignedBooks, decimal
from tests.runtime.margin_venue import MarginVenue
from tests.runtime.market import cents
from tests.runtime.venue import PRICES

FAULTS = {"payment": 0.04, "payment that is listed late": 0.3}


class SignedVenue(MarginVenue):
    """It opens long 100 GLD and short 200 TLT."""

    def __init__(self, happens, random):
        super().__init__(happens, random)
        self.books = SignedBooks(self.is_isolated, 50000)
        self.on_fill = self.on_surprise = lambda *_: None
        """A surprise is a change in a position that no working order of the gateway's accounts for."""
        self._leverage = {"GLD": 10, "TLT": 5}
        for ticker, quantity in self.positions.items():
            self.books.trade(ticker, quantity, PRICES[ticker], self._leverage[ticker])
        self._show()

    @property
    def leverages(self):
        return {ticker: it.leverage for ticker, it in self.books.held.items() if it.leverage}

    def trade(self, ticker, quantity, cost):
        """One that is made elsewhere."""
        self.on_surprise(ticker)
        self._book(ticker, quantity, self.market.prices[ticker], 0)

    def fill(self, ticket, quantity=None, price=None, fee=0):
        order, was = ticket.order, ticket.now
        if not ticket.is_open or was.filled_quantity + (quantity or 0) > order.quantity:
            self.on_surprise(order.ticker)
        before = self.books.quantity(order.ticker)
        super().fill(ticket, quantity, price, fee)
        self.on_fill(order, before, self.books.quantity(order.ticker))

    def pay(self, ticker, amount, listed_after=0, type="financing"):
        super().pay(ticker, amount, listed_after, type)
        self.books.pay(ticker if type == "financing" else None, amount)
        self._show()

    def tick(self):
        self._liquidate()
        super().tick()
        for ticker, quantity in list(self.positions.items()):
            if (self.is_isolated or quantity < 0) and self.happens("payment"):
                amount = cents((quantity if self.is_isolated else -quantity) * self.market.prices[ticker] / 2000)
                self.pay(ticker, amount, self.random.uniform(0, 6) * self.happens("payment that is listed late"))

    def _holdings(self):
        return {ticker: self._holding(it) for ticker, it in self.books.held.items()}

    def _holding(self, it):
        holding = Holding(decimal(it.way * it.size), decimal(it.entry))
        return replace(holding, leverage=decimal(it.leverage), margin=decimal(it.margin)) if it.leverage else holding

    def _accept(self, order):
        if order.leverage:
            self._leverage[order.ticker] = order.leverage
        return super()._accept(order)

    def _book(self, ticker, quantity, price, fee):
        self.books.trade(ticker, quantity, price, self._leverage.get(ticker))
        self.books.pay(None, fee)
        self._show()

    def _show(self):
        self.cash = decimal(self.books.balance)
        self.positions = {ticker: decimal(self.books.quantity(ticker)) for ticker in self.books.held}

    def _liquidate(self):
        """All of a position at once, after it has cancelled the ticker's orders."""
        for ticker in list(self.books.held):
            if ticker not in self.closed and self._is_called(ticker):
                self.cancel_all(ticker)
                self.trade_elsewhere(ticker, -self.positions[ticker])
                self.seen["liquidation"] += 1

    def _is_called(self, ticker):
        values = [quantity * self.market.prices[it] for it, quantity in self.positions.items()]
        return self.cash + sum(values) < sum(map(abs, values)) * Decimal("0.2")


class IsolatedVenue(SignedVenue):
    is_isolated = True

    def _is_called(self, ticker):
        return self.books.cushion(ticker, self.market.prices[ticker]) < 0
