"""The real OpenAI client, a real gateway process, and a scripted provider."""

import json
import os

import openai
import pydantic
import pytest

from tests.api.team import ACCOUNTS, TOKENS, acting_as, entries, metric
from tests.harness import CONFIG, Gateway, buy, eventually, outcomes, sell
from tests.llm.scripted import PASS, VETO, WAIT, calls, fails, proposes, says

LIMITS = '[accounts.paper.limits]\nmax_order_notional = "30000"\n'
UPSTREAM_KEY = "the-providers-own-key"
MESSAGES = [{"role": "user", "content": "Rebalance."}]
GOOD, BAD = buy("SPY", pct=15), sell("GLD", pct=0)
PAPER = "/v1/accounts/paper"


@pytest.fixture(scope="module")
def gateway(model, tmp_path_factory):
    config = ACCOUNTS + LIMITS + entries() + model.config('api_key_env = "PROVIDER_KEY"')
    with Gateway(tmp_path_factory.mktemp("chat"), config, env=os.environ | {"PROVIDER_KEY": UPSTREAM_KEY}) as gateway:
        yield acting_as(gateway, "operator")


def completions(gateway, path="/v1", token="bot"):
    return openai.OpenAI(base_url=gateway.url + path, api_key=TOKENS[token]).chat.completions


def ask(gateway, path="/v1", token="bot", **parameters):
    return completions(gateway, path, token).create(model="gpt-test", messages=MESSAGES, **parameters)


def failure(gateway, path="/v1", **parameters):
    with pytest.raises(openai.APIStatusError) as raised:
        ask(gateway, path, **parameters)
    assert raised.value.response.request.headers["x-stainless-retry-count"] == "0"
    return raised.value


def content(completion):
    return json.loads(completion.choices[0].message.content)


@pytest.mark.parametrize("path", ["/v1", PAPER])
def test_a_repaired_action_takes_its_place_in_the_first_shape(gateway, model, path):
    first = says({"reasoning": "why", "actions": [BAD, GOOD]}, reasoning_content=json.dumps([sell("TLT", pct=100)]))
    model.script(first, says([sell("GLD", pct="25%")]))
    completion = ask(gateway, path)
    assert content(completion) == {"reasoning": "why", "actions": [sell("GLD", pct=25), GOOD]}
    assert "TLT" not in completion.to_json()
    assert (completion.choices[0].finish_reason, completion.usage.total_tokens) == ("stop", 30)
    assert completion.ordergate["loop"].items() >= {"state": "accepted", "attempts": 2, "calls": 2}.items()


def test_parameters_go_upstream_and_the_bots_token_does_not(gateway, model):
    model.script(proposes(GOOD))
    ask(gateway, temperature=0.2, seed=7, n=1, extra_body={"top_k": 5, "budget": {"max_calls": 1}})
    (request,) = model.requests
    assert request.body == {"model": "gpt-test", "messages": MESSAGES, "temperature": 0.2, "seed": 7, "top_k": 5}
    assert request.headers["Authorization"] == f"Bearer {UPSTREAM_KEY}"
    assert TOKENS["bot"] not in str(request.headers)


def test_an_account_holds_back_what_its_limits_would_and_executes_nothing(gateway, model):
    def books():
        return [
            gateway.get(it) for it in (f"{PAPER}/portfolio", f"{PAPER}/orders", f"{PAPER}/questions", "/v1/decisions")
        ]

    before, actions = books(), [GOOD, buy("QQQ", pct=50), buy("SAN", pct=1)]
    model.script(says(actions))
    assert content(ask(gateway)) == actions
    completion = ask(gateway, PAPER)
    assert content(completion) == [GOOD]
    assert outcomes(completion.ordergate) == ["admitted", "max_order_notional", "ambiguous_ticker"]
    assert books() == before


@pytest.mark.parametrize("path", ["/v1", PAPER])
def test_a_repair_into_a_full_exit_is_not_passed(gateway, model, path):
    model.script(proposes(GOOD, BAD), proposes(sell("GLD", pct=100)))
    completion = ask(gateway, path)
    assert content(completion) == {"actions": [GOOD]}
    assert outcomes(completion.ordergate) == ["admitted", "repaired_full_exit"]


def test_parse_gives_the_bots_own_types(gateway, model):
    class Action(pydantic.BaseModel):
        symbol: str
        action: str
        pct: float | None
        quantity: float

    class Plan(pydantic.BaseModel):
        reasoning: str
        actions: list[Action]

    written = {"symbol": "spy", "action": "BUY", "pct": 15, "quantity": 0}
    model.script(proposes(written, written | {"symbol": "GLD", "pct": 0}, reasoning="why"))
    parsed = completions(gateway).parse(model="m", messages=MESSAGES, response_format=Plan).choices[0].message.parsed
    assert parsed == Plan(reasoning="why", actions=[Action(symbol="SPY", action="buy", pct=15, quantity=0)])


def test_a_stream_carries_the_actions_the_verdicts_and_usage_when_asked(gateway, model):
    model.script(proposes(GOOD, BAD))
    chunks = list(ask(gateway, stream=True))
    assert json.loads("".join(it.choices[0].delta.content or "" for it in chunks)) == {"actions": [GOOD]}
    assert [(it.choices[0].finish_reason, it.usage) for it in chunks] == [(None, None), ("stop", None)]
    assert outcomes(chunks[0].ordergate) == ["admitted", "pct_out_of_range"]
    *_, last = ask(gateway, stream=True, stream_options={"include_usage": True})
    assert (last.choices, last.usage.total_tokens) == ([], 30)
    assert not {"stream", "stream_options"} & model.requests[-1].body.keys()


def test_the_stream_helper_assembles_tool_calls(gateway, model):
    model.script(calls(("submit_actions", BAD), ("get_news", {}), ("submit_actions", GOOD)), proposes())
    with completions(gateway).stream(model="m", messages=MESSAGES) as stream:
        completion = stream.get_final_completion()
    made = [(it.id, json.loads(it.function.arguments)) for it in completion.choices[0].message.tool_calls]
    assert made == [("call_1", {}), ("call_2", GOOD)]
    assert completion.choices[0].finish_reason == "tool_calls"
    assert (outcomes(completion.ordergate), completion.ordergate["other_tools"]) == (
        ["withdrawn", "admitted"],
        ["get_news"],
    )


def test_a_turn_that_only_calls_other_tools_passes_through_uncounted(gateway, model):
    before = metric(gateway, "ordergate_refusals_total", account="_check", code="no_decision")
    model.script(calls(("get_quote", '{"ticker":  "SPY"}')))
    (call,) = ask(gateway).choices[0].message.tool_calls
    assert (call.id, call.function.name, call.function.arguments) == ("call_0", "get_quote", '{"ticker":  "SPY"}')
    assert model.steps == ["generate"]
    assert metric(gateway, "ordergate_refusals_total", account="_check", code="no_decision") == before


def test_a_decision_to_do_nothing_is_a_completion(gateway, model):
    model.script(proposes())
    assert content(ask(gateway)) == {"actions": []}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("answers", "code", "words"),
    [
        ([says("I would buy some SPY.")], "no_decision", "holds no decision"),
        ([says({"actions": [GOOD]}, "length")], "response_truncated", "cut off"),
        ([proposes(BAD)], "pct_out_of_range", "pct 0 outside (0, 100] on sell"),
        ([proposes(BAD), proposes()], "withdrawn", "withdrew"),
        ([proposes(buy("SAN", pct=1))], "ambiguous_ticker", "SAN.PA"),
    ],
)
def test_nothing_to_pass_is_a_422_and_never_an_empty_batch(gateway, model, answers, code, words, stream):
    model.script(*answers)
    error = failure(gateway, PAPER, stream=stream)
    assert (type(error), error.code) == (openai.UnprocessableEntityError, code)
    assert words in error.body["message"]
    assert error.response.json()["ordergate"]["loop"]["state"] == "review"


def test_failures_name_their_cause(gateway, model):
    model.script(fails(400, message="unknown model gpt-test"))
    error = failure(gateway)
    assert (error.status_code, error.code, len(model.requests)) == (502, "model_failed", 1)
    assert "unknown model gpt-test" in error.message
    model.script(proposes(GOOD).but(delay=20))
    assert failure(gateway, extra_body={"budget": {"seconds": 0.3}}).code == "model_timeout"
    model.script(proposes(GOOD))
    assert failure(gateway, extra_body={"budget": {"max_calls": 0}}).status_code == 422
    assert "n must be 1" in failure(gateway, n=2).message
    assert failure(gateway, token="viewer").status_code == 403
    assert failure(gateway, PAPER, token="stranger").status_code == 403
    assert failure(gateway, "/v1/accounts/nope", token="operator").code == "unknown_account"
    for body in ([], {}, {"messages": ["hi"]}, {"messages": MESSAGES, "stream": "yes"}):
        assert gateway.call("POST", "/v1/chat/completions", body).status == 400
    assert model.requests == []


@pytest.mark.parametrize(("path", "account"), [("/v1", "_check"), (PAPER, "paper")])
def test_a_rejection_is_logged_and_counted_even_when_a_repair_mends_it(gateway, model, path, account):
    def seen():
        count = metric(gateway, "ordergate_rejections_total", account=account, action="sell", code="pct_out_of_range")
        return count, sum(it["event"] == "action_rejected" and it["account"] == account for it in gateway.logs())

    count, lines = seen()
    model.script(proposes(BAD), proposes(sell("GLD", pct=5)))
    ask(gateway, path)
    assert eventually(lambda: seen() == (count + 1, lines + 1))


def test_a_veto_is_a_422_and_a_decision_to_wait_an_empty_batch(model, tmp_path):
    with Gateway(tmp_path, CONFIG + model.config("decide = true\njudge = true")) as gateway:
        model.script(proposes(GOOD), judge=VETO)
        assert failure(gateway, extra_body={"budget": {"max_repairs": 0}}).code == "vetoed"
        model.script(proposes(GOOD), judge=PASS, decide=WAIT)
        assert content(ask(gateway))["actions"] == []
        assert model.steps == ["decide"]


def test_a_gateway_without_a_model_says_so(tmp_path):
    with Gateway(tmp_path) as gateway:
        error = failure(gateway)
        proposal = gateway.call("POST", f"{PAPER}/proposals", {"messages": MESSAGES})
    assert (error.status_code, error.code) == (proposal.status, proposal.body["code"]) == (501, "no_model")
    assert "[model]" in error.message
