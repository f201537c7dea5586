import json
import re
from pathlib import Path

import pytest

import ordergate
from contracts.codes import CODES
from contracts.feedback import MOST_LISTED
from tests.harness import CONFIG, Core, batch, buy, outcomes, sell


def test_feedback_names_each_rejection_with_its_fix_and_no_other_action():
    feedback = ordergate.check(batch(buy("SPY", pct=15), sell("GLD", pct=0), {"action": "buy", "pct": 5})).feedback
    assert f"Action 1 (GLD): pct 0 outside (0, 100] on sell. {CODES['pct_out_of_range'].fix}" in feedback
    assert "Action 2 (no ticker): the action has no ticker." in feedback
    assert "SPY" not in feedback
    assert "must not be sent again" in feedback
    assert "withdraw" in feedback


def test_feedback_says_nothing_of_limits_or_questions():
    core = Core(CONFIG + '[limits]\nmax_order_notional = "1000"')
    others = buy("QQQ", pct=50), buy("SAN", pct=1), buy("TLT", pct=1, leverage=3)
    decision = core.submit(sell("GLD", pct=0), *others)
    assert outcomes(decision)[1:] == ["max_order_notional", "ambiguous_ticker", "not_representable"]
    assert decision["feedback"] == ordergate.check(batch(sell("GLD", pct=0))).feedback
    assert "feedback" not in core.submit(*others)


def test_an_atomic_batch_is_asked_for_whole_since_none_of_it_stands():
    feedback = Core().submit(buy("SPY", pct=5), sell("GLD", pct=0), atomic=True)["feedback"]
    assert "none of it was carried out" in feedback
    assert "must not be sent again" not in feedback


@pytest.mark.parametrize("action", [sell("GLD"), sell("GLD", pct="half"), sell("gold bars", pct=5)])
def test_feedback_offers_no_size_or_ticker_to_copy(action):
    assert not re.search(r"[1-9]|SPY", ordergate.check(batch(action)).feedback)


@pytest.mark.parametrize("text", ["", "Buy some SPY.", '{"actions": [{"ticker": "SPY"'])
def test_a_refusal_asks_for_the_whole_decision(text):
    decision = ordergate.check(text)
    assert decision.reason in decision.feedback
    assert "whole decision again" in decision.feedback


@pytest.mark.parametrize("text", [batch(buy("SPY", pct=5)), json.dumps({"actions": [], "execute": False})])
def test_nothing_to_correct_means_no_feedback(text):
    assert ordergate.check(text).feedback is None


def test_feedback_is_bounded():
    feedback = ordergate.check(batch(*[buy("SPY", pct="x\n" * 200)] * 1000)).feedback
    assert feedback.count("\n") == MOST_LISTED + 2
    assert f"{1000 - MOST_LISTED} more" in feedback
    assert len(feedback) < 10_000


def test_the_manual_shows_the_real_message():
    page = (Path(__file__).parents[2] / "docs/contract.md").read_text()
    assert ordergate.check(batch(buy("SPY", pct=15), sell("GLD", pct=0))).feedback in page
