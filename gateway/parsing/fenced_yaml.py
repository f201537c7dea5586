"""Parses the YAML in a code fence into the values that the same JSON would give.

PyYAML reads the syntax only. Its own typing would make `NO` false, `010` eight and `1:30` ninety, and would round
decimals, so an unquoted value is typed here as JSON types it, and is otherwise text.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from contracts.findings import finding
from contracts.reading import MAX_DEPTH, Garbled
from gateway.parsing import json_tokens as tokens
from gateway.parsing.refusal import Budget
from gateway.parsing.tolerant_json import Members, SyntaxFault
from gateway.parsing.tracing import TracedObject, TracedText, sliced
from gateway.parsing.vocabulary import is_ticker_key

LONGEST = 64 * 1024

_FENCE = re.compile(r"^([ \t]*+)```++[ \t]*+\r?$", re.MULTILINE)
_INDENT = re.compile(r"^[ \t]*+", re.MULTILINE)
# PyYAML is some fifty times slower than the JSON parsers.
_STEPS_A_FENCE, _STEPS_AN_EVENT, _CHARACTERS_A_STEP = 200, 6, 8


class Document(NamedTuple):
    """A YAML mapping or sequence, and where it stands in the text."""

    value: Any
    start: int
    end: int
    has_comments: bool


def closing_fence(text: str, start: int, budget: Budget) -> int | None:
    """Where the fence whose content begins at `start` closes. One indented past the content is text in a value."""
    indent = _INDENT.match(text, start)
    closers = (it for it in _FENCE.finditer(text, start) if indent and len(it[1]) <= len(indent[0]))
    end = next((it.start() for it in closers), None)
    budget.spend(((end or len(text)) - start) // 64)
    return end


def parse_yaml(text: str, start: int, end: int, budget: Budget) -> Document | None:
    """The document in `text[start:end]`, or None if it is empty or a lone scalar. Raises a `SyntaxFault`."""
    import yaml  # It takes 20 ms to import, and few responses need it.

    if end - start > LONGEST:
        raise SyntaxFault(finding("too_large", limit=LONGEST), start)
    budget.spend(_STEPS_A_FENCE + (end - start) // _CHARACTERS_A_STEP)
    try:
        return _Builder(text, start, yaml.parse(text[start:end], yaml.BaseLoader), budget).document()
    except yaml.MarkedYAMLError as error:
        raise _fault(f"is not valid at line {error.problem_mark.line + 1}", start) from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise _fault("has a character or an escape that is not valid", start) from None


def _fault(what: str, at: int) -> SyntaxFault:
    return SyntaxFault(finding("response_malformed", detail=f"its YAML {what}"), at)


class _Builder:
    """Builds values from PyYAML's events. `_end` follows the end of the last scalar or bracket."""

    def __init__(self, text: str, offset: int, events: Iterator[Any], budget: Budget) -> None:
        self._text = text
        self._offset = self._end = offset
        self._events = events
        self._budget = budget
        self._has_comments = False

    def document(self) -> Document | None:
        self._next()
        if _kind(self._next()) != "DocumentStart" or _kind(root := self._next()) == "Scalar":
            return None
        start = self._end = self._start_of(root)
        value = self._value(root, 0)
        self._next()
        if _kind(self._next()) != "StreamEnd":
            raise _fault("holds more than one document", self._offset)
        return Document(value, start, self._end, self._has_comments)

    def _value(self, event: Any, depth: int, key: str = "") -> Any:
        if _kind(event) == "Alias" or event.tag is not None:
            raise _fault("uses an alias or a tag; write each value out", self._offset)
        if _kind(event) == "Scalar":
            return self._scalar(event, key)
        if depth == MAX_DEPTH:
            raise SyntaxFault(finding("too_deep", limit=MAX_DEPTH), self._offset)
        if _kind(event) == "MappingStart":
            return self._mapping(event, depth + 1)
        return [self._value(item, depth + 1) for item in self._children(event)]

    def _mapping(self, opener: Any, depth: int) -> Any:
        members = Members()
        for name in self._children(opener):
            if _kind(name) != "Scalar" or name.value == "<<":
                raise _fault("has a key that is not plain text", self._offset)
            key, key_start, key_end = str(self._string(name)), self._start_of(name), self._end
            given = self._next()
            start = self._start_of(given)
            # In `{pct: 12,5}`, the 5 is a key with no value, and 12 must not pass for the size.
            members.has_stray |= ":" not in self._text[key_end:start]
            members.add(key, self._value(given, depth, key))
            if isinstance(self._text, TracedText):
                members.locate(key, self._text.span(key_start, key_end), self._text.span(start, self._end))
        start = self._start_of(opener)
        if members.has_stray:
            return Garbled(self._text[start : self._end])
        if not isinstance(self._text, TracedText):
            return members.finish()
        return TracedObject(members.finish(), self._text.span(start, self._end), members.key_spans, members.value_spans)

    def _children(self, opener: Any) -> Iterator[Any]:
        while _kind(event := self._next()) not in ("MappingEnd", "SequenceEnd"):
            yield event
        if opener.flow_style:
            self._move_past(event)

    def _scalar(self, event: Any, key: str) -> Any:
        text = self._string(event)
        if event.style or is_ticker_key(key):
            return text
        value = None if text == "~" else tokens.literal(text)
        return text if isinstance(value, Garbled) else value

    def _string(self, event: Any) -> str:
        self._move_past(event)
        # An escape can spell half a surrogate pair.
        value: str = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if not isinstance(self._text, TracedText):
            return value
        start = self._start_of(event)
        if (at := self._text.find(value, start, self._end)) >= 0:
            return sliced(self._text, at, at + len(value))
        span = self._text.span(start, self._end)
        return TracedText.of(value, [span.start] * len(value), [span.end] * len(value))

    def _move_past(self, event: Any) -> None:
        start, end = self._start_of(event), self._offset + event.end_mark.index
        header = self._text[start:end].partition("\n")[0] if getattr(event, "style", None) in ("|", ">") else ""
        self._has_comments |= "#" in self._text[self._end : start] or "#" in header
        self._end = end

    def _start_of(self, event: Any) -> int:
        return self._offset + int(event.start_mark.index)

    def _next(self) -> Any:
        self._budget.spend(_STEPS_AN_EVENT)
        return next(self._events)


def _kind(event: object) -> str:
    return type(event).__name__.removesuffix("Event")
