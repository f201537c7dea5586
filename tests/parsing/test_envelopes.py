import json

import pytest

from contracts.actions import ContractRules
from tests.parsing.samples import (
    BUY,
    DRAFT,
    PLAN,
    SELL,
    anthropic,
    block,
    buy,
    call,
    chat,
    choice,
    gemini,
    ollama,
    outcome,
    responses,
    said,
    sell,
)


def bedrock(*content, **message):
    thought = {"reasoningContent": {"reasoningText": {"text": DRAFT}}}
    return {"role": "assistant", "content": [thought, *content], **message}


def tool_use(name, arguments):
    return {"toolUse": {"toolUseId": "t1", "name": name, "input": arguments}}


GEMINI_DUMP = {
    "candidates": [
        {"content": {"parts": [{"text": PLAN, "thought": None, "function_call": None}]}, "finish_reason": "STOP"}
    ],
    "prompt_feedback": None,
}


@pytest.mark.parametrize(
    "reply",
    [
        chat(PLAN, reasoning_content=DRAFT, reasoning=DRAFT),
        chat(f"<think>{DRAFT}</think>```json\n{PLAN}\n```"),
        chat(PLAN, tool_calls=[call("submit_actions", PLAN), call("backtest", DRAFT)]),
        chat(function_call={"name": "submit_actions", "arguments": PLAN}),
        {"choices": [choice(PLAN), choice(f"Here: {PLAN}")]},
        {"choices": [{"text": PLAN, "finish_reason": "stop"}]},
        choice(PLAN)["message"],
        responses({"type": "reasoning", "content": [{"text": DRAFT}]}, said(PLAN, status="completed")),
        responses(said(DRAFT, phase="commentary"), said(PLAN, phase="final_answer"), output_text=DRAFT + PLAN),
        anthropic({"type": "thinking", "thinking": DRAFT}, block(PLAN[:20]), block(PLAN[20:])),
        gemini({"text": DRAFT, "thought": True}, {"text": PLAN}),
        GEMINI_DUMP,
        ollama(PLAN, thinking=DRAFT),
        {"done": True, "response": PLAN, "thinking": DRAFT},
        *({"choices": [{**choice(PLAN), "native_finish_reason": it}]} for it in ("end_turn", "STOP", "eos", None)),
        {"choices": [{**choice(PLAN), "stop_reason": "</answer>"}]},
        bedrock({"text": "Buying."}, tool_use("submit_actions", BUY), stopReason="tool_use"),
    ],
)
def test_a_complete_reply_is_opened(reply):
    assert outcome(reply) == [BUY]
    assert outcome(repr(reply)) == [BUY]


CALLS = [
    lambda name, given: chat(finish="tool_calls", tool_calls=[call(name, given)]),
    lambda name, given: responses({"type": "function_call", "name": name, "arguments": given}),
    lambda name, given: anthropic({"type": "tool_use", "name": name, "input": json.loads(given)}, stop="tool_use"),
    lambda name, given: gemini({"functionCall": {"name": name, "args": json.loads(given)}}),
    lambda name, given: ollama(tool_calls=[call(name, json.loads(given))]),
    lambda name, given: [call(name, given)],
    lambda name, given: f'<tool_call>\n{{"name": "{name}", "arguments": {given}}}\n</tool_call>',
    lambda name, given: f'[TOOL_CALLS][{{"name": "{name}", "parameters": {given}}}]',
    lambda name, given: f"[TOOL_CALLS]{name}[ARGS]{given}",
    lambda name, given: f"<function={name}>{given}</function>",
    lambda name, given: f'<invoke name="{name}"><parameter name="order">{given}</parameter></invoke>',
    lambda name, given: f"<|channel|>commentary to=functions.{name} <|message|>{given}<|call|>",
    lambda name, given: f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>{name}\n```json\n{given}\n```",
    lambda name, given: f"Action: {name}\nAction Input: {given}",
    lambda name, given: f"{name}({given})",
    lambda name, given: f'{name}(label="a (b)", order={given})',
]


@pytest.mark.parametrize("arguments", [PLAN, buy])
@pytest.mark.parametrize("calling", CALLS)
def test_only_order_tools_carry_orders(calling, arguments):
    assert outcome(calling("submit_actions", arguments)) == [BUY]
    assert outcome(calling("trade", arguments)) == "no_decision"
    assert outcome(calling("trade", arguments), ContractRules(order_tools=frozenset({"trade"}))) == [BUY]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (chat(tool_calls=[call("submit_actions", buy), call("submit_actions", sell)]), [BUY, SELL]),
        (f"submit_actions({buy})\nsubmit_actions({sell})", [BUY, SELL]),
        (f"<function=backtest>{DRAFT}</function> So: {PLAN}", [BUY]),
        (f"backtest({DRAFT}) and RSI(period=14) say: {PLAN}", [BUY]),
        ({"tool": "backtest", "actions": [SELL]}, "no_decision"),
        (chat(tool_calls=[call("submit_actions", PLAN), call("submit_actions", DRAFT)]), "response_ambiguous"),
        (chat(sell, tool_calls=[call("submit_actions", buy)]), "response_ambiguous"),
        (chat(tool_calls=[call("submit_actions", buy), call("submit_actions", sell[:-2])]), "response_truncated"),
        (chat(tool_calls=[call("submit_actions", buy), call("submit_actions", "{}")]), "no_decision"),
        (f"submit_actions(actions=[{buy}], dry_run=True)", "not_representable"),
        (chat('{"execute": false}', tool_calls=[call("submit_actions", PLAN)]), "not_representable"),
    ],
)
def test_several_calls(reply, expected):
    assert outcome(reply) == expected


REFUSED = {
    "response_truncated": [
        chat(PLAN, "length"),
        chat(PLAN, None),
        bedrock({"text": PLAN}, stopReason="max_tokens"),
        {"choices": [{**choice(PLAN), "native_finish_reason": "MAX_TOKENS"}]},
        {"role": "assistant", "content": PLAN, "response_metadata": {"finish_reason": "length"}},
        {"type": "function_call", "name": "submit_actions", "arguments": PLAN, "status": "incomplete"},
        chat(PLAN[:-1]),
        {"choices": [choice(PLAN), choice(PLAN, "length")]},
        {"choices": [{"delta": {"content": PLAN}, "finish_reason": "stop"}]},
        responses(said(PLAN), status="incomplete", incomplete_details={"reason": "max_output_tokens"}),
        responses(said(PLAN, status="incomplete")),
        anthropic(block(PLAN), stop="max_tokens"),
        anthropic(block(PLAN), stop="pause_turn"),
        gemini({"text": PLAN}, finish="MAX_TOKENS"),
        ollama(PLAN, reason="length"),
        ollama(PLAN, done=False, reason=None),
    ],
    "model_refused": [
        chat(PLAN, "content_filter"),
        chat(PLAN, "something_new"),
        chat(refusal="No."),
        *({"choices": [{**choice(PLAN), "native_finish_reason": it}]} for it in ("refusal", "SAFETY", "new", "error")),
        {"choices": [{**choice(PLAN), "stop_reason": "refusal"}]},
        chat(PLAN, native_finish_reason="MALFORMED_FUNCTION_CALL"),
        chat(PLAN) | {"native_finish_reason": "content_filter"},
        {"actions": [BUY], "finish_reason": "content_filter"},
        bedrock({"text": PLAN}, stopReason="guardrail_intervened"),
        {"choices": [{**choice(PLAN), "error": {"message": "Upstream failed"}}]},
        responses(said(PLAN), status="failed"),
        responses(said(PLAN), status="incomplete", incomplete_details={"reason": "content_filter"}),
        responses({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}),
        anthropic(block(PLAN), stop="refusal"),
        gemini({"text": PLAN}, finish="SAFETY"),
        {"promptFeedback": {"blockReason": "SAFETY"}},
        ollama(reason="load"),
        {"error": {"message": "Overloaded"}},
    ],
    "response_ambiguous": [
        {"choices": [choice(PLAN), choice(DRAFT)]},
        {"choices": [choice(buy), choice(sell)]},
        bedrock({"text": DRAFT}, tool_use("submit_actions", BUY)),
        {"choices": [choice(PLAN), choice("I would wait.")]},
        json.dumps(chat(PLAN, "length")).replace('"length"', '"length", "finish_reason": "stop"'),
    ],
    "no_decision": [
        chat("", reasoning_content=DRAFT),
        {"choices": []},
        bedrock({"text": "I will wait."}, tool_use("backtest", SELL)),
        {"role": "user", "content": DRAFT},
        gemini({"text": DRAFT, "thought": True}),
        anthropic({"type": "server_tool_use", "name": "submit_actions", "input": SELL}),
    ],
    "response_malformed": [chat(5), chat(tool_calls=[{"function": {"arguments": PLAN}}])],
}


@pytest.mark.parametrize(("code", "reply"), [(code, reply) for code, replies in REFUSED.items() for reply in replies])
def test_refusals(code, reply):
    assert outcome(reply) == code
