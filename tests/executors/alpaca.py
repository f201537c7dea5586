"""A stand-in for Alpaca's trading and market data hosts."""

import json
import re
from datetime import UTC, datetime, timedelta
from decimal import ROUND_UP, Decimal
from urllib.parse import unquote
from uuid import uuid4
from zoneinfo import ZoneInfo

from tests.executors.standin import KEY, SECRET, Placed, StandIn, seconds_in

_MISSING = 404, {"code": 40410000, "message": "not found"}
_CRYPTO = {"min_order_size": "0.0001", "min_trade_increment": "0.000000001", "price_increment": "0.1"}
_STOCK = {"borrow_status": "easy_to_borrow", "margin_requirement_long": "30", "margin_requirement_short": "30"}
_UNUSED_FIGURES = (
    *("market_value", "cost_basis", "current_price", "lastday_price", "change_today"),
    *("unrealized_pl", "unrealized_plpc", "unrealized_intraday_pl", "unrealized_intraday_plpc"),
)


def _class(symbol):
    return "crypto" if "/" in symbol else "us_equity"


def is_trading(call):
    """The host for market data counts its requests apart."""
    return not call.path.endswith(("/quotes/latest", "/latest/quotes", "/bars", "/corporate-actions"))


def _is_leg(placed):
    return placed.oco not in (None, placed.id)


def _reaches(placed, price):
    return placed.limit is None or (placed.limit >= price if placed.side == "buy" else placed.limit <= price)


def _could_cross(one, other):
    """A stop counts as a market order, and a stop-limit as a limit order. An OCO is exempt."""
    buy, sell = (one, other) if one.side == "buy" else (other, one)
    is_opposite = one.symbol == other.symbol and one.side != other.side
    return (
        is_opposite
        and not (one.oco or other.oco)
        and (buy.limit is None or sell.limit is None or buy.limit >= sell.limit)
    )


class Alpaca(StandIn):
    ORDERS = "/v2/orders"
    BALANCE = "/v2/account"

    def __init__(self):
        super().__init__()
        self.prices |= {"SPY": (Decimal("499.99"), Decimal("500.01")), "BRK.B": (Decimal(400), Decimal(401))}
        self.quoted_at = None
        self.bars_a_page, self.has_subscription = 10_000, False
        self.split = 0, 1
        """When every stock last split, and into how many. `bars` are as they traded."""
        self.shorting_enabled, self.multiplier = True, 1
        self.assets, self.activities = {}, []
        """By symbol, the fields in which an asset is unusual, with None for one that is left out."""
        self.cancel_status = "canceled"
        """A 204 only says that the cancel was asked for: with "pending_cancel", the order stays open."""
        self.standing, self.skew = {}, timedelta()
        """The fields in which the account is unusual, and how far Alpaca's clock is ahead."""
        self._unposted, self.announced, self.actions_a_page = [], [], 1000

    def account(self, name="main", executor="alpaca", settings="", table=""):
        urls = f'base_url = "{self.url}"\ndata_url = "{self.url}"'
        return f'[accounts.{name}]\nexecutor = "{executor}"\n{settings}\n[accounts.{name}.alpaca]\n{urls}\n{table}\n'

    @property
    def equity(self):
        return self.cash + sum(self._values())

    def _values(self):
        return [held * sum(self.prices[it]) / 2 for it, held in self.positions.items() if it in self.prices]

    def post_interest(self, amount, sub_type="MGN", **fields):
        self.post("INT", amount, activity_sub_type=sub_type, **fields)

    def post(self, kind, amount, **fields):
        """Moves cash, and lists the activity."""
        with self.lock:
            self.cash += Decimal(amount)
            self._list(kind, net_amount=amount, **fields)

    def announce(self, group, days=0, **fields):
        """Lists a corporate action whose day is `days` from today in New York. It moves no shares and no price."""
        day = datetime.now(ZoneInfo("America/New_York")).date() + timedelta(days)
        is_dividend = group == "cash_dividends"
        entry = {"id": str(uuid4()), "process_date": f"{day + timedelta(21 * is_dividend)}", **fields}
        if group != "name_changes":
            entry["effective_date" if "merger" in group else "ex_date"] = f"{day}"
        entry |= {it.replace("symbol", "cusip"): "000000000" for it in fields if it.endswith("symbol")}
        entry |= {"special": False, "foreign": False} if is_dividend else {}
        entry |= dict.fromkeys(("old_cusip", "new_cusip"), "000000000") if group == "reverse_splits" else {}
        self.announced.append((group, entry))
        return entry

    def exchange(self, kind, changes, cash="0", days=0):
        """Carries out a corporate action: sets the positions in `changes`, and lists what left and what came."""
        with self.lock:
            self.cash += Decimal(cash)
            time = (datetime.now(UTC) + timedelta(days)).isoformat()
            for symbol, quantity in changes.items():
                for moved in filter(None, (-self.positions.get(symbol, 0), Decimal(quantity))):
                    self._list(kind, symbol=symbol, qty=f"{moved:f}", net_amount=cash, created_at=time)
                    cash = "0"
                self.positions[symbol] = Decimal(quantity)

    def _corporate_actions(self, query):
        """Any of an entry's symbols finds it, and the range is of the day on which it is processed."""
        symbols, first = set(query["symbols"].split(",")), int(query.get("page_token", 0))
        found = [
            (group, it)
            for group, it in self.announced
            if symbols & {it[field] for field in it if field.endswith("symbol")}
            and query["start"] <= it["process_date"] <= query["end"]
        ]
        last, groups = first + min(int(query.get("limit", 100)), self.actions_a_page), {}
        for group, it in found[first:last]:
            groups.setdefault(group, []).append(it)
        return {"corporate_actions": groups, "next_page_token": str(last) if last < len(found) else None}

    def _list(self, kind, **fields):
        now = datetime.now(UTC)
        row = {"id": f"{now:%Y%m%d%H%M%S}000::{uuid4()}", "activity_type": kind, "created_at": now.isoformat()}
        self.activities.append(row | {"status": "executed", **fields})

    def trade(self, symbol, price, size=None):
        """A trade on the tape, which becomes the quote. It triggers stops, and fills up to `size` of each order."""
        price = Decimal(price)
        with self.lock:
            self.prices[symbol] = price, price
            for it in [it for it in self.orders if it.symbol == symbol]:
                if it.is_open and it.stop and (price >= it.stop if it.side == "buy" else price <= it.stop):
                    self._trigger(it)
                if it.is_open and not it.stop and _reaches(it, price):
                    self._fill_more(it, min(it.quantity - it.filled, Decimal(size or it.quantity)), price)

    def age(self, days):
        """Makes every order that much older. One that is good till cancelled ends after 90 days."""
        with self.lock:
            for it in self.orders:
                it.time -= days * 86400
                if it.is_open and datetime.now(UTC).timestamp() - it.time >= 90 * 86400:
                    it.status = "canceled" if _is_leg(it) else "expired"

    def _trigger(self, placed):
        """A stop-market buy becomes a limit order above its stop."""
        if placed.side == "buy" and placed.limit is None:
            placed.limit = placed.stop * Decimal("1.04" if placed.stop < 50 else "1.025")
        placed.stop, placed.status = None, "new"
        for other in self._other_legs(placed):
            other.status = "canceled"

    def _fill_more(self, placed, quantity, price):
        filled, value, fee = placed.filled, placed.filled * placed.price, placed.fee
        self.fill(placed, quantity, price)
        placed.filled, placed.fee = filled + quantity, fee + placed.fee
        placed.price = (value + quantity * price) / placed.filled
        placed.status = "filled" if placed.filled == placed.quantity else "partially_filled"
        for other in self._other_legs(placed):
            if placed.status == "filled":
                other.status = "canceled"
            else:
                other.quantity -= quantity

    def _other_legs(self, placed):
        return [it for it in self.orders if it.is_open and it is not placed and placed.oco and it.oco == placed.oco]

    def answer(self, call):
        if (call.headers["APCA-API-KEY-ID"], call.headers["APCA-API-SECRET-KEY"]) != (KEY, SECRET):
            return 403, {"message": "forbidden."}
        if sum(call.time - it.time < 60 for it in self.calls if is_trading(it)) > 200 and is_trading(call):
            return 429, {"code": 42910000, "message": "rate limit exceeded"}
        match call.method, *call.path.split("/")[2:]:
            case "POST", "orders":
                return self._submit(json.loads(call.body))
            case "GET", "orders":
                return 200, [self._order(it, call.query.get("nested"))[1] for it in self._listed(call.query)]
            case "GET", "orders:by_client_order_id":
                return self._order(self.find(client_id=call.query["client_order_id"]))
            case "GET", "orders", id:
                return self._order(self.find(id=id), call.query.get("nested"))
            case "DELETE", "orders", id:
                return self._cancel(self.find(id=id))
            case "GET", "account":
                figures = {"cash": f"{self.cash:f}", "buying_power": f"{self.cash * 4:f}", "currency": "USD"}
                margin = {"equity": f"{self.equity:f}", "shorting_enabled": self.shorting_enabled}
                statuses = {"status": "ACTIVE", "crypto_status": "ACTIVE"}
                return 200, {"id": str(uuid4()), **statuses, **figures, **margin, **self.standing}
            case "GET", "clock":
                now = (datetime.now(UTC) + self.skew).isoformat()
                return 200, {"timestamp": now, "is_open": True, "next_open": now, "next_close": now}
            case "GET", "account", "activities":
                return 200, self._activities(call.query)
            case "GET", "corporate-actions":
                return 200, self._corporate_actions(call.query)
            case "GET", "positions":
                return 200, [self._position(symbol, held) for symbol, held in self.positions.items() if held]
            case "GET", "assets":
                return 200, [self._asset(it)[1] for it in self.prices if _class(it) == call.query["asset_class"]]
            case "GET", "assets", symbol:
                return self._asset(unquote(symbol))
            case ("GET", "stocks", "quotes", "latest") | ("GET", "crypto", "us", "latest", "quotes"):
                if call.query.get("feed") == "sip" and not self.has_subscription:
                    return 403, {"message": "subscription does not permit querying recent SIP data"}
                return 200, {
                    "quotes": {it: self._quote(it) for it in call.query["symbols"].split(",") if it in self.prices}
                }
            case ("GET", "stocks", "bars") | ("GET", "crypto", "us", "bars"):
                return self._bars(call)
        return _MISSING

    def _bars(self, call):
        """Extended hours are among them. A page may be short and still have another after it."""
        query, (split_at, ratio) = call.query, self.split
        start, end = (datetime.fromisoformat(query[it]).timestamp() for it in ("start", "end"))
        if (
            "stocks" in call.path
            and query.get("feed", "sip") == "sip"
            and not self.has_subscription
            and end > call.time - 900
        ):
            return 403, {"message": "subscription does not permit querying recent SIP data"}
        count, unit = re.fullmatch(r"(\d+)(Min|Hour|Day|Week)", query["timeframe"]).groups()
        found = self.candles(query["symbols"], seconds_in(count + unit[0].lower()), start, end)
        first = int(query.get("page_token", 0))
        last, bars = first + min(int(query.get("limit", 1000)), self.bars_a_page), []
        for time, *prices, volume in found[first:last]:
            by = ratio if time < split_at and query.get("adjustment", "raw") in ("split", "all") else 1
            stamp = f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}"
            named = dict(zip("ohlc", (it / by for it in prices), strict=True))
            bars.append({"t": stamp, **named, "v": volume * by, "n": 1, "vw": named["c"]})
        token = str(last) if last < len(found) else None
        return 200, {"bars": {query["symbols"]: bars} if bars else {}, "next_page_token": token}

    def _listed(self, query):
        wanted = {"open": [True], "closed": [False], "all": [True, False]}[query.get("status", "open")]
        latest_first = self.orders[::-1]
        if before := query.get("before_order_id"):
            assert "after" not in query, "Alpaca's specification forbids the two together"
            latest_first = latest_first[[it.id for it in latest_first].index(before) + 1 :]
        found = [it for it in latest_first if it.is_open in wanted]
        if query.get("nested"):
            # The status picks the orders, and then a leg is rolled up if its parent is among them.
            ids = {it.id for it in found}
            found = [it for it in found if not (_is_leg(it) and it.oco in ids)]
        return found[: int(query.get("limit", 50))]

    def _activities(self, query):
        after, types = datetime.fromisoformat(query["after"]), query["activity_types"].split(",")
        found = [
            it
            for it in self.activities
            if it["activity_type"] in types and datetime.fromisoformat(it["created_at"]) > after
        ]
        found = found if query.get("direction") == "asc" else found[::-1]
        if token := query.get("page_token"):
            found = found[[it["id"] for it in found].index(token) + 1 :]
        return found[: int(query.get("page_size", 100))]

    def _submit(self, body):
        if self.find(client_id=body["client_order_id"]):
            return 422, {"code": 40010001, "message": "client_order_id must be unique"}
        placed, *legs = self._parsed(body)
        is_crypto, is_day = _class(placed.symbol) == "crypto", body["time_in_force"] == "day"
        if is_day if is_crypto else placed.quantity % 1 and not is_day:
            return 422, {"code": 42210000, "message": "invalid time_in_force"}
        if why := self._stop_refusal(placed, *legs) or self._value_refusal(placed):
            return why
        if any(it.is_open and _could_cross(it, placed) for it in self.orders):
            return 403, {"code": 40310000, "message": "potential wash trade detected. use complex orders"}
        if refusal := self._position_refusal(placed, body.get("position_intent")):
            return refusal[0], {"code": {403: 40310000, 422: 42210000}[refusal[0]], "message": refusal[1]}
        if placed.stop or legs:
            self.orders += [placed, *legs]
            bid, ask = self.prices[placed.symbol]
            if legs and _reaches(placed, price := ask if placed.side == "buy" else bid):
                self._fill_more(placed, placed.quantity, price)
        elif not self.place(placed):
            return 403, {"code": 40310000, "message": "insufficient buying power"}
        return self._order(placed, nested=True)

    def _parsed(self, body):
        """The order, and for an OCO then its stop, which gets a client id from Alpaca."""

        def one(client_id, kind, prices):
            limit, stop = (Decimal(prices[f"{it}_price"]) if it in kind else None for it in ("limit", "stop"))
            extra = {"time_in_force": body["time_in_force"], "type": kind}
            return Placed(client_id, body["symbol"], body["side"], Decimal(body["qty"]), limit, extra=extra, stop=stop)

        if body.get("order_class") != "oco":
            return [one(body["client_order_id"], body["type"], body)]
        target = one(body["client_order_id"], body["type"], body["take_profit"])
        stop = one(str(uuid4()), "stop_limit" if "limit_price" in body["stop_loss"] else "stop", body["stop_loss"])
        target.oco, stop.oco, stop.status = target.id, target.id, "held"
        return [target, stop]

    def _stop_refusal(self, placed, leg=None):
        if not (stop := (leg or placed).stop):
            return None
        is_crypto, (bid, ask) = _class(placed.symbol) == "crypto", self.prices[placed.symbol]
        bounds = [ask if placed.side == "buy" else bid, *([placed.limit] if leg else [])]
        room = stop - max(bounds) if placed.side == "buy" else min(bounds) - stop
        faults = {
            "invalid order type for crypto order": is_crypto and (leg or placed.limit is None),
            "fractional orders must be simple orders": leg and placed.quantity % 1,
            "oco orders must be exit orders": leg and self._closable(placed) <= 0,
            "sub-penny increment does not fulfill minimum pricing criteria": stop >= 1 and stop * 100 % 1,
            "stop price must be at least 0.01 from the base price": room < Decimal("0.01"),
        }
        return next(((422, {"code": 42210000, "message": why}) for why, is_so in faults.items() if is_so), None)

    def _value_refusal(self, placed):
        bid, ask = self.prices[placed.symbol]
        value = placed.quantity * (placed.limit or (ask if placed.side == "buy" else bid))
        if _class(placed.symbol) == "crypto" and placed.side == "buy" and value < 10:
            return 403, {"code": 40310000, "message": "cost basis must be >= minimal amount of order 10"}
        if _class(placed.symbol) == "crypto" and value > 200_000 and (placed.side == "sell" or value <= self.cash):
            return 403, {"code": 40310000, "message": "order notional exceeds max notional per order 200000"}
        return None

    def fill(self, placed, quantity, price):
        """Only crypto pays `fee_rate`: rounded up, at once, and with no word of it until `end_day`."""
        rate, self.fee_rate = self.fee_rate, 0
        super().fill(placed, quantity, price)
        self.fee_rate = rate
        if not rate or _class(placed.symbol) != "crypto":
            return
        if placed.side == "buy":
            placed.fee = (quantity * rate).quantize(Decimal("1e-9"), ROUND_UP)
            self.positions[placed.symbol] -= placed.fee
            row = {"symbol": placed.symbol.replace("/", ""), "qty": f"{-placed.fee:f}", "net_amount": "0"}
            self._unposted.append(row | {"description": "Coin Pair Transaction Fee (Non USD)"})
        else:
            placed.fee = (quantity * price * rate).quantize(Decimal("0.01"), ROUND_UP)
            self.cash -= placed.fee
            self._unposted.append({"net_amount": f"{-placed.fee:f}", "description": "Coin Pair Transaction Fee (USD)"})

    def end_day(self, cash_fees_as="CFEE"):
        with self.lock:
            for row in self._unposted:
                self._list("CFEE" if "qty" in row else cash_fees_as, **row)
            self._unposted = []

    def _closable(self, placed):
        return self.positions.get(placed.symbol, 0) * (-1 if placed.side == "buy" else 1)

    def _position_refusal(self, placed, specified):
        """An order either opens or closes, by what is held when it arrives."""
        closable, working = (
            self._closable(placed),
            [it for it in self.orders if it.is_open and it.symbol == placed.symbol],
        )
        inferred = f"{placed.side}_to_{'close' if closable > 0 else 'open'}"
        if _class(placed.symbol) == "crypto" and inferred == "sell_to_open":
            return 403, "insufficient balance"
        if specified not in (None, inferred):
            return 422, f"position intent mismatch, inferred: {inferred}, specified: {specified}"
        if closable > 0:
            holding = {it.oco or it.id: it for it in working if it.side == placed.side}.values()
            free = closable - sum(it.quantity - it.filled for it in holding)
            why = f"insufficient qty available for order (requested: {placed.quantity}, available: {free})"
            return (403, why) if placed.quantity > free else None
        if not closable and any(it.side != placed.side for it in working):
            sides = ("long buy", "short sell") if placed.side == "buy" else ("short sell", "long buy")
            return 403, "cannot open a {} while a {} order is open".format(*sides)
        return self._short_refusal(placed) if placed.side == "sell" else None

    def _short_refusal(self, placed):
        asset = self._asset(placed.symbol)[1]
        if not self.shorting_enabled or self.equity < 2000:
            return 403, "account is not allowed to short"
        if not asset["shortable"] or asset.get("borrow_status") == "hard_to_borrow":
            return 422, f'asset "{placed.symbol}" cannot be sold short'
        return (422, "fractional orders cannot be sold short") if placed.quantity % 1 else None

    def place(self, placed):
        """With a multiplier it lends against stocks. A close needs no buying power."""
        if self.multiplier == 1 or _class(placed.symbol) == "crypto":
            return super().place(placed)
        bid, ask = self.prices[placed.symbol]
        power = self.equity * self.multiplier - sum(map(abs, self._values()))
        if self._closable(placed) <= 0 and placed.quantity * max(placed.limit or ask, bid) > power:
            return False
        self.orders.append(placed)
        if placed.limit is None or (placed.limit >= ask if placed.side == "buy" else placed.limit <= bid):
            self.fill(placed, placed.quantity, ask if placed.side == "buy" else bid)
        return True

    def _cancel(self, placed):
        if placed is None or not placed.is_open:
            return 422, {"code": 42210000, "message": "order is not cancelable"}
        for it in placed, *self._other_legs(placed):
            it.status = self.cancel_status
        return 204, None

    def _order(self, placed, nested=False):
        if placed is None:
            return _MISSING
        legs = nested and placed.oco and [it for it in self.orders if _is_leg(it) and it.oco == placed.id]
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
            "order_class": "oco" if placed.oco else "",
            **({"legs": [self._order(it)[1] for it in legs]} if legs else {}),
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
        flags = dict.fromkeys(("marginable", "shortable", "easy_to_borrow"), "/" not in symbol)
        terms = {"status": "active", "tradable": True, "fractionable": symbol != "BRK.B"}
        asset = names | flags | terms | (_CRYPTO if "/" in symbol else _STOCK) | self.assets.get(symbol, {})
        return 200, {field: value for field, value in asset.items() if value is not None}

    def _quote(self, symbol):
        bid, ask = self.prices[symbol]
        time = self.quoted_at or datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f123Z")
        venue = {} if "/" in symbol else {"bx": "V", "ax": "V", "c": ["R"], "z": "B"}
        return {"bp": float(bid), "ap": float(ask), "bs": 1, "as": 1, "t": time, **venue}
