"""The routes that halt and resume, and show what is halted."""

from msgspec import Struct

from contracts.controls import Control, Scope, State
from gateway.api.access import OPERATORS, READERS, TRADERS
from gateway.api.routing import Call, Routes, paged
from gateway.api.targets import find_target, visible_targets
from gateway.config.values import Label, PageSize, Serial
from gateway.core.breakers import set_state
from gateway.core.preconditions import SeenControl, require_control
from gateway.core.transaction import Transaction
from gateway.risk import AccountSnapshot
from gateway.storage.lookups import SHARED_SCOPES

routes = Routes()


class NewState(Struct, frozen=True):
    """With `seen`, it loosens no other control than that one."""

    state: State
    reason: Label
    seen: SeenControl | None = None


class AccountState(Struct, frozen=True):
    """`state` is the strictest of `controls`: those on the account, on everything, and on the calling bot."""

    account: str
    state: State
    controls: list[Control]


class Controls(Struct, frozen=True):
    controls: list[Control]


class HistoryQuery(Struct, frozen=True):
    scope: Scope | None = None
    name: Label | None = None
    before: Serial | None = None
    limit: PageSize = 100


class ControlPage(Controls, frozen=True):
    next: str | None
    """Give it as `before` for the page after this one."""


@routes("PUT", "/v1/state", OPERATORS)
async def set_overall_state(call: Call, body: NewState) -> Control:
    """Halt, reduce or resume all trading. The states of accounts, bots and tickers stay as they are."""
    return await _set(call, "all", body)


@routes("PUT", "/v1/accounts/{account}/state", TRADERS)
async def set_account_state(call: Call, body: NewState) -> Control:
    """Halt, reduce or resume an account. A bot can only tighten it."""
    return await _set(call, "account", body)


@routes("PUT", "/v1/bots/{bot}/state", TRADERS)
async def set_bot_state(call: Call, body: NewState) -> Control:
    """Halt, reduce or resume a bot on every account. A bot can only tighten its own."""
    if call.caller.role != "operator":
        call.caller.as_bot(call.request.match_info["bot"])
    return await _set(call, "bot", body)


@routes("PUT", "/v1/tickers/{ticker}/state", OPERATORS)
async def set_ticker_state(call: Call, body: NewState) -> Control:
    """Halt, reduce or resume a ticker on every account."""
    return await _set(call, "ticker", body)


@routes("GET", "/v1/accounts/{account}/state", READERS)
async def get_account_state(call: Call) -> AccountState:
    """Whether an account may trade, and if not, who said so and why."""
    snapshot = AccountSnapshot(call.engine.ledger, call.account, call.engine.clock(), bot=call.caller.name)
    controls = [it for it in snapshot.ledger.controls.values() if it.covers(snapshot.name, snapshot.bot, None)]
    strictest = snapshot.control(None)
    return AccountState(snapshot.name, strictest.state if strictest else "active", controls)


@routes("GET", "/v1/state", READERS)
async def list_controls(call: Call) -> Controls:
    """The controls in force. Whatever is not listed is active."""
    visible = visible_targets(call.caller, call.settings.config.tokens)
    controls = call.engine.ledger.controls.items()
    return Controls(
        [it for key, it in controls if visible is None or key in visible or it.target.scope in SHARED_SCOPES]
    )


@routes("GET", "/v1/state/history", READERS)
async def list_control_history(call: Call, query: HistoryQuery) -> ControlPage:
    """Who set which state and why, the newest first."""
    visible = visible_targets(call.caller, call.settings.config.tokens)
    name = query.name.upper() if query.name and query.scope == "ticker" else query.name
    found = await call.engine.store.controls(query.scope, name, visible, query.before, query.limit + 1)
    page, before = paged(found, query.limit, lambda it: it[0])
    return ControlPage([control for _, control in page], before)


async def _set(call: Call, scope: Scope, wanted: NewState) -> Control:
    caller, tokens, written = call.caller, call.settings.config.tokens, call.request.match_info.get(scope, "")

    def command(tx: Transaction) -> Control:
        target = find_target(tx.ledger, tokens, scope, written, wanted.state)
        require_control(tx.ledger, target, wanted.state, wanted.seen)
        return set_state(tx, target, wanted.state, caller.author, wanted.reason, may_loosen=caller.role == "operator")

    return await call.engine.run(command, urgent=True, reserved=caller.role == "operator", or_halt=command)
