"""Parses the few fields of a chat request that the gateway uses. The provider validates the rest."""

from typing import Any

from msgspec import Struct

from gateway.config.convert import InvalidInput, convert
from gateway.config.model import BudgetRequest
from gateway.config.values import Label
from gateway.llm.chat_reasoning import as_issued

_NOT_PARAMETERS = ("messages", "budget")


class _Own(Struct, frozen=True):
    model: Label | None = None
    budget: BudgetRequest | None = None


class ChatRequest(Struct, frozen=True):
    messages: list[dict[str, Any]]
    parameters: dict[str, Any]
    model: str | None
    budget: BudgetRequest | None
    stream: bool
    stream_usage: bool
    required: frozenset[str]
    """Every key that the bot's own schemas require."""

    @property
    def uses_tools(self) -> bool:
        offered = self.parameters.get("tools") or self.parameters.get("functions")
        return bool(offered) or any(it.get("tool_calls") for it in self.messages)


def parse_request(body: dict[str, Any]) -> ChatRequest:
    messages, stream, options = body.get("messages"), body.get("stream"), body.get("stream_options") or {}
    if not (isinstance(messages, list) and messages and all(isinstance(it, dict) for it in messages)):
        raise InvalidInput("messages must be a list of one or more objects")
    if body.get("n") not in (None, 1):
        raise InvalidInput("n must be 1 or left out: several choices would be several decisions")
    if not isinstance(stream, bool | None) or not isinstance(options, dict):
        raise InvalidInput("stream must be true or false, and stream_options an object")
    own = convert({name: body[name] for name in _Own.__struct_fields__ if body.get(name) is not None}, _Own)
    parameters = {name: value for name, value in body.items() if name not in _NOT_PARAMETERS}
    usage = options.get("include_usage") is True
    required = _required_keys(body)
    return ChatRequest(as_issued(messages), parameters, own.model, own.budget, bool(stream), usage, required)


def _required_keys(body: dict[str, Any]) -> frozenset[str]:
    keys: set[str] = set()
    unseen = [body.get(name) for name in ("response_format", "tools", "functions")]
    while unseen:
        if isinstance(node := unseen.pop(), dict):
            unseen += node.values()
            if isinstance(required := node.get("required"), list):
                keys.update(key for key in required if isinstance(key, str))
        elif isinstance(node, list):
            unseen += node
    return frozenset(keys)
