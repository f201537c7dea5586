"""Asks the broker what it holds, and tells real drift from a fill that has not been booked yet."""

from datetime import datetime, timedelta

from contracts.amounts import ZERO
from contracts.brokers import Holdings
from executors.protocol import BrokerError
from gateway.core.reconcile import differences, is_owed_to_doubt, reconcile
from gateway.runtime.broker_connection import BrokerConnection
from gateway.runtime.recovery import Recovery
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
        self._ran_at = self._due = connection.engine.clock()
        self._unconfirmed: Holdings | None = None
        self._rechecks = 0
        self._explaining_orders: set[str] = set()
        """The unknown orders to which the last difference was put down."""

    @property
    def is_settled(self) -> bool:
        """Whether orders may be sent: the first comparison is done, and no difference awaits a recheck."""
        return self.has_run and (self._unconfirmed is None or self._keeps_changing)

    def allows_exit(self, ticker: str) -> bool:
        """Whether a protective sell of `ticker` may go: it waits only if the broker may lack its shares."""
        if self.is_settled or self._unconfirmed is None:
            return self.is_settled
        books, held = self._connection.account.portfolio, self._unconfirmed.positions.get(ticker)
        return held is not None and held.quantity >= books.reserved.get(ticker, ZERO)

    @property
    def _keeps_changing(self) -> bool:
        """Whether the holdings kept changing at each recheck. Such an account trades on, and is still checked."""
        return self._unconfirmed is not None and self._rechecks >= _MOST_RECHECKS

    def is_due(self, now: datetime) -> bool:
        """Whether it is time to compare, or an unknown order that explained a difference has been resolved."""
        # A clock that is set back must not put off the look that sending waits for.
        return not self._ran_at <= now < self._due or not self._explaining_orders <= self._in_doubt()

    def _in_doubt(self) -> set[str]:
        return {id for id, tracked in self._connection.account.orders.items() if tracked.is_in_doubt}

    async def run(self) -> None:
        connection, self._explaining_orders = self._connection, set()
        try:
            is_done = await self._compare()
        except BrokerError:
            is_done, self.has_failed = False, True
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
        before = connection.account.portfolio
        holdings, broker = await connection.holdings(), connection.account.broker
        found = differences(connection.engine.ledger, connection.name, holdings) if broker.opened else ()
        if found:
            # A protective sell can fill during the call, whose answer may then be older than the books.
            has_moved = connection.account.portfolio.positions != before.positions
            await self._look_up(self._related(found), holdings)
            if not broker.drift and is_owed_to_doubt(connection.account, found):
                self._explaining_orders = self._in_doubt()
                return True
            is_known = broker.drift and (broker.drift.holdings, broker.drift.differences) == (holdings, found)
            is_stable = holdings == self._unconfirmed and found == differences(
                connection.engine.ledger, connection.name, holdings
            )
            if has_moved or not (is_known or is_stable) or connection.account.broker.drift is not broker.drift:
                self._unconfirmed = holdings
                return False
        if found or broker.drift or broker.restored or not broker.opened:
            await connection.engine.run(lambda tx: reconcile(tx, connection.name, holdings, found), urgent=True)
        return True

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
