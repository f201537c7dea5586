"""After a restore, asks the broker for the orders that the backup never saw."""

from datetime import timedelta

import structlog

from contracts.brokers import PastOrder
from executors.protocol import BrokerError
from gateway.core.records import seq_of
from gateway.core.restore import note_missed
from gateway.runtime.broker_connection import BrokerConnection

log = structlog.get_logger()

# The broker's clock is not the gateway's.
_MARGIN = timedelta(hours=1)
_MOST_TRIES = 4


class Recovery:
    def __init__(self, connection: BrokerConnection) -> None:
        self._connection = connection
        self._tries = 0

    async def run(self) -> None:
        """Record the orders that the backup missed. Raises `BrokerError` while a retry is worthwhile."""
        connection, broker = self._connection, self._connection.account.broker
        if not broker.restored or broker.restore is None or broker.restore.history != "unread":
            return
        try:
            listed = await connection.history(broker.restore.since - _MARGIN)
        except BrokerError:
            # Only a broker that answers other calls has really refused this one.
            await connection.holdings()
            self._tries += 1
            if self._tries < _MOST_TRIES:
                raise
            listed = None
        missed = None if listed is None else [it for it in listed if await self._is_missed(it)]
        await connection.engine.run(lambda tx: note_missed(tx, connection.name, missed), urgent=True)
        log.warning("restore_missed_orders", account=connection.name, orders=None if missed is None else len(missed))

    async def _is_missed(self, order: PastOrder) -> bool:
        return bool(seq_of(order.id)) and await self._connection.engine.store.order(order.id) is None
