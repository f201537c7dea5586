"""Bybit's v5 wire protocol, for a unified trading account."""

import hmac
import json
from decimal import Decimal

from tests.executors.perpetuals.venue import (
    HOUR,
    LEAST_VALUE,
    MAINTENANCE,
    MOST_LEVERAGE,
    STEP,
    Refused,
    Stop,
    Venue,
    text,
)
from tests.executors.standin import KEY, SECRET, milliseconds

_ERRORS = {
    "margin": (110007, "ab not enough for new order"),
    "reduce_only": (110017, "current position is zero, cannot fix reduce-only order qty"),
    "hedged": (10001, "position idx not match position mode"),
    "too_small": (110094, "Order does not meet minimum order value 10USDT"),
    "duplicate": (110072, "OrderLinkedID is duplicate"),
    "leverage": (10001, "leverage invalid"),
    "unchanged": (110043, "leverage not modified"),
    "ended": (110001, "order not exists or too late to cancel"),
    "passed": (110093, "expect Falling, but trigger_price >= current"),
    "span": (10001, "The time range between startTime and endTime cannot exceed 7 days"),
    "signature": (10004, "error sign!"),
}
_STATUSES = {"new": "New", "partially_filled": "PartiallyFilled", "filled": "Filled", "canceled": "Cancelled"}
_STOP_STATUSES = {"waiting": "Untriggered", "canceled": "Deactivated", "rejected": "Deactivated"}


class Bybit(Venue):
    NAME, CURRENCY = "bybit", "USDT"
    ORDERS, CHANGE, SETTING = "/v5/order/create", "/v5/position/set-leverage", ("GET", "/v5/position/list")
    RATE_LIMITED = 200, {"retCode": 10006, "retMsg": "Too many visits!"}
    STOPS = ORDERS
    margin_mode = "ISOLATED_MARGIN"
    has_restarted = False
    """After a restart of the service, ended orders are only in the history."""

    def answer(self, call):
        given, path = call.query | json.loads(call.body or "{}"), call.path.removeprefix("/v5/")
        coin = given.get("symbol", "").removesuffix("USDT")
        try:
            if path.startswith("market/"):
                result = {"category": "linear", "list": self._public(path, given)}
            else:
                check_signature(call)
                result = self._private(path, coin, given)
        except Refused as refusal:
            return 200, dict(zip(("retCode", "retMsg"), _ERRORS[refusal.args[0]], strict=True))
        return 200, {"retCode": 0, "retMsg": "OK", "result": result, "time": milliseconds() + self.CLOCK_AHEAD * 1000}

    def _public(self, path, given):
        assert path == "market/time" or given["category"] == "linear"
        match path:
            case "market/time":
                return []
            case "market/instruments-info":
                return [] if given.get("status") == "PreLaunch" else [_market(coin) for coin in self.markets]
            case "market/kline":
                seconds = 60 * int({"D": 1440, "W": 10080}.get(given["interval"], given["interval"]))
                found = self.candles(given["symbol"].removesuffix("USDT"), seconds, int(given["start"]) / 1000)
                newest_first = found[: min(int(given.get("limit", 200)), 1000)][::-1]
                return [[str(it[0] * 1000), *map(str, it[1:]), "0"] for it in newest_first]
            case "market/tickers":
                rate = text(self.funding_rate)
                return [
                    {"symbol": f"{coin}USDT", "bid1Price": text(bid), "ask1Price": text(ask), "fundingRate": rate}
                    for coin, (bid, ask) in self.prices.items()
                ]
            case "market/risk-limit":
                keys = "riskLimitValue", "maintenanceMargin", "initialMargin", "maxLeverage"
                tiers = [(10**6, MAINTENANCE, 1 / Decimal(MOST_LEVERAGE), MOST_LEVERAGE), (10**7, "0.05", "0.1", 10)]
                return [dict(zip(keys, map(text, it), strict=True)) for it in tiers]
        raise AssertionError(f"{path} is not served")

    def _private(self, path, coin, given):
        match path:
            case "user/query-api":
                return api_key(self, {"ContractTrade": ["Order", "Position"], "Spot": []})
            case "account/info":
                return {"unifiedMarginStatus": 5, "marginMode": self.margin_mode}
            case "account/wallet-balance":
                equity = self.cash + sum(map(self.unrealised, self.markets))
                own = {"coin": "USDT", "walletBalance": text(self.cash), "equity": text(equity)}
                return {"list": [{"accountType": "UNIFIED", "coin": [own]}]}
            case "position/list":
                coins, sides = [coin] if coin else self.open_markets, (1, 2) if self.is_hedged else (0,)
                return page([self._position(it, side) for it in coins for side in sides], given, 20, 200)
            case "position/set-leverage":
                if self.markets[coin].leverage == int(given["buyLeverage"]) == int(given["sellLeverage"]):
                    raise Refused("unchanged")
                self.set_leverage(coin, int(given["buyLeverage"]))
                return {}
            case "order/create":
                price = Decimal(given["price"]) if given["orderType"] == "Limit" else None
                size, reduces = Decimal(given["qty"]), given.get("reduceOnly", False)
                terms = given["orderLinkId"], coin, given["side"].lower(), size, price
                if "triggerPrice" in given:
                    rises = {1: True, 2: False}[given["triggerDirection"]]
                    placed = self.accept_stop(*terms, Decimal(given["triggerPrice"]), rises, reduces)
                else:
                    placed = self.accept(*terms, reduces)
                return {"orderId": placed.id, "orderLinkId": placed.client_id}
            case "order/cancel":
                if not (placed := next((it for it in self.resting + self.waiting if it.id == given["orderId"]), None)):
                    raise Refused("ended")
                placed.status = "canceled"
                return {"orderId": placed.id, "orderLinkId": placed.client_id}
            case "order/realtime":
                has_ended = "orderLinkId" in given and not self.has_restarted
                return self._orders(self.resting + self.waiting + (self._ended if has_ended else []), coin, given)
            case "order/history":
                return self._orders(within(self._ended, given), coin, given)
            case "execution/list":
                assert given["execType"] == "Funding"
                return page([_funding(it) for it in within(self.fundings, given)[::-1]], given, 50, 100)
        raise AssertionError(f"{path} is not served")

    @property
    def _ended(self):
        stops = [it for it in self.stops if it.status in ("canceled", "rejected")]
        return [it for it in self.orders if not it.is_open] + stops

    def _orders(self, orders, coin, given):
        wanted = [it for it in orders if coin in ("", it.symbol) and given.get("orderLinkId") in (None, it.client_id)]
        return page([self._order(it) for it in reversed(wanted)], given, 20, 50)

    def _order(self, placed):
        if isinstance(stop := placed, Stop):
            return self._order(stop.unplaced()) | {"orderStatus": _STOP_STATUSES[stop.status]}
        return {
            "symbol": f"{placed.symbol}USDT",
            "orderId": placed.id,
            "orderLinkId": placed.client_id,
            "side": placed.side.title(),
            "orderType": "Limit" if placed.limit else "Market",
            "orderStatus": _STATUSES[placed.status],
            "price": text(placed.limit or 0),
            "qty": text(placed.quantity),
            "leavesQty": text(placed.quantity - placed.filled if placed.is_open else 0),
            "cumExecQty": text(placed.filled),
            "cumExecValue": text(self.value_of(placed)),
            "cumExecFee": text(placed.fee),
            "cumFeeDetail": {"USDT": text(placed.fee)} if placed.filled else {},
            "tpslMode": "",
            "createdTime": str(placed.time),
        }

    def _position(self, coin, index):
        market = self.markets[coin]
        size = market.size if index in (0, 1 if market.size > 0 else 2) else 0
        return {
            "symbol": f"{coin}USDT",
            "positionIdx": index,
            "side": "" if not size else "Buy" if size > 0 else "Sell",
            "size": text(abs(size)),
            "avgPrice": text(market.entry),
            "tradeMode": 0,
            "autoAddMargin": int(self.adds_margin),
            "leverage": str(market.leverage),
            "positionIM": text(market.margin) if size else "",
            "positionBalance": "0",
            "liqPrice": text(self.liquidation_price(coin)) if size else "",
        }


def api_key(standin, granted):
    wallet = ["AccountTransfer"] + ["Withdraw"] * standin.can_withdraw
    return {"readOnly": int(not standin.can_trade), "uta": 1, "permissions": granted | {"Wallet": wallet}}


def check_signature(call):
    headers, sent = call.headers, call.body or "&".join(f"{key}={it}" for key, it in call.query.items())
    signed = f"{headers['X-BAPI-TIMESTAMP']}{KEY}{headers['X-BAPI-RECV-WINDOW']}{sent}"
    if headers["X-BAPI-SIGN"] != hmac.new(SECRET.encode(), signed.encode(), "sha256").hexdigest():
        raise Refused("signature")


def within(records, given, time_of=lambda it: it.time):
    week = 7 * 24 * HOUR
    start = int(given.get("startTime", milliseconds() - week))
    if (end := int(given.get("endTime", start + week))) - start > week:
        raise Refused("span")
    return [it for it in records if start <= time_of(it) <= end]


def page(listed, given, usual, most):
    """The last page has a cursor too."""
    first = int(given.get("cursor", 0))
    found = listed[first : first + min(int(given.get("limit", usual)), most)]
    return {"category": "linear", "list": found, "nextPageCursor": str(first + len(found)) if found else ""}


def _market(coin):
    lot = {"qtyStep": text(STEP), "minOrderQty": text(STEP), "maxOrderQty": "1000", "maxMktOrderQty": "120"}
    return {
        "symbol": f"{coin}USDT",
        "contractType": "LinearPerpetual",
        "status": "Trading",
        "baseCoin": coin,
        "quoteCoin": "USDT",
        "settleCoin": "USDT",
        "fundingInterval": 480,
        "leverageFilter": {"minLeverage": "1", "maxLeverage": f"{MOST_LEVERAGE}.00"},
        "priceFilter": {"tickSize": "0.10"},
        "lotSizeFilter": lot | {"minNotionalValue": text(LEAST_VALUE)},
    }


def _funding(it):
    """A fee: what was paid is positive."""
    ids = {"symbol": f"{it.coin}USDT", "execId": f"{it.id}-{it.coin}", "execType": "Funding"}
    return ids | {"execFee": text(-it.received), "execTime": str(it.time)}
