"""Rewrites a model's message so that it holds only the actions that passed."""

import json
from typing import Any, NamedTuple

from msgspec.structs import replace

from contracts.actions import STATED_FIELDS, ContractRules
from contracts.decisions import Verdict
from contracts.findings import Finding, finding
from contracts.reading import Layout, Reading
from gateway.llm.chat_shapes import Passed, Shape, fits_dialect, shape_of, write
from gateway.parsing.contract import check
from gateway.parsing.reader import read
from gateway.parsing.vocabulary import is_action_tool, is_order_tool

Json = dict[str, Any]

_ARGUMENTS = {"function": "arguments", "custom": "input"}
_ONE_CALL = Shape(Layout("objects", None), {}, states_word=False)


class _Part(NamedTuple):
    """A part of a message that states actions: the call at `place`, or for None the content."""

    place: int | None
    shape: Shape
    indexes: range


def rebuild(message: Json, passed: dict[int, Passed], rules: ContractRules, required: frozenset[str]) -> Json | Finding:
    """Rewrites `message`, and verifies that it parses to exactly `passed`, which is keyed by action index."""
    if not all(fits_dialect(it, rules) for it in passed.values()):
        return finding("not_representable", what="a size in a unit that the dialect lacks")
    parts, expected = _parts(message, rules), [_terms(passed[index].verdict) for index in sorted(passed)]
    # Commentary can keep a message from being read back, and is then left out.
    for chosen in (parts, [it._replace(shape=replace(it.shape, commentary={})) for it in parts]):
        texts = {}
        for place, shape, indexes in chosen:
            own = [passed[index] for index in indexes if index in passed]
            if own or not indexes:
                texts[place] = write(shape, own, required, rules)
        rebuilt = _assembled(message, texts, rules)
        again = check(_encoded(rebuilt), rules)
        if again.status == "admitted" and list(map(_terms, again.verdicts)) == expected:
            return rebuilt
    return finding("not_representable", what="the layout of the model's reply")


def other_calls_only(message: Json, rules: ContractRules) -> Json:
    """`message` with only its calls to tools that place no orders. If it has no calls at all, only its text."""
    return _assembled(message, {} if _calls(message) else {None: str(_content(message) or "")}, rules)


def other_tools(message: Json, rules: ContractRules) -> list[str]:
    return [_name(call) for call in _calls(message) if not is_order_tool(_name(call), rules)]


def _parts(message: Json, rules: ContractRules) -> list[_Part]:
    """The parts that state actions. If one part holds the whole batch, the others repeat it, and only it is kept."""
    whole = read(_encoded(message), rules)
    total = len(whole.items) if isinstance(whole, Reading) else 0
    sources: dict[int | None, bytes] = {
        place: _encoded({"name": _name(call), "arguments": _inner(call).get(_ARGUMENTS[_kind(call)])})
        for place, call in enumerate(_calls(message))
        if is_order_tool(_name(call), rules)
    }
    parts, start = [], 0
    named = {place for place, call in enumerate(_calls(message)) if is_action_tool(_name(call), rules)}
    for place, source in (sources or {None: _source(_content(message))}).items():
        if place in named:
            parts.append(_Part(place, _ONE_CALL, range(start, start := start + 1)))
        elif isinstance(reading := read(source, rules), Reading):
            shape, count = shape_of(source, reading, rules), len(reading.items)
            if count == total:
                return [_Part(place, shape, range(total))]
            parts.append(_Part(place, shape, range(start, start := start + count)))
    return parts


def _assembled(message: Json, texts: dict[int | None, str], rules: ContractRules) -> Json:
    """Builds the message from known fields only: a provider's own fields hold reasoning, with unchecked actions."""
    calls = []
    for place, call in enumerate(_calls(message)):
        if place in texts:
            calls.append(call | {_kind(call): _inner(call) | {_ARGUMENTS[_kind(call)]: texts[place]}})
        elif not is_order_tool(_name(call), rules):
            calls.append(call)
    assembled: Json = {"role": "assistant", "content": texts.get(None), "refusal": None}
    if not calls:
        return assembled
    return assembled | ({"tool_calls": calls} if message.get("tool_calls") else {"function_call": calls[0]["function"]})


def _calls(message: Json) -> list[Json]:
    legacy = message.get("function_call")
    calls = message.get("tool_calls")
    return calls if calls and isinstance(calls, list) else [{"function": legacy}] if legacy else []


def _kind(call: Json) -> str:
    return "custom" if call.get("custom") else "function"


def _inner(call: Json) -> Json:
    return inner if isinstance(inner := call.get(_kind(call)), dict) else {}


def _name(call: Json) -> str:
    return str(_inner(call).get("name"))


def _content(message: Json) -> object:
    content = message.get("content")
    if not isinstance(content, list):
        return content
    return "".join(it.get("text") or "" for it in content if it.get("type") == "text" and not it.get("thought"))


def _source(value: object) -> bytes:
    return value.encode(errors="replace") if isinstance(value, str) else _encoded(value)


def _encoded(value: object) -> bytes:
    return json.dumps(value).encode()


def _terms(verdict: Verdict) -> tuple[object, ...]:
    return tuple(getattr(verdict, name) for name in STATED_FIELDS)
