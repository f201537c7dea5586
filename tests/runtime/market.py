"""The true prices, and a feed of them that can glitch or run ahead."""

import asyncio
from datetime import timedelta
from decimal import Decimal

from contracts.market import Quote
from tests.runtime.node import clock
from tests.runtime.venue import PRICES

_WILD = ("0.001", "0.02", "20", "400")


def cents(price):
    return price.quantize(Decimal("0.01"))


class Market:
    def __init__(self, random, closed):
        self._closed = closed
        """The tickers whose price stands still."""
        self.random, self.prices, self.lead = random, dict(PRICES), timedelta(0)
        self.believable = {ticker: {price} for ticker, price in PRICES.items()}
        """The true prices so far, and the wrong ones that no gateway could tell from them."""
        self._wrong = {ticker: [] for ticker in PRICES}
        # Each once, or ticks that were lost between two glitches would let one confirm the other.
        self._wild = {ticker: random.sample(_WILD, len(_WILD)) for ticker in PRICES}

    def set_lead(self, seconds):
        self.lead = timedelta(seconds=seconds)

    def move(self, ticker, factor):
        if ticker in self._closed:
            return
        self.prices[ticker] = cents(self.prices[ticker] * Decimal(factor))
        self.believable[ticker].add(self.prices[ticker])

    def glitch_in_band(self, ticker):
        if ticker in self._closed:
            return
        price = cents(self.prices[ticker] * Decimal(self.random.choice(["0.7", "0.7", "0.9", "1.2"])))
        self.believable[ticker].add(price)
        self._wrong[ticker] = [Quote(price, price)]

    def glitch_out_of_band(self, ticker):
        """One tick, two that agree, or one that the feed gives four times. It may be in one side alone."""
        if ticker in self._closed or not self._wild[ticker]:
            return
        true = self.prices[ticker]
        wild = true * Decimal(self._wild[ticker].pop())
        tick = Quote(*sorted([wild, self.random.choice([wild, true])]))
        self._wrong[ticker] = self.random.choice([[tick], [tick] * 2, [Quote(tick.bid, tick.ask, self._now())] * 4])

    async def until_quoted(self, ticker):
        """Returns just after the feed has given the first wrong tick, or else after 2 s."""
        waiting = len(self._wrong[ticker])
        for _ in range(20):
            if len(self._wrong[ticker]) == waiting:
                await asyncio.sleep(0.1)

    def quotes(self):
        return {ticker: self._next(ticker) for ticker in PRICES}

    def _next(self, ticker):
        if ticker in self._closed:
            self._wrong[ticker].clear()
        tick = self._wrong[ticker].pop() if self._wrong[ticker] else Quote(self.prices[ticker], self.prices[ticker])
        return Quote(tick.bid, tick.ask, tick.time or self._now())

    def _now(self):
        return clock() + self.lead
