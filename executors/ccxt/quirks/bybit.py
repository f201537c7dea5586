"""Bybit, on a unified trading account."""

from collections.abc import Awaitable, Callable
from functools import partial

from executors.ccxt.convert import Record, rows
from executors.ccxt.exchange import Exchange
from executors.ccxt.history import DAY, Listing, past_orders
from executors.ccxt.lookups import MOST_PAGES, Sought
from executors.ccxt.quirks.fields import Permissions, Quirks, is_spot, skip_currencies
from executors.protocol import BrokerError

_PAGE = 50


async def pages(endpoint: Callable[[Record], Awaitable[Record]], asked: Record, page: int) -> list[Record]:
    """CCXT's own paging stops after ten pages without a word."""
    found: list[Record] = []
    asked = asked | {"limit": page}
    for _ in range(MOST_PAGES):
        result = (await endpoint(asked))["result"]
        found += rows(result["list"])
        if len(result["list"]) < page or not result["nextPageCursor"]:
            return found
        asked["cursor"] = result["nextPageCursor"]
    raise BrokerError("the exchange has too many records to list")


async def _find(exchange: Exchange, sought: Sought) -> Record | None:
    """Asked for an id, the list of open orders has ended ones too, until 500 more end or the service restarts."""
    for listing in exchange.fetch_open_orders, exchange.fetch_canceled_and_closed_orders:
        for placed in await listing(sought.symbol, None, None, {"orderLinkId": sought.client_id}):
            if placed["clientOrderId"] == sought.client_id:
                return dict(placed)
    return None


async def _open_orders(exchange: Exchange, symbol: str | None) -> list[Record]:
    asked = {"category": "spot"} | ({"symbol": exchange.market(symbol)["id"]} if symbol else {})
    return list(exchange.parse_orders(await pages(exchange.privateGetV5OrderRealtime, asked, _PAGE)))


def _market_lot(market: Record) -> Record:
    lot = market["info"]["lotSizeFilter"]
    return {"max": lot.get("maxMarketOrderQty" if market["spot"] else "maxMktOrderQty") or None}


async def _permissions(exchange: Exchange) -> Permissions:
    key = (await exchange.privateGetV5UserQueryApi())["result"]
    granted = {it for group in key["permissions"].values() for it in group or ()}
    needed = {"SpotTrade"} if is_spot(exchange) else {"Order", "Position"}
    return Permissions(not int(key["readOnly"]) and needed <= granted, "Withdraw" in granted)


QUIRKS = Quirks(
    # Otherwise CCXT asks what kind of account it is before the first order, even if that is a stop. Any other kind
    # of account has no unified wallet to compare, so nothing is sent to it.
    options={"enableUnifiedAccount": True, "enableUnifiedMargin": False},
    adapt=skip_currencies,
    buys_by_quantity=True,
    market_lot=_market_lot,
    reason_field="rejectReason",
    find=_find,
    open_orders=_open_orders,
    past_orders=partial(past_orders, Listing(("fetch_canceled_and_closed_orders",), _PAGE, 7 * DAY, 730 * DAY)),
    permissions=_permissions,
)
