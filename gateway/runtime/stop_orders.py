"""Says when an account's stop orders need changing, and paces their sends and lookups."""

from collections import deque
from datetime import datetime, timedelta
from operator import is_not

from gateway.core.stop_orders import changes_due, sync_stop_orders
from gateway.runtime.broker_connection import BrokerConnection
from gateway.runtime.order_tracker import OrderTracker
from portfolio.orders import TrackedOrder

_MINUTE = timedelta(minutes=1)
# Many exits at once must leave room in the broker's rate limit for the bots' own orders.
_MOST_SENDS_A_MINUTE = 40
# They rest for months, so polling them like other orders would use up that limit. A comparison finds a fill too.
_BETWEEN_IDLE_LOOKUPS = timedelta(seconds=10)


class StopOrders:
    def __init__(self, connection: BrokerConnection, tracker: OrderTracker) -> None:
        self._connection, self._tracker = connection, tracker
        self._looked_up_at = connection.engine.clock()
        self._sent_at: deque[datetime] = deque(maxlen=_MOST_SENDS_A_MINUTE)
        self._looked_at: tuple[object, ...] = ()
        self._second: datetime | None = None
        """What the last look saw, and when."""

    def is_due(self, now: datetime) -> bool:
        ledger, second = self._connection.engine.ledger, now.replace(microsecond=0)
        # A commit replaces each of these that it changes, so other accounts' commits call for no look.
        state = self._connection.account, ledger.policy, ledger.controls, ledger.corporate_actions
        is_new = second != self._second or any(map(is_not, state, self._looked_at))
        self._looked_at, self._second = state, second
        return is_new and bool(changes_due(ledger, self._connection.name, now))

    async def sync(self) -> None:
        await self._connection.engine.run(lambda tx: sync_stop_orders(tx, self._connection.name), urgent=True)

    def may_send(self, now: datetime) -> bool:
        return len(self._sent_at) < _MOST_SENDS_A_MINUTE or abs(now - self._sent_at[0]) >= _MINUTE

    def count_send(self, now: datetime) -> None:
        self._sent_at.append(now)

    def is_idle(self, tracked: TrackedOrder) -> bool:
        """Whether it is a stop order that rests, with no reason to think that it is about to end."""
        if not tracked.holds("stop_loss") or tracked.filled_quantity:
            return False
        armed = self._connection.account.exits.get(tracked.exit_id or "")
        return bool(armed and armed.stop_order and armed.stop_order.reached_at is None)

    def due_for_lookup(self, now: datetime) -> list[TrackedOrder]:
        is_due = abs(now - self._looked_up_at) >= _BETWEEN_IDLE_LOOKUPS
        return list(filter(self.is_idle, self._connection.account.orders.of("stop"))) if is_due else []

    async def look_up(self, idle: list[TrackedOrder], now: datetime) -> None:
        """All in one call where the broker can, and then one of the rest, in turn."""
        self._looked_up_at, tracker = now, self._tracker
        found = await tracker.look_up_many(idle)
        if rest := [it for it in idle if it.order.id not in found]:
            await tracker.look_up(max(rest, key=lambda it: tracker.lookups.overdue_by(it.order.id, now)))
