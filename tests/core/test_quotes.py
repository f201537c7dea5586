"""What a feed's glitches and clocks can and cannot do."""

from datetime import timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.quotes import take_feed
from gateway.core.views.portfolio import portfolio_view
from tests.api.team import ACCOUNTS, acting_as, entries, metric
from tests.harness import CONFIG, MONDAY, Core, Gateway, buy, outcomes, sell
from tests.history.cores import replayed
from tests.risk.limits.shorthand import limited, outcome, state, verdict, working

FRESH = 'max_quote_age = "30s"'


def protected(limits=""):
    """10 SPY, bought at 500 with a stop at 475."""
    core = limited(limits)
    core.tick("SPY", 500)
    core.submit(buy("SPY", quantity=10, stop_loss=475))
    return core


@pytest.mark.parametrize(
    "glitch", [("5",), ("0.01",), ("333.33",), ("750.01",), ("50000",), ("0.01", "500"), ("500", "5000")]
)
def test_one_glitch_sizes_fills_fires_and_marks_nothing(glitch):
    core = protected("max_drawdown_pct = 1\nmax_order_notional = 5000")
    core.submit(buy("SPY", quantity=1, limit_price=400), sell("GLD", quantity=1))
    before = portfolio_view(core.ledger, "paper")
    assert core.tick("SPY", *glitch).suspect == ("SPY",)
    assert outcomes(core.submit(buy("SPY", notional=900), buy("TLT", quantity=0))) == ["suspect_quote", "size_invalid"]
    assert outcome(core, sell("SPY", pct=100)) == "suspect_quote"
    core.wait(seconds=1)
    during = portfolio_view(core.ledger, "paper")
    assert (during.equity, during.cash, state(core), working(core)) == (
        before.equity,
        before.cash,
        "active",
        ["buy SPY"],
    )
    assert str(during.positions["SPY"].suspect_price) in glitch
    assert core.tick("SPY", 500).suspect == ()
    assert (portfolio_view(core.ledger, "paper"), state(core)) == (before, "active")
    assert verdict(core, buy("SPY", notional=900))["order"]["quantity"] == "1.8"
    assert replayed(core)[0] == []


@pytest.mark.parametrize("price", ["460", "333.34"])
def test_a_real_fall_inside_the_band_fires_the_stop_at_once(price):
    (core := protected()).tick("SPY", price)
    assert (core.portfolio().quantity("SPY"), core.portfolio().cash) == (0, 95000 + 10 * Decimal(price))


@pytest.mark.parametrize(
    ("ticks", "sold_at"),
    [
        ((200, 190), None),
        ((200, 190, 185), 185),
        ((200, 5, 200, 5), None),
        ((5, 200, 190, 185), 185),
        ((200, 190, 500, 200, 190), None),
    ],
)
def test_a_crash_is_believed_once_two_more_quotes_agree(ticks, sold_at):
    core = protected()
    for price in ticks:
        core.tick("SPY", price)
    assert core.portfolio().cash == 95000 + 10 * (sold_at or 0)


def test_polling_one_bad_tick_does_not_confirm_it():
    core = protected()
    for _ in range(5):
        core.tick("SPY", 5, time=MONDAY, take=take_feed)
        core.wait(seconds=2)
    assert core.portfolio().quantity("SPY") == 10


def test_a_configured_price_is_a_sample_and_the_band_is_a_setting():
    core = Core(f"max_quote_jump_pct = 10\n{CONFIG}")
    assert [core.tick("SPY", price).suspect for price in (5, "5.5", "6.06")] == [(), (), ("SPY",)]


@given(st.lists(st.tuples(st.integers(480, 520), st.none() | st.sampled_from(["0.01", "5", "250", "1000", "50000"]))))
def test_lone_glitches_change_nothing_that_a_clean_feed_would_do(ticks):
    clean, noisy = (protected("max_daily_loss_pct = 0.1") for _ in range(2))
    for core in clean, noisy:
        core.submit(buy("SPY", quantity=1, limit_price=485))
        core.submit(sell("SPY", quantity=1, limit_price=515))
    for price, glitch in ticks:
        if glitch:
            noisy.tick("SPY", glitch)
        for core in clean, noisy:
            core.tick("SPY", price)
        assert (noisy.portfolio().positions, noisy.portfolio().cash) == (
            clean.portfolio().positions,
            clean.portfolio().cash,
        )
        assert (state(noisy), working(noisy)) == (state(clean), working(clean))


@pytest.mark.parametrize("late", [5, 500])
def test_a_tick_from_before_a_suspect_one_neither_confirms_nor_clears_it(late):
    core = protected()
    core.wait(seconds=3)
    for second in (1, 2):
        core.tick("SPY", 5, time=MONDAY + timedelta(seconds=second))
    assert core.tick("SPY", late, time=MONDAY + timedelta(seconds=1)).outdated == ("SPY",)
    assert (core.portfolio().quantity("SPY"), outcome(core, buy("SPY", quantity=1))) == (10, "suspect_quote")


def test_a_glitch_from_the_future_shuts_no_quote_out():
    core = protected()
    core.wait(seconds=3)
    core.tick("SPY", 5, time=MONDAY + timedelta(days=365), take=take_feed)
    core.tick("SPY", 470, time=MONDAY + timedelta(seconds=2), take=take_feed)
    assert core.portfolio().cash == 95000 + 4700


def test_a_feed_that_runs_ahead_fires_stops_and_says_so():
    ahead = MONDAY + timedelta(seconds=60)
    (core := protected(FRESH)).tick("SPY", 470, time=ahead, take=take_feed)
    assert (core.portfolio().quantity("SPY"), core.ledger.quotes["SPY"].feed_time) == (0, ahead)


@pytest.mark.parametrize("lead", [timedelta(seconds=20), timedelta(days=365)])
def test_a_feed_that_ran_ahead_and_stopped_grows_stale_and_shuts_nothing_out(lead):
    core = protected(FRESH)
    for _ in range(4):
        core.tick("SPY", 501, time=MONDAY + lead, take=take_feed)
        core.wait(seconds=10)
    assert outcome(core, sell("SPY", quantity=1)) == "stale_quote"
    core.tick("SPY", 502, time=core.now, take=take_feed)
    assert verdict(core, sell("SPY", quantity=1))["order"]["fill_price"] == "502"


@pytest.mark.parametrize("seconds", [1, 10, 3600])
@pytest.mark.parametrize("lag", [None, 0])
def test_after_the_clock_steps_back_new_quotes_are_taken(seconds, lag):
    core = protected(FRESH)
    core.now -= timedelta(seconds=seconds)
    assert core.tick("SPY", 470, time=None if lag is None else core.now).outdated == ()
    assert core.portfolio().quantity("SPY") == 0


def test_after_the_clock_steps_back_a_frozen_price_never_looks_fresh():
    core = protected(FRESH)
    core.now -= timedelta(hours=1)
    assert outcome(core, sell("SPY", quantity=1)) == "stale_quote"
    core.wait(seconds=1)
    core.wait(hours=1)
    assert outcome(core, sell("SPY", quantity=1)) == "stale_quote"


@pytest.mark.parametrize(("limits", "left"), [(FRESH, ["buy SPY"]), (f'{FRESH}\nshadow = ["max_quote_age"]', [])])
def test_a_resting_order_does_not_fill_on_a_stale_quote(limits, left):
    core = limited(limits)
    core.submit(buy("SPY", quantity=1, limit_price=490))
    core.tick("SPY", 480, time=MONDAY - timedelta(seconds=31))
    assert working(core) == left
    core.tick("SPY", 480)
    assert working(core) == []


def test_suspicion_is_shown_outlasts_a_crash_and_only_an_operator_settles_it(tmp_path):
    with Gateway(tmp_path, ACCOUNTS + entries()) as gateway:
        acting_as(gateway, "operator").call("PUT", "/v1/quotes", {"SPY": "500"})
        gateway.submit(buy("SPY", quantity=10, stop_loss=475))
        assert acting_as(gateway, "feed").call("PUT", "/v1/quotes", {"SPY": "200"}).body["suspect"] == ["SPY"]
        assert gateway.call("PUT", "/v1/quotes?confirm=true", {"SPY": "200"}).status == 403
        gateway.kill()
        shown = acting_as(gateway.start(), "operator").get("/v1/quotes")["SPY"]
        assert (shown["bid"], shown["suspect"]["bid"]) == ("500", "200")
        assert metric(gateway, "ordergate_suspect_quotes", account="paper") == 1
        assert gateway.call("PUT", "/v1/quotes?confirm=true", {"SPY": "200"}).body["accepted"] == 1
        assert "SPY" not in gateway.get("/v1/accounts/paper/portfolio")["positions"]
        assert "quote_suspect" in [line["event"] for line in gateway.logs()]


def test_a_stop_that_only_a_suspect_quote_has_reached_says_so():
    def held_by():
        return [it.held_by for it in core.ledger.accounts["paper"].exits.values()]

    (core := protected()).tick("SPY", 5000)
    assert held_by() == [None]
    core.tick("SPY", 5)
    assert held_by() == ["suspect_quote"]
    core.tick("SPY", 500)
    assert held_by() == [None]


@pytest.mark.parametrize(("age", "price", "held_by"), [(31, 470, "stale_quote"), (31, 480, None), (1, 470, None)])
def test_a_stop_that_only_an_outdated_quote_has_reached_says_so_once_no_quote_is_fresh(age, price, held_by):
    core = protected(FRESH)
    core.wait(seconds=age)
    core.tick("SPY", price, time=MONDAY - timedelta(minutes=10), take=take_feed)
    core.wait(seconds=1)
    assert [it.held_by for it in core.ledger.accounts["paper"].exits.values()] == [held_by]
