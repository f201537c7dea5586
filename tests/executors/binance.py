"""A stand-in for a spot exchange, which the real CCXT library drives as Binance."""

import hmac
from decimal import Decimal
from urllib.parse import parse_qsl
from uuid import uuid4

from tests.executors.spot import Spot
from tests.executors.standin import KEY, SECRET, Placed, klines, milliseconds

_MISSING = 400, {"code": -2013, "msg": "Order does not exist."}
_MARKET = {
    "symbol": "BTCUSD",
    "status": "TRADING",
    "baseAsset": "BTC",
    "quoteAsset": "USD",
    "baseAssetPrecision": 8,
    "quotePrecision": 8,
    "isSpotTradingAllowed": True,
    "permissions": ["SPOT"],
    "filters": [
        {"filterType": "PRICE_FILTER", "minPrice": "0.1", "maxPrice": "1000000", "tickSize": "0.10000000"},
        {"filterType": "LOT_SIZE", "minQty": "0.0001", "maxQty": "9000", "stepSize": "0.00000001"},
        {"filterType": "NOTIONAL", "minNotional": "5", "maxNotional": "9000000"},
    ],
}


class Binance(Spot):
    NAME, ORDERS, BALANCE = "binance", "/api/v3/order", "/api/v3/account"
    order_types = "LIMIT", "MARKET", "STOP_LOSS", "STOP_LOSS_LIMIT"
    market_lot = "0.00000000", "86.30245875", "0.00000000"
    """A market order's minimum, maximum and step. One of 0 is switched off."""

    def answer(self, call):
        given = call.query | dict(parse_qsl(call.body))
        match call.method, call.path.removeprefix("/api/v3/"):
            case "GET", "exchangeInfo":
                lot = dict(zip(("minQty", "maxQty", "stepSize"), self.market_lot, strict=True))
                filters = [*_MARKET["filters"], {"filterType": "MARKET_LOT_SIZE", **lot}]
                return 200, {"symbols": [_MARKET | {"orderTypes": self.order_types, "filters": filters}]}
            case "GET", "time":
                return 200, {"serverTime": milliseconds() + self.CLOCK_AHEAD * 1000}
            case "GET", "ticker/bookTicker":
                bid, ask = self.prices["BTC/USD"]
                return 200, [{"symbol": "BTCUSD", "bidPrice": str(bid), "askPrice": str(ask)}]
            case "GET", "klines":
                return 200, klines(self, "BTC/USD", given)
            case _ if call.headers["X-MBX-APIKEY"] != KEY or (call.body and not _is_signed(call.body)):
                return 401, {"code": -2014, "msg": "API-key format invalid."}
            case "GET", "/sapi/v1/account/apiRestrictions":
                return 200, {"enableSpotAndMarginTrading": self.can_trade, "enableWithdrawals": self.can_withdraw}
            case "POST", "order":
                return self._submit(given)
            case "GET", "order":
                placed = self.find(id=given.get("orderId")) or self.find(client_id=given.get("origClientOrderId"))
                return (200, _order(placed)) if placed else _MISSING
            case "DELETE", "order":
                return self._cancel(self.find(id=given["orderId"]), given.get("newClientOrderId", uuid4().hex))
            case "GET", "openOrders":
                return 200, [_order(it) for it in self.orders if it.is_open]
            case "GET", "allOrders":
                return self._listed(given)
            case "GET", "myTrades":
                return 200, [_trade(it) for it in self.orders if it.filled and it.id == given["orderId"]]
            case "GET", "account":
                rows = *self.balances, ("ETH", 0, 0)
                return 200, {"balances": [{"asset": it, "free": str(a), "locked": str(b)} for it, a, b in rows]}
        return 404, {"code": -1, "msg": "No such path."}

    def _listed(self, given):
        start, end = int(given.get("startTime", 0)), int(given.get("endTime", 2**62))
        if given.keys() >= {"startTime", "endTime"} and end - start > 24 * 3600 * 1000:
            return 400, {"code": -1127, "msg": "More than 24 hours between startTime and endTime."}
        within, limit = [it for it in self.orders if start <= int(it.time * 1000) <= end], int(given.get("limit", 500))
        return 200, [_order(it) for it in (within[:limit] if "startTime" in given else within[-limit:])]

    def _submit(self, given):
        if (twin := self.find(client_id=given["newClientOrderId"])) and twin.is_open:
            return 400, {"code": -2010, "msg": "Duplicate order sent."}
        if (kind := given["type"]) not in self.order_types:
            return 400, {"code": -2010, "msg": "Stop loss orders are not supported for this symbol."}
        limit = Decimal(given["price"]) if kind.endswith("LIMIT") else None
        stop = Decimal(given["stopPrice"]) if kind.startswith("STOP_LOSS") else None
        placed = Placed(given["newClientOrderId"], "BTC/USD", given["side"].lower(), Decimal(given["quantity"]), limit)
        least, most, step = map(Decimal, self.market_lot)
        if not limit and (
            not least <= placed.quantity <= (most or placed.quantity) or (step and placed.quantity % step)
        ):
            return 400, {"code": -1013, "msg": "Filter failure: MARKET_LOT_SIZE"}
        if stop and stop >= self.prices["BTC/USD"][0]:
            return 400, {"code": -2010, "msg": "Stop price would trigger immediately."}
        if not self.accept(placed, stop):
            return 400, {"code": -2010, "msg": "Account has insufficient balance for requested action."}
        return 200, _order(placed) | {"fills": [_trade(placed)] if placed.filled else []}

    def _cancel(self, placed, new_client_id):
        if not placed.is_open:
            return 400, {"code": -2011, "msg": "Unknown order sent."}
        placed.status, placed.client_id = "canceled", new_client_id
        return 200, _order(placed)


def _is_signed(body):
    signed, _, signature = body.rpartition("&signature=")
    return signature == hmac.new(SECRET.encode(), signed.encode(), "sha256").hexdigest()


def _order(placed):
    kinds = ("STOP_LOSS", "STOP_LOSS_LIMIT") if "stop" in placed.extra else ("MARKET", "LIMIT")
    return {
        "symbol": "BTCUSD",
        "orderId": int(placed.id),
        "clientOrderId": placed.client_id,
        "price": f"{placed.limit or 0:f}",
        "origQty": f"{placed.quantity:f}",
        "executedQty": f"{placed.filled:f}",
        "cummulativeQuoteQty": f"{placed.filled * placed.price:f}",
        "status": placed.status.upper(),
        "timeInForce": "GTC",
        "type": kinds[bool(placed.limit)],
        "stopPrice": str(placed.extra.get("stop", 0)),
        "side": placed.side.upper(),
        "time": int(placed.time * 1000),
    }


def _trade(placed):
    buying = placed.side == "buy"
    return {
        "symbol": "BTCUSD",
        "id": int(placed.id),
        "orderId": int(placed.id),
        "price": f"{placed.price:f}",
        "qty": f"{placed.filled:f}",
        "commission": f"{placed.fee:f}",
        "commissionAsset": "BTC" if buying else "USD",
        "isBuyer": buying,
        "time": milliseconds(),
    }
