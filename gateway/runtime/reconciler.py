"""Asks the broker what it holds, and tells real drift from a fill that has not been booked yet."""

from contextlib import suppress
from datetime import datetime, timedelta

from msgspec.structs import replace

from contracts.amounts import ZERO
from contracts.brokers import Holdings
from contracts.orders import Order
from executors.protocol import BrokerError
from gateway.core.fill_fees import CASH, book_fees, fees_shown
from gateway.core.income import settle_by_cash
from gateway.core.liquidation_prices import are_news, learn_prices, reported_prices
from gateway.core.reconcile import differences, ended_lost_orders, is_owed_to_doubt, reconcile, steadied
from gateway.core.transaction import Transaction
from gateway.runtime.announcements import Announcements
from gateway.runtime.broker_connection import BrokerConnection
from gateway.runtime.fill_fees import FillFees
from gateway.runtime.payments import Payments
from gateway.runtime.recovery import Recovery
from gateway.runtime.split_lag import SplitLag
from portfolio import Portfolio
from portfolio.broker_state import Difference
from portfolio.orders import TrackedOrder

_RECHECK_AFTER = timedelta(seconds=1)
_MOST_RECHECKS = 4
_MOST_ENDED_ORDERS_CHECKED = 20


class Reconciler:
    def __init__(self, connection: BrokerConnection) -> None:
        self.has_run = self.has_failed = False
        self._connection = connection
        self._recovery = Recovery(connection)
        self._payments = Payments(connection)
        self._fees = FillFees(connection)
        self._splits = SplitLag(connection)
        self._ran_at = self._due = connection.engine.clock()
        self._unconfirmed: Holdings | None = None
        self._suspected: tuple[Difference, ...] = ()
        """How `_unconfirmed` differed from the books, once the orders that could explain it were booked."""
        self._rechecks = 0
        self._explaining_orders: set[str] = set()
        """The unknown orders to which the last difference was put down."""

    @property
    def is_settled(self) -> bool:
        """Whether orders may be sent: the first comparison is done, and no difference awaits a recheck."""
        return self.has_run and (self._unconfirmed is None or self._keeps_changing)

    def allows_exit(self, close: Order) -> bool:
        """Whether a protective close may go: it waits only if the broker may lack its position."""
        if self._fees.hold_back(close) or self._splits.hold_back(close):
            return False
        if self.is_settled or self._unconfirmed is None:
            return self.is_settled and not self._may_open(close)
        books, held = self._connection.account.portfolio, self._unconfirmed.positions.get(close.ticker)
        there = ZERO if held is None else -held.quantity if close.short else held.quantity
        return held is not None and there >= books.reserved.get(close.ticker, ZERO)

    def holds_back(self, order: Order) -> bool:
        """Whether an order must wait, though others may be sent."""
        return self._splits.hold_back(order) or self._may_open(order)

    def _may_open(self, order: Order) -> bool:
        """Whether a close could open a position, since the last look missed some of the one that it is for."""
        books = self._connection.account.portfolio
        if order.opens or self._unconfirmed is None or not books.accounting.carries_shorts:
            return False
        gaps = (it.books - it.broker for it in self._suspected if (it.kind, it.name) == ("position", order.ticker))
        return any(
            (-gap if order.short else gap) > max(ZERO, books.free_quantity(order.ticker, order.short)) for gap in gaps
        )

    @property
    def _keeps_changing(self) -> bool:
        """Whether the holdings kept changing at each recheck. Such an account trades on, and is still checked."""
        return self._unconfirmed is not None and self._rechecks >= _MOST_RECHECKS

    def is_due(self, now: datetime) -> bool:
        """Whether it is time to compare, or a fill, a split or the end of a doubt calls for it."""
        if self._fees.want_look(now) or self._splits.want_look():
            return True
        # A clock that is set back must not put off the look that sending waits for.
        return not self._ran_at <= now < self._due or not self._explaining_orders <= self._in_doubt()

    def _in_doubt(self) -> set[str]:
        return {id for id, tracked in self._connection.account.orders.items() if tracked.is_in_doubt}

    async def run(self) -> None:
        connection, self._explaining_orders = self._connection, set()
        unbilled = self._fees.unbilled
        self._splits.begin_look()
        try:
            is_done = await self._compare()
        except BrokerError:
            is_done, self.has_failed = False, True
        self._fees.note_look(unbilled)
        self._rechecks = 0 if is_done else self._rechecks + 1
        self._unconfirmed = None if is_done else self._unconfirmed
        self.has_run |= is_done or self._keeps_changing
        period = connection.engine.ledger.settings(connection.name).reconcile_every
        self._ran_at = connection.engine.clock()
        self._due = self._ran_at + (period if is_done else min(period, _RECHECK_AFTER * max(1, self._rechecks)))

    async def _compare(self) -> bool:
        """Compare the books with the broker's holdings. False when a difference needs a recheck.

        Drift is real when the broker says the same twice, with every order that could explain it booked in between.
        """
        connection = self._connection
        await self._recovery.run()
        # Exits wait for the first look after a start, so it leaves payments to the next.
        if self.has_run or self._unconfirmed or not connection.account.broker.opened:
            await self._payments.run()
        before = connection.account.portfolio
        reported = await self._splits.squared(await connection.holdings())
        if not connection.account.broker.opened and await self._payments.run():
            return False  # There is no telling whether the balance includes it.
        await self._learn_liquidation_prices(before, reported)
        await self._book_fees(before, reported)
        await self._cancel_adopted(reported)
        ledger, broker = connection.engine.ledger, connection.account.broker
        earlier = self._unconfirmed or (broker.drift.holdings if broker.drift else None)
        holdings = steadied(ledger, connection.name, reported, earlier)
        found = differences(ledger, connection.name, holdings) if broker.opened else ()
        may_be_payment = self._payments.may_explain(found)
        if found:
            # A protective sell can fill during the call, or a transfer be posted. The answer may be older than that.
            books = connection.account.portfolio
            has_moved = (books.cash, books.positions) != (before.cash, before.positions)
            await self._look_up(self._related(found), holdings)
            if not broker.drift and is_owed_to_doubt(connection.account, found):
                self._explaining_orders = self._in_doubt()
                return True
            if may_be_payment and not (broker.drift or broker.restored):
                return True
            last, self._suspected = self._suspected, differences(connection.engine.ledger, connection.name, holdings)
            is_known = broker.drift and (broker.drift.holdings, broker.drift.differences) == (holdings, found)
            is_stable = found == self._suspected and self._is_said_again(holdings, found == last)
            if not is_known and holdings != self._unconfirmed:
                await self._ask_for_actions()
            if has_moved or not (is_known or is_stable) or connection.account.broker.drift is not broker.drift:
                self._unconfirmed = holdings
                return False
            if await self._settle_dividends(holdings):
                return False
        if found or broker.drift or broker.restored or not broker.opened or ended_lost_orders(broker, holdings):
            await connection.engine.run(lambda tx: reconcile(tx, connection.name, holdings, found), urgent=True)
        return True

    def _is_said_again(self, holdings: Holdings, differs_alike: bool) -> bool:
        """Orders that come and go on both sides, as stop orders do, must not hide a difference that lasts."""
        earlier = self._unconfirmed
        if earlier and differs_alike:
            earlier = replace(earlier, open_orders=holdings.open_orders)
        return holdings == earlier

    async def _ask_for_actions(self) -> None:
        """A position that differs may have been split or merged, and the broker may say so by now."""
        if differing := [it.name for it in self._suspected if it.kind == "position"]:
            await Announcements(self._connection).check({*differing, *self._connection.account.portfolio.positions})

    async def _settle_dividends(self, holdings: Holdings) -> bool:
        """Where a broker lists no payments, only its cash shows that a dividend which was due has been paid."""
        connection, books = self._connection, self._connection.account.portfolio
        if connection.lists_payments or not connection.account.dividends_due:
            return False

        def settle(tx: Transaction) -> bool:
            is_current = tx.ledger.accounts[connection.name].portfolio.cash == books.cash
            return is_current and settle_by_cash(tx, connection.name, holdings.cash - books.cash - books.margin)

        return await connection.engine.run(settle, urgent=True)

    async def _book_fees(self, before: Portfolio, holdings: Holdings) -> None:
        """Take a shortfall for a fee only once no fill that the books lack can be part of it."""
        connection, name = self._connection, self._connection.name
        if connection.account.broker.restored or not fees_shown(connection.engine.ledger, name, holdings):
            return
        if any(it.asset == CASH for it in self._fees.unbilled):
            await self._payments.run()
        await self._look_up([it for it in connection.account.orders.values() if it.sent_at], holdings)
        books, reports = connection.account.portfolio, fees_shown(connection.engine.ledger, name, holdings)
        if (books.cash, books.positions) == (before.cash, before.positions):
            await connection.engine.run(lambda tx: book_fees(tx, name, holdings, reports), urgent=True)

    async def _cancel_adopted(self, holdings: Holdings) -> None:
        """An order that was resolved, turned up, and was open at an adoption is no difference. It must still go."""
        account = self._connection.account
        adopted = map(account.closed.get, sorted(account.broker.foreign_orders & holdings.open_orders))
        with suppress(BrokerError):
            await self._look_up([it for it in adopted if it], holdings)

    async def _learn_liquidation_prices(self, before: Portfolio, reported: Holdings) -> None:
        """Pair them with the positions from `before` the call, so a fill during it makes them stale, not wrong."""
        connection, prices = self._connection, reported_prices(before.positions, reported)
        if are_news(connection.account.broker, prices):
            await connection.engine.run(lambda tx: learn_prices(tx, connection.name, prices), urgent=True)

    async def _look_up(self, related: list[TrackedOrder], holdings: Holdings) -> None:
        connection = self._connection
        for tracked in related:
            # An operator ended it, and it turned up after all.
            if (
                not tracked.is_working
                and tracked.order.id in holdings.open_orders
                and not connection.account.broker.restored
            ):
                await connection.cancel(tracked.as_sent)
        orders = [tracked.as_sent for tracked in related]
        found = await connection.refresh_many(orders)
        for order in orders:
            if order.id not in found:
                await connection.refresh(order)

    def _related(self, found: tuple[Difference, ...]) -> list[TrackedOrder]:
        account, names = self._connection.account, {difference.name for difference in found}

        def explains(tracked: TrackedOrder) -> bool:
            return tracked.sent_at is not None and (tracked.order.id in names or tracked.order.ticker in names)

        ended = [it for it in reversed(account.closed.values()) if explains(it) or (len(found) == 1 and it.sent_at)]
        return [*filter(explains, account.orders.values()), *ended[:_MOST_ENDED_ORDERS_CHECKED]]
