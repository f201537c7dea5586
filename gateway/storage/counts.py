"""Roll-ups: for each bucket of time, source, kind and code, how many there were, and when the first and the last.

A source is an account, a bot, a model and a prompt. Their mixes run to thousands, so each count is also kept under the
two halves of its source, and a read goes to the halves whenever its filter allows.

Counts arrive in one small table of fresh ones. Each write then spreads a slice of its sources over every width, so that
it touches few pages. A read adds up both tables.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from msgspec import Struct
from msgspec.json import encode

from gateway.storage import schema
from gateway.storage.database import Reader, Row
from gateway.storage.outcomes import KINDS, Kind
from gateway.storage.sql import MICROS, Write, marks, statement, where_all

DIMENSIONS = ("account", "bot", "model", "prompt")
_SENDER, _AUTHOR = DIMENSIONS[:2], DIMENSIONS[2:]
_ANY = ""
"""Stands for the other half of a source. No real name is empty."""
_MOST_NAMES = 50
SLICES = 16
_SUMS = "CAST(sum(total) AS BIGINT) AS total, min(first_seen) AS first_seen, max(last_seen) AS last_seen"

Source = tuple[str, str | None, str | None, str | None]
"""A name for each dimension."""
Series = tuple[Source, Kind, str]
Cells = Mapping[tuple[int, Series], Sequence[int]]
"""By bucket and series: the total, and the times of the first and the last."""


class BucketRange(NamedTuple):
    """The buckets of one width, from the second `start` up to `end`."""

    width: int
    start: int
    end: int


class SeriesFilter(Struct, frozen=True):
    accounts: tuple[str, ...] | None = None
    bot: str | None = None
    model: str | None = None
    prompt: str | None = None
    also: tuple[str, str] | None = None
    """One more account beside `accounts`, and the one bot that is shown under it."""
    code: str | None = None


class Subtotal(Struct, frozen=True):
    """The count of one kind and code for one name in a dimension, or for everything if `dimension` is empty."""

    dimension: str
    name: str | None
    kind: Kind
    code: str
    total: int
    first_seen: int
    last_seen: int


async def cursor(reader: Reader) -> tuple[int, int]:
    """The last journal entry that has been counted, and the last that holds a decision."""
    ((counted, last),) = await reader.fetch("SELECT seq, (SELECT coalesce(max(seq), 0) FROM decisions) FROM counted")
    return counted, last


async def decision_groups(reader: Reader, after: int, through: int, width: int) -> list[Row]:
    """Decisions grouped by bucket, source and outcome. A row is the source, outcome, count, first and last time."""
    same = f"{', '.join(DIMENSIONS)}, outcome"
    sql = f"""SELECT {same}, count(*), min(time), max(time) FROM decisions WHERE seq > ? AND seq <= ?
        GROUP BY time / {width * MICROS}, {same} ORDER BY min(seq)"""
    return await reader.fetch(sql, after, through)


def cursor_write(through: int) -> Write:
    return statement("UPDATE counted SET seq = ?", through)


@lru_cache(16384)
def with_halves(source: Source) -> tuple[Source, Source, Source]:
    """A source, its (account, bot) and its (model, prompt). Every count is stored under all three."""
    account, bot, model, prompt = source
    return source, (account, bot, _ANY, _ANY), (_ANY, _ANY, model, prompt)


def count_writes(cells: Cells) -> list[Write]:
    counts, seen = [], dict[Source, int]()
    for (bucket, (source, kind, code)), (total, first, last) in cells.items():
        counts.append((bucket, _id(source), kind, code, total, first, last))
        if last > seen.get(source, -1):
            seen[source] = last
    sources = [(_id(source), *source, last) for source, last in seen.items()]
    return [(schema.SOURCES, sources), (schema.FRESH_COUNTS, counts)]


def rollup_writes(turn: int, widths: Iterable[int]) -> list[Write]:
    """The writes that move one slice of `fresh_counts` into the roll-ups. Successive turns take successive slices."""
    size = 2**64 // SLICES
    lowest = turn % SLICES * size - 2**63
    fresh, bounds = "FROM fresh_counts WHERE source BETWEEN ? AND ?", (lowest, lowest + size - 1)
    selects = (f"SELECT {it}, bucket / {it} * {it}, source, kind, code, {_SUMS} {fresh}" for it in widths)
    inserts = (f"INSERT INTO counts {select} GROUP BY 2, 3, 4, 5 {schema.COUNTS.on_conflict}" for select in selects)
    return [statement(sql, *bounds) for sql in (*inserts, f"DELETE {fresh}")]


async def within_store(reader: Reader, period: BucketRange, widest: int) -> BucketRange:
    """Trim a range to the times that have counts, since a query lists every bucket in it."""
    buckets = f"""SELECT bucket / {widest} * {widest} AS bucket FROM fresh_counts
        UNION ALL SELECT min(bucket) FROM counts WHERE width = {widest}
        UNION ALL SELECT max(bucket) FROM counts WHERE width = {widest}"""
    sql = f"SELECT coalesce(min(bucket), 0), coalesce(max(bucket), 0) FROM ({buckets}) AS b"
    ((first, last),) = await reader.fetch(sql)
    return BucketRange(period.width, max(period.start, first), min(period.end, last + widest))


async def by_bucket(reader: Reader, wanted: SeriesFilter, period: BucketRange, step: int) -> list[Row]:
    """For each `step` seconds with any count: the second at which they start, then the total of each of `KINDS`."""
    rows, parameters = _rows(wanted, [period], ())
    sums = ", ".join(f"CAST(sum(CASE WHEN kind = '{kind}' THEN total ELSE 0 END) AS BIGINT)" for kind in KINDS)
    sql = f"SELECT bucket / {step} * {step}, {sums} FROM ({rows}) AS c GROUP BY 1"
    return await reader.fetch(sql, *parameters)


async def subtotals(reader: Reader, wanted: SeriesFilter, ranges: Sequence[BucketRange]) -> list[Subtotal]:
    """Totals by kind and code: over everything, and for the most rejected names of each dimension."""
    tables, parameters = [], []
    selects = [f"SELECT '', CAST(NULL AS TEXT), kind, code, {_SUMS} FROM authors GROUP BY kind, code"]
    for table, half in (("senders", _SENDER), ("authors", _AUTHOR)):
        rows, values = _rows(wanted, ranges, half)
        tables.append(
            f"{table} AS (SELECT {', '.join(half)}, kind, code, {_SUMS} FROM ({rows}) AS c GROUP BY 1, 2, 3, 4)"
        )
        parameters += values
        selects += [_by(dimension, table) for dimension in half]
    sql = f"WITH {', '.join(tables)} {' UNION ALL '.join(selects)}"
    return [Subtotal(*row) for row in await reader.fetch(sql, *parameters)]


def _by(dimension: str, table: str) -> str:
    name, turned_down = f"coalesce({dimension}, '')", "CASE WHEN kind IN ('rejected', 'refused') THEN total ELSE 0 END"
    worst = f"SELECT {name} FROM {table} GROUP BY 1 ORDER BY sum({turned_down}) DESC, sum(total) DESC, 1"
    return f"""SELECT '{dimension}', {dimension}, kind, code, {_SUMS} FROM {table}
        WHERE {name} IN ({worst} LIMIT {_MOST_NAMES}) GROUP BY 2, 3, 4"""


def _rows(wanted: SeriesFilter, ranges: Sequence[BucketRange], shown: Sequence[str]) -> tuple[str, list[str | int]]:
    """The counts that match, from the fewest sources that still tell apart what is filtered and what is shown."""
    labels = {"bot": wanted.bot, "model": wanted.model, "prompt": wanted.prompt}
    needed = {*shown, *(name for name, value in {"account": wanted.accounts, **labels}.items() if value is not None)}
    where, names = where_all({f"{name} = ?": value for name, value in {**labels, "code": wanted.code}.items()})
    if wanted.accounts is not None:
        also = " OR account = ? AND bot = ?" if wanted.also else ""
        where += f" AND (account IN ({marks(wanted.accounts)}){also})"
        names += [*wanted.accounts, *(wanted.also or ())]
    if needed.issubset(_AUTHOR):
        where += " AND account = ''"
    else:
        where += f" AND account <> '' AND coalesce(model, '-') {'=' if needed.issubset(_SENDER) else '<>'} ''"
    start, end = min(it.start for it in ranges), max(it.end for it in ranges)
    parts = [("fresh_counts", f"bucket >= {start} AND bucket < {end}")]
    # Naming each bucket, with the sources as the outer loop, lets the database seek to the rows that match.
    for it in ranges:
        buckets = ",".join(map(str, range(it.start, it.end, it.width))) or "NULL"
        parts.append(("counts", f"width = {it.width} AND bucket IN ({buckets})"))
    selects = [
        f"""SELECT {", ".join(DIMENSIONS)}, bucket, kind, code, total, first_seen, c.last_seen
        FROM sources s CROSS JOIN {table} c
        WHERE {where} AND s.last_seen >= {start * MICROS} AND source = s.id AND {when}"""
        for table, when in parts
    ]
    return " UNION ALL ".join(selects), names * len(selects)


@lru_cache(16384)
def _id(source: Source) -> int:
    """A source's id. It is a digest, so that nodes agree on it without asking each other."""
    return int.from_bytes(blake2b(encode(source), digest_size=8).digest(), signed=True)
