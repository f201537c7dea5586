"""After a restore, asks the broker for the orders that the backup never saw."""

from datetime import datetime, timedelta

import structlog

from contracts.brokers import PastOrder
from contracts.id_tags import exit_tag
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
        broker = self._connection.account.broker
        if not broker.restored or broker.restore is None:
            return
        if broker.restore.history == "unread":
            await self._read_history(broker.restore.since)
        await self._look_up_entries()

    async def _look_up_entries(self) -> None:
        """An ended order whose exit sold unseen has filled. Booked after the resume, it would arm that exit again."""
        account = self._connection.account
        if (restore := account.broker.restore) and restore.uncounted:
            for tracked in [it for id, it in account.closed.items() if it.unfilled and exit_tag(id) in restore.by_tag]:
                await self._connection.refresh(tracked.as_sent)

    async def _read_history(self, since: datetime) -> None:
        connection = self._connection
        try:
            listed = await connection.history(since - _MARGIN)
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
