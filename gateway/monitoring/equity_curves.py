"""Samples each account's equity at several resolutions, and reads it back as a curve."""

from datetime import datetime
from decimal import Decimal

from gateway.core.ledger import Ledger
from gateway.monitoring.stats_buckets import widths_at
from gateway.risk.market import Market
from gateway.storage import equity
from gateway.storage.database import Reader
from gateway.storage.equity import Point
from gateway.storage.sql import DAY, HOUR, MINUTE, Write, seconds

KEPT = {
    2: HOUR,
    10: 6 * HOUR,
    MINUTE: 2 * DAY,
    5 * MINUTE: 7 * DAY,
    30 * MINUTE: 35 * DAY,
    2 * HOUR: 100 * DAY,
    DAY: None,
}
"""For how many seconds each width is kept."""

_MOST_POINTS = 400


class CurveRecorder:
    def __init__(self) -> None:
        self._last = -DAY
        self._amounts: dict[str, tuple[Decimal, ...]] = {}

    def sample(self, ledger: Ledger, now: datetime) -> list[Write]:
        second = seconds(now)
        width = max((it for it in KEPT if second // it != self._last // it), default=0)
        if not width:
            return []
        points = {name: point for name in ledger.policy.accounts if (point := point_now(ledger, name, now))}
        before, self._last = self._amounts, second
        self._amounts = {name: (it.equity, it.cash, it.net_deposits) for name, it in points.items()}
        # An account that stands still is sampled once a minute.
        due = {name: it for name, it in points.items() if width >= MINUTE or before.get(name) != self._amounts[name]}
        # An account's first sample is kept for ever, since its return starts there.
        first = {name: due.pop(name) for name in points if name not in before}
        return [equity.point_write(*it) for it in ((DAY, first), (width, due)) if it[1]]


async def curve(
    reader: Reader, ledger: Ledger, account: str, since: datetime, until: datetime, now: datetime
) -> list[Point]:
    """An account's equity from `since` to `until`. A range that includes `now` ends with the live figures."""
    span = seconds(min(until, now)) - seconds(since)
    widths = [it for it in widths_at(KEPT, seconds(now) - seconds(since)) if span <= it * _MOST_POINTS] or [DAY]
    points = await equity.points(reader, account, widths, since, until)
    if since <= now <= until and (latest := point_now(ledger, account, now)):
        points = [*(it for it in points if it.time < now), latest]
    stride = 1 + len(points) // (_MOST_POINTS + 2)
    return points[::-stride][::-1]


def point_now(ledger: Ledger, account: str, now: datetime) -> Point | None:
    """The account's equity now, or None while a position has no quote."""
    books = ledger.accounts[account].portfolio
    value = Market(ledger, account).equity(books)
    return None if value is None else Point(now, value, books.cash, books.deposits)
