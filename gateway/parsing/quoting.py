"""Formats values from a response for use in a finding's message."""

from collections.abc import Sequence
from decimal import Decimal

from contracts.amounts import plain
from contracts.findings import printable, shortened
from contracts.reading import Garbled

_LONGEST_QUOTE = 48
_MOST_LISTED = 6


def quoted(value: object) -> str:
    """A value from a response, shortened to one line. Text is put in quotes, with its own quotes escaped."""
    if isinstance(value, str):
        text = value[: _LONGEST_QUOTE + 1].replace("\\", "\\\\").replace('"', '\\"')
        return f'"{shortened(printable(text), _LONGEST_QUOTE)}"'
    if isinstance(value, Garbled):
        return quoted(value.text)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | Decimal):
        return shortened(plain(Decimal(value)), _LONGEST_QUOTE)
    if value is None:
        return "null"
    return "{...}" if isinstance(value, dict) else "[...]"


def listed(values: Sequence[object]) -> str:
    """The first few of `values`, quoted, and how many more there are."""
    words = [quoted(value) for value in values[:_MOST_LISTED]]
    if len(values) > _MOST_LISTED:
        words.append(f"{len(values) - _MOST_LISTED} more")
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"
