"""The types in which the grammar returns its result."""

from datetime import date, datetime
from typing import Literal

from msgspec import Struct

from contracts.findings import Finding

Span = tuple[int, int]
"""The words `text[start:end]`."""
Provenance = Literal["stated", "defaulted", "derived", "unsupported"]
Intent = Literal[
    "orders",
    "cancel",
    "limits",
    "edit",
    "remove",
    "confirm",
    "reject",
    "answer",
    "replay",
    "pause",
    "data",
    "help",
    "advice",
]
Topic = Literal[
    "rejection", "positions", "cash", "pnl", "orders", "limits", "status", "draft", "exits", "margin", "headroom"
]


class Vocabulary(Struct, frozen=True):
    tickers: frozenset[str]
    today: date
    aliases: dict[str, str] = {}
    """Upper-case alias to listed ticker."""
    groups: frozenset[str] = frozenset()
    shorts: bool = False
    """Whether the account carries shorts."""
    perpetuals: bool = False
    """Whether its entries take a leverage."""
    held_short: frozenset[str] = frozenset()
    currency: str = "USD"
    strategies: frozenset[str] = frozenset()
    """The names of the account's."""
    has_subunits: bool = False
    """Whether it trades what is quoted in hundredths of its currency."""
    names: dict[str, str] = {}
    """By ticker, what people call it."""
    now: datetime | None = None
    """Without it, no period is shorter than a day."""


class Field(Struct, frozen=True):
    name: str
    value: str
    """As the contract or the configuration takes it: "12.5", "2%" for a stop's distance, "15m", "2026-03-01"."""
    provenance: Provenance = "stated"
    span: Span | None = None


class Term(Struct, frozen=True):
    """One order, one limit or one cancel.

    An order has the contract's fields. It lacks `ticker` or `action` when the words leave them to an earlier turn.
    Its `basis` says whether its `notional` is the position's "size" or its "margin".
    A limit has one field under the limit's key, after a `ticker` or a `group` if it is for one. `restricted` holds
    one ticker. A `lift` is a limit to unset: its value is "off", or the ticker to take off `restricted`.
    A `cancel` has what the words say of the orders that it is for.
    """

    kind: Literal["order", "limit", "lift", "cancel"]
    fields: tuple[Field, ...]
    span: Span

    @property
    def values(self) -> dict[str, str]:
        return {field.name: field.value for field in self.fields}


class Option(Struct, frozen=True):
    """One answer to a gap. It sets the term's field `name` to `value`, or with no name drops the term."""

    label: str
    name: str = ""
    value: str = ""


class Gap(Struct, frozen=True):
    """A missing, ambiguous or unsupported part of a term. With no options, the person must restate the term."""

    finding: Finding
    span: Span
    term: int | None = None
    """An index into `Understanding.terms`. None when the words made no term."""
    field: str | None = None
    """The name under which `read_value` reads an answer: a field's own, or "size" for any of the three sizes."""
    options: tuple[Option, ...] = ()


class Edit(Struct, frozen=True):
    """A change to one term of the draft. With no `position`, `ticker` or `limit`, the words do not say which."""

    span: Span
    position: int | None = None
    """From 1, or -1 for the last."""
    ticker: str | None = None
    limit: str | None = None
    """The key of the limit that is meant."""
    sets: tuple[Field, ...] = ()
    bare: Span | None = None
    """The value of "make it 5%", for `read_value` to read as an order's "size" or under a limit's key."""
    unsets: tuple[str, ...] = ()
    drops: bool = False
    """Whether the whole term goes."""
    ticker_span: Span | None = None
    entry: str | None = None
    """Either "buy" or "short", if the words hold for only one side, as "a stop 2% above" does."""


class Understanding(Struct, frozen=True):
    """The result of parsing one message."""

    intent: Intent | None = None
    """Never "answer", since recognising one needs the question's options: see `read_answer`."""
    terms: tuple[Term, ...] = ()
    edits: tuple[Edit, ...] = ()
    period: tuple[Field, ...] = ()
    """A replay's `from` and `to`, as dates and both included, or as UTC times. Empty when the words give none."""
    topic: Topic | None = None
    """What a question about account data asks for."""
    gaps: tuple[Gap, ...] = ()
    notes: tuple[Finding, ...] = ()
    unread: tuple[Span, ...] = ()
    """The words that no pattern matched, and those that were left unread because of them."""
    forbidden: tuple[Span, ...] = ()
    """Words that are negated, asked, conditional, hypothetical, past or reported. No reader may make them an order."""


class Answer(Struct, frozen=True):
    """Either the options that were chosen, as indexes, or a value of the person's own."""

    chosen: tuple[int, ...] = ()
    field: Field | None = None
