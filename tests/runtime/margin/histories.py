"""The simulation's histories on margin and perpetual accounts, at a venue and on paper."""

import asyncio
from datetime import timedelta

from gateway.core.orders import cancel
from gateway.core.upkeep import run_upkeep
from tests.harness import MONDAY
from tests.runtime.faults import Faults
from tests.runtime.final_checks import check_stops, check_store
from tests.runtime.margin.bots import SignedBots
from tests.runtime.margin.model import TOLERANCE, PaperModel, SignedModel
from tests.runtime.margin.send_checks import SignedSendChecks
from tests.runtime.margin.venue import FAULTS, IsolatedVenue, SignedVenue
from tests.runtime.node import ACCOUNT, PAPER
from tests.runtime.simulation import CHANCES, History
from tests.runtime.venue import PRICES

_SHARED = 'fee_per_order = "0.05"\ncash_basis = "{}"\n'
_MARGIN = f'{_SHARED}kind = "margin"\nlimits.max_leverage = 3\n'
_PERPETUAL = f'{_SHARED}kind = "perpetual"\nlimits.max_leverage = 20\n'
_ON_PAPER = f'{PAPER}\ncash = "20000"\nfee_bps = 5\nslippage_bps = 10\nfunding_interval = "5s"'
_ON_PAPER += '\nlimits.max_quote_age = "60s"'
# A difference in cash alone is put down to a payment for this long.
_PAYMENT_SECONDS = 125


class Squeezes(Faults):
    def __init__(self, history):
        super().__init__(history)
        self.moves[self._squeeze] = 1.2

    async def _squeeze(self, _):
        for ticker in self.random.sample(list(PRICES), 2):
            if self.market.prices[ticker] < PRICES[ticker] * 2:
                self.market.move(ticker, self.random.choice(["1.06", "1.06", "1.25", "1.6"]))
        self.seen["real squeeze"] += 1


class Margin(History):
    chances = CHANCES | FAULTS | {"crash before payments": 0.01, "crash after payments": 0.01}
    base_settings = f"{_MARGIN}cash_tolerance = 0"
    new_venue, new_model, new_bots, new_faults = SignedVenue, SignedModel, SignedBots, Squeezes

    def new_send_checks(self, *arguments):
        checks = SignedSendChecks(*arguments)
        self.venue.on_surprise, self.venue.on_fill = checks.surprise, self._noting(checks.check_fill)
        return checks

    async def live(self):
        await super().live()
        self.seen += self.model.seen + self.venue.seen

    def _swap_disk(self):
        super()._swap_disk()
        for ticker in PRICES:
            self.send_checks.surprise(ticker)

    async def wait_for_payments(self):
        for _ in range(_PAYMENT_SECONDS):
            books = self.account.portfolio
            if self.account.broker.drift or abs(books.cash + books.margin - self.venue.cash) <= TOLERANCE:
                break
            await asyncio.sleep(1)


class Perpetual(Margin):
    base_settings = f'{_PERPETUAL}cash_tolerance = "{TOLERANCE}"'
    new_venue = IsolatedVenue


class PaperMargin(Margin):
    """The venue only gives quotes. Midnight, and so a borrow fee, comes while the bots trade."""

    chances = Margin.chances | dict.fromkeys(["payment", "outside trade"], 0)
    chances |= dict.fromkeys(["crash before commit", "crash after commit"], 0.02)  # It has far fewer commits.
    base_settings, new_model = _MARGIN + _ON_PAPER, PaperModel

    async def live(self):
        midnight = MONDAY.replace(hour=0) + timedelta(days=1)
        await asyncio.sleep((midnight - MONDAY).total_seconds() - self.random.uniform(3, 10))
        await super().live()

    def _dispatchers(self):
        return 0

    async def _keep_trading(self):
        while True:
            await asyncio.sleep(1)
            await self._try(run_upkeep)

    async def _check_the_end(self):
        await check_store(self)
        await self._operate()
        # The last move would fill them, and so arm stops that it does not reach.
        for id in list(self.account.orders):
            await self._try(cancel, ACCOUNT, id, "on request")
        await check_stops(self)


class PaperPerpetual(PaperMargin):
    base_settings, new_venue = _PERPETUAL + _ON_PAPER, IsolatedVenue


KINDS = {
    "cash": History,
    "margin": Margin,
    "perpetual": Perpetual,
    "paper-margin": PaperMargin,
    "paper-perpetual": PaperPerpetual,
}
