"""The Alpaca executor."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from http import HTTPStatus
from typing import TypeVar
from urllib.parse import quote

from msgspec import Raw

from contracts.bars import Bar
from contracts.brokers import AssetRules, Holdings, Inspection, PastOrder, Payment
from contracts.corporate_actions import CorporateAction
from contracts.market import Quote
from contracts.orders import Order, Report
from executors.alpaca import activities, wire
from executors.alpaca.bars import bar_pages
from executors.alpaca.client import Client, Refused, decoded
from executors.alpaca.corporate_actions import announced
from executors.alpaca.inspection import inspect
from executors.alpaca.margin import with_margin
from executors.alpaca.orders import Leg, PlacedOrder, first_stop_legs, past_order, report_of, request_for, with_legs
from executors.alpaca.rate_limit import Budget
from executors.protocol import BrokerError
from executors.symbols import Symbols

_Asset = TypeVar("_Asset", bound=wire.Asset)

_ACCOUNT = "/v2/account"
_ORDERS = "/v2/orders"
_ASSETS = "/v2/assets"
_MOST_ASSETS_ASKED_SINGLY = 30
_NESTED = {"nested": "true"}
_DUPLICATE = "client_order_id must be unique"
_MOST_REPLACEMENTS = 10
_ORDERS_A_PAGE = 500
_MOST_PAGES = 20
_SYMBOLS_A_REQUEST = 200
_MOST_UNQUOTED = 1000
_MOST_UNCONFIRMED = 100
_MOST_IDS_KEPT = 10_000
_STOCK_QUOTES = "/v2/stocks/quotes/latest"
_QUOTE_PATHS = {
    _STOCK_QUOTES: re.compile(r"[A-Z]+(\.[A-Z]+)?"),
    "/v1beta3/crypto/us/latest/quotes": re.compile(r"[A-Z0-9]+/[A-Z]+"),
}


class AlpacaBroker:
    concurrent = True

    def __init__(
        self,
        *,
        base_url: str,
        data_url: str,
        key_id: str,
        secret_key: str,
        symbols: Symbols,
        timeout: float,
        has_margin: bool = False,
        bar_feed: str = "iex",
        feed: str | None = None,
    ) -> None:
        self._trading = Client(base_url, key_id, secret_key, timeout)
        self._data = Client(data_url, key_id, secret_key, timeout)
        self._symbols, self._timeout = symbols, timeout
        self._has_margin, self._bar_feed, self._feed = has_margin, bar_feed, feed
        self._unquoted: set[str] = set()
        self._unconfirmed: deque[str] = deque(maxlen=_MOST_UNCONFIRMED)
        self._cancellable: dict[str, str] = {}
        """Alpaca's id for each open order, which spares a cancel its lookup."""

    async def submit(self, order: Order) -> Report:
        if (symbol := self._symbols.symbol(order.ticker)) is None:
            return Report("rejected", reason=f"not sent: {order.ticker} has no symbol at Alpaca")
        self._unconfirmed.append(order.id)
        request = request_for(order, symbol, with_intent=self._has_margin)
        try:
            placed = await self._trading.post(_ORDERS, PlacedOrder, request)
        except Refused as refusal:
            if _DUPLICATE not in str(refusal):
                self._mark_confirmed(order)
                return Report("rejected", reason=str(refusal))
            if (report := await self.lookup(order)) is None:
                raise BrokerError("Alpaca says that the order exists, and cannot find it") from None
            return report
        return self._report(order, _as_listed(_require_same_id(placed, order)))

    async def lookup(self, order: Order) -> Report | None:
        legs = await self._legs(order, Budget.ORDERS if order.id in self._unconfirmed else Budget.READS)
        return self._report(order, legs) if legs else None

    async def lookup_many(self, orders: Collection[Order]) -> dict[str, Report]:
        """Finds orders in the list of open ones, then of recently closed ones. A replaced order is left out."""
        listed = {it.client_order_id: it for it in await self._orders("open", Budget.ORDERS)}
        if any(order.id not in listed for order in orders):
            with suppress(BrokerError):
                listed |= {it.client_order_id: it for it in await self._latest_ended(Budget.ORDERS)}
        reports = {}
        for order in orders:
            if (placed := listed.get(order.id)) and all(it.status != "replaced" for it in with_legs([placed])):
                with suppress(BrokerError):  # Its own lookup names the fault.
                    reports[order.id] = self._report(order, _as_listed(placed))
        return reports

    async def cancel(self, order: Order) -> None:
        if (known := self._cancellable.pop(order.id, None)) and await self._delete(known):
            return
        if cancellable := _cancellable_id(await self._legs(order, Budget.ORDERS)):
            await self._delete(cancellable)

    async def holdings(self) -> Holdings:
        symbols = self._symbols
        account = await self._trading.get(_ACCOUNT, wire.Account)
        if account.currency != symbols.currency:
            raise BrokerError(f"the account at Alpaca is not in {symbols.currency}")
        positions = await self._trading.get("/v2/positions", list[wire.Position])
        return Holdings(
            account.cash,
            {symbols.ticker(it.order_symbol(symbols.currency)): it.holding() for it in positions},
            await self._open_client_ids(),
        )

    async def history(self, since: datetime) -> list[PastOrder]:
        """Lists the orders since `since`. A leg or a replacement has its own client id, and joins the original."""
        orders = with_legs(await self._orders("all", Budget.READS, since))
        listed = {it.id: it for it in orders if not it.is_before(since)}

        def versions(first: PlacedOrder) -> Leg:
            leg = [first]
            while len(leg) <= _MOST_REPLACEMENTS and (successor := listed.get(leg[-1].replaced_by or "")):
                leg.append(successor)
            return leg

        past = []
        for first in listed.values():
            if first.symbol and first.side in ("buy", "sell") and not (first.replaces or first.is_stop_leg):
                main = versions(first)
                legs = [main, *map(versions, first_stop_legs(main))]
                past.append(past_order(legs, self._symbols.ticker(first.symbol)))
        return past

    async def payments(self, since: datetime) -> list[Payment]:
        return await activities.payments(self._trading, self._symbols, since, has_margin=self._has_margin)

    def has_actions(self, ticker: str) -> bool:
        return bool(_QUOTE_PATHS[_STOCK_QUOTES].fullmatch(self._symbols.symbol(ticker) or ""))

    async def announced_actions(
        self, tickers: Collection[str], since: datetime, until: datetime
    ) -> list[CorporateAction]:
        stocks = self._symbols.of(filter(self.has_actions, tickers)).keys() - self._unquoted
        return await announced(self._data, self._symbols, sorted(stocks), since, until)

    async def account_actions(self, since: datetime) -> list[CorporateAction]:
        return await activities.account_actions(self._trading, self._symbols, since)

    async def rules(self, tickers: Collection[str]) -> dict[str, AssetRules]:
        wanted = self._symbols.of(tickers)
        if not self._has_margin:
            return {wanted[it.symbol]: rules for it in await self._assets(wanted, wire.Asset) if (rules := it.rules())}
        assets = await self._assets(wanted, wire.MarginAsset)
        account = await self._trading.get(_ACCOUNT, wire.MarginAccount)
        bids = await self._bids([wanted[it.symbol] for it in assets if it.kind == "us_equity"])
        return {
            wanted[it.symbol]: with_margin(rules, it, account, bids.get(wanted[it.symbol]))
            for it in assets
            if (rules := it.rules())
        }

    async def quotes(self, tickers: Collection[str]) -> dict[str, Quote]:
        wanted, latest = self._symbols.of(tickers), {}
        for path, shape in _QUOTE_PATHS.items():
            symbols = [symbol for symbol in wanted if shape.fullmatch(symbol) and symbol not in self._unquoted]
            for start in range(0, len(symbols), _SYMBOLS_A_REQUEST):
                latest.update(await self._latest_quotes(path, symbols[start : start + _SYMBOLS_A_REQUEST]))
        quotes = {symbol: Quote.of_sides(it.bid, it.ask, it.time) for symbol, it in latest.items()}
        return {wanted[symbol]: it for symbol, it in quotes.items() if it and symbol in wanted}

    def bars(self, ticker: str, timeframe: str, since: datetime, until: datetime) -> AsyncIterator[list[Bar]]:
        symbol = self._symbols.symbol(ticker)
        if symbol is None or not any(shape.fullmatch(symbol) for shape in _QUOTE_PATHS.values()):
            raise BrokerError(f"{ticker} has no symbol at Alpaca")
        return bar_pages(self._data, symbol, timeframe, since, until, self._bar_feed)

    async def inspect(self) -> Inspection:
        return await inspect(self._trading, has_margin=self._has_margin)

    async def close(self) -> None:
        await self._trading.close()
        await self._data.close()

    async def _delete(self, placed_id: str) -> bool:
        """Asks Alpaca to cancel. Returns False if the order has ended or was replaced."""
        try:
            await self._trading.delete(f"{_ORDERS}/{placed_id}")
        except Refused as refusal:
            if refusal.status != HTTPStatus.UNPROCESSABLE_ENTITY:
                raise
            return False
        return True

    def _report(self, order: Order, legs: list[Leg]) -> Report:
        report = report_of(legs)
        self._mark_confirmed(order)
        self._cancellable.pop(order.id, None)
        if cancellable := _cancellable_id(legs):
            self._cancellable[order.id] = cancellable
        if len(self._cancellable) > _MOST_IDS_KEPT:
            del self._cancellable[next(iter(self._cancellable))]
        return report

    def _mark_confirmed(self, order: Order) -> None:
        if order.id in self._unconfirmed:
            self._unconfirmed.remove(order.id)

    async def _bids(self, tickers: list[str]) -> dict[str, Decimal]:
        """Empty if the host for quotes fails, since quotes may reach the gateway some other way."""
        with suppress(BrokerError, TimeoutError):
            async with asyncio.timeout(self._timeout / 4):
                quotes = await self.quotes(tickers)
                return {ticker: it.bid for ticker, it in quotes.items() if it.bid > 0 and not it.lacks("sell")}
        return {}

    async def _assets(self, symbols: Collection[str], shape: type[_Asset]) -> list[_Asset]:
        """Fetches each asset in parallel, or for many tickers whole asset classes, to stay within the rate limit."""
        if len(symbols) <= _MOST_ASSETS_ASKED_SINGLY:
            calls = [self._asset(symbol, shape) for symbol in symbols]
        else:
            classes = {"crypto" if "/" in symbol else "us_equity" for symbol in symbols}
            calls = [self._assets_of(kind, symbols, shape) for kind in sorted(classes)]
        assets = []
        for answer in await asyncio.gather(*calls, return_exceptions=True):
            if isinstance(answer, BaseException):
                raise answer
            assets += answer
        return assets

    async def _asset(self, symbol: str, shape: type[_Asset]) -> list[_Asset]:
        try:
            asset = await self._trading.get(f"{_ASSETS}/{quote(symbol, safe='')}", shape)
        except Refused as refusal:
            if refusal.status in (HTTPStatus.NOT_FOUND, HTTPStatus.UNPROCESSABLE_ENTITY):
                return []
            raise
        # Alpaca also answers to BTCUSD, whose position would come back under another ticker.
        return [asset] if asset.symbol == symbol else []

    async def _assets_of(self, kind: str, symbols: Collection[str], shape: type[_Asset]) -> list[_Asset]:
        """Lists an asset class. Only `symbols` are decoded in full, so another's bad entry does no harm."""
        listed = await self._trading.get(_ASSETS, list[Raw], {"status": "active", "asset_class": kind})
        return [decoded(bytes(it), shape) for it in listed if decoded(bytes(it), wire.AssetSymbol).symbol in symbols]

    async def _legs(self, order: Order, budget: Budget) -> list[Leg]:
        """The order, and for an OCO also its stop. Empty when Alpaca does not know it."""
        try:
            query = {"client_order_id": order.id}
            first = await self._trading.get(f"{_ORDERS}:by_client_order_id", PlacedOrder, query, budget)
        except Refused as refusal:
            if refusal.status == HTTPStatus.NOT_FOUND:
                return []
            raise
        if _require_same_id(first, order).order_class == "oco" and not first.legs:
            first = await self._order(first.id, budget)  # That route cannot be asked for legs.
        main = await self._versions(first, budget)
        return [main, *[await self._versions(leg, budget) for leg in first_stop_legs(main)]]

    async def _versions(self, first: PlacedOrder, budget: Budget) -> Leg:
        versions = [first]
        for _ in range(_MOST_REPLACEMENTS):
            if versions[-1].status != "replaced" or not (successor := versions[-1].replaced_by):
                return versions
            versions.append(await self._order(successor, budget))
        raise BrokerError("the order was replaced too many times to follow")

    async def _order(self, placed_id: str, budget: Budget = Budget.READS) -> PlacedOrder:
        return await self._trading.get(f"{_ORDERS}/{placed_id}", PlacedOrder, _NESTED, budget)

    async def _open_client_ids(self) -> frozenset[str]:
        """Each under the client id of the order that it began as, the only one that the gateway knows."""
        listed = await self._orders("open", Budget.READS)
        # A stop that has begun to fill outlives the take-profit that it is listed under.
        ended = await self._latest_ended(Budget.READS) if any(it.is_stop_leg for it in listed) else []
        parents = {leg.id: it for it in (*ended, *listed) for leg in it.stop_legs}
        ids = set()
        for placed in with_legs(listed):
            if placed.is_open and placed.status != "replaced" and (placed.status != "held" or placed.id in parents):
                first = await self._original(placed)
                parent = parents.get(placed.id) or parents.get(first.id)
                ids.add((await self._original(parent) if parent else first).client_order_id)
        return frozenset(ids)

    async def _original(self, placed: PlacedOrder) -> PlacedOrder:
        for _ in range(_MOST_REPLACEMENTS):
            if not placed.replaces:
                break
            placed = await self._order(placed.replaces)
        return placed

    async def _latest_ended(self, budget: Budget) -> list[PlacedOrder]:
        return await self._trading.get(_ORDERS, list[PlacedOrder], _listing("closed"), budget)

    async def _orders(self, status: str, budget: Budget, since: datetime | None = None) -> list[PlacedOrder]:
        """Lists orders, newest first, back to `since` at least. Alpaca cannot combine a time filter with paging."""
        orders: list[PlacedOrder] = []
        query = _listing(status)
        for _ in range(_MOST_PAGES):
            orders += (page := await self._trading.get(_ORDERS, list[PlacedOrder], query, budget))
            # Whether legs count towards a page is not documented.
            if len(list(with_legs(page))) < _ORDERS_A_PAGE or (since and page[-1].is_before(since)):
                return orders
            query["before_order_id"] = page[-1].id
        raise BrokerError(f"the account has {len(orders)} orders or more to list, which is too many")

    async def _latest_quotes(self, path: str, symbols: list[str]) -> dict[str, wire.LatestQuote]:
        """Fetches quotes. An invalid symbol fails the whole request, so it is left out from then on."""
        feed = {"feed": self._feed} if self._feed and path == _STOCK_QUOTES else {}
        while symbols:
            try:
                query = {"symbols": ",".join(symbols), **feed}
                return (await self._data.get(path, wire.LatestQuotes, query, Budget.PROTECTION)).quotes
            except Refused as refusal:
                named = set(re.findall(r"invalid symbol: ([\w./]+)", str(refusal))).intersection(symbols)
                if not named or len(self._unquoted) >= _MOST_UNQUOTED:
                    raise
                self._unquoted |= named
                symbols = [symbol for symbol in symbols if symbol not in named]
        return {}


def _listing(status: str) -> dict[str, str]:
    return {"status": status, "limit": str(_ORDERS_A_PAGE), "direction": "desc", **_NESTED}


def _as_listed(placed: PlacedOrder) -> list[Leg]:
    return [[placed], *([leg] for leg in first_stop_legs([placed]))]


def _cancellable_id(legs: list[Leg]) -> str | None:
    """Cancelling either leg of an OCO cancels both."""
    return next((leg[-1].id for leg in legs if leg[-1].is_cancellable), None)


def _require_same_id(placed: PlacedOrder, order: Order) -> PlacedOrder:
    if placed.client_order_id != order.id:
        raise BrokerError("Alpaca answered with another order")
    return placed
