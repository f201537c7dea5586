"""The splits, dividends, fees and mergers of a history. An operator posts them, and the broker follows."""

import asyncio
from datetime import timedelta
from decimal import Decimal

from contracts.corporate_actions import CorporateAction
from gateway.core.corporate_actions import announce
from tests.runtime.venue import PRICES

# By ratio, how far apart a ticker's prices may have been. The manual says that a wider move can be taken for the split.
_RATIOS = {"4": Decimal("1.9"), "2": Decimal("1.4"), "1/4": Decimal("1.45"), "1/2": Decimal("1.05")}
_FACTORS = {"4": Decimal(4), "2": Decimal(2), "1/4": Decimal("0.25"), "1/2": Decimal("0.5")}
# Longer than the broker takes to accept an order late.
_CLOSED_SECONDS = 4.5


class CorporateActions:
    def __init__(self, history):
        self.history, self.random, self.venue, self.seen = history, history.random, history.venue, history.seen
        self.moves = {self._split: 0.8, self._dividend: 0.4, self._fee: 0.2, self._merger: 0.2}

    async def _post(self, action):
        """A second post stands for a reply that was lost."""
        for _ in range(self.random.choice([1, 2])):
            await self.history.insist(announce, action, "ada")

    async def _dividend(self, key):
        ticker, per_share = self.random.choice(list(PRICES)), Decimal("0.25")
        await self._post(CorporateAction(key, "dividend", ticker, per_share=per_share))
        held = self.venue.positions.get(ticker, 0) * self.history.model.ratio(ticker)
        await asyncio.sleep(self.random.uniform(0, 3))
        if held and not self.venue.is_isolated:
            self.venue.move_money(held * per_share, "dividend", ticker)

    async def _fee(self, key):
        """An operator posts only what the broker does not list, and what the opening balance cannot have included."""
        self.venue.move_money(-(amount := Decimal("2.50")), "fee")
        if self.history.is_paper or (self.history.model.adoptions and not hasattr(self.venue, "payments")):
            await self._post(CorporateAction(key, "fee", account=self.history.model.account, amount=amount))

    async def _merger(self, key):
        """The broker pays cash for the shares. The ticker trades on, as the company that it became."""
        await self._post(CorporateAction(key, "merger", ticker := self.random.choice(list(PRICES))))
        if (held := self.venue.positions.get(ticker)) and ticker not in self.venue.closed:
            self.venue.cancel_all(ticker)
            self.venue.trade_elsewhere(ticker, -held)

    async def _split(self, key):
        """As over a night, the ticker's market is closed until the books, the price and the broker have all split."""
        history, venue, ticker = self.history, self.venue, self.random.choice(list(PRICES))
        await history.bots.buy(key, ticker)
        await asyncio.sleep(0.4)
        prices = history.market.believable[ticker]
        fitting = [it for it, most in _RATIOS.items() if max(prices) < min(prices) * most]
        ratios = [it for it in fitting if not history.model.may_have_adopted(ticker, _FACTORS[it])]
        # Any other difference could be of just the split's ratio, and be taken for the broker's delay.
        is_in_step = history.is_paper or (
            history.model.adoptions and not history.adoption_checks.is_outstanding(ticker)
        )
        if not (ratios and is_in_step) or ticker in history.shares.quoted or venue.closed or history.is_restoring:
            return
        if history.clock_error > timedelta(0):
            history.faults.set_clock(0)  # Or the split would be dated after the quotes that follow it.
        venue.fill_marketable(entries=True)  # At the close, to be reported after the split.
        venue.closed.add(ticker)
        history.backups.clear()
        night = asyncio.create_task(asyncio.sleep(_CLOSED_SECONDS))
        await history.until(lambda: history.is_quoted(ticker), "the closing price was never believed")
        ratio, notice = self.random.choice(ratios), self.random.choice([0, 2, 2])
        await history.insist(_post_split, key, ticker, ratio, notice)
        if key in history.model.corporate_actions:
            steps = (it(ticker, _FACTORS[ratio], notice) for it in (self._reprice, self._restate))
            await asyncio.gather(*steps, self._buy_meanwhile(key, ticker, notice))
            await history.until(lambda: history.model.ratio(ticker) != 1, "a split was never applied")
        await night
        venue.closed.remove(ticker)

    async def _buy_meanwhile(self, key, ticker, notice):
        await asyncio.sleep(self.random.uniform(0, notice + 2))
        await self.history.bots.buy(f"{key}.meanwhile", ticker)

    async def _reprice(self, ticker, factor, notice):
        await asyncio.sleep(self.random.uniform(0, notice + 1))
        self.history.shares.quoted[ticker] = factor

    async def _restate(self, ticker, factor, notice):
        await asyncio.sleep(self.random.uniform(0, notice + 3))
        self.venue.cancel_all(ticker)
        self.history.shares.held[ticker] = factor


def _post_split(tx, id, ticker, ratio, notice):
    """However long the gateway was down, it is posted ahead of its time, as the manual asks."""
    if tx.ledger.corporate_actions.find(id) is None:
        effective = tx.now + timedelta(seconds=notice) if notice else None
        announce(tx, CorporateAction(id, "split", ticker, ratio, effective=effective), "ada")
