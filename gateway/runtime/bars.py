"""Takes closed bars into the store, and reads them back as columns. It needs the extra `strategies`."""

from datetime import datetime
from math import isnan

from contracts.bars import BarsTaken, length_of
from contracts.problems import Problem
from gateway.config.calendars import closing_time
from gateway.core.quote_checks import CLOCK_SKEW
from gateway.core.signals import calendar_of
from gateway.core.strategies import take_as_history
from gateway.runtime.engine import Engine
from gateway.storage import bars as stored
from gateway.strategies.bar_checks import least_gap, require_timeframe
from gateway.strategies.bars import Bars
from gateway.strategies.split_bars import without_splits

# Orders wait while one is written.
_ROWS_PER_COMMIT = 2000


async def take_bars(engine: Engine, ticker: str, timeframe: str, given: Bars) -> BarsTaken:
    """Store those that have closed. The caller then offers the newest to the strategies."""
    require_timeframe(given, timeframe)
    database, now = engine.store.database, engine.clock()
    bars = given[: given.index_of(now)]
    bars = bars[:-1] if len(bars) and not _has_closed(engine, ticker, timeframe, bars.time_of(-1), now) else bars
    if not len(bars):
        raise Problem("invalid_request", "none of the bars has closed yet; a bar's time is when it began")
    before = await stored.one_series(database, ticker, timeframe)
    await stored.require_room(database, ticker, timeframe, before, bars.time.tolist(), least_gap(timeframe))
    if len(bars) > 1 and (before is None or bars.time_of(-2) > before.last):
        await engine.run(lambda tx: take_as_history(tx, ticker, timeframe, bars.time_of(-1)))
    # The oldest first, so that no bar is ever the newest without its history.
    for start in range(0, len(bars), _ROWS_PER_COMMIT):
        part = bars[start : start + _ROWS_PER_COMMIT]
        columns = (getattr(part, name).tolist() for name in part.__struct_fields__)
        rows = [(*row[:-1], None if isnan(row[-1]) else row[-1]) for row in zip(*columns, strict=True)]
        async with engine.writer.transaction() as transaction:
            await stored.put_rows(transaction, ticker, timeframe, rows)
    return BarsTaken(len(bars), len(given) - len(bars), await stored.one_series(database, ticker, timeframe))


async def load_bars(engine: Engine, ticker: str, timeframe: str, end: datetime, most: int) -> Bars:
    """The last `most` that began before `end`, in today's shares."""
    pages: list[Bars] = []
    before, left = int(end.timestamp()), most
    while left and (rows := await stored.rows_before(engine.store.database, ticker, timeframe, before, left)):
        pages.append(Bars.of_rows(rows[::-1]))
        before, left = rows[-1][0], left - len(rows)
    return without_splits(Bars.joined(pages[::-1]), engine.ledger.corporate_actions.splits_of(ticker))


def _has_closed(engine: Engine, ticker: str, timeframe: str, start: datetime, now: datetime) -> bool:
    """A day's bar closes with its market."""
    policy, end = engine.ledger.policy, start + length_of(timeframe)
    calendars = {calendar_of(policy, name, ticker) for name in policy.accounts}
    return max((closing_time(it, start, end) for it in calendars), default=end) <= now + CLOCK_SKEW
