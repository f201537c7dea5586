"""Says when an account's stop orders need changing, and paces their sends."""

from collections import deque
from datetime import datetime, timedelta

from gateway.core.stop_orders import changes_due, sync_stop_orders
from gateway.runtime.broker_connection import BrokerConnection

_MINUTE = timedelta(minutes=1)
# Many exits at once must leave room in the broker's rate limit for the bots' own orders.
_MOST_SENDS_A_MINUTE = 40


class StopOrders:
    def __init__(self, connection: BrokerConnection) -> None:
        self._connection = connection
        self._sent_at: deque[datetime] = deque(maxlen=_MOST_SENDS_A_MINUTE)
        self._looked_at: tuple[int, datetime] | None = None
        """The journal entry and the second of the last look."""

    def is_due(self, now: datetime) -> bool:
        ledger = self._connection.engine.ledger
        moment = ledger.seq, now.replace(microsecond=0)
        is_new, self._looked_at = moment != self._looked_at, moment
        return is_new and bool(changes_due(ledger, self._connection.name, now))

    async def sync(self) -> None:
        await self._connection.engine.run(lambda tx: sync_stop_orders(tx, self._connection.name), urgent=True)

    def may_send(self, now: datetime) -> bool:
        return len(self._sent_at) < _MOST_SENDS_A_MINUTE or abs(now - self._sent_at[0]) >= _MINUTE

    def count_send(self, now: datetime) -> None:
        self._sent_at.append(now)
