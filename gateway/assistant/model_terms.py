"""Keeps the model's terms that the message supports, and applies the patch from its one retry."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from contracts.actions import Action, ContractRules
from gateway.assistant.drafting import slot_of
from gateway.assistant.effects import action_of
from gateway.assistant.grammar.answers import read_value
from gateway.assistant.grammar.meaning import Field, Span, Understanding
from gateway.assistant.grounding import SourceText, overlaps
from gateway.assistant.model_prompts import LIMIT_KEYS, ORDER_FIELDS, Extracted, Quoted
from gateway.parsing.contract import apply_contract

MOST_VALUES = 12
NEVER_RETRIED = ("ambiguous_scope", "not_representable")
_MOST_TERMS = 20
_NAMES = {"order": ORDER_FIELDS, "limit": LIMIT_KEYS | {"ticker", "group"}, "edit": ORDER_FIELDS | LIMIT_KEYS}


class ModelTerm(Struct, frozen=True):
    """A term that a model extracted. `fields` holds only the values that were verified against the message."""

    extracted: Extracted
    span: Span
    fields: tuple[Field, ...]
    unverified: tuple[Quoted, ...]
    """Values whose quote is in the message but says something else. Ignoring one could change the order."""

    @property
    def needs_patch(self) -> bool:
        """Whether it lacks a value that a retry could supply."""
        is_sized = any(slot_of(field.name) == "size" for field in self.fields)
        lacks = bool(self.unverified) or (self.extracted.kind == "order" and not is_sized)
        return lacks and self.extracted.problem not in NEVER_RETRIED


def grounded(
    terms: Sequence[Extracted], grammar: Understanding, source: SourceText, within: Sequence[Span]
) -> list[ModelTerm]:
    """The verified terms that lie in `within`, and overlap nothing that the grammar read or forbade."""
    settled = [*grammar.forbidden, *(it.span for it in grammar.terms), *(it.span for it in grammar.edits)]
    settled += [gap.span for gap in grammar.gaps]
    found: list[ModelTerm] = []
    for term in terms[:_MOST_TERMS]:
        taken = [*settled, *(it.span for it in found)]
        span = next((it for it in source.places(term.quote) if not overlaps(it, taken) and overlaps(it, within)), None)
        if span and (verified := _verified(term, span, source, within)):
            found.append(verified)
    return found


def _verified(term: Extracted, span: Span, source: SourceText, within: Sequence[Span]) -> ModelTerm | None:
    fields: dict[str, Field] = {}
    unverified = []
    for given in term.values[:MOST_VALUES]:
        if given.name not in _NAMES.get(term.kind, ()) or not any(source.places(given.quote, span)):
            continue
        field = source.field(given, span, spans_of(fields.values()))
        # Any word could pass for a verb that the grammar lacks, and turn a draft's order round.
        edits_direction = term.kind == "edit" and given.name == "action"
        if edits_direction and not read_value("action", given.quote, source.vocabulary):
            field = None
        if field and field.span and overlaps(field.span, within) and slot_of(field.name) not in fields:
            fields[slot_of(field.name)] = field
        else:
            unverified.append(given)
    if term.kind == "limit" and len(LIMIT_KEYS & {*fields, *(it.name for it in unverified)}) != 1:
        return None
    is_grounded = fields or term.kind == "remove" or term.problem in NEVER_RETRIED
    return ModelTerm(term, span, tuple(fields.values()), tuple(unverified)) if is_grounded else None


def failed_spans(found: Sequence[ModelTerm], grammar: Understanding, source: SourceText) -> list[Span]:
    off_limits = [*grammar.forbidden, *(gap.span for gap in grammar.gaps), *(it.span for it in found)]
    return sorted([*source.left_over(grammar.unread, off_limits), *(it.span for it in found if it.needs_patch)])


def patched(found: Sequence[ModelTerm], patches: Sequence[ModelTerm], rules: ContractRules) -> list[ModelTerm]:
    """Adds the retry's terms and missing values. It changes no verified value, and must pass the contract."""
    result = list(found)
    for patch in patches:
        hit = [index for index, it in enumerate(result) if overlaps(patch.span, [it.span])]
        if not hit and _is_complete(patch, rules):
            result.append(patch)
        elif len(hit) == 1 and (old := result[hit[0]]).needs_patch and old.extracted.kind == patch.extracted.kind:
            frozen, used = {slot_of(it.name) for it in old.fields}, spans_of(old.fields)
            added = [
                it for it in patch.fields if slot_of(it.name) not in frozen and it.span and not overlaps(it.span, used)
            ]
            filled = {slot_of(it.name) for it in added}
            unverified = tuple(it for it in old.unverified if slot_of(it.name) not in filled)
            new = ModelTerm(
                replace(old.extracted, problem=patch.extracted.problem), old.span, (*old.fields, *added), unverified
            )
            if _is_complete(new, rules):
                result[hit[0]] = new
    return sorted(result, key=lambda it: it.span)


def _is_complete(term: ModelTerm, rules: ContractRules) -> bool:
    if term.unverified or term.extracted.problem or term.extracted.kind not in ("order", "limit"):
        return False
    if term.extracted.kind == "limit":
        return True
    (entry,) = apply_contract([action_of({it.name: it.value for it in term.fields})], rules)
    return isinstance(entry, Action)


def spans_of(fields: Iterable[Field]) -> list[Span]:
    return [field.span for field in fields if field.span]
