"""The part of the ledger that admission reads."""

from datetime import datetime

from msgspec import Struct, field

from contracts.controls import Control
from contracts.market import Quote, Totals
from contracts.problems import Problem
from gateway.config.policy import AccountSettings, Policy
from portfolio import Position
from portfolio.account import Account
from portfolio.days import Day, day_at
from portfolio.versioned import Versioned


class TradingState(Struct):
    policy: Policy = Policy()
    revision: int = 0
    accounts: dict[str, Account] = {}
    controls: dict[str, Control] = {}
    """By their target's key. Whatever is missing is active."""
    quotes: dict[str, Quote] = field(default_factory=lambda: Versioned({}))
    """Kept beside the journal. Each decision records the ones that it saw."""
    split_prices: dict[str, tuple[Quote, Quote]] = {}
    """By ticker: a configured price, and what splits have made of it. Another configured price is taken as it is."""
    recorded: dict[str, tuple[Totals, dict[str, Position]]] = {}
    """Only in a replay, by account: the totals that stand for quotes that were not recorded, and of which positions."""

    @property
    def fixed_quotes(self) -> dict[str, Quote]:
        fixed = self.policy.fixed_quotes
        if not self.split_prices:
            return fixed
        return fixed | {ticker: new for ticker, (old, new) in self.split_prices.items() if fixed.get(ticker) == old}

    def settings(self, name: str) -> AccountSettings:
        if (settings := self.policy.accounts.get(name)) is None:
            raise Problem("unknown_account", f"there is no account {name[:64]!a}; add it under [accounts]")
        return settings

    def day(self, name: str, now: datetime) -> Day:
        """The account's day, as its limits count it."""
        if (long := self.accounts[name].long_day) and now < long.until:
            return long.day
        return day_at(self.settings(name).timezone, now)
