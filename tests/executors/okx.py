"""OKX's v5 protocol for spot."""

import base64
import hmac
import json
import re
from decimal import Decimal
from urllib.parse import urlencode

from tests.executors.spot import SYMBOL, Spot, text
from tests.executors.standin import KEY, SECRET, Placed, milliseconds

_MARKET = {
    "instType": "SPOT",
    "instId": "BTC-USD",
    "baseCcy": "BTC",
    "quoteCcy": "USD",
    "state": "live",
    "tickSz": "0.1",
    "lotSz": "0.00000001",
    "minSz": "0.0001",
    "maxLmtSz": "9999999999",
    "maxMktSz": "1000000",
}


class Okx(Spot):
    NAME, ORDERS, BALANCE = "okx", "/api/v5/trade/batch-orders", "/api/v5/account/balance"
    TABLE = 'password_env = "CCXT_SECRET"'
    account_level = "1"

    def answer(self, call):
        path = call.path.removeprefix("/api/v5/")
        if not path.startswith(("public/", "market/")) and not _is_signed(call):
            return 401, {"code": "50113", "msg": "Invalid Sign"}
        data = self._data(path, json.loads(call.body) if call.body else call.query)
        if data is None:
            return 200, {"code": "51603", "msg": "Order does not exist", "data": []}
        return 200, {"code": "1" if data and data[0].get("sCode", "0") != "0" else "0", "msg": "", "data": data}

    def _data(self, path, given):
        match path:
            case "public/time":
                return [{"ts": str(milliseconds() + self.CLOCK_AHEAD * 1000)}]
            case "public/instruments":
                return [_MARKET]
            case "market/tickers":
                bid, ask = self.prices[SYMBOL]
                return [{"instId": "BTC-USD", "bidPx": text(bid), "askPx": text(ask), "ts": str(milliseconds())}]
            case "account/config":
                granted = ["read_only"] + ["withdraw"] * self.can_withdraw + ["trade"] * self.can_trade
                return [{"acctLv": self.account_level, "perm": ",".join(granted)}]
            case "account/balance":
                figures = [(it, text(a + b), text(a), text(b)) for it, a, b in self.balances]
                names = "ccy", "eq", "availBal", "frozenBal"
                return [{"details": [dict(zip(names, it, strict=True)) for it in figures]}]
            case "trade/batch-orders":
                return [self._submit(it) for it in given]
            case "trade/cancel-order":
                if not (placed := self.find(id=given["ordId"])).is_open:
                    return [{"sCode": "51400", "sMsg": "Order cancellation failed as the order has been filled."}]
                placed.status = "canceled"
                return [{"ordId": placed.id, "clOrdId": placed.client_id, "sCode": "0"}]
            case "trade/order":
                placed = self.find(id=given.get("ordId")) or self.find(client_id=given.get("clOrdId"))
                return placed and [_order(placed)]
            case "trade/orders-pending":
                return _listed(self.resting, given)
            case "trade/orders-history":
                return _listed([it for it in self.orders if it.status == given["state"]], given)
        raise AssertionError(f"{path} is not served")

    def _submit(self, given):
        if not re.fullmatch("[0-9a-zA-Z]{1,32}", given["clOrdId"]) or given["tdMode"] != "cash":
            return {"sCode": "51000", "sMsg": "Parameter error"}
        if (twin := self.find(client_id=given["clOrdId"])) and twin.is_open:
            return {"sCode": "51016", "sMsg": "Client order ID already exists."}
        side, quantity = given["side"], Decimal(given["sz"])
        limit, ask = Decimal(given["px"]) if given["ordType"] == "limit" else None, self.prices[SYMBOL][1]
        if limit is None and side == "buy" and given.get("tgtCcy") != "base_ccy":
            quantity = round(quantity / ask, 8)
        if limit is None and not given.get("banAmend"):
            (_, cash, _), (_, coins, _) = self.balances
            quantity = min(quantity, coins if side == "sell" else cash // ask)
        if not self.accept(placed := Placed(given["clOrdId"], SYMBOL, side, quantity, limit)):
            return {"sCode": "51008", "sMsg": "Order failed. Your available balance is insufficient."}
        return {"ordId": placed.id, "clOrdId": placed.client_id, "sCode": "0", "sMsg": "Order placed"}


def _is_signed(call):
    headers, query = call.headers, f"?{urlencode(call.query)}" if call.query else ""
    signed = f"{headers['OK-ACCESS-TIMESTAMP']}{call.method}{call.path}{query}{call.body}"
    signature = base64.b64encode(hmac.digest(SECRET.encode(), signed.encode(), "sha256")).decode()
    return (headers["OK-ACCESS-KEY"], headers["OK-ACCESS-SIGN"]) == (KEY, signature)


def _listed(orders, given):
    """The newest first. The bounds of time are left out, which is the worse reading."""
    begin, end, after = int(given.get("begin", 0)), int(given.get("end", 2**62)), int(given.get("after", 2**62))
    wanted = [it for it in reversed(orders) if begin < int(it.time * 1000) < end and int(it.id) < after]
    return [_order(it) for it in wanted[: min(int(given.get("limit", 100)), 100)]]


def _order(placed):
    return {
        "instType": "SPOT",
        "instId": "BTC-USD",
        "ordId": placed.id,
        "clOrdId": placed.client_id,
        "side": placed.side,
        "ordType": "limit" if placed.limit else "market",
        "tgtCcy": "" if placed.limit else "base_ccy",
        "state": placed.status.replace("new", "live"),
        "px": text(placed.limit) if placed.limit else "",
        "sz": text(placed.quantity),
        "accFillSz": text(placed.filled),
        "avgPx": text(placed.price) if placed.filled else "",
        "fee": text(-placed.fee),
        "feeCcy": "BTC" if placed.side == "buy" else "USD",
        "cTime": str(int(placed.time * 1000)),
    }
