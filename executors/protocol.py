"""The executor interfaces: `Simulator` for paper fills, `Broker` for real ones. Reports hold running totals."""

from collections.abc import AsyncIterator, Collection
from contextvars import ContextVar
from datetime import datetime
from typing import Protocol, runtime_checkable

from contracts.bars import Bar
from contracts.brokers import AssetRules, Holdings, Inspection, PastOrder, Payment
from contracts.corporate_actions import CorporateAction
from contracts.market import Quote
from contracts.orders import Order, Report

PROTECTIVE = ContextVar("protective", default=False)


def is_protective() -> bool:
    """Whether the call under way is a protective sell, or one that such a sell waits for."""
    return PROTECTIVE.get()


class BrokerError(Exception):
    """A call failed. Its message is logged and shown, so it holds no secret. Other exceptions show their type."""


class Simulator(Protocol):
    """Fills orders with no I/O, so its fills commit together with the decision."""

    def match(self, order: Order, quote: Quote) -> Report:
        """The order's state at this quote: filled, still open or cancelled."""


class Broker(Protocol):
    """A connection to a real broker. It gets an order only after that order is committed to the store.

    Any exception means that the outcome is unknown, never that the order was rejected. Tickers are the gateway's.
    Apart from quotes, bars and corporate actions, calls come one at a time, unless its attribute `concurrent` is true.
    """

    async def submit(self, order: Order) -> Report:
        """Send the order once, with `order.id` as its client order id. Report `rejected` only when it is certain."""

    async def lookup(self, order: Order) -> Report | None:
        """Find the order by its client order id. None does not prove that it never arrived."""

    async def cancel(self, order: Order) -> None:
        """Ask for a cancel, perhaps not for the first time. Only a later report says whether it came in time."""

    async def holdings(self) -> Holdings: ...

    async def rules(self, tickers: Collection[str]) -> dict[str, AssetRules]:
        """The steps, ticks and minimums of those of `tickers` that can be traded."""

    async def quotes(self, tickers: Collection[str]) -> dict[str, Quote]:
        """The latest quote of those of `tickers` that have one. Called while other calls are under way."""

    async def close(self) -> None: ...


@runtime_checkable
class BulkLookup(Protocol):
    """Optional for a `Broker`: looks up many orders in few requests."""

    async def lookup_many(self, orders: Collection[Order]) -> dict[str, Report]:
        """Reports by order id, for the orders that a few requests find. Each one left out gets its own `lookup`."""


@runtime_checkable
class Financing(Protocol):
    """Optional for a `Broker`: lists funding, income, fees and transfers, which would otherwise show as drift."""

    async def payments(self, since: datetime) -> list[Payment]:
        """Those settled at or after `since`. Each keeps its id from call to call, and is booked once."""


@runtime_checkable
class CorporateActions(Protocol):
    """Optional for a `Broker`: tells of splits, dividends and mergers. Called while other calls are under way."""

    def has_actions(self, ticker: str) -> bool:
        """False for one that never has any, such as a coin. It makes no call."""

    async def announced_actions(
        self, tickers: Collection[str], since: datetime, until: datetime
    ) -> list[CorporateAction]:
        """All that are effective in that time, each under a lasting id. A pending one that is left out is withdrawn."""

    async def account_actions(self, since: datetime) -> list[CorporateAction]:
        """Those that have changed the account's positions, in case one was never announced."""


@runtime_checkable
class BarHistory(Protocol):
    """Optional for a `Broker`: gives closed bars, for strategies. Called while other calls are under way."""

    def bars(self, ticker: str, timeframe: str, since: datetime, until: datetime) -> AsyncIterator[list[Bar]]:
        """Those that began at `since` or later and had closed by `until`, the oldest first, a page for each request.

        Each page has its own deadline, and may be empty. A listing that may have a gap must raise.
        """


@runtime_checkable
class Inspectable(Protocol):
    """Optional for a `Broker`: tells `ordergate doctor` about the account and its key."""

    async def inspect(self) -> Inspection:
        """It only reads."""


@runtime_checkable
class OrderHistory(Protocol):
    """Optional for a `Broker`: lists past orders, so that a restored store learns what was traded after its backup."""

    async def history(self, since: datetime) -> list[PastOrder]:
        """Every order placed after `since`, open or ended, under the id that `submit` was given.

        Other orders may be among them. A listing that may be incomplete must raise: what it lacks would trade again.
        """
