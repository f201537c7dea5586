"""Venues that carry shorts. Neither has reduce-only orders, so a close of what is not there opens a position."""

from datetime import timedelta
from decimal import Decimal

from msgspec.structs import replace

from contracts.brokers import Holding, Payment
from tests.runtime.node import clock
from tests.runtime.venue import CASH, PRICES, RULES, Venue


class MarginVenue(Venue):
    """It opens with 50,000, long 100 GLD and short 200 TLT."""

    def __init__(self, happens, random=None):
        super().__init__(happens, random)
        self.positions["TLT"] = Decimal(-200)
        self.asset_rules = dict.fromkeys(PRICES, replace(RULES, short_step=Decimal(1), max_leverage=Decimal(20)))
        self.skew = timedelta(0)

    def pay(self, ticker, amount, listed_after=0, type="financing"):
        self.cash -= Decimal(amount)
        payment = Payment(f"p{len(self.settled)}", clock() + self.skew, ticker, Decimal(amount), type)
        self.settled.append((clock() + timedelta(seconds=listed_after), payment))

    def move_money(self, amount, why, ticker=""):
        self.surprises[CASH] += 1
        self.pay(ticker, -amount, self.random.choice([0, 0, 3]), why)

    def _has_unlisted_payment(self):
        """Or one that was listed only since the gateway can last have asked."""
        return any(listed_at > clock() - timedelta(seconds=2) for listed_at, _ in self.settled)

    async def payments(self, since):
        await self._read()
        return [it for listed_at, it in self.settled if listed_at <= clock() and it.time >= since]


class PerpetualVenue(MarginVenue):
    """Its cash is the wallet. Every trade is at one price for each ticker, so only fees, funding and losses move it."""

    def __init__(self, happens):
        super().__init__(happens)
        self.details = {"GLD": {"leverage": Decimal(10)}, "TLT": {"leverage": Decimal(5), "margin": Decimal(4500)}}

    def trade(self, ticker, quantity, cost):
        super().trade(ticker, quantity, cost - quantity * PRICES[ticker])

    def liquidate(self, ticker, loss):
        self.cash -= loss
        del self.positions[ticker]

    async def submit(self, order):
        if order.leverage:
            self.details.setdefault(order.ticker, {})["leverage"] = order.leverage
        return await super().submit(order)

    async def holdings(self):
        holdings = await super().holdings()
        held = {
            ticker: Holding(it.quantity, it.avg_price, **self.details.get(ticker, {}))
            for ticker, it in holdings.positions.items()
        }
        return replace(holdings, positions=held)
