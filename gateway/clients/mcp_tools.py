"""The MCP tools. Each struct holds one tool's arguments, and its docstring is the description that the model reads.

Orders come as text: the protocol's own JSON is parsed into floats, and loses a repeated key, before it arrives here.
"""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from contracts.action_table import ALL_KINDS, LEVELS, SIZES, WORDS
from gateway.clients.clients import AsyncClient

_Response = Annotated[
    str,
    Meta(
        description="JSON, as a string, such as "
        '{"actions": [{"ticker": "SPY", "action": "buy", "pct": 15}], "reasoning": "..."}. '
        f"The action words: {', '.join(f'{it.name} {it.purpose}' for it in WORDS.values())}. "
        "A buy or sell has exactly one size, and a rebalance has target_pct. "
        + "".join(f"{it.name}: {it.meaning.format(currency='money')} " for it in SIZES.values())
        + f"limit_price makes a limit order. A buy or a set_exits may have {', '.join(LEVELS)}: a distance such as "
        '"5%", or for the first two a price. A cancel may name one order_id. '
        "To replace an order, give a cancel and the new order together."
    ),
]
_Key = Annotated[
    str,
    Meta(
        description="A name of your own for this one decision, such as a UUID. After an error or a timeout, "
        "repeat the call with the same key: it trades only once. Use a new key for each new or corrected decision."
    ),
]


class ReadOptions(Struct, frozen=True):
    """The model label and the dialect from the command line. No tool call can change them."""

    model: str | None
    dialect: str | None


class Tool(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of every tool. An unknown argument is an error, so a mistyped `dry_run` never trades."""

    read_only: ClassVar[bool] = True

    async def run(self, client: AsyncClient, options: ReadOptions) -> Struct:
        raise NotImplementedError


class Check(Tool, frozen=True):
    """Check that actions are well formed, and give each a verdict. Nothing is traded, and no cash, position or limit
    is looked at: for those, use submit with dry_run."""

    response: _Response

    async def run(self, client: AsyncClient, options: ReadOptions) -> Struct:
        # The executor is the gateway's, by way of `submit`.
        return await client.check(self.response, model=options.model, dialect=options.dialect, supports=ALL_KINDS)


class Submit(Tool, frozen=True):
    """Place orders. Each action gets a verdict: admitted (its order is placed), rejected (with a reason) or pending
    (a person must answer). Correct only what `feedback` asks for, and never send an admitted action again.
    `replayed` means that this key was used before, and nothing more was traded."""

    read_only: ClassVar[bool] = False

    response: _Response
    idempotency_key: _Key
    dry_run: Annotated[bool, Meta(description="Show the orders that would be placed, and trade nothing.")] = False
    atomic: Annotated[bool, Meta(description="Admit every action or none.")] = False

    async def run(self, client: AsyncClient, options: ReadOptions) -> Struct:
        return await client.submit(
            self.response,
            dry_run=self.dry_run,
            atomic=self.atomic,
            model=options.model,
            dialect=options.dialect,
            idempotency_key=self.idempotency_key,
        )


class Portfolio(Tool, frozen=True):
    """The account's cash, positions, protective exits and P&L. Amounts are decimal strings. `text` says it in
    words, with the ids of the working orders."""

    async def run(self, client: AsyncClient, options: ReadOptions) -> Struct:
        return await client.portfolio()


class Headroom(Tool, frozen=True):
    """What is left under each of the account's limits, and any halt. `text` says it in words."""

    async def run(self, client: AsyncClient, options: ReadOptions) -> Struct:
        return await client.headroom()


TOOLS: dict[str, type[Tool]] = {"check": Check, "submit": Submit, "portfolio": Portfolio, "headroom": Headroom}
