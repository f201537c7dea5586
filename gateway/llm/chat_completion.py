"""Turns the repair loop's outcome into an OpenAI chat completion that a bot may execute, or into an error."""

import json
from typing import NamedTuple
from uuid import uuid4

from msgspec.structs import asdict

from contracts.actions import ContractRules
from contracts.amounts import to_json
from contracts.decisions import Decision
from contracts.findings import Finding
from contracts.loop import Ending, Proposed
from gateway.llm.chat_message import Json, other_calls_only, other_tools, rebuild
from gateway.llm.chat_reasoning import with_reasoning
from gateway.llm.chat_request import ChatRequest
from gateway.llm.chat_shapes import as_stated
from gateway.llm.task import Outcome

_UPSTREAM_FAILURES: dict[Ending, tuple[int, str]] = {
    "model_failed": (502, "model_failed"),
    "deadline": (504, "model_timeout"),
}
_CARRIED_OVER = ("id", "created", "model", "system_fingerprint", "service_tier")
_MOST_REASONS = 3


class Report(Proposed, frozen=True, kw_only=True):
    """The extra field `ordergate` of a completion."""

    other_tools: tuple[str, ...] = ()
    """The calls that were passed through unchecked."""


class ChatReply(NamedTuple):
    status: int
    body: Json


def answer(outcome: Outcome, request: ChatRequest, rules: ContractRules, model: str, created: int) -> ChatReply:
    """Builds the reply. `model` and `created` are used where the provider's reply lacks them."""
    loop = outcome.loop
    if outcome.reply is None and loop.http_requests and (failure := _UPSTREAM_FAILURES.get(loop.ended)):
        return _error(outcome, *failure, loop.reason)
    if loop.state == "review" and loop.ended != "other_tools":
        return _error(outcome, 422, *_why_nothing_passed(outcome.decision))
    reply = json.loads(outcome.reply) if outcome.reply else {}
    written = _message_in(reply) if reply else {"role": "assistant", "content": outcome.response.decode()}
    if loop.ended == "other_tools":
        message: Json | Finding = other_calls_only(written, rules)
    else:
        pairs = zip(outcome.reading.items, outcome.decision.verdicts, strict=True)
        passed = {it.index: as_stated(item, it, rules) for item, it in pairs if it.status == "admitted"}
        message = rebuild(written, passed, rules, request.required)
    if isinstance(message, Finding):
        return _error(outcome, 422, message.code, message.message)
    finish_reason = next((key for key in ("tool_calls", "function_call") if key in message), "stop")
    if request.uses_tools or finish_reason != "stop":
        message = with_reasoning(message, written)
    prompt, completion = loop.tokens.prompt, loop.tokens.completion
    body = {"id": f"chatcmpl-{uuid4().hex}", "object": "chat.completion", "created": created, "model": model}
    body |= {key: reply[key] for key in _CARRIED_OVER if reply.get(key) is not None}
    body["choices"] = [{"index": 0, "message": message, "finish_reason": finish_reason, "logprobs": None}]
    body["usage"] = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
    return ChatReply(200, body | {"ordergate": _report(outcome, other_tools(message, rules))})


def events(completion: Json, *, with_usage: bool) -> bytes:
    """The completion as server-sent events. One chunk holds the message, so a broken stream leaves no half order."""
    (choice,) = completion["choices"]
    delta = dict(choice["message"])
    if calls := delta.get("tool_calls"):
        delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
    head = {key: value for key, value in completion.items() if key not in ("usage", "ordergate")}
    head |= {"object": "chat.completion.chunk"} | ({"usage": None} if with_usage else {})
    # The SDK's stream helper keeps the extra fields of the first chunk only.
    chunks = [
        head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}], "ordergate": completion["ordergate"]},
        head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
    ]
    if with_usage:
        chunks.append(head | {"choices": [], "usage": completion["usage"]})
    return "".join(f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]")).encode()


def error_body(code: str, message: str) -> Json:
    """An error in OpenAI's format, from which its SDK takes an exception's `code` and `body`."""
    return {"error": {"message": message, "type": "ordergate_error", "param": None, "code": code}}


def _error(outcome: Outcome, status: int, code: str, message: str) -> ChatReply:
    return ChatReply(status, error_body(code, message) | {"ordergate": _report(outcome, [])})


def _why_nothing_passed(decision: Decision) -> tuple[str, str]:
    if decision.code:
        return decision.code, str(decision.reason)
    reasons = [f"action {it.index}: {it.reason}" for it in decision.verdicts[:_MOST_REASONS]]
    if (more := len(decision.verdicts) - _MOST_REASONS) > 0:
        reasons.append(f"and {more} more")
    return str(decision.verdicts[0].code), f"no action passed; {'; '.join(reasons)}"


def _message_in(reply: Json) -> Json:
    choice = reply["choices"][0]
    return {"content": choice.get("text")} | (choice.get("message") or {}) | {"role": "assistant"}


def _report(outcome: Outcome, tools: list[str]) -> object:
    fields: Json = asdict(outcome.decision) | {"id": None}
    if outcome.loop.ended == "other_tools":
        fields["feedback"] = None
    return json.loads(to_json(Report(**fields, loop=outcome.loop, other_tools=tuple(tools))))
