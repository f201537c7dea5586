"""The contract: which actions of a response are well formed. No account, no clock, no I/O, and no exceptions."""

from typing import Any

from msgspec import Struct

from contracts.actions import Action, ContractRules
from contracts.decisions import Decision, Verdict, decision_of, refusal, verdict_on
from contracts.findings import Finding
from contracts.reading import Reading
from gateway.parsing.batch_units import reject_fractions
from gateway.parsing.conflicts import reject_replacements, settle_conflicts
from gateway.parsing.dialect_hints import refusal_with_hint, with_hints
from gateway.parsing.dialects import fields_in, judge_in_dialect
from gateway.parsing.judge import judge, judge_ordinary
from gateway.parsing.reader import read
from gateway.parsing.words import changes_an_order

_DEFAULT_RULES = ContractRules()


class Checked(Struct, frozen=True):
    """A response that could be read, with the contract applied."""

    entries: list[Action | Verdict]
    """For each item of the reading, in order: the action that passed, or its rejected verdict."""
    notes: tuple[Finding, ...]
    reading: Reading


def apply_contract(
    items: list[Any], rules: ContractRules, commentary: dict[str, Any] | None = None, body: bytes | str = b""
) -> list[Action | Verdict]:
    """For each item, in order: the action that passed, or its rejected verdict.

    `commentary` stood beside the items. `body` is their response, which a hint at another dialect is checked against.
    """
    entries: list[Action | Verdict] = []
    tickers: set[str | None] = set()
    judge_fully = judge if rules.dialect is None else judge_in_dialect
    may_hint = False
    for at, item in enumerate(items):
        if rules.dialect is not None or (entry := judge_ordinary(at, item, rules)) is None:
            entry, may_hint = judge_fully(at, item, rules), True
        entries.append(entry)
        tickers.add(entry.ticker)
    if may_hint:
        entries = with_hints(entries, items, body, rules)
    if commentary:
        entries = reject_fractions(entries, items, commentary, rules)
    return entries if len(tickers) == len(entries) else _settled(entries, items, rules)


def _settled(entries: list[Action | Verdict], items: list[Any], rules: ContractRules) -> list[Action | Verdict]:
    """`entries`, with the rules applied that hold between actions on one ticker."""
    failed = {it.ticker for it, item in zip(entries, items, strict=True) if _is_failed_cancel(it, item, rules)}
    return settle_conflicts(reject_replacements(entries, failed))


def _is_failed_cancel(entry: Action | Verdict, item: Any, rules: ContractRules) -> bool:
    if isinstance(entry, Action) or entry.ticker is None or entry.action not in (None, "cancel"):
        return False
    words = (value for _, field, value in fields_in(item, rules) if field == "action")
    return entry.action == "cancel" or any(map(changes_an_order, words))


def examine(body: bytes | str, rules: ContractRules) -> Checked | Finding:
    """Read a response and apply the contract. A finding refuses the whole response."""
    reading = read(body, rules)
    if type(reading) is Finding:
        return refusal_with_hint(reading, body, rules)
    return Checked(apply_contract(reading.items, rules, reading.commentary, body), reading.notes, reading)


def check(body: bytes | str, rules: ContractRules = _DEFAULT_RULES) -> Decision:
    """The decision that the contract alone gives on a response."""
    checked = examine(body, rules)
    if type(checked) is Finding:
        return refusal(checked)
    verdicts = [verdict_on(entry) if type(entry) is Action else entry for entry in checked.entries]
    return decision_of(verdicts, checked.notes)
