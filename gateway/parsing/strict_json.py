"""Parses valid JSON quickly with msgspec, keeping exact digits. Anything else is left to the tolerant parser."""

import json
import re
from decimal import Decimal
from typing import Any, Final

import msgspec

from contracts.reading import MAX_DEPTH
from gateway.parsing.refusal import Budget

NOT_STRICT: Final = object()

_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_encode = msgspec.json.Encoder().encode
_find_end = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b":[{"))
_COLON, _BACKSLASH = b":\\"


def parse_strict(data: bytes, levels: int = MAX_DEPTH) -> Any:
    """The value of `data`, or `NOT_STRICT` unless it is valid JSON, not too deep, with no repeated key."""
    try:
        value = _decode(data)
        written = _encode(value)
    except (msgspec.DecodeError, ValueError, ArithmeticError, RecursionError):
        return NOT_STRICT
    structure = data.translate(None, _NOT_STRUCTURE)
    colons = structure.count(_COLON)
    # msgspec keeps the last of a repeated key, which loses a colon. Only an escaped colon could make up for it.
    if written.count(_COLON) != colons or (_BACKSLASH in data and _ESCAPED_COLON.search(data)):
        return NOT_STRICT
    if len(structure) - colons > levels and _too_deep(value, levels):
        return NOT_STRICT
    return value


def parse_strict_at(text: str, start: int, levels: int, budget: Budget) -> tuple[Any, int]:
    """`parse_strict` of the value that starts at `start`, and its end."""
    if budget.strict_characters < 0:
        return NOT_STRICT, start
    try:
        end = _find_end(text, start)[1]
        value = parse_strict(text[start:end].encode(), levels)
    except json.JSONDecodeError as error:
        # A string that is never closed is reported at its start.
        value, end = NOT_STRICT, len(text) if error.msg.startswith("Unterminated") else error.pos
    except RecursionError:
        value, end = NOT_STRICT, len(text)
    if value is NOT_STRICT:
        # A JSONDecodeError has a price of its own, and counts the lines before it.
        budget.strict_characters -= end - start + 2048 + end // 64
    return value, end


def _too_deep(value: Any, levels: int) -> bool:
    level = [value] if type(value) in (dict, list) else []
    for _ in range(levels):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True
