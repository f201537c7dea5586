"""A stand-in for Alpaca's trading and market data hosts."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import unquote
from uuid import uuid4

from tests.executors.standin import KEY, SECRET, Placed, StandIn

_MISSING = 404, {"code": 40410000, "message": "not found"}
_CRYPTO = {"min_order_size": "0.0001", "min_trade_increment": "0.000000001", "price_increment": "0.1"}
_UNUSED_FIGURES = (
    *("market_value", "cost_basis", "current_price", "lastday_price", "change_today"),
    *("unrealized_pl", "unrealized_plpc", "unrealized_intraday_pl", "unrealized_intraday_plpc"),
)


def _class(symbol):
    return "crypto" if "/" in symbol else "us_equity"


def is_trading(call):
    """The host for market data counts its requests apart."""
    return not call.path.endswith(("/quotes/latest", "/latest/quotes"))


def _could_cross(one, other):
    buy, sell = (one, other) if one.side == "buy" else (other, one)
    is_opposite = one.symbol == other.symbol and one.side != other.side
    return is_opposite and (buy.limit is None or sell.limit is None or buy.limit >= sell.limit)


class Alpaca(StandIn):
    ORDERS = "/v2/orders"
    BALANCE = "/v2/account"

    def __init__(self):
        super().__init__()
        self.prices |= {"SPY": (Decimal("499.99"), Decimal("500.01")), "BRK.B": (Decimal(400), Decimal(401))}
        self.quoted_at = None
        self.cancel_status = "canceled"
        """A 204 only says that the cancel was asked for: with "pending_cancel", the order stays open."""

    def account(self, name="main", executor="alpaca", settings="", table=""):
        urls = f'base_url = "{self.url}"\ndata_url = "{self.url}"'
        return f'[accounts.{name}]\nexecutor = "{executor}"\n{settings}\n[accounts.{name}.alpaca]\n{urls}\n{table}\n'

    def answer(self, call):
        if (call.headers["APCA-API-KEY-ID"], call.headers["APCA-API-SECRET-KEY"]) != (KEY, SECRET):
            return 403, {"message": "forbidden."}
        if sum(call.time - it.time < 60 for it in self.calls if is_trading(it)) > 200 and is_trading(call):
            return 429, {"code": 42910000, "message": "rate limit exceeded"}
        match call.method, *call.path.split("/")[2:]:
            case "POST", "orders":
                return self._submit(json.loads(call.body))
            case "GET", "orders":
                return 200, [self._order(it)[1] for it in self._listed(call.query)]
            case "GET", "orders:by_client_order_id":
                return self._order(self.find(client_id=call.query["client_order_id"]))
            case "GET", "orders", id:
                return self._order(self.find(id=id))
            case "DELETE", "orders", id:
                return self._cancel(self.find(id=id))
            case "GET", "account":
                figures = {"cash": f"{self.cash:f}", "buying_power": f"{self.cash * 4:f}", "currency": "USD"}
                return 200, {"id": str(uuid4()), "status": "ACTIVE", **figures}
            case "GET", "positions":
                return 200, [self._position(symbol, held) for symbol, held in self.positions.items() if held]
            case "GET", "assets":
                return 200, [self._asset(it)[1] for it in self.prices if _class(it) == call.query["asset_class"]]
            case "GET", "assets", symbol:
                return self._asset(unquote(symbol))
            case ("GET", "stocks", "quotes", "latest") | ("GET", "crypto", "us", "latest", "quotes"):
                return 200, {
                    "quotes": {it: self._quote(it) for it in call.query["symbols"].split(",") if it in self.prices}
                }
        return _MISSING

    def _listed(self, query):
        wanted = {"open": [True], "closed": [False], "all": [True, False]}[query.get("status", "open")]
        latest_first = self.orders[::-1]
        if before := query.get("before_order_id"):
            assert "after" not in query, "Alpaca's specification forbids the two together"
            latest_first = latest_first[[it.id for it in latest_first].index(before) + 1 :]
        return [it for it in latest_first if it.is_open in wanted][: int(query.get("limit", 50))]

    def _submit(self, body):
        if self.find(client_id=body["client_order_id"]):
            return 422, {"code": 40010001, "message": "client_order_id must be unique"}
        limit = Decimal(body["limit_price"]) if body["type"] == "limit" else None
        placed = Placed(body["client_order_id"], body["symbol"], body["side"], Decimal(body["qty"]), limit)
        placed.extra = {"time_in_force": body["time_in_force"]}
        is_crypto, is_day = _class(placed.symbol) == "crypto", body["time_in_force"] == "day"
        if is_day if is_crypto else placed.quantity % 1 and not is_day:
            return 422, {"code": 42210000, "message": "invalid time_in_force"}
        if any(it.is_open and _could_cross(it, placed) for it in self.orders):
            return 403, {"code": 40310000, "message": "potential wash trade detected. use complex orders"}
        if not self.place(placed):
            return 403, {"code": 40310000, "message": "insufficient buying power"}
        return self._order(placed)

    def _cancel(self, placed):
        if placed is None or not placed.is_open:
            return 422, {"code": 42210000, "message": "order is not cancelable"}
        placed.status = self.cancel_status
        return 204, None

    def _order(self, placed):
        if placed is None:
            return _MISSING
        return 200, {
            "id": placed.id,
            "client_order_id": placed.client_id,
            "symbol": placed.symbol,
            "side": placed.side,
            "type": "limit" if placed.limit else "market",
            "time_in_force": "gtc",
            "qty": f"{placed.quantity:f}",
            "notional": None,
            "submitted_at": datetime.fromtimestamp(placed.time, UTC).isoformat(),
            "status": placed.status,
            "filled_qty": f"{placed.filled:f}",
            "filled_avg_price": f"{placed.price:f}" if placed.filled else None,
            **placed.extra,
        }

    def _position(self, symbol, held):
        return {
            "asset_id": str(uuid4()),
            "symbol": symbol.replace("/", ""),
            "exchange": "NYSE",
            "asset_class": _class(symbol),
            "asset_marginable": False,
            "qty": f"{held:f}",
            "side": "long" if held > 0 else "short",
            "avg_entry_price": "450.25",
            **dict.fromkeys(_UNUSED_FIGURES, "0"),
        }

    def _asset(self, symbol):
        if symbol not in self.prices:
            return _MISSING
        names = {"id": str(uuid4()), "class": _class(symbol), "exchange": "NYSE", "symbol": symbol, "name": symbol}
        flags = dict.fromkeys(("tradable", "marginable", "shortable", "easy_to_borrow"), True)
        terms = {"status": "active", "fractionable": symbol != "BRK.B"} | (_CRYPTO if "/" in symbol else {})
        return 200, names | flags | terms

    def _quote(self, symbol):
        bid, ask = self.prices[symbol]
        time = self.quoted_at or datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f123Z")
        venue = {} if "/" in symbol else {"bx": "V", "ax": "V", "c": ["R"], "z": "B"}
        return {"bp": float(bid), "ap": float(ask), "bs": 1, "as": 1, "t": time, **venue}
