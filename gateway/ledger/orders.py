"""An order's life after admission."""

from datetime import datetime
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from contracts.amounts import ZERO, exactly, trimmed
from contracts.orders import TRANSITIONS, WORKING, Execution, Fill, Order, OrderFlag, OrderStatus, OrderView, Report

_MOST_FILLS_LISTED = 100


class TrackedOrder(Struct, frozen=True, omit_defaults=True):
    order: Order
    account: str
    decision_id: str
    placed_at: datetime
    bot: str | None = None
    status: OrderStatus = "new"
    filled_quantity: Decimal = ZERO
    filled_value: Decimal = ZERO
    fees: Decimal = ZERO
    fills: tuple[Execution, ...] = ()
    """The latest ones. The journal has them all."""
    reason: str | None = None
    fee_quantity: Decimal = ZERO
    sent_at: datetime | None = None
    cancel_reason: str | None = None
    """Set once the broker is to be asked for a cancel."""
    exit_id: str | None = None
    """The protective exit that it sells for."""
    is_late: bool = False
    """Whether a fill arrived after it had ended."""

    @property
    def is_in_doubt(self) -> bool:
        return self.status in ("sent", "unknown")

    @exactly
    def flags(self) -> tuple[OrderFlag, ...]:
        order = self.order
        raised: dict[OrderFlag, bool] = {
            "overfill": self.filled_quantity > order.quantity,
            "over_reservation": order.side == "buy" and self.filled_value + self.fees > order.reserved_cash,
            "late_fill": self.is_late,
        }
        return tuple(flag for flag, is_raised in raised.items() if is_raised)

    @exactly
    def is_news(self, report: Report) -> bool:
        return report.status in TRANSITIONS[self.status] or self._added_by(report) is not None

    @property
    def is_working(self) -> bool:
        return self.status in WORKING

    def is_overdue(self, now: datetime) -> bool:
        return self.order.expires_at is not None and now >= self.order.expires_at

    def after(self, report: Report, time: datetime) -> tuple["TrackedOrder", Fill | None]:
        """The order once `report` is known, and what the report adds. Old news returns the order itself."""
        tracked, fill = self, self._added_by(report)
        if fill is not None:
            tracked = replace(
                tracked,
                filled_quantity=self.filled_quantity + fill.quantity,
                filled_value=self.filled_value + fill.value,
                fees=self.fees + fill.fee,
                fee_quantity=self.fee_quantity + fill.fee_quantity,
                is_late=self.is_late or (bool(fill.quantity) and not self.is_working),
                fills=(*self.fills[1 - _MOST_FILLS_LISTED :], Execution(time, fill.quantity, fill.value, fill.fee)),
            )
        if report.status in TRANSITIONS[self.status]:
            reason = report.reason or (self.cancel_reason if report.status == "cancelled" else None)
            sent_at = time if report.status == "sent" else self.sent_at
            tracked = replace(tracked, status=report.status, reason=reason, sent_at=sent_at)
        return tracked, fill

    @exactly
    def view(self) -> OrderView:
        view = replace(
            view_of(self.order),
            status=self.status,
            reason=self.reason,
            cancel_requested=self.cancel_reason is not None and self.is_working,
            flags=self.flags() if self.sent_at else (),
        )
        if not self.filled_quantity:
            return view
        fill_price = trimmed(self.filled_value / self.filled_quantity)
        return replace(view, filled_quantity=self.filled_quantity, fill_price=fill_price, fees=self.fees)

    def _added_by(self, report: Report) -> Fill | None:
        quantity = max(ZERO, report.filled_quantity - self.filled_quantity)
        value = report.filled_value - self.filled_value if quantity else ZERO
        fee, fee_quantity = max(ZERO, report.fees - self.fees), max(ZERO, report.fee_quantity - self.fee_quantity)
        if not (quantity or fee or fee_quantity):
            return None
        return Fill(self.order.id, self.order.ticker, self.order.side, quantity, value, fee, fee_quantity)


def view_of(order: Order) -> OrderView:
    """An order that was never placed."""
    return OrderView(
        order.id,
        order.ticker,
        order.side,
        order.quantity,
        order.price,
        "dry_run",
        order.time_in_force,
        ZERO,
        order.limit_price,
        expires_at=order.expires_at,
        funded_by=order.funded_by,
    )
