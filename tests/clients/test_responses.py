"""What a bot may hand to a client. The cases of an SDK that is not installed are skipped."""

import json
from decimal import Decimal

import pydantic
import pytest

import ordergate
from gateway.clients.encoding import response_body
from tests.api.team import TOKENS
from tests.harness import buy
from tests.llm.scripted import calls, says

ACTIONS = {"actions": [buy("SPY", pct=15)]}
TEXT, THOUGHT = json.dumps(ACTIONS), json.dumps({"actions": [buy("GLD", pct=99)]})


def chat(stop, tool):
    from openai.types.chat import ChatCompletion

    reply = json.loads((calls(("submit_actions", ACTIONS)) if tool else says(TEXT, reasoning=THOUGHT)).body)
    reply["choices"][0]["finish_reason"] = stop
    return ChatCompletion.construct(**reply)


def responses(stop, tool):
    from openai.types.responses import Response

    call = {"type": "function_call", "call_id": "1", "name": "submit_actions", "arguments": TEXT}
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": TEXT}]}
    thinking = {"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]}
    return Response.construct(object="response", status=stop, output=[thinking, call if tool else message])


def anthropic(stop, tool):
    call = {"type": "tool_use", "id": "1", "name": "submit_actions", "input": ACTIONS}
    content = [
        {"type": "thinking", "thinking": THOUGHT, "signature": ""},
        call if tool else {"type": "text", "text": TEXT},
    ]
    message = {"id": "1", "type": "message", "role": "assistant", "model": "m", "content": content}
    usage = {"input_tokens": 1, "output_tokens": 1}
    return pytest.importorskip("anthropic.types").Message(**message, stop_reason=stop, usage=usage)


def gemini(stop, tool):
    part = {"function_call": {"name": "submit_actions", "args": ACTIONS}} if tool else {"text": TEXT}
    parts = [{"text": THOUGHT, "thought": True}, part | {"thought_signature": b"\xff\x00"}]
    return pytest.importorskip("google.genai.types").GenerateContentResponse(
        candidates=[{"content": {"role": "model", "parts": parts}, "finish_reason": stop}],
        create_time="2026-03-02T15:00:00Z",
        sdk_http_response={"headers": {"set-cookie": "private"}},
    )


def ollama(stop, tool):
    said = (
        {"tool_calls": [{"function": {"name": "submit_actions", "arguments": ACTIONS}}]} if tool else {"content": TEXT}
    )
    message = {"role": "assistant", "thinking": THOUGHT, **said}
    return pytest.importorskip("ollama").ChatResponse(message=message, done=stop and True, done_reason=stop)


@pytest.fixture(scope="module")
def client(gateway):
    with ordergate.Client(gateway.url, token=TOKENS["bot"]) as connected:
        yield connected


@pytest.mark.parametrize(
    ("reply", "complete", "cut_off"),
    [
        (chat, "stop", "length"),
        (responses, "completed", "incomplete"),
        (anthropic, "end_turn", "max_tokens"),
        (gemini, "STOP", "MAX_TOKENS"),
        (ollama, "stop", "length"),
    ],
)
def test_an_sdks_reply_is_read_with_its_stop_reason(client, reply, complete, cut_off):
    for tool in (False, True):
        (verdict,) = client.check(reply(complete, tool)).verdicts
        assert (verdict.status, verdict.ticker, verdict.pct) == ("admitted", "SPY", 15)
        assert b"private" not in response_body(reply(complete, tool))
        for stop in (cut_off, None):
            with pytest.raises(ordergate.Refused, match="response_truncated"):
                client.check(reply(stop, tool))


class Action(pydantic.BaseModel):
    symbol_name: str = pydantic.Field(alias="ticker")
    action: str
    quantity: Decimal
    limit_price: float | None = None


def test_a_model_is_sent_under_its_wire_names_with_every_digit(client):
    quantity = Decimal("1.123456789012345678")
    (verdict,) = client.check([Action(ticker="SPY", action="buy", quantity=quantity)]).verdicts
    assert (verdict.ticker, verdict.quantity, verdict.notes) == ("SPY", quantity, ())


@pytest.mark.parametrize("price", [float("nan"), float("inf"), Decimal("NaN")])
def test_a_price_that_is_no_number_never_becomes_a_market_order(client, price):
    action = buy("SPY", quantity=1, limit_price=price)
    for response in (action, {"actions": (action,)}, Action(**action)):
        assert client.check(response).verdicts[0].code == "price_invalid"
