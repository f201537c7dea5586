"""Entry point of the reader: `read` extracts a response's actions, and `locate` finds their positions in it."""

from contracts.actions import ContractRules
from contracts.dialects import Dialect
from contracts.findings import Finding, finding
from contracts.reading import MAX_ACTIONS, MAX_BYTES, Location, Reading, Span
from gateway.parsing.decisions import Reader
from gateway.parsing.encoding import decode, decode_with_notes
from gateway.parsing.refusal import STEPS, Budget, Refusal
from gateway.parsing.strict_json import NOT_STRICT, parse_strict
from gateway.parsing.tracing import TracedObject, TracedText
from gateway.parsing.vocabulary import ACTIONS_KEY, TICKER_KEY


def read(body: bytes | str, rules: ContractRules, steps: int = STEPS) -> Reading | Finding:
    """The actions of a response, or the finding that refuses all of it. Never raises. `steps` limits the work."""
    if isinstance(body, str):
        body = body.encode("utf-8", "surrogatepass")
    if len(body) > MAX_BYTES:
        return finding("too_large", limit=MAX_BYTES)
    value = parse_strict(body)
    # The contract's own shape needs no further look.
    if type(value) is dict and len(value) == 1 + ("reasoning" in value):
        items = value.get(ACTIONS_KEY)
        if type(items) is list and len(items) <= MAX_ACTIONS and not rules.reads_strategy:
            for item in items:
                if type(item) is dict and TICKER_KEY not in item:
                    break  # It may be no action, but a switch such as {"execute": false}.
            else:
                del value[ACTIONS_KEY]
                return Reading(items, (), value or None)
    try:
        if value is not NOT_STRICT:
            return Reader(rules, Budget(body, steps)).read_value(value)
        text, notes = decode_with_notes(body)
        return Reader(rules, Budget(body, steps), notes).read_text(text)
    except Refusal as refusal:
        return refusal.finding


def locate(body: bytes, rules: ContractRules) -> list[Location | None]:
    """The position in `decode(body)` of each item of `read(body, rules)`, or None for one that is not an object."""
    reading = read(body, rules)
    if isinstance(reading, Finding):
        return []
    try:
        traced = _read_traced(body, rules)
    except Refusal:
        return [None] * len(reading.items)
    return [
        Location(it.span, _spans(it, rules.dialect)) if isinstance(it, TracedObject) else None for it in traced.items
    ]


def locate_refusal(body: bytes, rules: ContractRules) -> list[Span]:
    """The places in `decode(body)` that made the reader refuse it, where it can tell."""
    try:
        _read_traced(body, rules)
    except Refusal as refusal:
        return list(refusal.spans)
    return []


def _read_traced(body: bytes, rules: ContractRules) -> Reading:
    return Reader(rules, Budget.for_tracing(body)).read_text(TracedText.whole(decode(body)))


def _spans(item: TracedObject, dialect: Dialect | None, prefix: str = "") -> dict[str, Span]:
    """The span of each value in `item`, by key. Nested fields that the dialect maps are keyed by dotted path."""
    spans: dict[str, Span] = {}
    for key, span in item.value_spans.items():
        if dialect and isinstance(inner := item.get(key), TracedObject) and dialect.reaches_into(prefix + key):
            spans |= _spans(inner, dialect, f"{prefix}{key}.")
        else:
            spans[prefix + key] = span
    return spans
