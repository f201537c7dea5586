"""Only a new day, or an operator who accepts it, clears the day's loss."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.harness import MONDAY, Gateway, buy, sell
from tests.history.cores import replayed
from tests.risk.limits.shorthand import deposit, limited, outcome, policy, state, verdict

LOSS = "max_daily_loss_pct = 2"
ZONES = st.sampled_from(["UTC", "Pacific/Kiritimati", "Etc/GMT+12", "Asia/Kolkata", "America/New_York"])


def in_zone(zone):
    return f'timezone = "{zone}"'


@pytest.mark.parametrize("zones", [["Asia/Tokyo"], ["Etc/GMT+12"], ["Pacific/Kiritimati", "UTC"]])
def test_a_new_time_zone_keeps_the_loss(zones):
    core = limited(LOSS)
    core.quote("GLD", 180)
    for zone in zones:
        core.configure(policy(LOSS, in_zone(zone)))
        core.wait(hours=2)
    core.quote("GLD", 169)
    assert state(core) == "reducing"


@given(ZONES, ZONES, st.integers(0, 23))
def test_a_new_time_zone_ends_the_day_no_earlier_and_does_end_it(old, new, hour):
    limit, began = "max_orders_per_day = 1", MONDAY + timedelta(hours=hour)
    core = limited(limit, in_zone(old), now=began)
    core.submit(buy("SPY", quantity=1))
    core.configure(policy(limit, in_zone(new)))
    while outcome(core, buy("SPY", quantity=1)) == "max_orders_per_day":
        core.wait(minutes=30)
        assert core.now - began <= timedelta(hours=51)
    assert core.now.astimezone(ZoneInfo(old)).date() > began.astimezone(ZoneInfo(old)).date()
    assert core.now.astimezone(ZoneInfo(new)).time() == datetime.min.time()
    assert replayed(core)[0] == []


def test_a_day_order_expires_at_the_next_midnight_of_the_new_zone():
    (core := limited()).configure(policy(account=in_zone("Asia/Tokyo")))
    order = verdict(core, buy("SPY", quantity=1, limit_price=400))["order"]
    assert core.ledger.accounts["paper"].orders[order["id"]].order.expires_at == datetime(2026, 3, 3, 15, tzinfo=UTC)


@pytest.mark.parametrize(
    ("limit", "hours", "expected"),
    [(LOSS, 0, "reducing"), (LOSS, 24, "active"), ("max_drawdown_pct = 2", 24, "reducing")],
)
def test_emptying_the_account_and_paying_it_back_keeps_the_loss(limit, hours, expected):
    core = limited(limit)
    core.quote("GLD", 180)
    core.submit(*(sell(ticker, pct=100) for ticker in ("GLD", "TLT", "AAPL")))
    deposit(core, -148000)
    core.wait(hours=hours)
    for part in (48000, 100000):
        deposit(core, part)
    core.submit(buy("SPY", quantity=100))
    core.quote("SPY", "490.01")
    assert state(core) == "active"
    core.quote("SPY", "489.99")
    assert state(core) == expected


def test_a_transfer_with_a_key_moves_once_even_through_a_restart(tmp_path):
    def transfer(amount, key):
        body = {"amount": amount, "reason": "payroll"}
        return gateway.call("POST", "/v1/accounts/paper/transfers", body, {"Idempotency-Key": key})

    with Gateway(tmp_path) as gateway:
        assert "Idempotent-Replayed" not in transfer("-60000", "monday").headers
    with Gateway(tmp_path) as gateway:
        again = transfer(-60000, "monday")
        assert (again.status, again.body["cash"], again.headers["Idempotent-Replayed"]) == (200, "40000", "true")
        assert transfer(-1, "monday").body["code"] == "key_reused"
        assert Decimal(transfer(-1, "tuesday").body["cash"]) == 39999


@pytest.mark.parametrize(("hours", "expected"), [(1, "reducing"), (24, "active")])
def test_a_limit_that_is_dropped_and_put_back_keeps_the_loss_of_that_day(hours, expected):
    core = limited(LOSS)
    core.quote("GLD", 180)
    core.configure(policy())
    core.wait(hours=hours)
    core.configure(policy(LOSS))
    core.quote("GLD", 169)
    assert (state(core), replayed(core)[0]) == (expected, [])
