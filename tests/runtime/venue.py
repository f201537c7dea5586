"""A broker in this process, with books of its own. It takes a repeated client order id as a new order."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from contracts.amounts import trimmed
from contracts.brokers import AssetRules, Holding, Holdings, PastOrder
from contracts.orders import Order, Report
from executors.protocol import BrokerError
from tests.harness import MONDAY

PRICES = {"SPY": Decimal(500), "GLD": Decimal(200), "TLT": Decimal(100)}
CASH = ""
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
    misreported: Decimal = Decimal(0)
    """What it had filled when a lookup last missed it, or gave an old report."""
    reports: list[Report] = field(default_factory=lambda: [Report("open")])

    @property
    def now(self):
        return self.reports[-1]

    @property
    def is_open(self):
        return self.now.status in ("open", "partially_filled")

    @property
    def is_resting(self):
        return self.order.limit_price == self.order.price and not self.order.stop_price


class Reading(NamedTuple):
    """What had happened when the broker showed a balance."""

    fills: list[tuple[Ticket, Decimal]]
    surprises: Counter
    payments: int
    has_unlisted_payment: bool


class Venue:
    """`happens(name)` decides each fault. Without `random`, nothing takes time."""

    is_isolated = False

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
        self.avg_prices = PRICES.copy()
        self.surprises = Counter()
        """By ticker, or `CASH`: the changes that no order made."""
        self.settled, self.readings = [], {}
        """Its payments, and a `Reading` for each statement that it has given."""
        self.closed, self.on_its_way = set(), []
        """The tickers that do not trade just now, and the orders that are about to be accepted or filled late."""

    @property
    def open_tickets(self):
        return [it for it in self.tickets if it.is_open]

    @property
    def leverages(self):
        return {}

    def ticket(self, order_id):
        return next((it for it in self.tickets if it.order.id == order_id), None)

    def trade(self, ticker, quantity, cost):
        held, price = self.positions.get(ticker, 0), self.avg_prices.get(ticker)
        if self.market and quantity > 0 and held >= 0:
            self.avg_prices[ticker] = trimmed(
                (held * price + quantity * self.market.prices[ticker]) / (held + quantity)
            )
        self.cash -= cost
        self.positions[ticker] = held + Decimal(quantity)

    def trade_elsewhere(self, ticker, quantity):
        self.surprises[ticker] += 1
        self.trade(ticker, quantity, quantity * (self.market.prices if self.market else PRICES)[ticker])

    def move_money(self, amount, why, ticker=""):
        self.surprises[CASH] += 1
        self.cash += amount

    def fill(self, ticket, quantity=None, price=None, fee=0):
        order, was = ticket.order, ticket.now
        quantity = order.quantity - was.filled_quantity if quantity is None else Decimal(quantity)
        value = quantity * (price := price or order.price)
        self._book(order.ticker, quantity if order.side == "buy" else -quantity, price, fee)
        total = was.filled_quantity + quantity
        status = "filled" if total >= order.quantity else "partially_filled" if ticket.is_open else was.status
        totals = {"filled_quantity": total, "filled_value": was.filled_value + value, "fees": was.fees + fee}
        ticket.reports.append(replace(was, status=status, **totals))

    def end(self, ticket, status):
        ticket.reports.append(replace(ticket.now, status=status))

    def cancel_all(self, ticker):
        for ticket in self.open_tickets:
            if ticket.order.ticker == ticker:
                self.end(ticket, "cancelled")

    def tick(self):
        for ticket in self.open_tickets:
            if self.random.random() < (0.15 if ticket.is_resting else 0.7):
                self._fill_somehow(ticket)
        if "TLT" not in self.closed and self.happens("outside trade"):
            self.trade_elsewhere("TLT", self.random.choice([-149, 7]))

    def fill_marketable(self, entries):
        for ticket in self.open_tickets:
            if not ticket.is_resting and (entries or not ticket.order.opens):
                self._fill_somehow(ticket)

    async def submit(self, order):
        if order.ticker in self.closed:
            self._record(order).reports = [refusal := Report("rejected", reason="the market is closed")]
            return await self._reply(refusal)
        await self._lag()
        if self.happens("timeout before accepting"):
            await asyncio.Future()
        if self.happens("late acceptance"):
            self._later(self.random.uniform(1, 4), order.id, lambda: self._accept(order))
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
        if (ticket := self.ticket(order.id)) is None:
            return None
        if asyncio.get_running_loop().time() < ticket.hidden_until:
            ticket.misreported = ticket.now.filled_quantity
            return None
        if len(ticket.reports) > 1 and self.happens("old report"):
            ticket.misreported = ticket.now.filled_quantity
            return self.random.choice(ticket.reports[:-1])
        return ticket.now

    async def cancel(self, order):
        await self._lag()
        if (ticket := self.ticket(order.id)) and ticket.is_open and not self.happens("lost cancel"):
            self.end(ticket, "cancelled")
            if order.ticker not in self.closed and self.happens("fill after a cancel"):
                self._later(self.random.uniform(0, 2), order.id, lambda: self._fill_somehow(ticket))

    async def holdings(self):
        await self._read()
        positions, open_orders = self._holdings(), frozenset(it.order.id for it in self.open_tickets) | self.foreign
        self.statements.append((self.cash, held := {ticker: it.quantity for ticker, it in positions.items()}))
        fills = [(it, it.now.filled_quantity) for it in self.tickets]
        self.readings[self.cash, frozenset(held.items())] = Reading(
            fills, self.surprises.copy(), len(self.settled), self._has_unlisted_payment()
        )
        return await self._reply(Holdings(self.cash, positions, open_orders))

    def _has_unlisted_payment(self):
        return False

    def _holdings(self):
        return {ticker: Holding(it, self.avg_prices[ticker]) for ticker, it in self.positions.items() if it}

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

    def _later(self, seconds, order_id, act):
        def arrive():
            self.on_its_way.remove(order_id)
            act()

        self.on_its_way.append(order_id)
        asyncio.get_running_loop().call_later(seconds, arrive)

    def _record(self, order):
        self.tickets.append(ticket := Ticket(order, asyncio.get_running_loop().time()))
        return ticket

    def _accept(self, order):
        ticket = self._record(order)
        others = (it.order for it in self.open_tickets if not it.order.stop_price)
        is_opposed = any((it.ticker, it.side) == (order.ticker, "buy") for it in others)
        if order.side == "sell" and is_opposed and self.asset_rules[order.ticker].buys_block_sells:
            ticket.reports = [Report("rejected", reason="a possible wash trade")]
        elif order.ticker in self.closed or self.happens("rejection"):
            ticket.reports = [Report("rejected", reason="no")]
        elif self.happens("hidden order"):
            ticket.hidden_until = asyncio.get_running_loop().time() + self.random.uniform(0, 5)
        return ticket

    def _fill_somehow(self, ticket):
        order = ticket.order
        quantity = order.quantity - ticket.now.filled_quantity
        price = self.market.prices[order.ticker] if self.market else order.price
        if order.ticker in self.closed:
            return
        if order.limit_price and (price > order.limit_price if order.side == "buy" else price < order.limit_price):
            return
        if quantity >= 2 and self.happens("partial fill"):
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
        if self.random and (seconds := self.random.choice([0, 0, 0.02, 0.2])):
            await asyncio.sleep(seconds)
