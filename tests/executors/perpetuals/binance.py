"""Binance USD-M's wire protocol."""

import hmac
from decimal import Decimal
from urllib.parse import parse_qsl, urlencode

from tests.executors.perpetuals.venue import HOUR, LEAST_VALUE, MAINTENANCE, MOST_LEVERAGE, STEP, Refused, Venue, text
from tests.executors.standin import KEY, SECRET, klines, milliseconds

_ERRORS = {
    "margin": (-2019, "Margin is insufficient."),
    "reduce_only": (-2022, "ReduceOnly Order is rejected."),
    "hedged": (-4061, "Order's position side does not match user's setting."),
    "too_small": (-4164, "Order's notional must be no smaller than 10 (unless you choose reduce only)."),
    "duplicate": (-4116, "ClientOrderId is duplicated."),
    "leverage": (-4028, "Leverage is not valid"),
    "in_use": (-4048, "Margin type cannot be changed if there exists position."),
    "unchanged": (-4046, "No need to change margin type."),
    "missing": (-2013, "Order does not exist."),
    "ended": (-2011, "Unknown order sent."),
    "passed": (-2021, "Order would immediately trigger."),
    "algo": (-4120, "Order type not supported for this endpoint. Please use the Algo Order API endpoints instead."),
    "span": (-4165, "Maximum time interval is 7 days"),
}


class Binance(Venue):
    NAME, CURRENCY = "binanceusdm", "USDT"
    ORDERS, CHANGE, SETTING = "/fapi/v1/order", "/fapi/v1/leverage", ("GET", "/fapi/v1/symbolConfig")
    RATE_LIMITED = 429, {"code": -1003, "msg": "Too many requests."}
    FUNDING_HOURS = 4
    STOPS = "/fapi/v1/algoOrder"
    has_many_assets = keeps_stops_id = False

    def name_triggered(self, stop):
        """It is an order of its own, and Binance's documents do not say what its client id is."""
        if not self.keeps_stops_id:
            stop.placed.client_id = f"algo{stop.id}"

    def answer(self, call):
        given = call.query | dict(parse_qsl(call.body))
        coin, path = given.get("symbol", "").removesuffix(self.CURRENCY), call.path.removeprefix("/fapi/")
        if path == "v1/klines":
            return 200, klines(self, coin, given)
        if (public := self._public(path)) is not None:
            return 200, public
        signed = urlencode({key: it for key, it in given.items() if key != "signature"})
        signature = hmac.new(SECRET.encode(), signed.encode(), "sha256").hexdigest()
        if (call.headers["X-MBX-APIKEY"], given.get("signature")) != (KEY, signature):
            return 401, {"code": -1022, "msg": "Signature for this request is not valid."}
        try:
            return 200, self._private(call.method, path, coin, given)
        except Refused as refusal:
            return 400, dict(zip(("code", "msg"), _ERRORS[refusal.args[0]], strict=True))

    def _public(self, path):
        match path:
            case "v1/time":
                return {"serverTime": milliseconds() + self.CLOCK_AHEAD * 1000}
            case "v1/exchangeInfo":
                return {"symbols": [self._market(coin) for coin in self.markets]}
            case "v1/ticker/bookTicker":
                return [
                    self._of(coin, bidPrice=text(bid), askPrice=text(ask), time=milliseconds())
                    for coin, (bid, ask) in self.prices.items()
                ]
            case "v1/premiumIndex":
                return [self._of(coin, lastFundingRate=text(self.funding_rate)) for coin in self.markets]
            case "v1/fundingInfo":
                return [self._of(coin, fundingIntervalHours=self.FUNDING_HOURS) for coin in self.markets]
        return None

    def _private(self, method, path, coin, given):
        start, limit = int(given.get("startTime", 0)), int(given.get("limit", 100))
        if "lgoOrder" in path:
            return self._algo(method, path, coin, given)
        match method, path:
            case "GET", "/sapi/v1/account/apiRestrictions":
                return {"enableFutures": self.can_trade, "enableWithdrawals": self.can_withdraw}
            case "GET", "v1/accountConfig":
                return {"dualSidePosition": self.is_hedged, "multiAssetsMargin": self.has_many_assets}
            case "GET", "v1/symbolConfig":
                return [self._config(it) for it in ([coin] if coin else self.markets)]
            case "GET", "v1/leverageBracket":
                return [self._of(it, brackets=_BRACKETS) for it in self.markets]
            case "POST", "v1/marginType":
                if self.markets[coin].is_isolated == (is_isolated := given["marginType"] == "ISOLATED"):
                    raise Refused("unchanged")
                self.set_isolated(coin, is_isolated)
                return {"code": 200, "msg": "success"}
            case "POST", "v1/leverage":
                self.set_leverage(coin, int(given["leverage"]))
                return self._of(coin, leverage=int(given["leverage"]))
            case "POST", "v1/order":
                if given["type"] not in ("LIMIT", "MARKET"):
                    raise Refused("algo")
                price = Decimal(given["price"]) if given["type"] == "LIMIT" else None
                size, reduces = Decimal(given["quantity"]), given.get("reduceOnly") == "true"
                return self._order(
                    self.accept(given["newClientOrderId"], coin, given["side"].lower(), size, price, reduces)
                )
            case "GET", "v1/order":
                wanted = {"id": given["orderId"]} if "orderId" in given else {"client_id": given["origClientOrderId"]}
                if not (placed := self.find(**wanted, symbol=coin)):
                    raise Refused("missing")
                return self._order(placed)
            case "DELETE", "v1/order":
                if not (placed := self.find(id=given["orderId"], symbol=coin)).is_open:
                    raise Refused("ended")
                placed.status = "canceled"
                return self._order(placed)
            case "GET", "v1/openOrders":
                return [self._order(it) for it in self.resting if coin in ("", it.symbol)]
            case "GET", "v1/allOrders":
                if (end := int(given["endTime"])) - start > 7 * 24 * HOUR:
                    raise Refused("span")
                return [self._order(it) for it in self.orders if it.symbol == coin and start <= it.time <= end][:limit]
            case "GET", "v1/userTrades":
                return [self._trade(it) for it in self.trades if it.placed.id == given["orderId"]][:limit]
            case "GET", "v1/income":
                assert given["incomeType"] == "FUNDING_FEE"
                return [self._income(it) for it in self.fundings if it.time >= start][:limit]
            case "GET", "v3/balance":
                cross = self.cash - sum(it.margin for it in self.markets.values() if it.is_isolated)
                own = {"asset": self.CURRENCY, "balance": text(self.cash), "crossWalletBalance": text(cross)}
                return [{"asset": "BNB", "balance": "3", "crossWalletBalance": "3"}, own]
            case "GET", "v3/positionRisk":
                return [self._position(*it) for it in self.open_markets.items()]
        raise AssertionError(f"{method} {path} is not served")

    def _algo(self, method, path, coin, given):
        wanted = {"id": given["algoId"]} if "algoId" in given else {"client_id": given.get("clientAlgoId")}
        match method, path:
            case "POST", "v1/algoOrder":
                assert (given["algoType"], given["type"]) in (("CONDITIONAL", "STOP"), ("CONDITIONAL", "STOP_MARKET"))
                side, limit = given["side"].lower(), Decimal(given["price"]) if given["type"] == "STOP" else None
                terms = Decimal(given["quantity"]), limit, Decimal(given["triggerPrice"]), side == "buy"
                reduces = given.get("reduceOnly") == "true"
                return self._stop(self.accept_stop(given["clientAlgoId"], coin, side, *terms, reduces))
            case "GET", "v1/algoOrder":
                if not (stop := self.find_stop(**wanted)):
                    raise Refused("missing")
                return self._stop(stop)
            case "DELETE", "v1/algoOrder":
                if not (stop := self.find_stop(**wanted, status="waiting")):
                    raise Refused("ended")
                stop.status = "canceled"
                return {"algoId": int(stop.id), "clientAlgoId": stop.client_id, "code": "200", "msg": "success"}
            case "GET", "v1/openAlgoOrders":
                return [self._stop(it) for it in self.waiting if coin in ("", it.symbol)]
            case "GET", "v1/allAlgoOrders":
                if (end := int(given["endTime"])) - (start := int(given["startTime"])) >= 7 * 24 * HOUR:
                    raise Refused("span")
                return [self._stop(it) for it in self.stops if it.symbol == coin and start <= it.time <= end]
        raise AssertionError(f"{method} {path} is not served")

    def _stop(self, stop):
        """`FINISHED` says that the order which it placed has ended, filled or not."""
        status = {"waiting": "NEW", "triggered": "TRIGGERED" if stop.placed and stop.placed.is_open else "FINISHED"}
        return self._of(
            stop.symbol,
            algoId=int(stop.id),
            clientAlgoId=stop.client_id,
            algoType="CONDITIONAL",
            orderType="STOP" if stop.limit else "STOP_MARKET",
            side=stop.side.upper(),
            positionSide="BOTH",
            quantity=text(stop.quantity),
            algoStatus=status.get(stop.status, stop.status.upper()),
            actualOrderId=stop.placed.id if stop.placed else "",
            triggerPrice=text(stop.trigger),
            price=text(stop.limit or 0),
            createTime=stop.time,
        )

    def _of(self, coin, **fields):
        return {"symbol": coin + self.CURRENCY, **fields}

    def _market(self, coin):
        lot = {"minQty": text(STEP), "stepSize": text(STEP)}
        filters = [
            {"filterType": "PRICE_FILTER", "minPrice": "0.1", "maxPrice": "1000000", "tickSize": "0.10"},
            {"filterType": "LOT_SIZE", "maxQty": "1000", **lot},
            {"filterType": "MARKET_LOT_SIZE", "maxQty": "120", **lot},
            {"filterType": "MIN_NOTIONAL", "notional": text(LEAST_VALUE)},
        ]
        assets = {"baseAsset": coin, "quoteAsset": self.CURRENCY, "marginAsset": self.CURRENCY}
        # No real USD-M market has a contract size, but CCXT reads one.
        size = {} if self.contract_size == 1 else {"contractSize": text(self.contract_size)}
        kind = {
            "contractType": "PERPETUAL",
            "status": "TRADING",
            "orderTypes": ["LIMIT", "MARKET", "STOP", "STOP_MARKET"],
        }
        return self._of(coin, filters=filters, **assets, **size, **kind)

    def _config(self, coin):
        market = self.markets[coin]
        mode = "ISOLATED" if market.is_isolated else "CROSSED"
        return self._of(coin, marginType=mode, leverage=market.leverage, isAutoAddMargin=self.adds_margin)

    def _position(self, coin, market):
        margin = market.margin if market.is_isolated else 0
        return self._of(
            coin,
            positionSide=("LONG" if market.size > 0 else "SHORT") if self.is_hedged else "BOTH",
            positionAmt=text(market.size),
            entryPrice=text(market.entry),
            unRealizedProfit=text(self.unrealised(coin)),
            liquidationPrice=text(self.liquidation_price(coin)),
            isolatedWallet=text(margin),
            isolatedMargin=text(margin and margin + self.unrealised(coin)),
            marginAsset=self.CURRENCY,
        )

    def _order(self, placed):
        return self._of(
            placed.symbol,
            orderId=int(placed.id),
            clientOrderId=placed.client_id,
            price=text(placed.limit or 0),
            origQty=text(placed.quantity),
            executedQty=text(placed.filled),
            cumQuote=text(self.value_of(placed)),
            status="EXPIRED" if placed.status == "canceled" and not placed.limit else placed.status.upper(),
            type="LIMIT" if placed.limit else "MARKET",
            side=placed.side.upper(),
            positionSide="BOTH",
            time=placed.time,
        )

    def _trade(self, trade):
        return self._of(
            trade.placed.symbol,
            id=trade.id,
            orderId=int(trade.placed.id),
            price=text(trade.price),
            qty=text(trade.size),
            quoteQty=text(trade.size * self.contract_size * trade.price),
            commission=text(trade.fee),
            commissionAsset=self.CURRENCY,
            side=trade.placed.side.upper(),
            time=trade.time,
        )

    def _income(self, it):
        kind = {"incomeType": "FUNDING_FEE", "asset": self.CURRENCY}
        return self._of(it.coin, income=text(it.received), time=it.time, tranId=it.id, **kind)


_BRACKETS = [
    {"bracket": number, "initialLeverage": most, "notionalFloor": floor, "notionalCap": cap, "maintMarginRatio": ratio}
    for number, most, floor, cap, ratio in [
        (1, MOST_LEVERAGE, 0, 10**6, float(MAINTENANCE)),
        (2, 10, 10**6, 10**7, 0.05),
    ]
]
