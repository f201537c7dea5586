"""The terms that a model read and the words bear out, and what its second look may add to them."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from contracts.actions import Action, ContractRules
from gateway.assistant.drafting import slot_of
from gateway.assistant.effects import action_of
from gateway.assistant.grammar import Field, Span, Understanding, read_value
from gateway.assistant.grounding import Evidence, overlaps
from gateway.assistant.model_prompts import LIMIT_KEYS, ORDER_FIELDS, Extracted, Quoted
from gateway.parsing.contract import apply_contract

MOST_VALUES = 12
NEVER_RETRIED = ("ambiguous_scope", "not_representable")
_MOST_TERMS = 20
_NAMES = {"order": ORDER_FIELDS, "limit": LIMIT_KEYS | {"ticker", "group"}, "edit": ORDER_FIELDS | LIMIT_KEYS}


class Candidate(Struct, frozen=True):
    """A term that a model read, with only those values that the words bear out."""

    source: Extracted
    span: Span
    fields: tuple[Field, ...]
    doubted: tuple[Quoted, ...]
    """Values whose words are there, and do not say them. To go on without one could make another order."""

    @property
    def has_failed(self) -> bool:
        """Whether a second look could complete it."""
        is_sized = any(slot_of(field.name) == "size" for field in self.fields)
        lacks = bool(self.doubted) or (self.source.kind == "order" and not is_sized)
        return lacks and self.source.problem not in NEVER_RETRIED


def grounded(
    terms: Sequence[Extracted], first: Understanding, evidence: Evidence, within: Sequence[Span]
) -> list[Candidate]:
    """Those that lie in `within`, and touch nothing that the deterministic readers settled."""
    settled = [*first.forbidden, *(it.span for it in first.terms), *(it.span for it in first.edits)]
    settled += [gap.span for gap in first.gaps]
    found: list[Candidate] = []
    for term in terms[:_MOST_TERMS]:
        taken = [*settled, *(it.span for it in found)]
        places = evidence.places(term.quote, (0, len(evidence.text)))
        span = next((it for it in places if not overlaps(it, taken) and overlaps(it, within)), None)
        if span and (candidate := _candidate(term, span, evidence, within)):
            found.append(candidate)
    return found


def _candidate(term: Extracted, span: Span, evidence: Evidence, within: Sequence[Span]) -> Candidate | None:
    fields: dict[str, Field] = {}
    doubted = []
    for given in term.values[:MOST_VALUES]:
        if given.name not in _NAMES.get(term.kind, ()) or not any(evidence.places(given.quote, span)):
            continue
        field = evidence.field(given, span, spans_of(list(fields.values())))
        # Any word could pass for a verb that the grammar lacks, and turn a draft's order round.
        edits_direction = term.kind == "edit" and given.name == "action"
        if edits_direction and not read_value("action", given.quote, evidence.vocabulary):
            field = None
        if field and field.span and overlaps(field.span, within) and slot_of(field.name) not in fields:
            fields[slot_of(field.name)] = field
        else:
            doubted.append(given)
    if term.kind == "limit" and len(LIMIT_KEYS & {*fields, *(it.name for it in doubted)}) != 1:
        return None
    is_grounded = fields or term.kind == "remove" or term.problem in NEVER_RETRIED
    return Candidate(term, span, tuple(fields.values()), tuple(doubted)) if is_grounded else None


def failed_spans(found: Sequence[Candidate], first: Understanding, evidence: Evidence) -> list[Span]:
    off_limits = [*first.forbidden, *(gap.span for gap in first.gaps), *(it.span for it in found)]
    return sorted([*evidence.left_over(first.unread, off_limits), *(it.span for it in found if it.has_failed)])


def patched(found: Sequence[Candidate], patches: Sequence[Candidate], rules: ContractRules) -> list[Candidate]:
    """A patch only adds. One that the contract does not take is dropped."""
    result = list(found)
    for patch in patches:
        hit = [index for index, it in enumerate(result) if overlaps(patch.span, [it.span])]
        if not hit and _is_whole(patch, rules):
            result.append(patch)
        elif len(hit) == 1 and (old := result[hit[0]]).has_failed and old.source.kind == patch.source.kind:
            frozen, used = {slot_of(it.name) for it in old.fields}, spans_of(old.fields)
            added = [
                it for it in patch.fields if slot_of(it.name) not in frozen and it.span and not overlaps(it.span, used)
            ]
            filled = {slot_of(it.name) for it in added}
            doubted = tuple(it for it in old.doubted if slot_of(it.name) not in filled)
            new = Candidate(replace(old.source, problem=patch.source.problem), old.span, (*old.fields, *added), doubted)
            if _is_whole(new, rules):
                result[hit[0]] = new
    return sorted(result, key=lambda it: it.span)


def _is_whole(candidate: Candidate, rules: ContractRules) -> bool:
    if candidate.doubted or candidate.source.problem or candidate.source.kind not in ("order", "limit"):
        return False
    if candidate.source.kind == "limit":
        return True
    (entry,) = apply_contract([action_of({it.name: it.value for it in candidate.fields})], rules)
    return isinstance(entry, Action)


def spans_of(fields: Sequence[Field]) -> list[Span]:
    return [field.span for field in fields if field.span]
