"""The routes about an account's books, orders and questions."""

from itertools import islice
from math import inf
from typing import Annotated

from aiohttp import web
from msgspec import Struct

from contracts.actions import Action
from contracts.adjustments import Adjustments
from contracts.amounts import to_json
from contracts.decisions import Question
from contracts.fills import Fills
from contracts.orders import OrderStatus
from contracts.problems import Problem
from contracts.views import Headroom, OrderPage, OrderRecord, PortfolioView
from gateway.api.access import OPERATORS, READERS, TRADERS
from gateway.api.routes.decisions import KEY, idempotency_key, stored
from gateway.api.routing import Call, Routes, paged
from gateway.config.values import Flag, Label, Name, NonZero, PageSize, matching
from gateway.core.orders import cancel
from gateway.core.transaction import Reply, Transaction
from gateway.core.transfers import move_cash
from gateway.core.views.headroom import headroom
from gateway.core.views.orders import order_record
from gateway.core.views.portfolio import AccountSummary, account_summary, described_portfolio
from gateway.storage.orders import order_position
from portfolio.orders import TrackedOrder

routes = Routes()


class OrderQuery(Struct, frozen=True):
    status: OrderStatus | None = None
    working: Flag = False
    before: Annotated[str, matching("[0-9a-f]{24}-[0-9]{1,3}", "the `next` of an earlier page")] | None = None
    limit: PageSize = 100


class BotQuery(Struct, frozen=True):
    bot: Name | None = None


class Transfer(Struct, frozen=True):
    """A negative amount is a withdrawal."""

    amount: NonZero
    reason: Label


class PendingAction(Struct, frozen=True):
    question: Question
    code: str
    action: Action
    decision_id: str
    bot: str | None


class OpenQuestions(Struct, frozen=True):
    questions: list[PendingAction]


class Accounts(Struct, frozen=True):
    accounts: list[AccountSummary]


@routes("GET", "/v1/accounts", READERS)
async def list_accounts(call: Call) -> Accounts:
    """The accounts that the caller reaches."""
    ledger, now, reached = call.engine.ledger, call.engine.clock(), call.accounts(None)
    names = [name for name in ledger.policy.accounts if reached is None or name in reached]
    return Accounts([account_summary(ledger, name, now, call.caller.name) for name in names])


@routes("GET", "/v1/accounts/{account}/portfolio", READERS)
async def get_portfolio(call: Call, query: BotQuery) -> PortfolioView:
    """Cash, positions and P&L, marked at the mid price, as data and as text for a prompt."""
    return described_portfolio(call.engine.ledger, call.account, call.caller.as_bot(query.bot))


@routes("GET", "/v1/accounts/{account}/headroom", READERS)
async def get_headroom(call: Call, query: BotQuery) -> Headroom:
    """What is left under each limit, as data and as text for a prompt."""
    return headroom(call.engine.ledger, call.account, call.engine.clock(), call.caller.as_bot(query.bot))


@routes(
    "POST",
    "/v1/accounts/{account}/transfers",
    OPERATORS,
    replies={200: PortfolioView},
    headers={KEY: "A repeat with the same key, amount and reason moves nothing."},
)
async def transfer_cash(call: Call, body: Transfer) -> web.Response:
    """Book a deposit or a withdrawal, which is neither a gain nor a loss."""
    account, key = call.account, idempotency_key(call.request)

    def command(tx: Transaction) -> Reply:
        is_new = move_cash(tx, account, body.amount, call.caller.author, body.reason, key)
        view = described_portfolio(tx.ledger, account, call.caller.as_bot(None))
        return Reply("", to_json(view), refused=False, repeated=not is_new)

    return stored(await call.engine.run(command))


@routes("GET", "/v1/accounts/{account}/adjustments", READERS)
async def list_adjustments(call: Call) -> Adjustments:
    """The latest liquidations, funding payments, borrow fees, splits and income, the newest first."""
    return Adjustments(call.engine.ledger.accounts[call.account].adjustments[::-1])


@routes("GET", "/v1/accounts/{account}/fills", READERS)
async def list_fills(call: Call) -> Fills:
    """The latest fills, the newest first, each with any exit that it closed."""
    return Fills(call.engine.ledger.accounts[call.account].fills[::-1])


@routes("GET", "/v1/accounts/{account}/orders", READERS)
async def list_orders(call: Call, query: OrderQuery) -> OrderPage:
    """List an account's orders, the newest first."""
    if query.working:
        found = _working(call, query)
    else:
        found = await call.engine.store.orders(call.account, query.status, query.before, query.limit + 1)
    page, before = paged(found, query.limit, lambda it: it.order.id)
    return OrderPage(tuple(map(order_record, page)), before)


@routes("DELETE", "/v1/orders/{id}", TRADERS)
async def cancel_order(call: Call) -> OrderRecord:
    """Cancel a working order."""
    tracked, why = await call.order(call.id), "cancelled on request"
    if tracked.order.stop_price and tracked.is_working:
        fix = f"remove or move the exit {tracked.exit_id} instead"
        raise Problem("invalid_request", f"this stop order holds an exit, and would be placed again; {fix}")
    return order_record(await call.engine.run(lambda tx: cancel(tx, tracked.account, call.id, why), urgent=True))


@routes("GET", "/v1/accounts/{account}/questions", READERS)
async def list_questions(call: Call) -> OpenQuestions:
    """The questions that can still be answered."""
    now, asked = call.engine.clock(), call.engine.ledger.accounts[call.account].questions.values()
    return OpenQuestions(
        [
            PendingAction(it.question, it.code, it.action, it.decision_id, it.bot)
            for it in asked
            if now < it.question.expires_at
        ]
    )


def _working(call: Call, query: OrderQuery) -> list[TrackedOrder]:
    """One page of working orders, newest first, read from the ledger."""
    end = order_position(query.before) if query.before else inf
    orders = reversed(call.engine.ledger.accounts[call.account].orders.values())
    wanted = (it for it in orders if query.status in (None, it.status) and order_position(it.order.id) < end)
    return list(islice(wanted, query.limit + 1))
