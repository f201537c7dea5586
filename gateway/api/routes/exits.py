"""The route that removes a protective exit."""

from msgspec import Struct

from contracts.exits import Exit
from gateway.api.access import TRADERS
from gateway.api.routing import Call, Routes
from gateway.config.values import Positive
from gateway.core.exits import remove_exit
from gateway.core.preconditions import require_exit
from gateway.core.transaction import Transaction

routes = Routes()


class RemovalQuery(Struct, frozen=True):
    seen_quantity: Positive | None = None


@routes("DELETE", "/v1/accounts/{account}/exits/{id}", TRADERS)
async def delete_exit(call: Call, query: RemovalQuery) -> Exit:
    """Remove a protective exit, and keep its shares."""
    account = call.account

    def command(tx: Transaction) -> Exit:
        require_exit(tx.ledger.accounts[account], call.id, query.seen_quantity)
        return remove_exit(tx, account, call.id, call.caller.author)

    return await call.engine.run(command, urgent=True)
