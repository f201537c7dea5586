"""A halt, or a restriction to reducing, and what it covers."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

State = Literal["active", "reducing", "halted"]
Scope = Literal["all", "account", "bot", "ticker"]

STRICTNESS: dict[State, int] = {"active": 0, "reducing": 1, "halted": 2}

# What trips a control, when no person sets it.
CORPORATE_ACTION = "corporate_action"
DRIFT = "drift"
MAINTENANCE = "maintenance_margin"
ORDER_UNKNOWN = "order_unknown"
QUARANTINE = "quarantine"
RESTORED = "restored"
UNCONFIGURED = "unconfigured"
LOSS_LIMITS = {"max_daily_loss_pct": "day_start", "max_drawdown_pct": "peak"}
"""Each with the equity mark that it measures from."""


class Target(Struct, frozen=True):
    scope: Scope
    name: str = ""

    @property
    def key(self) -> str:
        return f"{self.scope} {self.name}"

    def __str__(self) -> str:
        return "all trading" if self.scope == "all" else self.key


class Control(Struct, frozen=True, omit_defaults=True):
    target: Target
    state: State
    by: str
    reason: str
    time: datetime
    tripped: str | None = None
    """The limit that set it, when nobody did."""

    def covers(self, account: str, bot: str | None, ticker: str | None) -> bool:
        return self.target.key in keys_over(account, bot, ticker)


def keys_over(account: str, bot: str | None, ticker: str | None) -> tuple[str, ...]:
    """The keys of every control that could cover an order."""
    return "all ", f"account {account}", f"bot {bot or ''}", f"ticker {ticker or ''}"
