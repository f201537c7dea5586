"""Backtests a strategy on a running gateway's stored bars, off the event loop and one at a time."""

import asyncio
import time
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal, localcontext
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakSet

from contracts.amounts import EXACT
from contracts.backtests import Report
from contracts.extras import require_strategies
from contracts.problems import Problem
from contracts.strategies import Strategy
from gateway.backtest.responses import with_cash
from gateway.config import Policy
from gateway.risk.market import Market
from gateway.runtime.engine import Engine

if TYPE_CHECKING:
    from gateway.backtest.strategy_run import Progress
    from gateway.strategies.bars import Bars

_T = TypeVar("_T")

MOST_BARS = 1_000_000
LONGEST_SECONDS = 100
_running: WeakSet[Engine] = WeakSet()


async def backtest_stored(
    engine: Engine,
    account: str,
    strategy: Strategy,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    cash: Decimal | None = None,
    has_left: Callable[[], bool] = lambda: False,
) -> Report:
    def run(policy: Policy, bars: "Bars", progress: "Progress") -> Report:
        from gateway.backtest.strategy_run import backtest_strategy

        return backtest_strategy(policy, account, strategy, bars, since=since, progress=progress)

    return await on_stored_bars(engine, account, strategy, run, until=until, cash=cash, has_left=has_left)


async def on_stored_bars(
    engine: Engine,
    account: str,
    strategy: Strategy,
    work: "Callable[[Policy, Bars, Progress], _T]",
    *,
    until: datetime | None = None,
    cash: Decimal | None = None,
    has_left: Callable[[], bool] = lambda: False,
    seconds: float = LONGEST_SECONDS,
) -> _T:
    """Runs `work` in a thread, under the policy in force. Its `Progress` raises once the time is up."""
    require_strategies()
    from gateway.runtime.bars import load_bars

    if engine in _running:
        raise Problem("overloaded", "another backtest is running; ask again when it has ended")
    policy, deadline = _policy_for(engine, account, cash), time.monotonic() + seconds

    def progress(_done: int, _total: int) -> None:
        if has_left() or time.monotonic() > deadline:
            raise Problem(
                "invalid_request", f"it ran for over {seconds:g} s; give a shorter period, or use the command"
            )

    def run() -> _T:
        with localcontext(EXACT):
            return work(policy, bars, progress)

    _running.add(engine)
    try:
        bars = await load_bars(engine, strategy.ticker, strategy.timeframe, until or engine.clock(), MOST_BARS)
        if not len(bars):
            fix = f"send them with PUT /v1/bars/{strategy.ticker}?timeframe={strategy.timeframe}, or `ordergate bars`"
            raise Problem("no_bars", f"no {strategy.timeframe} bars of {strategy.ticker} are stored up to then; {fix}")
        return await asyncio.to_thread(run)
    finally:
        _running.discard(engine)


def _policy_for(engine: Engine, account: str, cash: Decimal | None) -> Policy:
    """An account that the file gives no opening state, as one with a broker, starts with its present equity."""
    ledger = engine.ledger
    settings = ledger.settings(account)
    if cash is None and not (settings.cash or settings.positions):
        cash = max(Decimal(0), Market(ledger, account).worth(ledger.accounts[account].portfolio))
    return with_cash(ledger.policy, account, cash)
