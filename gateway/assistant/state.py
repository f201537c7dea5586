"""What is kept of a conversation. Only a draft's figures come from the books."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from contracts.findings import Finding, shortened
from contracts.loop import Shown
from gateway.assistant.grammar.meaning import Field, Gap, Span

Phase = Literal["idle", "asking", "confirming"]
Kind = Literal["order", "limit", "lift", "pause", "words"]

_LINES_KEPT = 6
_LONGEST_LINE = 300


class Value(Field, frozen=True):
    """A stated value has its `words`, which are `span` of the conversation's `message`, counted from 1."""

    words: str | None = None
    message: int | None = None


class Message(Struct, frozen=True):
    text: str
    number: int

    @property
    def whole(self) -> Span:
        return 0, len(self.text)

    def words(self, span: Span) -> str:
        return self.text[span[0] : span[1]]

    def value(self, field: Field) -> Value:
        if field.span is None:
            return Value(**asdict(field))
        return Value(**asdict(field), words=self.words(field.span), message=self.number)


class Item(Struct, frozen=True):
    """One term of a draft. The kind `words` stands for words that raised a question and made no term."""

    kind: Kind
    fields: tuple[Value, ...]
    words: str
    gaps: tuple[Gap, ...] = ()

    @property
    def values(self) -> dict[str, str]:
        return {field.name: field.value for field in self.fields}

    @property
    def is_limit(self) -> bool:
        return self.kind in ("limit", "lift")

    @property
    def limit(self) -> str | None:
        """The key of the limit that it sets, or would set once its gap is closed."""
        names = [*self.values, *(gap.field for gap in self.gaps)] if self.is_limit else []
        return next((name for name in names if name and name not in ("ticker", "group")), None)

    @property
    def ticker(self) -> str | None:
        return self.values.get("ticker") or self.values.get("restricted")

    @property
    def subject(self) -> tuple[str | None, ...]:
        """Of two items with one subject, the later stands."""
        return "limit" if self.is_limit else self.kind, self.limit, self.ticker, self.values.get("group")

    @property
    def block(self) -> Finding | None:
        return next((gap.finding for gap in self.gaps if gap.finding.disposition != "ask"), None)


class Figures(Struct, frozen=True):
    """What a read-back said that a confirmation would do, and so all that it may do."""

    orders: dict[int, Shown] = {}
    """By their place among the draft's orders."""
    limits: tuple[str, ...] = ()
    """Each change, from the value in force."""


class Draft(Struct, frozen=True):
    """What people know as the draft. Any change to it, or to its figures, makes another, with another id."""

    id: str
    expires_at: datetime
    items: tuple[Item, ...] = ()
    blocked: tuple[Item, ...] = ()
    unread: tuple[str, ...] = ()
    notes: tuple[Finding, ...] = ()
    words: tuple[str, ...] = ()
    """The messages that made it."""
    ignored_text: str | None = msgspec.field(default=None, name="unheeded")
    """Later words that may have been meant to change it, and did not."""
    figures: Figures | None = None
    """None until it has been read back as ready to confirm."""

    @property
    def key(self) -> str:
        """The idempotency key of its orders."""
        return f"draft-{self.id}"

    @property
    def open_gap(self) -> tuple[int, Gap] | None:
        """The one that is asked about, and the index of its item."""
        return next(((index, item.gaps[0]) for index, item in enumerate(self.items) if item.gaps), None)

    @property
    def orders(self) -> tuple[Item, ...]:
        return tuple(item for item in self.items if item.kind == "order")

    @property
    def limits(self) -> tuple[Item, ...]:
        return tuple(item for item in self.items if item.is_limit)

    @property
    def pauses(self) -> bool:
        return any(item.kind == "pause" for item in self.items)

    @property
    def only_pauses(self) -> bool:
        return all(item.kind == "pause" for item in self.items)


class Memory(Struct, frozen=True):
    """All that a later message may inherit, beside the objective of an open draft."""

    ticker: str | None = None
    action: str | None = None
    period: dict[str, str] = {}


class Line(Struct, frozen=True):
    by: Literal["person", "gateway"]
    text: str


class Conversation(Struct, frozen=True):
    messages: int = 0
    draft: Draft | None = msgspec.field(default=None, name="plan")
    memory: Memory = Memory()
    lines: tuple[Line, ...] = ()
    last_limits: tuple[Item, ...] = ()
    """For a replay "with that cap", and never for a draft."""
    last_replay: str | None = None
    last_decision: str | None = None
    closed: str = ""
    """What became of the last draft."""

    @property
    def phase(self) -> Phase:
        return "idle" if self.draft is None else "asking" if self.draft.open_gap else "confirming"

    def at(self, now: datetime) -> "Conversation":
        if self.draft and now >= self.draft.expires_at:
            return replace(self, draft=None, closed="The last draft expired, and nothing was done. Say it again.")
        return self

    def showing(self, figures: Figures | None, fresh_id: str) -> "Conversation":
        if self.draft is None or self.draft.figures == figures:
            return self
        return replace(self, draft=replace(self.draft, id=fresh_id, figures=figures))

    def after(self, text: str, reply: str) -> "Conversation":
        said = Line("person", shortened(text, _LONGEST_LINE)), Line("gateway", shortened(reply, _LONGEST_LINE))
        return replace(self, messages=self.messages + 1, lines=(*self.lines, *said)[-_LINES_KEPT:])
