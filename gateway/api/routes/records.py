"""The routes that show stored decisions, and the sample of checks."""

from functools import partial
from typing import Annotated, Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from contracts.action_table import ALL_KINDS, Kind
from contracts.decisions import DecisionStatus
from contracts.problems import Problem
from gateway.api.access import READERS
from gateway.api.routing import Call, Routes, paged
from gateway.config.values import Flag, Label, Moment, Name, PageSize, matching, whole
from gateway.core.records import Context, seq_of
from gateway.core.views.decisions import DecisionRecord, DecisionSummary, Source, record, source_of, summary, with_steps
from gateway.core.views.reviews import Review, reviews_of, waiting_entries
from gateway.parsing.dialects import without_dialect
from gateway.runtime.workers import run_trace
from gateway.storage import Store, checks
from gateway.storage.decision_filter import Count, DecisionFilter, LabelName, count_decisions
from gateway.storage.lookups import StoredDecision
from gateway.storage.outcomes import Outcome

routes = Routes()


class RecordQuery(Struct, frozen=True):
    code: Name | None = None
    bot: Label | None = None
    model: Label | None = None
    prompt: Label | None = None
    since: Moment | None = None
    until: Moment | None = None
    before: Annotated[str, matching("[0-9a-f]{24}", "the `next` of an earlier page")] | None = None
    limit: PageSize = 50
    outcome: Outcome | None = None
    unlabelled: LabelName | None = None
    count: Flag = False


class DecisionQuery(RecordQuery, frozen=True):
    account: Name | None = None
    status: DecisionStatus | None = None
    shadow: Name | None = None
    kind: Kind | None = None
    through: Annotated[int, whole(0, 10**18)] | None = None
    waiting: Flag = False


class DecisionPage(Struct, frozen=True, omit_defaults=True):
    decisions: list[DecisionSummary]
    next: str | None
    """Give it as `before` for the page after this one."""
    count: Count | None = None


class CheckPage(Struct, frozen=True, omit_defaults=True):
    checks: list[DecisionSummary]
    next: str | None
    """Give it as `before` for the page after this one."""
    count: Count | None = None


@routes("GET", "/v1/decisions", READERS)
async def list_decisions(call: Call, query: DecisionQuery) -> DecisionPage:
    """List decisions, the newest first."""
    store, among = call.engine.store, waiting_entries(call.engine.ledger) if query.waiting else None
    wanted = DecisionFilter(call.accounts(query.account), **_filters(query), among=among)
    found = await store.decisions(wanted, query.limit + 1)
    count = await count_decisions(store.database, replace(wanted, before=None)) if query.count else None
    return DecisionPage(*paged(await summaries(call, found), query.limit, lambda it: it.id), count)


@routes("GET", "/v1/decisions/{id}", READERS)
async def get_decision(call: Call) -> DecisionRecord:
    """One decision, with its raw response, and where each value of each order came from."""
    store, stored = call.engine.store, await call.decision(call.id)
    answers, (reviews,) = await summaries(call, await store.answers(call.id)), await _reviews(call, [stored])
    source, orders = await _source(store, stored), await store.orders_of(call.id)
    steps = await store.loop_steps(call.id) if stored.context.loop else None
    return replace(with_steps(record(stored.context, stored.decision, source, orders, answers), steps), reviews=reviews)


@routes("GET", "/v1/checks", READERS)
async def list_checks(call: Call, query: RecordQuery) -> CheckPage:
    """List the sample of rejected and refused checks, the newest first."""
    database = call.engine.store.database
    wanted = replace(DecisionFilter(**_filters(query)), bot=call.checks_of(query.bot))
    found = [summary(it.context, it.decision) for it in await checks.page(database, wanted, query.limit + 1)]
    count = await checks.count_checks(database, replace(wanted, before=None)) if query.count else None
    return CheckPage(*paged(found, query.limit, lambda it: it.id), count)


@routes("GET", "/v1/checks/{id}", READERS)
async def get_check(call: Call) -> DecisionRecord:
    """One check of the sample, with its raw response."""
    store, bot = call.engine.store, call.checks_of(None)
    if not seq_of(call.id) or (found := await checks.find(store.database, call.id, bot)) is None:
        raise Problem("not_found", "there is no such check; the sample drops older ones to make room")
    stored, response = found
    return record(stored.context, stored.decision, await _reread(store, response, stored.context), [], [])


def _filters(query: RecordQuery) -> dict[str, Any]:
    return {name: value for name, value in asdict(query).items() if name in DecisionFilter.__struct_fields__}


async def summaries(call: Call, found: list[StoredDecision]) -> list[DecisionSummary]:
    pairs = zip(found, await _reviews(call, found), strict=True)
    return [replace(summary(it.context, it.decision), reviews=reviews) for it, reviews in pairs]


async def _reviews(call: Call, found: list[StoredDecision]) -> list[tuple[Review, ...]]:
    ledger = call.engine.ledger
    askers = [it.context for it in found if any(verdict.question for verdict in it.decision.verdicts)]
    # An answer can ask again. Every answer is filed under the decision that holds the response.
    asked = {it.answer.decision_id if it.answer else it.id for it in askers}
    answers = [(it.context, it.decision) for it in await call.engine.store.answers(*asked)] if asked else []
    return [reviews_of(it.context, it.decision, ledger, answers) for it in found]


async def _source(store: Store, stored: StoredDecision) -> Source:
    answer = stored.context.answer
    context = ((answer and await store.decision(answer.decision_id)) or stored).context
    if (response := await store.response(context.id)) is None and (archive := await store.archive(context.id)):
        return Source(archived_in=archive.file)
    return await _reread(store, response, context, context.account)


async def _reread(store: Store, response: bytes | None, context: Context, account: str | None = None) -> Source:
    if response is None or (policy := await store.policy(context.revision)) is None:
        return Source()
    rules = policy.contract_rules(account, context.dialect, ALL_KINDS)
    return await run_trace(partial(source_of, response, without_dialect(rules) if context.signal else rules))
