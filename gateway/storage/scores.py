"""The scorecard's sums, by block of journal entries, source and code.

A block is written once, after its last entry, and never changes. So nodes may race to write it, and what no block
covers is read from the decisions themselves. An empty text stands for no label, and for the code of the totals.
"""

from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from datetime import datetime
from itertools import groupby
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.json import Decoder
from msgspec.structs import astuple

from gateway.storage import schema
from gateway.storage.database import Reader, Row
from gateway.storage.sql import Write, marks, time_range, where_all
from gateway.storage.times import seq_from, seq_until

Dimension = Literal["account", "bot", "model", "prompt"]
Key = tuple[str, ...]
"""An account, a bot, a model, a prompt and a code."""

SIZES = (2**11, 2**14, 2**17, 2**20)
"""In journal entries. Each divides the next."""
_NEVER = 2**62
_ENTRIES_PER_READ = 256
_SOURCE = "account, bot, model, prompt"


class Score(Struct, gc=False):
    decisions: int = 0
    refused: int = 0
    repaired: int = 0
    actions: int = 0
    rejected: int = 0
    actions_squared: int = 0
    """The sum of each decision's actions, squared. It tells how much of a sample a few large batches are."""
    first_seen: int = _NEVER
    last_seen: int = 0

    def add(self, other: "Score") -> None:
        self.decisions += other.decisions
        self.refused += other.refused
        self.repaired += other.repaired
        self.actions += other.actions
        self.rejected += other.rejected
        self.actions_squared += other.actions_squared
        if other.first_seen < self.first_seen:
            self.first_seen = other.first_seen
        if other.last_seen > self.last_seen:
            self.last_seen = other.last_seen


class _Note(Struct, gc=False):
    code: str


class _Verdict(Struct, gc=False):
    status: str
    notes: tuple[_Note, ...]
    code: str | None = None


class _Loop(Struct, gc=False):
    attempts: int


class BriefDecision(Struct, gc=False):
    """As much of a stored decision as scoring reads, which decodes several times as fast."""

    notes: tuple[_Note, ...]
    verdicts: tuple[_Verdict, ...]
    code: str | None = None


class BriefContext(Struct, gc=False):
    exit_id: str | None = None
    answer: dict[str, object] | None = None
    loop: _Loop | None = None


class Stored(Struct, frozen=True, gc=False):
    seq: int
    time: int
    source: tuple[str, ...]
    context: BriefContext
    decision: BriefDecision


class Block(NamedTuple):
    size: int
    start: int


class Scope(Struct, frozen=True):
    """Which decisions count."""

    accounts: tuple[str, ...] | None = None
    labels: Mapping[str, str] = {}
    """A value for any of bot, model and prompt."""
    since: datetime | None = None
    until: datetime | None = None

    def of_sources(self) -> tuple[str, list[str | int]]:
        where, values = where_all({f"coalesce({name}, '') = ?": it for name, it in self.labels.items()})
        if self.accounts is None:
            return where, values
        # As an expression it uses no index of decisions, whose own key is the narrower way to a range of entries.
        return f"{where} AND account || '' IN ({marks(self.accounts)})", [*values, *self.accounts]


_context, _decision = Decoder(BriefContext).decode, Decoder(BriefDecision).decode
_COUNTS = Score.__struct_fields__[:-2]
_SUMS = ", ".join(
    [*(f"CAST(sum({it}) AS BIGINT) AS {it}" for it in _COUNTS), "min(first_seen) AS first_seen", "max(last_seen)"]
)


async def entries_of(reader: Reader, scope: Scope, through: int) -> range:
    """The journal entries, up to `through`, that can hold the decisions of a range of time."""
    start = await seq_from(reader, scope.since) if scope.since else 0
    return range(start, min(through + 1, await seq_until(reader, scope.until) if scope.until else _NEVER))


async def last_decision(reader: Reader) -> int:
    return int((await reader.fetch("SELECT coalesce(max(seq), 0) FROM decisions"))[0][0])


async def summed_to(reader: Reader) -> int:
    """The first journal entry that is in no block."""
    sql = f"SELECT coalesce(max(start) + {SIZES[0]}, 0) FROM score_blocks WHERE size = {SIZES[0]}"
    return int((await reader.fetch(sql))[0][0])


async def decisions(reader: Reader, scope: Scope, entries: range) -> AsyncIterator[list[Stored]]:
    """The decisions in scope among some journal entries, the newest first, a page at a time."""
    where, values = scope.of_sources()
    when, times = where_all(time_range("time", scope.since, scope.until))
    sql = f"""SELECT seq, time, context, reply, {_SOURCE} FROM decisions
        WHERE seq >= ? AND seq < ? AND {where} AND {when} ORDER BY seq DESC"""
    for stop in range(entries.stop, entries.start, -_ENTRIES_PER_READ):
        rows = await reader.fetch(sql, max(entries.start, stop - _ENTRIES_PER_READ), stop, *values, *times)
        yield [
            Stored(seq, time, (account, bot or "", model or "", prompt or ""), _context(context), _decision(reply))
            for seq, time, context, reply, account, bot, model, prompt in rows
        ]


async def cover(reader: Reader, scope: Scope, entries: range, through: int) -> tuple[list[Block], list[range]]:
    """Split `entries` into the fewest blocks that lie wholly in the range of time, and the gaps between them."""
    first, last = time_range("", scope.since, scope.until).values()
    when, times = where_all({"first_seen >= ?": first, "last_seen < ?": last})
    sql = f"""SELECT size, start FROM score_blocks WHERE start + size > ? AND start < ? AND start + size <= ? AND {when}
        ORDER BY start, size DESC"""
    blocks, gaps, reached = [], [], 0
    for size, start in await reader.fetch(sql, entries.start, entries.stop, through + 1, *times):
        if start >= reached:
            blocks.append(Block(size, start))
            gaps.append(range(max(reached, entries.start), start))
            reached = start + size
    return blocks, [it for it in (*gaps, range(max(reached, entries.start), entries.stop)) if it]


async def by_name(
    reader: Reader, scope: Scope, blocks: Iterable[Block], by: Dimension, most: int, also: Collection[str]
) -> list[tuple[str, str, Score]]:
    """Sums by name and code, for the `most` names with the most decisions and for those in `also`."""
    where, values = scope.of_sources()
    parts = [
        f"SELECT * FROM scores WHERE size = {size} AND start IN ({','.join(str(it.start) for it in same)}) AND {where}"
        for size, same in groupby(sorted(blocks), lambda it: it.size)
    ]
    if not parts:
        return []
    sql = f"""WITH sums AS (SELECT {by} AS name, code, {_SUMS} FROM ({" UNION ALL ".join(parts)}) AS s GROUP BY 1, 2)
        SELECT * FROM sums WHERE name IN ({marks(also)})
        OR name IN (SELECT name FROM sums WHERE code = '' ORDER BY decisions DESC, name LIMIT {most})"""
    return [(name, code, Score(*sums)) for name, code, *sums in await reader.fetch(sql, *values * len(parts), *also)]


async def merged(reader: Reader, block: Block, most: int) -> dict[Key, Score] | None:
    """A block's sums, from those of the next size down. None if one of those is missing, or there are over `most`."""
    size = SIZES[SIZES.index(block.size) - 1]
    inside = f"size = {size} AND start >= {block.start} AND start < {block.start + block.size}"
    if await reader.fetch(f"SELECT count(*) FROM score_blocks WHERE {inside}") != [(block.size // size,)]:
        return None
    sql = f"SELECT {_SOURCE}, code, {_SUMS} FROM scores WHERE {inside} GROUP BY {_SOURCE}, code LIMIT {most + 1}"
    rows = await reader.fetch(sql)
    return {row[:5]: Score(*row[5:]) for row in rows} if len(rows) <= most else None


async def last_block_with(reader: Reader, scope: Scope, figure: str, code: str, entries: range) -> range | None:
    """The part of `entries` in the newest of the smallest blocks that adds to a figure."""
    size, (where, values) = SIZES[0], scope.of_sources()
    sql = f"""SELECT start FROM scores WHERE size = {size} AND start > ? AND start < ? AND code = ? AND {figure} > 0
        AND {where} ORDER BY start DESC LIMIT 1"""
    for (start,) in await reader.fetch(sql, entries.start - size, entries.stop, code, *values):
        return range(max(start, entries.start), min(start + size, entries.stop))
    return None


async def in_full(reader: Reader, seqs: Collection[int]) -> list[Row]:
    return await reader.fetch(
        f"SELECT context, reply FROM decisions WHERE seq IN ({marks(seqs)}) ORDER BY seq DESC", *seqs
    )


def block_writes(block: Block, scores: Mapping[Key, Score]) -> list[Write]:
    first = min((it.first_seen for it in scores.values()), default=_NEVER)
    last = max((it.last_seen for it in scores.values()), default=0)
    rows = [(*block, *key, *astuple(scores[key])) for key in sorted(scores)]
    return [(schema.SCORES, rows), (schema.SCORE_BLOCKS, [(*block, first, last)])]
