"""Turns a range of time into a range of the journal. A clock can step back, so the order of entries does not say."""

from datetime import datetime

from gateway.core.transaction import Transaction
from gateway.storage.database import Reader, Row
from gateway.storage.sql import HOUR, seconds

_NEVER = 2**62


def time_rows(tx: Transaction) -> list[Row]:
    """The first and the last decision of the transaction's second, and of its hour."""
    if not (records := tx.records):
        return []
    second, hour = _buckets(tx.now)
    return [(1, second, records[0].seq, records[-1].seq), (HOUR, hour, records[0].seq, records[-1].seq)]


async def seq_from(reader: Reader, since: datetime) -> int:
    """Every decision at `since` or later is at this entry or after it."""
    second, hour = _buckets(since)
    return min(await _seqs(reader, "min(first_seq)", (second, hour + HOUR), (hour + HOUR, _NEVER)), default=_NEVER)


async def seq_until(reader: Reader, until: datetime) -> int:
    """Every decision earlier than `until` is before this entry."""
    second, hour = _buckets(until)
    return max(await _seqs(reader, "max(last_seq)", (hour, second + 1), (0, hour)), default=0) + 1


def _buckets(time: datetime) -> tuple[int, int]:
    second = seconds(time)
    return second, second - second % HOUR


async def _seqs(reader: Reader, extreme: str, by_second: tuple[int, int], by_hour: tuple[int, int]) -> list[int]:
    one = f"SELECT {extreme} FROM decision_times WHERE width = ? AND bucket >= ? AND bucket < ?"
    rows = await reader.fetch(f"{one} UNION ALL {one}", 1, *by_second, HOUR, *by_hour)
    return [seq for (seq,) in rows if seq is not None]
