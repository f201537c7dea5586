"""A stored decision: in brief for a list, or whole, beside the response that it judged."""

from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.json import Decoder
from msgspec.structs import asdict, replace

from contracts.action_table import Kind
from contracts.actions import ContractRules
from contracts.decisions import Decision, Verdict
from contracts.findings import Finding
from contracts.loop import Loop, LoopRecord, Step
from contracts.market import Quote, Totals
from contracts.reading import Location, Reading, Span
from contracts.strategies import Signal
from gateway.core.records import AnswerRecord, Context
from gateway.core.views.faults import faulty_text, faulty_values
from gateway.core.views.orders import order_record
from gateway.core.views.provenance import Field, fields_of
from gateway.core.views.reviews import Review
from gateway.core.views.spelling import fields_as_read
from gateway.parsing.encoding import decode
from gateway.parsing.reader import locate, read
from portfolio.orders import TrackedOrder

_decode_steps = Decoder(list[Step]).decode


class DecisionSummary(Decision, frozen=True, kw_only=True):
    """A decision in a list. Its orders are as they were when it was made."""

    time: datetime
    account: str
    bot: str | None = None
    model: str | None = None
    prompt: str | None = None
    answer: AnswerRecord | None = None
    loop: Loop | None = None
    dialect: str | None = None
    supports: tuple[Kind, ...] = ()
    reviews: tuple[Review, ...] = ()
    """What has become of its questions."""


class VerdictRecord(Verdict, frozen=True, kw_only=True):
    fields: list[Field]
    span: Span | None = None
    faults: list[Span] = []
    """The values that its `code` is about."""
    commentary: dict[str, Any] = {}


class DecisionRecord(DecisionSummary, frozen=True, kw_only=True):
    """A whole decision. Its orders are as they are now. Spans count code points of `raw`."""

    verdicts: tuple[VerdictRecord, ...]
    loop: LoopRecord | None = None
    raw: str | None
    faults: list[Span] = []
    """The parts of `raw` that a refusal is about."""
    archived_in: str | None = None
    """The file that now holds `raw` and the loop's steps. Without them there are no `fields`, spans or commentary."""
    quotes: dict[str, Quote]
    totals: dict[str, Totals] = {}
    """By account, in place of the quotes of more than 50 holdings."""
    atomic: bool
    idempotency_key: str | None = None
    commentary: dict[str, Any] = {}
    answers: list[DecisionSummary] = []
    """The decisions that answers to its questions led to."""
    signal: Signal | None = None
    """For a strategy's decision."""


class Source(Struct, frozen=True):
    """A stored response, read again to show where each action stands."""

    text: str | None = None
    reading: Reading = Reading([])
    locations: list[Location | None] = []
    rules: ContractRules = ContractRules()
    archived_in: str | None = None
    faults: list[Span] = []


def source_of(response: bytes, rules: ContractRules) -> Source:
    reading = read(response, rules)
    if isinstance(reading, Finding):
        text = decode(response)
        return Source(text, faults=faulty_text(reading, text, response, rules))
    return Source(decode(response), reading, locate(response, rules), rules)


def summary(context: Context, decision: Decision) -> DecisionSummary:
    return DecisionSummary(
        **asdict(decision),
        **asdict(context.labels),
        time=context.time,
        account=context.account,
        answer=context.answer,
        loop=context.loop,
        dialect=context.dialect,
        supports=context.supports,
    )


def record(
    context: Context, decision: Decision, source: Source, orders: list[TrackedOrder], answers: list[DecisionSummary]
) -> DecisionRecord:
    by_id = {tracked.order.id: tracked for tracked in orders}
    verdicts = tuple(_verdict_record(verdict, source, by_id) for verdict in decision.verdicts)
    return DecisionRecord(
        **asdict(summary(context, replace(decision, verdicts=verdicts))),
        raw=source.text,
        faults=source.faults if decision.code else [],
        archived_in=source.archived_in,
        quotes=context.quotes,
        totals=context.totals,
        atomic=context.atomic,
        idempotency_key=context.key,
        commentary=source.reading.commentary or {},
        answers=answers,
        signal=context.signal,
    )


def with_steps(of: DecisionRecord, steps: bytes | None) -> DecisionRecord:
    if of.loop is None:
        return of
    return replace(of, loop=LoopRecord(**asdict(of.loop), steps=_decode_steps(steps) if steps else []))


def _verdict_record(verdict: Verdict, source: Source, orders: dict[str, TrackedOrder]) -> VerdictRecord:
    index = verdict.index
    location = source.locations[index] if index < len(source.locations) else None
    item = source.reading.items[index] if index < len(source.reading.items) else None
    members = list(fields_as_read(item if isinstance(item, dict) else {}, verdict.action, source.rules))
    written = [] if verdict.status == "rejected" else members
    return VerdictRecord(
        **asdict(replace(verdict, order=order_record(orders[verdict.order.id])) if verdict.order else verdict),
        # Only the response can tell a stated value from a default.
        fields=[] if source.archived_in else fields_of(verdict, location, written),
        span=location.span if location else None,
        faults=faulty_values(verdict, location, members) if location else [],
        commentary={path: value for path, field, value in written if field is None},
    )
