"""Where an account's days and weeks begin, and which orders fall in them."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from portfolio.activity import Activity
from portfolio.days import QUARTER, day_at
from tests.harness import MONDAY


@pytest.mark.parametrize(
    ("zone", "monday"),
    [
        ("America/New_York", "2026-03-02"),  # A day of 23 hours.
        ("America/Havana", "2026-10-26"),  # Midnight comes twice.
        ("America/Santiago", "2026-08-31"),  # Midnight never comes.
        ("Africa/Cairo", "2026-10-26"),  # The day's last hour comes twice.
        ("Australia/Lord_Howe", "2026-03-30"),  # The clocks move by half an hour.
        ("Asia/Kathmandu", "2026-12-28"),  # 5:45 ahead, over the new year.
        ("Pacific/Chatham", "2026-09-21"),
    ],
)
def test_a_day_and_a_week_begin_when_the_local_calendar_turns(zone, monday):
    start = datetime.fromisoformat(monday).replace(tzinfo=ZoneInfo(zone)).astimezone(UTC)
    days, weeks = {}, {}
    for moment in (start + timedelta(seconds=QUARTER * step) for step in range(9 * 96)):
        today, quarter = moment.astimezone(ZoneInfo(zone)).date(), int(moment.timestamp()) // QUARTER
        expected = today, days.setdefault(today, quarter), weeks.setdefault(today.isocalendar().week, quarter)
        for day in day_at(zone, moment), day_at(zone, moment + timedelta(seconds=QUARTER, microseconds=-1)):
            assert (day.date, day.began, day.week_began) == expected


def test_orders_still_count_after_the_clock_steps_back():
    activity, today = Activity(), day_at("UTC", MONDAY)
    for hours in (0, 1, -24, 1, -1, -48):
        activity.count_order(MONDAY + timedelta(hours=hours))
    assert [activity.orders_since(today.began - 96 * days) for days in (-1, 0, 1, 2)] == [0, 4, 5, 6]
