"""The simulation's histories on margin and perpetual accounts."""

from tests.runtime.faults import Faults
from tests.runtime.margin.bots import SignedBots
from tests.runtime.margin.model import TOLERANCE, SignedModel
from tests.runtime.margin.send_checks import SignedSendChecks
from tests.runtime.margin.venue import FAULTS, IsolatedVenue, SignedVenue
from tests.runtime.simulation import CHANCES, SHARED_SETTINGS, History
from tests.runtime.venue import PRICES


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
    base_settings = f'{SHARED_SETTINGS}kind = "margin"\nlimits.max_leverage = 3\ncash_tolerance = 0'
    new_venue, new_model, new_bots, new_faults = SignedVenue, SignedModel, SignedBots, Squeezes

    def new_send_checks(self, *arguments):
        checks = SignedSendChecks(*arguments)
        self.venue.on_surprise, self.venue.on_fill = checks.surprise, self._noting(checks.check_fill)
        return checks

    def _swap_disk(self):
        super()._swap_disk()
        for ticker in PRICES:
            self.send_checks.surprise(ticker)


class Perpetual(Margin):
    base_settings = f'{SHARED_SETTINGS}kind = "perpetual"\nlimits.max_leverage = 20\ncash_tolerance = "{TOLERANCE}"'
    new_venue = IsolatedVenue
