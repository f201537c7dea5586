"""A fraction where a percentage belongs, and fields that `ignore_fields` must not hide."""

import json

import pytest

import ordergate
from contracts.actions import ContractRules
from contracts.loop import Restraint
from gateway.llm.task import by_contract


def verdict(dialect=None, ignore_fields=(), **fields):
    action = {"ticker": "SPY", "action": "buy", "pct": 10} | fields
    (only,) = ordergate.check(json.dumps([action]), dialect=dialect, ignore_fields=ignore_fields).verdicts
    return only


@pytest.mark.parametrize(
    ("pct", "commentary"),
    [
        (0.15, {"reason": "Put 15% of cash into SPY."}),
        ("0.15", {"rationale": "A 15 percent allocation"}),
        (0.15, {"reasoning": ["RSI is low", "going with 15 %"]}),
        (0.125, {"note": "12,5% vom Kapital"}),
        (0.2, {"reason": "买入20％仓位"}),
        (0.25, {"reason": "Up 25% since May, so take 25% off the table."}),
        (0.5, {"reason": "Sell half of the position."}),
        (0.1, {"reason": "Ten percent of cash"}),
        (0.25, {"reason": "A quarter of the cash"}),
        (1, {"reason": "Exit 100% of it."}),
        (1.0, {"reason": "Close the entire position."}),
    ],
)
def test_a_fraction_whose_reason_gives_the_percentage_is_rejected_and_not_converted(pct, commentary):
    rejected = verdict(pct=pct, **commentary)
    assert (rejected.status, rejected.code, rejected.pct) == ("rejected", "unit_ambiguous", None)


@pytest.mark.parametrize(
    ("pct", "commentary"),
    [
        (0.15, {}),
        (0.15, {"reason": "A starter of 0.15% of cash, on the way to 15%."}),
        ("0.15%", {"reason": "The target is 15% of the portfolio."}),
        (0.15, {"reason": "SPY is up 15% this year, and rose 15% the year before."}),
        (0.15, {"reason": "I see 15% upside, with a stop at 15%."}),
        (0.15, {"reason": "Margins are 115%, or 2.15%."}),
        (0.5, {"reason": "It holds the 50% retracement.", "confidence": "50%"}),
        (0.5, {"reason": "Put half a percent in."}),
        (0.05, {"reason": "Up five percent, with a twenty five percent margin."}),
        (15, {"reason": "Put 15% of cash into SPY."}),
    ],
)
def test_an_honest_small_pct_passes(pct, commentary):
    assert str(verdict(pct=pct, **commentary).pct) == str(pct).removesuffix("%")


@pytest.mark.parametrize(
    ("pcts", "reasoning", "codes"),
    [
        ({"SPY": 0.15}, "Put 15% of cash to work.", ["unit_ambiguous"]),
        ({"SPY": 0.15, "QQQ": 0.2}, "Put 15% in SPY and 20% in QQQ.", ["unit_ambiguous", "unit_ambiguous"]),
        ({"SPY": 0.15, "QQQ": 15}, "A token buy of SPY, and 15% in QQQ.", [None, None]),
        ({"SPY": 0.15, "QQQ": 5}, "Put 15% in SPYG later.", [None, None]),
        ({"SPY": "0.15%"}, "Put 15% of cash to work.", [None]),
        ({"SPY": 0.15}, "SPY is up 15% this year.", [None]),
    ],
)
def test_the_reasoning_of_the_batch_speaks_for_the_orders_that_it_names(pcts, reasoning, codes):
    actions = [{"ticker": ticker, "action": "buy", "pct": pct} for ticker, pct in pcts.items()]
    decision = ordergate.check(json.dumps({"actions": actions, "reasoning": reasoning}))
    assert [it.code for it in decision.verdicts] == codes


@pytest.mark.parametrize(
    "change",
    [
        *({"leverage": 20}, {"Leverage-Ratio": 5}, {"side": "short"}, {"stop_loss": 480}, {"limit_price": 480}),
        *({"condition": "a dip"}, {"dry_run": True}, {"requires_confirmation": True}, {"approved": False}),
    ],
    ids=json.dumps,
)
@pytest.mark.parametrize("ignoring", [False, True])
def test_no_entry_of_ignore_fields_hides_a_change_and_none_is_recommended(change, ignoring):
    (key,) = change
    ignored = ["extra", key, f"extra.{key}", f"instrument.{key}", "instrument.terms"] if ignoring else []
    for dialect, fields in (
        (None, {"extra": change}),
        (None, {"extra": {"parts": [{"deep": change}]}}),
        ("valuecell", {"ticker": None, "instrument": {"symbol": "SPY"} | change}),
        ("valuecell", {"ticker": None, "instrument": {"symbol": "SPY", "terms": change}}),
    ):
        rejected = verdict(dialect, ignored, **fields)
        assert rejected.code == "not_representable", fields
        assert "ignore_fields" not in rejected.reason


@pytest.mark.parametrize("fields", [{"risk_check": {"status": "rejected"}}, {"vetoed": True}, {"timing": "after CPI"}])
def test_ignore_fields_hides_no_veto_or_condition_in_an_action(fields):
    assert verdict(ignore_fields=list(fields), **fields).code == "not_representable"


@pytest.mark.parametrize(
    ("size", "code"),
    [
        ({"pct": 0.15, "target_pct": None}, "unit_ambiguous"),
        ({"targetPct": 0.15}, "unit_ambiguous"),
        ({"percent": 0.15}, "unit_ambiguous"),
        ({"percent": "0.15%"}, None),
    ],
)
def test_the_reasoning_of_the_batch_speaks_for_a_size_however_it_is_spelled(size, code):
    body = {"actions": [{"ticker": "SPY", "action": "buy"} | size], "reasoning": "Put 15% into SPY."}
    assert ordergate.check(json.dumps(body), supports=["targets"]).verdicts[0].code == code


def test_ignore_fields_still_silences_what_changes_nothing():
    extra = {"sector": "Index", "leverage": 1, "status": "pending", "signals": [{"symbol": "QQQ", "rsi": 28}]}
    assert verdict(ignore_fields=["extra", "timing"], extra=extra, timing="good").status == "admitted"
    assert verdict("valuecell", ticker=None, instrument={"symbol": "SPY", "leverage": 1}).status == "admitted"


def test_withdrawing_a_sibling_does_not_let_a_fraction_through():
    actions = [{"ticker": "SPY", "action": "buy", "pct": 0.15}, {"ticker": "GLD", "action": "sell", "pct": 0}]
    response = json.dumps({"actions": actions, "reasoning": "Put 15% into SPY"}).encode()
    candidate = by_contract(ContractRules()).check(response, Restraint(withdrawn=frozenset({1})))
    assert [it.code for it in candidate.decision.verdicts] == ["unit_ambiguous", "withdrawn"]
