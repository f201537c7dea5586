"""The simulation's histories on paper, where the venue only gives quotes."""

import asyncio
from datetime import timedelta

from gateway.core.orders import cancel
from tests.harness import MONDAY
from tests.runtime.node import ACCOUNT, PAPER

_SETTINGS = f'{PAPER}\ncash = "20000"\nfee_bps = 5\nslippage_bps = 10\nlimits.max_quote_age = "60s"'
# It has far fewer commits.
_CRASHES = dict.fromkeys(["crash before commit", "crash after commit"], 0.02)


def on_paper(base, model, settings=""):
    class OnPaper(base):
        chances, new_model, is_paper = base.chances | _CRASHES, model, True
        base_settings = f"{base.base_settings}\n{_SETTINGS}\n{settings}"

        async def live(self):
            """Midnight, and so a borrow fee, comes while the bots trade."""
            midnight = MONDAY.replace(hour=0) + timedelta(days=1)
            await asyncio.sleep((midnight - MONDAY).total_seconds() - self.random.uniform(3, 10))
            await super().live()

        def _dispatchers(self):
            return 0

        async def _keep_trading(self):
            pass

        async def _check_stops(self):
            # The last move would fill them, and so arm stops that it does not reach.
            for id in list(self.account.orders):
                await self.attempt(cancel, ACCOUNT, id, "on request")
            await super()._check_stops()

    return OnPaper
