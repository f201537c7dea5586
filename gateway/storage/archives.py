"""Deletes archived raw responses from the store, restores them, and records which ranges are archived.

Each change alters the rows and the record in one commit, so the record is true wherever a run stops.
"""

from collections.abc import Sequence
from datetime import datetime
from hashlib import sha256

from msgspec import Struct
from msgspec.json import encode
from msgspec.structs import replace

from gateway.storage import schema
from gateway.storage.database import Difference, Reader, Row, SqlTransaction, StoreError, as_bytes, from_micros, micros
from gateway.storage.sql import Write, statement

_OVERLAPPING = """SELECT first_seq, last_seq, file, older_than, seal, (SELECT hash FROM journal WHERE seq = last_seq)
    FROM archives WHERE last_seq >= ? AND first_seq <= ? ORDER BY last_seq"""
FILE_NAMES = "SELECT CAST(file AS TEXT) FROM archives GROUP BY file ORDER BY min(last_seq)"
_ANY_SEQ = 2**63 - 1


class Archived(Struct, frozen=True):
    """The raw responses and loop steps of the journal entries from `first` to `last` are in `file`."""

    first: int
    last: int
    file: str
    """The name that it was given, without its folder."""
    older_than: datetime

    def holds(self, seq: int) -> bool:
        return self.first <= seq <= self.last

    def without(self, first: int, last: int) -> list["Archived"]:
        parts = replace(self, last=min(self.last, first - 1)), replace(self, first=max(self.first, last + 1))
        return [part for part in parts if part.first <= part.last]


class Texts(Struct, frozen=True):
    """One decision's raw response and loop steps, which are what an archive holds."""

    seq: int
    response: bytes
    steps: bytes | None


async def archived(reader: Reader, first: int = -_ANY_SEQ, last: int = _ANY_SEQ) -> list[Archived]:
    """The archived ranges that overlap these entries, in order. Raises `Difference` if a seal does not match."""
    found = []
    for *fields, seal, hash in await reader.fetch(_OVERLAPPING, first, last):
        if hash is None or list(map(type, fields)) != [int, int, str, int] or seal != _seal(fields, hash):
            why = "does not match its seal, so it does not excuse a missing response"
            raise Difference(fields[1], f"the archived range that ends at entry {fields[1]} {why}")
        found.append(Archived(fields[0], fields[1], fields[2], from_micros(fields[3])))
    return found


async def with_responses(reader: Reader, spans: list[Archived]) -> list[Archived]:
    """The spans that have a decision with a raw response. Other entries and answers to questions have none."""
    sql = "SELECT 1 FROM decisions WHERE seq BETWEEN ? AND ? AND parent IS NULL LIMIT 1"
    return [span for span in spans if await reader.fetch(sql, span.first, span.last)]


async def remove(transaction: SqlTransaction, span: Archived, responses: int, steps: int) -> None:
    """Delete the responses and steps of `span`, provided that their counts match what its file holds."""
    count = "(SELECT count(*) FROM {} WHERE seq BETWEEN ? AND ?)".format
    ends = span.first, span.last
    (stored,) = await transaction.fetch(f"SELECT {count('responses')}, {count('loop_steps')}", *ends, *ends)
    if stored != (responses, steps) or await archived(transaction, *ends):
        why = "another archive is running, or `ordergate audit verify` will name the row"
        raise StoreError(f"entries {span.first} to {span.last} no longer hold just what was written out; {why}")
    before = await archived(transaction, span.first - 1, span.first - 1)
    joined = [it for it in before if (it.file, it.older_than) == (span.file, span.older_than)]
    whole = replace(span, first=joined[0].first) if joined else span
    await transaction.commit([*_deleting(*ends), *await _replacing(transaction, joined, [whole])])


async def put_back(transaction: SqlTransaction, first: int, last: int, texts: Sequence[Texts]) -> int:
    """Restore `texts`, which are all those of the entries `first` to `last`. Returns how many were archived."""
    if not (spans := await archived(transaction, first, last)):
        return 0
    left = await with_responses(transaction, [rest for span in spans for rest in span.without(first, last)])
    wanted = [it for it in texts if any(span.holds(it.seq) for span in spans)]
    await transaction.commit(
        [
            *(write for span in spans for write in _deleting(max(first, span.first), min(last, span.last))),
            (schema.RESPONSES, [(it.seq, it.response) for it in wanted]),
            (schema.LOOP_STEPS, [(it.seq, it.steps) for it in wanted if it.steps is not None]),
            *await _replacing(transaction, spans, left),
        ]
    )
    return len(wanted)


def _deleting(first: int, last: int) -> list[Write]:
    tables = schema.RESPONSES, schema.LOOP_STEPS
    return [statement(f"DELETE FROM {table.name} WHERE seq BETWEEN ? AND ?", first, last) for table in tables]


async def _replacing(reader: Reader, old: list[Archived], new: list[Archived]) -> list[Write]:
    rows: list[Row] = []
    for span in new:
        ((hash,),) = await reader.fetch("SELECT hash FROM journal WHERE seq = ?", span.last)
        fields = span.first, span.last, span.file, micros(span.older_than)
        rows.append((*fields, _seal(fields, hash)))
    return [*(statement("DELETE FROM archives WHERE last_seq = ?", it.last) for it in old), (schema.ARCHIVES, rows)]


def _seal(fields: Sequence[object], last_hash: object) -> bytes:
    """A hash that ties an archived range to its last journal entry, without adding an entry to the journal."""
    return sha256(as_bytes(last_hash) + encode(fields)).digest()
