"""Typed access to the fields of a provider's reply. A field that is repeated or of the wrong type refuses the reply."""

from types import UnionType
from typing import Any

from contracts.reading import Repeated
from gateway.parsing.refusal import Budget, ambiguous, malformed

Json = dict[str, Any]


def field(holder: Json, kind: type | UnionType, *spellings: str) -> Any:
    """The value under any of `spellings`, or None if it is absent or null, as SDKs dump an absent field."""
    values = [holder[key] for key in spellings if holder.get(key) is not None]
    if not values:
        return None
    if len(values) > 1 or isinstance(values[0], Repeated):
        raise ambiguous(f"the reply gives {spellings[0]} more than once")
    if not isinstance(values[0], kind):
        raise malformed(f"the reply's {spellings[0]} has the wrong type")
    return values[0]


def inner(holder: Json, *spellings: str) -> Json:
    """The object under any of `spellings`, or an empty one."""
    return field(holder, dict, *spellings) or {}


def objects(holder: Json, key: str, budget: Budget) -> list[Json]:
    """The list of objects under `key`, or an empty one."""
    items: list[Any] = field(holder, list, key) or []
    budget.spend(4 * len(items))
    if not all(isinstance(item, dict) for item in items):
        raise malformed(f"the reply's {key} holds something other than objects")
    return items


def has_list(reply: Json, key: str, *marks: str) -> bool:
    """Whether `key` holds a list of objects with one of the keys `marks`, as a provider's list does."""
    items = reply.get(key)
    if isinstance(items, list) and items and isinstance(items[0], dict):
        return any(mark in items[0] for mark in marks)
    return isinstance(items, Repeated)
