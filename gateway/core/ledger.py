"""The ledger: all the state that the journal's events add up to."""

from datetime import datetime

from msgspec.structs import replace

from gateway.config.policy import Policy
from gateway.core.corporate_register import ActionRegister
from gateway.risk.state import TradingState
from portfolio.account import Account


class Ledger(TradingState):
    """Policy, accounts, halts and quotes. Once published it never changes: every write goes to a fork."""

    seq: int = 0
    """The last journal entry that it includes."""
    hash: bytes = b""
    file_policy: Policy | None = None
    """What the configuration file said when it was last applied."""
    quotes_version: int = 0
    copy: str | None = None
    """Names the restored backup that the store last found itself to be."""
    kept: tuple[str, ...] = ()
    """The keys of the accounts and tickers that the file lacks, and that stay in force for their stops."""
    corporate_actions: ActionRegister = ActionRegister()
    suspected: dict[str, datetime] = {}
    """When a suspect quote of each ticker was last journalled."""
    owned: set[str] = set()
    """The accounts that this fork has copied already, and so may change."""

    def is_held(self, ticker: str) -> bool:
        """By any account."""
        return any(ticker in it.portfolio.positions for it in self.accounts.values())

    def was_held(self, ticker: str, time: datetime) -> bool:
        """By any account, just before `time`."""
        return any(it.position_at(ticker, time).quantity for it in self.accounts.values())

    def fork(self) -> "Ledger":
        return replace(self, accounts=self.accounts.copy(), owned=set())

    def edit(self, name: str) -> Account:
        if name not in self.owned:
            self.accounts[name] = self.accounts[name].copy()
            self.owned.add(name)
        return self.accounts[name]
