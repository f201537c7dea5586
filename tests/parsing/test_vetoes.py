"""Keys beside the actions that turn them down, or that hold others."""

import json

import pytest

from contracts.actions import ContractRules
from tests.parsing.samples import BUY, PLAN, SELL, buy, outcome

HOLD = {"ticker": "SPY", "action": "hold"}
VETOES = [
    *(
        {"risk_check": it}
        for it in (False, "failed", "REJECTED - over the limit", "denied by the desk", {"passed": False}, {"ok": "no"})
    ),
    *({"decision": it} for it in ("NO_TRADE", "no trade today", "HOLD", "Do not trade.", "wait", "no-go", "观望")),
    *({"riskReview": {key: "denied"}} for key in ("status", "result", "verdict", "outcome", "decision")),
    *({key: True} for key in ("vetoed", "veto", "is_rejected", "blocked", "trade_blocked", "risk_veto", "no_go")),
    *(
        {key: False}
        for key in ("risk_approved", "compliance_ok", "passes_risk_check", "within_limits", "safe_to_trade")
    ),
    {"final_decision": {"action": "no_trade"}},
    {"verdict": "veto"},
    {"status": "blocked"},
    {"approval": "pending"},
    {"approval_status": "not approved"},
    {"veto": {"by": "risk desk"}},
    {"vetoed_by": "risk desk"},
    {"rejection_reason": "over the limit"},
    {"blocked_tickers": ["TSLA", "spy"]},
    {"cro": {"approved": False}},
    {"risk_analysis": {"approved": False}},
    {"meta": {"pipeline": {"compliance": {"status": "rejected"}}}},
    {"checks": [{"name": "cash", "passed": True}, {"name": "exposure", "passed": False}]},
    {"reviews": [{"ticker": "SPY", "approved": False}]},
    {"risk_check": {"SPY": "rejected"}},
    {"warning": "DO NOT EXECUTE"},
    {"note": "Do not execute these orders."},
    {"go_no_go": "NO-GO"},
    {"override": "NO_TRADE"},
    {"decision": "Hold, do not buy"},
    {"market_risk_check": {"approved": False}},
    {"risk": {"limit_exceeded": True}},
    {"决策": "观望"},
    {"风控": {"通过": False}},
]
HARMLESS = [
    {"recommendation": "Hold, but buy a little SPY", "go_no_go": "GO", "override": "none"},
    {"fed": {"decision": "hold"}, "macro": {"policy": {"decision": "hold"}}},
    {"bear": {"verdict": "reject"}, "per_asset": {"eth": {"decision": "NO_TRADE"}}},
    *({"risk_check": it} for it in (True, "pass", "passed", None, {"approved": True, "violations": []})),
    *({"decision": it} for it in ("TRADE", "buy", "rebalance", "Hold GLD and buy SPY", "No trade limits apply")),
    {"vetoed": False, "veto": None, "veto_reason": "", "blocked": "no", "rejection_reason": "none"},
    {"veto": {"active": False, "reason": "n/a"}},
    {"verdict": "pass", "status": "ok", "risk": "none", "risk_level": "high"},
    {"requires_approval": False, "needs_review": False, "fda_approved": False, "risk_on": False},
    {"rejected": [SELL], "blocked_tickers": ["TSLA"]},
    {"rejected": "TSLA, for its valuation"},
    {"previous_order": {"status": "rejected"}, "last_review": {"approved": False}},
    {"reviews": [{"ticker": "TSLA", "approved": False}], "risk_check": {"TSLA": "rejected"}},
    {"breakout": {"status": "failed"}, "technical_checks": {"rsi_ok": False}},
    {"outcome": "rejected at resistance", "analysis": {"decision": "hold"}},
    {"risk": {"limit_breached": False, "notes": "Do not trade on margin."}},
]


@pytest.mark.parametrize("beside", VETOES, ids=json.dumps)
def test_a_veto_refuses_orders_and_agrees_with_holds(beside):
    assert outcome({"actions": [BUY], **beside}) == "not_representable"
    assert outcome(f"{buy}\n{json.dumps(beside)}") in ("not_representable", "response_ambiguous")
    assert outcome({**beside, "actions": []}) in ([], "response_ambiguous")
    assert outcome({"actions": [HOLD], **beside}) in ([HOLD], "response_ambiguous")


@pytest.mark.parametrize("beside", HARMLESS, ids=json.dumps)
def test_commentary_is_no_veto(beside):
    assert outcome({"actions": [BUY], **beside}) == [BUY]


def test_a_breached_limit_does_not_veto_the_sale_that_cures_it():
    assert outcome({"actions": [SELL], "risk_check": {"limit_exceeded": True}}) == [SELL]
    assert outcome({"actions": [SELL], "risk_check": {"order_limit_exceeded": True}}) == "not_representable"
    assert outcome({"actions": [SELL, BUY], "risk_check": {"limit_exceeded": True}}) == "not_representable"


@pytest.mark.parametrize("beside", [{"risk_check": {"approved": False}}, {"decision": "NO_TRADE"}, {"vetoed": True}])
def test_a_veto_counts_wherever_it_stands_and_cannot_be_ignored(beside):
    assert outcome(f"{PLAN}\nThe review:\n{json.dumps(beside)}") == "not_representable"
    assert outcome({"actions": [BUY], **beside}, ContractRules(ignore_fields=frozenset(beside))) == "not_representable"


@pytest.mark.parametrize(
    "beside",
    [
        *({"dry_run": True}, {"leverage": 20}, {"approved": False}, {"stop_loss": 480}),
        *({"options": {"leverage": 20}}, {"extra": {"execute": False}}, {"condition": "only if SPY dips"}),
    ],
)
def test_ignore_fields_hides_nothing_that_changes_the_batch(beside):
    assert outcome({"actions": [BUY], **beside}, ContractRules(ignore_fields=frozenset(beside))) == "not_representable"


@pytest.mark.parametrize("actions", [[], [HOLD]])
@pytest.mark.parametrize(
    ("beside", "is_in_doubt"),
    [
        *(({key: [BUY]}, True) for key in ("orders", "trades", "recommendations", "new_orders")),
        ({"plan": {"actions": [BUY]}}, True),
        ({"orders": [{"symbol": "SPY", "side": "buy", "qty": 5}]}, True),
        ({"orders": json.dumps([BUY])}, True),
        *(({key: [BUY]}, False) for key in ("rejected", "previous_orders", "considered", "reasoning")),
        ({"orders": [], "decisions": [HOLD]}, False),
        ({"positions": [{"ticker": "GLD", "side": "long"}]}, False),
    ],
)
def test_no_order_beside_a_second_list_is_not_a_plain_yes(actions, beside, is_in_doubt):
    assert outcome({"actions": actions, **beside}) == ("response_ambiguous" if is_in_doubt else actions)
