"""The route that tells a model what an account accepts."""

from msgspec import Struct

from contracts.action_table import NO_KINDS
from contracts.views import Instructions
from gateway.api.access import READERS
from gateway.api.routing import Call, Routes
from gateway.config.values import Kinds, Label, Name
from gateway.core.views.schema import instructions

routes = Routes()


class SchemaQuery(Struct, frozen=True):
    bot: Name | None = None
    dialect: Label | None = None
    supports: Kinds = NO_KINDS


@routes("GET", "/v1/accounts/{account}/schema", READERS)
async def get_schema(call: Call, query: SchemaQuery) -> Instructions:
    """A JSON Schema for OpenAI's strict mode, and prompt text, both from the live policy."""
    engine, bot = call.engine, call.caller.as_bot(query.bot)
    return instructions(engine.ledger, call.account, engine.clock(), bot, query.dialect, query.supports)
