"""The routes that check a response, submit one, and answer a question."""

import re

from aiohttp import web
from msgspec import Struct

from contracts.action_table import NO_KINDS
from contracts.amounts import to_json
from contracts.decisions import Decision
from contracts.problems import Problem
from gateway.api.access import OPERATORS, TRADERS
from gateway.api.responses import json_response
from gateway.api.routing import Call, Routes
from gateway.config.values import Flag, Kinds, Label, Name
from gateway.core.decide import Submission, answer
from gateway.core.records import Labels
from gateway.core.transaction import Reply
from gateway.monitoring.rejection_log import log_rejections
from gateway.risk.questions import SIGN_OFFS

routes = Routes()

_DECISION = {200: Decision, 422: Decision}
KEY = "Idempotency-Key"
_KEY_SHAPE = re.compile(r"[ -~]{1,255}")


class _ResponseQuery(Struct, frozen=True):
    bot: Name | None = None
    model: Label | None = None
    prompt: Label | None = None
    dialect: Label | None = None


class CheckQuery(_ResponseQuery, frozen=True):
    account: Name | None = None
    supports: Kinds = NO_KINDS


class SubmitQuery(_ResponseQuery, frozen=True):
    dry_run: Flag = False
    atomic: Flag = False


class Choice(Struct, frozen=True):
    option: Label


@routes("POST", "/v1/check", TRADERS, replies=_DECISION)
async def check_response(call: Call, query: CheckQuery, body: bytes) -> web.Response:
    """Apply the contract alone: nothing executed, and no wait for the disk. `account` lends its way of reading."""
    labels = Labels(call.caller.as_bot(query.bot), query.model, query.prompt)
    if query.account is not None:
        call.caller.require(query.account)
        call.engine.ledger.settings(query.account)  # An unknown one is a 404.
    rules = call.engine.ledger.policy.contract_rules(query.account, query.dialect, query.supports)
    return _decision_response(*await call.checks.check(labels, body, rules))


@routes(
    "POST",
    "/v1/accounts/{account}/decisions",
    TRADERS,
    replies=_DECISION,
    headers={KEY: "A repeat with the same key, body and parameters returns the first decision."},
)
async def submit_response(call: Call, query: SubmitQuery, body: bytes) -> web.Response:
    """Admit a model's response, record it and execute its orders."""
    labels = Labels(call.caller.as_bot(query.bot), query.model, query.prompt)
    submission = Submission(
        call.account, body, labels, query.atomic, idempotency_key(call.request), dialect=query.dialect
    )
    if query.dry_run:
        log_rejections(submission.account, decision := await call.engine.dry_run(submission))
        return _decision_response(decision, to_json(decision))
    return stored(await call.engine.decide(submission))


@routes("POST", "/v1/questions/{id}/answer", TRADERS, replies={200: Decision})
async def answer_question(call: Call, body: Choice) -> web.Response:
    """Settle a question. Its action enters admission again, against the present state, as a new decision."""
    id, by = call.id, call.caller.name
    asking = await call.decision(id.partition("-")[0], "question")
    codes = [it.code for it in asking.decision.verdicts if it.question and it.question.id == id]
    if not codes:
        raise Problem("not_found", "there is no such question")
    if SIGN_OFFS.intersection(codes):
        OPERATORS.admit(call.caller)
    account, labels = asking.context.account, asking.context.labels
    return stored(await call.engine.run(lambda tx: answer(tx, account, id, body.option, labels, by)))


def idempotency_key(request: web.BaseRequest) -> str | None:
    keys = request.headers.getall(KEY, ())
    if len(keys) > 1 or not all(map(_KEY_SHAPE.fullmatch, keys)):
        raise Problem("invalid_request", f"give one {KEY}, of 1 to 255 printable ASCII characters")
    return keys[0] if keys else None


def _decision_response(decision: Decision, body: bytes) -> web.Response:
    return json_response(body, 422 if decision.status == "refused" else 200)


def stored(reply: Reply) -> web.Response:
    response = json_response(reply.body, 422 if reply.refused else 200)
    if reply.repeated:
        response.headers["Idempotent-Replayed"] = "true"
    return response
