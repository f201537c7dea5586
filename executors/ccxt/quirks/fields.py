"""The ways in which an exchange can differ. The defaults take CCXT at its word, and place no stop orders."""

from collections.abc import Awaitable, Callable
from typing import Literal, NamedTuple

from msgspec import Struct

from contracts.brokers import Obstacle
from executors.ccxt import history, lookups
from executors.ccxt.convert import Record
from executors.ccxt.exchange import Exchange
from executors.ccxt.ids import IdFormat

StopKind = Literal["stop", "stop_limit"] | None


class Permissions(NamedTuple):
    """Of a key."""

    can_trade: bool
    """In the account's kind of market."""
    can_withdraw: bool


async def _unknown(exchange: Exchange) -> None:
    return None


async def _no_obstacles(exchange: Exchange) -> list[Obstacle]:
    return []


def skip_currencies(exchange: Exchange) -> None:
    """They are for deposits, and may need a key with more rights."""
    exchange.has["fetchCurrencies"] = False


def is_spot(exchange: Exchange) -> bool:
    return bool(exchange.options["defaultType"] == "spot")


class Quirks(Struct, frozen=True):
    ids: IdFormat = IdFormat()
    id_param: str = "clientOrderId"
    options: Record = {}
    """CCXT's."""
    adapt: Callable[[Exchange], None] = lambda exchange: None
    """Sets what no option reaches."""

    buys_by_quantity: bool = False
    """Whether a market buy is known to go as a quantity, though CCXT has an option for buying by cost."""
    buys_block_sells: bool = False
    market_params: Record = {}
    """Sent with a spot market order."""
    market_lot: Callable[[Record], Record] = lambda market: market["limits"].get("market") or {}
    """A market order's own `min`, `max` and `step`."""
    stop_orders: Callable[[Record], StopKind] = lambda market: None
    """Of a spot market. They must be found, listed and cancelled as any other order is."""
    refusal_mark: str | None = None
    """A pattern in an error's text which says that no order was placed, whatever CCXT raises."""
    reason_field: str | None = None
    """Where an order that was acknowledged, and then rejected, says why."""

    find: Callable[[Exchange, lookups.Sought], Awaitable[Record | None]] = lookups.find
    open_orders: Callable[[Exchange, str | None], Awaitable[list[Record]]] = lookups.open_orders
    """In one spot market, or in all."""
    past_orders: Callable[[Exchange, str, int], Awaitable[list[Record]]] = history.unlisted
    tickers: Callable[[Exchange, list[str]], Awaitable[dict[str, Record]]] = lookups.tickers

    permissions: Callable[[Exchange], Awaitable[Permissions | None]] = _unknown
    obstacles: Callable[[Exchange], Awaitable[list[Obstacle]]] = _no_obstacles
    """The modes of an account that rule out the gateway's spot orders."""
