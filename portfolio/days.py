"""An account's days and weeks, counted in quarters of an hour: every time zone's midnight falls on one."""

from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from msgspec import Struct

QUARTER = 900
# From Python 3.14, a field hides a type of the same name from its own annotation.
_Date = date


class Day(Struct, frozen=True):
    date: _Date
    began: int
    week_began: int
    """On Monday."""


class LongDay(Struct, frozen=True):
    """The day in which an account's time zone changed. It must not end early, which would reset its limits."""

    day: Day
    until: datetime


def long_day(day: Day, old_end: datetime, zone: str) -> LongDay:
    """It ends at the first midnight in `zone` that begins a later date and is not before `old_end`."""
    last = max(day.date, day_at(zone, old_end - timedelta(seconds=1)).date)
    return LongDay(day, midnight(zone, last + timedelta(days=1)))


_last_second: tuple[datetime | None, int] = None, 0


def second_of(moment: datetime) -> int:
    """Since the epoch. Everything in a commit asks of the same moment, and `timestamp` is slow."""
    global _last_second
    if (known := _last_second)[0] is not moment:
        known = _last_second = moment, int(moment.timestamp())
    return known[1]


def day_at(zone: str, moment: datetime) -> Day:
    return _day_at(zone, second_of(moment) // QUARTER)


def midnight(zone: str, day: date) -> datetime:
    """When `day` begins."""
    return datetime.combine(day, time(), ZoneInfo(zone)).astimezone(UTC)


def next_midnight(zone: str, moment: datetime) -> datetime:
    return midnight(zone, day_at(zone, moment).date + timedelta(days=1))


@lru_cache(maxsize=256)
def _day_at(zone: str, quarter: int) -> Day:
    today = datetime.fromtimestamp(quarter * QUARTER, ZoneInfo(zone)).date()
    monday = today - timedelta(days=today.weekday())
    return Day(today, _first_quarter(zone, today), _first_quarter(zone, monday))


def _first_quarter(zone: str, day: date) -> int:
    return int(midnight(zone, day).timestamp()) // QUARTER
