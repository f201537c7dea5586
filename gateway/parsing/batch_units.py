"""Rejects a `pct` such as 0.15 that the reasoning beside the batch speaks of as 15%."""

import re
from itertools import islice
from typing import Any

from msgspec.structs import replace

from contracts.actions import Action, ContractRules
from contracts.amounts import ONE
from contracts.decisions import Verdict
from gateway.parsing.dialects import fields_in
from gateway.parsing.units import reasons_in, unit_objection

_CLAUSE_END = re.compile(r"[.,;!?](?!\d)\s|\n| and |[。，；]")
_WORD = re.compile(r"[a-z\d]++(?>[./-][a-z\d]++)*+")
_MOST_KEYS = 64
_LONGEST_CLAUSES = 400


def reject_fractions(
    entries: list[Action | Verdict], items: list[Any], commentary: dict[str, Any], rules: ContractRules
) -> list[Action | Verdict]:
    """`entries`, with each `pct` rejected that the batch's own reasoning shows to be a fraction."""
    small = []
    for it in entries:
        if (pct := it.pct or it.target_pct) and pct <= ONE and it.action != "hold" and type(it) is Action:
            small.append(it)
    return _rejecting(small, entries, items, commentary, rules) if small else entries


def _rejecting(
    small: list[Action],
    entries: list[Action | Verdict],
    items: list[Any],
    commentary: dict[str, Any],
    rules: ContractRules,
) -> list[Action | Verdict]:
    texts = reasons_in(dict(islice(commentary.items(), _MOST_KEYS)))
    judged, is_alone = entries.copy(), sum(it.action != "hold" for it in entries) == 1
    clauses = {} if is_alone else _clauses_by_word(texts)
    for action in small:
        item = items[action.index]
        reasons = texts if is_alone else clauses.get(action.ticker.lower())
        field = "pct" if action.pct else "target_pct"
        # Nothing is found for a target that a dialect declares to be a fraction.
        written = next((value for _, own, value in fields_in(item, rules) if own == field and value), None)
        if reasons and written and (why := unit_objection(getattr(action, field), written, item | reasons, field)):
            named = Verdict(action.index, "rejected", action.notes, action.ticker, action.action)
            judged[action.index] = replace(named, code=why.code, disposition=why.disposition, reason=why.message)
    return judged


def _clauses_by_word(texts: dict[str, str]) -> dict[str, dict[str, str]]:
    """Indexes the clauses of each text by the words in them, to look up what is said about one ticker."""
    found: dict[str, dict[str, str]] = {}
    for key, text in texts.items():
        for clause in _CLAUSE_END.split(text):
            for word in set(_WORD.findall(clause)):
                said = found.setdefault(word, {})
                if sum(map(len, said.values())) < _LONGEST_CLAUSES:
                    said[key] = f"{said.get(key, '')}{clause[:_LONGEST_CLAUSES]}\n"
    return found
