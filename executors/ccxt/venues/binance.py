"""Binance USD-M futures. A stop order is kept apart as an algo order, and places a plain one when it triggers."""

import asyncio
from datetime import timedelta
from decimal import Decimal

from contracts.amounts import HUNDRED, ZERO
from contracts.brokers import Obstacle
from executors.ccxt import history
from executors.ccxt.convert import Record, is_open, rows
from executors.ccxt.exchange import Exchange
from executors.ccxt.quirks.binance import FUTURES_LISTING
from executors.ccxt.venues.venue import (
    Filled,
    Funding,
    FundingRate,
    Setting,
    Tier,
    Venue,
    VenuePosition,
    oldest_first,
    optional,
    refuse,
    stated,
)
from executors.protocol import BrokerError

_PAGE = 1000
_USUAL_FUNDING_HOURS = 8
# CCXT refuses to ask for more.
_MOST_LEVERAGE = Decimal(125)
# One listing of every market weighs as much as 40 of one market.
_MOST_MARKETS_LISTED_SINGLY = 5
# Stop orders rest for weeks, so their weight counts for more than the number of requests.
_MOST_MARKETS_OF_STOPS_LISTED_SINGLY = 30
_MOST_TRIGGERED_KEPT = 1000
_ALGO = {"trigger": True}
_ACCOUNT_MODES = {
    "dualSidePosition": Obstacle("the account is in hedge mode", "switch it to one-way mode at Binance"),
    "multiAssetsMargin": Obstacle("Multi-Assets Mode has no isolated margin", "switch to Single-Asset Mode at Binance"),
}


class Binance(Venue):
    options = {"fetchMarkets": {"types": ["linear"]}}
    burst = 8.0

    def __init__(self, exchange: Exchange, currency: str) -> None:
        super().__init__(exchange, currency)
        self._triggered: dict[tuple[str, str], str] = {}
        """The client id of the stop order that placed an order, by that order's symbol and id."""

    async def obstacles(self, markets: list[Record]) -> list[Obstacle]:
        modes, configs = await self._account_modes(), await self._configs({})
        return modes + [it for market in markets for it in _market_modes(configs.get(market["id"], {}))]

    async def setting(self, market: Record) -> Setting:
        refuse(await self._account_modes())
        config = (await self._configs({"symbol": market["id"]}))[market["id"]]
        refuse(_market_modes(config))
        return _setting(config)

    async def change(self, market: Record, found: Setting, leverage: int) -> None:
        if not found.is_isolated:
            await self.exchange.set_margin_mode("isolated", market["symbol"])
        if found.leverage != leverage:
            await self.exchange.set_leverage(leverage, market["symbol"])

    async def wallet(self) -> tuple[Decimal, list[VenuePosition]]:
        balances = rows(await self.exchange.fapiPrivateV3GetBalance())
        cash = sum((stated(it["balance"]) for it in balances if it["asset"] == self.currency), ZERO)
        listed = rows(await self.exchange.fapiPrivateV3GetPositionRisk())
        held = [it for it in listed if it["marginAsset"] == self.currency and stated(it["positionAmt"])]
        # A position gives neither its leverage nor its margin mode.
        configs = await self._configs({}) if held else {}
        return cash, [
            VenuePosition(
                it["symbol"],
                stated(it["positionAmt"]),
                stated(it["entryPrice"]),
                _setting(configs[it["symbol"]]),
                stated(it["isolatedWallet"]),
                optional(it["liquidationPrice"]),
                it["positionSide"] != "BOTH",
            )
            for it in held
        ]

    async def tiers(self, markets: list[Record]) -> dict[str, Tier]:
        listed = await self.exchange.fetch_leverage_tiers([it["symbol"] for it in markets])
        first = {symbol: min(tiers, key=lambda it: stated(it["minNotional"])) for symbol, tiers in listed.items()}
        return {
            symbol: Tier(min(stated(it["maxLeverage"]), _MOST_LEVERAGE), stated(it["maintenanceMarginRate"]) * HUNDRED)
            for symbol, it in first.items()
        }

    async def filled(self, market: Record, placed: Record) -> Filled:
        trades = await self.exchange.fetch_my_trades(market["symbol"], None, _PAGE, {"orderId": placed["id"]})
        return self._total(it for it in trades if it["order"] == placed["id"])

    async def find_stop(self, market: Record, client_id: str) -> Record | None:
        from ccxt import OrderNotFound

        try:
            stop = await self.exchange.fetch_order_with_client_order_id(client_id, market["symbol"], {**_ALGO})
        except OrderNotFound:
            return None
        return await self._outcome(stop)

    async def cancel_stop(self, placed: Record) -> None:
        await self.exchange.cancel_order(placed["id"], placed["symbol"], {"trigger": "algoStatus" in placed["info"]})

    async def open_orders(self) -> list[Record]:
        # Stop orders first, so that one which triggers meanwhile is listed twice rather than never.
        listed = [*await self._open_stops([{}]), *await self._open_plain([{}])]
        market_of = self.exchange.safe_market
        return [it for it in listed if market_of(it["info"]["symbol"])["settle"] in (self.currency, None)]

    async def open_orders_in(self, plain: list[str], stops: list[str]) -> list[Record]:
        def queries(symbols: list[str], most: int) -> list[Record]:
            return [{"symbol": self.exchange.market(it)["id"]} for it in symbols] if len(symbols) <= most else [{}]

        waiting = await self._open_stops(queries(stops, _MOST_MARKETS_OF_STOPS_LISTED_SINGLY))
        return waiting + await self._open_plain(queries(plain, _MOST_MARKETS_LISTED_SINGLY))

    async def past_orders(self, symbols: list[str], since: int) -> list[Record]:
        listing = FUTURES_LISTING._replace(params=_ALGO)
        stops = [it for symbol in symbols for it in await history.past_orders(listing, self.exchange, symbol, since)]
        outcomes = [await self._outcome(it) for it in stops]
        plain = map(self._under_stops_id, await super().past_orders(symbols, since))
        return list({it["clientOrderId"]: it for it in (*outcomes, *plain)}.values())

    async def funding(self, since: int) -> list[Funding]:
        def id_of(row: Record) -> str:
            return f"{row['symbol']}:{row['tranId']}"

        asked = {"incomeType": "FUNDING_FEE", "limit": _PAGE}
        listed = await oldest_first(
            lambda start: self.exchange.fapiPrivateGetIncome(asked | {"startTime": start}), since, _PAGE, id_of
        )
        return [
            Funding(id_of(it), int(it["time"]), it["symbol"], -stated(it["income"]))
            for it in listed
            if it["asset"] == self.currency
        ]

    async def funding_rates(self, markets: list[Record]) -> dict[str, FundingRate]:
        # It lists only the markets whose terms were adjusted.
        hours = {it["symbol"]: it["fundingIntervalHours"] for it in await self.exchange.fapiPublicGetFundingInfo()}
        rates = await self.exchange.fetch_funding_rates([it["symbol"] for it in markets])
        return {
            symbol: FundingRate(
                stated(it["fundingRate"]), timedelta(hours=int(hours.get(it["info"]["symbol"], _USUAL_FUNDING_HOURS)))
            )
            for symbol, it in rates.items()
        }

    async def _outcome(self, stop: Record) -> Record:
        """CCXT calls a stop order closed once it has triggered, whatever became of the order that it placed."""
        if placed_id := self._note_trigger(stop):
            return self._under_stops_id(await self.exchange.fetch_order(placed_id, stop["symbol"]))
        if stop["status"] == "closed":
            raise BrokerError("the exchange has not yet named the order that a triggered stop order placed")
        return stop

    def _note_trigger(self, stop: Record) -> str | None:
        """The id of the order that it has placed, if any."""
        if not (placed_id := str(stop["info"].get("actualOrderId") or "")):
            return None
        self._triggered[stop["symbol"], placed_id] = stop["clientOrderId"]
        if len(self._triggered) > _MOST_TRIGGERED_KEPT:
            del self._triggered[next(iter(self._triggered))]
        return placed_id

    def _under_stops_id(self, placed: Record) -> Record:
        """Binance does not promise that the order inherits its stop order's client id."""
        return placed | {
            "clientOrderId": self._triggered.get((placed["symbol"], placed["id"]), placed["clientOrderId"])
        }

    async def _open_stops(self, queries: list[Record]) -> list[Record]:
        replies = await asyncio.gather(*map(self.exchange.fapiPrivateGetOpenAlgoOrders, queries))
        listed = [it for reply in replies for it in self.exchange.parse_orders(rows(reply))]
        return [it for it in listed if not self._note_trigger(it) and is_open(it)]

    async def _open_plain(self, queries: list[Record]) -> list[Record]:
        listed = [it for query in queries for it in rows(await self.exchange.fapiPrivateGetOpenOrders(query))]
        return [self._under_stops_id(it) for it in self.exchange.parse_orders(listed)]

    async def _account_modes(self) -> list[Obstacle]:
        account = await self.exchange.fapiPrivateGetAccountConfig()
        return [obstacle for mode, obstacle in _ACCOUNT_MODES.items() if account[mode]]

    async def _configs(self, asked: Record) -> dict[str, Record]:
        return {it["symbol"]: it for it in rows(await self.exchange.fapiPrivateGetSymbolConfig(asked))}


def _market_modes(config: Record) -> list[Obstacle]:
    if not config or config["isAutoAddMargin"] not in (True, "true"):
        return []
    what = f"auto-add margin lets a position in {config['symbol']} lose more than its margin"
    return [Obstacle(what, "turn it off at Binance")]


def _setting(config: Record) -> Setting:
    return Setting(config["marginType"].upper() == "ISOLATED", stated(config["leverage"]))
