"""The routes that halt and resume, and show what is halted."""

from msgspec import Struct
from msgspec.structs import asdict

from contracts.controls import STRICTNESS, Control, Scope, State, Target
from gateway.api.access import OPERATORS, READERS, TRADERS
from gateway.api.bots import Bot, doubt_about, known_bots
from gateway.api.routing import Call, Routes, paged
from gateway.api.targets import find_target, visible_targets
from gateway.config.values import Flag, Label, PageSize, Serial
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


class StateReply(Control, frozen=True, omit_defaults=True):
    """The target's own control."""

    warnings: tuple[str, ...] = ()
    """Why it may not do what was meant."""


class BotStateQuery(Struct, frozen=True):
    force: Flag = False
    """Take a name that differs from a known bot's only in case."""


class Bots(Struct, frozen=True):
    bots: list[Bot]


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
async def set_overall_state(call: Call, body: NewState) -> StateReply:
    """Halt, reduce or resume all trading. The states of accounts, bots and tickers stay as they are."""
    return await _set(call, "all", body)


@routes("PUT", "/v1/accounts/{account}/state", TRADERS)
async def set_account_state(call: Call, body: NewState) -> StateReply:
    """Halt, reduce or resume an account. A bot can only tighten it."""
    return await _set(call, "account", body)


@routes("PUT", "/v1/bots/{bot}/state", TRADERS)
async def set_bot_state(call: Call, query: BotStateQuery, body: NewState) -> StateReply:
    """Halt, reduce or resume a bot on every account. A bot can only tighten its own."""
    name = call.request.match_info["bot"]
    if call.caller.role != "operator":
        call.caller.as_bot(name)
    return await _set(call, "bot", body, await doubt_about(call, name, body.state, force=query.force))


@routes("PUT", "/v1/tickers/{ticker}/state", OPERATORS)
async def set_ticker_state(call: Call, body: NewState) -> StateReply:
    """Halt, reduce or resume a ticker on every account."""
    return await _set(call, "ticker", body)


@routes("GET", "/v1/accounts/{account}/state", READERS)
async def get_account_state(call: Call) -> AccountState:
    """Whether an account may trade, and if not, who said so and why."""
    snapshot = AccountSnapshot(call.engine.ledger, call.account, call.engine.clock(), bot=call.caller.name)
    controls = [it for it in snapshot.ledger.controls.values() if it.covers(snapshot.name, snapshot.bot, None)]
    strictest = snapshot.control(None)
    return AccountState(snapshot.name, strictest.state if strictest else "active", controls)


@routes("GET", "/v1/bots", READERS)
async def list_bots(call: Call) -> Bots:
    """The bots that can be halted, each with the time of its last decision."""
    return Bots(await known_bots(call))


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


async def _set(call: Call, scope: Scope, wanted: NewState, doubt: str | None = None) -> StateReply:
    caller, tokens, written = call.caller, call.settings.config.tokens, call.request.match_info.get(scope, "")

    def command(tx: Transaction) -> Control:
        target = find_target(tx.ledger, tokens, scope, written, wanted.state)
        require_control(tx.ledger, target, wanted.state, wanted.seen)
        return set_state(tx, target, wanted.state, caller.author, wanted.reason, may_loosen=caller.role == "operator")

    control = await call.engine.run(command, urgent=True, reserved=caller.role == "operator", or_halt=command)
    return StateReply(**asdict(control), warnings=tuple(filter(None, (doubt, _overruled(call, control)))))


def _overruled(call: Call, control: Control) -> str | None:
    overall = call.engine.ledger.controls.get(Target("all").key)
    if control.target.scope != "all" and overall and STRICTNESS[overall.state] > STRICTNESS[control.state]:
        return f"all trading is {overall.state}, so {control.target} stays {overall.state} until that is lifted"
    return None
