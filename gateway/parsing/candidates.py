"""Collects the decisions, notes and other JSON found in a response, and reduces them to one decision or a refusal."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from contracts.action_table import SIZES
from contracts.actions import ContractRules
from contracts.dialects import folded
from contracts.findings import Finding, finding
from contracts.reading import MAX_ACTIONS, Garbled, Layout, Reading, Repeated, Span
from gateway.parsing.qualifiers import refuse_qualifiers
from gateway.parsing.refusal import Budget, Refusal, ambiguous, no_decision
from gateway.parsing.synonyms import names_orders, synonym
from gateway.parsing.tool_calls import Call
from gateway.parsing.tracing import TracedObject
from gateway.parsing.vetoes import Vetoes
from gateway.parsing.vocabulary import (
    ACTION_KEY,
    ACTIONS_KEY,
    is_reasoning_key,
    is_set_aside,
    makes_an_order,
    vocabulary_of,
)

_REVISION = re.compile(
    r"(?:final|revis(?:ed|ion)|correct(?:ed|ion)|updated|amend(?:ed|ment)|additional)(?:_?(?:actions|orders|trades))?"
    r"|actions_?\d",
    re.IGNORECASE,
)
# Keys and objects that describe the account or the market. A size in them corrects no order. Keys are `folded`.
_RECORDS_KEY = re.compile(
    r"watchlist\w*|(?:order|trade)?history|fills|transactions"
    r"|(?:open|working|existing|filled|recent|past|previous|prior)(?:orders|trades|fills|decisions|actions)"
)
_DATA_KEY = re.compile(
    r"(?:current|existing|open|resulting)?(?:positions|holdings|portfolio)(?:after\w*|before\w*)?"
    r"|current(?:allocations?|weights)|account|market(?:data)?|quotes|prices|indicators|performance|metrics|benchmark"
    r"|(?:sector|industry|country|region|index|assetclass)(?:s|weights?|allocations?|exposures?|breakdown)?"
)
_POSITION_FIELD = re.compile(r"(?:avg|average)(?:entry)?(?:price|cost)|costbasis|marketvalue|unreali[sz]ed\w+")
_SUBJECT_FIELD = re.compile(r"sector|industry|country|region|assetclass|metric|indicator")
_KEY_IN_TEXT = re.compile(r"""(?<!\w)(\w++)["'”’]?\s*+[:：]""")


class Candidate(NamedTuple):
    """One decision found in a response, which may hold several."""

    items: list[Any]
    commentary: dict[str, Any] | None = None
    bare: bool = False
    """Whether the actions had no array or object around them."""
    wrapped: bool = False
    """Whether the actions stood under the actions key."""
    called: bool = False
    """Whether the actions were the arguments of a tool call."""
    layout: Layout = Layout()


class Collector:
    """What the reader has found in one response so far."""

    def __init__(self, rules: ContractRules, budget: Budget, notes: Iterable[Finding]) -> None:
        self.notes = list(notes)
        self.why_no_decision = "no JSON in it holds actions"
        self.is_ambiguous = False
        """Whether a value that was not read as a decision could be one, or could correct one."""
        self.has_actions = False
        """Whether actions have been found yet. A later piece of an action could then be a correction."""
        self.other_objects: list[dict[str, Any]] = []
        self.beside: list[dict[str, Any]] = []
        """The keys that stand beside the actions."""
        self.invented: list[Candidate] = []
        """The decisions that follow the end of the model's turn."""
        self._rules = rules
        self._keys = vocabulary_of(rules)
        self._budget = budget

    def reading(self, candidates: list[Candidate]) -> Reading:
        decision = self.merge(candidates)
        if decision is None:
            raise no_decision(self.why_no_decision)
        if self.is_ambiguous:
            raise ambiguous("another value beside the decision could be one too, or a correction of it")
        if not all(_same(decision.items, other.items) for other in self.invented):
            raise ambiguous(
                "the model went on past the end of its turn, and stated other actions there", _spans(self.invented)
            )
        if len(decision.items) > MAX_ACTIONS:
            raise Refusal(finding("too_many_actions", limit=MAX_ACTIONS))
        for other in (*self.other_objects, *decision.items):
            if isinstance(other, dict) and not self._keys.ticker_keys(other) and not self._keys.has_action_word(other):
                refuse_qualifiers(other, self._rules, self._budget, beside=False)
        self._refuse_vetoes(decision.items)
        return Reading(decision.items, tuple(dict.fromkeys(self.notes)), decision.commentary or None, decision.layout)

    def merge(self, candidates: list[Candidate]) -> Candidate | None:
        """Reduces `candidates` to one decision. Calls with one action each form a batch; others must be equal."""
        called = [it for it in candidates if it.called and it.bare]
        if len(called) > 1:
            batch = Candidate([item for it in called for item in it.items], layout=called[0].layout)
            candidates = [batch, *(it for it in candidates if not (it.called and it.bare))]
        if len(candidates) > 1:
            if not all(_same(candidates[0].items, other.items) for other in candidates[1:]):
                raise ambiguous("it states different decisions outside its reasoning", _spans(candidates))
            self.note("read identical repeats of the decision as one")
        return candidates[0] if candidates else None

    def agree(self, candidates: list[Candidate]) -> bool:
        """Whether `merge` could take `candidates` for one decision."""
        whole = [it for it in candidates if not (it.called and it.bare)]
        return not self.is_ambiguous and all(_same(whole[0].items, other.items) for other in whole[1:])

    def check_unread(self, value: Any) -> None:
        """Mark the response as ambiguous if `value`, which is not read as a decision, holds actions or a correction."""
        if any(map(self._is_decision, self._parts(value, _RECORDS_KEY))):
            self.is_ambiguous = True
            self.why_no_decision = f"its actions are nested under a key other than {ACTIONS_KEY}"
        elif self.has_actions:
            parts = self._parts(value, _RECORDS_KEY, _DATA_KEY)
            self.is_ambiguous |= any(self._is_fragment(part) and not self._is_data(part) for part in parts)

    def skip_data(self, values: list[Any], *, of_orders: bool) -> bool:
        """Leave out values that a heading presents as data, unless they hold an action word. Returns whether it did.

        Existing orders have a `side`, so under a heading `of_orders` only the key `action` counts.
        """
        for part in self._parts(values):
            if isinstance(part, dict) and not self._keys.actions_keys(part):
                if self._keys.has_action_word(part) or (not of_orders and self._keys.word_keys(part)):
                    return False
            elif isinstance(part, Call) or self._is_decision(part):
                return False
        self.other_objects += (value for value in values if isinstance(value, dict))
        return True

    def refuse_revisions(self, beside: dict[str, Any], items: list[Any], wrapper: str | None = None) -> None:
        """Raise if a key beside `items` offers other actions, as `final_actions` does, or another size.

        Beside a `wrapper` that only stands for `actions`, an order under any key could be part of the decision.
        """
        is_idle = bool(beside) and not any(makes_an_order(item, self._rules) for item in items)
        words = self._words_of(items) if wrapper and beside else set()
        for key, given in beside.items():
            may_compete = (is_idle or wrapper) and not is_reasoning_key(key) and not is_set_aside(key)
            if may_compete and self._holds_an_order(given):
                if is_idle:
                    raise ambiguous(f"{wrapper or ACTIONS_KEY} holds no order, but {key[:40]!r} beside it does")
                raise ambiguous(f"both {wrapper!r} and {key[:40]!r} hold orders")
            if _REVISION.fullmatch(key) and not _same(given, items):
                revises = any(self._is_decision(part) or self._is_fragment(part) for part in self._parts(given))
            else:
                is_term = self._keys.is_size(key) or (wrapper and self._changes_wrapped(key, given, words, wrapper))
                revises = bool(items and given and is_term) and self._counts(key)
            if revises:
                raise ambiguous(f"{key[:40]!r} beside the actions may revise them")

    def noted(self, candidates: list[Candidate], detail: str) -> list[Candidate]:
        if candidates:
            self.has_actions = True
            self.note(detail)
        return candidates

    def note(self, detail: str) -> None:
        self.notes.append(finding("decision_extracted", detail=detail))

    def note_repairs(self, repairs: Iterable[str]) -> None:
        self.notes += (finding("syntax_repaired", detail=repair) for repair in sorted(repairs))

    def _refuse_vetoes(self, items: list[Any]) -> None:
        if not self.beside and not self.other_objects:
            return
        if not (orders := [it for it in items if isinstance(it, dict) and makes_an_order(it, self._rules)]):
            return
        vetoes = Vetoes(orders, self._rules)
        for holders, is_ruling in ((self.beside, True), (self.other_objects, False)):
            if path := next((it for holder in holders for it in vetoes.within(holder, is_ruling=is_ruling)), None):
                raise Refusal(finding("not_representable", what=f"the veto in {path[:80]!r} beside the actions"))

    def _words_of(self, items: list[Any]) -> set[str]:
        stated = (it[key] for it in items if isinstance(it, dict) for key in self._keys.word_keys(it))
        return {folded(it) for it in stated if isinstance(it, str)}

    def _holds_an_order(self, value: Any) -> bool:
        return any(
            (self._keys.is_action(part) and makes_an_order(part, self._rules))
            or self._keys.mentions_decision(_unparsed(part))
            for part in self._parts(value)
        )

    def _parts(self, value: Any, *skipped: re.Pattern[str]) -> Iterator[Any]:
        """`value` and everything nested in it, except what is under a reasoning key or a `skipped` one."""
        unseen = [value]
        while unseen:
            yield (part := unseen.pop())
            if isinstance(part, dict):
                children = [
                    child
                    for key, child in part.items()
                    if not is_reasoning_key(key) and not any(it.fullmatch(folded(key)) for it in skipped)
                ]
            elif isinstance(part, list | Repeated):
                children = list(part.values) if isinstance(part, Repeated) else part
            else:
                continue
            self._budget.spend(1 + len(children) // 8)
            unseen += (child for child in children if isinstance(child, dict | list | str | Repeated | Garbled | Call))

    def _is_decision(self, part: Any) -> bool:
        if isinstance(part, dict):
            has_side = self._keys.has_side(part) and self._keys.ticker_keys(part)
            return bool(self._keys.actions_keys(part) or self._keys.has_action_word(part) or has_side)
        return self._keys.mentions_decision(_unparsed(part))

    def _is_fragment(self, part: Any) -> bool:
        """Whether `part` is a piece of an action, such as `{"pct": 5}`."""
        if isinstance(part, dict) and part and len(self._keys.ticker_keys(part)) == len(part):
            return True
        keys = part if isinstance(part, dict) else _KEY_IN_TEXT.findall(_unparsed(part))
        return any(self._keys.is_term(key) and self._counts(key) for key in keys)

    def _is_data(self, part: Any) -> bool:
        """Whether `part` is a position with its cost, or a figure for something with no ticker, like a sector."""
        if not isinstance(part, dict):
            return False
        marks = _POSITION_FIELD if self._keys.ticker_keys(part) else _SUBJECT_FIELD
        return any(marks.fullmatch(folded(key)) for key in part)

    def _counts(self, key: str) -> bool:
        return key.lower() not in self._rules.ignore_fields

    def _changes_wrapped(self, key: str, given: Any, words: set[str], wrapper: str) -> bool:
        """Whether a key beside a wrapper reads as a field of the orders under it, whose action words are `words`."""
        if (field := synonym(key, given, shorts="shorts" in self._rules.supports)) == ACTION_KEY:
            return folded(given) not in {"hold", "rebalance", "setexits", *words}
        return field in SIZES or (names_orders(wrapper) and folded(key) in ("price", "limit", "amount", "size"))


def _unparsed(part: Any) -> str:
    """The text of `part` if it is JSON inside a string or JSON that could not be parsed. Otherwise ""."""
    text = part.text if isinstance(part, Garbled) else part
    return text if isinstance(text, str) and text.lstrip().startswith(("{", "[")) else ""


def _spans(candidates: list[Candidate]) -> list[Span]:
    return [item.span for it in candidates for item in it.items if isinstance(item, TracedObject)]


def _same(left: Any, right: Any) -> bool:
    """Equality for which `true` is not 1."""
    return bool(left == right) and _same_booleans(left, right)


def _same_booleans(left: Any, right: Any) -> bool:
    if isinstance(left, dict):
        return all(_same_booleans(value, right[key]) for key, value in left.items())
    if isinstance(left, list):
        return all(map(_same_booleans, left, right))
    return isinstance(left, bool) == isinstance(right, bool)
