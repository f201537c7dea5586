"""Patterns over tokens.

A pattern is words and kinds of token in order, with `[optional]`, `(this | that)`, `<name: captured>`, `*` for a repeat
(`*?` for the shortest), `ANY` for any token and `~` for an optional plural. It matches a whole clause or nothing.
"""

import re
from collections.abc import Iterable
from functools import cache
from typing import TypeVar

from gateway.assistant.grammar.tokens import Tokens

Found = dict[str, Tokens]

_T = TypeVar("_T")
_PIECE = re.compile(r"<\w+:|\*\?|[][()|>*]|[^][()|<>*\s]+")
_SYNTAX = {"[": "(?:", "]": ")?", "(": "(?:", ")": ")", ">": ")", "|": "|", "*": "*", "*?": "*?"}


def match(pattern: str, tokens: Tokens) -> Found | None:
    """The non-empty captures by name, or None unless `pattern` matches all of `tokens`."""
    return _match(pattern, tokens, _shape(tokens))


def first_match(patterns: Iterable[tuple[_T, str]], tokens: Tokens) -> tuple[_T, Found] | None:
    """Tries (key, pattern) pairs in order, and returns the key and captures of the first that matches."""
    shape = _shape(tokens)
    return next(((key, found) for key, it in patterns if (found := _match(it, tokens, shape)) is not None), None)


def fits(pattern: str, tokens: Tokens) -> bool:
    return _compiled(pattern).fullmatch(_shape(tokens)) is not None


def mentions(pattern: str, tokens: Tokens) -> bool:
    return fits(f"ANY* ({pattern}) ANY*", tokens)


def _shape(tokens: Tokens) -> str:
    return "".join([f"{token.shape} " for token in tokens])


def _match(pattern: str, tokens: Tokens, shape: str) -> Found | None:
    found = _compiled(pattern).fullmatch(shape)
    if found is None:
        return None
    return {
        name: tokens[shape.count(" ", 0, found.start(name)) : shape.count(" ", 0, found.end(name))]
        for name, text in found.groupdict().items()
        if text
    }


@cache  # Patterns are constants of this package.
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile("".join(map(_translated, _PIECE.findall(pattern))))


def _translated(piece: str) -> str:
    if piece.startswith("<"):
        return f"(?P<{piece[1:-1]}>"
    if piece == "ANY":
        return "(?:[^ ]+ )"
    return _SYNTAX.get(piece) or f"(?:{re.escape(piece.removesuffix('~'))}{'s?' * piece.endswith('~')} )"
