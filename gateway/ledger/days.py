"""An account's days and weeks, counted in quarters of an hour: every time zone's midnight falls on one."""

from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from msgspec import Struct

QUARTER = 900


class Day(Struct, frozen=True):
    date: date
    began: int
    week_began: int
    """On Monday."""


def day_at(zone: str, moment: datetime) -> Day:
    return _day_at(zone, int(moment.timestamp()) // QUARTER)


def midnight(zone: str, day: date) -> datetime:
    """When `day` begins."""
    return datetime.combine(day, time(), ZoneInfo(zone)).astimezone(UTC)


@lru_cache(maxsize=256)
def _day_at(zone: str, quarter: int) -> Day:
    today = datetime.fromtimestamp(quarter * QUARTER, ZoneInfo(zone)).date()
    monday = today - timedelta(days=today.weekday())
    return Day(today, _first_quarter(zone, today), _first_quarter(zone, monday))


def _first_quarter(zone: str, day: date) -> int:
    return int(midnight(zone, day).timestamp()) // QUARTER
