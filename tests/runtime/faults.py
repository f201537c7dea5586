"""What goes wrong around a gateway: its feed, its clock, its configuration file, and its disk."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from functools import cache

from msgspec.structs import replace

from contracts.problems import Problem
from gateway.config import parse_config
from gateway.core.policy import apply_file
from tests.runtime.node import ACCOUNT, policy
from tests.runtime.venue import PRICES

EDITS = ("is empty", "drops the account", "renames the account", "drops an instrument", "renames an instrument")
# Seconds from the true time. A restore's search of the broker's records allows for an hour.
_CLOCK_ERRORS = (-1800, -600, -600, -2, 2, 600)


@cache
def _edited(settings, edit, ticker):
    sound = policy(settings)
    accounts = {name: it for name, it in sound.accounts.items() if name != ACCOUNT}
    instruments = {name: it for name, it in sound.instruments.items() if name != ticker}
    return {
        "is empty": parse_config("").policy,
        "drops the account": replace(sound, accounts=parse_config("[accounts.other]\ncash = 1").policy.accounts),
        "renames the account": replace(sound, accounts=accounts | {"renamed": sound.accounts[ACCOUNT]}),
        "drops an instrument": replace(sound, instruments=instruments),
        "renames an instrument": replace(sound, instruments=instruments | {f"{ticker}X": sound.instruments[ticker]}),
    }[edit]


class Faults:
    def __init__(self, history):
        self.history, self.random, self.market, self.seen = history, history.random, history.market, history.seen
        self.moves = {
            self._glitch: 1.6,
            self._move_price: 1.5,
            self._step_clock: 0.8,
            self._run_feed_ahead: 0.3,
            self._reload: 0.5,
            self.restart_with_a_wrong_file: 0.5,
            self._back_up_and_restore: 0.7,
        }

    async def mend_file(self):
        """By force, since a name that took the account's place may have a halt."""
        self.history.file = self.history.policy
        await self._apply_file("force")

    async def _glitch(self, key):
        ticker = self.random.choice(list(PRICES))
        glitch = self.random.choice([self.market.glitch_in_band, self.market.glitch_out_of_band])
        glitch(ticker)
        self.seen[glitch.__name__.replace("_", " ")] += 1
        await self.market.until_quoted(ticker)
        await self.history.bots.buy(key, ticker)

    async def _move_price(self, _):
        kind, factor = self.random.choice([("fall", "0.92")] * 3 + [("rise", "1.1"), ("crash", "0.4")])
        for ticker in self.random.sample(list(PRICES), 2):
            # Any lower, and a wild tick from before would lie near the truth.
            if self.market.prices[ticker] > PRICES[ticker] / 2:
                self.market.move(ticker, factor)
        self.seen[f"real {kind}"] += 1

    async def _step_clock(self, _):
        self.set_clock(self.random.choice(_CLOCK_ERRORS))
        if self.random.random() < 0.5:
            await asyncio.sleep(self.random.uniform(0.5, 5))
            self.set_clock(0)

    def set_clock(self, seconds):
        if self.history.venue.closed:
            return  # A split would stay pending for as long as the step.
        was, self.history.clock_error = self.history.clock_error, timedelta(seconds=seconds)
        if was != self.history.clock_error:
            self.history.adoption_checks.note_clock_step()
            self.seen["clock step back" if self.history.clock_error < was else "clock step forward"] += 1

    async def _run_feed_ahead(self, _):
        self.market.set_lead(self.random.choice([3, 60, 3600]))
        self.seen["feed ahead"] += 1
        if self.random.random() < 0.5:
            await asyncio.sleep(self.random.uniform(0.5, 5))
            self.market.set_lead(0)

    async def _reload(self, _):
        self._edit_file("reload")
        await self._apply_file()

    async def restart_with_a_wrong_file(self, _=None):
        self._edit_file("restart")
        self.history.stop_node()

    def _edit_file(self, how):
        edit = self.random.choice(EDITS)
        self.history.file = _edited(self.history.settings, edit, self.random.choice(list(PRICES)))
        self.seen.update([f"{how} with a wrong file", f"file that {edit}"])

    async def _apply_file(self, if_at_stake="refuse"):
        self.history.is_account_in_file |= ACCOUNT in self.history.file.accounts
        if node := self.history.node:
            with suppress(Problem):
                await node.run(apply_file, self.history.file, "ada", if_at_stake)

    async def _back_up_and_restore(self, _):
        """An operator takes a new backup after a split, and never restores one from before it."""
        if self.history.node and not self.history.venue.closed:
            backup = self.history.back_up()
            await asyncio.sleep(self.random.uniform(1, 6))
            await self.history.restore(backup)
