"""Findings: the notes and reasons that the gateway gives about a response or an action."""

from decimal import Decimal
from typing import final

from msgspec import Struct

from contracts.amounts import plain
from contracts.codes import CODES, Disposition

_LONGEST_DETAIL = 240


@final
class Finding(Struct, frozen=True, omit_defaults=True, gc=False):
    """A note on an admitted action, or the reason why an action or a response went no further."""

    code: str
    disposition: Disposition
    message: str


def finding(code: str, /, **details: object) -> Finding:
    """The only way to build a finding. A code that is missing from the table blocks."""
    entry = CODES.get(code)
    if entry is None:
        return Finding(code, "block", f"unregistered finding {code}")
    for name, value in details.items():
        if type(value) is not str:
            value = details[name] = plain(value) if type(value) is Decimal else str(value)
        if len(value) > _LONGEST_DETAIL or not value.isprintable():
            details[name] = shortened(printable(value[: _LONGEST_DETAIL + 1]), _LONGEST_DETAIL)
    return Finding(code, entry.disposition, entry.message.format_map(details))


def printable(text: str) -> str:
    """`text` with control characters, invisible ones and lone surrogates escaped, so it is one line of UTF-8."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[:longest] + "…"
