"""Each dialect through a real server, with a scripted provider behind it."""

import json
from decimal import Decimal

import pytest

from tests.harness import DECISIONS, Gateway, eventually, outcomes
from tests.llm.scripted import calls, says
from tests.parsing.dialect_samples import CONFIG, NOFX, RESPONSES, SHORT, TEXTS, VALUECELL

ASKING = {"messages": [{"role": "user", "content": "Trade."}]}
CHATS = ["/v1/chat/completions", "/v1/accounts/paper/chat/completions"]
PROPOSALS = "/v1/accounts/paper/proposals"


@pytest.fixture(scope="module")
def gateway(model, tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("dialects"), CONFIG + model.config()) as gateway:
        yield gateway


def message(gateway, dialect, path=CHATS[0]):
    response = gateway.call("POST", f"{path}?dialect={dialect}", ASKING)
    assert response.status == 200, response.body
    return response.body["choices"][0]["message"]


def untagged(text):
    return json.loads(text.removeprefix("<decision>").removesuffix("</decision>"))


@pytest.mark.parametrize(
    ("name", "quantity", "stated"),
    [
        ("ai-hedge-fund", "12", {"ticker": "SPY", "action": "buy", "quantity": "12"}),
        (
            "nofx",
            "0.125",
            {"ticker": "ETHUSDT", "action": "open_long", "notional": "400", "stop_loss": "2900", "take_profit": "3400"},
        ),
        ("ai-trader", "8", {"ticker": "MSFT", "action": "buy", "quantity": "8"}),
        ("valuecell", "3.5", {"ticker": "SOL/USDT", "action": "open_long", "quantity": "3.5"}),
        ("trade-decisions", "0.0937", {"ticker": "ETH", "action": "buy", "notional": "300", "take_profit": "3400"}),
        ("desk", "2", {"ticker": "SPY", "action": "accumulate", "notional": "1000", "stop_loss": "8%"}),
    ],
)
def test_it_trades_and_each_value_is_traced_to_the_response(gateway, name, quantity, stated):
    assert gateway.call("POST", f"/v1/check?dialect={name}", RESPONSES[name]).body["status"] == "admitted"
    unchosen = gateway.call("POST", f"{DECISIONS}?dry_run=true", RESPONSES[name]).body
    # A map of the contract's own actions under `decisions` needs no dialect.
    assert (unchosen["status"] == "admitted") == (name == "ai-hedge-fund")
    assert (f"?dialect={name}" in json.dumps(unchosen)) == (name != "ai-hedge-fund")
    decision = gateway.call("POST", f"{DECISIONS}?dialect={name}", RESPONSES[name]).body
    record = gateway.get(f"/v1/decisions/{decision['id']}")
    (verdict,) = record["verdicts"]
    assert (record["dialect"], verdict["action"], verdict["order"]["status"]) == (name, "buy", "filled")
    assert Decimal(verdict["order"]["quantity"]) == Decimal(quantity)
    spans = {it["name"]: it["span"] for it in verdict["fields"] if it["provenance"] == "stated"}
    assert {name: record["raw"][slice(*span)].strip('\\"') for name, span in spans.items()} == stated


def test_an_account_has_its_own_and_a_word_can_be_a_full_exit(gateway):
    decision = gateway.call("POST", "/v1/accounts/nofx/decisions", [{"symbol": "SPY", "action": "close_long"}]).body
    assert decision["verdicts"][0]["order"]["quantity"] == "7"
    fields = gateway.get(f"/v1/decisions/{decision['id']}")["verdicts"][0]["fields"]
    assert {"name": "pct", "value": "100", "provenance": "derived"} in fields
    other = gateway.call("POST", "/v1/accounts/nofx/decisions?dialect=valuecell", TEXTS["valuecell"])
    assert outcomes(other.body) == ["admitted"]


@pytest.mark.parametrize("path", ["/v1/check", DECISIONS, PROPOSALS, *CHATS])
def test_an_unknown_name_lists_the_known_ones_and_calls_no_model(gateway, model, path):
    model.script(says("unused"))
    response = gateway.call("POST", f"{path}?dialect=nope", ASKING)
    assert (response.status, model.requests) == (400, [])
    assert ", ".join(sorted(RESPONSES)) in json.dumps(response.body)


@pytest.mark.parametrize(("path", "body"), [(DECISIONS, TEXTS["nofx"]), (PROPOSALS, ASKING)])
def test_a_key_covers_the_dialect(gateway, model, path, body):
    model.script(says(TEXTS["nofx"]))
    first, again, *others = (
        gateway.call("POST", path + query, body, {"Idempotency-Key": path})
        for query in ("?dialect=nofx", "?dialect=nofx", "?dialect=valuecell", "")
    )
    assert (outcomes(first.body), again.body) == (["admitted"], first.body)
    assert [it.status for it in others] == [409, 409]


@pytest.mark.parametrize("path", CHATS)
@pytest.mark.parametrize("name", TEXTS)
def test_chat_answers_as_the_model_did(gateway, model, path, name):
    model.script(says(TEXTS[name]))
    content = message(gateway, name, path)["content"]
    assert (untagged(content), content[0]) == (untagged(TEXTS[name]), TEXTS[name][0])


def test_chat_keeps_a_holds_zero_and_leaves_out_a_short(gateway, model):
    hold = {"SPY": {"action": "hold", "quantity": 0}}
    model.script(says({"decisions": hold | {"MSFT": {"action": "short", "quantity": 4}}}))
    assert json.loads(message(gateway, "ai-hedge-fund")["content"]) == {"decisions": hold}


def test_chat_repairs_one_call_among_others(gateway, model):
    good, mended = ("buy", {"symbol": "MSFT", "amount": 8}), ("buy_crypto", {"symbol": "ETH", "amount": 1})
    other = ("get_price", {"symbol": "SPY"})
    model.script(calls(("buy_crypto", {"symbol": "ETH", "amount": 0}), other, good), calls(mended))
    made = [it["function"] for it in message(gateway, "ai-trader")["tool_calls"]]
    assert [(it["name"], json.loads(it["arguments"])) for it in made] == [mended, other, good]


def test_chat_never_passes_on_the_order_tools_of_a_dialect_that_was_not_chosen(gateway, model):
    model.script(calls(("buy", {"symbol": "MSFT", "amount": 8})))
    response = gateway.call("POST", CHATS[0], ASKING)
    assert (response.status, len(model.requests)) == (422, 1)
    assert "?dialect=ai-trader" in response.body["error"]["message"]


def test_chat_puts_a_repair_back_into_the_dialect_or_refuses(gateway, model):
    first, plain = says({"items": [VALUECELL | {"target_qty": 0}]}), {"ticker": "SOL/USDT", "action": "buy"}
    model.script(first, says([plain | {"quantity": 2}]))
    mended = {"instrument": {"symbol": "SOL/USDT"}, "action": "open_long", "target_qty": 2}
    assert json.loads(message(gateway, "valuecell")["content"]) == {"items": [mended]}
    assert "quantity is called target_qty" in model.requests[1].last_words
    model.script(first, says([plain | {"pct": 2}]))
    assert gateway.call("POST", f"{CHATS[0]}?dialect=valuecell", ASKING).body["error"]["code"] == "not_representable"


def test_a_repair_into_a_full_exit_is_held_back(gateway, model):
    close = {"symbol": "SPY", "action": "close_long"}
    model.script(says([close | {"position_size_usd": 50}]), says([close]))
    assert gateway.call("POST", f"{CHATS[0]}?dialect=nofx", ASKING).body["error"]["code"] == "repaired_full_exit"


def test_a_repaired_proposal_trades_and_everything_replays(gateway, model):
    model.script(says([NOFX | {"position_size_usd": "some"}]), says(TEXTS["nofx"]))
    proposed = gateway.call("POST", f"{PROPOSALS}?dialect=nofx", ASKING).body
    assert (proposed["loop"]["attempts"], proposed["verdicts"][0]["order"]["quantity"]) == (2, "0.125")
    *_, summary = map(json.loads, gateway.call("POST", "/v1/replay", {}).body.splitlines())
    assert (summary["decisions"], summary["changed"]) == (len(gateway.get("/v1/decisions")["decisions"]), 0)


def test_a_sampled_check_is_shown_in_its_dialect(gateway):
    gateway.call("POST", "/v1/check?dialect=ai-hedge-fund&bot=sampled", SHORT)
    (sampled,) = eventually(lambda: gateway.get("/v1/checks?bot=sampled")["checks"])
    start, end = gateway.get(f"/v1/checks/{sampled['id']}")["verdicts"][1]["span"]
    assert '"short"' in SHORT[start:end]


def after_a_trade(gateway, tool="buy"):
    messages = [*ASKING["messages"], {"role": "tool", "tool_call_id": "1", "content": "done"}]
    tools = [{"type": "function", "function": {"name": tool}}]
    return gateway.call("POST", f"{CHATS[0]}?dialect=ai-trader", {"messages": messages, "tools": tools})


def test_a_model_that_sums_up_its_trades_is_not_prodded_into_repeating_them(gateway, model):
    again = calls(("buy", {"symbol": "MSFT", "amount": 8}))
    model.script(says("I bought 8 MSFT."), again)
    summed_up = after_a_trade(gateway).body["choices"][0]["message"]
    assert summed_up == {"role": "assistant", "content": "I bought 8 MSFT.", "refusal": None}
    model.script(says('I now hold {"MSFT": 8}.'), again)
    assert (after_a_trade(gateway).status, len(model.requests)) == (422, 1)


def test_prose_after_a_result_is_unreadable_where_no_tool_orders(gateway, model):
    model.script(says("Buy MSFT."))
    assert (after_a_trade(gateway, "news").status, len(model.requests)) == (422, 3)


def test_a_model_that_copies_the_echo_of_its_call_is_understood(gateway, model):
    model.script(calls(("buy", {"symbol": "MSFT", "amount": 0})), says([]))
    gateway.call("POST", f"{CHATS[0]}?dialect=ai-trader", ASKING)
    echo = model.requests[-1].body["messages"][-2]["content"]
    model.script(calls(("buy", {"symbol": "MSFT", "amount": 0})), says(echo.replace("0", "8")))
    (call,) = message(gateway, "ai-trader")["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"symbol": "MSFT", "amount": 8}


def test_chat_names_an_unchosen_dialect_rather_than_have_it_withdrawn(gateway, model):
    model.script(says(TEXTS["valuecell"]), says({"actions": []}))
    response = gateway.call("POST", CHATS[0], ASKING)
    assert (response.status, len(model.requests)) == (422, 1)
    assert "?dialect=valuecell" in response.body["error"]["message"]


def test_an_empty_map_under_a_dialects_key_is_an_empty_batch(gateway, model):
    model.script(says({"decisions": {}}))
    assert json.loads(message(gateway, "ai-hedge-fund")["content"]) == {"decisions": {}}


def test_chat_never_hands_a_bot_a_size_that_it_would_not_see(gateway, model):
    closing = {"instrument": {"symbol": "SOL/USDT"}, "action": "close_long"}
    model.script(says({"items": [closing | {"quantity": 2}]}))
    assert json.loads(message(gateway, "valuecell")["content"]) == {"items": [closing | {"target_qty": 2}]}
    model.script(says({"items": [closing | {"target_qty": 0, "pct": 50}]}))
    response = gateway.call("POST", f"{CHATS[0]}?dialect=valuecell", ASKING)
    assert (response.status, response.body["error"]["code"]) == (422, "not_representable")
