"""Refreshes the broker's steps and minimums for each ticker. After a failure, the last known ones apply."""

from datetime import datetime, timedelta

import structlog

from executors.protocol import BrokerError
from gateway.core.reconcile import learn_rules
from gateway.runtime.broker_connection import BrokerConnection

log = structlog.get_logger()

_EVERY = timedelta(hours=1)
_FIRST_RETRY = timedelta(seconds=1)
_LONGEST_RETRY = timedelta(minutes=1)


class BrokerRules:
    def __init__(self, connection: BrokerConnection) -> None:
        self.has_asked = False
        self._connection = connection
        self._ran_at = self._due = connection.engine.clock()
        self._retry = _FIRST_RETRY
        self._asked_for: set[str] = set()

    def is_due(self, now: datetime) -> bool:
        return not self._ran_at <= now < self._due or not self._asked_for.issuperset(self._connection.tickers)

    async def run(self) -> None:
        connection, tickers = self._connection, self._connection.tickers
        try:
            rules = await connection.rules(tickers)
        except BrokerError:
            wait, self._retry = self._retry, min(self._retry * 2, _LONGEST_RETRY)
        else:
            await connection.engine.run(lambda tx: learn_rules(tx, connection.name, rules), urgent=True)
            wait, self._retry = _EVERY, _FIRST_RETRY
            if missing := [ticker for ticker in tickers if ticker not in rules]:
                log.warning("broker_lacks_tickers", account=connection.name, tickers=missing)
        self._ran_at = connection.engine.clock()
        self.has_asked, self._asked_for, self._due = True, set(tickers), self._ran_at + wait
