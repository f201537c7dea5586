"""The route on which the gateway asks the model itself."""

from hashlib import sha256
from typing import Annotated, Any

import msgspec
from aiohttp import web
from msgspec import Struct
from msgspec.structs import asdict, replace

from contracts.amounts import to_json
from contracts.loop import Proposed
from gateway.api.access import TRADERS
from gateway.api.loop_support import caller_left, report_loop
from gateway.api.routes.decisions import KEY, idempotency_key, stored
from gateway.api.routing import Call, Routes
from gateway.config.json_schema import takes
from gateway.config.model import BudgetRequest
from gateway.config.values import Flag, Label, Name
from gateway.core.decide import Origin, Submission, repeat, require_submittable
from gateway.core.records import Labels
from gateway.core.transaction import Reply
from gateway.llm.client import encode_request
from gateway.llm.task import Message, Outcome, Task, by_account

routes = Routes()

_MESSAGE = {"type": "object", "properties": {"role": {"type": "string", "minLength": 1}}, "required": ["role"]}


@takes(type="array", items=_MESSAGE, minItems=1)
def _messages(value: Any) -> list[Message]:
    roles = [isinstance(it, dict) and it.get("role") for it in value] if isinstance(value, list) else []
    if not roles or not all(role and isinstance(role, str) for role in roles):
        raise ValueError('must be a list of one or more messages, such as {"role": "user", "content": "..."}')
    return list(value)


class ProposalQuery(BudgetRequest, frozen=True):
    bot: Name | None = None
    model: Label | None = None
    prompt: Label | None = None
    atomic: Flag = False
    dialect: Label | None = None


class ProposalRequest(Struct, frozen=True, omit_defaults=True):
    """All but `budget` is passed on to the model, as in a chat completion."""

    messages: Annotated[list[dict[str, Any]], _messages]
    budget: BudgetRequest | None = None
    model: Label | None = None
    temperature: Any = None
    top_p: Any = None
    seed: Any = None
    max_tokens: Any = None
    max_completion_tokens: Any = None
    reasoning_effort: Any = None
    response_format: Any = None
    tools: Any = None
    tool_choice: Any = None

    def parameters(self) -> dict[str, Any]:
        return {name: it for name, it in asdict(self).items() if it is not None and name not in ("messages", "budget")}


@routes(
    "POST",
    "/v1/accounts/{account}/proposals",
    TRADERS,
    replies={200: Proposed, 422: Proposed, 501: {}},
    headers={KEY: "A repeat with the same key, body and parameters returns the first decision, and calls no model."},
)
async def propose(call: Call, query: ProposalQuery, body: ProposalRequest) -> web.Response:
    """Ask the model for actions and have it correct the rejected ones. Then admit the result, and execute it."""
    account, key, store = call.account, idempotency_key(call.request), call.engine.store
    query = replace(query, bot=call.caller.as_bot(query.bot))
    require_submittable(call.engine.ledger, account, key)
    call.engine.ledger.policy.contract_rules(account, query.dialect)  # An unknown dialect costs no call.
    parameters = {name: it for name, it in asdict(query).items() if name != "dialect" or it}
    fingerprint = sha256(encode_request({"query": parameters, "body": body})).digest()
    async with call.models.lock(key and (account, key)):
        if key and (first := (await store.replies(store.database, [(account, key)])).get((account, key))):
            return stored(repeat(first, fingerprint))
        labels = Labels(query.bot, query.model or body.model or call.models.name, query.prompt)
        outcome = await call.models.run(_task(call, account, labels, query, body))
        submission = Submission(
            account,
            outcome.response,
            labels,
            query.atomic,
            # Whoever left will send the request again, and must not be handed this one's remains.
            None if outcome.loop.ended == "caller_left" else key,
            outcome.restraint,
            Origin(fingerprint, outcome.loop, to_json(outcome.steps)),
            query.dialect,
        )
        return stored(await _admit(call, submission, outcome))


def _task(call: Call, account: str, labels: Labels, query: ProposalQuery, body: ProposalRequest) -> Task:
    engine = call.engine
    return Task(
        account=account,
        messages=body.messages,
        checker=lambda: by_account(engine.ledger, engine.clock(), account, labels, query.dialect),
        budget=call.settings.config.budget.lowered(query, body.budget),
        parameters=body.parameters(),
        mandate=engine.ledger.settings(account).mandate,
        caller_left=caller_left(call.request),
    )


async def _admit(call: Call, submission: Submission, outcome: Outcome) -> Reply:
    decision_id = None
    try:
        reply = await call.engine.decide(submission)
        if not reply.repeated:
            decision_id = reply.id
            outcome = replace(outcome, loop=msgspec.json.decode(reply.body, type=Proposed).loop)
        return reply
    finally:
        executed_nothing = replace(outcome, loop=replace(outcome.loop, state="review"))
        report_loop(
            call, submission.account, submission.labels, outcome if decision_id else executed_nothing, decision_id
        )
