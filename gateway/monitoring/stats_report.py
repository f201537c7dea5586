"""Builds the report of `GET /v1/stats`: verdicts over time, their reasons, and whose they were."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict

from gateway.monitoring.stats_buckets import KEPT, cover, plan
from gateway.storage import counts
from gateway.storage.counts import BucketRange, SeriesFilter, Subtotal
from gateway.storage.database import Reader, Row, from_micros, micros
from gateway.storage.outcomes import KINDS, Kind
from gateway.storage.sql import MICROS, seconds

_MOST_READS = 3


class Counts(Struct, frozen=True, kw_only=True):
    """`refused` counts whole responses, `shadow` counts breaches, and the rest count actions."""

    admitted: int = 0
    rejected: int = 0
    pending: int = 0
    refused: int = 0
    shadow: int = 0


class Bucket(Counts, frozen=True):
    time: datetime


class Reason(Struct, frozen=True):
    code: str
    count: int
    first_seen: datetime
    last_seen: datetime


class TopReason(Reason, frozen=True):
    kind: Kind


class Share(Counts, frozen=True):
    """One name's counts. Its top code and its times are of rejections and refusals alike."""

    name: str | None
    top_code: str | None
    first_rejected: datetime | None
    last_rejected: datetime | None
    top_reason: TopReason | None
    """The count and the times of `top_code` alone."""


class Breakdown(Struct, frozen=True):
    account: list[Share]
    bot: list[Share]
    model: list[Share]
    prompt: list[Share]


class Report(Struct, frozen=True):
    """`since` and `until` are those asked for, widened to whole steps. `step` is in seconds."""

    since: datetime
    until: datetime
    step: int
    totals: Counts
    series: list[Bucket]
    reasons: list[Reason]
    refusals: list[Reason]
    shadow: list[Reason]
    by: Breakdown
    through: int
    """The last journal entry that is counted."""
    counted_until: datetime
    """Just after the latest thing that is counted. A list with this and `through` holds no later traffic."""


async def report(reader: Reader, wanted: SeriesFilter, since: datetime, until: datetime, now: datetime) -> Report:
    period, step = plan(seconds(since), -(-micros(until) // MICROS), seconds(now))
    steps: dict[int, dict[str, int]] = {start: {} for start in range(period.start, period.end, step)}
    stored = await counts.within_store(reader, period, max(KEPT))
    through, by_bucket, subtotals = await _read(reader, wanted, stored, step)
    for start, *by_kind in by_bucket:
        steps[start] = dict(zip(KINDS, by_kind, strict=True))
    groups: dict[str, dict[str | None, list[Subtotal]]] = defaultdict(lambda: defaultdict(list))
    for subtotal in subtotals:
        groups[subtotal.dimension][subtotal.name].append(subtotal)
    overall = groups[""][None]
    return Report(
        since=from_micros(period.start * MICROS),
        until=from_micros(period.end * MICROS),
        step=step,
        totals=Counts(**_totals(overall)),
        series=[Bucket(from_micros(start * MICROS), **it) for start, it in steps.items()],
        reasons=_reasons(overall, "rejected"),
        refusals=_reasons(overall, "refused"),
        shadow=_reasons(overall, "shadow"),
        by=Breakdown(*(_shares(groups[dimension]) for dimension in counts.DIMENSIONS)),
        through=through,
        counted_until=from_micros(max((it.last_seen + 1 for it in overall), default=period.end * MICROS)),
    )


async def _read(
    reader: Reader, wanted: SeriesFilter, period: BucketRange, step: int
) -> tuple[int, list[Row], list[Subtotal]]:
    """The counts and the last journal entry in them. They are read again if a write came between the queries."""
    through, _ = await counts.cursor(reader)
    for _ in range(_MOST_READS):
        by_bucket = await counts.by_bucket(reader, wanted, period, step)
        subtotals = await counts.subtotals(reader, wanted, cover(period))
        before, (through, _) = through, await counts.cursor(reader)
        if through == before:
            break
    return through, by_bucket, subtotals


def _totals(subtotals: Iterable[Subtotal]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for subtotal in subtotals:
        totals[subtotal.kind] += subtotal.total
    return totals


def _commonest(subtotals: Iterable[Subtotal], *kinds: Kind) -> list[Subtotal]:
    return sorted((it for it in subtotals if it.kind in kinds), key=lambda it: (-it.total, it.code))


def _reasons(subtotals: Iterable[Subtotal], *kinds: Kind) -> list[Reason]:
    found = _commonest(subtotals, *kinds)
    return [Reason(it.code, it.total, from_micros(it.first_seen), from_micros(it.last_seen)) for it in found]


def _shares(by_name: dict[str | None, list[Subtotal]]) -> list[Share]:
    shares = [_share(name, subtotals) for name, subtotals in by_name.items()]
    return sorted(shares, key=lambda it: (-it.rejected - it.refused, -it.admitted, it.name or ""))


def _share(name: str | None, subtotals: list[Subtotal]) -> Share:
    reasons = _reasons(subtotals, "rejected", "refused")
    top = next(iter(_commonest(subtotals, "rejected", "refused")), None)
    return Share(
        name,
        top.code if top else None,
        min((it.first_seen for it in reasons), default=None),
        max((it.last_seen for it in reasons), default=None),
        TopReason(**asdict(reasons[0]), kind=top.kind) if top else None,
        **_totals(subtotals),
    )
