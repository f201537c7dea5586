"""What the bots of a margin or a perpetual account send. They mostly look at the position first."""

import asyncio
from decimal import Decimal

from tests.runtime.bots import Bots
from tests.runtime.venue import PRICES

_ENTRIES, _CLOSES = {1: "buy", -1: "short"}, {1: "sell", -1: "cover"}


class SignedBots(Bots):
    def __init__(self, history):
        super().__init__(history)
        self.pick = self.random.choice
        self.moves |= {self._rebalance: 0.5, self._reverse: 2, self._close_twice: 1}
        self._leverage = {"SPY": self.pick([2, 8, 20]), "GLD": 10, "TLT": 5}

    async def buy(self, key, ticker=None):
        ticker = ticker or self.pick(list(PRICES))
        size = self.pick([{"notional": 30000}, {"quantity": 7}])
        await self.send(key, self._entry(ticker, self._way(ticker), 0.7) | size)

    def small_order(self, ticker):
        """An entry, unless the position is so near its liquidation that it may not grow."""
        books, price = self.history.model.books, self.market.prices[ticker]
        held = books.held.get(ticker)
        if held and held.size >= 4 and books.is_isolated and books.cushion(ticker, price) < price:
            return {"ticker": ticker, "action": "close", "quantity": 4}
        entry = self._entry(ticker, held.way if held else self.pick([1, -1]), 0) | {"quantity": 4}
        return entry | ({"leverage": int(held.leverage)} if held and held.leverage else {})

    def _way(self, ticker):
        held = self.history.model.positions[ticker]
        return (1 if held > 0 else -1) if held and self.random.random() < 0.9 else self.pick([1, -1])

    def _entry(self, ticker, way, stop_chance=0.3):
        leverage = {"leverage": self._leverage[ticker]} if self.history.venue.is_isolated else {}
        return {"ticker": ticker, "action": _ENTRIES[way]} | leverage | self._stop(ticker, stop_chance, way)

    def _close(self, ticker, way):
        return {"ticker": ticker, "action": self.pick([_CLOSES[way], _CLOSES[way], "close"])}

    def _stop(self, ticker, chance, way=None):
        return self._levels(ticker, chance, (way or self._way(ticker)) * Decimal(self.pick(["0.03", "0.05", "0.15"])))

    def _strategy_terms(self, ticker):
        entry = self._entry(ticker, way := self._way(ticker), 0)
        return {"direction": "long" if way > 0 else "short"} | {key: entry[key] for key in entry.keys() & {"leverage"}}

    def _order(self, ticker):
        way, is_held = self._way(ticker), self.history.model.positions[ticker]
        return (
            self._close(ticker, way) if self.random.random() < (0.5 if is_held else 0.1) else self._entry(ticker, way)
        )

    def _sized(self, ticker):
        sizes = [{"pct": it} for it in (10, 30, 100)] + [{"quantity": it} for it in (20, 150)]
        return self._order(ticker) | self.pick(sizes) | self._limit(ticker, 0.4)

    async def _trade(self, key):
        await self.send(key, *map(self._sized, self.random.sample(list(PRICES), self.pick([1, 2, 2, 3]))))

    async def _move_exits(self, key):
        ticker = self.pick(list(PRICES))
        await self.send(key, {"ticker": ticker, "action": "set_exits", **self._stop(ticker, 1)})
        if self.random.random() < 0.6:
            await self.send(f"{key}.more", self._entry(ticker, self._way(ticker), 0) | {"quantity": 30})

    async def _reverse(self, key):
        """It closes, and asks for the other side without waiting to hear that the close has filled."""
        way = self._way(ticker := self.pick(list(PRICES)))
        first = self._close(ticker, way) | {"pct": 100}
        if not self.history.model.positions[ticker]:
            first = self._entry(ticker, way) | {"quantity": 20} | self._limit(ticker)
        await self.send(key, first)
        for turn in range(3):
            await asyncio.sleep(self.pick([0.05, 0.6, 1.5]))
            cancels = [{"ticker": ticker, "action": "cancel"}] * (self.random.random() < 0.3)
            if await self.send(f"{key}.{turn}", *cancels, self._entry(ticker, -way) | {"quantity": 30}):
                return

    async def _close_twice(self, key):
        ticker = self.pick(list(PRICES))
        close = self._close(ticker, self._way(ticker))
        close |= {"quantity": str(abs(self.history.model.positions[ticker]) or 5)}
        for turn in range(2):
            await self.send(f"{key}.{turn}", close | self._limit(ticker, 0.4))
            await asyncio.sleep(self.pick([0.05, 0.6, 3]))
