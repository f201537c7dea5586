"""Coinbase Advanced Trade. It cannot search by client order id, so such an order is sought in its listings."""

from collections.abc import AsyncIterator

from executors.ccxt.convert import Record, is_open, rows
from executors.ccxt.exchange import Exchange
from executors.ccxt.lookups import MOST_PAGES, Sought
from executors.ccxt.quirks.fields import Permissions, Quirks, skip_currencies
from executors.protocol import BrokerError

_PAGE = 100
_PAGES_SEARCHED = 10
# CCXT passes these on as they are, or calls them cancelled.
_STATUSES = {
    **dict.fromkeys(("PENDING", "QUEUED", "CANCEL_QUEUED", "EDIT_QUEUED"), "open"),
    "EXPIRED": "expired",
    "FAILED": "rejected",
}


def _parsed(exchange: Exchange, row: Record) -> Record:
    """CCXT works the value out from the average price, which is rounded, and needs the market to name a fee."""
    placed: Record = exchange.parse_order(row, exchange.safe_market(row["product_id"], None, "-"))
    status = _STATUSES.get(row["status"], placed["status"])
    return placed | {"status": status, "cost": row.get("filled_value") or placed["cost"]}


async def _pages(exchange: Exchange, symbol: str | None, **asked: object) -> AsyncIterator[list[Record]]:
    """The newest first."""
    asked |= {"product_type": "SPOT", "limit": _PAGE}
    if symbol:
        asked["product_ids"] = [exchange.market(symbol)["id"]]
    for _ in range(MOST_PAGES):
        reply = await exchange.v3PrivateGetBrokerageOrdersHistoricalBatch(asked)
        yield [_parsed(exchange, it) for it in rows(reply["orders"])]
        if not reply["has_next"]:
            return
        asked["cursor"] = reply["cursor"]
    raise BrokerError("the exchange has too many records to list")


async def _listed(exchange: Exchange, symbol: str | None, **asked: object) -> list[Record]:
    return [it async for page in _pages(exchange, symbol, **asked) for it in page]


async def _find(exchange: Exchange, sought: Sought) -> Record | None:
    if sought.exchange_id:
        reply = await exchange.v3PrivateGetBrokerageOrdersHistoricalOrderId({"order_id": sought.exchange_id})
        return _parsed(exchange, reply["order"])
    pages = _pages(exchange, sought.symbol)
    for _ in range(_PAGES_SEARCHED):
        if found := next(filter(sought.matches, await anext(pages, [])), None):
            return found
    return next(filter(sought.matches, await _listed(exchange, sought.symbol, order_status=["OPEN"])), None)


async def _open_orders(exchange: Exchange, symbol: str | None) -> list[Record]:
    """An order that is queued is not `OPEN`, and no other status can be asked for together with that one."""
    latest = await anext(_pages(exchange, symbol))
    resting = await _listed(exchange, symbol, order_status=["OPEN"])
    return list({it["id"]: it for it in latest + resting if is_open(it)}.values())


async def _past_orders(exchange: Exchange, symbol: str, since: int) -> list[Record]:
    listed = await _listed(exchange, symbol, start_date=exchange.iso8601(since))
    return [it for it in listed if it["timestamp"] >= since]


async def _tickers(exchange: Exchange, symbols: list[str]) -> dict[str, Record]:
    """The list of best prices needs a key. A ticker does not, but its time is that of the last trade."""
    if exchange.apiKey:
        return dict(await exchange.fetch_bids_asks(symbols))
    return {symbol: await exchange.fetch_ticker(symbol) | {"timestamp": None} for symbol in symbols}


async def _permissions(exchange: Exchange) -> Permissions:
    key = await exchange.v3PrivateGetBrokerageKeyPermissions()
    return Permissions(key["can_trade"] is True, key["can_transfer"] is True)


QUIRKS = Quirks(
    # CCXT drops `clientOrderId`, and makes up one of its own.
    id_param="client_order_id",
    # The older listing does not say what open orders hold, and CCXT reads only its first page.
    options={"fetchBalance": "v3PrivateGetBrokerageAccounts"},
    adapt=skip_currencies,
    stop_orders=lambda market: "stop_limit",
    refusal_mark=r'"success":\s*false',
    reason_field="reject_message",
    find=_find,
    open_orders=_open_orders,
    past_orders=_past_orders,
    tickers=_tickers,
    permissions=_permissions,
)
