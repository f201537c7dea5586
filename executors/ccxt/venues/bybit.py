"""Bybit's USDT perpetuals, on a unified trading account."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from decimal import Decimal

from contracts.action_table import Side
from contracts.amounts import HUNDRED, ZERO
from contracts.brokers import Obstacle
from executors.ccxt.convert import Record, rows
from executors.ccxt.exchange import Exchange
from executors.ccxt.history import DAY, HOUR
from executors.ccxt.lookups import Sought
from executors.ccxt.quirks.bybit import pages
from executors.ccxt.venues.venue import (
    Filled,
    Funding,
    FundingRate,
    Setting,
    Tier,
    Venue,
    VenuePosition,
    optional,
    refuse,
    stated,
)

_LONGEST_SPAN = 7 * DAY
_WEEKS_A_STOP_IS_SOUGHT = 13


class Bybit(Venue):
    options = {"fetchMarkets": {"types": ["linear"]}}

    def __init__(self, exchange: Exchange, currency: str) -> None:
        super().__init__(exchange, currency)
        self._tiers: dict[str, Tier] = {}

    async def obstacles(self, markets: list[Record]) -> list[Obstacle]:
        modes = await self._account_modes()
        return modes + [it for market in markets for it in _market_modes(market, await self._positions_in(market))]

    async def setting(self, market: Record) -> Setting:
        refuse(await self._account_modes())
        refuse(_market_modes(market, listed := await self._positions_in(market)))
        (position,) = listed
        return Setting(True, stated(position["leverage"]))

    async def change(self, market: Record, found: Setting, leverage: int) -> None:
        await self.exchange.set_leverage(leverage, market["symbol"])

    async def wallet(self) -> tuple[Decimal, list[VenuePosition]]:
        exchange = self.exchange
        reply = await exchange.privateGetV5AccountWalletBalance({"accountType": "UNIFIED", "coin": self.currency})
        (account,) = reply["result"]["list"]
        cash = sum((stated(it["walletBalance"]) for it in account["coin"] if it["coin"] == self.currency), ZERO)
        listed = await self._pages(exchange.privateGetV5PositionList, {"settleCoin": self.currency}, 200)
        if held := [it for it in listed if stated(it["size"])]:
            refuse(await self._account_modes())
        return cash, [
            VenuePosition(
                it["symbol"],
                stated(it["size"]) * {"Buy": 1, "Sell": -1}[it["side"]],
                stated(it["avgPrice"]),
                Setting(True, stated(it["leverage"])),
                optional(it.get("positionBalance")) or stated(it["positionIM"]),
                optional(it["liqPrice"]),
                bool(int(it["positionIdx"])),
            )
            for it in held
        ]

    async def tiers(self, markets: list[Record]) -> dict[str, Tier]:
        # Each takes a request, so it is read again only when the market's highest leverage changes.
        for market in markets:
            most, known = stated(market["limits"]["leverage"]["max"]), self._tiers.get(market["symbol"])
            if known is None or known.max_leverage != most:
                reply = await self.exchange.publicGetV5MarketRiskLimit({"category": "linear", "symbol": market["id"]})
                first = min(rows(reply["result"]["list"]), key=lambda it: stated(it["riskLimitValue"]))
                # Bybit has given these rates both as fractions and in percent. Initial margin times leverage tells.
                is_percent = stated(first["initialMargin"]) * stated(first["maxLeverage"]) > 10
                rate = stated(first["maintenanceMargin"])
                self._tiers[market["symbol"]] = Tier(most, rate if is_percent else rate * HUNDRED)
        return self._tiers

    async def find(self, market: Record, client_id: str) -> Record | None:
        return await self.quirks.find(self.exchange, Sought(market["symbol"], client_id, client_id))

    async def find_stop(self, market: Record, client_id: str) -> Record | None:
        """A stop order rests for long, and one request to the history covers the orders placed in a week."""
        if found := await self.find(market, client_id):
            return found
        now, step = self.exchange.milliseconds(), _LONGEST_SPAN - HOUR
        for week in range(1, _WEEKS_A_STOP_IS_SOUGHT):
            end = now - week * step
            asked = {"symbol": market["id"], "orderLinkId": client_id, "startTime": end - _LONGEST_SPAN, "endTime": end}
            if listed := await self._pages(self.exchange.privateGetV5OrderHistory, asked, 50):
                return dict(self.exchange.parse_order(listed[0], market))
        return None

    def stop_params(self, side: Side) -> Record:
        return {"triggerDirection": "ascending" if side == "buy" else "descending", "triggerBy": "LastPrice"}

    async def filled(self, market: Record, placed: Record) -> Filled:
        info = placed["info"]
        fee = (info.get("cumFeeDetail") or {self.currency: info.get("cumExecFee")}).get(self.currency, ZERO)
        return Filled(stated(info["cumExecQty"]), stated(info["cumExecValue"]), stated(fee))

    async def open_orders(self) -> list[Record]:
        listed = await self._pages(self.exchange.privateGetV5OrderRealtime, {"settleCoin": self.currency}, 50)
        return list(self.exchange.parse_orders(listed))

    async def funding(self, since: int) -> list[Funding]:
        found: dict[str, Record] = {}
        end = self.exchange.milliseconds() + HOUR  # The exchange's clock may be ahead.
        # The spans overlap, since the exchange may leave out a record that lies on a bound.
        for start in range(since - 1, end, _LONGEST_SPAN - HOUR):
            asked = {"execType": "Funding", "startTime": start, "endTime": min(start + _LONGEST_SPAN, end)}
            found |= {it["execId"]: it for it in await self._pages(self.exchange.privateGetV5ExecutionList, asked, 100)}
        return [
            Funding(id, int(it["execTime"]), it["symbol"], stated(it["execFee"]))
            for id, it in found.items()
            if self.exchange.safe_market(it["symbol"])["settle"] in (self.currency, None)
        ]

    async def funding_rates(self, markets: list[Record]) -> dict[str, FundingRate]:
        minutes = {it["symbol"]: int(it["info"]["fundingInterval"]) for it in markets}
        return {
            symbol: FundingRate(stated(it["info"]["fundingRate"]), timedelta(minutes=minutes[symbol]))
            for symbol, it in (await self.tickers(list(minutes))).items()
            if it["info"]["fundingRate"]
        }

    async def _account_modes(self) -> list[Obstacle]:
        if (mode := (await self.exchange.privateGetV5AccountInfo())["result"]["marginMode"]) == "ISOLATED_MARGIN":
            return []
        what = f"the account's margin mode is {mode}. It holds for every market, so the gateway leaves it alone"
        return [Obstacle(what, "switch the account to Isolated Margin at Bybit")]

    async def _positions_in(self, market: Record) -> list[Record]:
        """With a symbol, it answers even when nothing is held."""
        return await self._pages(self.exchange.privateGetV5PositionList, {"symbol": market["id"]}, 200)

    async def _pages(self, endpoint: Callable[[Record], Awaitable[Record]], asked: Record, page: int) -> list[Record]:
        return await pages(endpoint, asked | {"category": "linear"}, page)


def _market_modes(market: Record, positions: list[Record]) -> list[Obstacle]:
    name = market["id"]
    modes = {
        "positionIdx": Obstacle(f"{name} is in hedge mode", "switch it to one-way mode at Bybit"),
        "autoAddMargin": Obstacle(
            f"auto-margin replenishment lets a position in {name} lose more than its margin", "turn it off at Bybit"
        ),
    }
    return [obstacle for mode, obstacle in modes.items() if any(int(it[mode]) for it in positions)]
