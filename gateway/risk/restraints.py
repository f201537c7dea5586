"""Reads a response for admission, marking the actions that a repair loop had corrected or withdrawn."""

from msgspec.structs import replace

from contracts.actions import Action, ContractRules
from contracts.decisions import Verdict
from contracts.findings import Finding, finding
from contracts.loop import UNRESTRAINED, Restraint
from gateway.parsing.contract import Checked, apply_contract, examine


def read_response(response: bytes, rules: ContractRules, restraint: Restraint) -> Checked | Finding:
    """What `admit` is given, along with the same restraint."""
    checked = examine(response, rules)
    if restraint == UNRESTRAINED:
        return checked
    if isinstance(checked, Finding):
        return restraint.bar if restraint.bar and checked.code == "empty_response" else checked
    if restraint.bar and not checked.entries:
        # With no verdict to carry the bar, it would pass for a decision to do nothing.
        return restraint.bar
    entries = checked.entries
    if withdrawn := restraint.withdrawn:
        # A withdrawn action keeps its place, and no longer conflicts with any other.
        # A cancel stays, so that the order which was to replace another is still held up.
        gone = {it.index for it in entries if it.index in withdrawn and it.action != "cancel"}
        items = [None if at in gone else it for at, it in enumerate(checked.reading.items)]
        rest = apply_contract(items, rules, checked.reading.commentary, response)
        entries = [_withdrawn(it) if it.index in withdrawn else rest[it.index] for it in entries]
    note = finding("model_repaired")
    entries = [replace(it, notes=(*it.notes, note)) if it.index in restraint.repaired else it for it in entries]
    return replace(checked, entries=entries)


def _withdrawn(entry: Action | Verdict) -> Verdict:
    why = finding("withdrawn")
    named = Verdict(entry.index, "rejected", (), entry.ticker, entry.action)
    return replace(named, code=why.code, disposition=why.disposition, reason=why.message)
