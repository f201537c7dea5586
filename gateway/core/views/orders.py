"""An order on its own, outside the decision that placed it."""

from msgspec.structs import asdict

from contracts.views import OrderRecord
from portfolio.orders import TrackedOrder


def order_record(tracked: TrackedOrder) -> OrderRecord:
    return OrderRecord(
        **asdict(tracked.view()),
        account=tracked.account,
        decision_id=tracked.decision_id,
        placed_at=tracked.placed_at,
        fills=tracked.fills,
    )
