"""Calls one account's broker. Every call has a deadline, and every answer is validated before it is booked."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal, TypeVar, get_args

import structlog
from msgspec.structs import replace

from contracts.amounts import own_arithmetic
from contracts.bars import Bar
from contracts.brokers import AssetRules, Holdings, PastOrder, Payment, PaymentType
from contracts.corporate_actions import CorporateAction
from contracts.findings import printable, shortened
from contracts.market import Quote
from contracts.orders import TRANSITIONS, Order, Report
from contracts.problems import Problem
from executors.protocol import BarHistory, Broker, BrokerError, BulkLookup, CorporateActions, Financing, OrderHistory
from gateway.core.dispatch import take_report, take_reports
from gateway.runtime.engine import Engine
from gateway.storage import StoreError
from portfolio.account import Account

log = structlog.get_logger()

PLACES = 100
"""Half of the writer's urgent ones. In a crash the rest wait: a full queue would drop reports, and refuse cancels."""

_T = TypeVar("_T")
_Kind = Literal["orders", "holdings", "payments", "rules", "quotes", "bars", "corporate_actions"]
_BROKER_STATUSES = TRANSITIONS["sent"]
_LARGEST = Decimal("1e30")
# A history takes many requests, and nothing is sent until it has been read.
_TIMEOUTS_A_HISTORY = 6
_MOST_PAYMENTS = 20_000
_LONGEST_NAME = 200
_FURTHEST_AHEAD = timedelta(days=1)


@contextmanager
def logging_failures(account: str) -> Iterator[None]:
    """Log and swallow a broker task's failure. The ledger still says what is left to do, so it is retried."""
    try:
        yield
    except (BrokerError, Problem, StoreError):
        pass  # Each was logged where it arose.
    except Exception:
        log.exception("broker_task_failed", account=account)


class BrokerConnection:
    def __init__(
        self,
        engine: Engine,
        name: str,
        broker: Broker,
        errors: dict[str, str] | None = None,
        places: asyncio.Semaphore | None = None,
    ) -> None:
        self.engine = engine
        self.name = name
        self.places = places or asyncio.Semaphore(PLACES)
        """For claims and reports in the writer's queue. All of a node's accounts share them."""
        self.is_concurrent = getattr(broker, "concurrent", False) is True
        self.has_bulk_lookup = isinstance(broker, BulkLookup)
        self.lists_payments = isinstance(broker, Financing)
        self.lists_actions = isinstance(broker, CorporateActions)
        self._actions = broker if isinstance(broker, CorporateActions) else None
        self._broker = broker
        self._errors = engine.broker_errors if errors is None else errors
        self._failures: dict[_Kind, str] = {}

    @property
    def account(self) -> Account:
        return self.engine.ledger.accounts[self.name]

    @property
    def tickers(self) -> list[str]:
        return sorted(self.engine.ledger.policy.instruments.keys() | self.account.portfolio.positions.keys())

    @property
    def followed(self) -> list[str]:
        """Also the tickers on order, since a paper order for an unlisted one rests until a quote crosses it."""
        return sorted({it.order.ticker for it in self.account.orders.values()}.union(self.tickers))

    def may_have_actions(self, ticker: str) -> bool:
        return self._actions is not None and self._actions.has_actions(ticker)

    async def submit(self, order: Order) -> None:
        """Send an order and book the answer. After any failure the order is `unknown`, since it may be live."""
        try:
            report = _checked_report(await self._call("orders", self._broker.submit(order)))
        except BrokerError as error:
            report = Report("unknown", reason=str(error))
        await self.book(order, report)

    async def refresh(self, order: Order) -> bool:
        """Book what the broker says of an order. False when it does not know the order."""
        if (report := await self._call("orders", self._broker.lookup(order))) is not None:
            await self.book(order, _checked_report(report))
        return report is not None

    async def refresh_many(self, orders: Collection[Order]) -> set[str]:
        """Book what one call says of several orders. Returns the ids of those that it covered."""
        if not orders or not isinstance(self._broker, BulkLookup):
            return set()
        reports, believed = await self._call("orders", self._broker.lookup_many(orders)), {}
        for order in orders:
            with suppress(BrokerError, KeyError):  # Its own lookup names the fault.
                believed[order.id] = _checked_report(reports[order.id])
        if news := {id: it for id, it in believed.items() if (known := self.account.find(id)) and known.is_news(it)}:
            async with self.places:
                await self.engine.run(lambda tx: take_reports(tx, self.name, news), urgent=True)
        return set(believed)

    async def book(self, order: Order, report: Report) -> None:
        if (tracked := self.account.find(order.id)) and tracked.is_news(report):
            async with self.places:
                await self.engine.run(lambda tx: take_report(tx, self.name, order.id, report), urgent=True)

    async def cancel(self, order: Order) -> None:
        await self._call("orders", self._broker.cancel(order))

    async def holdings(self) -> Holdings:
        return await self._call("holdings", _checked_holdings(self._broker))

    async def payments(self, since: datetime) -> list[Payment]:
        if not isinstance(self._broker, Financing):
            return []
        return await self._call("payments", _checked_payments(self._broker, since, self.engine.clock()))

    async def announced_actions(
        self, tickers: Collection[str], since: datetime, until: datetime
    ) -> list[CorporateAction]:
        if self._actions is None:
            return []
        listing = _checked_actions(self._actions.announced_actions(tickers, since, until))
        return [it for it in await self._call("corporate_actions", listing) if it.ticker in tickers]

    async def account_actions(self, since: datetime) -> list[CorporateAction]:
        """None for a paper account, whose positions are not those of the broker that quotes it."""
        if self._actions is None or self.account.is_paper:
            return []
        return await self._call("payments", _checked_actions(self._actions.account_actions(since)))

    async def history(self, since: datetime) -> list[PastOrder] | None:
        """The broker's orders since a time, or None when the executor cannot list them."""
        if not isinstance(self._broker, OrderHistory):
            return None
        return await self._call("holdings", _checked_history(self._broker, since), _TIMEOUTS_A_HISTORY)

    async def rules(self, tickers: Collection[str]) -> dict[str, AssetRules]:
        return await self._call("rules", _checked_rules(self._broker, tickers))

    async def quotes(self, tickers: Collection[str]) -> dict[str, Quote]:
        quotes = await self._call("quotes", self._broker.quotes(tickers))
        _check_amounts(price for quote in quotes.values() for price in (quote.bid, quote.ask))
        return {ticker: quote for ticker, quote in quotes.items() if ticker in tickers and 0 < quote.bid <= quote.ask}

    async def bars(self, ticker: str, timeframe: str, since: datetime, until: datetime) -> AsyncGenerator[list[Bar]]:
        pages = _bar_pages(self._broker, ticker, timeframe, since, until)
        while (page := await self._call("bars", anext(pages, None))) is not None:
            yield page

    def show_failure(self, kind: _Kind, why: str | None) -> None:
        """Of work that is done apart from this connection. None ends it."""
        if why:
            self._failures[kind] = f"{kind}: {_shown(why)}"
            self._show_first_failure()
        elif self._failures.pop(kind, None):
            self._show_first_failure()

    def forget_failures(self) -> None:
        self._failures.clear()
        self._errors.pop(self.name, None)

    async def _call(self, kind: _Kind, call: Awaitable[_T], timeouts: int = 1) -> _T:
        seconds = self.engine.ledger.settings(self.name).broker_timeout.total_seconds() * timeouts
        try:
            async with asyncio.timeout(seconds):
                with own_arithmetic():
                    result = await call
        except BrokerError as error:
            raise self._failure(kind, _shown(error)) from None
        except TimeoutError:
            raise self._failure(kind, f"the broker did not answer within {seconds:g} s") from None
        except Exception as error:
            raise self._failure(kind, type(error).__name__) from None
        # A call about one order may never be made again, so any answer ends its failure.
        self._failures = {it: why for it, why in self._failures.items() if it not in (kind, "orders")}
        self._show_first_failure()
        return result

    def _show_first_failure(self) -> None:
        if self._failures:
            self._errors[self.name] = next(iter(self._failures.values()))
        else:
            self._errors.pop(self.name, None)

    def _failure(self, kind: _Kind, why: str) -> BrokerError:
        if self._failures.get(kind) != (shown := f"{kind}: {why}"):
            log.warning("broker_call_failed", account=self.name, call=kind, error=why)
        self._failures[kind] = self._errors[self.name] = shown
        return BrokerError(why)


async def _bar_pages(
    broker: Broker, ticker: str, timeframe: str, since: datetime, until: datetime
) -> AsyncIterator[list[Bar]]:
    """So that whatever the executor raises, it raises within a call."""
    if isinstance(broker, BarHistory):
        async for page in broker.bars(ticker, timeframe, since, until):
            yield list(page)


async def _checked_holdings(broker: Broker) -> Holdings:
    holdings = await broker.holdings()
    _check_amounts([holdings.cash], signed=True)
    for it in holdings.positions.values():
        _check_amounts([it.quantity, *_given(it.margin)], signed=True)
        _check_amounts(_given(it.avg_price, it.leverage, it.liquidation_price))
        if it.quantity and it.leverage == 0:
            raise BrokerError("the broker gave a position a leverage of 0")
    return holdings


async def _checked_rules(broker: Broker, tickers: Collection[str]) -> dict[str, AssetRules]:
    rules = await broker.rules(tickers)
    for it in rules.values():
        steps = [*it.steps.values(), *(tick for _, tick in it.ticks), *_given(it.short_step)]
        _check_amounts([*steps, it.min_quantity, it.min_buy_notional, it.min_sell_notional])
        _check_amounts(_given(it.max_quantity, it.max_market_quantity, it.max_notional, it.unreported_fee_pct))
        _check_amounts(_given(it.max_leverage, it.maintenance_margin_pct, it.short_maintenance_margin_pct))
        if not it.steps or not all(steps):
            raise BrokerError("the broker gave a market no step, or a step of 0")
    return rules


async def _checked_payments(broker: Financing, since: datetime, now: datetime) -> list[Payment]:
    payments = list(await broker.payments(since))
    if len(payments) > _MOST_PAYMENTS:
        raise BrokerError(f"the broker listed more than {_MOST_PAYMENTS} payments")
    by_id: dict[str, Payment] = {}
    for it in payments:
        if not isinstance(it, Payment) or (type(it.id), type(it.ticker), type(it.time)) != (str, str, datetime):
            raise BrokerError("the executor's payments hold something other than payments")
        if it.type not in get_args(PaymentType):
            raise BrokerError("the executor gave a payment an unknown type")
        _check_amounts([it.amount], signed=True)
        if it.time.utcoffset() is None or it.time > now + _FURTHEST_AHEAD:
            raise BrokerError("the broker gave a payment a time with no zone, or one in the future")
        if not it.id or not all(len(text) <= _LONGEST_NAME and text.isprintable() for text in (it.id, it.ticker)):
            raise BrokerError("the broker gave a payment no usable id or ticker")
        if by_id.setdefault(it.id, it) != it:
            raise BrokerError("the broker gave two payments the same id")
    return payments


async def _checked_actions(listing: Awaitable[list[CorporateAction]]) -> list[CorporateAction]:
    actions = list(await listing)
    if len(actions) > _MOST_PAYMENTS:
        raise BrokerError(f"the broker listed more than {_MOST_PAYMENTS} corporate actions")
    for it in actions:
        if not (isinstance(it, CorporateAction) and it.ticker and it.effective and it.effective.tzinfo):
            raise BrokerError("the broker gave a corporate action no ticker, or no time with a zone")
        names = it.id, it.ticker, it.new_ticker or "", it.note or ""
        if not it.id or "~" in it.id or not all(len(text) <= _LONGEST_NAME and text.isprintable() for text in names):
            raise BrokerError("the broker gave a corporate action no usable id, ticker or note")
        _check_amounts(_given(it.per_share))
    return actions


async def _checked_history(broker: OrderHistory, since: datetime) -> list[PastOrder]:
    """Fetch and validate past orders. They go into the journal, and an older plugin's `history` may differ."""
    orders = list(await broker.history(since))
    for it in orders:
        is_past_order = isinstance(it, PastOrder) and it.side in ("buy", "sell")
        if not is_past_order or (type(it.id), type(it.ticker), type(it.is_open)) != (str, str, bool):
            raise BrokerError("the executor's history holds something other than past orders")
        _check_amounts([it.quantity, it.filled_quantity])
    return orders


def _checked_report(report: Report) -> Report:
    if not isinstance(report, Report) or report.status not in _BROKER_STATUSES:
        raise BrokerError("the executor's report has no status that a broker can give")
    _check_amounts([report.filled_quantity, report.filled_value, report.fees, report.fee_quantity])
    if bool(report.filled_quantity) != bool(report.filled_value) or (
        report.status == "filled" and not report.filled_quantity
    ):
        raise BrokerError("the broker reported a fill without its quantity or its price")
    return replace(report, reason=_shown(report.reason)) if report.reason else report


def _shown(text: object) -> str:
    return shortened(printable(str(text)), 240)


def _given(*amounts: Decimal | None) -> list[Decimal]:
    return [it for it in amounts if it is not None]


def _check_amounts(amounts: Iterable[Decimal], *, signed: bool = False) -> None:
    for amount in amounts:
        if (
            type(amount) is not Decimal
            or not amount.is_finite()
            or amount.copy_abs() > _LARGEST
            or (amount < 0 and not signed)
        ):
            raise BrokerError("the broker gave an amount that is not a usable decimal")
