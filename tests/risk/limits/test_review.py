from decimal import Decimal

import pytest

from contracts.problems import Problem
from tests.harness import buy, outcomes, sell
from tests.risk.limits.shorthand import deposit, limited, outcome, policy, put, verdict

REVIEW = "review_above_notional"
SETTING = f"{REVIEW} = 10000"


@pytest.mark.parametrize("side", [buy, sell])
def test_an_order_above_the_threshold_waits_for_approval(side):
    core = limited(SETTING)
    pending = verdict(core, side("GLD", quantity="50.0001"), bot="a")
    assert (pending["status"], pending["question"]["options"]) == ("pending", ["approve", "reject"])
    assert pending["breach"] == {"name": REVIEW, "limit": "10000", "observed": "10000.02"}
    assert "up to 10000.02 USD" in pending["question"]["text"]
    assert (core.portfolio().quantity("GLD"), core.portfolio().available_cash()) == (100, 100000)
    assert core.answer(pending, "approve", by="ada")["verdicts"][0]["order"]["filled_quantity"] == "50.0001"
    assert outcome(limited(SETTING), side("GLD", quantity=50)) == "admitted"


def test_its_submitter_cannot_answer():
    core = limited(SETTING)
    pending = verdict(core, buy("SPY", quantity=30), bot="ada")
    with pytest.raises(Problem, match="another operator"):
        core.answer(pending, "approve", by="ada")
    assert outcomes(core.answer(pending, "reject", by="grace")) == ["declined"]


@pytest.mark.parametrize(
    ("price", "expected"),
    [("499", "admitted"), ("500", "admitted"), ("500.01", "admitted"), ("502.5", "admitted"), ("502.51", REVIEW)],
)
def test_an_approval_covers_only_the_amount_shown(price, expected):
    core = limited(SETTING)
    pending = verdict(core, buy("SPY", quantity=30))
    assert "buy 30 SPY, for up to 15000 USD, or 15075 if the price rises by 0.5%?" in pending["question"]["text"]
    core.quote("SPY", price)
    assert outcomes(core.answer(pending, "approve")) == [expected]


@pytest.mark.parametrize(
    ("meanwhile", "expected"),
    [
        (lambda core: core.submit(buy("SPY", quantity=1)), "max_position_pct"),
        (lambda core: core.submit(sell("GLD", pct=1), sell("TLT", pct=1)), "max_orders_per_day"),
        (lambda core: put(core, "reducing"), "reduce_only"),
    ],
)
def test_an_approval_settles_nothing_else(meanwhile, expected):
    core = limited(f"{SETTING}\nmax_position_pct = 10\nmax_orders_per_day = 2")
    pending = verdict(core, buy("SPY", quantity=30))
    meanwhile(core)
    assert outcomes(core.answer(pending, "approve")) == [expected]


def test_nobody_is_asked_about_an_order_that_a_limit_blocks():
    assert outcome(limited(f"{SETTING}\nmax_position_pct = 10"), buy("SPY", quantity=31)) == "max_position_pct"


def test_a_listing_question_leads_to_a_review_that_its_submitter_still_cannot_answer():
    core = limited(SETTING)
    (review,) = core.answer(verdict(core, buy("SAN", notional=16000), bot="a"), "SAN.PA", by="a")["verdicts"]
    assert (review["code"], review["ticker"]) == (REVIEW, "SAN.PA")
    with pytest.raises(Problem, match="another operator"):
        core.answer(review, "approve", by="a")
    assert core.answer(review, "approve", by="ada")["verdicts"][0]["order"]["quantity"] == "200"


@pytest.mark.parametrize("size", [{"pct": 100}, {"notional": 20000}])
def test_a_low_limit_price_does_not_hide_a_large_sell(size):
    pending = verdict(limited(SETTING), sell("GLD", limit_price="0.01", **size))
    assert (pending["code"], pending["breach"]["observed"]) == (REVIEW, "20000")
    assert "sell 100 GLD, for up to 20000 USD" in pending["question"]["text"]


def test_a_ladder_does_not_hide_a_large_order():
    core = limited(SETTING)
    decision = core.submit(*(buy("SPY", quantity=15, limit_price=price) for price in (501, 502, 503)))
    assert outcomes(decision) == ["admitted", REVIEW, REVIEW]
    assert "for up to 7530 USD" in decision["verdicts"][1]["question"]["text"]
    assert outcomes(core.answer(decision["verdicts"][1], "approve")) == ["admitted"]


def approved(core, pending):
    (only,) = core.answer(pending, "approve")["verdicts"]
    return only


@pytest.mark.parametrize(
    ("action", "meanwhile"),
    [
        (sell("GLD", notional=10000), lambda core: core.quote("GLD", 100)),
        (sell("GLD", pct=50), lambda core: (core.quote("GLD", 50), core.submit(buy("GLD", quantity=100)))),
        (buy("GLD", notional=10000), lambda core: core.quote("GLD", "199.99")),
        (buy("GLD", pct=10), lambda core: deposit(core, 100000)),
    ],
)
def test_an_approval_trades_the_quantity_shown_though_the_action_has_grown(action, meanwhile):
    core = limited(f"{REVIEW} = 9000")
    pending = verdict(core, action)
    assert " 50 GLD" in pending["question"]["text"]
    meanwhile(core)
    traded = approved(core, pending)
    assert (traded["order"]["filled_quantity"], traded["notes"][-1]["code"]) == ("50", "quantity_as_shown")


def test_an_approval_of_a_whole_position_that_has_grown_is_asked_for_again():
    core = limited(SETTING)
    pending = verdict(core, sell("GLD", pct=100))
    core.quote("GLD", 100)
    core.submit(buy("GLD", quantity=100))
    assert "sell 200 GLD" in approved(core, pending)["question"]["text"]


def test_an_approval_is_held_to_its_amount_once_no_review_is_needed():
    core = limited(SETTING)
    pending = verdict(core, buy("SPY", quantity=30))
    core.configure(policy())
    core.quote("SPY", 600)
    assert approved(core, pending)["code"] == "not_as_shown"


def test_the_amount_shown_allows_for_slippage_and_goes_with_the_order():
    core = limited(SETTING, "slippage_bps = 100")
    pending = verdict(core, buy("SPY", quantity=30))
    assert "for up to 15150 USD, or 15225.75 if" in pending["question"]["text"]
    core.quote("SPY", "502.5")
    approved(core, pending)
    assert core.portfolio().cash == 100000 - Decimal("15225.75")
    assert b'"max_price":"507.525' in core.links[-1].body


@pytest.mark.parametrize(
    ("ticker", "limits", "option", "prices"),
    [("SPY", f"{REVIEW} = 5000", "approve", (400, 399, 398, 397)), ("SAN", "", "SAN.PA", (80, 81, 82, 83))],
)
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 1, 0, 2)])
def test_a_ladder_answered_rung_by_rung_is_still_one_order(ticker, limits, option, prices, order):
    core = limited(f"max_order_notional = 10000\n{limits}")
    rungs = core.submit(*(buy(ticker, notional=10000, limit_price=price) for price in prices))["verdicts"]
    answers = [outcomes(core.answer(rungs[index], option))[0] for index in order]
    assert answers == ["admitted", *["max_order_notional"] * 3]
    assert core.portfolio().available_cash() >= 90000


def test_an_answer_counts_the_rungs_that_its_batch_placed_after_it():
    core = limited("max_order_notional = 10000")
    asked, _ = core.submit(buy("SAN", notional=6000, limit_price=70), buy("SAN.PA", notional=6000, limit_price=71))[
        "verdicts"
    ]
    assert outcomes(core.answer(asked, "SAN.PA")) == ["max_order_notional"]
