"""The stored state of a conversation. Field names are the storage format.

Account data is only in `Figures`, in `WorkingOrder`, and in the options of a question about working orders.
"""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from contracts.findings import Finding, shortened
from contracts.loop import Shown
from contracts.strategies import Strategy
from gateway.assistant.grammar.meaning import Field, Gap, Span
from gateway.assistant.grammar.strategy.meaning import Logic

Phase = Literal["idle", "asking", "confirming"]
Kind = Literal["order", "limit", "lift", "cancel", "pause", "words", "strategy", "stop"]

_LINES_KEPT = 6
_LONGEST_LINE = 300


class Value(Field, frozen=True):
    """A field with its origin. If stated, `words` is the `span` of message number `message`, counted from 1."""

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


class WorkingOrder(Struct, frozen=True):
    """An order as it stood when someone asked to cancel it."""

    id: str
    ticker: str
    label: str
    whose: Literal["own", "other", "exit"]
    values: dict[str, str]
    """Under the names of a cancel's fields."""


class Rule(Struct, frozen=True):
    """A strategy as it was said, finished or not. `values` and `logic` are keyed as a `Reading`'s are."""

    values: dict[str, Value]
    logic: dict[str, Logic | str]
    unread: tuple[str, ...] = ()
    period: tuple[Value, ...] = ()
    """The days on which its drafts are backtested, if it was stated with some."""


class Item(Struct, frozen=True):
    """One term of a draft. The kind `words` stands for words that raised a question and made no term."""

    kind: Kind
    fields: tuple[Value, ...]
    words: str
    gaps: tuple[Gap, ...] = ()
    working: tuple[WorkingOrder, ...] = ()
    """The orders that a cancel is for, or while it has a gap, those to choose from."""
    rule: Rule | None = None
    strategy: Strategy | None = None
    """What the contract made of `rule`, if it was admitted. Or the one to stop."""

    @property
    def values(self) -> dict[str, str]:
        return {field.name: field.value for field in self.fields}

    @property
    def is_limit(self) -> bool:
        return self.kind in ("limit", "lift")

    @property
    def sets_exits(self) -> bool:
        return self.values.get("action") == "set_exits"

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
        """What the item is about. A later item with the same subject replaces it."""
        # A cap whose instrument is still to be named is not the cap on all of them.
        is_unnamed = self.is_limit and any(gap.field in ("ticker", "restricted") for gap in self.gaps)
        ticker = self.words if is_unnamed else self.ticker
        return "limit" if self.is_limit else self.kind, self.limit, ticker, self.values.get("group")

    @property
    def block(self) -> Finding | None:
        return next((gap.finding for gap in self.gaps if gap.finding.disposition != "ask"), None)


class Figures(Struct, frozen=True):
    """The effects that a read-back showed. A confirmation may do no more than these."""

    orders: dict[int, Shown] = {}
    """Keyed by index among the draft's orders."""
    limits: tuple[str, ...] = ()
    """One line for each limit, with its old and new value."""
    exits: tuple[str, ...] = ()
    """One line for each `set_exits`, with the quantities and levels that it leaves."""
    pinned: dict[int, dict[str, str]] = {}
    """By order, what the books supplied: the side of a `close`, and an entry's leverage. A yes states them."""
    strategy: tuple[str, ...] = ()
    """What would be kept, started, replaced or stopped."""


class Draft(Struct, frozen=True):
    """The terms that await confirmation. Any change to them or the figures gives a new id."""

    id: str
    expires_at: datetime
    items: tuple[Item, ...] = ()
    blocked: tuple[Item, ...] = ()
    unread: tuple[str, ...] = ()
    notes: tuple[Finding, ...] = ()
    words: tuple[str, ...] = ()
    """The text of the messages that built it."""
    ignored_text: str | None = msgspec.field(default=None, name="unheeded")
    """A later message that may have been meant to change the draft, and did not."""
    figures: Figures | None = None
    """None until it has been read back as ready to confirm."""

    @property
    def key(self) -> str:
        """The idempotency key of its orders."""
        return f"draft-{self.id}"

    @property
    def open_gap(self) -> tuple[int, Gap] | None:
        """The index of the first item with a gap, and that gap: the question being asked."""
        return next(((index, item.gaps[0]) for index, item in enumerate(self.items) if item.gaps), None)

    @property
    def orders(self) -> tuple[Item, ...]:
        return tuple(item for item in self.items if item.kind == "order")

    @property
    def cancels(self) -> tuple[WorkingOrder, ...]:
        return tuple({it.id: it for item in self.items for it in item.working}.values())

    @property
    def offered(self) -> tuple[WorkingOrder, ...]:
        """The orders that the open question is about, if any."""
        return self.items[self.open_gap[0]].working if self.open_gap else ()

    @property
    def limits(self) -> tuple[Item, ...]:
        return tuple(item for item in self.items if item.is_limit)

    @property
    def is_of_strategy(self) -> bool:
        """Whether it keeps, starts or stops one. It then has no other term."""
        return any(item.kind in ("strategy", "stop") for item in self.items)

    @property
    def rule(self) -> Rule | None:
        return next((item.rule for item in self.items), None)

    @property
    def pauses(self) -> bool:
        return any(item.kind == "pause" for item in self.items)

    @property
    def only_pauses(self) -> bool:
        return all(item.kind == "pause" for item in self.items)


class Memory(Struct, frozen=True):
    """The values that a later message may inherit."""

    ticker: str | None = None
    action: str | None = None
    period: dict[str, str] = {}


class TranscriptLine(Struct, frozen=True):
    by: Literal["person", "gateway"]
    text: str


class Conversation(Struct, frozen=True):
    messages: int = 0
    draft: Draft | None = msgspec.field(default=None, name="plan")
    memory: Memory = Memory()
    lines: tuple[TranscriptLine, ...] = ()
    last_limits: tuple[Item, ...] = ()
    """The limits last mentioned, for a replay "with that cap". They never enter a draft."""
    last_replay: str | None = None
    last_decision: str | None = None
    closed: str = ""
    """A sentence on how the last draft ended."""
    strategy: Rule | None = None
    """The last one stated or confirmed, for "backtest it" and for edits. A new strategy takes nothing from it."""
    confirmed_strategy: Rule | None = None
    """What `strategy` goes back to when its draft is discarded."""
    last_backtest: str | None = None
    """Its ratios and counts."""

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
        said = (
            TranscriptLine("person", shortened(text, _LONGEST_LINE)),
            TranscriptLine("gateway", shortened(reply, _LONGEST_LINE)),
        )
        return replace(self, messages=self.messages + 1, lines=(*self.lines, *said)[-_LINES_KEPT:])
