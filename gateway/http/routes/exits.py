"""The route that gives up a protective exit. The portfolio lists them."""

from contracts.exits import Exit
from gateway.commands.exits import remove_exit
from gateway.http.access import TRADERS
from gateway.http.routing import Call, Routes

routes = Routes()


@routes("DELETE", "/v1/accounts/{account}/exits/{id}", TRADERS)
async def delete_exit(call: Call) -> Exit:
    """Remove a protective exit, and keep its shares."""
    account = call.account
    return await call.engine.run(lambda draft: remove_exit(draft, account, call.id, call.caller.author), urgent=True)
