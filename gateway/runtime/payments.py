"""Asks the broker for its payments, and says when a difference may be one that it has yet to list."""

from datetime import datetime, timedelta
from decimal import Decimal

from executors.protocol import BrokerError
from gateway.core.payments import book_payments, count_until_now, uncounted
from gateway.runtime.broker_connection import BrokerConnection
from portfolio.broker_state import Difference

_FURTHEST_BACK = timedelta(days=30)
# The broker's clock is not the gateway's, and it may list a payment late.
_OVERLAP = timedelta(hours=3)
_LONGEST_LAG = timedelta(minutes=2)
_LARGEST_RATE = Decimal("0.01")


class Payments:
    def __init__(self, connection: BrokerConnection) -> None:
        self._connection = connection
        self._listed_at: datetime | None = None
        self._awaited_since: datetime | None = None

    async def run(self) -> bool:
        """Book the new ones, and say whether there were any. A failure holds up no comparison, and so no exit."""
        connection, now = self._connection, self._connection.engine.clock()
        if not connection.lists_payments:
            return False
        if connection.account.broker.opened and connection.account.broker.counted_until is None:
            await connection.engine.run(lambda tx: count_until_now(tx, connection.name), urgent=True)
        since = max(connection.account.broker.counted_until or now - _OVERLAP, now - _FURTHEST_BACK)
        try:
            listed = await connection.payments(
                max(since, min(self._listed_at, now) - _OVERLAP) if self._listed_at else since
            )
            has_margin = connection.account.portfolio.accounting.carries_shorts
            new = uncounted(connection.account.broker, (it for it in listed if has_margin or it.type != "financing"))
            cash = (await connection.holdings()).cash if any(it.type == "transfer" for it in new) else None
        except BrokerError:
            return False
        if new:
            await connection.engine.run(lambda tx: book_payments(tx, connection.name, new, cash), urgent=True)
            self._awaited_since = None
        self._listed_at = now
        return bool(new)

    def may_explain(self, found: tuple[Difference, ...]) -> bool:
        """Whether a comparison found only what one payment could come to, and not for long. Call it with each."""
        account, now = self._connection.account, self._connection.engine.clock()
        if not found or not self._connection.lists_payments:
            self._awaited_since = None
            return False
        most = sum(abs(it.cost) for it in account.portfolio.positions.values()) * _LARGEST_RATE
        # On a cash account a shortfall must stop buys at once, and only a dividend comes near such a sum.
        least = -most if account.portfolio.accounting.carries_shorts else 0
        if any(it.kind != "cash" or not least <= it.broker - it.books <= most for it in found):
            return False
        self._awaited_since = self._awaited_since or now
        return abs(now - self._awaited_since) < _LONGEST_LAG
