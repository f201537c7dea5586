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

_SECOND_LOOK = timedelta(seconds=1)
_MOST_LOOKS = 4
_MOST_ENDED_ORDERS_CHECKED = 20


class Reconciler:
    def __init__(self, connection: BrokerConnection) -> None:
        self.has_run = self.has_failed = False
        self._connection = connection
        self._recovery = Recovery(connection)
        self._ran_at = self._due = connection.engine.clock()
        self._suspect: Holdings | None = None
        self._looks = 0
        self._excuses: set[str] = set()
        """The unknown orders to which the last difference was put down."""

    @property
    def is_settled(self) -> bool:
        """Nothing is sent before the first comparison, or while a difference is being looked into."""
        return self.has_run and (self._suspect is None or self._is_restless)

    def vouches_for(self, ticker: str) -> bool:
        """Whether a protective sell may go: only a difference that puts its own shares in doubt keeps it waiting."""
        if self.is_settled or self._suspect is None:
            return self.is_settled
        books, held = self._connection.account.portfolio, self._suspect.positions.get(ticker)
        return held is not None and held.quantity >= books.reserved.get(ticker, ZERO)

    @property
    def _is_restless(self) -> bool:
        """A busy account may never hold still. It is not kept from trading for that, and is still watched."""
        return self._suspect is not None and self._looks >= _MOST_LOOKS

    def is_due(self, now: datetime) -> bool:
        """Once such an order is settled, the difference is looked at again before anything more is sent."""
        # A clock that is set back must not put off the look that sending waits for.
        return not self._ran_at <= now < self._due or not self._excuses <= self._in_doubt()

    def _in_doubt(self) -> set[str]:
        return {id for id, tracked in self._connection.account.orders.items() if tracked.is_in_doubt}

    async def run(self) -> None:
        connection, self._excuses = self._connection, set()
        try:
            is_done = await self._compare()
        except BrokerError:
            is_done, self.has_failed = False, True
        self._looks = 0 if is_done else self._looks + 1
        self._suspect = None if is_done else self._suspect
        self.has_run |= is_done or self._is_restless
        period = connection.engine.ledger.settings(connection.name).reconcile_every
        self._ran_at = connection.engine.clock()
        self._due = self._ran_at + (period if is_done else min(period, _SECOND_LOOK * max(1, self._looks)))

    async def _compare(self) -> bool:
        """Drift is real when the broker says the same twice, with every order that could explain it booked between."""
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
                self._excuses = self._in_doubt()
                return True
            is_known = broker.drift and (broker.drift.holdings, broker.drift.differences) == (holdings, found)
            is_stable = holdings == self._suspect and found == differences(
                connection.engine.ledger, connection.name, holdings
            )
            if has_moved or not (is_known or is_stable) or connection.account.broker.drift is not broker.drift:
                self._suspect = holdings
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
