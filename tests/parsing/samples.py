"""Actions and provider replies that the tests of the reader share."""

import json

from contracts.actions import ContractRules
from contracts.findings import Finding
from gateway.parsing.reader import read

RULES = ContractRules()

BUY = {"ticker": "SPY", "action": "buy", "pct": 10}
SELL = {"ticker": "GLD", "action": "sell", "pct": 100}
buy, sell = json.dumps(BUY), json.dumps(SELL)
PLAN = json.dumps({"actions": [BUY]})
DRAFT = json.dumps({"actions": [SELL]})


def outcome(body, rules=RULES):
    """The items that were read, or the code that refused them."""
    result = read(json.dumps(body) if isinstance(body, dict | list) else body, rules)
    return result.code if isinstance(result, Finding) else result.items


def call(name, arguments):
    return {"id": "c1", "type": "function", "function": {"name": name, "arguments": arguments}}


def choice(content=None, finish="stop", **message):
    nulls = {"refusal": None, "tool_calls": None, "function_call": None, "audio": None}
    return {"finish_reason": finish, "message": {"role": "assistant", "content": content, **nulls, **message}}


def chat(content=None, finish="stop", **message):
    return {"object": "chat.completion", "choices": [choice(content, finish, **message)], "usage": None}


def said(text, **item):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}], **item}


def responses(*output, status="completed", **reply):
    nulls = {"error": None, "incomplete_details": None}
    return {"object": "response", "status": status, "output": list(output), **nulls, **reply}


def anthropic(*content, stop="end_turn"):
    return {"type": "message", "role": "assistant", "stop_reason": stop, "content": list(content)}


def block(text):
    return {"type": "text", "text": text, "citations": None}


def gemini(*parts, finish="STOP"):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, "finishReason": finish}]}


def ollama(content="", done=True, reason="stop", **message):
    return {"done": done, "done_reason": reason, "message": {"role": "assistant", "content": content, **message}}


def converse(*content, stop="end_turn"):
    return {"output": {"message": {"role": "assistant", "content": list(content)}}, "stopReason": stop, "usage": {}}


def langchain(content="", finish="stop", **message):
    """As `AIMessage.model_dump` gives it."""
    empty = {"additional_kwargs": {}, "name": None, "tool_calls": [], "invalid_tool_calls": []}
    return {"content": content, "response_metadata": {"finish_reason": finish}, "type": "ai", **empty, **message}


def constructed(message, name="AIMessage"):
    """As LangChain's `dumpd` gives it."""
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", name], "kwargs": message}


def fenced(text):
    return f"```yaml\n{text}\n```"
