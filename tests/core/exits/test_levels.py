"""Which levels a buy may carry, and when they are reached."""

from decimal import Decimal

import pytest

from tests.core.exits.books import exits, levels, position, protect, sales
from tests.harness import Core, buy, outcomes, sell
from tests.risk.limits.shorthand import limited, outcome, verdict

UNREADABLE = ["soon", "450-460", "1,250", 0, "0", -450, "-8%", "0%", True, [450], {"price": 450}, 1e30, float("nan")]


@pytest.mark.parametrize(
    ("fields", "short_of_it", "at"),
    [
        ({"stop_loss": 460}, "460.01", 460),
        ({"stopLoss": "$460.00"}, "460.01", 460),
        ({"stop_loss": "8%"}, "460.01", 460),
        ({"take_profit": 540}, "539.99", 540),
        ({"take_profit": " 8 %"}, "539.99", 540),
        ({"take_profit": "150%"}, "1249.99", 1250),
    ],
)
def test_a_level_fires_once_when_the_bid_reaches_it(fields, short_of_it, at):
    protect(core := Core(), **fields)
    core.quote("SPY", short_of_it, 2000)
    assert (sales(core), position(core)) == ([], 10)
    for _ in range(2):
        core.quote("SPY", at, 2000)
        core.wait(minutes=5)
    assert (sales(core), position(core), exits(core)) == ([(10, at)], 0, [])


def test_a_gap_sells_at_the_market_and_the_record_says_why():
    id = protect(core := Core(), stop_loss=460, bot="a")
    core.quote("SPY", 300)
    record = core.records[-1]
    assert (sales(core), record.context.exit_id, record.context.labels.bot) == ([(10, 300)], id, "a")
    assert f"the stop_loss of order {id} was reached, at 460" in record.response.decode()


def test_a_distance_is_measured_from_the_fill():
    protect(core := limited(account="slippage_bps = 100"), stop_loss="10%", take_profit="10%")
    assert levels(core) == [(10, Decimal("454.5"), Decimal("555.5"))]


@pytest.mark.parametrize("stop", [*UNREADABLE, "100%", 499, 500, 501, 600, "0.1%"])
def test_a_stop_that_is_unreadable_or_not_below_the_bid_rejects_the_buy(stop):
    (core := Core()).quote("SPY", 499, 501)
    assert (outcome(core, buy("SPY", quantity=1, stop_loss=stop)), position(core)) == ("price_invalid", 0)


@pytest.mark.parametrize("target", [*UNREADABLE, 500, 400])
def test_an_unusable_take_profit_is_dropped_with_a_note(target):
    given = verdict(core := Core(), buy("SPY", quantity=1, stop_loss=450, take_profit=target))
    assert ([it["code"] for it in given["notes"]], given.get("take_profit")) == (["field_dropped"], None)
    assert levels(core) == [(1, 450, None)]


@pytest.mark.parametrize("nothing", ["", "none", False])
def test_a_level_that_says_none_is_filler(nothing):
    given = verdict(core := Core(), buy("SPY", quantity=1, stop_loss=nothing))
    assert ([it["code"] for it in given["notes"]], position(core), exits(core)) == (["filler_dropped"], 1, [])


def test_only_a_buy_takes_a_level():
    actions = sell("GLD", pct=5, stop_loss=150), {"ticker": "TLT", "action": "hold", "take_profit": 120}
    assert outcomes(Core().submit(*actions)) == ["not_representable"] * 2


def test_a_resting_buy_is_judged_by_its_limit_and_arms_when_it_fills():
    core = Core()
    assert outcome(core, buy("SPY", quantity=1, limit_price=480, stop_loss=490)) == "price_invalid"
    protect(core, limit_price=480, stop_loss="5%", take_profit=490)
    core.quote("SPY", 495)
    assert (exits(core), sales(core)) == ([], [])
    core.quote("SPY", 480)
    assert levels(core) == [(10, 456, 490)]


def test_a_buy_that_never_fills_leaves_nothing():
    protect(core := Core(), "GLD", limit_price=190, stop_loss=180)
    core.wait(days=2)
    core.quote("GLD", 170)
    assert (exits(core), position(core, "GLD")) == ([], 100)


def test_an_answer_keeps_the_levels_and_holds_them_against_the_price_of_then():
    core = limited("review_above_notional = 100")
    first, second = (verdict(core, buy("SPY", quantity=10, stop_loss=it)) for it in (450, 480))
    core.quote("SPY", 470)
    assert [outcomes(core.answer(it, "approve")) for it in (first, second)] == [["admitted"], ["price_invalid"]]
    assert levels(core) == [(10, 450, None)]


def test_an_answer_meets_the_levels_of_siblings_that_conflicted():
    core, rivals = Core(), [buy("SAN.PA", quantity=1, stop_loss=it) for it in (70, 60)]
    decision = core.submit(*rivals, buy("SAN", quantity=1, stop_loss=60))
    assert outcomes(core.answer(decision["verdicts"][2], "SAN.PA")) == ["duplicate_action"]
