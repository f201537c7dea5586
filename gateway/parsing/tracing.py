"""Values that remember where they stood in the raw response.

Parsing a `TracedText` gives traced strings and objects, so `locate` runs the very code that `read` does.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from contracts.reading import Span


class TracedText(str):
    """A string that knows its place in the response: character `i` is at `starts[i]:ends[i]`, escapes included."""

    starts: Sequence[int]
    ends: Sequence[int]

    @classmethod
    def of(cls, text: str, starts: Sequence[int], ends: Sequence[int]) -> Self:
        traced = cls(text)
        traced.starts, traced.ends = starts, ends
        return traced

    @classmethod
    def whole(cls, text: str) -> Self:
        return cls.of(text, range(len(text)), range(1, len(text) + 1))

    def span(self, start: int, end: int) -> Span:
        return Span(self.starts[start], self.ends[end - 1] if end > start else self.starts[start])

    def excerpt(self, value: str, start: int, end: int, escapes: Iterable[tuple[int, int]]) -> "TracedText":
        """Trace `value`, which is `self[start:end]` with each range in `escapes` read as one character."""
        starts: list[int] = []
        ends: list[int] = []
        for escape_start, escape_end in escapes:
            starts += self.starts[start : escape_start + 1]
            ends += self.ends[start:escape_start]
            ends.append(self.ends[escape_end - 1])
            start = escape_end
        return TracedText.of(value, [*starts, *self.starts[start:end]], [*ends, *self.ends[start:end]])


class TracedObject(dict[str, Any]):
    def __init__(self, members: dict[str, Any], span: Span, keys: dict[str, Span], values: dict[str, Span]) -> None:
        super().__init__(members)
        self.span = span
        self.key_spans = keys
        self.value_spans = values


def sliced(text: str, start: int, end: int) -> str:
    """`text[start:end]`, keeping its position if it is a `TracedText`."""
    return text.excerpt(text[start:end], start, end, ()) if isinstance(text, TracedText) else text[start:end]


def joined(parts: list[str]) -> str:
    """`"".join(parts)`, keeping their positions if they are `TracedText`."""
    text = "".join(parts)
    traced = [part for part in parts if isinstance(part, TracedText)]
    if not traced:
        return text
    starts = [at for part in traced for at in part.starts]
    return TracedText.of(text, starts, [at for part in traced for at in part.ends])


def with_members(original: dict[str, Any], members: dict[str, Any]) -> dict[str, Any]:
    """`members`, with the spans of `original` if it has any."""
    if not isinstance(original, TracedObject):
        return members
    return TracedObject(members, original.span, original.key_spans, dict(original.value_spans))


def with_key_as(field: str, action: dict[str, Any], holder: dict[str, Any], key: str) -> dict[str, Any]:
    """A copy of `action`, which is `holder[key]`, with `field` set to `key` and given the key's span."""
    members = {field: key, **action}
    members[field] = key
    if not isinstance(holder, TracedObject) or not isinstance(action, TracedObject):
        return members
    key_span = holder.key_spans[key]
    span = Span(key_span.start, action.span.end)
    return TracedObject(members, span, action.key_spans, {**action.value_spans, field: key_span})
