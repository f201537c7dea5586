"""A split, in each order in which it can meet its quotes and its trades."""

from datetime import timedelta

import pytest

from gateway.core.dispatch import claim
from gateway.core.reconcile import adopt
from gateway.core.stop_orders import sync_stop_orders
from gateway.core.strategies import activate, add_strategy, find_strategy
from tests.corporate.actions import BROKER, CONFIG, Books, refusal
from tests.harness import buy, cover, outcomes, sell, short
from tests.history.cores import replayed
from tests.strategies.rules import rule, when

HOUR = timedelta(hours=1)


def protected(config=CONFIG):
    core = Books(config)
    core.submit(buy("GLD", quantity=120, stop_loss=180, take_profit=240, trailing_stop="15%"))
    return core


@pytest.mark.parametrize(
    ("ratio", "quantity", "price", "stop", "target"),
    [
        ("4", 480, 50, 45, 60),
        ("1/3", 40, 600, 540, 720),
        ("5-for-4", 150, 160, 144, 192),
        ("0.1", 12, 2000, 1800, 2400),
    ],
)
def test_a_split_rescales_the_position_its_levels_and_the_quote(ratio, quantity, price, stop, target):
    core = protected()
    core.split(ratio, ticker="gold")
    for _ in range(2):
        assert (core.held(), core.levels()) == ((quantity, price, price), [(quantity, stop, target, price)])
        assert (core.view().equity, core.ledger.controls) == (100_000, {})
        assert core.tick("GLD", price).suspect == ()
    core.tick("GLD", stop)
    assert (core.view().positions, core.view().realised_pnl) == ({}, -2400)


def test_shorts_and_perpetuals_split_too():
    core = Books()
    core.submit(short("GLD", quantity=10, stop_loss=220), account="shares")
    core.submit(buy("GLD", quantity=10), account="perps")
    core.split("4")
    assert (core.held("shares"), core.levels("shares")) == ((-40, 50, 50), [(40, 55, None, None)])
    assert (core.held("perps"), core.view("perps").margin) == ((40, 50, 50), 2000)
    assert outcomes(core.submit(cover("GLD", pct=100), account="shares")) == ["admitted"]
    assert [core.view(it).equity for it in ("shares", "perps")] == [100_000, 100_000]


def test_working_orders_and_questions_of_the_ticker_end_and_no_others():
    core = Books(CONFIG.replace("max_drawdown_pct = 1", "review_above_notional = 5000"))
    core.submit(buy("GLD", quantity=1, limit_price=190), buy("SPY", quantity=1, limit_price=400))
    assert outcomes(core.submit(buy("GLD", quantity=100))) == ["review_above_notional"]
    core.split("4")
    account = core.ledger.accounts["paper"]
    assert ([it.order.ticker for it in account.orders.values()], account.questions) == (["SPY"], {})
    assert (core.view().positions, core.view().available_cash) == ({}, 99_600)


def test_a_fraction_is_paid_in_cash_and_the_exits_still_cover_every_share():
    core = Books()
    for stop in (180, 170):
        core.submit(buy("GLD", quantity=5, stop_loss=stop))
    core.split("1/3")
    assert (core.held()[0], core.view().cash, core.view().equity) == (
        3,
        98_200,
        100_000,
    )
    assert core.levels() == [(1, 540, None, None), (2, 510, None, None)]


def test_a_configured_price_is_split_until_the_file_gives_another_and_stays_a_sample():
    core = Books()
    core.submit(buy("SPY", quantity=10, take_profit=600))
    core.split("2", ticker="SPY")
    core.wait(seconds=5)
    core.configure(CONFIG)
    assert (core.view().positions["SPY"].price, core.view().equity) == (250, 100_000)
    core.configure(CONFIG.replace('"500"', '"251"'))
    assert core.view().positions["SPY"].price == 251
    assert core.tick("SPY", 100).suspect == ()


def test_a_suspect_quote_that_came_first_is_believed_once_the_split_explains_it():
    core = protected()
    assert core.tick("GLD", 51).suspect == ("GLD",)
    core.split("4")
    assert (core.held(), core.levels(), core.ledger.controls) == ((480, 50, 51), [(480, 45, 60, 51)], {})
    assert outcomes(core.submit(sell("GLD", quantity=1))) == ["admitted"]


@pytest.mark.parametrize(("ratio", "price"), [("4", 50), ("5/4", 160)])
def test_late_quotes_from_before_the_split_fire_nothing(ratio, price):
    core = protected()
    stamp = core.now
    core.split(ratio)
    assert core.tick("GLD", 201, time=stamp + timedelta(seconds=0.5)).outdated == ("GLD",)
    for late in (200, 201, 202, 203):
        assert core.tick("GLD", late).suspect == ("GLD",)
    assert core.tick("GLD", price).suspect == ()
    assert (core.view().equity, len(core.levels())) == (100_000, 1)


@pytest.mark.parametrize("is_dated", [False, True])
@pytest.mark.parametrize(("ratio", "quantity", "price"), [("4", 480, 50), ("1/10", 12, 2000), ("5/4", 150, 160)])
def test_a_quote_that_was_believed_first_is_not_divided_again(ratio, quantity, price, is_dated):
    core = Books()
    core.submit(buy("GLD", quantity=120))
    effective = core.now + timedelta(seconds=1)
    core.wait(hours=1)
    core.quote("GLD", price)
    core.wait(days=1)
    core.split(ratio, effective=effective if is_dated else None)
    marks = core.ledger.accounts["paper"].marks
    assert (core.held(), core.view().equity) == ((quantity, price, price), 100_000)
    assert (marks.day_start, marks.peak) == (100_000, 100_000)


def test_a_wild_first_day_does_not_hide_that_the_quote_is_for_new_shares():
    core = Books()
    core.submit(buy("GLD", quantity=100))
    effective = core.now + timedelta(seconds=1)
    core.wait(hours=1)
    for price in (1300, 1000, 1400):
        core.quote("GLD", price)
    core.split("1/10", effective=effective)
    assert core.held() == (10, 2000, 1400)


def test_a_peak_and_a_level_that_were_set_at_the_new_price_stay():
    core = Books()
    core.submit(buy("GLD", quantity=100, trailing_stop="10%", stop_loss=150))
    core.quote("GLD", 2000)
    core.submit({"ticker": "GLD", "action": "set_exits", "take_profit": 2500})
    core.split("1/10")
    core.wait(seconds=1)
    assert (core.levels(), core.ledger.controls) == ([(10, 1500, 2500, 2000)], {})


@pytest.mark.parametrize(("ratio", "price", "left"), [("4", 50, 360), ("1/10", 2000, 0)])
def test_an_exit_that_the_new_price_fired_before_the_split_was_known_costs_nothing(ratio, price, left):
    core = protected()
    core.quote("GLD", price)
    assert core.view().positions == {}
    core.split(ratio)
    assert (core.portfolio().quantity("GLD"), core.view().equity, core.view().realised_pnl) == (left, 100_000, 0)


def test_a_perpetual_that_was_liquidated_before_the_split_was_known_stays_closed():
    core = Books(CONFIG + "limits = { max_leverage = 10 }")
    core.submit(buy("GLD", quantity=10, leverage=10), account="perps")
    core.quote("GLD", 50)
    core.split("4")
    assert (core.view("perps").positions, core.view("perps").equity) == ({}, 99_800)


def test_a_pending_split_holds_back_its_early_quotes_and_applies_ahead_of_the_next_command():
    core = protected()
    effective = core.now + HOUR
    assert core.split("4", effective=effective).status == "pending"
    assert core.ledger.corporate_actions.next_split("GLD") == effective
    for _ in range(4):
        assert core.tick("GLD", 50).suspect == ("GLD",)
    assert core.held() == (120, 200, 200)
    core.now = effective
    assert outcomes(core.submit(sell("GLD", quantity=400))) == ["admitted"]
    assert (core.held(), core.ledger.corporate_actions.next_split("GLD")) == ((80, 50, 50), None)


def test_a_past_split_leaves_alone_what_was_bought_after_it():
    core = Books(CONFIG.replace("max_daily_loss_pct = 1, max_drawdown_pct = 1", ""))
    core.submit(buy("GLD", quantity=10))
    effective = core.now + timedelta(seconds=1)
    core.wait(hours=1)
    core.quote("GLD", 50)
    for name in ("paper", "shares"):
        core.submit(buy("GLD", quantity=7, stop_loss=45), account=name)
    core.split("4", effective=effective)
    assert (core.held(), core.held("shares"), core.levels("shares")) == (
        (47, 50, 50),
        (7, 50, 50),
        [(7, 45, None, None)],
    )
    assert core.levels() == [(7, 45, None, None)]


def test_a_past_split_is_refused_where_paper_went_on_trading_at_the_old_price():
    core = protected()
    effective = core.now + timedelta(seconds=1)
    core.wait(hours=1)
    core.submit(buy("GLD", quantity=1))
    assert refusal(core.split, "4", effective=effective) == "traded_since"
    assert (core.held(), core.ledger.corporate_actions.find("one")) == ((121, 200, 200), None)


def test_a_split_from_before_the_account_opened_changes_nothing():
    core = protected()
    core.submit(buy("GLD", quantity=1, limit_price=190))
    before = core.view()
    core.split("4", effective=core.now - 1000 * HOUR)
    assert core.view() == before


@pytest.mark.parametrize(("quantity", "value"), [(10, 2000), (4 + 24, 800 + 1200)], ids=["old shares", "new shares"])
def test_a_fill_that_a_broker_reports_after_the_split_is_booked_in_new_shares(quantity, value):
    core = Books(BROKER)
    core.open_broker()
    id = core.send(buy("GLD", quantity=10, limit_price=200, stop_loss=180, take_profit="10%"))
    core.report(id, "partially_filled", 4, 800)
    core.split("4")
    assert core.ledger.accounts["live"].orders[id].cancel_reason
    core.report(id, "filled", quantity, value)
    assert (core.held("live"), core.levels("live")) == ((40, 50, 50), [(40, 45, 55, None)])
    assert core.compare(98_000, 40) == ()


def test_a_sell_that_is_being_cancelled_holds_and_sells_new_shares():
    core = Books(BROKER)
    core.open_broker(quantity=10, avg_price=200)
    id = core.send(sell("GLD", quantity=6, limit_price=201))
    core.split("4")
    assert core.portfolio("live").free_quantity("GLD") == 16
    core.report(id, "cancelled", 1, 201)
    assert (core.portfolio("live").free_quantity("GLD"), core.portfolio("live").reserved) == (36, {})


def test_a_stop_that_rests_at_the_broker_is_placed_again_in_new_shares():
    core = Books(BROKER + 'exits_at = "broker"')
    core.open_broker()
    core.report(core.send(buy("GLD", quantity=10, stop_loss=180)), "filled", 10, 2000)
    core.run(sync_stop_orders, "live")
    (id,) = core.ledger.accounts["live"].orders
    core.run(claim, "live", id)
    core.report(id, "open")
    core.split("4")
    assert core.ledger.accounts["live"].orders[id].cancel_reason
    core.report(id, "cancelled")
    core.run(sync_stop_orders, "live")
    assert [(it.order.quantity, it.order.stop_price) for it in core.ledger.accounts["live"].orders.values()] == [
        (40, 45)
    ]
    assert replayed(core)[0] == replayed(core, BROKER + 'exits_at = "broker"')[0] == []


def test_an_opening_state_that_includes_the_split_is_not_split_again():
    core = Books(BROKER)
    effective = core.now + timedelta(seconds=1)
    core.wait(hours=1)
    core.quote("GLD", 50)
    core.open_broker(quantity=40, avg_price=50)
    core.split("4", effective=effective)
    assert core.held("live") == (40, 50, 50)


@pytest.mark.parametrize(("ratio", "quantity", "price"), [("4", 40, 50), ("1/5", 2, 1000)])
def test_an_adoption_that_includes_the_split_has_only_its_exits_split(ratio, quantity, price):
    core = Books(BROKER)
    core.open_broker()
    core.report(core.send(buy("GLD", quantity=10, stop_loss="10%")), "filled", 10, 2000)
    core.compare(98_000, quantity, None)  # With no cost, nothing shows the adoption that this is a split.
    core.run(adopt, "live", "ada", "a split")
    core.split(ratio)
    assert (core.held("live")[::2], core.levels("live")) == ((quantity, price), [(quantity, price * 0.9, None, None)])
    marks = core.ledger.accounts["live"].marks
    assert (marks.day_start, marks.peak, core.ledger.controls) == (100_000, 100_000, {})


def test_a_strategy_s_prices_volumes_and_size_are_restated():
    core = Books()
    entry = [when("close", "between", [180, 220]), when("rsi(14)", ">", 55), when("volume", ">", 1000)]
    id = core.run(add_strategy, "paper", rule(ticker="GLD", entry={"all": entry}), "ada").id
    core.run(activate, id, "ada", core.now)
    core.split("4")
    it = find_strategy(core.ledger, id)
    assert [each.right for each in it.strategy.entry.all] == [("45", "55"), "55", "4000"]
    assert (it.strategy.exit.right, it.strategy.size, it.state) == ("23.75", {"quantity": 40}, "active")


@pytest.mark.parametrize(
    ("ratio", "fallen_to", "new"), [("2", 160, 80), ("3/2", 162, 108), ("5/4", 170, 136), ("2", 120, 60)]
)
def test_a_real_fall_is_not_taken_for_the_split_that_follows_it(ratio, fallen_to, new):
    core = Books()
    core.submit(buy("GLD", quantity=120))
    core.quote("GLD", fallen_to)
    equity = core.view().equity
    core.split(ratio)
    assert (core.held()[2], core.view().equity) == (new, equity)


@pytest.mark.parametrize(("ratio", "fallen_to"), [("3/2", 160), ("5/4", 176)])
def test_a_real_fall_on_the_day_before_a_split_fires_its_stop(ratio, fallen_to):
    core = protected()
    core.split(ratio, effective=core.now + 12 * HOUR)
    for _ in range(3):
        core.tick("GLD", fallen_to)
    assert core.view().positions == {}


def test_a_real_rise_after_a_small_split_fires_a_shorts_stop():
    core = Books()
    core.submit(short("GLD", quantity=100, stop_loss=210), account="shares")
    core.split("5/4")
    for _ in range(3):
        core.tick("GLD", 180)
    assert core.view("shares").positions == {}


def test_one_with_no_time_is_refused_where_a_broker_may_have_opened_with_the_new_shares():
    core = Books(BROKER)
    ex_date = core.now + HOUR
    core.wait(hours=6)
    core.open_broker(quantity=40, avg_price=50)
    core.quote("GLD", 50)
    assert refusal(core.split, "4") == "traded_since"
    core.split("4", effective=ex_date)
    assert core.held("live") == (40, 50, 50)
