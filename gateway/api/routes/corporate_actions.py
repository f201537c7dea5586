"""The routes that take, list and withdraw corporate actions."""

from msgspec import Struct

from contracts.corporate_actions import ActionList, ActionRecord, ActionStatus
from gateway.api.access import OPERATORS, READERS
from gateway.api.routing import Call, Routes
from gateway.config.corporate_actions import Announcement
from gateway.config.values import Ticker
from gateway.core.corporate_actions import announce, withdraw

routes = Routes()


class ActionQuery(Struct, frozen=True):
    status: ActionStatus | None = None
    ticker: Ticker | None = None


@routes("POST", "/v1/corporate-actions", OPERATORS)
async def post_corporate_action(call: Call, body: Announcement) -> ActionRecord:
    """Apply a split, a dividend, interest or a fee, or block a ticker: once for its id, now or at `effective`."""
    action = body.action()
    return await call.engine.run(lambda tx: announce(tx, action, call.caller.author))


@routes("GET", "/v1/corporate-actions", READERS)
async def list_corporate_actions(call: Call, query: ActionQuery) -> ActionList:
    """The pending ones, the soonest first, and then the others, the newest first."""
    ledger, reached = call.engine.ledger, call.accounts(None)
    ticker, register = ledger.policy.aliases.get(query.ticker or "", query.ticker), ledger.corporate_actions
    return ActionList(
        tuple(
            it
            for it in register.pending + register.ended[::-1]
            if query.status in (None, it.status) and ticker in (None, it.action.ticker)
            if reached is None or it.action.account in (None, *reached)
        )
    )


@routes("DELETE", "/v1/corporate-actions/{id}", OPERATORS)
async def withdraw_corporate_action(call: Call) -> ActionRecord:
    """Withdraw a pending one."""
    return await call.engine.run(lambda tx: withdraw(tx, call.id, call.caller.author))
