"""The stored sample of checks that were rejected or refused."""

from collections.abc import Sequence
from itertools import islice

from msgspec import Struct
from msgspec.json import encode

from contracts.amounts import to_json
from contracts.decisions import Decision
from gateway.core.records import Context
from gateway.storage import schema
from gateway.storage.database import Reader, Row, micros
from gateway.storage.decision_filter import Count, DecisionFilter
from gateway.storage.lookups import StoredDecision, stored_decision
from gateway.storage.outcomes import outcome_of
from gateway.storage.sql import Write, statement, time_range, where_all

MOST_ROWS = 1000
MOST_BYTES = 32 * 1024 * 1024

# Each of a bot's codes takes its turn, newest first, and then each bot does. What no longer fits is dropped, so the
# noisiest lose their oldest and a rare one stays.
_EVICT = """WITH
    by_code AS (
        SELECT id, bot, weight, sum(weight) OVER (PARTITION BY bot, kept_for ORDER BY id DESC) AS used FROM checks
    ),
    by_bot AS (SELECT id, weight, sum(weight) OVER (PARTITION BY bot ORDER BY used, id DESC) AS used FROM by_code),
    by_turn AS (SELECT id, sum(weight) OVER (ORDER BY used, id DESC) AS used FROM by_bot)
    DELETE FROM checks WHERE id IN (SELECT id FROM by_turn WHERE used > ?)"""


class Sample(Struct, frozen=True):
    """One check that is kept, with its raw response."""

    context: Context
    decision: Decision
    response: bytes
    codes: Sequence[str]
    kept_for: str
    """The code whose share of the sample it takes."""


def sample_writes(samples: Sequence[Sample]) -> list[Write]:
    return [(schema.CHECKS, [_row(it) for it in samples]), statement(_EVICT, MOST_BYTES)] if samples else []


async def page(reader: Reader, wanted: DecisionFilter, limit: int) -> list[StoredDecision]:
    """The sampled checks that match, the newest first."""
    where, parameters = where_all(
        {
            # LIKE would take a code's underscores for wildcards.
            "replace(codes, ?, '') <> codes": wanted.code and f" {wanted.code} ",
            "bot = ?": wanted.bot,
            "model = ?": wanted.model,
            "prompt = ?": wanted.prompt,
            "id < ?": wanted.before,
            **time_range("time", wanted.since, wanted.until),
        }
    )
    if wanted.unlabelled:
        where += f" AND {wanted.unlabelled} IS NULL"
    # No column holds a check's outcome. The sample is small, so that is read from each reply.
    sql = f"SELECT context, reply FROM checks WHERE {where} ORDER BY id DESC LIMIT ?"
    found = map(stored_decision, await reader.fetch(sql, *parameters, MOST_ROWS if wanted.outcome else limit))
    return list(islice((it for it in found if not wanted.outcome or _outcomes(wanted, it)), limit))


async def count_checks(reader: Reader, wanted: DecisionFilter) -> Count:
    found = await page(reader, wanted, MOST_ROWS)
    return Count(len(found), sum(_outcomes(wanted, it) for it in found))


async def find(reader: Reader, id: str, bot: str | None) -> tuple[StoredDecision, bytes] | None:
    """A check and its response. Given `bot`, only one of that bot's."""
    where, parameters = where_all({"id = ?": id, "bot = ?": bot})
    rows = await reader.fetch(f"SELECT context, reply, response FROM checks WHERE {where}", *parameters)
    return (stored_decision(rows[0]), rows[0][2]) if rows else None


def _outcomes(wanted: DecisionFilter, check: StoredDecision) -> int:
    return wanted.outcomes_in(outcome_of(check.decision))


def _row(sample: Sample) -> Row:
    context, labels = sample.context, sample.context.labels
    blobs = encode(context), to_json(sample.decision), sample.response
    # With a least weight, the one budget bounds the rows too.
    weight = max(sum(map(len, blobs)), MOST_BYTES // MOST_ROWS)
    origin = context.id, micros(context.time), labels.bot, labels.model, labels.prompt
    return *origin, f" {' '.join(sample.codes)} ", sample.kept_for, weight, *blobs
