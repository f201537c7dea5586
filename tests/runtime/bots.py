"""What the bots of a history send."""

import asyncio
import json
from datetime import timedelta
from decimal import Decimal
from itertools import count

from gateway.core.signals import Evaluation, take_signal
from gateway.core.strategies import activate, add_strategy, examine_strategy
from tests.harness import MONDAY
from tests.runtime.market import cents
from tests.runtime.model import STRATEGY
from tests.runtime.node import ACCOUNT
from tests.runtime.venue import PRICES

_RULE = {
    "name": STRATEGY,
    "timeframe": "1m",
    "entry": {"left": "close", "op": ">", "right": "open"},
    "exit": {"left": "close", "op": "<", "right": "open"},
    "size": {"quantity": 8},
    "trailing_stop": "6%",
}


def _start_strategy(tx, rule):
    tx.ledger.settings(ACCOUNT)
    if not tx.ledger.accounts[ACCOUNT].strategies and (
        it := examine_strategy(tx.ledger.policy, ACCOUNT, rule).strategy
    ):
        activate(tx, add_strategy(tx, ACCOUNT, it, "ada").id, "ada", None)


def _offer_bar(tx, signal):
    tx.ledger.settings(ACCOUNT)
    for id in list(tx.ledger.accounts[ACCOUNT].strategies):
        take_signal(tx, ACCOUNT, id, signal)


class Bots:
    def __init__(self, history):
        self.history, self.send, self.random, self.market = history, history.send, history.random, history.market
        self.moves = {self._trade: 4, self._reprice: 2, self._rebalance: 1, self._move_exits: 1.5, self._signal: 0.7}
        self._rule, self._bars = None, (MONDAY + timedelta(days=7, minutes=it) for it in count())

    async def buy(self, key, ticker=None):
        ticker = ticker or self.random.choice(list(PRICES))
        size = self.random.choice([{"notional": 3000}, {"quantity": 7}])
        await self.send(key, {"ticker": ticker, "action": "buy", **size, **self._stop(ticker, 0.7)})

    def small_order(self, ticker):
        return {"ticker": ticker, "action": "buy", "quantity": 4}

    def _stop(self, ticker, chance):
        return self._levels(ticker, chance, Decimal(self.random.choice(["0.05", "0.05", "0.15"])))

    def _levels(self, ticker, chance, away):
        """`away` is the stop's distance, and is negative for a short."""
        if self.random.random() >= chance:
            return {}
        stop, target = (str(cents(self.market.prices[ticker] * it)) for it in (1 - away, 1 + away))
        fixed = {"stop_loss": stop}
        return self.random.choice([fixed] * 3 + [fixed | {"take_profit": target}] + [{"trailing_stop": "6%"}] * 2)

    def _strategy_terms(self, ticker):
        return {"direction": "long"}

    async def _signal(self, _):
        """A strategy is offered what a few bars say of it, each twice, as after a crash. They come faster than time."""
        if self._rule is None:
            ticker = self.random.choice(list(PRICES))
            self._rule = _RULE | {"ticker": ticker} | self._strategy_terms(ticker)
        await self.history.insist(_start_strategy, json.dumps(self._rule))
        for enters in (True, self.random.random() < 0.5, False):
            signal = Evaluation(next(self._bars), enters, not enters, {})
            for _ in range(2):
                await self.history.insist(_offer_bar, signal)
            await asyncio.sleep(self.random.choice([0.3, 1.5]))

    def _limit(self, ticker, chance=1):
        resting = {"limit_price": str(self.market.prices[ticker]), "time_in_force": "gtc"}
        return resting if self.random.random() < chance else {}

    def _order(self, ticker):
        side = "buy" if ticker == "SPY" else self.random.choice(["buy", "sell"])
        return {"ticker": ticker, "action": side} | (self._stop(ticker, 0.3) if side == "buy" else {})

    async def _trade(self, key):
        actions = []
        for ticker in self.random.sample(list(PRICES), self.random.choice([1, 2, 2, 3])):
            side = self.random.choice(["buy", "buy", "sell"] if actions or ticker == "SPY" else ["buy", "sell", "sell"])
            terms = (self._stop(ticker, 0.3) if side == "buy" else {}) | self._limit(ticker, 0.4)
            actions.append({"ticker": ticker, "action": side, "pct": self.random.choice([10, 30, 50, 100]), **terms})
        await self.send(key, *actions)

    async def _reprice(self, key):
        """It never looks at what has filled, and may name an order that it has replaced already."""
        pick, ticker = self.random.choice, self.random.choice(list(PRICES))
        sizes = [{"quantity": 20}, {"quantity": 20}, {"quantity": 8}, {"pct": 100}]
        order = self._order(ticker)
        ids = await self.send(key, order | pick(sizes) | self._limit(ticker))
        for turn in range(pick([1, 2, 3])):
            await asyncio.sleep(pick([0.05, 0.5, 0.8, 1.3]))
            cancel = {"ticker": ticker, "action": "cancel"} | ({"order_id": pick(ids)} if ids and pick([0, 1]) else {})
            new = order | pick([*sizes, {"target_pct": 15}]) | self._limit(ticker, 0.8)
            ids += await self.send(f"{key}.{turn}", *pick([[cancel, new], [new, cancel]] * 3 + [[cancel]]))

    async def _rebalance(self, key):
        weights = self.random.choice([(80, 0, 20), (70, 10, 10), (30, 30, 30), (0, 60, 5)])
        for turn in range(self.random.choice([1, 2])):
            actions = [
                {"ticker": ticker, "action": "rebalance", "target_pct": weight} | self._limit(ticker, 0.2)
                for ticker, weight in zip(PRICES, weights, strict=True)
            ]
            cancels = [{"ticker": ticker, "action": "cancel"} for ticker in PRICES if self.random.random() < 0.3]
            await self.send(f"{key}.{turn}", *actions, *cancels)
            await asyncio.sleep(self.random.choice([0.05, 1]))

    async def _move_exits(self, key):
        ticker = self.random.choice(list(PRICES))
        await self.send(key, {"ticker": ticker, "action": "set_exits", **self._stop(ticker, 1)})
        if self.random.random() < 0.6:
            # Shares that the stop does not cover, which it could sell if it fired twice.
            await self.send(f"{key}.more", {"ticker": ticker, "action": "buy", "quantity": 30})
