"""Keeps how far through the journal each destination of notifications has come."""

from gateway.storage.database import Reader, SqlTransaction, as_bytes
from gateway.storage.outcomes import parts_of
from gateway.storage.schema import CURSORS


async def read_cursor(reader: Reader, name: str) -> bytes | None:
    rows = await reader.fetch("SELECT body FROM cursors WHERE name = ?", name)
    return as_bytes(rows[0][0]) if rows else None


async def write_cursor(transaction: SqlTransaction, name: str, body: bytes) -> None:
    await transaction.commit([(CURSORS, [(name, body)])])


async def failures_between(reader: Reader, first: int, last: int) -> dict[int, dict[str, int]]:
    """For each decision in these journal entries, its rejections or its refusal, counted by code."""
    sql = "SELECT seq, outcome FROM decisions WHERE seq BETWEEN ? AND ? AND status <> 'admitted'"
    return {
        seq: {code: count for kind, code, count in parts_of(outcome) if kind in ("rejected", "refused")}
        for seq, outcome in await reader.fetch(sql, first, last)
    }
