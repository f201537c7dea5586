"""What LangChain and pydantic-ai return, made by the real packages and passed on as it is."""

import json

import pydantic
import pytest

import ordergate
from tests.harness import buy

ACTIONS = {"actions": [buy("SPY", quantity=2)]}
TEXT = json.dumps(ACTIONS)


class Action(pydantic.BaseModel):
    ticker: str
    action: str
    quantity: int
    limit_price: float | None = None


class Plan(pydantic.BaseModel):
    actions: list[Action]


def langchain(stop, structured):
    messages = pytest.importorskip("langchain_core.messages")
    said = {"tool_calls": [{"name": "submit_actions", "args": ACTIONS, "id": "1"}]} if structured else {}
    return messages.AIMessage("" if structured else TEXT, response_metadata={"finish_reason": stop}, **said)


def pydantic_ai(stop, structured, **more):
    ai, function = pytest.importorskip("pydantic_ai"), pytest.importorskip("pydantic_ai.models.function")

    def answer(_, agent):
        part = ai.ToolCallPart(agent.output_tools[0].name, TEXT) if structured else ai.TextPart(TEXT)
        return ai.ModelResponse([ai.ThinkingPart("sell all of GLD?"), part], finish_reason=stop, **more)

    return ai.Agent(function.FunctionModel(answer), output_type=Plan if structured else str).run_sync("Trade.")


@pytest.mark.parametrize(("framework", "call"), [(langchain, "tool_calls"), (pydantic_ai, "tool_call")])
def test_a_result_trades_unless_it_was_cut_off(client, traded, framework, call):
    for structured in (False, True):
        cut_off = framework("length", structured)
        assert ordergate.check(cut_off).code == "response_truncated"
        with pytest.raises(ordergate.Refused, match="response_truncated"):
            client.submit(cut_off)
        for stop in (call if structured else "stop", None):
            whole = framework(stop, structured)
            assert ordergate.check(whole).verdicts[0].quantity == 2
            client.submit(whole)
    assert traded() == ["buy 2 SPY"] * 4


@pytest.mark.parametrize(
    ("stop", "native", "code"),
    [
        ("content_filter", None, "model_refused"),
        (None, "model_context_window_exceeded", "response_truncated"),
        ("stop", "pause_turn", "response_truncated"),
        ("stop", "end_turn", None),
        ("tool_call", "tool_use", None),
    ],
)
def test_the_providers_own_stop_reason_counts_too(stop, native, code):
    assert ordergate.check(pydantic_ai(stop, True, provider_details={"finish_reason": native})).code == code


def test_a_part_of_a_langchain_stream_is_refused():
    chunk = pytest.importorskip("langchain_core.messages").AIMessageChunk
    assert ordergate.check(chunk(TEXT)).code == "response_truncated"
    assert ordergate.check(chunk(TEXT) + chunk("", response_metadata={"finish_reason": "stop"})).status == "admitted"
