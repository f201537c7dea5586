"""The terms, edits and gaps that are collected while one message is parsed."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from contracts.findings import Finding, finding
from gateway.assistant.grammar.meaning import Edit, Field, Gap, Option, Term, Vocabulary
from gateway.assistant.grammar.tokens import Token, Tokens, span_of

_DROP = Option("Drop it")


class Unreadable(Exception):
    """A clause matches a pattern, but has no single meaning."""


@dataclass
class ParseState:
    text: str
    vocabulary: Vocabulary
    unknown: set[int] = field(default_factory=set)
    """Where the words start that stand for an instrument, and resemble none."""
    terms: list[Term] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)
    period: tuple[Field, ...] = ()
    replays: bool = False
    at_market: set[int] = field(default_factory=set)
    verb: Tokens = ()
    """The verb of the last order, which carries over in "buy 10 SPY and 5 QQQ"."""
    names_side: bool = False
    """Whether the last order's direction took more than its verb, which then does not carry over."""
    cap_verb: Tokens = ()
    """The verb of the last cap, which carries over in "cap SPY at 20% and QQQ at 10%"."""

    def quote(self, words: Tokens) -> str:
        return f'"{self.text[words[0].start : words[-1].end]}"'

    def add(
        self, kind: Literal["order", "limit", "lift", "cancel"], fields: Iterable[Field | None], clause: Tokens
    ) -> int:
        self.terms.append(Term(kind, tuple(it for it in fields if it), span_of(clause)))
        return len(self.terms) - 1

    def extend(self, term: int, added: Field, words: Tokens) -> None:
        old = self.terms[term]
        if added.name in old.values:
            raise Unreadable
        self.terms[term] = Term(old.kind, (*old.fields, added), (old.span[0], max(old.span[1], words[-1].end)))

    def missing(self, term: int | None, name: str, words: Tokens, what: str, options: Iterable[Option]) -> None:
        found = finding("missing_threshold", words=self.quote(words), what=what)
        self.gaps.append(Gap(found, span_of(words), term, name, (*options, _DROP)))

    def ambiguous(self, term: int | None, name: str | None, words: Tokens, why: str, options: Iterable[Option]) -> None:
        found = finding("ambiguous_scope", words=self.quote(words), why=why)
        self.gaps.append(Gap(found, span_of(words), term, name, (*options, _DROP)))

    def unsupported(self, term: int | None, words: Tokens, what: str, fix: str = "") -> None:
        found = finding("not_representable", what=f"{what} in {self.quote(words)}")
        found = replace(found, message=f"{found.message}. {fix}") if fix else found
        self.gaps.append(Gap(found, span_of(words), term))

    def note(self, words: Tokens, reading: str) -> None:
        self.notes.append(finding("unit_applied", words=self.quote(words), reading=reading))

    def check_listed(self, term: int, ticker: Token) -> None:
        given = self.text[ticker.start : ticker.end]
        if not ticker.listed:
            self.gaps.append(Gap(finding("unknown_ticker", ticker=ticker.value), span_of([ticker]), term))
        elif given.upper().removeprefix("$") != ticker.value:
            self.notes.append(finding("alias_applied", given=f'"{given}"', ticker=ticker.value))
