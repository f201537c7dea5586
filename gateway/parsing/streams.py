"""Joins the events of a streamed reply into the reply that the provider sends without streaming.

The result is unwrapped like any other reply, so a stream that ends before its stop reason is refused there.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from gateway.parsing.refusal import Budget, Refusal, malformed, truncated
from gateway.parsing.reply_fields import Json, field, has_list, inner, objects
from gateway.parsing.stop_reasons import excerpt, refuse_cut_off, refuse_error, refused
from gateway.parsing.strict_json import NOT_STRICT, parse_strict
from gateway.parsing.tolerant_json import Parser, SyntaxFault
from gateway.parsing.tracing import TracedText, joined, sliced

_OTHER_LINE = r"(?:event|id|retry)?:[^\r\n]*+"
_STARTS_EVENTS = re.compile(rf"\s*+(?>{_OTHER_LINE}\s*+)*+data: ?\{{")
_LINE = re.compile(rf"\s*+(?:data: ?(?P<data>[^\r\n]*+)|{_OTHER_LINE}|(?P<stray>[^\r\n]++)|\Z)")
_DONE = "[DONE]"
_ANTHROPIC_EVENTS = ("message_start", "content_block_start", "content_block_delta", "ping")
_BEDROCK_EVENTS = ("messageStart", "contentBlockStart", "contentBlockDelta")
_STEPS_AN_EVENT = 3


def server_sent_events(text: str, budget: Budget) -> list[Json] | None:
    """The JSON of each `data:` line, or None unless `text` is a provider's stream of server-sent events."""
    if not _STARTS_EVENTS.match(text):
        return None
    events = _events(text, budget)
    try:
        first = next(events)
    except Refusal:
        return None  # It may be a model's own `data: {`, with JSON over several lines.
    return [first, *events] if _provider_of(first) else None


def is_stream(values: list[Any]) -> bool:
    """Whether `values` start with an event of a provider's stream."""
    return bool(values) and isinstance(values[0], dict) and _provider_of(values[0]) is not None


def assemble(events: list[Any], budget: Budget) -> Json:
    """The whole reply that `events` spell out. They must pass `is_stream`."""
    join = _provider_of(events[0])
    assert join is not None
    budget.spend(_STEPS_AN_EVENT * len(events))
    for event in events:
        if not isinstance(event, dict):
            raise malformed("the stream has an event that is not an object")
        refuse_error(event)
        refuse_cut_off(event)
    return join(events, budget)


def _events(text: str, budget: Budget) -> Iterator[Json]:
    is_done = False
    for line in _LINE.finditer(text):
        budget.spend(1)
        if (data := line["data"]) is None and line["stray"] is None:
            continue
        if is_done:
            raise malformed(f"the stream goes on after {_DONE}")
        if data and data.rstrip() == _DONE:
            is_done = True
        elif data and isinstance(event := _parsed(sliced(text, *line.span("data")), budget), dict):
            yield event
        elif text[line.end() :].strip():
            raise malformed("the stream has a line that is not an event")
        else:
            raise truncated("the stream ends in the middle of an event")


def _parsed(data: str, budget: Budget) -> Any:
    """The one JSON value that fills `data`, or None."""
    if not isinstance(data, TracedText) and (value := parse_strict(data.encode())) is not NOT_STRICT:
        return value
    parser = Parser(data, 0, budget)
    try:
        value = parser.parse() if data.startswith("{") else None
    except SyntaxFault:
        return None
    return None if data[parser.at :].strip() else value


def _openai_chat(chunks: list[Json], budget: Budget) -> Json:
    if len({field(chunk, str, "id") for chunk in chunks} - {None, ""}) > 1:
        raise malformed("its chunks belong to more than one reply")
    choices = []
    for pieces in _by_index(chunks, "choices", budget):
        deltas = [inner(piece, "delta") for piece in pieces]
        has_output = [any(map(delta.get, ("content", "tool_calls", "function_call"))) for delta in deltas]
        reason = _stop_reason(pieces, has_output, "finish_reason")
        choices.append({"message": _message(deltas, budget), "finish_reason": reason})
    return {"choices": choices or [{"finish_reason": None}]}


def _ollama(chunks: list[Json], budget: Budget) -> Json:
    if any(field(chunk, bool, "done") for chunk in chunks[:-1]):
        raise malformed("the stream goes on after its stop reason")
    deltas = [inner(chunk, "message") or {"content": field(chunk, str, "response")} for chunk in chunks]
    # Ollama sends each call whole.
    calls = [call for delta in deltas for call in objects(delta, "tool_calls", budget)]
    message = _message([delta | {"tool_calls": None} for delta in deltas], budget)
    return chunks[-1] | {"done": chunks[-1].get("done"), "message": message | {"tool_calls": calls}}


def _gemini(chunks: list[Json], budget: Budget) -> Json:
    candidates = []
    for pieces in _by_index(chunks, "candidates", budget):
        contents = [inner(piece, "content") for piece in pieces]
        parts = [objects(content, "parts", budget) for content in contents]
        has_output = [any(any(part.values()) for part in own) for own in parts]
        reason = _stop_reason(pieces, has_output, "finishReason", "finish_reason")
        content = {"role": _other_role(contents, "model"), "parts": [part for own in parts for part in own]}
        candidates.append({"content": content, "finishReason": reason})
    return {"candidates": candidates}


def _anthropic(events: list[Json], budget: Budget) -> Json:
    kinds = [kind for event in events if (kind := field(event, str, "type")) != "ping"]
    if kinds[:1] != ["message_start"] or kinds[-1] != "message_stop":
        raise truncated("the stream does not run from message_start to message_stop")
    if kinds.count("message_start") > 1:
        raise malformed("its events belong to more than one reply")
    blocks: dict[int | None, tuple[Json, list[Json]]] = {}
    reason = None
    for event in events:
        kind, index = event.get("type"), field(event, int, "index")
        if kind == "content_block_start" and index not in blocks:
            blocks[index] = inner(event, "content_block"), []
        elif kind == "content_block_delta" and index in blocks:
            blocks[index][1].append(inner(event, "delta"))
        elif kind in ("content_block_start", "content_block_delta"):
            raise malformed("the stream's content blocks are out of order")
        elif kind == "message_delta":
            refuse_cut_off(delta := inner(event, "delta"))
            reason = field(delta, str, "stop_reason") or reason
    content = [
        start | {"text": _text([start, *deltas], "text"), "input": _text(deltas, "partial_json") or start.get("input")}
        for start, deltas in blocks.values()
    ]
    start = next(event for event in events if event.get("type") == "message_start")
    return {"role": field(inner(start, "message"), str, "role"), "stop_reason": reason, "content": content}


def _bedrock(events: list[Json], budget: Budget) -> Json:
    """Each event is an object with one key, which names its kind."""
    kinds = [kind for event in events for kind in event if kind != "metadata"]
    if failure := next((kind for kind in kinds if kind.endswith("Exception")), None):
        raise refused(f"the provider reports an error: {excerpt(failure)}")
    if kinds[0] != "messageStart" or "messageStop" not in kinds:
        raise truncated("the stream does not run from messageStart to messageStop")
    if not all(kind.startswith("contentBlock") for kind in kinds[1:-1]):
        raise malformed("the stream goes on after its stop reason")
    blocks: dict[int | None, list[Json]] = {}
    for event in events:
        if piece := inner(event, "contentBlockStart", "contentBlockDelta"):
            blocks.setdefault(field(piece, int, "contentBlockIndex"), []).append(inner(piece, "start", "delta"))
    content: list[Json] = []
    for pieces in blocks.values():
        uses = [use for piece in pieces if (use := inner(piece, "toolUse"))]
        content.append(
            {"toolUse": uses[0] | {"input": _text(uses, "input")}} if uses else {"text": _text(pieces, "text")}
        )
    start, stop = (next(inner(it, kind) for it in events if kind in it) for kind in ("messageStart", "messageStop"))
    message = {"role": field(start, str, "role"), "content": content}
    return {"output": {"message": message}, "stopReason": field(stop, str, "stopReason")}


def _openai_responses(events: list[Json], budget: Budget) -> Json:
    """The last event repeats the whole reply."""
    *earlier, last = (
        field(event, str, "type") in ("response.completed", "response.incomplete", "response.failed")
        for event in events
    )
    if any(earlier):
        raise malformed("the stream goes on after its stop reason")
    if not last:
        raise truncated("the stream ends before response.completed")
    return inner(events[-1], "response") | {"object": "response"}


def _by_index(chunks: list[Json], key: str, budget: Budget) -> list[list[Json]]:
    """The pieces of each choice or candidate, in order."""
    pieces: dict[int, list[Json]] = {}
    for piece in (piece for chunk in chunks for piece in objects(chunk, key, budget)):
        refuse_error(piece)
        refuse_cut_off(piece)
        pieces.setdefault(field(piece, int, "index") or 0, []).append(piece)
    return list(pieces.values())


def _stop_reason(pieces: list[Json], has_output: list[bool], *spellings: str) -> str | None:
    """Routers repeat the stop reason in a last chunk, but nothing may add to the answer after it."""
    reasons = [field(piece, str, *spellings) for piece in pieces]
    first = next((at for at, reason in enumerate(reasons) if reason), None)
    if first is None:
        return None
    if any(has_output[first + 1 :]) or len(set(filter(None, reasons))) > 1:
        raise malformed("the stream goes on after its stop reason")
    return str(reasons[first])


def _message(deltas: list[Json], budget: Budget) -> Json:
    """The chat message that `deltas` spell out."""
    blocks: list[Json] = []
    calls: dict[tuple[int | None, str | None], list[Json]] = {}
    ids: dict[int | None, str | None] = {}
    for delta in deltas:
        text = delta.get("content")
        blocks += [{"text": text}] if isinstance(text, str) else objects(delta, "content", budget)
        legacy = inner(delta, "function_call")
        for piece in objects(delta, "tool_calls", budget) or ([{"function": legacy}] if legacy else []):
            # Some servers give every call the same index, so a new id starts a new call too.
            index = field(piece, int, "index")
            ids[index] = field(piece, str, "id") or ids.get(index)
            calls.setdefault((index, ids[index]), []).append(inner(piece, "function"))
    return {
        "role": _other_role(deltas, "assistant"),
        "content": blocks,
        "refusal": _text(deltas, "refusal"),
        "tool_calls": [{"name": _name(it), "arguments": _text(it, "arguments")} for it in calls.values()],
    }


def _other_role(pieces: list[Json], own: str) -> str | None:
    return next((role for piece in pieces if (role := field(piece, str, "role")) and role != own), None)


def _name(pieces: list[Json]) -> str | None:
    """A tool's name may come in parts, or whole in every chunk."""
    names = [name for piece in pieces if (name := field(piece, str, "name"))]
    return joined(names[:1] if len(set(names)) == 1 else names) or None


def _text(pieces: list[Json], key: str) -> str:
    return joined([text for piece in pieces if (text := field(piece, str, key))])


def _is_chat_chunk(event: Json) -> bool:
    # Azure opens with a chunk that has no choices.
    return has_list(event, "choices", "delta") or (event.get("choices") == [] and "prompt_filter_results" in event)


def _is_gemini_chunk(event: Json) -> bool:
    # One that has its stop reason is a whole reply.
    first = event["candidates"][0] if isinstance(event.get("candidates"), list) and event["candidates"] else None
    return (
        isinstance(first, dict) and "content" in first and not (first.get("finishReason") or first.get("finish_reason"))
    )


_Join = Callable[[list[Json], Budget], Json]
# How to recognise the first event of each provider's stream, and how to join its events.
_STREAMS: tuple[tuple[Callable[[Json], bool], _Join], ...] = (
    (_is_chat_chunk, _openai_chat),
    (lambda event: isinstance(kind := event.get("type"), str) and kind.startswith("response."), _openai_responses),
    (lambda event: event.get("type") in _ANTHROPIC_EVENTS, _anthropic),
    (lambda event: not event.keys().isdisjoint(_BEDROCK_EVENTS), _bedrock),
    (_is_gemini_chunk, _gemini),
    (lambda event: event.get("done") is False and ("message" in event or "response" in event), _ollama),
)


def _provider_of(event: Json) -> _Join | None:
    return next((join for recognises, join in _STREAMS if recognises(event)), None)
