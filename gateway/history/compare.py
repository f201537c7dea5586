"""Describes how a stored value differs from the one that the journal gives."""

from collections.abc import Iterator
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import asdict

from contracts.amounts import plain
from gateway.config.convert import shown

_ABSENT = object()


def first_difference(stored: object, expected: object, name: str = "") -> str | None:
    """Such as `accounts.paper.portfolio.cash is 5, and the journal gives 4`. None when they are equal."""
    return next(_differences(stored, expected, name), None)


def _differences(stored: object, expected: object, path: str) -> Iterator[str]:
    if stored == expected:
        return
    if isinstance(stored, Struct) and isinstance(expected, Struct):
        stored, expected = asdict(stored), asdict(expected)
    if isinstance(stored, dict) and isinstance(expected, dict):
        for key in expected | stored:
            inner = f"{path}.{key}" if path else str(key)
            yield from _differences(stored.get(key, _ABSENT), expected.get(key, _ABSENT), inner)
    else:
        yield f"{path} is {_in_words(stored)}, and the journal gives {_in_words(expected)}"


def _in_words(value: object) -> str:
    if value is _ABSENT or value is None:
        return "nothing"
    return plain(value) if isinstance(value, Decimal) else shown(value)
