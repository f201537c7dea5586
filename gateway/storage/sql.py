"""Helpers that build SQL which both SQLite and PostgreSQL accept."""

from collections.abc import Collection, Mapping
from datetime import datetime

from gateway.storage.database import Row, Table, micros

MICROS = 1_000_000
MINUTE = 60
HOUR = 3600
DAY = 86400

Write = tuple[Table, list[Row]]
Conditions = Mapping[str, str | int | None]
"""SQL with one `?` each, and its value. One whose value is None does not apply."""

# After a long stop, the rows that have aged go a few at a time, so that no order waits for them all.
_ROWS_PRUNED = 2000


class _Statement(Table, frozen=True):
    def insert(self, rows: int = 1) -> str:
        return self.name


def statement(sql: str, *parameters: object) -> Write:
    """An UPDATE or a DELETE, as one of a commit's writes."""
    return _Statement(sql, ("?",) * len(parameters)), [parameters]


def prune_writes(table: Table, kept: Mapping[int, int | None], now: datetime) -> list[Write]:
    """The writes that delete old buckets. `kept` has the seconds that each width stays, or None for ever."""
    oldest = f"SELECT bucket FROM {table.name} WHERE width = ? AND bucket < ? ORDER BY bucket LIMIT {_ROWS_PRUNED}"
    sql = f"DELETE FROM {table.name} WHERE width = ? AND bucket <= (SELECT max(bucket) FROM ({oldest}) AS oldest)"
    return [statement(sql, width, width, seconds(now) - age - width) for width, age in kept.items() if age is not None]


def seconds(time: datetime) -> int:
    return micros(time) // MICROS


def marks(values: Collection[object]) -> str:
    return ",".join("?" * len(values)) or "NULL"


def where_all(conditions: Conditions) -> tuple[str, list[str | int]]:
    """The conditions that have a value, and those values."""
    given = {condition: value for condition, value in conditions.items() if value is not None}
    return " AND ".join(given) or "1 = 1", list(given.values())


def time_range(column: str, since: datetime | None, until: datetime | None) -> dict[str, int | None]:
    return {f"{column} >= ?": micros(since) if since else None, f"{column} < ?": micros(until) if until else None}
