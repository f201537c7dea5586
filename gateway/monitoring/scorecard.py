"""Builds the report of `GET /v1/scorecard`, and finds the decisions behind each of its figures."""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection
from datetime import datetime
from decimal import Decimal

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict, replace

from contracts.problems import Problem
from gateway.core.ledger import Ledger
from gateway.monitoring.scorecard_blocks import summed
from gateway.monitoring.scorecard_figures import Figure, scores_of
from gateway.monitoring.scorecard_returns import Return, performance
from gateway.monitoring.scorecard_shares import SMALL_SAMPLE, Rates, rates
from gateway.storage import scores
from gateway.storage.counts import DIMENSIONS
from gateway.storage.database import Reader, from_micros
from gateway.storage.lookups import StoredDecision, stored_decision
from gateway.storage.scores import Dimension, Scope, Score

MOST_ROWS = 100
_MOST_REASONS = 5
_MOST_UNSUMMED = 100_000

_Named = dict[str, dict[str, Score]]
"""By name and code."""


class Failure(Struct, frozen=True):
    """One code, with the actions that were rejected and the responses that were refused for it."""

    code: str
    count: int


class Row(Struct, frozen=True):
    """`rejected` counts actions. `refused` and `repaired` count decisions. Only an account has the last three."""

    name: str | None
    decisions: int
    refused: int
    repaired: int
    actions: int
    rejected: int
    shares: Rates
    small_sample: bool
    reasons: list[Failure]
    first_seen: datetime | None
    last_seen: datetime | None
    return_pct: Decimal | UnsetType | None = UNSET
    max_drawdown_pct: Decimal | UnsetType | None = UNSET
    curve: list[Return] | UnsetType = UNSET


class Scorecard(Struct, frozen=True):
    rows: list[Row]
    baseline: str | None
    """The row that the others are compared with."""
    truncated: bool
    """Whether there are more names than rows."""
    through: int
    """The last journal entry that was counted. Give it to the list of a figure, to leave out later decisions."""


async def scorecard(
    reader: Reader, ledger: Ledger, scope: Scope, by: Dimension, baseline: str | None, now: datetime
) -> Scorecard:
    through = await scores.last_decision(reader)
    named = await _sums(reader, scope, by, through, [baseline] if baseline else [])
    names = sorted(named, key=lambda it: (it != baseline, -named[it][""].decisions, it))[:MOST_ROWS]
    if baseline not in names:
        totals = [(it, named[it][""]) for it in names if it]
        baseline = min(totals, key=lambda it: (it[1].decisions < SMALL_SAMPLE, it[1].first_seen))[0] if totals else None
    truncated = len(named) > len(names)
    if by == "account" and not scope.labels:
        visible = ledger.policy.accounts if scope.accounts is None else scope.accounts
        names += [it for it in visible if it in ledger.policy.accounts and it not in named and not truncated]
    rows = []
    for name in sorted(names, key=lambda it: (-named[it][""].decisions, it)):
        row = _row(name, named[name], named[baseline][""] if baseline and name != baseline else None)
        if by == "account":
            row = replace(row, **asdict(await performance(reader, ledger, name, scope.since, scope.until, now)))
        rows.append(row)
    return Scorecard(rows, baseline, truncated, through)


async def decisions_behind(
    reader: Reader, scope: Scope, figures: Collection[Figure], code: str, through: int, limit: int
) -> list[StoredDecision]:
    """The newest decisions that add to one of `figures`: to their totals, or to their counts under `code`."""
    seqs: list[int] = []
    async for span in _spans_with(reader, scope, " + ".join(figures), code, through):
        async for page in scores.decisions(reader, scope, span):
            scored = ((it.seq, scores_of(it.context, it.decision).get(code)) for it in page)
            seqs += (seq for seq, score in scored if score and any(getattr(score, it) for it in figures))
            if len(seqs) >= limit:
                break
        if len(seqs) >= limit:
            break
    return [stored_decision(it) for it in await scores.in_full(reader, seqs[:limit])]


async def _spans_with(reader: Reader, scope: Scope, figure: str, code: str, through: int) -> AsyncIterator[range]:
    """The journal entries that are worth reading, the newest first."""
    entries = await scores.entries_of(reader, scope, through)
    span: range | None = await _unsummed(reader, entries)
    while span is not None:
        yield span
        earlier = range(entries.start, min(span.start, entries.stop))
        span = await scores.last_block_with(reader, scope, figure, code, earlier) if earlier else None


async def _unsummed(reader: Reader, entries: range) -> range:
    left = range(max(entries.start, await scores.summed_to(reader)), entries.stop)
    if len(left) > _MOST_UNSUMMED:
        detail = f"the scorecard has {len(left):,} journal entries of this range still to sum, as after an upgrade"
        raise Problem("overloaded", f"{detail}; ask again shortly, or narrow the range")
    return left


async def _sums(reader: Reader, scope: Scope, by: Dimension, through: int, wanted: list[str]) -> _Named:
    entries = await scores.entries_of(reader, scope, through)
    await _unsummed(reader, entries)
    blocks, gaps = await scores.cover(reader, scope, entries, through)
    recent: _Named = defaultdict(lambda: defaultdict(Score))
    place = DIMENSIONS.index(by)
    for key, score in (await summed(reader, scope, gaps)).items():
        recent[key[place]][key[-1]].add(score)
    # Under a flood of names, those that lead in either part are summed over both, so every row is exact.
    leading = [*wanted, *sorted(recent, key=lambda it: -recent[it][""].decisions)[: MOST_ROWS + 1]]
    named: _Named = defaultdict(lambda: defaultdict(Score))
    for name, code, score in await scores.by_name(reader, scope, blocks, by, MOST_ROWS + 1, leading):
        named[name][code] = score
    for name in {*named, *leading} & recent.keys():
        for code, score in recent[name].items():
            named[name][code].add(score)
    return named


def _row(name: str, by_code: dict[str, Score], baseline: Score | None) -> Row:
    total = by_code[""]
    reasons = [Failure(code, it.rejected + it.refused) for code, it in by_code.items() if code]
    return Row(
        name or None,
        total.decisions,
        total.refused,
        total.repaired,
        total.actions,
        total.rejected,
        rates(total, baseline),
        total.decisions < SMALL_SAMPLE,
        sorted(reasons, key=lambda it: (-it.count, it.code))[:_MOST_REASONS],
        from_micros(total.first_seen) if total.decisions else None,
        from_micros(total.last_seen) if total.decisions else None,
    )
