"""A broker in this process, with books of its own. It takes a repeated client order id as a new order."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal

from contracts.brokers import AssetRules, Holding, Holdings, PastOrder
from contracts.orders import Order, Report
from executors.protocol import BrokerError
from tests.harness import MONDAY

PRICES = {"SPY": Decimal(500), "GLD": Decimal(200), "TLT": Decimal(100)}
RULES = AssetRules({"day": Decimal(1), "gtc": Decimal(1)}, ((Decimal(0), Decimal("0.01")),))
FAULTS = {
    "timeout before accepting": 0.02,
    "timeout after accepting": 0.1,
    "late acceptance": 0.07,
    "unreadable reply": 0.05,
    "rejection": 0.05,
    "hidden order": 0.1,
    "old report": 0.2,
    "failed read": 0.06,
    "lost cancel": 0.2,
    "partial fill": 0.4,
    "fill after a cancel": 0.25,
    "overfill": 0.06,
    "price beyond the limit": 0.05,
    "outside trade": 0.008,
}
"""The chance of each, wherever it can happen."""


@dataclass
class Ticket:
    order: Order
    accepted_at: float = 0
    hidden_until: float = 0
    is_overcharged: bool = False
    reports: list[Report] = field(default_factory=lambda: [Report("open")])

    @property
    def now(self):
        return self.reports[-1]

    @property
    def is_open(self):
        return self.now.status in ("open", "partially_filled")


class Venue:
    """`happens(name)` decides each fault. Without `random`, nothing takes time."""

    def __init__(self, happens, random=None):
        self.happens, self.random = happens, random
        self.is_capable = bool(random) and random.random() < 0.5
        """Whether it takes concurrent calls and bulk lookups, which an executor need not."""
        self.lists_history = bool(random) and random.random() < 0.8
        self.market, self.seen = None, Counter()
        """Without one it gives no quotes, and fills an order at the price that it was sized at."""
        self.statements = []
        """Each answer to `holdings`, as cash and positions."""
        self.cash, self.positions = Decimal(50000), {"GLD": Decimal(100), "TLT": Decimal(200)}
        self.tickets, self.foreign, self.asset_rules = [], set(), dict.fromkeys(PRICES, RULES)

    @property
    def leverages(self):
        return {}

    def ticket(self, order_id):
        return next((it for it in self.tickets if it.order.id == order_id), None)

    def trade(self, ticker, quantity, cost):
        self.cash -= cost
        self.positions[ticker] = self.positions.get(ticker, 0) + Decimal(quantity)

    def fill(self, ticket, quantity=None, price=None, fee=0):
        order, was = ticket.order, ticket.now
        quantity = order.quantity - was.filled_quantity if quantity is None else Decimal(quantity)
        value = quantity * (price := price or order.price)
        self._book(order.ticker, quantity if order.side == "buy" else -quantity, price, fee)
        total = was.filled_quantity + quantity
        status = "filled" if total >= order.quantity else "partially_filled" if ticket.is_open else was.status
        ticket.reports.append(Report(status, total, was.filled_value + value, was.fees + fee))

    def end(self, ticket, status):
        was = ticket.now
        ticket.reports.append(Report(status, was.filled_quantity, was.filled_value, was.fees))

    def tick(self):
        for ticket in self.tickets:
            chance = 0.15 if ticket.order.limit_price == ticket.order.price else 0.7
            if ticket.is_open and self.random.random() < chance:
                self._fill_somehow(ticket)
        if self.happens("outside trade"):
            self.trade("TLT", quantity := self.random.choice([-150, 7]), quantity * 99)

    async def submit(self, order):
        await self._lag()
        if self.happens("timeout before accepting"):
            await asyncio.Future()
        if self.happens("late acceptance"):
            asyncio.get_running_loop().call_later(self.random.uniform(1, 4), self._accept, order)
            await asyncio.Future()
        ticket = self._accept(order)
        if self.happens("timeout after accepting"):
            await asyncio.Future()
        return Report("filled") if self.happens("unreadable reply") else await self._reply(ticket.now)

    async def lookup(self, order):
        await self._read()
        return await self._reply(self._found(order))

    async def lookup_many(self, orders):
        await self._read()
        return await self._reply({it.id: report for it in orders if (report := self._found(it))})

    def _found(self, order):
        if (ticket := self.ticket(order.id)) is None or asyncio.get_running_loop().time() < ticket.hidden_until:
            return None
        is_old = len(ticket.reports) > 1 and self.happens("old report")
        return self.random.choice(ticket.reports[:-1]) if is_old else ticket.now

    async def cancel(self, order):
        await self._lag()
        if (ticket := self.ticket(order.id)) and ticket.is_open and not self.happens("lost cancel"):
            self.end(ticket, "cancelled")
            if self.happens("fill after a cancel"):
                asyncio.get_running_loop().call_later(self.random.uniform(0, 2), self._fill_somehow, ticket)

    async def holdings(self):
        await self._read()
        positions = {ticker: Holding(it, PRICES[ticker]) for ticker, it in self.positions.items() if it}
        open_orders = frozenset(it.order.id for it in self.tickets if it.is_open) | self.foreign
        self.statements.append((self.cash, {ticker: it.quantity for ticker, it in positions.items()}))
        return await self._reply(Holdings(self.cash, positions, open_orders))

    async def past_orders(self, since):
        await self._read()
        listed = [
            PastOrder(
                it.order.id, it.order.ticker, it.order.side, it.order.quantity, it.now.filled_quantity, it.is_open
            )
            for it in self.tickets
            if MONDAY + timedelta(seconds=it.accepted_at) >= since
        ]
        return await self._reply(listed)

    async def rules(self, tickers):
        await self._read()
        return dict(self.asset_rules)

    async def quotes(self, tickers):
        return self.market.quotes() if self.market else {}

    async def close(self):
        pass

    def _book(self, ticker, quantity, price, fee):
        self.trade(ticker, quantity, quantity * price + fee)

    def _accept(self, order):
        self.tickets.append(ticket := Ticket(order, asyncio.get_running_loop().time()))
        is_opposed = any(
            it.is_open and (it.order.ticker, it.order.side) == (order.ticker, "buy") for it in self.tickets
        )
        if order.side == "sell" and is_opposed and self.asset_rules[order.ticker].buys_block_sells:
            ticket.reports = [Report("rejected", reason="a possible wash trade")]
        elif self.happens("rejection"):
            ticket.reports = [Report("rejected", reason="no")]
        elif self.happens("hidden order"):
            ticket.hidden_until = asyncio.get_running_loop().time() + self.random.uniform(0, 5)
        return ticket

    def _fill_somehow(self, ticket):
        order = ticket.order
        quantity = order.quantity - ticket.now.filled_quantity
        price = self.market.prices[order.ticker] if self.market else order.price
        if order.limit_price and (price > order.limit_price if order.side == "buy" else price < order.limit_price):
            return
        if quantity > 1 and self.happens("partial fill"):
            quantity = self.random.randrange(1, int(quantity))
        elif self.happens("overfill"):
            quantity += 2
        if order.side == "buy" and self.happens("price beyond the limit"):
            price, ticket.is_overcharged = price * Decimal("1.3"), True
        self.fill(ticket, quantity, price, Decimal("0.01"))

    async def _read(self):
        await self._lag()
        if self.happens("failed read"):
            raise BrokerError("the connection dropped")

    async def _reply(self, answer):
        await self._lag()
        return answer

    async def _lag(self):
        if self.random:
            await asyncio.sleep(self.random.choice([0, 0, 0.02, 0.2]))
