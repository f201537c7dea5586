"""Extracts a tool call's name and arguments from the objects that providers use for one."""

import re
from typing import Any, NamedTuple

from contracts.reading import Repeated
from gateway.parsing.refusal import ambiguous
from gateway.parsing.tracing import TracedObject, TracedText, with_members
from gateway.parsing.vocabulary import ACTION_KEY

_NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name", "recipient_name")
_ARGUMENT_KEYS = ("arguments", "input", "args", "parameters", "params", "tool_input", "action_input")
_WRAPPER_KEYS = ("function", "function_call", "functionCall", "tool_call", "toolUse", "custom")
_ORDERS_ARGUMENT = re.compile(
    r"(?:order|trade|decision|action)_?list|(?:order|trade|decision)s?|plan|batch|payload|request|data|json|input", re.I
)


class Call(NamedTuple):
    name: str
    arguments: Any
    complete: bool = True


def as_call(value: Any) -> Call | None:
    """The call that `value` describes, in any provider's spelling."""
    if not isinstance(value, dict):
        return None
    if any(isinstance(value.get(key), Repeated) for key in (*_WRAPPER_KEYS, *_ARGUMENT_KEYS)):
        raise ambiguous("a tool call gives a key more than once")
    for key in _WRAPPER_KEYS:
        if isinstance(value.get(key), dict):
            return as_call(value[key])
    names = [value[key] for key in _NAME_KEYS if value.get(key) is not None]
    arguments = [value[key] for key in _ARGUMENT_KEYS if key in value]
    if not names or not arguments:
        return None
    if len(arguments) > 1 or any(not isinstance(name, str) or name != names[0] for name in names):
        raise ambiguous("a tool call has no single name and set of arguments")
    return Call(names[0], arguments[0])


def tool_named_in(value: dict[str, Any]) -> str | None:
    """The tool's name in an object such as `{"tool": "buy", "ticker": "SPY"}`, whose arguments are not nested."""
    return next((value[key] for key in _NAME_KEYS if key != "name" and isinstance(value.get(key), str)), None)


def flat_call(tool: str, value: dict[str, Any]) -> Call:
    arguments = {key: given for key, given in value.items() if key not in _NAME_KEYS or given != tool}
    return Call(tool, with_members(value, arguments))


def orders_argument(arguments: Any) -> str | None:
    """The only argument that is named like `orders`. In a call to a tool that carries orders, it holds the actions."""
    names = [key for key in arguments if _ORDERS_ARGUMENT.fullmatch(key)] if isinstance(arguments, dict) else []
    return names[0] if len(names) == 1 and isinstance(arguments[names[0]], dict | list | str) else None


def action_of(tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The action that a call to a tool such as `buy` states. A different action word in `arguments` is a repeat."""
    own = arguments.get(ACTION_KEY)
    action = with_members(arguments, arguments | {ACTION_KEY: tool if own in (None, tool) else Repeated((tool, own))})
    if isinstance(action, TracedObject) and isinstance(tool, TracedText):
        action.value_spans[ACTION_KEY] = tool.span(0, len(tool))
    return action
