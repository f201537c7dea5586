"""Finds orders and quotes through CCXT's unified methods, at an exchange that has no better way in `quirks`."""

from contextlib import suppress
from typing import NamedTuple

from executors.ccxt.convert import Record
from executors.ccxt.exchange import Exchange

MOST_PAGES = 200
_LISTINGS = ("fetchOpenOrders", "fetchOrders", "fetchClosedOrders", "fetchCanceledOrders")


class Sought(NamedTuple):
    symbol: str
    client_id: str
    cancelled_id: str
    """Its client id once the gateway has cancelled it."""
    exchange_id: str | None = None

    def matches(self, placed: Record) -> bool:
        if self.exchange_id:
            return bool(placed["id"] == self.exchange_id)
        return placed["clientOrderId"] in (self.client_id, self.cancelled_id)


async def find(exchange: Exchange, sought: Sought) -> Record | None:
    from ccxt import BaseError

    # For some exchanges CCXT builds the request by client id wrongly, so only a match is believed.
    with suppress(BaseError):
        direct: Record = await (
            exchange.fetch_order(sought.exchange_id, sought.symbol)
            if sought.exchange_id
            else exchange.fetch_order_with_client_order_id(sought.client_id, sought.symbol)
        )
        if sought.matches(direct):
            return direct
    for listing in _LISTINGS:
        # An emulated listing only filters one of the others.
        if exchange.has.get(listing) is True:
            listed: list[Record] = await getattr(exchange, listing)(sought.symbol)
            if found := next(filter(sought.matches, listed), None):
                return found
    return None


async def open_orders(exchange: Exchange, symbol: str | None) -> list[Record]:
    return list(await exchange.fetch_open_orders(symbol))


async def tickers(exchange: Exchange, symbols: list[str]) -> dict[str, Record]:
    if bulk := next((it for it in ("fetchBidsAsks", "fetchTickers") if exchange.has.get(it)), None):
        return dict(await getattr(exchange, bulk)(symbols))
    return {symbol: await exchange.fetch_ticker(symbol) for symbol in symbols}
