"""The routes that add, move and remove a protective exit."""

from decimal import Decimal
from typing import Annotated, Any

from msgspec import Struct
from msgspec.structs import astuple

from contracts.action_table import LEVELS
from contracts.exits import Exit
from gateway.api.access import OPERATORS, TRADERS
from gateway.api.routing import Call, Routes
from gateway.config.convert import shown
from gateway.config.json_schema import takes
from gateway.config.values import Positive, Ticker
from gateway.core.exits import remove_exit
from gateway.core.levels import add_exit, move_exit, require_removable_by_bot
from gateway.core.preconditions import Distance, SeenExit, SeenUnprotected, require_exit, require_unprotected
from gateway.core.transaction import Transaction

routes = Routes()


@takes(anyOf=[{"type": "number"}, {"type": "string"}], description='A price, or a distance such as "8%".')
def _level(value: Any) -> str:
    if type(value) not in (int, Decimal, str):
        raise ValueError(f'must be a price, or a distance such as "8%", not {shown(value)}')
    return str(value)


_Level = Annotated[str, _level]


class _Levels(Struct, frozen=True):
    stop_loss: _Level | None = None
    take_profit: _Level | None = None
    trailing_stop: _Level | None = None

    @property
    def written(self) -> dict[str, object]:
        return {key: level for key in LEVELS if (level := getattr(self, key)) is not None}


class ExitMove(_Levels, frozen=True):
    """A level that is left out stays as it is."""

    seen: SeenExit | None = None


class NewExit(_Levels, frozen=True, kw_only=True):
    ticker: Ticker
    seen: SeenUnprotected | None = None


class RemovalQuery(Struct, frozen=True):
    seen_quantity: Positive | None = None
    seen_stop_loss: Positive | None = None
    seen_take_profit: Positive | None = None
    seen_trailing_stop: Distance | None = None


@routes("POST", "/v1/accounts/{account}/exits", OPERATORS)
async def create_exit(call: Call, body: NewExit) -> Exit:
    """Arm a protective exit for the shares of a position that have none."""
    account = call.account

    def command(tx: Transaction) -> Exit:
        require_unprotected(tx.ledger.accounts[account], body.ticker, body.seen)
        return add_exit(tx, account, body.ticker, body.written, call.caller.author)

    return await call.engine.run(command, urgent=True)


@routes("PATCH", "/v1/accounts/{account}/exits/{id}", OPERATORS)
async def update_exit(call: Call, body: ExitMove) -> Exit:
    """Move the levels of a protective exit."""
    account = call.account

    def command(tx: Transaction) -> Exit:
        require_exit(tx.ledger.accounts[account], call.id, body.seen)
        return move_exit(tx, account, call.id, body.written, call.caller.author)

    return await call.engine.run(command, urgent=True)


@routes("DELETE", "/v1/accounts/{account}/exits/{id}", TRADERS)
async def delete_exit(call: Call, query: RemovalQuery) -> Exit:
    """Remove a protective exit, and keep its shares."""
    account = call.account

    def command(tx: Transaction) -> Exit:
        if call.caller.role != "operator":
            require_removable_by_bot(tx.ledger, account, call.id)
        require_exit(tx.ledger.accounts[account], call.id, SeenExit(*astuple(query)))
        return remove_exit(tx, account, call.id, call.caller.author)

    return await call.engine.run(command, urgent=True)
