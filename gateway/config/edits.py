"""Merges the changes made to a running gateway's policy into a new version of its configuration file."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from contracts.amounts import to_json
from contracts.findings import shortened
from gateway.config.limits import TickerLimits
from gateway.config.policy import Policy

_Path = tuple[str, ...]
_ABSENT: Any = object()
# What a limit or an account refers to has to be there before it.
_REFERRED_TO = ("unlisted_step", "instruments", "groups", "dialects")


class Edit(Struct, frozen=True):
    """One setting's new value. For a member of a set, the value is whether it is in."""

    path: _Path
    value: Any

    def __str__(self) -> str:
        *parents, last = self.path
        if isinstance(self.value, bool):
            return f"{last} {'added to' if self.value else 'taken out of'} {'.'.join(parents)}"
        if self.value is _ABSENT or self.value is None:
            return f"{'.'.join(self.path)} removed"
        return f"{'.'.join(self.path)} = {shortened(to_json(self.value).decode(), 120)}"


class Merged(Struct, frozen=True):
    policy: Policy
    kept: list[Edit] = []
    dropped: list[tuple[Edit, str]] = []
    """The edits that were not kept, each with the reason."""


def edits_between(before: Policy, after: Policy) -> list[Edit]:
    return sorted(_edits(before, after, ()), key=lambda edit: edit.path[0] not in _REFERRED_TO)


def merge_policies(
    old_file: Policy, in_force: Policy, new_file: Policy, fault: Callable[[Policy], str | None]
) -> Merged:
    """A three-way merge. The file wins where it changed too, and where `fault` objects to the result."""
    if new_file == old_file:
        return Merged(in_force, edits_between(old_file, in_force))
    untouched, dropped = [], []
    for edit in edits_between(old_file, in_force):
        if (written := _at(new_file, edit.path)) == edit.value:
            continue
        if _at(new_file, edit.path[:-1]) is _ABSENT:
            dropped.append((edit, "what it belongs to is gone from the file"))
        elif written != _at(old_file, edit.path):
            dropped.append((edit, f"the file changed it too, to {Edit(edit.path, written)}"))
        else:
            untouched.append(edit)
    return _applying(Merged(new_file, [], dropped), untouched, fault)


def _applying(merged: Merged, edits: Sequence[Edit], fault: Callable[[Policy], str | None]) -> Merged:
    """Applies the edits together, or else in halves, so that an invalid one does not cost the valid ones."""
    if not edits:
        return merged
    policy = merged.policy
    for edit in edits:
        policy = _with(policy, edit.path, edit.value)
    if (why := fault(policy)) is None:
        return Merged(policy, [*merged.kept, *edits], merged.dropped)
    if len(edits) == 1:
        return replace(merged, dropped=[*merged.dropped, (edits[0], why)])
    half = len(edits) // 2
    return _applying(_applying(merged, edits[:half], fault), edits[half:], fault)


def _edits(before: Any, after: Any, path: _Path) -> Iterator[Edit]:
    if before == after:
        return
    if type(before) is not type(after) or not isinstance(before, Struct | dict | frozenset):
        yield Edit(path, after)
        return
    keys = asdict(before) if isinstance(before, Struct) else sorted({*before, *after})
    for key in keys:
        inner = (*path, key)
        yield from _edits(_child(before, inner), _child(after, inner), inner)


def _child(parent: Any, path: _Path) -> Any:
    if isinstance(parent, Struct):
        return getattr(parent, path[-1])
    if isinstance(parent, frozenset):
        return path[-1] in parent
    if isinstance(parent, dict):
        # A ticker without limits of its own has each of them unset, so two changes to it need not collide.
        return parent.get(path[-1], TickerLimits() if path[-3:-1] == ("limits", "tickers") else _ABSENT)
    return _ABSENT


def _at(policy: Policy, path: _Path) -> Any:
    found: Any = policy
    for depth in range(1, len(path) + 1):
        found = _child(found, path[:depth])
    return found


def _with(parent: Any, path: _Path, value: Any, depth: int = 1) -> Any:
    key = path[depth - 1]
    if depth < len(path):
        value = _with(_child(parent, path[:depth]), path, value, depth + 1)
    if isinstance(parent, Struct):
        return replace(parent, **{key: value})
    if isinstance(parent, frozenset):
        return parent | {key} if value else parent - {key}
    return {name: it for name, it in (parent | {key: value}).items() if it is not _ABSENT and it != TickerLimits()}
