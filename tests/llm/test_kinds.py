"""The newer kinds of action in the repair loop, and as the chat routes write them back."""

import json

import pytest

import ordergate
from contracts.action_table import ALL_KINDS
from contracts.actions import ContractRules
from contracts.loop import UNRESTRAINED
from gateway.llm.repairs import merge
from gateway.llm.task import by_contract, rejecting_repaired_exits
from tests.harness import CONFIG, Core, Gateway, batch, buy, sell
from tests.llm.scripted import PASS, calls, proposes, says
from tests.llm.test_loop import JUDGE, checker, codes, run

ALL = "supports=targets,exits,cancel"
ASKING = {"messages": [{"role": "user", "content": "Trade."}]}
CHATS = ["/v1/chat/completions", "/v1/accounts/paper/chat/completions"]
CANCEL, STOP = {"ticker": "SPY", "action": "cancel"}, {"ticker": "GLD", "action": "set_exits", "stop_loss": 190}
REPRICED = buy("SPY", quantity=1, limit_price=495)
WEIGHT = {"ticker": "SPY", "action": "buy", "target_weight": 0.125}


def to(ticker, target):
    return {"ticker": ticker, "action": "rebalance", "target_pct": target}


def nofx(word, **fields):
    return {"symbol": "GLD", "action": word, **fields}


@pytest.fixture(scope="module")
def gateway(model, tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("kinds"), CONFIG + model.config()) as gateway:
        gateway.resting = gateway.submit(buy("SPY", quantity=1, limit_price=490))["verdicts"][0]["order"]["id"]
        yield gateway


def content(gateway, path, query):
    response = gateway.call("POST", f"{path}?{query}", ASKING)
    assert response.status == 200, response.body
    return json.loads(response.body["choices"][0]["message"]["content"])


@pytest.mark.parametrize("path", CHATS)
@pytest.mark.parametrize(
    ("query", "written", "expected"),
    [
        (ALL, [to("SPY", "12%"), sell("GLD", target_pct=0)], [to("SPY", 12), sell("GLD", target_pct=0)]),
        (ALL, [buy("SPY", target_fraction=0.07, quantity=0)], [buy("SPY", target_pct=7)]),
        (ALL, [STOP | {"trailing_stop": "5 %"}], [STOP | {"trailing_stop": "5%"}]),
        (ALL, [CANCEL | {"action": "Cancel_Order", "quantity": 0}, REPRICED], [CANCEL, REPRICED]),
        ("supports=exits", [to("SPY", 5), STOP, CANCEL, REPRICED], [STOP]),
        ("dialect=target-weights", [WEIGHT], [WEIGHT]),
        ("dialect=target-weights", [WEIGHT | {"target_weight": "12.5%"}], [WEIGHT]),
        ("dialect=target-weights", [buy("SPY", target_pct=12.5)], [WEIGHT]),
        ("dialect=target-weights", [sell("GLD", target_weight=0), STOP], [sell("GLD", target_weight=0)]),
        ("dialect=target-weights", [WEIGHT | {"action": "hold"}], [WEIGHT | {"action": "hold"}]),
        ("dialect=ai-hedge-fund&supports=targets", [to("SPY", 12)], [to("SPY", 12)]),
        (
            "dialect=nofx&supports=exits",
            [nofx("partial_close", close_percentage="25%"), nofx("update_stop_loss", stop_loss=190)],
            [nofx("partial_close", close_percentage=25), nofx("update_stop_loss", new_stop_loss=190)],
        ),
        (
            "dialect=nofx",
            [nofx("partial_close", close_percentage=25), nofx("update_stop_loss", new_stop_loss=190), nofx("wait")],
            [nofx("wait")],
        ),
    ],
)
def test_chat_writes_each_kind_as_the_bot_reads_it(gateway, model, path, query, written, expected):
    model.script(says(written))
    assert content(gateway, path, query) == expected


@pytest.mark.parametrize("path", CHATS)
def test_a_cancel_keeps_its_order_id_in_a_call(gateway, model, path):
    model.script(calls(("submit_actions", {"actions": [CANCEL | {"order_id": f" {gateway.resting}"}]})))
    (call,) = gateway.call("POST", f"{path}?{ALL}", ASKING).body["choices"][0]["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"actions": [CANCEL | {"order_id": gateway.resting}]}


def test_a_buy_is_written_with_the_levels_that_the_account_gave_it(gateway, model):
    model.script(says([buy("GLD", pct=1), STOP]))
    assert content(gateway, CHATS[1], ALL) == [buy("GLD", pct=1, stop_loss=190), STOP]


@pytest.mark.parametrize(
    ("first", "repair", "expected"),
    [
        (nofx("partial_close", close_percentage=0), sell("GLD", pct=25), nofx("partial_close", close_percentage=25)),
        (
            nofx("update_take_profit"),
            {"ticker": "GLD", "action": "set_exits", "take_profit": 230},
            nofx("update_take_profit", new_take_profit=230),
        ),
    ],
)
def test_a_repair_goes_back_under_the_word_that_has_its_fields(gateway, model, first, repair, expected):
    model.script(says([first]), says([repair]))
    assert content(gateway, CHATS[0], "dialect=nofx&supports=exits") == [expected]


def test_a_proposal_needs_to_name_no_kind(gateway, model):
    model.script(proposes(to("QQQ", 5), STOP))
    assert gateway.call("POST", "/v1/accounts/paper/proposals", ASKING).body["status"] == "admitted"


def repaired(first, repair, check=None):
    check = check or rejecting_repaired_exits(by_contract(ContractRules(supports=ALL_KINDS)))
    asked, answer = (check.check(batch(*it), UNRESTRAINED) for it in (first, repair))
    return codes(merge(asked, answer, check)[0])


BAD_CANCEL, BAD = CANCEL | {"colour": "red"}, sell("TLT", pct=0)


@pytest.mark.parametrize(
    ("first", "repair", "expected"),
    [
        ([to("GLD", -1)], [to("GLD", 5)], ["admitted"]),
        ([to("GLD", -1)], [to("GLD", 0)], ["repaired_full_exit"]),
        ([sell("GLD")], [sell("GLD", target_fraction=0)], ["repaired_full_exit"]),
        ([buy("SPY", pct=0, trailing_stop="5%")], [buy("SPY", pct=5)], ["pct_out_of_range"]),
        ([buy("SPY", pct=5, trailing_stop=5)], [buy("SPY", pct=5, trailing_stop="5%")], ["admitted"]),
        ([buy("SPY", pct=5, trailing_stop="5%", limit_price=0)], [buy("SPY", pct=5)], ["price_invalid"]),
        ([BAD_CANCEL | {"order_id": "a1"}], [CANCEL], ["unknown_field"]),
        ([BAD_CANCEL | {"order_id": "a1"}], [CANCEL | {"order_id": "a1"}], ["admitted"]),
        ([BAD_CANCEL], [sell("SPY", pct=5)], ["unknown_field"]),
        ([{"ticker": "SPY", "order_id": "a1"}], [sell("SPY", pct=5)], ["action_missing"]),
        ([{"action": "replace"}], [buy("SPY", pct=5)], ["ticker_missing"]),
        ([BAD_CANCEL, REPRICED], [CANCEL, REPRICED], ["admitted", "admitted"]),
        ([BAD_CANCEL, REPRICED], [], ["withdrawn", "not_replaced"]),
        ([BAD_CANCEL, buy("SPY", pct=0)], [REPRICED], ["withdrawn", "not_replaced"]),
        # An echo in other words is no stray action, beside which a missing one would not count as withdrawn.
        (
            [CANCEL, STOP, to("QQQ", 5), BAD],
            [CANCEL | {"reason": "old"}, STOP | {"stop_loss": "190"}, to("QQQ", "5%")],
            ["admitted", "admitted", "admitted", "withdrawn"],
        ),
    ],
)
def test_a_repair(first, repair, expected):
    assert repaired(first, repair) == expected


def test_on_an_account_a_repaired_target_of_zero_waits_for_a_person():
    assert repaired([to("GLD", -1)], [to("GLD", 0)], checker(Core())) == ["repaired_full_exit"]


def test_the_judge_sees_each_kind(model):
    core = Core()
    resting = core.submit(buy("SPY", quantity=1, limit_price=490))["verdicts"][0]["order"]["id"]
    run(model.script(proposes(to("TLT", 1), STOP | {"trailing_stop": "9%"}, CANCEL), judge=PASS), JUDGE, core)
    target, levels, cancel = json.loads(model.requests[-1].last_words)["actions"]
    assert (target["target_pct"], target["side"], target["order"]["quantity"]) == ("1", "sell", "185")
    assert (levels["trailing_stop"], cancel["cancels"]) == ("9%", [resting])


@pytest.mark.parametrize("supports", [[], ["cancel"]])
@pytest.mark.parametrize("word", ["CANCEL_ALL", "order_cancel", "revoke", "delete order", "replace", "撤单", "scrap"])
def test_no_feedback_asks_for_a_trade_in_place_of_a_cancel(word, supports):
    decision = ordergate.check(batch(CANCEL | {"action": word}, REPRICED), supports=supports)
    if word == "scrap":
        assert "If you meant anything else, withdraw the action." in decision.feedback
    else:
        assert decision.feedback is None
        assert [it.status for it in decision.verdicts] in (["admitted"] * 2, ["rejected"] * 2)
