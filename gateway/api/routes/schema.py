"""The route that tells a model what an account accepts."""

from gateway.api.access import READERS
from gateway.api.routes.accounts import HeadroomQuery
from gateway.api.routing import Call, Routes
from gateway.core.views.schema import Instructions, instructions

routes = Routes()


@routes("GET", "/v1/accounts/{account}/schema", READERS)
async def get_schema(call: Call, query: HeadroomQuery) -> Instructions:
    """A JSON Schema for OpenAI's strict mode, and prompt text, both from the live policy."""
    return instructions(call.engine.ledger, call.account, call.engine.clock(), call.caller.as_bot(query.bot))
