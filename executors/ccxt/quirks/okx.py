"""OKX spot."""

from functools import partial

from contracts.brokers import Obstacle
from executors.ccxt.convert import Record, rows
from executors.ccxt.exchange import Exchange
from executors.ccxt.history import DAY, Listing, past_orders
from executors.ccxt.ids import IdFormat
from executors.ccxt.lookups import MOST_PAGES
from executors.ccxt.quirks.fields import Permissions, Quirks, skip_currencies
from executors.protocol import BrokerError

_PAGE = 100
_MODES_WITHOUT_CASH_ORDERS = {"3": "multi-currency margin", "4": "portfolio margin"}


async def _open_orders(exchange: Exchange, symbol: str | None) -> list[Record]:
    found: list[Record] = []
    asked = {"instType": "SPOT", "limit": _PAGE} | ({"instId": exchange.market(symbol)["id"]} if symbol else {})
    for _ in range(MOST_PAGES):
        found += (page := rows((await exchange.privateGetTradeOrdersPending(asked))["data"]))
        if len(page) < _PAGE:
            return list(exchange.parse_orders(found))
        asked["after"] = page[-1]["ordId"]
    raise BrokerError("the exchange has too many records to list")


async def _config(exchange: Exchange) -> Record:
    return rows((await exchange.privateGetAccountConfig())["data"])[0]


async def _permissions(exchange: Exchange) -> Permissions:
    granted = (await _config(exchange))["perm"].split(",")
    return Permissions("trade" in granted, "withdraw" in granted)


async def _obstacles(exchange: Exchange) -> list[Obstacle]:
    if not (mode := _MODES_WITHOUT_CASH_ORDERS.get((await _config(exchange))["acctLv"])):
        return []
    return [Obstacle(f"the account is in {mode} mode, which takes no cash orders", "switch it to spot mode at OKX")]


QUIRKS = Quirks(
    IdFormat(32, dash="x"),
    options={"tgtCcy": "base_ccy"},
    adapt=skip_currencies,
    buys_by_quantity=True,
    # Otherwise OKX cuts a market order down to what the balance covers.
    market_params={"banAmend": True},
    open_orders=_open_orders,
    past_orders=partial(
        past_orders, Listing(("fetch_closed_orders", "fetch_canceled_orders"), _PAGE, 7 * DAY, 7 * DAY)
    ),
    permissions=_permissions,
    obstacles=_obstacles,
)
