"""Has the balance read soon after a fill whose fee the broker does not report, and keeps closes back until then."""

from datetime import datetime, timedelta
from decimal import Decimal

from contracts.orders import Order
from gateway.core.fill_fees import Unbilled, unbilled
from gateway.runtime.broker_connection import BrokerConnection
from portfolio.account import Account

# A stream of fills must not use up the broker's rate limit.
_BETWEEN_LOOKS = timedelta(seconds=3)
# After this a protective close goes as it was sized, and the broker may refuse it.
_LONGEST_WAIT = timedelta(seconds=3)


class FillFees:
    def __init__(self, connection: BrokerConnection) -> None:
        self._connection = connection
        self._cached: tuple[Account, list[Unbilled]] | None = None
        self._seen: dict[str, Decimal] = {}
        """By order: what it had filled when the last look began."""
        self._looked_at: datetime | None = None

    @property
    def unbilled(self) -> list[Unbilled]:
        if not self._cached or self._cached[0] is not self._connection.account:
            self._cached = (account := self._connection.account), unbilled(account)
        return self._cached[1]

    def want_look(self, now: datetime) -> bool:
        if not (unseen := self._unseen()):
            return False
        if self._looked_at is None or abs(now - self._looked_at) >= _BETWEEN_LOOKS:
            return True
        closes = (it for it in self._connection.account.orders.values() if it.status == "new" and not it.order.opens)
        return not {it.order.ticker for it in closes}.isdisjoint(it.asset for it in unseen)

    def note_look(self, covered: list[Unbilled]) -> None:
        """`covered` is what was unbilled when the look began."""
        self._seen = {it.tracked.order.id: it.tracked.filled_quantity for it in covered}
        if covered:
            self._looked_at = self._connection.engine.clock()

    def hold_back(self, close: Order) -> bool:
        now = self._connection.engine.clock()
        return any(it.asset == close.ticker and abs(now - it.time) < _LONGEST_WAIT for it in self._unseen())

    def _unseen(self) -> list[Unbilled]:
        return [it for it in self.unbilled if self._seen.get(it.tracked.order.id) != it.tracked.filled_quantity]
