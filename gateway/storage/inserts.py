"""Turns a commit's writes into few PostgreSQL statements: one for many tables, with an array for each column."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from operator import itemgetter

from gateway.storage.database import Reader, Row, Table, Writes

ColumnTypes = Mapping[str, Mapping[str, str]]
"""By table and column."""

_TYPES = """SELECT relname::text, attname::text, format_type(atttypid, NULL)
    FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = current_schema() AND relkind = 'r' AND attnum > 0"""
_UPDATED_KEY = re.compile(r"ON CONFLICT \((.*?)\) DO UPDATE")


async def column_types(reader: Reader) -> ColumnTypes:
    types: dict[str, dict[str, str]] = {}
    for table, column, name in await reader.fetch(_TYPES):
        types.setdefault(table, {})[column] = name
    return types


def statements(writes: Writes, types: ColumnTypes) -> Iterator[tuple[str, Sequence[Row]]]:
    """Each statement, and the parameters of each of its runs. The result is that of writing row by row, in order."""
    together: dict[str, tuple[Table, Sequence[Row]]] = {}
    for table, rows in writes:
        if not rows:
            continue
        can_join = table.name in types and not _updates_a_row_twice(table, rows)
        # The parts of one statement do not see each other's rows.
        if together and (table.name in together or not can_join):
            yield _joined(list(together.values()), types)
            together = {}
        if can_join:
            together[table.name] = table, rows
        else:
            yield table.insert(), rows
    if together:
        yield _joined(list(together.values()), types)


def _joined(writes: Writes, types: ColumnTypes) -> tuple[str, Sequence[Row]]:
    parts = (f"write{number} AS ({_insert(table, types[table.name])})" for number, (table, _) in enumerate(writes))
    return f"WITH {', '.join(parts)} SELECT", [tuple(it for _, rows in writes for it in zip(*rows, strict=True))]


def _insert(table: Table, types: Mapping[str, str]) -> str:
    arrays = ", ".join(f"unnest(?::{types[column]}[])" for column in table.columns)
    return f"INSERT INTO {table.name} ({', '.join(table.columns)}) SELECT {arrays} {table.on_conflict}"


def _updates_a_row_twice(table: Table, rows: Sequence[Row]) -> bool:
    """PostgreSQL refuses that within one statement."""
    places = _key_places(table)
    return bool(places) and len(set(map(itemgetter(*places), rows))) < len(rows)


@lru_cache(64)
def _key_places(table: Table) -> list[int]:
    key = _UPDATED_KEY.match(table.on_conflict)
    return [table.columns.index(name.strip()) for name in key[1].split(",")] if key else []
