"""The exchanges that publish their holidays a year at a time. No test here reads the clock."""

from datetime import UTC, date, datetime, timedelta

import pytest

from gateway.config.calendars import last_day
from gateway.risk.limits.market import last_days
from tests.harness import buy
from tests.risk.limits.shorthand import limited, outcome

ALL_OPEN = datetime(2026, 12, 29, 6, 30, tzinfo=UTC)


@pytest.mark.parametrize("calendar", ["XBOM", "XDFM", "XSES", "XSHG"])
def test_a_calendar_covers_2026_and_after_its_last_day_a_stop_still_sells(calendar):
    core = limited(f'trading_hours = "{calendar}"', now=ALL_OPEN)
    assert outcome(core, buy("SPY", quantity=10, stop_loss=450)) == "admitted"
    last = last_days(core.ledger.policy, core.now)[calendar]
    assert date(2026, 12, 31) <= last < date.max
    core.wait(days=(last - core.now.date()).days + 1)
    assert outcome(core, buy("SPY", quantity=1)) == "calendar_ended"
    core.quote("SPY", 440)
    assert core.portfolio().quantity("SPY") == 0
    assert {last_day(calendar, core.now + timedelta(days=it)) for it in (0, 400)} == {last}


@pytest.mark.parametrize("calendar", ["XNYS", "24/7"])
def test_a_calendar_made_of_rules_has_no_last_day(calendar):
    assert last_day(calendar, ALL_OPEN) == date.max
