"""Exits that move. Account `paper` opens with 100 GLD, which is quoted at 200."""

import json
from decimal import Decimal

import pytest

from contracts.problems import Problem
from gateway.core.decide import Submission, decide
from gateway.core.journal import follow
from gateway.core.ledger import Ledger
from gateway.core.levels import move_exit
from tests.core.test_cancels import AtBroker
from tests.harness import Core, batch, buy, outcomes, sell
from tests.history.cores import replayed
from tests.risk.limits.shorthand import limited, outcome, policy, put, verdict


def set_exits(ticker="GLD", **levels):
    return {"ticker": ticker, "action": "set_exits", **levels}


def exits(core):
    held = core.ledger.accounts["paper"].exits.values()
    return [(it.quantity, it.stop_loss, it.take_profit, it.trailing_price) for it in held]


def test_an_opening_position_gets_a_stop_that_sells_all_of_it():
    core = Core()
    assert verdict(core, set_exits(stop_loss=190))["exits"][0]["quantity"] == "100"
    core.tick("GLD", 190)
    assert (core.portfolio().quantity("GLD"), exits(core)) == (0, [])


def test_levels_that_are_not_named_stay_and_exits_that_are_alike_become_one():
    core = Core()
    core.submit(buy("GLD", quantity=10, stop_loss=180, take_profit=250))
    core.submit(set_exits(stop_loss=190))
    assert exits(core) == [(10, 190, 250, None), (100, 190, None, None)]
    core.submit(set_exits(take_profit=240), set_exits(stop_loss=195))
    assert exits(core) == [(110, 195, 240, None)]


def test_a_distance_is_measured_from_the_average_price():
    core = Core()
    core.submit(buy("SPY", quantity=10))
    core.quote("SPY", 520)
    core.submit(set_exits("SPY", stop_loss="2%", take_profit="10%"))
    assert exits(core) == [(10, 490, 550, None)]


@pytest.mark.parametrize(
    ("action", "code"),
    [
        (set_exits(), "level_missing"),
        (set_exits(stop_loss="none"), "level_missing"),
        (set_exits(stop_loss=0), "price_invalid"),
        (set_exits(stop_loss=200), "price_invalid"),
        (set_exits(take_profit=199), "price_invalid"),
        (set_exits(stop_loss=5), "unit_ambiguous"),
        (set_exits(trailing_stop=5), "unit_ambiguous"),
        (set_exits(trailing_stop="100%"), "price_invalid"),
        (set_exits(trailing_stop=True), "price_invalid"),
        (set_exits(stop_loss=190, quantity=50), "not_representable"),
        (set_exits("SPY", stop_loss=480), "no_position"),
        (sell("GLD", pct=50, trailing_stop="5%"), "not_representable"),
    ],
)
def test_a_bad_level_is_named_and_moves_nothing(action, code):
    core = Core()
    core.submit(set_exits(stop_loss=180))
    assert outcomes(core.submit(action, buy("QQQ", quantity=1))) == [code, "admitted"]
    assert exits(core) == [(100, 180, None, None)]


def test_two_values_for_one_level_conflict():
    assert outcomes(Core().submit(set_exits(stop_loss=190), set_exits(stop_loss=180))) == ["conflicting_actions"] * 2


@pytest.mark.parametrize(("ticker", "level", "covered"), [("GLD", 190, 110), ("SPY", 480, 10)])
def test_it_covers_what_its_own_batch_buys(ticker, level, covered):
    core = Core()
    assert outcomes(core.submit(set_exits(ticker, stop_loss=level), buy(ticker, quantity=10))) == ["admitted"] * 2
    assert (sum(it[0] for it in exits(core)), {it[1] for it in exits(core)}) == (covered, {level})


def test_further_fills_of_a_buy_keep_a_stop_that_was_moved():
    core = AtBroker()
    order = core.open(buy("SPY", quantity=10, limit_price=500, stop_loss=450))
    core.report(order, "partially_filled", 4)
    core.submit(set_exits("SPY", stop_loss=490))
    core.report(order, "filled", 10)
    assert exits(core) == [(10, 490, None, None)]


@pytest.mark.parametrize("action", [buy("SPY", quantity=10, trailing_stop="5%"), set_exits("SPY", trailing_stop="5%")])
def test_a_trailing_stop_follows_the_highest_bid_and_its_peak_is_in_the_journal(action):
    core = Core()
    core.submit(*([] if action["action"] == "buy" else [buy("SPY", quantity=10)]))
    core.submit(action)
    for bid in (480, 600, 5000, 571):
        core.tick("SPY", bid)
    follow(restarted := Ledger(), core.links)
    core.ledger = restarted
    assert exits(core) == [(10, None, None, 570)]
    core.tick("SPY", 570)
    assert (core.portfolio().quantity("SPY"), b"trailing_stop" in core.records[-1].response) == (0, True)
    assert replayed(core)[0] == []


def test_saying_a_trailing_stop_again_keeps_its_peak():
    core = Core()
    core.submit(set_exits(trailing_stop="10%"))
    for bid in (250, 230):
        core.tick("GLD", bid)
    assert (outcome(core, set_exits(trailing_stop="10%")), exits(core)) == ("admitted", [(100, None, None, 225)])
    assert outcome(core, set_exits(trailing_stop="5%")) == "price_invalid"


@pytest.mark.parametrize(
    ("levels", "is_looser"),
    [
        ({"stop_loss": 179}, True),
        ({"trailing_stop": "11%", "stop_loss": 190}, True),
        ({"stop_loss": 180, "trailing_stop": "9%"}, False),
        ({"take_profit": 900}, False),
    ],
)
def test_what_keeps_a_stop_from_being_loosened(levels, is_looser):
    def after(limits="", state="active"):
        core = limited(limits)
        core.submit(set_exits(stop_loss=180, trailing_stop="10%"))
        put(core, state)
        return verdict(core, set_exits(**levels))

    assert after()["status"] == after("tighten_only = false")["status"] == "admitted"
    assert after("tighten_only = true").get("code") == ("tighten_only" if is_looser else None)
    assert after(state="reducing").get("code") == ("reduce_only" if is_looser else None)
    assert after(state="halted")["code"] == "halted"
    shadowed = after('tighten_only = true\nshadow = ["tighten_only"]')
    assert (shadowed["status"], "shadow" in shadowed) == ("admitted", is_looser)


def test_an_operator_moves_one_exit_whatever_the_limits():
    core = limited("tighten_only = true")
    armed = verdict(core, set_exits(stop_loss=190))["exits"][0]["id"]
    assert core.run(move_exit, "paper", armed, {"stop_loss": "185"}, "ada").stop_loss == 185
    for levels in ({"stop_loss": "201"}, {"stop_loss": "180", "take_profit": "150"}, {}):
        with pytest.raises(Problem):
            core.run(move_exit, "paper", armed, levels, "ada")
    assert exits(core) == [(100, 185, None, None)]


def nofx(core, *items):
    response = batch(*({"symbol": "GLD", **it} for it in items))
    return outcomes(json.loads(core.run(decide, Submission("paper", response, dialect="nofx")).body))


def test_nofx_moves_levels_and_closes_a_part():
    core, zeros = Core(), {"position_size_usd": 0, "leverage": 0, "take_profit": 0}
    items = (
        {"action": "partial_close", "close_percentage": 25, **zeros},
        {"action": "update_stop_loss", "new_stop_loss": 190, "stop_loss": 0, "close_percentage": 0, **zeros},
        {"action": "update_take_profit", "new_take_profit": 230.5},
    )
    assert nofx(core, *items) == ["admitted"] * 3
    assert exits(core) == [(75, 190, Decimal("230.5"), None)]


@pytest.mark.parametrize(
    ("item", "code"),
    [
        ({"action": "partial_close"}, "size_missing"),
        ({"action": "partial_close", "close_percentage": 0}, "pct_out_of_range"),
        ({"action": "partial_close", "position_size_usd": 20000}, "unknown_field"),
        ({"action": "open_long", "close_percentage": 50}, "unknown_field"),
        ({"action": "update_stop_loss", "new_stop_loss": 0}, "price_invalid"),
        ({"action": "update_stop_loss", "new_stop_loss": 190, "stop_loss": 180}, "duplicate_key"),
    ],
)
def test_nofx_never_guesses(item, code):
    assert nofx(Core(), item) == [code]


@pytest.mark.parametrize(("ticker", "own", "level"), [("GLD", 170, 190), ("SPY", 450, 480)])
def test_it_names_a_buy_of_its_own_batch_that_keeps_another_level(ticker, own, level):
    decision = Core().submit(set_exits(ticker, stop_loss=level), buy(ticker, quantity=10, stop_loss=own))
    assert [it["code"] for it in decision["verdicts"][0]["notes"]] == ["buys_working"]


def test_a_buy_that_only_covers_a_short_gives_it_no_position():
    core = AtBroker()
    core.report(core.open(sell("GLD", pct=100)), "filled", 110)
    assert outcomes(core.submit(set_exits(stop_loss=190), buy("GLD", quantity=10))) == ["no_position", "admitted"]


def test_a_trailing_stop_that_only_a_what_if_has_follows_the_recorded_quotes():
    core = limited("max_order_notional = 100")
    core.submit(buy("SPY", quantity=10, trailing_stop="5%"))
    for bid in (600, 560):
        core.quote("SPY", bid)
        core.submit(buy("SPY", quantity="0.0001"))
    assert replayed(core, policy())[1].notes == ["paper: protective exits that sold where no real one did: 1"]
