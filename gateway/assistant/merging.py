"""Merges a model's extraction into the grammar's result. The grammar wins on all words that it read or forbade."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date

from msgspec.structs import replace

from gateway.assistant.grammar.answers import read_value
from gateway.assistant.grammar.meaning import Answer, Edit, Field, Intent, Span, Term, Understanding
from gateway.assistant.grounding import SourceText
from gateway.assistant.interpretation import ParsedMessage
from gateway.assistant.model_prompts import Extraction, Quoted, Route
from gateway.assistant.model_questions import gaps_of
from gateway.assistant.model_terms import MOST_VALUES, NEVER_RETRIED, ModelTerm, spans_of

_EARLIEST = date(1970, 1, 2)


def merged(
    parsed: ParsedMessage, route: Route | None, extraction: Extraction, found: Sequence[ModelTerm], source: SourceText
) -> ParsedMessage:
    grammar = parsed.understanding
    terms, edits, gaps, used = list(grammar.terms), list(grammar.edits), list(grammar.gaps), list[Span]()
    for it in found:
        kind, position = it.extracted.kind, it.extracted.position
        if kind in ("order", "limit"):
            others = [other.span for other in found if other is not it]
            unused = source.left_over(grammar.unread if kind == "order" else [it.span], [*others, *spans_of(it.fields)])
            gaps += gaps_of(it, len(terms), source, unused)
            terms.append(Term("order" if kind == "order" else "limit", it.fields, it.span))
        elif position and position > 0 and not it.unverified and not it.extracted.problem:
            edits.append(Edit(it.span, position, sets=it.fields, drops=kind == "remove"))
        else:
            continue
        used += [it.span] if kind == "remove" or it.extracted.problem in NEVER_RETRIED else spans_of(it.fields)
    intent = grammar.intent or _routed(route, grammar)
    period = grammar.period or (_period(extraction.period, source) if intent == "replay" else ())
    used += spans_of(period)
    unread = source.left_over(grammar.unread, used) if used else grammar.unread
    if intent == "replay" and not grammar.intent and (period or not extraction.period):
        # The router read the words that ask for it. Any that hold a figure may be a limit, and stay unread.
        unread = tuple(it for it in unread if source.holds_figure(it))
    understanding = replace(
        grammar,
        intent=intent,
        topic=grammar.topic or (route.topic if route else None),
        terms=tuple(terms),
        edits=tuple(edits),
        gaps=tuple(gaps),
        period=period,
        unread=unread,
    )
    return replace(parsed, understanding=understanding)


def picked(extraction: Extraction, grammar: Understanding, offered: int, source: SourceText) -> Answer | None:
    choice = extraction.picked
    if (
        choice is None
        or grammar.intent
        or grammar.forbidden
        # A figure is the person's own value, and no model may round it to an option.
        or source.states_a_size
        or not any(source.places(choice.quote))
    ):
        return None
    is_offered = choice.options and all(1 <= number <= offered for number in choice.options)
    return Answer(tuple(number - 1 for number in choice.options)) if is_offered else None


def _routed(route: Route | None, grammar: Understanding) -> Intent | None:
    """The model's intent, if allowed. A model never confirms, and never acts on negated words or a question."""
    if route is None or route.intent in ("confirm", "answer"):
        return None
    return None if grammar.forbidden and route.intent not in ("data", "help", "advice", "replay") else route.intent


def _period(values: Sequence[Quoted], source: SourceText) -> tuple[Field, ...]:
    """A replay's dates, from the model's quotes. Where the grammar can read a quote, the grammar's date is used."""
    ends = {}
    for given in values[:MOST_VALUES]:
        span = next(source.places(given.quote), None)
        if span and given.name in ("from", "to"):
            if known := read_value(given.name, given.quote, source.vocabulary):
                ends[given.name] = replace(known, span=span)
                continue
            with suppress(ValueError):
                day = date.fromisoformat(given.value)
                if _EARLIEST <= day <= source.vocabulary.today:
                    ends[given.name] = Field(given.name, day.isoformat(), "stated", span)
    return tuple(ends.values())
