"""The bot gets back the shape that its model wrote, holding only what passed."""

import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from contracts.actions import ContractRules
from gateway.llm.chat_message import rebuild
from gateway.llm.chat_shapes import Passed
from gateway.parsing.contract import check
from gateway.parsing.reader import read
from tests.harness import buy, sell

RULES = ContractRules(aliases={"BTCUSD": "BTC-USD"}, order_tools=frozenset({"trade"}))
GOOD, BAD, HOLD = buy("SPY", pct=15), sell("GLD", pct=0), {"ticker": "TLT", "action": "hold"}


def text(value):
    return value if value is None or isinstance(value, str) else json.dumps(value)


def message(content=None, *tools):
    calls = [
        {"id": f"call_{place}", "type": "function", "function": {"name": name, "arguments": text(arguments)}}
        for place, (name, arguments) in enumerate(tools)
    ]
    return {"role": "assistant", "content": text(content), "tool_calls": calls or None}


def admitted(written):
    return [verdict for verdict in check(json.dumps(written), RULES).verdicts if verdict.status == "admitted"]


def rebuilt(written, required=()):
    items = read(json.dumps(written), RULES).items
    passed = {verdict.index: Passed(items[verdict.index], verdict) for verdict in admitted(written)}
    return rebuild(written, passed, RULES, frozenset(required))


def calls_in(written):
    return [(it["id"], it["function"]["name"], json.loads(it["function"]["arguments"])) for it in written["tool_calls"]]


MAP = {"spy": {"action": "BUY", "pct": "15%"}, "GLD": {"action": "sell", "pct": 0}}
MAPPED = {"SPY": {"action": "buy", "pct": 15}}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"reasoning": "why", "actions": [BAD, GOOD], "n": 2}, {"reasoning": "why", "actions": [GOOD], "n": 2}),
        ({"Actions": [GOOD, BAD]}, {"Actions": [GOOD]}),
        ([GOOD, BAD, HOLD], [GOOD, HOLD]),
        (GOOD, GOOD),
        ({"actions": GOOD}, {"actions": GOOD}),
        (MAP | {"reasoning": "why"}, MAPPED | {"reasoning": "why"}),
        ({"Actions": MAP}, {"Actions": MAPPED}),
        ({"actions": text([GOOD, BAD]), "reasoning": "why"}, {"actions": [GOOD], "reasoning": "why"}),
        ({"actions": MAP}, {"actions": MAPPED}),
        ({"SPY": GOOD, "GLD": BAD}, {"SPY": GOOD}),
        ({"actions": []}, {"actions": []}),
        ({"orders": [GOOD, BAD], "n": 2}, {"orders": [GOOD], "n": 2}),
        (
            [{"symbol": "spy", "side": "BUY", "shares": "10 shares", "type": "MKT", "current_price": 500}],
            [
                {"symbol": "SPY", "side": "buy", "action": "buy", "shares": 10, "quantity": 10}
                | {"type": "market", "order_type": "market", "current_price": 500}
            ],
        ),
        ([sell("GLD", quantity="all")], [sell("GLD", pct=100)]),
        ({"actions": [GOOD], "ideas": [{"symbol": "TLT", "side": "sell", "qty": 1}]}, {"actions": [GOOD], "ideas": []}),
        ({"decision": GOOD}, {"decision": GOOD}),
        ({"result": {"trades": [GOOD, BAD], "n": 2}}, {"result": {"trades": [GOOD], "n": 2}}),
        (f"```yaml\nactions:\n- {text(GOOD)}\n- {text(BAD)}\n```", {"actions": [GOOD]}),
        ("```yaml\nSPY:\n  action: buy\n  pct: 15%\n```", MAPPED),
        ("[]", []),
        (f"<think>{text([sell('TLT', pct=100)])}</think>Here:\n```json\n{text([GOOD, BAD])}\n```\nGood luck!", [GOOD]),
        ("{actions: [{'ticker': 'SPY', action: 'buy', pct: 15, confidence: NaN,},]}", {"actions": [GOOD]}),
        (
            [{"Symbol": "btcusd", "Action": "Buy", "notional": "$2,500.50", "limitPrice": "12,5", "why": "dip"}],
            [{"Symbol": "BTC-USD", "Action": "buy", "notional": 2500.5, "limitPrice": 12.5, "why": "dip"}],
        ),
        (
            [GOOD | {"quantity": 0, "notional": None, "order_type": "MKT", "limit_price": 0, "time_in_force": "GTC"}],
            [GOOD | {"notional": None, "order_type": "market", "time_in_force": "gtc"}],
        ),
        ([HOLD | {"pct": 0, "quantity": 10}], [HOLD | {"pct": 0}]),
        ({"actions": [GOOD], "ideas": [sell("TLT", pct=100), "wait"]}, {"actions": [GOOD], "ideas": ["wait"]}),
        ({"actions": [GOOD, BAD], "final_actions": [GOOD, BAD]}, {"actions": [GOOD], "final_actions": []}),
        ({"actions": [GOOD], "earlier": text([BAD]), "reasoning": "why"}, {"actions": [GOOD], "reasoning": "why"}),
    ],
)
def test_content_keeps_its_shape(content, expected):
    assert json.loads(rebuilt(message(content))["content"]) == expected


def test_a_run_of_objects_comes_back_one_to_a_line():
    content = rebuilt(message(f"{text(GOOD)}\n{text(BAD)}\n{text(HOLD)}"))["content"]
    assert list(map(json.loads, content.splitlines())) == [GOOD, HOLD]


def test_numbers_keep_every_digit():
    content = '{"ticker": "SPY", "action": "buy", "quantity": "123456789.123456789123456789", "confidence": 0.10}'
    assert rebuilt(message(content))["content"] == (
        '{"ticker":"SPY","action":"buy","quantity":123456789.123456789123456789,"confidence":0.10}'
    )


def test_filler_stays_where_the_bots_own_schema_requires_it():
    action = GOOD | {"quantity": 0}
    assert json.loads(rebuilt(message(action), required=["quantity"])["content"]) == action


@pytest.mark.parametrize("shares", [10, "all"])
def test_a_synonym_stands_alone_where_the_bots_own_schema_requires_it(shares):
    action = sell("GLD", shares=shares)
    assert json.loads(rebuilt(message(action), required=["shares"])["content"]) == action


def test_calls_of_one_action_each_keep_their_ids_and_other_calls_stay():
    result = rebuilt(message("On it.", ("trade", BAD), ("get_news", {"q": "SPY"}), ("trade", GOOD | {"pct": "15"})))
    assert calls_in(result) == [("call_1", "get_news", {"q": "SPY"}), ("call_2", "trade", GOOD)]
    assert result["content"] is None


def test_a_decision_that_is_repeated_reaches_the_bot_once():
    plan = {"actions": [GOOD, BAD]}
    result = rebuilt(message(plan, ("submit_actions", plan), ("submit_actions", plan)))
    assert (result["content"], calls_in(result)) == (None, [("call_0", "submit_actions", {"actions": [GOOD]})])


def test_a_legacy_function_call_stays_one():
    result = rebuilt({"role": "assistant", "function_call": {"name": "trade", "arguments": text([GOOD, BAD])}})
    assert json.loads(result["function_call"]["arguments"]) == [GOOD]


def test_a_map_that_cannot_hold_both_actions_is_refused():
    both = {"BTCUSD": {"action": "buy", "pct": 5}, "BTC-USD": {"action": "hold"}}
    assert rebuilt(message(both)).code == "not_representable"


SIZES = st.sampled_from([0, 15, "15%", "12,5", 100, 250, "ten", 1e-7, "1e1", "", None, "$1,000.50"])
COMMENTARY = st.text(max_size=20) | st.sampled_from([0.5, [GOOD], {"earlier": BAD}, text([BAD]), "</think>", "\ud800"])
FIELDS = st.fixed_dictionaries(
    {"action": st.sampled_from(["buy", "SELL", "hold", "short"]), "pct": SIZES},
    optional={
        "quantity": st.sampled_from([0, "", None, 3]),
        "limitPrice": SIZES,
        "order_type": st.sampled_from(["market", "LMT", ""]),
        "reason": COMMENTARY,
        "leverage": st.sampled_from([1, 3]),
    },
)
LAYOUTS = [
    lambda actions, why: message({"reasoning": why, "actions": actions}),
    lambda actions, why: message(f"<think>{text([BAD])}</think>Sure:\n```json\n{text(actions)}\n```"),
    lambda actions, why: message("\n".join(map(text, actions))),
    lambda actions, why: message({it["symbol"]: {k: v for k, v in it.items() if k != "symbol"} for it in actions}),
    lambda actions, why: message("Done.", ("submit_actions", {"actions": actions, "notes": why})),
    lambda actions, why: message(None, *(("trade", action) for action in actions), ("get_news", {})),
]


def terms(verdicts):
    return [(it.ticker, it.action, it.pct, it.quantity, it.notional, it.limit_price) for it in verdicts]


@given(
    st.dictionaries(st.sampled_from(["$spy", "GLD", "btcusd", "MC.PA"]), FIELDS), COMMENTARY, st.sampled_from(LAYOUTS)
)
def test_checking_the_result_admits_all_of_it_and_gives_the_same_actions(by_ticker, why, layout):
    actions = [{"symbol": "QQQ", "action": "Buy", "pct": "5"}, *({"symbol": k} | v for k, v in by_ticker.items())]
    written = layout(actions, why)
    result = rebuilt(written)
    again = check(json.dumps(result), RULES)
    assert again.status == "admitted"
    assert terms(again.verdicts) == terms(admitted(written))
    assert terms(again.verdicts)[0] == ("QQQ", "buy", Decimal(5), None, None, None)
    assert not {note.code for it in again.verdicts for note in it.notes} & {"value_repaired", "alias_applied"}
    for line in (result["content"] or "").split("\n") if result["content"] else ():
        json.loads(line)
