"""The result of a backtest."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from contracts.controls import Control
from contracts.strategies import Strategy


class Trade(Struct, frozen=True):
    """One close, and the entries that it closes at their average price. Later splits restate it."""

    ticker: str
    side: Literal["long", "short"]
    entry_time: datetime
    entry_price: Decimal
    exit_time: datetime
    exit_price: Decimal
    quantity: Decimal
    reason: Literal["signal", "stop_loss", "take_profit", "trailing_stop", "liquidation"]
    pnl: Decimal
    """After the fees of both sides."""
    fees: Decimal


class Blocked(Struct, frozen=True):
    """An action or a response that was not admitted."""

    time: datetime
    code: str
    reason: str
    ticker: str | None
    action: str | None


class Report(Struct, frozen=True):
    """A ratio is null where there is too little to work it out from."""

    account: str
    currency: str
    since: datetime
    until: datetime
    start_equity: Decimal
    final_equity: Decimal
    return_pct: Decimal | None
    buy_and_hold_pct: Decimal | None
    max_drawdown_pct: Decimal
    sharpe_ratio: Decimal | None
    win_rate_pct: Decimal | None
    fees: Decimal
    financing: Decimal
    decisions: int
    rejections: dict[str, int]
    """By code."""
    blocked: list[Blocked]
    """The first few of each code."""
    trades: list[Trade]
    open_positions: dict[str, Decimal]
    """They count in the final equity at their last price, and are no trades."""
    stopped_by: Control | None
    """The breaker or halt that was in force at the end."""
    equity_curve: list[tuple[datetime, float]]
    prices: dict[str, list[tuple[datetime, float]]]
    """These two are thinned out, for charts."""
    strategy: Strategy | None = None
    skipped: dict[str, int] = {}
    """The entry signals that the strategy's own `max_trades_per_day` or `window` passed over."""
    income: Decimal = Decimal(0)
    """Dividends and interest, less those paid."""
