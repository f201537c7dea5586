"""An account's time-weighted return and its drawdown, from its samples of equity and its transfers."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec import Struct
from prometheus_client.core import GaugeMetricFamily, Metric

from contracts.amounts import ONE, ZERO, trimmed
from gateway.core.ledger import Ledger
from gateway.core.transaction import Transfer, Worth
from gateway.monitoring.equity_curves import KEPT, point_now
from gateway.monitoring.stats_buckets import widths_at
from gateway.runtime.engine import Engine
from gateway.storage import StoreError, equity
from gateway.storage.database import Reader
from gateway.storage.equity import Point
from gateway.storage.sql import DAY, MINUTE, seconds

_MOST_SAMPLES = 2000
_MOST_DRAWN = 200
_SCRAPE_SECONDS = 1
_PCT_STEP = Decimal("0.0001")
_COMMIT_TIME = timedelta(seconds=1)


class Return(Struct, frozen=True):
    time: datetime
    return_pct: Decimal


class Performance(Struct, frozen=True):
    return_pct: Decimal | None = None
    max_drawdown_pct: Decimal | None = None
    curve: list[Return] = []


async def performance(
    reader: Reader,
    ledger: Ledger,
    account: str,
    since: datetime | None,
    until: datetime | None,
    now: datetime,
    most_samples: int = _MOST_SAMPLES,
) -> Performance:
    """A range that includes `now` ends with the live figures."""
    oldest, end = await equity.oldest(reader, account) or now, min(until or now, now)
    start = max(since or oldest, oldest)
    if start > end:
        return Performance()
    span = seconds(end) - seconds(start)
    widths = [it for it in widths_at(KEPT, seconds(now) - seconds(start)) if span <= it * most_samples] or [DAY]
    # The last sample before the range gives its opening equity. An account that stands still has one a minute.
    reach = start - timedelta(seconds=max(widths[0], 2 * MINUTE))
    points = await equity.points(reader, account, widths, reach, end)
    points = points[max(0, sum(it.time <= start for it in points) - 1) :]
    opening = min(start, points[0].time) if points else start
    transfers = await equity.transfers(reader, account, opening, until if end < now else None)
    if end == now and account in ledger.policy.accounts and (live := point_now(ledger, account, now)):
        return measure(points, transfers, start, live)
    return measure(points, transfers, start)


async def return_gauge(engine: Engine) -> Metric:
    """Each account's return since its first sample. What the store cannot give in time is left out of the scrape."""
    help = "Time-weighted return since the account opened: 0.05 is 5%."
    family = GaugeMetricFamily("ordergate_return_ratio", help, labels=("account",))
    reader, ledger, now = engine.store.database, engine.ledger, engine.clock()
    with suppress(StoreError, TimeoutError):
        async with asyncio.timeout(_SCRAPE_SECONDS):
            for account in ledger.policy.accounts:
                found = await performance(reader, ledger, account, None, None, now, most_samples=1)
                if found.return_pct is not None:
                    family.add_metric((account,), float(found.return_pct) / 100)
    return family


def measure(points: list[Point], transfers: list[Transfer], start: datetime, live: Point | None = None) -> Performance:
    readings = [*_in_order(points, transfers), *([(live.time, _worth(live), True)] if live else [])]
    growth = list(_growth(readings))
    if len(growth) < 2:
        return Performance()
    peak, drawdown = ONE, ZERO
    for _, value in growth:
        peak = max(peak, value)
        drawdown = max(drawdown, 1 - value / peak)
    drawn = [growth[0], *growth[: 0 : -(1 + len(growth) // _MOST_DRAWN)][::-1]]
    curve = [Return(max(time, start), _pct(value - 1)) for time, value in drawn]
    return Performance(curve[-1].return_pct, _pct(drawdown), curve)


_Reading = tuple[datetime, Worth, bool]
"""The flag says whether the change since the reading before is a gain or a loss."""


def _in_order(points: list[Point], transfers: list[Transfer]) -> Iterator[_Reading]:
    settled = None
    both: list[Transfer | Point] = [*transfers, *points]
    for it in sorted(both, key=lambda it: it.time):
        if isinstance(it, Transfer):
            settled = it.time + _COMMIT_TIME
            yield it.time, it.before, True
            yield it.time, it.after, False
        # A sample that was taken while a transfer was being committed shows the books from before it.
        elif settled is None or it.time >= settled:
            yield it.time, _worth(it), True


def _growth(readings: Iterable[_Reading]) -> Iterator[tuple[datetime, Decimal]]:
    """What one unit has become at each reading. While there is nothing to invest, it stands still."""
    value, last, has_begun = ONE, Worth(None, ZERO), False
    for time, worth, is_trading in readings:
        if is_trading and last.equity is not None and worth.equity is not None:
            # Where an earlier release kept no record of a transfer, the money counts as there for the whole interval.
            moved = worth.net_deposits - last.net_deposits
            if (invested := last.equity + max(moved, ZERO)) > 0 and value > 0:
                value = trimmed(value * (worth.equity - min(moved, ZERO)) / invested)
        last = worth
        has_begun |= worth.equity is not None and worth.equity > 0
        if has_begun:
            yield time, value


def _worth(point: Point) -> Worth:
    return Worth(point.equity, point.net_deposits)


def _pct(ratio: Decimal) -> Decimal:
    return Decimal(round(ratio * 100 / _PCT_STEP)) * _PCT_STEP
