from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from gateway.core.orders import cancel
from tests.harness import Gateway, buy, outcomes, sell
from tests.risk.limits.shorthand import limited, outcome, policy, verdict, working

SPY = buy("SPY", quantity=1)


@pytest.mark.parametrize("name", ["max_orders_per_minute", "max_orders_per_day", "max_orders_per_week"])
def test_every_order_counts_but_no_hold_or_rejection(name):
    core = limited(f"{name} = 3")
    core.submit({"ticker": "SPY", "action": "hold"}, buy("QQQ", pct=0), sell("GLD", quantity=1))
    core.run(cancel, "paper", verdict(core, buy("SPY", quantity=1, limit_price=1))["order"]["id"], "test")
    third, fourth = core.submit(SPY, buy("QQQ", quantity=1))["verdicts"]
    assert (third["status"], fourth["code"]) == ("admitted", name)
    assert fourth["breach"] == {"name": name, "limit": "3", "observed": "4"}


def test_the_minute_rolls_and_holds_for_sells_too():
    core = limited("max_orders_per_minute = 2")
    core.submit(SPY)
    core.wait(seconds=30)
    core.submit(SPY)
    core.wait(seconds=30, microseconds=-1)
    assert outcome(core, sell("GLD", pct=1)) == "max_orders_per_minute"
    core.wait(microseconds=1)
    assert [outcome(core, SPY), outcome(core, SPY)] == ["admitted", "max_orders_per_minute"]


@pytest.mark.parametrize(
    ("period", "zone", "start", "hours"),
    [
        ("day", "UTC", "2026-03-02T00:00Z", 24),
        ("day", "America/New_York", "2026-03-08T05:00Z", 23),
        ("day", "America/New_York", "2026-11-01T04:00Z", 25),
        ("day", "Asia/Kathmandu", "2026-03-01T18:15Z", 24),
        ("day", "America/Santiago", "2026-09-06T04:00Z", 23),  # This day has no midnight.
        ("week", "Asia/Tokyo", "2026-12-27T15:00Z", 168),
        ("week", "America/New_York", "2026-03-02T05:00Z", 167),
        ("week", "America/New_York", "2026-10-26T04:00Z", 169),
    ],
)
def test_days_and_weeks_begin_at_the_accounts_midnight(period, zone, start, hours):
    name = f"max_orders_per_{period}"
    core = limited(f"{name} = 2", f'timezone = "{zone}"', now=datetime.fromisoformat(start))
    assert outcome(core, SPY) == "admitted"
    core.wait(hours=hours, microseconds=-1)
    assert [outcome(core, SPY), outcome(core, SPY)] == ["admitted", name]
    core.wait(microseconds=1)
    assert [outcome(core, SPY) for _ in range(3)] == ["admitted", "admitted", name]


def test_a_new_limit_counts_the_orders_from_before_it():
    core = limited()
    core.submit(SPY)
    core.configure(policy("max_orders_per_day = 1"))
    assert outcome(core, SPY) == "max_orders_per_day"


@pytest.mark.parametrize(
    ("name", "first", "then"),
    [
        ("min_hold", buy("GLD", quantity=1), sell("GLD", quantity=1)),
        ("reentry_cooldown", sell("GLD", quantity=1), buy("GLD", quantity=1)),
        ("duplicate_window", buy("BTC-USD", pct=1), {"symbol": "btcusd", "action": "BUY", "pct": "1.0%"}),
    ],
)
def test_a_wait_ends_on_time_and_a_rejection_does_not_extend_it(name, first, then):
    core = limited(f'{name} = "1h"')
    assert outcome(core, first) == "admitted"
    core.wait(seconds=3599.5)
    early = verdict(core, then)
    assert (early["code"], early["breach"]) == (name, {"name": name, "limit": "3600", "observed": "3599.5"})
    assert outcome(core, then | {"symbol" if "symbol" in then else "ticker": "TLT"}) == "admitted"
    core.wait(seconds=0.5)
    assert outcome(core, then) == "admitted"


def test_a_hold_runs_from_the_fill():
    core = limited('min_hold = "1h"')
    core.submit(buy("SPY", quantity=1, limit_price=490))
    core.wait(hours=2)
    core.quote("SPY", "490")
    assert outcome(core, sell("SPY", pct=100)) == "min_hold"


@pytest.mark.parametrize(("bid", "expected"), [("475.01", "min_hold"), ("475", "admitted")])
def test_a_hold_is_lifted_past_the_stated_loss(bid, expected):
    core = limited('min_hold = "1h"\nmin_hold_loss_pct = 5')
    core.submit(SPY)
    core.quote("SPY", bid, "480")
    assert outcome(core, sell("SPY", pct=100, limit_price=1)) == expected


@pytest.mark.parametrize(("shadow", "left"), [("", []), ('shadow = ["reentry_cooldown"]', ["buy GLD"])])
def test_a_buy_left_resting_cannot_slip_through_a_cooldown(shadow, left):
    core = limited(f'reentry_cooldown = "1h"\n{shadow}')
    core.submit(buy("SPY", quantity=1, limit_price=1), buy("GLD", quantity=100, limit_price=199))
    core.submit(sell("GLD", pct=100))
    assert working(core) == ["buy SPY", *left]


def test_one_quote_cannot_fill_both_the_exit_and_the_reentry():
    core = limited('reentry_cooldown = "1h"')
    core.quote("GLD", "190", "210")
    core.submit(sell("GLD", pct=100, limit_price=195))
    core.submit(buy("GLD", quantity=100, limit_price=205))
    core.quote("GLD", "200")
    assert (working(core), core.portfolio().quantity("GLD")) == ([], 0)


def test_each_ticker_keeps_its_own_duplicate_window():
    core = limited('duplicate_window = "1m"\ntickers.SPY.duplicate_window = "1h"')
    for expected in ("admitted", "duplicate_window", "duplicate_window"):
        assert outcomes(core.submit(buy("QQQ", quantity=1), SPY)) == ["admitted", expected]
        core.wait(minutes=5)


def test_fifty_simultaneous_requests_get_one_order(tmp_path):
    with Gateway(tmp_path, policy("max_orders_per_week = 1\nmax_orders_per_day = 1")) as gateway:
        with ThreadPoolExecutor(50) as pool:
            results = list(pool.map(lambda _: outcomes(gateway.submit(SPY))[0], range(50)))
        assert sorted(results) == ["admitted"] + ["max_orders_per_day"] * 49
        gateway.kill()
        assert outcomes(gateway.start().submit(SPY)) == ["max_orders_per_day"]
