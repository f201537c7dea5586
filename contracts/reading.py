"""What the reader hands to admission."""

from typing import Any, Literal, NamedTuple

from msgspec import Struct

from contracts.findings import Finding

MAX_BYTES = 1024 * 1024
MAX_ACTIONS = 1000
MAX_DEPTH = 64
UNLISTED_TOOL = "is not listed under order_tools"
"""In the refusal of a call to another tool. By it, the contract knows to look for a dialect that has that tool."""


class Garbled(Struct, frozen=True):
    """A value with certain boundaries and no single reading, such as `NaN`, `10 ~ 15` or `1/3`."""

    text: str


class Repeated(Struct, frozen=True):
    """Stands in for the values of a key that one object gave more than once."""

    values: tuple[Any, ...]


class Layout(NamedTuple):
    """How a response arranged its actions. The default is the contract's own way."""

    form: Literal["array", "map", "objects"] = "array"
    wrapper: str | None = "actions"
    """The key that they stand under, as written."""
    outer: tuple[str, ...] = ()
    """The keys of any objects around that one, outermost first."""


class Reading(Struct, frozen=True):
    """The actions of a response, not yet judged.

    A value is a str, int, Decimal, bool, None, list, dict, `Garbled` or `Repeated`, and never a float.
    """

    items: list[Any]
    notes: tuple[Finding, ...] = ()
    commentary: dict[str, Any] | None = None
    """The keys that stood beside the actions."""
    layout: Layout = Layout()


class Span(NamedTuple):
    """A half-open range of code points in the decoded raw response."""

    start: int
    end: int


class Location(Struct, frozen=True):
    """Where one action stands in the raw response, and where each of its values does, by key as written."""

    span: Span
    values: dict[str, Span]
