"""Adds "it looks like the dialect X" to the reason for a refusal or a rejection. The verdict never changes."""

from typing import Any

from msgspec.structs import replace

from contracts.actions import Action, ContractRules
from contracts.decisions import Verdict
from contracts.dialects import Dialect
from contracts.findings import Finding
from contracts.reading import UNLISTED_TOOL
from gateway.parsing.dialects import in_dialect, judge_in_dialect, members
from gateway.parsing.fields import canonical_key
from gateway.parsing.reader import read

_HINT = "; it looks like the dialect "
_NOT_UNDERSTOOD = frozenset(
    {"action_not_an_object", "ticker_missing", "action_missing", "unknown_action", "unknown_field"}
)
_WORTH_A_HINT = _NOT_UNDERSTOOD | {"not_representable"}
# Finding a hint reads the response again, so that work is bounded.
_MOST_REREADS = 3
_LONGEST_REREAD = 256 * 1024
_STEPS_A_REREAD = 3000
_MOST_ITEMS = 20
_MOST_FIELDS = 40


def hints_at_dialect(reason: str | None) -> bool:
    return reason is not None and _HINT in reason


def refusal_with_hint(why: Finding, body: bytes | str, rules: ContractRules) -> Finding:
    if why.code != "no_decision" or len(body) > _LONGEST_REREAD:
        return why
    text = body if isinstance(body, str) else body.replace(b"\0", b"").decode(errors="replace")
    lowered, calls_tools = text.lower(), UNLISTED_TOOL in why.message
    likely = [
        name
        for name, dialect in _others(rules)
        if (dialect.actions_key and dialect.actions_key.lower() in lowered)
        or (calls_tools and any(tool in text for tool in dialect.tools))
    ]
    for name in likely[:_MOST_REREADS]:
        other = in_dialect(name, rules)
        if isinstance(reading := read(body, other, _STEPS_A_REREAD), Finding):
            continue
        entries = [judge_in_dialect(0, item, other) for item in reading.items[:_MOST_ITEMS]]
        if not entries or any(map(_is_understood, entries)):
            return replace(why, message=_hinted(why.message, name))
    return why


def with_hint(entry: Action | Verdict, item: Any, rules: ContractRules) -> Action | Verdict:
    if type(entry) is not Verdict or entry.code not in _WORTH_A_HINT:
        return entry
    if not isinstance(item, dict) or len(item) > _MOST_FIELDS:
        return entry
    for name, dialect in _others(rules):
        if _uses_names_of(item, dialect) and _is_understood(judge_in_dialect(0, item, in_dialect(name, rules))):
            return replace(entry, reason=_hinted(entry.reason, name))
    return entry


def _others(rules: ContractRules) -> list[tuple[str, Dialect]]:
    return [(name, dialect) for name, dialect in rules.known_dialects.items() if name != rules.dialect_name]


def _uses_names_of(item: dict[str, Any], dialect: Dialect) -> bool:
    """Whether `item` names its ticker as the dialect does, and has a field or a word that only the dialect knows."""
    if dialect.tools and not (dialect.words or dialect.actions_key):
        return False  # Outside a call, `amount` says nothing of its unit.
    given = dict(members(item, dialect))
    if dialect.paths_of("ticker") and all(dialect.field_at(path) != "ticker" for path in given):
        return False
    word = dialect.own_word(given.get("action"))
    if word and dialect.meanings[word] not in (word, "not_representable"):
        return True
    return any(dialect.field_at(path) and not canonical_key(path) for path in given)


def _is_understood(entry: Action | Verdict) -> bool:
    return isinstance(entry, Action) or entry.code not in _NOT_UNDERSTOOD


def _hinted(reason: str | None, name: str) -> str:
    return f'{reason}{_HINT}{name}: set dialect = "{name}" on the account, or pass ?dialect={name}'
