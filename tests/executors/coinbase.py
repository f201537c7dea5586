"""Coinbase's Advanced Trade protocol for spot."""

import hmac
import json
import time
from datetime import UTC, datetime
from decimal import Decimal

from tests.executors.spot import SYMBOL, Spot, text
from tests.executors.standin import KEY, SECRET, Placed

_BROKERAGE = "/api/v3/brokerage/"
_STATUSES = {
    "new": "OPEN",
    "partially_filled": "OPEN",
    "pending_cancel": "CANCEL_QUEUED",
    "filled": "FILLED",
    "canceled": "CANCELLED",
    "rejected": "FAILED",
}
_MARKET = {
    "product_id": "BTC-USD",
    "product_type": "SPOT",
    "base_currency_id": "BTC",
    "quote_currency_id": "USD",
    "base_increment": "0.00000001",
    "price_increment": "0.1",
    "base_min_size": "0.0001",
    "base_max_size": "3400",
    "quote_min_size": "1",
    "trading_disabled": False,
}


class Coinbase(Spot):
    NAME, ORDERS, BALANCE = "coinbase", f"{_BROKERAGE}orders", f"{_BROKERAGE}accounts"
    waiting_as = None
    """The status, such as `QUEUED`, that orders show before they are `OPEN`."""

    def fill(self, placed, quantity, price):
        """Fees are always in the quote currency."""
        super().fill(placed, quantity, price)
        if placed.side == "buy":
            self.positions[SYMBOL] += placed.fee
            placed.fee *= price
            self.cash -= placed.fee

    def answer(self, call):
        given, path = call.query | json.loads(call.body or "{}"), call.path.removeprefix(_BROKERAGE)
        bid, ask = map(text, self.prices[SYMBOL])
        match path.split("/"):
            case "", "v2", "time":
                return 200, {"data": {"epoch": int(time.time() + self.CLOCK_AHEAD)}}
            case "", "v2", "currencies" | "exchange-rates", *_:
                return 200, {"data": []}
            case "market", "products":
                return 200, {"products": [] if "product_type" in given else [_MARKET]}
            case "market", "products", "BTC-USD", "ticker":
                last = {"product_id": "BTC-USD", "price": bid, "time": _iso(time.time() - 3600), "bid": "", "ask": ""}
                return 200, {"trades": [last], "best_bid": bid, "best_ask": ask}
            case _ if not _is_signed(call):
                return 401, "Unauthorized"
            case ["transaction_summary"]:
                return 200, {"fee_tier": {}}
            case ["key_permissions"]:
                return 200, {"can_view": True, "can_trade": self.can_trade, "can_transfer": self.can_withdraw}
            case ["best_bid_ask"]:
                book = {"bids": [{"price": bid}], "asks": [{"price": ask}], "time": _iso(time.time())}
                return 200, {"pricebooks": [{"product_id": "BTC-USD", **book}]}
            case ["accounts"]:
                return 200, {"accounts": [_account(*it) for it in self.balances], "has_next": False}
            case ["orders"]:
                return 200, self._submit(given)
            case "orders", "batch_cancel":
                return 200, {"results": [self._cancel(self.find(id=it)) for it in given["order_ids"]]}
            case "orders", "historical", "batch":
                return 200, self._listed(given)
            case "orders", "historical", id if placed := self.find(id=id):
                return 200, {"order": self._order(placed)}
        return 404, {"error": "NOT_FOUND", "message": "order with this orderID was not found"}

    def _submit(self, given):
        """A client order id that was used before gets that order's answer again."""
        if not (placed := self.find(client_id=given["client_order_id"])):
            ((_, terms),), side = given["order_configuration"].items(), given["side"].lower()
            limit, stop = (Decimal(terms[it]) if it in terms else None for it in ("limit_price", "stop_price"))
            if stop and (terms["stop_direction"] != "STOP_DIRECTION_STOP_DOWN" or stop >= self.prices[SYMBOL][0]):
                return _failure("UNKNOWN_FAILURE_REASON", "PREVIEW_STOP_PRICE_ABOVE_LAST_TRADE_PRICE")
            if limit and limit > 2 * self.prices[SYMBOL][1]:
                return _failure("INVALID_LIMIT_PRICE", "PREVIEW_LIMIT_PRICE_TOO_FAR_FROM_MARKET")
            placed = Placed(given["client_order_id"], SYMBOL, side, Decimal(terms["base_size"]), limit)
            if not self.accept(placed, stop):
                return _failure("INSUFFICIENT_FUND", "PREVIEW_INSUFFICIENT_FUND")
        ids = {"order_id": placed.id, "client_order_id": placed.client_id}
        return {"success": True, "success_response": ids | {"product_id": "BTC-USD", "side": placed.side.upper()}}

    def _cancel(self, placed):
        if not placed.is_open:
            return {"success": False, "failure_reason": "UNKNOWN_CANCEL_ORDER", "order_id": placed.id}
        placed.status = "canceled"
        return {"success": True, "order_id": placed.id}

    def _listed(self, given):
        start = datetime.fromisoformat(given["start_date"]).timestamp() if "start_date" in given else 0
        wanted = [it for it in reversed(self.orders) if it.time >= start]
        wanted = [it for it in wanted if given.get("order_status") in (None, self._status(it))]
        end = (first := int(given.get("cursor", 0))) + int(given.get("limit", 100))
        page = [self._order(it) for it in wanted[first:end]]
        return {"orders": page, "has_next": end < len(wanted), "cursor": str(end) if end < len(wanted) else ""}

    def _status(self, placed):
        return (placed.status == "new" and self.waiting_as) or _STATUSES[placed.status]

    def _order(self, placed):
        terms, kind = {"base_size": text(placed.quantity)}, "market_market_ioc"
        if placed.limit:
            terms["limit_price"], kind = text(placed.limit), "limit_limit_gtc"
        if "stop" in placed.extra:
            terms["stop_price"], kind = text(placed.extra["stop"]), "stop_limit_stop_limit_gtc"
        return {
            "order_id": placed.id,
            "client_order_id": placed.client_id,
            "product_id": "BTC-USD",
            "side": placed.side.upper(),
            "order_configuration": {kind: terms},
            "status": self._status(placed),
            "reject_message": placed.extra.get("reason", ""),
            "filled_size": text(placed.filled),
            "filled_value": text(placed.filled * placed.price),
            "average_filled_price": text(round(placed.price, 2)),
            "total_fees": text(placed.fee),
            "created_time": _iso(placed.time),
        }


def _is_signed(call):
    signed = f"{call.headers['CB-ACCESS-TIMESTAMP']}{call.method}{call.path}{call.body}"
    signature = hmac.new(SECRET.encode(), signed.encode(), "sha256").hexdigest()
    return (call.headers["CB-ACCESS-KEY"], call.headers["CB-ACCESS-SIGN"]) == (KEY, signature)


def _failure(error, why):
    return {"success": False, "error_response": {"error": error, "message": "", "preview_failure_reason": why}}


def _account(currency, free, held):
    available, hold = ({"value": text(it), "currency": currency} for it in (free, held))
    kind = "ACCOUNT_TYPE_FIAT" if currency == "USD" else "ACCOUNT_TYPE_CRYPTO"
    return {"currency": currency, "type": kind, "available_balance": available, "hold": hold}


def _iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
