"""What a perpetual venue has to answer. Quantities here are contracts, and markets are CCXT's."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from datetime import timedelta
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple

from contracts.action_table import Side
from contracts.amounts import ZERO
from contracts.brokers import Obstacle
from executors.ccxt import convert
from executors.ccxt.convert import Record, number, rows
from executors.ccxt.exchange import Exchange
from executors.ccxt.lookups import MOST_PAGES
from executors.ccxt.quirks import Permissions, quirks_of
from executors.protocol import BrokerError


class Setting(NamedTuple):
    """How the next order in a market would be margined."""

    is_isolated: bool
    leverage: Decimal


class VenuePosition(NamedTuple):
    market_id: str
    contracts: Decimal
    """Negative for a short."""
    entry_price: Decimal
    setting: Setting
    margin: Decimal
    """What is posted, without unrealised P&L."""
    liquidation_price: Decimal | None
    is_hedged: bool = False


class Tier(NamedTuple):
    """The terms of a market's smallest positions."""

    max_leverage: Decimal
    maintenance_pct: Decimal


class Filled(NamedTuple):
    contracts: Decimal = ZERO
    value: Decimal = ZERO
    fee: Decimal = ZERO
    """The part that was paid in the account's currency."""


class Funding(NamedTuple):
    id: str
    time: int
    market_id: str
    paid: Decimal


class FundingRate(NamedTuple):
    rate: Decimal
    interval: timedelta


class Venue(ABC):
    """CCXT's unified methods are used where they keep all that matters, and the venue's own endpoints elsewhere."""

    options: ClassVar[dict[str, Any]]
    burst = 0.0
    """The seconds of its rate limit that may be used at once, where it counts by the minute."""
    needs_market_price = False
    fewest_listed = 1
    """Fewer orders than this cost less to look up one by one than to list."""

    def __init__(self, exchange: Exchange, currency: str) -> None:
        self.exchange, self.currency = exchange, currency
        self.quirks = quirks_of(exchange.id)

    @abstractmethod
    async def obstacles(self, markets: list[Record]) -> list[Obstacle]:
        """The modes, of the account or of these markets, that rule out an isolated one-way position."""

    @abstractmethod
    async def setting(self, market: Record) -> Setting:
        """Raises, naming the fix, where a mode of the whole account rules out an isolated one-way position."""

    @abstractmethod
    async def change(self, market: Record, found: Setting, leverage: int) -> None:
        """Asks for isolated margin at `leverage`, in this market alone."""

    @abstractmethod
    async def wallet(self) -> tuple[Decimal, list[VenuePosition]]:
        """The balance, with posted margin and without unrealised P&L, and the positions that settle in it."""

    @abstractmethod
    async def tiers(self, markets: list[Record]) -> dict[str, Tier]:
        """By symbol."""

    @abstractmethod
    async def filled(self, market: Record, placed: Record) -> Filled:
        """The running totals of an order that shows a fill."""

    @abstractmethod
    async def open_orders(self) -> list[Record]:
        """All that settle in the account's currency, stop orders included."""

    @abstractmethod
    async def funding(self, since: int) -> list[Funding]:
        """What was settled in the account's currency from `since`, in milliseconds."""

    @abstractmethod
    async def funding_rates(self, markets: list[Record]) -> dict[str, FundingRate]:
        """By symbol."""

    async def find(self, market: Record, client_id: str) -> Record | None:
        from ccxt import OrderNotFound

        try:
            return dict(await self.exchange.fetch_order_with_client_order_id(client_id, market["symbol"]))
        except OrderNotFound:
            return None

    async def find_stop(self, market: Record, client_id: str) -> Record | None:
        """The stop order, or under its client id the order that it has become."""
        return await self.find(market, client_id)

    async def cancel_stop(self, placed: Record) -> None:
        await self.exchange.cancel_order(placed["id"], placed["symbol"])

    def stop_params(self, side: Side) -> Record:
        """What a stop order needs besides its `triggerPrice`."""
        return {}

    async def open_orders_in(self, plain: list[str], stops: list[str]) -> list[Record]:
        """The plain orders in some markets and the stop orders in others, and perhaps more."""
        return await self.open_orders()

    async def permissions(self) -> Permissions | None:
        return await self.quirks.permissions(self.exchange)

    async def past_orders(self, symbols: list[str], since: int) -> list[Record]:
        return [it for symbol in symbols for it in await self.quirks.past_orders(self.exchange, symbol, since)]

    async def tickers(self, symbols: list[str]) -> dict[str, Record]:
        """Each market's `bid`, `ask` and `timestamp`."""
        return dict(await self.exchange.fetch_bids_asks(symbols))

    def ticks(self, market: Record) -> tuple[tuple[Decimal, Decimal], ...]:
        return ((ZERO, number(market["precision"]["price"])),)

    def _total(self, trades: Iterable[Record]) -> Filled:
        total = Filled()
        for trade in trades:
            fee = sum(number(it["cost"]) for it in convert.fees_of(trade) if it["currency"] == self.currency)
            total = Filled(
                total.contracts + stated(trade["amount"]), total.value + stated(trade["cost"]), total.fee + fee
            )
        return total


def refuse(obstacles: list[Obstacle]) -> None:
    if obstacles:
        raise BrokerError(f"{obstacles[0].what}; {obstacles[0].fix}")


def stated(value: object) -> Decimal:
    """A figure that the venue must give. A missing one is never taken for 0."""
    if value in (None, ""):
        raise BrokerError("the exchange's reply lacks a figure")
    return number(value)


def optional(value: object) -> Decimal | None:
    """A figure that venues leave empty, or at 0, when there is none."""
    return number(value or None) or None


async def oldest_first(
    fetch: Callable[[int], Awaitable[object]], since: int, page: int, key: Callable[[Record], object]
) -> list[Record]:
    """Reads a listing that gives the first rows from a `time`. Pages overlap, since rows can share a millisecond."""
    found: dict[object, Record] = {}
    for _ in range(MOST_PAGES):
        listed = rows(await fetch(since))
        found |= {key(it): it for it in listed}
        if len(listed) < page:
            return list(found.values())
        if since == (since := max(int(it["time"]) for it in listed)):
            break
    raise BrokerError("the exchange has too many records to list")
