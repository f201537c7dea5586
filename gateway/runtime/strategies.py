"""Offers each active strategy the newest stored bar, when it arrives and again after a crash."""

import asyncio
import sys
from datetime import datetime, timedelta
from importlib import import_module
from typing import TYPE_CHECKING

import structlog

from contracts.bars import BarSeries, length_of
from contracts.extras import require_strategies
from contracts.problems import Problem
from contracts.strategies import StrategyRecord
from gateway.core.ledger import Ledger
from gateway.core.live_bars import followers, is_unquoted, quote_bars, waits_for_open
from gateway.core.signals import Evaluation, take_signal, timing
from gateway.core.strategies import activate, find_strategy
from gateway.core.transaction import Transaction
from gateway.runtime.engine import Engine
from gateway.storage import StoreError
from gateway.storage.bars import all_series, one_series
from gateway.strategies.contract import is_unnamed
from gateway.strategies.series import history_for

if TYPE_CHECKING:
    from gateway.strategies.bars import Bars

log = structlog.get_logger()

_SWEEP_SECONDS = 1
_MOST_MISSED_BARS = 500
_INDICATORS = "gateway.strategies.signals"


def active_in(ledger: Ledger) -> list[StrategyRecord]:
    accounts = (ledger.accounts[name] for name in ledger.policy.accounts)
    return [it for account in accounts for it in account.strategies.values() if it.state == "active"]


async def start_strategy(engine: Engine, id: str, by: str, seen_active: str | None = None) -> StrategyRecord:
    """`seen_active` is the id of the version that the caller saw active under its name, or "none"."""
    require_strategies()
    record = find_strategy(engine.ledger, id)
    await _load_indicators()
    rule = record.strategy
    series = await one_series(engine.store.database, rule.ticker, rule.timeframe)

    def start(tx: Transaction) -> StrategyRecord:
        others = tx.ledger.accounts[record.account].strategies.values()
        active = next((it.id for it in others if (it.strategy.name, it.state) == (rule.name, "active")), "none")
        if seen_active not in (None, active) and active != id:
            raise Problem("changed_since_seen", f"the active version of {rule.name} has changed; look again")
        if seen_active is None and active not in ("none", id) and is_unnamed(rule):
            why = f"another strategy runs as {rule.name}, a name that neither was given"
            raise Problem("name_in_use", f"{why}; name this one to run both, or stop that one first")
        newest = series.last if series else None
        if newest and record.account in engine.bar_feeds:
            # A broker is about to fill the gap after it, with bars that closed before this moment.
            newest = max(newest, tx.now - length_of(rule.timeframe))
        return activate(tx, id, by, newest)

    return await engine.run(start)


async def offer(engine: Engine, series: BarSeries, records: list[StrategyRecord] | None = None) -> set[str]:
    """Returns the ids of the strategies whose signal, if any, is not due yet. `records` follow `series`."""
    records = followers(engine.ledger, series) if records is None else records
    if waits_for_open(engine.ledger, records, engine.clock()):
        return {it.id for it in records}
    # First, so that no strategy acts on the bar ahead of the stops that it reached.
    await quote_from_bars(engine, series, records)
    ledger, now, due, early = engine.ledger, engine.clock(), [], set()
    for it in records:
        if it.state == "active" and (it.last_bar is None or it.last_bar < series.last):
            when = timing(ledger, it, series.last, now)
            due += [it] * (when == "due")
            early |= {it.id} if when == "early" else set()
    if due:
        found = await _evaluate(engine, series, due)
        known = ((record, it) for record, it in zip(due, found, strict=True) if it)
        signals = ((record, it) for record, it in known if it.enters or it.exits or (record.is_exiting and record.held))
        await asyncio.gather(*(_fire(engine, record, it) for record, it in signals))
    return early


async def quote_from_bars(engine: Engine, series: BarSeries, records: list[StrategyRecord]) -> None:
    if not records or not is_unquoted(engine.ledger, records[0], series.last, engine.clock()):
        return
    bars = await _last_bars(engine, series, _MOST_MISSED_BARS if any(it.held for it in records) else 1)
    held = engine.ledger.quotes.get(series.ticker)
    first = bars.index_of(held.time) if held and held.time else len(bars)
    missed = [bars.bar(at) for at in range(max(0, first - 1), len(bars))]
    await engine.run(lambda tx: quote_bars(tx, series, missed))


async def keep_offering(engine: Engine) -> None:
    """For a bar that another node took, a signal that waits for its market, and a crash before the decision."""
    done: dict[str, datetime] = {}
    failure = None
    while True:
        await asyncio.sleep(_SWEEP_SECONDS)
        try:
            done, failure = await _sweep(engine, done), None
        except Exception as error:
            if failure != (failure := str(error)):
                log.error("strategies_delayed", error=failure, exc_info=not isinstance(error, Problem | StoreError))


async def _sweep(engine: Engine, done: dict[str, datetime]) -> dict[str, datetime]:
    by_series: dict[tuple[str, str], list[StrategyRecord]] = {}
    for it in followers(engine.ledger):
        by_series.setdefault((it.strategy.ticker, it.strategy.timeframe), []).append(it)
    if by_series and not done:
        await _load_indicators()
    offered: dict[str, datetime] = {}
    for series in await all_series(engine.store.database) if by_series else ():
        records = by_series.get((series.ticker, series.timeframe), [])
        fresh = [it for it in records if done.get(it.id) != series.last]
        early = await offer(engine, series, fresh) if fresh else set()
        offered |= {it.id: series.last for it in records if it.id not in early}
    return offered


async def _load_indicators() -> None:
    """Ahead of the first bar. The import takes most of a second, which would hold up its signals and slow the stops."""
    require_strategies()
    if _INDICATORS not in sys.modules:
        await asyncio.to_thread(import_module, _INDICATORS)


async def _last_bars(engine: Engine, series: BarSeries, most: int) -> "Bars":
    require_strategies()
    from gateway.runtime.bars import load_bars

    return await load_bars(engine, series.ticker, series.timeframe, series.last + timedelta(seconds=1), most)


async def _evaluate(engine: Engine, series: BarSeries, records: list[StrategyRecord]) -> list[Evaluation | None]:
    most, zones = max(history_for(it.strategy) for it in records), engine.ledger.policy.accounts
    bars = await _last_bars(engine, series, most)

    def evaluate(record: StrategyRecord) -> Evaluation | None:
        from gateway.strategies.signals import Signals

        if not len(bars):
            return None
        it = Signals(record.strategy, bars, zones[record.account].timezone)
        return Evaluation(bars.time_of(-1), bool(it.enters[-1]), bool(it.exits[-1]), it.values_at(-1))

    return await asyncio.to_thread(lambda: list(map(evaluate, records)))


async def _fire(engine: Engine, record: StrategyRecord, it: Evaluation) -> None:
    def fire(tx: Transaction) -> None:
        if record.account in tx.ledger.policy.accounts and timing(tx.ledger, record, it.bar, tx.now) != "stale":
            take_signal(tx, record.account, record.id, it)

    await engine.run(fire)
