"""Streams as providers send them: each function gives the events for one text, or for one call's arguments."""

import json


def pieces(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


def sse(events, end="\n\n"):
    lines = [(f"event: {it['type']}\n" if "type" in it else "") + f"data: {json.dumps(it)}" for it in events]
    return "".join(line + end for line in lines)


def lines(events):
    return "".join(json.dumps(it) + "\n" for it in events)


def chunk(finish=None, index=0, **delta):
    choices = [{"index": index, "delta": delta, "finish_reason": finish}]
    return {"id": "c-1", "object": "chat.completion.chunk", "choices": choices}


def call_chunks(name, arguments, size=9, index=0, id="t1"):
    start = {"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": ""}}
    rest = [{"index": index, "function": {"arguments": it}} for it in pieces(arguments, size)]
    return [chunk(tool_calls=[it]) for it in (start, *rest)]


def chat_text(text, size=9, stop="stop"):
    return [chunk(role="assistant", content=""), *(chunk(content=it) for it in pieces(text, size)), chunk(stop)]


def chat_call(text, size=9, stop="tool_calls", name="submit_actions"):
    return [chunk(role="assistant", content=None), *call_chunks(name, text, size), chunk(stop)]


def _anthropic(block, deltas, stop):
    return [
        {"type": "message_start", "message": {"role": "assistant", "content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "ping"},
        *({"type": "content_block_delta", "index": 0, "delta": it} for it in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop, "stop_sequence": None}},
        {"type": "message_stop"},
    ]


def anthropic_text(text, size=9, stop="end_turn"):
    deltas = [{"type": "text_delta", "text": it} for it in pieces(text, size)]
    return _anthropic({"type": "text", "text": ""}, deltas, stop)


def anthropic_call(text, size=9, stop="tool_use", name="submit_actions"):
    deltas = [{"type": "input_json_delta", "partial_json": it} for it in pieces(text, size)]
    return _anthropic({"type": "tool_use", "id": "t1", "name": name, "input": {}}, deltas, stop)


def responses_text(text, size=9, stop="completed"):
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    return [
        {"type": "response.created", "response": {"object": "response", "status": "in_progress", "output": []}},
        *({"type": "response.output_text.delta", "delta": it} for it in pieces(text, size)),
        {"type": "response.output_text.done", "text": text},
        {"type": f"response.{stop}", "response": {"object": "response", "status": stop, "output": [message]}},
    ]


def gemini_text(text, size=9, stop="STOP"):
    parts = [{"content": {"role": "model", "parts": [{"text": it}]}} for it in (*pieces(text, size), "")]
    return [{"candidates": [it]} for it in (*parts[:-1], parts[-1] | {"finishReason": stop})]


def ollama_text(text, size=9, stop="stop"):
    events = [{"message": {"role": "assistant", "content": it}, "done": False} for it in pieces(text, size)]
    return [*events, {"message": {"role": "assistant", "content": ""}, "done": True, "done_reason": stop}]


def _bedrock(start, deltas, stop):
    return [
        {"messageStart": {"role": "assistant"}},
        {"contentBlockDelta": {"delta": {"reasoningContent": {"text": "Hm."}}, "contentBlockIndex": 0}},
        *([{"contentBlockStart": {"start": start, "contentBlockIndex": 1}}] if start else []),
        *({"contentBlockDelta": {"delta": it, "contentBlockIndex": 1}} for it in deltas),
        {"contentBlockStop": {"contentBlockIndex": 1}},
        {"messageStop": {"stopReason": stop}},
    ]


def bedrock_text(text, size=9, stop="end_turn"):
    return _bedrock(None, [{"text": it} for it in pieces(text, size)], stop)


def bedrock_call(text, size=9, stop="tool_use", name="submit_actions"):
    deltas = [{"toolUse": {"input": it}} for it in pieces(text, size)]
    return _bedrock({"toolUse": {"toolUseId": "t1", "name": name}}, deltas, stop)


# Each with its provider's stop reason for a length limit.
STREAMS = {
    chat_text: "length",
    chat_call: "length",
    anthropic_text: "max_tokens",
    anthropic_call: "max_tokens",
    responses_text: "incomplete",
    gemini_text: "MAX_TOKENS",
    ollama_text: "length",
    bedrock_text: "max_tokens",
    bedrock_call: "max_tokens",
}
FRAMINGS = (sse, lines, json.dumps)
