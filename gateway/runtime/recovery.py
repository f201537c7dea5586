"""After a restore, asks the broker for the orders that the backup never saw."""

from datetime import timedelta

import structlog

from contracts.brokers import PastOrder
from executors.protocol import BrokerError
from gateway.core.records import seq_of
from gateway.core.restore import note_missed
from gateway.runtime.broker_connection import Line

log = structlog.get_logger()

# The broker's clock is not the gateway's.
_MARGIN = timedelta(hours=1)
_MOST_TRIES = 4


class Recovery:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._tries = 0

    async def run(self) -> None:
        """Raises `BrokerError` while it is worth asking again."""
        line, broker = self._line, self._line.account.broker
        if not broker.restored or broker.restore is None or broker.restore.history != "unread":
            return
        try:
            listed = await line.history(broker.restore.since - _MARGIN)
        except BrokerError:
            # Only a broker that answers other calls has really refused this one.
            await line.holdings()
            self._tries += 1
            if self._tries < _MOST_TRIES:
                raise
            listed = None
        missed = None if listed is None else [it for it in listed if await self._is_missed(it)]
        await line.engine.run(lambda draft: note_missed(draft, line.name, missed), urgent=True)
        log.warning("restore_missed_orders", account=line.name, orders=None if missed is None else len(missed))

    async def _is_missed(self, order: PastOrder) -> bool:
        return bool(seq_of(order.id)) and await self._line.engine.store.order(order.id) is None
