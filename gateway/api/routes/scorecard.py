"""The routes that compare models, prompts, bots and accounts."""

from typing import Annotated, Literal

from msgspec import Struct

from contracts.problems import Problem
from gateway.api.access import READERS
from gateway.api.routes.records import DecisionPage, summaries
from gateway.api.routing import Call, Routes, paged
from gateway.config.values import Label, Moment, Name, PageSize, matching, whole
from gateway.core.records import seq_of
from gateway.monitoring.scorecard import Scorecard, decisions_behind, scorecard
from gateway.monitoring.scorecard_figures import Figure
from gateway.storage.scores import Dimension, Scope, last_decision

routes = Routes()

_FAILURES: tuple[Figure, ...] = ("rejected", "refused")


class ScopeQuery(Struct, frozen=True):
    account: Name | None = None
    bot: Label | None = None
    model: Label | None = None
    prompt: Label | None = None
    since: Moment | None = None
    until: Moment | None = None


class ScorecardQuery(ScopeQuery, frozen=True):
    by: Dimension = "model"
    baseline: Label | None = None


class FigureQuery(ScopeQuery, frozen=True):
    figure: Literal[Figure, "failed"] = "decisions"
    code: Name | None = None
    unlabelled: Literal["bot", "model", "prompt"] | None = None
    through: Annotated[int, whole(0, 10**18)] | None = None
    before: Annotated[str, matching("[0-9a-f]{24}", "the `next` of an earlier page")] | None = None
    limit: PageSize = 50


@routes("GET", "/v1/scorecard", READERS)
async def get_scorecard(call: Call, query: ScorecardQuery) -> Scorecard:
    """Compare models, prompts, bots or accounts by their stored decisions. With no range, it covers them all."""
    engine, scope = call.engine, _scope(call, query)
    return await scorecard(engine.store.database, engine.ledger, scope, query.by, query.baseline, engine.clock())


@routes("GET", "/v1/scorecard/decisions", READERS)
async def list_scored_decisions(call: Call, query: FigureQuery) -> DecisionPage:
    """List the decisions behind one figure of the scorecard, the newest first."""
    database, scope = call.engine.store.database, _scope(call, query, query.unlabelled)
    ends = await last_decision(database), query.through, seq_of(query.before) - 1 if query.before else None
    figures = _FAILURES if query.figure == "failed" else (query.figure,)
    if query.code and not {*figures} <= {*_FAILURES}:
        raise Problem("invalid_request", "code goes with the figure rejected, refused or failed")
    through = min(it for it in ends if it is not None)
    found = await decisions_behind(database, scope, figures, query.code or "", through, query.limit + 1)
    return DecisionPage(*paged(await summaries(call, found), query.limit, lambda it: it.id))


def _scope(call: Call, query: ScopeQuery, unlabelled: str | None = None) -> Scope:
    accounts = call.accounts(query.account)
    if query.account and query.account not in call.engine.ledger.accounts:
        raise Problem("unknown_account", f"the store has no account {query.account}")
    if query.since and query.until and query.since >= query.until:
        raise Problem("invalid_request", "since must be earlier than until")
    given = {"bot": query.bot, "model": query.model, "prompt": query.prompt}
    labels = {name: it for name, it in given.items() if it is not None}
    if unlabelled in labels:
        raise Problem("invalid_request", f"give {unlabelled} or unlabelled={unlabelled}, not both")
    return Scope(accounts, labels | ({unlabelled: ""} if unlabelled else {}), query.since, query.until)
