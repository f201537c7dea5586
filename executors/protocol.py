"""The two kinds of executor. Both report running totals, which one path books."""

from collections.abc import Collection
from contextvars import ContextVar
from datetime import datetime
from typing import Protocol, runtime_checkable

from contracts.brokers import AssetRules, Holdings, PastOrder
from contracts.market import Quote
from contracts.orders import Order, Report

PROTECTIVE = ContextVar("protective", default=False)


def is_protective() -> bool:
    """Whether the call under way is a protective sell, or one that such a sell waits for."""
    return PROTECTIVE.get()


class BrokerError(Exception):
    """A call failed. Its message is logged and shown, so it holds no secret. Other exceptions show their type."""


class Simulator(Protocol):
    """Pure and instant, so its fills commit together with the decision."""

    def match(self, order: Order, quote: Quote) -> Report:
        """What becomes of a working order at this quote."""


class Broker(Protocol):
    """Slow and unsure, so it is called only after the order's intent is committed.

    Any exception means that the outcome is unknown, never that the order was rejected. Tickers are the gateway's.
    Apart from `quotes`, calls come one at a time, unless it has an attribute `concurrent` that is true.
    """

    async def submit(self, order: Order) -> Report:
        """Send the order once, with `order.id` as its client order id. Report `rejected` only when it is certain."""

    async def lookup(self, order: Order) -> Report | None:
        """Find the order by its client order id. None does not prove that it never arrived."""

    async def cancel(self, order: Order) -> None:
        """Ask for a cancel, perhaps not for the first time. Only a later report says whether it came in time."""

    async def holdings(self) -> Holdings: ...

    async def rules(self, tickers: Collection[str]) -> dict[str, AssetRules]:
        """For those of `tickers` that can be traded."""

    async def quotes(self, tickers: Collection[str]) -> dict[str, Quote]:
        """For those of `tickers` that have one. Called while other calls are under way."""

    async def close(self) -> None: ...


@runtime_checkable
class BulkLookup(Protocol):
    """What a `Broker` may add, so that following many orders takes few requests."""

    async def lookup_many(self, orders: Collection[Order]) -> dict[str, Report]:
        """By order id, for those that a few requests find. Any that is left out gets a `lookup`."""


@runtime_checkable
class OrderHistory(Protocol):
    """What a `Broker` may add, so that a restored store learns what was traded after its backup."""

    async def history(self, since: datetime) -> list[PastOrder]:
        """Every order placed after `since`, open or ended, under the id that `submit` was given.

        Other orders may be among them. A listing that may be incomplete must raise: what it lacks would trade again.
        """
