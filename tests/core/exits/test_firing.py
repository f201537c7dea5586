"""Exits among other orders, limits and halts."""

from datetime import timedelta
from decimal import Decimal
from importlib import import_module

import pytest

from contracts.market import Quote
from gateway.core.quotes import take_quotes
from gateway.risk.limits import pace
from tests.core.exits.books import exits, held_by, levels, position, protect, sales
from tests.harness import MONDAY, Core, buy, sell
from tests.risk.limits.shorthand import limited, outcome, put, state, working


@pytest.mark.parametrize(("first", "then"), [(450, 550), (550, 450)])
def test_one_level_cancels_the_other_and_older_shares_stay(first, then):
    (core := Core()).quote("GLD", 500)
    protect(core, "GLD", stop_loss=450, take_profit=550)
    core.quote("GLD", first)
    core.quote("GLD", then)
    assert (sales(core), position(core, "GLD")) == ([(10, first)], 100)


def test_exits_reserve_nothing_and_shrink_with_the_position_oldest_first():
    core = Core()
    protect(core, stop_loss=450)
    protect(core, stop_loss=400)
    assert outcome(core, sell("SPY", quantity=4)) == "admitted"
    assert levels(core) == [(6, 450, None), (10, 400, None)]
    core.submit(sell("SPY", pct=50))
    assert levels(core) == [(8, 400, None)]
    core.submit(sell("SPY", pct=100))
    core.submit(buy("SPY", quantity=5))
    core.quote("SPY", 300)
    assert (sales(core), position(core)) == ([], 5)


def test_shares_without_an_exit_are_sold_first():
    protect(core := Core(), "GLD", stop_loss=150)
    core.submit(sell("GLD", quantity=103))
    assert levels(core) == [(7, 150, None)]


def test_each_exit_on_a_ticker_sells_its_own_quantity():
    core = Core()
    for quantity, stop in ((1, 480), (2, 470), (4, 400)):
        protect(core, quantity=quantity, stop_loss=stop)
    core.quote("SPY", 460)
    assert (sales(core), levels(core)) == ([(1, 460), (2, 460)], [(4, 400, None)])


def test_a_stop_cancels_only_the_resting_sells_that_it_needs_to():
    protect(core := Core(), "GLD", stop_loss=150)
    core.submit(*(sell("GLD", quantity=n, limit_price=price) for n, price in ((50, 210), (10, 230), (50, 220))))
    core.quote("GLD", 150)
    assert sales(core) == [(10, 150)]
    assert [it.order.limit_price for it in core.ledger.accounts["paper"].orders.values()] == [210, 220]


def test_a_full_order_book_does_not_trap_a_stop(monkeypatch):
    protect(core := Core(), stop_loss=450)
    monkeypatch.setattr(import_module("gateway.risk.admit"), "MAX_OPEN_ORDERS", 1)
    resting = buy("TLT", quantity=1, limit_price=50)
    assert [outcome(core, resting) for _ in range(2)] == ["admitted", "too_many_open"]
    core.quote("SPY", 450)
    assert sales(core) == [(10, 450)]


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ('min_hold = "1d"', "min_hold"),
        ("max_orders_per_minute = 1", "max_orders_per_minute"),
        ("review_above_notional = 5000", "review_above_notional"),
    ],
)
def test_pace_and_review_do_not_apply(limit, code):
    protect(core := limited(limit), take_profit=600)
    core.quote("SPY", 599)
    assert outcome(core, sell("SPY", quantity=10)) == code
    core.quote("SPY", 600)
    assert sales(core) == [(10, 600)]


def test_two_equal_exits_are_no_duplicates():
    core = limited('duplicate_window = "1h"')
    protect(core, stop_loss=450)
    protect(core, stop_loss=450, limit_price=500)
    core.quote("SPY", 450)
    assert sales(core) == [(10, 450)] * 2


@pytest.mark.parametrize("bot", ["a", None])
def test_a_quarantine_does_not_apply(bot):
    protect(core := limited('quarantine = { rejections = 1, window = "1h" }'), stop_loss=450, bot=bot)
    assert [outcome(core, sell("SPY", pct=it), bot=bot) for it in (0, 5)] == ["pct_out_of_range", "halted"]
    core.quote("SPY", 450)
    assert sales(core) == [(10, 450)]


def test_the_fall_that_trips_a_breaker_still_fires_the_stop():
    protect(core := limited("max_daily_loss_pct = 1"), quantity=100, stop_loss=450)
    core.quote("SPY", 440)
    assert (state(core), sales(core)) == ("reducing", [(100, 440)])


@pytest.mark.parametrize("target", [("all", ""), ("account", "paper"), ("bot", "a"), ("ticker", "SPY")])
def test_a_halt_holds_it_armed_with_one_entry_and_it_fires_after_the_resume(target):
    protect(core := Core(), stop_loss=450, bot="a")
    put(core, "halted", *target)
    entries = len(core.links)
    for price in (449, 451) * 10 + (440,):
        core.quote("SPY", price)
        core.wait(seconds=40)
    assert (held_by(core), sales(core), len(core.links)) == (["halted"], [], entries + 1)
    put(core, "active", *target)
    core.wait(seconds=1)
    assert sales(core) == [(10, 440)]


def test_a_price_that_came_back_during_the_halt_sells_nothing():
    protect(core := Core(), stop_loss=450)
    put(core, "halted")
    core.quote("SPY", 440)
    core.quote("SPY", 460)
    put(core, "active")
    core.wait(seconds=1)
    assert (held_by(core), sales(core)) == ([None], [])


def test_a_closed_market_holds_it_and_leaves_resting_sells_until_the_open():
    pytest.importorskip("exchange_calendars")
    protect(core := limited('trading_hours = "XNYS"'), stop_loss=450)
    core.submit(sell("SPY", pct=100, limit_price=600, time_in_force="gtc"))
    core.wait(hours=8)
    core.quote("SPY", 440)
    entries = len(core.links)
    for _ in range(15):
        core.wait(hours=1)
    assert (held_by(core), working(core), len(core.links)) == (["trading_hours"], ["sell SPY"], entries)
    core.wait(hours=1)
    assert (sales(core), working(core)) == ([(10, 440)], [])


def test_a_stale_quote_holds_it_and_leaves_resting_sells_until_a_fresh_one():
    protect(core := limited('max_quote_age = "1m"'), stop_loss=450)
    core.submit(sell("SPY", pct=100, limit_price=600))
    core.now += timedelta(minutes=5)
    core.run(take_quotes, {"SPY": Quote(Decimal(440), Decimal(440), MONDAY)})
    entries = len(core.links)
    for _ in range(5):
        core.wait(minutes=1)
    assert (held_by(core), working(core), len(core.links)) == (["stale_quote"], ["sell SPY"], entries)
    core.quote("SPY", 445)
    assert (sales(core), exits(core)) == ([(10, 445)], [])


def test_an_exemption_does_not_depend_on_where_the_limits_function_lives(monkeypatch):
    monkeypatch.setattr(pace.min_hold, "__module__", "elsewhere")
    core = limited('min_hold = "1h"\nmax_drawdown_pct = 99')
    core.submit(buy("SPY", quantity=1, stop_loss=450))
    core.quote("SPY", 440)
    assert core.portfolio().quantity("SPY") == 0
