"""The CCXT executor for spot markets. The one for perpetuals extends it."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from decimal import Decimal

from aiohttp import ClientSession
from msgspec.structs import replace

from contracts.amounts import ZERO, plain
from contracts.bars import Bar
from contracts.brokers import AssetRules, Holding, Holdings, Inspection, Obstacle, PastOrder
from contracts.market import Quote
from contracts.orders import Order, Report
from executors.ccxt import convert, terms
from executors.ccxt.bars import bar_pages
from executors.ccxt.convert import Record, number
from executors.ccxt.exchange import Exchange, build, open_session, recording
from executors.ccxt.lookups import Sought
from executors.ccxt.quirks import Permissions, quirks_of
from executors.keys import redacted
from executors.protocol import BrokerError
from executors.symbols import Symbols

# A send gives up just before its caller does, so that it can still tell whether anything left.
_SHARE_OF_TIMEOUT = 0.9
_MOST_IDS_KEPT = 10_000
# One listing of every market can weigh as much as a dozen of one market.
_MOST_MARKETS_LISTED_SINGLY = 5
_CANNOT_TRADE = Obstacle(
    "the key may not trade this kind of market", "allow that in the key's settings at the exchange"
)
_CAN_WITHDRAW = Obstacle("the key can withdraw funds", "use a key that can only read and trade", blocks_trading=False)


class CcxtBroker:
    concurrent = True
    _MARKET = "spot market"
    _REFUSALS = convert.REFUSALS

    def __init__(
        self, name: str, *, keys: Mapping[str, str], live: bool, base_url: str | None, symbols: Symbols, timeout: float
    ) -> None:
        self._name, self._keys, self._live, self._base_url = name, keys, live, base_url
        self._symbols = symbols
        self._timeout = timeout
        self._quirks = quirks_of(name)
        self._ids = self._quirks.ids
        self._exchange: Exchange = None
        self._session: ClientSession | None = None
        self._loading = asyncio.Lock()
        self._traded: list[str] = []
        self._tickers: Collection[str] = ()
        """The tickers of the last call to `rules`, even if it failed."""
        # Some exchanges drop a client id, and others cannot search by one, so their own ids are kept too.
        self._exchange_ids: dict[str, str] = {}

    async def prepare(self) -> None:
        """Import CCXT and check the settings against it. Makes no call."""
        if self._exchange is None:
            self._exchange = await asyncio.to_thread(self._build)
            self._exchange.timeout = self._timeout * 1000
            self._quirks.adapt(self._exchange)

    async def submit(self, order: Order) -> Report:
        deadline = asyncio.get_running_loop().time() + self._timeout * _SHARE_OF_TIMEOUT
        try:
            async with asyncio.timeout_at(deadline), self._connected():
                symbol = self._symbol(order)
                await self._get_ready(order, symbol)
        except BrokerError as error:
            return Report("rejected", reason=f"not sent: {error}")
        except TimeoutError:
            return Report("rejected", reason="not sent: the exchange did not answer the requests before it in time")
        with recording() as requests:
            try:
                async with asyncio.timeout_at(deadline):
                    placed = await self._create(order, symbol)
            except Exception as error:
                if convert.is_duplicate(error) and (report := await self.lookup(order)):
                    return report
                is_refused = convert.is_refusal(error, requests, self._REFUSALS, self._quirks.refusal_mark)
                if convert.is_duplicate(error) or not is_refused:
                    raise BrokerError(self._error_text(error)) from None
                return Report("rejected", reason=("" if requests else "not sent: ") + self._error_text(error))
        self._store_exchange_id(order, placed)
        return await self._first_report(placed, order, deadline)

    async def lookup(self, order: Order) -> Report | None:
        async with self._connected():
            placed = await self._find(order)
            if not placed:
                return None
            self._store_exchange_id(order, placed)
            return await self._report(placed, order)

    async def lookup_many(self, orders: Collection[Order]) -> dict[str, Report]:
        """Finds orders in the list of open ones. One whose fees would need another request is left out."""
        async with self._connected() as exchange:
            if not exchange.has.get("fetchOpenOrders"):
                return {}
            symbols = sorted(self._markets({order.ticker for order in orders}))
            singly = len(symbols) <= _MOST_MARKETS_LISTED_SINGLY
            resting = await (self._open_orders_in(symbols) if singly else self._open_orders(symbols))
            by_id, by_client_id = ({it[key]: it for it in resting} for key in ("id", "clientOrderId"))
            reports = {}
            for order in orders:
                placed_id = self._exchange_ids.get(order.id)
                placed = by_id.get(placed_id) if placed_id else by_client_id.get(self._ids.encode(order.id))
                # Some exchanges number each market's orders apart.
                is_ours = placed and placed["symbol"] == self._symbols.symbol(order.ticker)
                if placed and is_ours and (convert.fees_of(placed) or not number(placed["filled"])):
                    self._store_exchange_id(order, placed)
                    with suppress(BrokerError):  # Its own lookup names the fault.
                        reports[order.id] = await self._report(placed, order)
            return reports

    async def cancel(self, order: Order) -> None:
        async with self._connected() as exchange:
            from ccxt import ExchangeError, OrderNotFound

            if order.id not in self._exchange_ids:
                if not (placed := await self._find(order)) or not convert.is_open(placed):
                    return
                self._store_exchange_id(order, placed)
            try:
                params = self._ids.cancel_params(order.id)
                await exchange.cancel_order(self._exchange_ids[order.id], self._symbol(order), params)
            except OrderNotFound:
                pass  # Too late, as the next lookup will show.
            except ExchangeError:
                # Some exchanges have no error of its own for that.
                if not (placed := await self._find(order)) or convert.is_open(placed):
                    raise

    async def holdings(self) -> Holdings:
        async with self._connected() as exchange:
            totals = {asset: number(total) for asset, total in (await exchange.fetch_balance())["total"].items()}
            currency = self._symbols.currency
            cash = totals.pop(currency, ZERO)
            ours = {placed_id: order_id for order_id, placed_id in self._exchange_ids.items()}
            resting = await self._open_orders(self._traded)
            return Holdings(
                cash,
                {self._symbols.ticker(f"{asset}/{currency}"): Holding(it) for asset, it in totals.items() if it},
                frozenset(ours.get(it["id"]) or self._ids.decode(it["clientOrderId"] or it["id"]) for it in resting),
            )

    async def history(self, since: datetime) -> list[PastOrder]:
        """Lists the orders since `since` in the account's markets, since exchanges list by market."""
        async with self._connected():
            if not self._tickers:
                raise BrokerError("the account's markets are not known yet")
            listed = self._markets(self._tickers)
            past = await self._past_orders(list(listed), int(since.timestamp() * 1000))
            return [self._past_order(it, listed[it["symbol"]]) for it in past if it["clientOrderId"]]

    async def rules(self, tickers: Collection[str]) -> dict[str, AssetRules]:
        self._tickers = tickers
        async with self._connected() as exchange:
            if self._traded:
                exchange.set_markets(await exchange.fetch_markets(), exchange.currencies)
            listed = self._markets(tickers)
            self._traded = list(listed)
            found = await self._rules([exchange.markets[symbol] for symbol in listed])
            return {listed[symbol]: rules for symbol, rules in found.items()}

    async def quotes(self, tickers: Collection[str]) -> dict[str, Quote]:
        async with self._connected():
            if not (listed := self._markets(tickers)):
                return {}
            asked_at = datetime.now(UTC)
            latest = await self._latest(list(listed))
            quotes = {
                listed[symbol]: Quote.of_sides(number(it["bid"]), number(it["ask"]), _time(it["timestamp"]) or asked_at)
                for symbol, it in latest.items()
                if symbol in listed
            }
            return {ticker: it for ticker, it in quotes.items() if it}

    async def bars(self, ticker: str, timeframe: str, since: datetime, until: datetime) -> AsyncIterator[list[Bar]]:
        async with self._connected() as exchange:
            if not (listed := self._markets([ticker])):
                raise BrokerError(f"{self._name} has no {self._MARKET} for {ticker}")
            async for page in bar_pages(exchange, next(iter(listed)), timeframe, since, until):
                yield page

    async def inspect(self) -> Inspection:
        permissions, obstacles = None, []
        try:
            async with self._connected():
                permissions = await self._permissions() if self._keys else None
                obstacles = await self._obstacles() if self._keys else []
        except BrokerError as error:
            # The clock is still worth reading, since a wrong one fails every signed request.
            obstacles = [Obstacle(f"the account could not be inspected: {error}", "check the key and the clock", False)]
        if permissions:
            obstacles += [_CANNOT_TRADE] * (not permissions.can_trade) + [_CAN_WITHDRAW] * permissions.can_withdraw
        async with self._connected() as exchange:
            time = _time(await exchange.fetch_time()) if exchange.has.get("fetchTime") else None
        # Only its owner knows what is behind a `base_url`.
        is_live = self._live or (None if self._base_url else False)
        return Inspection(is_live, time, tuple(obstacles), permissions is not None)

    async def close(self) -> None:
        if self._session:
            await self._exchange.close()
            await self._session.close()

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Exchange]:
        """Yields the exchange with its markets loaded. Any failure inside becomes a `BrokerError` without secrets."""
        try:
            # CCXT shares one loading among its callers, and would pass one caller's timeout to the rest as a cancel.
            async with self._loading:
                await self.prepare()
                self._session = self._session or open_session(self._exchange, self._base_url)
                await self._exchange.load_markets()
            yield self._exchange
        except Exception as error:
            raise BrokerError(self._error_text(error)) from None

    def _build(self) -> Exchange:
        return build(self._name, self._keys, live=self._live, base_url=self._base_url, options=self._quirks.options)

    def _error_text(self, error: Exception) -> str:
        text = str(error) if isinstance(error, BrokerError) else f"{type(error).__name__}: {error}"
        return redacted(text, self._keys.values())[:240].removesuffix(": ")

    def _markets(self, tickers: Collection[str]) -> dict[str, str]:
        markets = self._exchange.markets
        return {it: ticker for it, ticker in self._symbols.of(tickers).items() if self._is_traded(markets.get(it, {}))}

    def _is_traded(self, market: Record) -> bool:
        return bool(market.get("spot"))

    def _symbol(self, order: Order) -> str:
        for symbol in self._markets([order.ticker]):
            return symbol
        raise BrokerError(f"{self._name} has no {self._MARKET} for {order.ticker}")

    async def _rules(self, markets: list[Record]) -> dict[str, AssetRules]:
        """By symbol."""
        return {it["symbol"]: rules for it in markets if (rules := terms.rules_of(self._exchange, it, self._quirks))}

    async def _latest(self, symbols: list[str]) -> dict[str, Record]:
        return await self._quirks.tickers(self._exchange, symbols)

    async def _get_ready(self, order: Order, symbol: str) -> None:
        """All that comes before the send. If it raises, the order is certainly unsent."""
        if why := terms.reason_not_to_send(self._exchange, order, symbol, self._quirks):
            raise BrokerError(why)

    async def _create(self, order: Order, symbol: str) -> Record:
        """Places the order. A market order gets no price, so that CCXT cannot turn its quantity into a cost."""
        params = {} if order.limit_price else self._quirks.market_params
        stop = {"stopLossPrice": plain(order.stop_price)} if order.stop_price else {}
        return await self._place(order, symbol, order.quantity, order.limit_price, {**params, **stop})

    async def _place(self, order: Order, symbol: str, amount: Decimal, price: Decimal | None, params: Record) -> Record:
        kind = "market" if order.limit_price is None else "limit"
        params = {self._quirks.id_param: self._ids.encode(order.id), **params}
        placed: Record | None = await self._exchange.create_order(
            symbol, kind, order.side, plain(amount), price and plain(price), params
        )
        if not placed or not placed["id"]:
            raise BrokerError("the exchange gave an order no id")
        return placed

    async def _first_report(self, placed: Record, order: Order, deadline: float) -> Report:
        """An id says that the order arrived. Its fills may take more requests, and a later lookup can make those."""
        with suppress(BrokerError, TimeoutError):
            async with asyncio.timeout_at(deadline), self._connected():
                if found := placed if placed["status"] else await self._find(order):
                    return await self._report(found, order)
        return Report("open")

    async def _permissions(self) -> Permissions | None:
        return await self._quirks.permissions(self._exchange)

    async def _obstacles(self) -> list[Obstacle]:
        """The account's modes that rule out the gateway's orders."""
        return await self._quirks.obstacles(self._exchange)

    async def _past_orders(self, symbols: list[str], since: int) -> list[Record]:
        return [it for symbol in symbols for it in await self._quirks.past_orders(self._exchange, symbol, since)]

    def _past_order(self, placed: Record, ticker: str) -> PastOrder:
        quantity, filled = number(placed["amount"]), number(placed["filled"])
        is_open = convert.is_open(placed)
        return PastOrder(self._ids.decode(placed["clientOrderId"]), ticker, placed["side"], quantity, filled, is_open)

    def _store_exchange_id(self, order: Order, placed: Record) -> None:
        if placed.get("id"):
            self._exchange_ids[order.id] = placed["id"]
        if len(self._exchange_ids) > _MOST_IDS_KEPT:
            del self._exchange_ids[next(iter(self._exchange_ids))]

    async def _find(self, order: Order) -> Record | None:
        client_id = self._ids.encode(order.id)
        sought = Sought(
            self._symbol(order), client_id, client_id + self._ids.cancelled, self._exchange_ids.get(order.id)
        )
        return await self._quirks.find(self._exchange, sought)

    async def _report(self, placed: Record, order: Order) -> Report:
        report = await self._totals(placed, order)
        if report.status == "rejected" and (why := placed["info"].get(self._quirks.reason_field)):
            return replace(report, reason=self._error_text(BrokerError(why)))
        return report

    async def _totals(self, placed: Record, order: Order) -> Report:
        symbol, fees = self._symbol(order), convert.fees_of(placed)
        if not fees and (filled := number(placed["filled"])):
            trades = await self._trades(placed["id"], symbol)
            # An order that has ended is not looked at again, so its fees have to be whole by then.
            if placed["status"] != "open" and sum(number(trade["amount"]) for trade in trades) < filled:
                raise BrokerError("the exchange has not listed all of the order's trades yet")
            fees = [fee for trade in trades for fee in convert.fees_of(trade)]
        return convert.report_of(placed, fees, order, self._exchange.markets[symbol])

    async def _trades(self, placed_id: str, symbol: str) -> list[Record]:
        exchange = self._exchange
        if exchange.has.get("fetchOrderTrades"):
            return list(await exchange.fetch_order_trades(placed_id, symbol))
        return [trade for trade in await exchange.fetch_my_trades(symbol) if trade["order"] == placed_id]

    async def _open_orders(self, symbols: list[str]) -> list[Record]:
        """Lists open orders in every market, or in `symbols` if the exchange lists only by market."""
        from ccxt import ArgumentsRequired

        try:
            return await self._quirks.open_orders(self._exchange, None)
        except ArgumentsRequired:
            return await self._open_orders_in(symbols)

    async def _open_orders_in(self, symbols: list[str]) -> list[Record]:
        return [placed for symbol in symbols for placed in await self._quirks.open_orders(self._exchange, symbol)]


def _time(milliseconds: int | str | None) -> datetime | None:
    return datetime.fromtimestamp(int(milliseconds) / 1000, UTC) if milliseconds else None
