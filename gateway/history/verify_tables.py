"""Compares each derived table with the rows that the journal gives, one page at a time."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from contracts.controls import Control
from contracts.orders import WORKING
from gateway.config import Policy
from gateway.config.convert import shown
from gateway.history.compare import first_difference
from gateway.storage import schema
from gateway.storage.database import Difference, Reader, Row, Table, as_bytes
from gateway.storage.history import BEFORE_ALL
from gateway.storage.sql import marks
from portfolio.orders import TrackedOrder

_Key = tuple[Any, ...]
_Fields = dict[str, Any]
_KEYS_PER_READ = 500
_MOST_GROUPS = 5000
_MOST_SUSPECTS = 10_000


class Derived(Struct, frozen=True):
    """A table whose rows follow from the journal."""

    table: Table
    key: str
    """The key column: a number that grows with the journal."""
    name: Callable[[_Fields], str]
    """Names a row in an error message."""
    body: Any = None
    """The type in its `body` column, which is compared decoded: equal values need not be equal bytes."""
    digested: tuple[str, ...] = ()
    """Columns that the journal's digests cover already."""
    group: str | None = None
    """A column that comes before `key` in its primary key."""


def _decode(body: object, shape: Any) -> Any:
    try:
        return msgspec.json.decode(as_bytes(body), type=shape)
    except (ValueError, RecursionError):
        return body


def _order_name(row: _Fields) -> str:
    if row["body"] is None:
        return f"the row for the orders of decision {row['decision']}"
    return f"order {_decode(row['body'], TrackedOrder).order.id}"


DERIVED = (
    Derived(schema.DECISIONS, "seq", "decision {decision}".format_map, digested=("context", "reply")),
    Derived(schema.RESPONSES, "seq", "the raw response of {decision}".format_map, digested=("body",)),
    Derived(schema.LOOP_STEPS, "seq", "the loop's steps of {decision}".format_map, digested=("body",)),
    Derived(schema.DECISION_CODES, "seq", "the code {code} of decision {decision}".format_map, group="code"),
    Derived(schema.ORDERS, "position", _order_name, TrackedOrder),
    Derived(schema.POLICIES, "revision", "policy revision {revision}".format_map, Policy),
    Derived(schema.CONTROLS, "position", "the state change of {scope} {name}".format_map, Control),
)


class _Expected(Struct, frozen=True):
    seq: int
    decision_id: str | None
    row: Row


class TableCheck:
    def __init__(self, derived: Derived, reader: Reader) -> None:
        self._derived, self._table, self._reader = derived, derived.table, reader
        self._columns = [name for name in derived.table.columns if name not in derived.digested]
        self._key = [name for name in (derived.key, derived.group) if name]
        self._key_at = [derived.table.columns.index(name) for name in self._key]
        self._expected: dict[_Key, _Expected] = {}
        self._checked_to = BEFORE_ALL
        self._groups: list[object] | None = None
        self._suspects: dict[_Key, Difference] = {}
        """Rows that differ from the journal so far. Where rows are updated, a later entry may explain them."""
        self._working: set[_Key] = set()
        """The suspects that are working orders, whose rows are expected to be ahead."""

    def expect(self, row: Row, seq: int, decision_id: str | None) -> None:
        self._expected[tuple(row[index] for index in self._key_at)] = _Expected(seq, decision_id, row)

    async def compare(self) -> list[Difference]:
        """Compares the rows expected since the last call with the table, and reports unexpected rows among them."""
        expected, self._expected = self._expected, {}
        if not expected:
            return []
        stored = await self._stored(expected)
        found = [self._unknown(key, _entry_after(key, expected)) for key in stored if key not in expected]
        for key, wanted in expected.items():
            self._suspects.pop(key, None)
            self._working.discard(key)
            if why := self._why(stored.get(key), wanted):
                self._suspects[key] = Difference(wanted.seq, why)
                if key in stored and self._fields(wanted).get("status") in WORKING:
                    self._working.add(key)
        may_wait = self._table.on_conflict and len(self._suspects) - len(self._working) < _MOST_SUSPECTS
        return found if may_wait else found + self.suspects()

    def suspects(self) -> list[Difference]:
        """The mismatches that no later entry is likely to explain, for when verification ends early."""
        return [difference for key, difference in self._suspects.items() if key not in self._working]

    async def finish(self, head: int) -> list[Difference]:
        beyond = await self._read(f"{self._derived.key} > ? ORDER BY {self._derived.key} LIMIT 1", self._checked_to)
        return [*self._suspects.values(), *(self._unknown(key, head + 1) for key in beyond)]

    async def _stored(self, expected: dict[_Key, _Expected]) -> dict[_Key, _Fields]:
        column, after = self._derived.key, self._checked_to
        self._checked_to = max(after, *(key[0] for key in expected))
        within, groups = await self._within_groups()
        # Room for a few more, which is enough to find the first that is unknown.
        limit = len(expected) + _KEYS_PER_READ
        where = f"{within} AND {column} > ? AND {column} <= ? ORDER BY {column} LIMIT ?"
        stored = await self._read(where, *groups, after, self._checked_to, limit)
        updated = [key[0] for key in expected if key[0] <= after]
        for start in range(0, len(updated), _KEYS_PER_READ):
            keys = updated[start : start + _KEYS_PER_READ]
            stored |= await self._read(f"{column} IN ({marks(keys)})", *keys)
        return stored

    async def _within_groups(self) -> tuple[str, list[object]]:
        """A condition that every row meets, and that lets a range of keys use the primary key."""
        if (group := self._derived.group) is None:
            return "1 = 1", []
        if self._groups is None:
            sql = f"SELECT DISTINCT {group} FROM {self._table.name} LIMIT {_MOST_GROUPS}"
            self._groups = [value for (value,) in await self._reader.fetch(sql)]
        return f"{group} IN ({marks(self._groups)})", self._groups

    async def _read(self, where: str, *parameters: object) -> dict[_Key, _Fields]:
        sql = f"SELECT {', '.join(self._columns)} FROM {self._table.name} WHERE {where}"
        rows = (dict(zip(self._columns, row, strict=True)) for row in await self._reader.fetch(sql, *parameters))
        return {tuple(row[name] for name in self._key): row for row in rows}

    def _fields(self, wanted: _Expected) -> _Fields:
        return dict(zip(self._table.columns, wanted.row, strict=True))

    def _why(self, stored: _Fields | None, wanted: _Expected) -> str | None:
        derived, whole = self._derived, self._fields(wanted)
        row = {name: whole[name] for name in self._columns}
        if stored == row:
            return None
        name = derived.name(whole | {"decision": wanted.decision_id})
        if stored is None:
            return f"{name} is missing from the table {derived.table.name}"
        if derived.body:
            stored, row = (it | {"body": _decode(it["body"], derived.body)} for it in (stored, row))
        why = first_difference(stored, row)
        return why and f"{name} differs in the table {derived.table.name}: {why}"

    def _unknown(self, key: _Key, seq: int) -> Difference:
        where = " and ".join(f"{name} {shown(value)}" for name, value in zip(self._key, key, strict=True))
        return Difference(seq, f"the table {self._table.name} has a row that the journal does not know: {where}")


def _entry_after(key: _Key, expected: dict[_Key, _Expected]) -> int:
    """The entry at which to report an unknown row, which has none: that of the first expected row not before it."""
    return min(wanted.seq for other, wanted in expected.items() if other[0] >= key[0])
