"""The CCXT executor for linear perpetuals, in one-way mode with isolated margin. Venues count contracts, we coins."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from msgspec.structs import replace

from contracts.amounts import EXACT, HUNDRED, ONE, ZERO, plain, round_down, trimmed
from contracts.brokers import AssetRules, Holding, Holdings, Obstacle, PastOrder, Payment
from contracts.market import Quote
from contracts.orders import Order, Report
from executors.ccxt import convert, terms
from executors.ccxt.broker import CcxtBroker
from executors.ccxt.convert import Record, number
from executors.ccxt.exchange import Exchange, build
from executors.ccxt.quirks import Permissions
from executors.ccxt.quirks.fields import skip_currencies
from executors.ccxt.venues import VENUES
from executors.ccxt.venues.venue import Filled, Setting, Tier, Venue, VenuePosition, stated
from executors.protocol import BrokerError
from executors.symbols import Symbols

_RATES_EVERY_SECONDS = 60
_SECOND = timedelta(seconds=1)
_EPOCH = datetime.fromtimestamp(0, UTC)


class PerpetualBroker(CcxtBroker):
    _MARKET = "linear perpetual"
    # These venues check the rate limit and the request's time before they look at an order.
    _REFUSALS = convert.REFUSALS | {"RateLimitExceeded", "InvalidNonce"}
    _venue: Venue

    def __init__(
        self,
        name: str,
        *,
        keys: Mapping[str, str],
        live: bool,
        base_url: str | None,
        symbols: Symbols,
        timeout: float,
        funding_interval: timedelta | None = None,
    ) -> None:
        """With `funding_interval`, quotes carry the funding rate for that long."""
        if name not in VENUES:
            raise BrokerError(f"perpetuals have not been tested at {name}; use {', '.join(VENUES)}")
        super().__init__(name, keys=keys, live=live, base_url=base_url, symbols=symbols, timeout=timeout)
        self._funding_interval = funding_interval
        self._rates: dict[str, Decimal] = {}
        self._rates_due = float("-inf")

    async def lookup_many(self, orders: Collection[Order]) -> dict[str, Report]:
        """Finds the orders that rest without a fill. Any other needs a request of its own."""
        async with self._connected():
            if len(orders) < self._venue.fewest_listed:
                return {}
            plain_in, stops_in = (
                sorted(self._markets({it.ticker for it in orders if bool(it.stop_price) == is_stop}))
                for is_stop in (False, True)
            )
            resting = {it["clientOrderId"]: it for it in await self._venue.open_orders_in(plain_in, stops_in)}
            reports = {}
            for order in orders:
                if (placed := resting.get(self._ids.encode(order.id))) and not stated(placed["filled"]):
                    self._store_exchange_id(order, placed)
                    reports[order.id] = Report("open")
            return reports

    async def cancel(self, order: Order) -> None:
        if order.stop_price is None:
            await super().cancel(order)
            return
        async with self._connected():
            from ccxt import OrderNotFound

            # Once it has triggered it may be another order, so the id that it was given is of no use.
            if (placed := await self._find(order)) and convert.is_open(placed):
                with suppress(OrderNotFound):  # It has triggered or ended since, and the cancel is repeated.
                    await self._venue.cancel_stop(placed)

    async def holdings(self) -> Holdings:
        async with self._connected():
            cash, positions = await self._venue.wallet()
            held = self._held(positions)
            resting = await self._venue.open_orders()
            return Holdings(cash, held, frozenset(self._ids.decode(it["clientOrderId"] or it["id"]) for it in resting))

    async def payments(self, since: datetime) -> list[Payment]:
        async with self._connected():
            found = (
                Payment(it.id, _EPOCH + timedelta(milliseconds=it.time), self._ticker(it.market_id), it.paid)
                for it in await self._venue.funding(int(since.timestamp() * 1000))
            )
            return sorted((it for it in found if it.time >= since), key=lambda it: (it.time, it.id))

    async def quotes(self, tickers: Collection[str]) -> dict[str, Quote]:
        if self._funding_interval and (now := asyncio.get_running_loop().time()) >= self._rates_due:
            self._rates_due = now + _RATES_EVERY_SECONDS
            # A price matters more than a fresh rate.
            with suppress(BrokerError, TimeoutError):
                async with asyncio.timeout(self._timeout / 2):
                    self._rates = await self._funding_rates(tickers, self._funding_interval)
        quotes = await super().quotes(tickers)
        return {ticker: replace(it, funding_rate_pct=self._rates.get(ticker)) for ticker, it in quotes.items()}

    def _build(self) -> Exchange:
        kind = VENUES[self._name]
        options = {"defaultType": "swap", **self._quirks.options, **kind.options}
        exchange = build(
            self._name, self._keys, live=self._live, base_url=self._base_url, options=options, burst=kind.burst
        )
        skip_currencies(exchange)
        self._venue = kind(exchange, self._symbols.currency)
        return exchange

    def _is_traded(self, market: Record) -> bool:
        return bool(market.get("swap") and market["linear"] and market["settle"] == self._symbols.currency)

    async def _get_ready(self, order: Order, symbol: str) -> None:
        market = self._exchange.markets[symbol]
        contracts = _contracts(order.quantity, market)
        sent = replace(order, quantity=contracts)
        if why := terms.reason_to_change(self._exchange, sent, symbol, self._ids, "stop"):
            raise BrokerError(why)
        if order.opens:
            await self._isolate(market, order.leverage)

    async def _isolate(self, market: Record, leverage: Decimal | None) -> None:
        """Reads the setting before every entry, since anyone with access to the account can change it."""
        if leverage is None or leverage < ONE or leverage % ONE:
            raise BrokerError("an entry needs a leverage that is a whole number")
        wanted = Setting(True, leverage)
        try:
            if (found := await self._venue.setting(market)) != wanted:
                await self._venue.change(market, found, int(leverage))
                found = await self._venue.setting(market)
        except Exception as error:
            raise BrokerError(f"{_worded(wanted)} could not be confirmed: {self._error_text(error)}") from None
        if found != wanted:
            raise BrokerError(f"{_worded(wanted)} was asked for, and the exchange shows {_worded(found)}")

    async def _create(self, order: Order, symbol: str) -> Record:
        contracts = _contracts(order.quantity, self._exchange.markets[symbol])
        price = order.limit_price or ((order.stop_price or order.price) if self._venue.needs_market_price else None)
        params: Record = {} if order.opens else {"reduceOnly": True}
        if order.stop_price:
            params |= {"triggerPrice": plain(order.stop_price), **self._venue.stop_params(order.side)}
        return await self._place(order, symbol, contracts, price, params)

    async def _permissions(self) -> Permissions | None:
        return await self._venue.permissions()

    async def _obstacles(self) -> list[Obstacle]:
        return await self._venue.obstacles([self._exchange.markets[it] for it in self._markets(self._tickers)])

    async def _find(self, order: Order) -> Record | None:
        client_id = self._ids.encode(order.id)
        find = self._venue.find_stop if order.stop_price else self._venue.find
        placed = await find(self._exchange.markets[self._symbol(order)], client_id)
        if placed and placed["clientOrderId"] != client_id:
            raise BrokerError("the exchange answered with another order than the one that was asked for")
        return placed

    async def _totals(self, placed: Record, order: Order) -> Report:
        market, shown = self._exchange.markets[self._symbol(order)], stated(placed["filled"])
        filled = await self._venue.filled(market, placed) if shown else Filled()
        # An order that has ended is not looked at again, so its fills have to be whole by then.
        if filled.contracts < shown and placed["status"] != "open":
            raise BrokerError("the exchange has not listed all of the order's trades yet")
        quantity = _coins(filled.contracts, market)
        return Report(convert.status_of(placed, quantity, order), quantity, filled.value, max(ZERO, filled.fee))

    async def _rules(self, markets: list[Record]) -> dict[str, AssetRules]:
        active = [it for it in markets if it["active"] is not False]
        tiers = await self._venue.tiers(active) if active else {}
        return {it["symbol"]: self._rules_of(it, tiers[it["symbol"]]) for it in active if it["symbol"] in tiers}

    def _rules_of(self, market: Record, tier: Tier) -> AssetRules:
        lot = terms.lot_of(market, stated(market["precision"]["amount"]), self._quirks)
        step, least_value = _coins(lot.step, market), number(market["limits"]["cost"]["min"])
        return AssetRules(
            {"gtc": step},
            self._venue.ticks(market),
            _coins(lot.least, market),
            lot.most and _coins(lot.most, market),
            least_value,
            least_value,
            short_step=step,
            max_leverage=round_down(tier.max_leverage, ONE),
            maintenance_margin_pct=tier.maintenance_pct,
            stop_orders="stop",
            max_market_quantity=lot.most_at_market and _coins(lot.most_at_market, market),
        )

    async def _past_orders(self, symbols: list[str], since: int) -> list[Record]:
        return await self._venue.past_orders(symbols, since)

    def _past_order(self, placed: Record, ticker: str) -> PastOrder:
        past, market = super()._past_order(placed, ticker), self._exchange.markets[placed["symbol"]]
        return replace(
            past, quantity=_coins(past.quantity, market), filled_quantity=_coins(past.filled_quantity, market)
        )

    async def _latest(self, symbols: list[str]) -> dict[str, Record]:
        # A delisted market has no book, and asking for one would fail the rest.
        active = [it for it in symbols if self._exchange.markets[it]["active"] is not False]
        return await self._venue.tickers(active) if active else {}

    async def _funding_rates(self, tickers: Collection[str], interval: timedelta) -> dict[str, Decimal]:
        """In percent for each `interval`, whatever the venue's own is."""
        async with self._connected() as exchange:
            listed = self._markets(tickers)
            rates = await self._venue.funding_rates([exchange.markets[it] for it in listed]) if listed else {}
            return {
                listed[symbol]: trimmed(it.rate * HUNDRED * (interval // _SECOND) / (it.interval // _SECOND))
                for symbol, it in rates.items()
            }

    def _held(self, positions: list[VenuePosition]) -> dict[str, Holding]:
        """A hedged or cross position is refused. Beside isolated ones it gets a name that no order can have instead.

        It then shows as drift, where a refusal would keep their stops from being sent after a restart.
        """
        held: dict[str, Holding] = {}
        faults = []
        for it in positions:
            ticker, quantity = self._ticker(it.market_id), _coins(it.contracts, self._market(it.market_id))
            holding = Holding(quantity, it.entry_price, it.setting.leverage)
            if it.is_hedged:
                faults.append(f"the position in {ticker} is in hedge mode; close it, and switch to one-way mode")
                held[f"{ticker}:HEDGED-{'LONG' if quantity > 0 else 'SHORT'}"] = holding
            elif not it.setting.is_isolated:
                faults.append(f"the position in {ticker} has cross margin, which risks the whole account; close it")
                held[f"{ticker}:CROSS"] = holding
            else:
                held[ticker] = replace(holding, margin=it.margin, liquidation_price=it.liquidation_price)
        if faults and len(faults) == len(positions):
            raise BrokerError(faults[0])
        return held

    def _market(self, market_id: str) -> Record:
        """For an id that the exchange no longer lists, one whose symbol is that id."""
        market: Record = self._exchange.safe_market(market_id)
        return market

    def _ticker(self, market_id: str) -> str:
        return self._symbols.ticker(self._market(market_id)["symbol"])


def _coins(contracts: Decimal, market: Record) -> Decimal:
    return EXACT.multiply(contracts, number(market["contractSize"]) or ONE)


def _contracts(coins: Decimal, market: Record) -> Decimal:
    contracts = EXACT.divide(coins, stated(market["contractSize"]))
    if _coins(contracts, market) != coins:
        raise BrokerError(f"{plain(coins)} is no exact number of contracts")
    return contracts


def _worded(setting: Setting) -> str:
    return f"{'isolated' if setting.is_isolated else 'cross'} margin at {plain(setting.leverage)}x"
