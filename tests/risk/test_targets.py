"""Targets. Account `paper` has 150,000: 100,000 in cash, 20,000 each of GLD and TLT, and 10,000 of AAPL."""

import json
from decimal import Decimal

import pytest

from gateway.core.decide import Submission, decide
from tests.harness import Core, batch, buy, outcomes, sell
from tests.risk.limits.shorthand import limited, outcome, put, verdict, working


def rebalance(ticker, target, **fields):
    return {"ticker": ticker, "action": "rebalance", "target_pct": target, **fields}


def trades(decision):
    orders = [it["order"] for it in decision["verdicts"] if "order" in it]
    return [f"{it['side']} {it['quantity']} {it['ticker']}" for it in orders]


def notes(given):
    return [note["code"] for note in given["notes"]]


@pytest.mark.parametrize(
    ("action", "traded"),
    [
        (buy("SPY", target_pct=12), ["buy 36 SPY"]),
        (buy("GLD", target_pct=20), ["buy 50 GLD"]),
        (sell("GLD", target_pct=10), ["sell 25 GLD"]),
        (rebalance("GLD", 20), ["buy 50 GLD"]),
        (rebalance("GLD", "10%"), ["sell 25 GLD"]),
        (rebalance("GLD", 0), ["sell 100 GLD"]),
        (sell("GLD", target_pct=0), ["sell 100 GLD"]),
        (sell("GLD", target_fraction=0.1), ["sell 25 GLD"]),
        (sell("SPY", target_pct=0), []),
        ({"ticker": "GLD", "action": "hold", "target_pct": 0}, []),
        ({"ticker": "GLD", "action": "hold", "target_pct": 900}, []),
    ],
)
def test_a_target_is_a_share_of_equity(action, traded):
    decision = Core().submit(action)
    assert (outcomes(decision), trades(decision)) == (["admitted"], traded)


@pytest.mark.parametrize(
    ("action", "code"),
    [
        (buy("GLD", target_pct=10), "target_conflict"),
        (buy("SPY", target_pct=0), "target_conflict"),
        (sell("GLD", target_pct=20), "target_conflict"),
        (sell("SPY", target_pct=5), "target_conflict"),
        (sell("GLD", target_pct=0, pct=50), "size_conflict"),
        (sell("GLD", target_pct=0, quantity=5), "size_conflict"),
        (sell("GLD", target_pct=5, target_fraction=0.05), "size_conflict"),
        (rebalance("GLD", None), "target_missing"),
        (rebalance("GLD", ""), "target_missing"),
        ({"ticker": "GLD", "action": "rebalance", "pct": 10}, "target_missing"),
        *((rebalance("GLD", it), "target_out_of_range") for it in (-1, 100.01, 1e-30, "none", False, [0])),
        (sell("GLD", target_fraction=5), "target_out_of_range"),
        (rebalance("SPY", 0.00001), "order_too_small"),
        (rebalance("SPY", 0.15, reason="Put 15% of the portfolio in SPY"), "unit_ambiguous"),
        (rebalance("SPY", 10, stop_loss=480), "not_representable"),
        (rebalance("NOPE", 10), "unknown_ticker"),
        (rebalance("SPY", 70), "insufficient_cash"),
    ],
)
def test_a_bad_target_is_named_and_its_sibling_survives(action, code):
    decision = Core().submit(action, buy("QQQ", quantity=1))
    assert (outcomes(decision), trades(decision)) == ([code, "admitted"], ["buy 1 QQQ"])


def test_sells_pay_for_buys_in_whatever_order_they_are_listed():
    core = Core()
    decision = core.submit(rebalance("QQQ", 20), rebalance("SPY", 60), rebalance("GLD", 0), sell("TLT", pct=25))
    qqq, spy, gld, _ = (it["order"] for it in decision["verdicts"])
    assert trades(decision) == ["buy 75 QQQ", "buy 180 SPY", "sell 100 GLD", "sell 50 TLT"]
    assert (qqq.get("funded_by"), spy["funded_by"], spy["status"]) == (None, [gld["id"]], "filled")
    assert core.portfolio().cash == 5000


def test_a_buy_waits_for_a_resting_sell_only_if_it_needs_the_cash():
    core = Core()
    core.submit(rebalance("GLD", 0, limit_price=210), rebalance("QQQ", 20), rebalance("SPY", 50))
    assert (working(core), core.portfolio().quantity("QQQ")) == (["sell GLD", "buy SPY"], 75)
    core.quote("GLD", 210)
    assert (working(core), core.portfolio().quantity("SPY")) == ([], 150)


@pytest.mark.parametrize("basis", ["arrival", "running"])
def test_pct_keeps_its_meaning_beside_a_target(basis):
    decision = limited(account=f'cash_basis = "{basis}"').submit(buy("SPY", pct=50), rebalance("GLD", 0))
    assert trades(decision) == ["buy 100 SPY", "sell 100 GLD"]


@pytest.mark.parametrize("costs", ["", "fee_bps = 10\nslippage_bps = 5\nfee_per_order = 1"])
@pytest.mark.parametrize("words", [("rebalance",) * 3, ("buy", "sell", "sell")])
@pytest.mark.parametrize("limits", [(None, None, None), (59_000, 210, 110)])
def test_the_same_batch_sent_twice_trades_once(costs, words, limits):
    core = limited(account=costs)
    core.quote("BTC-USD", 59_990, 60_010)
    targets = zip(("BTC-USD", "GLD", "TLT"), words, (70, 5, 0), limits, strict=True)
    actions = [{"ticker": t, "action": w, "target_pct": pct, "limit_price": at} for t, w, pct, at in targets]
    assert len(trades(core.submit(*actions))) == 3
    again = core.submit(*actions)
    assert (trades(again), [notes(it) for it in again["verdicts"]]) == ([], [["target_met"]] * 3)


def test_a_whole_portfolio_fits_with_its_costs():
    core = limited(account="fee_bps = 10\nslippage_bps = 5")
    assert outcomes(core.submit(rebalance("BTC-USD", 66.666))) == ["admitted"]
    assert 0 <= core.portfolio().cash < 20


def test_two_targets_for_one_ticker_are_no_ladder():
    actions = buy("SPY", target_pct=10, limit_price=490), buy("SPY", target_pct=10, limit_price=480)
    assert outcomes(Core().submit(*actions)) == ["conflicting_actions"] * 2


def test_a_stale_holding_blocks_a_target_and_never_a_full_exit():
    core = limited('max_quote_age = "30s"')
    core.quote("AAPL", 250)
    core.wait(minutes=1)
    assert outcomes(core.submit(rebalance("SPY", 10), rebalance("GLD", 0))) == ["stale_quote", "admitted"]


def test_a_full_exit_sells_what_is_held_and_names_a_working_buy():
    core = Core()
    core.submit(buy("GLD", quantity=10, limit_price=150))
    given = verdict(core, rebalance("GLD", 0))
    assert (given["order"]["quantity"], notes(given)) == ("100", ["buys_working"])


def test_limits_and_halts_see_the_side_that_a_rebalance_comes_to():
    core = limited("max_order_notional = 1000")
    assert outcomes(core.submit(rebalance("GLD", 20), rebalance("TLT", 5))) == ["max_order_notional", "admitted"]
    put(core, "reducing")
    assert outcomes(core.submit(rebalance("TLT", 5.2), rebalance("GLD", 5))) == ["reduce_only", "admitted"]
    put(core, "halted")
    assert outcome(core, rebalance("GLD", 5)) == "halted"


def test_an_approved_rebalance_never_turns_round():
    core = limited("review_above_notional = 5000")
    asked = verdict(core, rebalance("GLD", 18))
    core.quote("GLD", 300)
    assert outcomes(core.answer(asked, "approve")) == ["not_as_shown"]
    assert core.portfolio().quantity("GLD") == 100


def test_the_dialect_target_weights():
    items = [
        ("BUY", "SPY", 0.1),
        ("SELL", "GLD", 0.0),
        ("HOLD", "TLT", 0.0),
        ("SELL", "AAPL", None),
        ("BUY", "QQQ", 10),
    ]
    decisions = [{"action": w, "ticker": t, "target_weight": it, "why_now": "momentum"} for w, t, it in items]
    response = json.dumps({"overall_reasoning": "Rotate.", "decisions": decisions}).encode()
    decision = json.loads(Core().run(decide, Submission("paper", response, dialect="target-weights")).body)
    assert outcomes(decision) == ["admitted"] * 3 + ["size_missing", "target_out_of_range"]
    assert (trades(decision), Decimal(decision["verdicts"][0]["target_pct"])) == (["buy 30 SPY", "sell 100 GLD"], 10)


def test_a_bot_that_ignored_a_field_called_target_pct_still_does():
    core = limited(account='ignore_fields = ["target_pct"]')
    decision = json.loads(core.run(decide, Submission("paper", batch(buy("SPY", quantity=2, target_pct=8)))).body)
    assert trades(decision) == ["buy 2 SPY"]


@pytest.mark.parametrize("costs", ["", "fee_bps = 10\nslippage_bps = 5\nfee_per_order = 1"])
def test_targets_that_add_up_to_everything_fit_after_what_the_sells_lose(costs):
    core = limited(account=costs)
    core.quote("GLD", "199.9", "200.3")
    actions = [rebalance(*it) for it in {"SPY": 60, "QQQ": 33, "GLD": 7, "TLT": 0, "AAPL": 0}.items()]
    decision = core.submit(*actions)
    assert (outcomes(decision), notes(decision["verdicts"][0])) == (["admitted"] * 5, ["target_after_costs"])
    assert 0 <= core.portfolio().cash < 1
    assert trades(core.submit(*actions)) == []


def test_buys_are_never_cut_to_make_up_for_a_sell_that_was_rejected():
    core = limited('restricted = ["GLD"]', account="slippage_bps = 5")
    decision = core.submit(rebalance("SPY", 100), *(rebalance(it, 0) for it in ("GLD", "TLT", "AAPL")))
    assert outcomes(decision) == ["insufficient_cash", "restricted", "admitted", "admitted"]


DUST = """
[instruments]
SPY = { step = "0.0001", price = "100" }
GLD = { step = "0.0001", price = "100" }

[accounts.paper]
cash = "1001"
fee_per_order = "1"
positions = { GLD = { quantity = "%s", avg_price = "100" } }
"""


@pytest.mark.parametrize("target", [0, 0.01])
def test_a_holding_too_small_to_sell_does_not_cost_the_batch_its_buy(target):
    core = Core(DUST % "0.009")
    decision = core.submit(rebalance("SPY", 100 - target), rebalance("GLD", target))
    assert notes(decision["verdicts"][0]) == ["target_after_costs"]
    assert core.portfolio().quantity("GLD") == Decimal("0.009")
    assert 0 <= core.portfolio().cash <= Decimal("0.01")  # one step of SPY


def test_a_holding_is_not_dust_because_its_limit_is_tiny():
    decision = Core(DUST % "5").submit(rebalance("SPY", 100), rebalance("GLD", 0, limit_price=0.01))
    assert outcomes(decision) == ["insufficient_cash", "order_too_small"]


def test_a_sell_that_has_not_filled_does_not_meet_min_cash_pct():
    core = limited("min_cash_pct = 60")
    core.submit(rebalance("GLD", 0, limit_price=210), rebalance("SPY", 20))
    assert (working(core), core.portfolio().cash) == (["sell GLD", "buy SPY"], 100_000)
    core.quote("GLD", 210)
    assert (working(core), core.portfolio().cash) == ([], 91_000)


def test_each_buy_waits_only_for_the_sells_that_pay_for_it():
    core = Core()
    sells = rebalance("GLD", 0, limit_price=210), rebalance("TLT", 0, limit_price=101)
    decision = core.submit(*sells, buy("SPY", notional=121_000), buy("QQQ", notional=20_000))
    gld, tlt, spy, qqq = (it["order"] for it in decision["verdicts"])
    assert (spy["funded_by"], qqq["funded_by"]) == ([gld["id"]], [tlt["id"]])
    core.quote("TLT", 101)
    core.quote("GLD", 210)
    assert (working(core), core.portfolio().cash) == ([], 200)


def test_a_position_that_its_siblings_costs_would_push_off_target_is_not_sold_the_second_time():
    core = limited(account="slippage_bps = 30")
    actions = rebalance("GLD", "13.22"), rebalance("SPY", 60), rebalance("TLT", 0)
    assert trades(core.submit(actions[0])) == []
    assert (len(trades(core.submit(*actions))), trades(core.submit(*actions))) == (3, [])
