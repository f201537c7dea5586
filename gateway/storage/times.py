"""Maps a range of time to a range of journal entries. It needs an index, since a clock can step back."""

from datetime import datetime

from gateway.core.transaction import Transaction
from gateway.storage.database import Reader, Row
from gateway.storage.sql import HOUR, seconds

_NEVER = 2**62


def time_rows(tx: Transaction) -> list[Row]:
    """The index rows for a transaction: its first and last decision, under its second and under its hour."""
    if not (records := tx.records):
        return []
    second, hour = _buckets(tx.now)
    return [(1, second, records[0].seq, records[-1].seq), (HOUR, hour, records[0].seq, records[-1].seq)]


async def seq_from(reader: Reader, since: datetime) -> int:
    """The lowest journal entry that can hold a decision made at `since` or later."""
    second, hour = _buckets(since)
    return min(await _seqs(reader, "min(first_seq)", (second, hour + HOUR), (hour + HOUR, _NEVER)), default=_NEVER)


async def seq_until(reader: Reader, until: datetime) -> int:
    """The journal entry just after every decision made before `until`."""
    second, hour = _buckets(until)
    return max(await _seqs(reader, "max(last_seq)", (hour, second + 1), (0, hour)), default=0) + 1


def _buckets(time: datetime) -> tuple[int, int]:
    second = seconds(time)
    return second, second - second % HOUR


async def _seqs(reader: Reader, extreme: str, by_second: tuple[int, int], by_hour: tuple[int, int]) -> list[int]:
    one = f"SELECT {extreme} FROM decision_times WHERE width = ? AND bucket >= ? AND bucket < ?"
    rows = await reader.fetch(f"{one} UNION ALL {one}", 1, *by_second, HOUR, *by_hour)
    return [seq for (seq,) in rows if seq is not None]
