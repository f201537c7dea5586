"""Which decisions a list asks for: as SQL, and as a count of the outcomes that it is about."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct

from gateway.core.records import seq_of
from gateway.storage.database import Reader
from gateway.storage.outcomes import KINDS, OF_KIND, SHADOW, Kind, Outcome, holding, kinds_of, parts_of
from gateway.storage.sql import marks, time_range, where_all
from gateway.storage.times import seq_from, seq_until

MOST_COUNTED = 50_000

LabelName = Literal["bot", "model", "prompt"]


class DecisionFilter(Struct, frozen=True):
    accounts: tuple[str, ...] | None = None
    status: str | None = None
    code: str | None = None
    bot: str | None = None
    model: str | None = None
    prompt: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    before: str | None = None
    """The id of the last decision on the page before."""
    shadow: str | None = None
    """A limit that it breached in shadow mode."""
    kind: str | None = None
    outcome: Outcome | None = None
    """Of any one of its actions, where `status` is of them all."""
    unlabelled: LabelName | None = None
    through: int | None = None
    """The last journal entry to list."""
    among: frozenset[int] | None = None
    """The only journal entries to list."""

    def outcomes_in(self, outcome: str) -> int:
        """How many of a decision's actions, refusals or shadow breaches this asks for."""
        kinds: Iterable[Kind] = kinds_of(self.outcome) if self.outcome else set(KINDS) - {"shadow"}
        code = self.code
        if self.outcome == "shadow" or (self.shadow and not self.outcome and not code):
            kinds, code = ("shadow",), self.shadow
        return sum(count for kind, own, count in parts_of(outcome) if kind in kinds and code in (None, own))


class Count(Struct, frozen=True):
    """All that a list holds, on every page."""

    records: int
    outcomes: int
    """The actions, refusals or shadow breaches in them that the filters name."""
    complete: bool = True
    """False when there were too many to count, and these are of the newest."""


async def matching(reader: Reader, wanted: DecisionFilter, limit: int) -> tuple[str, list[str | int]]:
    """A query for the journal entries of the newest decisions that match, and its values."""
    ends = [seq_of(wanted.before)] if wanted.before else []
    ends += [await seq_until(reader, wanted.until)] if wanted.until else []
    ends += [] if wanted.through is None else [wanted.through + 1]
    prefixed = ("", wanted.code), (SHADOW, wanted.shadow), (OF_KIND, wanted.kind)
    codes = [prefix + name for prefix, name in prefixed if name]
    also = [f"EXISTS (SELECT 1 FROM decision_codes {it} WHERE {it}.code = ? AND {it}.seq = f.seq)" for it in "op"]
    own = "(SELECT {} FROM decisions d WHERE d.seq = f.seq)" if codes else "{}"
    where, values = where_all(
        {
            **dict(zip(("code = ?", *also), codes, strict=False)),
            # Refusals have a status of their own, whose index finds a rare one quickly.
            "status = ?": wanted.status or ("refused" if wanted.outcome == "refused" else None),
            "bot = ?": wanted.bot,
            "model = ?": wanted.model,
            "prompt = ?": wanted.prompt,
            "seq >= ?": await seq_from(reader, wanted.since) if wanted.since else None,
            "seq < ?": min(ends, default=None),
        }
    )
    if wanted.accounts is not None:
        where += f" AND account IN ({marks(wanted.accounts)})"
        values += wanted.accounts
    if wanted.unlabelled:
        where += f" AND {wanted.unlabelled} IS NULL"
    if wanted.among is not None:
        where += f" AND seq IN ({','.join(map(str, wanted.among)) or 'NULL'})"
    if wanted.outcome:
        code = wanted.shadow if wanted.outcome == "shadow" else wanted.code
        holds, parts = holding(own.format("outcome"), kinds_of(wanted.outcome), code)
        where += f" AND {holds}"
        values += parts
    exact, times = where_all(time_range(own.format("time"), wanted.since, wanted.until))
    table = "decision_codes" if codes else "decisions"
    return f"SELECT seq FROM {table} f WHERE {where} AND {exact} ORDER BY seq DESC LIMIT ?", [*values, *times, limit]


async def count_decisions(reader: Reader, wanted: DecisionFilter) -> Count:
    seqs, values = await matching(reader, wanted, MOST_COUNTED + 1)
    rows = await reader.fetch(f"SELECT outcome, count(*) FROM decisions WHERE seq IN ({seqs}) GROUP BY 1", *values)
    records = sum(times for _, times in rows)
    return Count(records, sum(wanted.outcomes_in(outcome) * times for outcome, times in rows), records <= MOST_COUNTED)
