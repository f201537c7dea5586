"""Reads text, usage and errors from a provider's reply. Orders are only ever read by `gateway.parsing`."""

import json
import re
from typing import Any

from contracts.actions import ContractRules
from contracts.loop import Tokens
from gateway.config.convert import InvalidInput, load_json
from gateway.parsing.vocabulary import is_order_tool

_MOST_TOKENS = 10**9
_OPENS_AN_OBJECT = re.compile(r"\{|``` ?ya?ml", re.I)
_FENCED = re.compile(r"```(?:json)?(.*)```", re.S | re.I)


def is_completion(body: bytes) -> bool:
    """False for a proxy's error page, or an error sent with status 200: the model could not correct those."""
    return isinstance(_at(_loaded(body), "choices"), list)


def tokens_in(body: bytes) -> Tokens:
    usage = _at(_loaded(body), "usage")
    counts = _at(usage, "prompt_tokens"), _at(usage, "completion_tokens")
    return Tokens(*(count if type(count) is int and 0 <= count < _MOST_TOKENS else 0 for count in counts))


def error_in(body: bytes) -> str:
    error = _error(body)
    # OpenRouter's own message says only that the provider failed.
    return _text(error) or ": ".join(filter(None, (_text(_at(error, "message")), _text(_at(error, "metadata", "raw")))))


def flags_in(body: bytes) -> list[str] | None:
    """Why OpenRouter's moderation refused the input. None for any other error."""
    details = _at(_error(body), "metadata")
    if isinstance(reasons := _at(details, "reasons"), list):
        return [_text(it) for it in reasons]
    return [] if _at(details, "flagged_input") or _at(details, "error_type") == "content_policy_violation" else None


def is_out_of_quota(body: bytes) -> bool:
    error = _error(body)
    return "insufficient_quota" in (_at(error, "code"), _at(error, "type"))


def text_in(body: bytes) -> str:
    """What the model wrote: its message, then the arguments of its tool calls."""
    message = _message(body)
    parts = _content(message), *(_text(_at(call, "arguments")) for call in _calls(message))
    return "\n".join(part for part in parts if part)


def transcript_of(body: bytes) -> str:
    """Like `text_in`, with each call's name, which may be its action. The form parses if the model copies it."""
    message = _message(body)
    named = ((json.dumps(_text(_at(call, "name"))), _text(_at(call, "arguments"))) for call in _calls(message))
    parts = _content(message), *(f'{{"name": {name}, "arguments": {given}}}' for name, given in named if given)
    return "\n".join(part for part in parts if part)


def reasoning_in(body: bytes) -> str:
    message = _message(body)
    return _text(_at(message, "reasoning")) or _text(_at(message, "reasoning_content"))


def required_reasoning(body: bytes) -> dict[str, str]:
    """The field that DeepSeek requires back on each assistant message once tools are in play, calls or not."""
    text = _at(_message(body), "reasoning_content")
    return {"reasoning_content": _text(text)} if isinstance(text, str) else {}


def may_hold_actions(text: str) -> bool:
    return bool(_OPENS_AN_OBJECT.search(text))


def only_calls_other_tools(body: bytes, rules: ContractRules) -> bool:
    names = [_text(_at(call, "name")) for call in _calls(_message_without_json(body))]
    return bool(names) and all(name and not is_order_tool(name, rules) for name in names)


def is_prose(body: bytes) -> bool:
    """Whether the reply is plain text, with no tool call and no JSON object."""
    return isinstance(message := _message_without_json(body), dict) and not _calls(message)


def closes_tool_turn(messages: list[dict[str, Any]], parameters: dict[str, Any], rules: ContractRules) -> bool:
    """Whether a bot that orders through tools is handing back their results, after which a model may just sum up."""
    offered = parameters.get("tools") or parameters.get("functions")
    if _at(messages[-1], "role") not in ("tool", "function") or not isinstance(offered, list):
        return False
    return any(
        is_order_tool(_text(_at(_at(it, "function") or _at(it, "custom") or it, "name")), rules) for it in offered
    )


def answer_in(body: bytes) -> dict[str, Any]:
    """The reply as one JSON object, ignoring thinking and a code fence. Empty if it is anything else, or unfinished."""
    choices = _at(_loaded(body), "choices")
    if _at(choices, 0, "finish_reason") != "stop" or len(choices) > 1:
        return {}
    text = _content(_at(choices, 0, "message")).strip()
    if text.startswith("<think>"):
        text = text.partition("</think>")[2].strip()
    try:
        answer = load_json((fenced[1] if (fenced := _FENCED.fullmatch(text)) else text).encode())
    except InvalidInput:
        return {}
    return answer if isinstance(answer, dict) else {}


def reason_in(answer: dict[str, Any]) -> str:
    return _text(answer.get("reason")) or "it gave no reason"


def _message(body: bytes) -> Any:
    return _at(_loaded(body), "choices", 0, "message")


def _message_without_json(body: bytes) -> Any:
    """The only choice's message. None if its text holds an object: a bot might take that for unchecked actions."""
    choices = _at(_loaded(body), "choices")
    message = _at(choices, 0, "message")
    return message if message is not None and len(choices) == 1 and not may_hold_actions(_content(message)) else None


def _error(body: bytes) -> Any:
    """Gemini puts its error in a list."""
    reply = _loaded(body)
    return _at(reply, "error") or _at(reply, 0, "error")


def _loaded(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def _at(value: Any, *path: str | int) -> Any:
    for key in path:
        if isinstance(key, int):
            value = value[key] if isinstance(value, list) and key < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def _text(value: Any) -> str:
    """A string without lone surrogates, which neither a store nor a request can hold. Empty for any other value."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def _content(message: Any) -> str:
    content = _at(message, "content")
    return "".join(_text(_at(part, "text")) for part in content) if isinstance(content, list) else _text(content)


def _calls(message: Any) -> list[Any]:
    calls = _at(message, "tool_calls")
    if isinstance(calls, list) and calls:
        return [_at(call, "function") or _at(call, "custom") for call in calls]
    return [legacy] if (legacy := _at(message, "function_call")) else []
