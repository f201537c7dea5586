"""Bybit's v5 protocol for spot, on a unified trading account."""

import json
from decimal import Decimal

from tests.executors.perpetuals.bybit import api_key, check_signature, page, within
from tests.executors.perpetuals.venue import Refused
from tests.executors.spot import SYMBOL, Spot, text
from tests.executors.standin import Placed, milliseconds

_ERRORS = {
    "balance": (170131, "Insufficient balance."),
    "duplicate": (170141, "Duplicate clientOrderId."),
    "ended": (170213, "Order does not exist."),
    "span": (10001, "The time range between startTime and endTime cannot exceed 7 days"),
    "signature": (10004, "error sign!"),
}
_STATUSES = {"new": "New", "partially_filled": "PartiallyFilled", "filled": "Filled", "rejected": "Rejected"}
_MARKET = {
    "symbol": "BTCUSD",
    "baseCoin": "BTC",
    "quoteCoin": "USD",
    "status": "Trading",
    "priceFilter": {"tickSize": "0.1"},
    "lotSizeFilter": {
        "basePrecision": "0.00000001",
        "minOrderQty": "0.0001",
        "maxOrderQty": "900",
        "maxMarketOrderQty": "120",
        "minOrderAmt": "5",
    },
}


class Bybit(Spot):
    NAME, ORDERS, BALANCE = "bybit", "/v5/order/create", "/v5/account/wallet-balance"
    has_restarted = False
    """After a restart of the service, ended orders are only in the history."""

    def answer(self, call):
        given, path = call.query | json.loads(call.body or "{}"), call.path.removeprefix("/v5/")
        assert given.get("category", "spot") == "spot"
        try:
            if not path.startswith("market/"):
                check_signature(call)
            result = self._result(path, given)
        except Refused as refusal:
            return 200, dict(zip(("retCode", "retMsg"), _ERRORS[refusal.args[0]], strict=True))
        return 200, {"retCode": 0, "retMsg": "OK", "result": result, "time": milliseconds() + self.CLOCK_AHEAD * 1000}

    def _result(self, path, given):
        match path:
            case "market/time":
                return {}
            case "market/instruments-info":
                return {"list": [_MARKET]}
            case "market/tickers":
                bid, ask = self.prices[SYMBOL]
                return {"list": [{"symbol": "BTCUSD", "bid1Price": text(bid), "ask1Price": text(ask)}]}
            case "user/query-api":
                return api_key(self, {"Spot": ["SpotTrade"]})
            case "account/info":
                return {"unifiedMarginStatus": 5}
            case "account/wallet-balance":
                coins = [{"coin": it, "walletBalance": text(a + b), "locked": text(b)} for it, a, b in self.balances]
                return {"list": [{"accountType": "UNIFIED", "coin": coins}]}
            case "order/create":
                return self._submit(given)
            case "order/cancel":
                if not (placed := self.find(id=given["orderId"])).is_open:
                    raise Refused("ended")
                placed.status = "canceled"
                return {"orderId": placed.id, "orderLinkId": placed.client_id}
            case "order/realtime":
                has_ended = "orderLinkId" in given and not self.has_restarted
                return _listed(self.orders if has_ended else self.resting, given)
            case "order/history":
                ended = [it for it in self.orders if not it.is_open]
                return _listed(within(ended, given, lambda it: int(it.time * 1000)), given)
        raise AssertionError(f"{path} is not served")

    def _submit(self, given):
        if self.find(client_id=given["orderLinkId"]):
            raise Refused("duplicate")
        side, quantity = given["side"].lower(), Decimal(given["qty"])
        limit = Decimal(given["price"]) if given["orderType"] == "Limit" else None
        if limit is None and given.get("marketUnit", "quoteCoin" if side == "buy" else "baseCoin") == "quoteCoin":
            quantity = round(quantity / self.prices[SYMBOL][side == "buy"], 8)
        if not self.accept(placed := Placed(given["orderLinkId"], SYMBOL, side, quantity, limit)):
            raise Refused("balance")
        return {"orderId": placed.id, "orderLinkId": placed.client_id}


def _listed(orders, given):
    wanted = [it for it in reversed(orders) if given.get("orderLinkId") in (None, it.client_id)]
    found = page(wanted, given, 20, 50)
    return found | {"category": "spot", "list": [_order(it) for it in found["list"]]}


def _order(placed):
    cancelled = "PartiallyFilledCanceled" if placed.filled else "Cancelled"
    return {
        "symbol": "BTCUSD",
        "orderId": placed.id,
        "orderLinkId": placed.client_id,
        "side": placed.side.title(),
        "orderType": "Limit" if placed.limit else "Market",
        "marketUnit": "" if placed.limit else "baseCoin",
        "orderStatus": _STATUSES.get(placed.status, cancelled),
        "rejectReason": placed.extra.get("reason", "EC_NoError"),
        "price": text(placed.limit or 0),
        "qty": text(placed.quantity),
        "cumExecQty": text(placed.filled),
        "cumExecValue": text(placed.filled * placed.price),
        "cumFeeDetail": {"BTC" if placed.side == "buy" else "USD": text(placed.fee)} if placed.filled else {},
        "createdTime": str(int(placed.time * 1000)),
    }
