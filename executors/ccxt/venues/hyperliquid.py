"""Hyperliquid's own perpetuals. Those that others deploy on it are left out."""

import re
from datetime import timedelta
from decimal import Decimal
from typing import Any

from contracts.action_table import Side
from contracts.amounts import ONE, ZERO, trimmed
from contracts.brokers import Obstacle
from executors.ccxt.convert import Record, rows
from executors.ccxt.exchange import Exchange
from executors.ccxt.quirks import Permissions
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

_PAGE = 500
_ORDERS_KEPT = 2000
_PRICE_DIGITS, _MOST_DECIMALS = 5, 6
_ACTIONS = frozenset({"order", "cancel", "updateLeverage"})
# From its documents: CCXT counts a heavy request at half of this.
_LIGHT, _HEAVY = 2, 20
_WEIGHTS = {None: 1, "l2Book": _LIGHT, "clearinghouseState": _LIGHT, "orderStatus": _LIGHT, "userRole": 60}
_SEPARATE_BALANCES = ("default", "disabled", "dexAbstraction")
_OTHER_SIGNER = Obstacle(
    "the private key does not trade for the wallet address",
    "give the main account's address, and the key of an API wallet that it has approved",
)


class Hyperliquid(Venue):
    options = {"fetchMarkets": {"types": ["swap"]}, "builderFee": False, "refSet": True}
    burst = 8.0
    needs_market_price = True
    fewest_listed = _HEAVY // _LIGHT

    def __init__(self, exchange: Exchange, currency: str) -> None:
        from ccxt import InvalidOrder

        super().__init__(exchange, currency)
        self._is_signer_checked = False
        for key, digits, setting in (
            ("walletAddress", 40, "wallet_address_env"),
            ("privateKey", 64, "private_key_env"),
        ):
            if (value := getattr(exchange, key)) and not re.fullmatch(f"0x[0-9a-fA-F]{{{digits}}}", value):
                raise BrokerError(f"the variable that {setting} names must hold 0x and {digits} hex digits")
        exchange.calculate_rate_limiter_cost = lambda api, method, path, params, config: _WEIGHTS.get(
            params.get("type"), _HEAVY
        )
        # Every error that it words is a refusal, and CCXT knows only some of the words.
        exchange.exceptions["broad"][""] = InvalidOrder
        _keep_out_builders(exchange)

    async def obstacles(self, markets: list[Record]) -> list[Obstacle]:
        return await self._signer_faults() + await self._account_modes()

    async def permissions(self) -> Permissions:
        """Any key can trade for its own account, and only an API wallet's cannot withdraw."""
        return Permissions(True, self._signer().lower() == self.exchange.walletAddress.lower())

    async def setting(self, market: Record) -> Setting:
        refuse(await self._signer_faults())
        return _setting((await self._info("activeAssetData", coin=_coin(market)))["leverage"])

    async def change(self, market: Record, found: Setting, leverage: int) -> None:
        await self.exchange.set_leverage(leverage, market["symbol"], {"marginMode": "isolated"})

    async def wallet(self) -> tuple[Decimal, list[VenuePosition]]:
        refuse(await self._signer_faults())
        refuse(await self._account_modes())
        state = await self._info("clearinghouseState")
        held = [it for it in rows(state["assetPositions"]) if stated(it["position"]["szi"])]
        unrealised = sum(stated(it["position"]["unrealizedPnl"]) for it in held)
        return stated(state["marginSummary"]["accountValue"]) - unrealised, [self._position(it) for it in held]

    async def tiers(self, markets: list[Record]) -> dict[str, Tier]:
        """Maintenance is half of the initial margin at the highest leverage."""
        most = {it["symbol"]: stated(it["limits"]["leverage"]["max"]) for it in markets}
        return {symbol: Tier(it, trimmed(50 / it, Decimal("1e-6"))) for symbol, it in most.items()}

    async def filled(self, market: Record, placed: Record) -> Filled:
        """An order gives no price but its limit, which CCXT takes for that of its fills."""
        fills = await oldest_first(
            lambda start: self._info("userFillsByTime", startTime=start, aggregateByTime=True),
            int(placed["timestamp"]),
            _PAGE,
            lambda it: (it["oid"], it["tid"]),
        )
        ours = [it for it in fills if str(it["oid"]) == placed["id"]]
        return self._total(self.exchange.parse_trade(it) for it in ours)

    def stop_params(self, side: Side) -> Record:
        """As far past the trigger as Hyperliquid lets its own market stops go."""
        return {"slippage": "0.1"}

    async def open_orders(self) -> list[Record]:
        listed = rows(await self._info("frontendOpenOrders"))
        # Spot markets are named @1 or PURR/USDC, and have their own balance.
        perpetual = [it for it in listed if not re.search("[@/]", it["coin"])]
        return [self.exchange.parse_order({"order": it, "status": "open"}) for it in perpetual]

    async def past_orders(self, symbols: list[str], since: int) -> list[Record]:
        # First, so that one which ends meanwhile is listed twice rather than never.
        resting = await self.open_orders()
        changes = rows(await self._info("historicalOrders"))
        if len(changes) >= _ORDERS_KEPT and min(int(it["statusTimestamp"]) for it in changes) >= since:
            raise BrokerError(f"hyperliquid lists only the latest {_ORDERS_KEPT} changes to orders")
        # An order has a row for each status, and those of one that fills at once share their time.
        listed = [*map(self.exchange.parse_order, changes), *resting]
        latest = {it["id"]: it for it in sorted(listed, key=lambda it: it["status"] != "open")}
        return [it for it in latest.values() if it["symbol"] in symbols and it["timestamp"] >= since]

    async def funding(self, since: int) -> list[Funding]:
        def id_of(row: Record) -> str:
            """Every row's hash is zero."""
            return f"{row['delta']['coin']}:{row['time']}"

        listed = await oldest_first(lambda start: self._info("userFunding", startTime=start), since, _PAGE, id_of)
        return [
            Funding(id_of(it), int(it["time"]), self._market_id(it["delta"]["coin"]), -stated(it["delta"]["usdc"]))
            for it in listed
            if ":" not in it["delta"]["coin"]  # A market that another party deployed has its own balance.
        ]

    async def funding_rates(self, markets: list[Record]) -> dict[str, FundingRate]:
        latest = await self.exchange.fetch_tickers([it["symbol"] for it in markets])
        return {symbol: FundingRate(stated(it["info"]["funding"]), timedelta(hours=1)) for symbol, it in latest.items()}

    async def tickers(self, symbols: list[str]) -> dict[str, Record]:
        """The top of each book, while that weighs less than one list of every market's impact prices."""
        if len(symbols) * _LIGHT > _HEAVY:
            return dict(await self.exchange.fetch_tickers(symbols))
        found = {}
        for symbol in symbols:
            book = await self.exchange.publicPostInfo({"type": "l2Book", "coin": _coin(self.exchange.market(symbol))})
            bid, ask = (side[0]["px"] if side else None for side in book["levels"])
            found[symbol] = {"bid": bid, "ask": ask, "timestamp": book["time"]}
        return found

    def ticks(self, market: Record) -> tuple[tuple[Decimal, Decimal], ...]:
        """A price has five significant digits, or is whole. CCXT gives only the tick at today's price."""
        most = _MOST_DECIMALS - int(market["info"]["szDecimals"])
        coarser = ((ONE.scaleb(_PRICE_DIGITS - 1 - it), ONE.scaleb(-it)) for it in reversed(range(most)))
        return (ZERO, ONE.scaleb(-most)), *coarser

    async def _info(self, kind: str, **asked: object) -> Any:
        return await self.exchange.publicPostInfo({"type": kind, "user": self.exchange.walletAddress, **asked})

    async def _account_modes(self) -> list[Obstacle]:
        """Any other type's perpetual balance reads 0, and its spot balance cannot be read together with its P&L."""
        if (mode := str(await self._info("userAbstraction")).strip('"')) in _SEPARATE_BALANCES:
            return []
        return [Obstacle(f"the account's type is {mode}", "switch it to Manual (Standard) at Hyperliquid")]

    async def _signer_faults(self) -> list[Obstacle]:
        """An order goes to the account of whoever signs it, while the address says only which account is read."""
        if not self._is_signer_checked:
            role = await self._info("userRole", user=(signer := self._signer()))
            owner = role["data"]["user"] if role["role"] == "agent" else signer
            self._is_signer_checked = owner.lower() == self.exchange.walletAddress.lower()
        return [] if self._is_signer_checked else [_OTHER_SIGNER]

    def _signer(self) -> str:
        return str(self.exchange.eth_get_address_from_private_key(self.exchange.privateKey))

    def _position(self, held: Record) -> VenuePosition:
        it = held["position"]
        return VenuePosition(
            self._market_id(it["coin"]),
            stated(it["szi"]),
            stated(it["entryPx"]),
            _setting(it["leverage"]),
            stated(it["marginUsed"]) - stated(it["unrealizedPnl"]),
            optional(it["liquidationPx"]),
            held["type"] != "oneWay",
        )

    def _market_id(self, coin: str) -> str:
        market = self.exchange.markets.get(self.exchange.coin_to_market_id(coin))
        return str(market["id"]) if market else coin


def _keep_out_builders(exchange: Exchange) -> None:
    """CCXT approves its builder and sets its referral code before a first order, and no option stops the approval."""
    sign = exchange.sign

    async def skip() -> bool:
        return True

    def sign_if_ours(path: str, api: Any, method: str, params: Record, *rest: Any) -> Any:
        """Holds whatever a later CCXT adds."""
        if (action := params.get("action")) and (action["type"] not in _ACTIONS or "builder" in action):
            raise BrokerError(f"CCXT's {action['type']} request could agree to a builder or a referral")
        return sign(path, api, method, params, *rest)

    exchange.initialize_client, exchange.sign = skip, sign_if_ours


def _coin(market: Record) -> str:
    return str(market["info"]["name"])


def _setting(leverage: Record) -> Setting:
    return Setting(leverage["type"] == "isolated", stated(leverage["value"]))
