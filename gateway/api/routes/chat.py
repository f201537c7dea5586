"""The OpenAI-compatible chat completion routes."""

import json
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from aiohttp import web
from msgspec import Struct
from msgspec.structs import replace

from contracts.action_table import NO_KINDS
from contracts.actions import ContractRules
from contracts.problems import Problem
from gateway.api.access import TRADERS
from gateway.api.loop_support import caller_left, report_loop
from gateway.api.responses import json_response
from gateway.api.routing import Call, Routes
from gateway.config.convert import InvalidInput, convert
from gateway.config.json_schema import schema_of, takes
from gateway.config.model import BudgetRequest
from gateway.config.values import Kinds, Label, Name
from gateway.core.records import Labels
from gateway.llm import chat_completion, chat_request
from gateway.llm.task import Checker, Outcome, Task, by_account, by_contract, rejecting_repaired_exits
from gateway.monitoring.labels import CHECK_ACCOUNT
from gateway.monitoring.rejection_log import log_rejections
from gateway.runtime.workers import run_parser

routes = Routes()


class ErrorDetails(Struct):
    message: str
    type: str
    param: None
    code: str


class ChatError(Struct):
    """In OpenAI's form."""

    error: ErrorDetails


class ChatEvent(Struct):
    """One event of a stream, whose data is a chunk in JSON, or `[DONE]`."""

    data: str


_REPLIES = {
    200: {"application/json": dict[str, Any], "text/event-stream": ChatEvent},
    **dict.fromkeys((400, 403, 404, 422, 501, 502, 503, 504), ChatError),
}


@takes(
    type="object",
    description="A chat completion request. Other keys are passed on to the model.",
    required=["messages"],
    properties={
        "messages": {"type": "array", "items": {"type": "object"}, "minItems": 1},
        "model": schema_of(Label | None),
        "budget": schema_of(BudgetRequest | None),
        "n": {"enum": [1, None]},
        "stream": {"type": ["boolean", "null"]},
        "stream_options": {"type": ["object", "null"]},
    },
)
def _any_object(body: Any) -> dict[str, Any]:
    """Accept any JSON object. `chat_request.parse_request` checks the rest, with errors in OpenAI's form."""
    return convert(body, dict[str, Any])


_Request = Annotated[dict[str, Any], _any_object]


class ChatQuery(Struct, frozen=True):
    bot: Name | None = None
    prompt: Label | None = None
    dialect: Label | None = None
    supports: Kinds = NO_KINDS


@routes("POST", "/v1/chat/completions", TRADERS, replies=_REPLIES)
async def complete_chat(call: Call, query: ChatQuery, body: _Request) -> web.Response:
    """A chat completion that holds only the actions that passed the contract. Nothing is executed."""
    return await _with_openai_errors(_complete(call, None, query, body))


@routes("POST", "/v1/accounts/{account}/chat/completions", TRADERS, replies=_REPLIES)
async def complete_chat_for_account(call: Call, query: ChatQuery, body: _Request) -> web.Response:
    """A chat completion that holds only the actions that the account would admit. Nothing is executed."""
    return await _with_openai_errors(_complete(call, call.request.match_info["account"], query, body))


async def _with_openai_errors(response: Awaitable[web.Response]) -> web.Response:
    """Turn errors into OpenAI's form. Its SDK shows an error's `message`, which an RFC 9457 problem lacks."""
    try:
        return await response
    except InvalidInput as error:
        return _response(chat_completion.ChatReply(400, chat_completion.error_body("invalid_request", str(error))))
    except Problem as problem:
        return _response(
            chat_completion.ChatReply(problem.status, chat_completion.error_body(problem.code, problem.detail))
        )


async def _complete(call: Call, account: str | None, query: ChatQuery, body: _Request) -> web.Response:
    request, engine = chat_request.parse_request(body), call.engine
    labels = Labels(call.caller.as_bot(query.bot), request.model or call.models.name, query.prompt)
    task = Task(
        account=account or CHECK_ACCOUNT,
        messages=request.messages,
        checker=_checker(call, account, labels, query),
        budget=call.settings.config.budget.lowered(request.budget),
        parameters=request.parameters,
        mandate=engine.ledger.settings(account).mandate if account else None,
        passes_other_tools=True,
        caller_left=caller_left(call.request),
    )
    task.checker()  # An unknown dialect costs no call.
    outcome = await call.models.run(task)
    rules, model, created = task.checker().rules, labels.model or "", int(engine.clock().timestamp())
    _count(call, account, labels, outcome, rules)
    answer = await run_parser(
        (outcome.reply or b"") + outcome.response,
        lambda: chat_completion.answer(outcome, request, rules, model, created),
        always=True,
    )
    if answer.status == 200 and request.stream:
        events = chat_completion.events(answer.body, with_usage=request.stream_usage)
        return json_response(events, 200, "text/event-stream")
    return _response(answer)


def _checker(call: Call, account: str | None, labels: Labels, query: ChatQuery) -> Callable[[], Checker]:
    engine, dialect, kinds = call.engine, query.dialect, query.supports
    if account is None:
        return lambda: rejecting_repaired_exits(by_contract(engine.ledger.policy.contract_rules(None, dialect, kinds)))
    return lambda: by_account(engine.ledger, engine.clock(), account, labels, dialect, kinds)


def _count(call: Call, account: str | None, labels: Labels, outcome: Outcome, rules: ContractRules) -> None:
    name, decision = account or CHECK_ACCOUNT, replace(outcome.decision, id=None)
    report_loop(call, name, labels, outcome)
    if outcome.loop.ended == "other_tools":
        return
    call.metrics.count(name, decision, labels)
    log_rejections(name, decision)
    if account is None:
        call.stats.count_check(labels, decision, outcome.response, rules)
    else:
        call.stats.count(account, labels, decision)


def _response(answer: chat_completion.ChatReply) -> web.Response:
    response = json_response(json.dumps(answer.body).encode(), answer.status)
    if answer.status == 503:
        response.headers["Retry-After"] = "1"
    elif answer.status != 200:
        # The loop has retried within its budget, and each retry by the SDK would spend a new one.
        response.headers["X-Should-Retry"] = "false"
    return response
