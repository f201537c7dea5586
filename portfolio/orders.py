"""An order after admission: its status and its fills."""

from datetime import datetime
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from contracts.amounts import ZERO, trimmed
from contracts.exits import StopOrder, Trigger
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
    """The protective exit that it closes for."""
    is_late: bool = False
    """Whether a fill arrived after it had ended."""
    price_cap: Decimal | None = None
    """The limit with which a market entry was sent."""

    @property
    def as_sent(self) -> Order:
        return replace(self.order, limit_price=self.price_cap) if self.price_cap else self.order

    @property
    def unfilled(self) -> Decimal:
        return max(ZERO, self.order.quantity - self.filled_quantity)

    @property
    def cash_used(self) -> Decimal:
        """What an entry's fills have taken of its reservation."""
        leverage = self.order.leverage
        return (trimmed(self.filled_value / leverage) if leverage else self.filled_value) + self.fees

    @property
    def is_in_doubt(self) -> bool:
        return self.status in ("sent", "unknown")

    @property
    def is_exit_close(self) -> bool:
        """Whether an exit has fired with it."""
        return self.exit_id is not None and self.order.stop_price is None

    @property
    def stop_order(self) -> StopOrder | None:
        """What is left of it, if it is one."""
        it = self.order
        return StopOrder(self.unfilled, it.stop_price, it.target_price, it.limit_price) if it.stop_price else None

    def holds(self, trigger: Trigger) -> bool:
        """Whether the broker is known to have this stop order, and will act on that level of its exit."""
        price = {"stop_loss": self.order.stop_price, "take_profit": self.order.target_price}.get(trigger)
        return bool(price) and self.status in ("open", "partially_filled") and self.cancel_reason is None

    def flags(self) -> tuple[OrderFlag, ...]:
        order = self.order
        raised: dict[OrderFlag, bool] = {
            "overfill": self.filled_quantity > order.quantity,
            "over_reservation": order.intent == "buy" and self.cash_used > order.reserved_cash,
            "late_fill": self.is_late,
        }
        return tuple(flag for flag, is_raised in raised.items() if is_raised)

    def is_news(self, report: Report) -> bool:
        return report.status in TRANSITIONS[self.status] or self._added_by(report) is not None

    @property
    def is_working(self) -> bool:
        return self.status in WORKING

    def is_overdue(self, now: datetime) -> bool:
        return self.order.expires_at is not None and now >= self.order.expires_at

    def after(self, report: Report, time: datetime) -> tuple["TrackedOrder", Fill | None]:
        """The order once `report` is known, and what the report adds. Old news returns the order itself."""
        if report.status == "sent" and self.status == "new":
            return replace(self, status="sent", sent_at=time, price_cap=report.price_cap), None
        fill, status, reason = self._added_by(report), self.status, self.reason
        if report.status in TRANSITIONS[status]:
            status = report.status
            reason = report.reason or (self.cancel_reason if status == "cancelled" else None)
        if fill is None:
            return self if status == self.status else replace(self, status=status, reason=reason), None
        return replace(
            self,
            status=status,
            filled_quantity=self.filled_quantity + fill.quantity,
            filled_value=self.filled_value + fill.value,
            fees=self.fees + fill.fee,
            fills=(*self.fills[1 - _MOST_FILLS_LISTED :], Execution(time, fill.quantity, fill.value, fill.fee)),
            reason=reason,
            fee_quantity=self.fee_quantity + fill.fee_quantity,
            is_late=self.is_late or (self.status not in WORKING and bool(fill.quantity)),
        ), fill

    def view(self) -> OrderView:
        order, filled = self.order, self.filled_quantity
        return OrderView(
            order.id,
            order.ticker,
            order.side,
            order.quantity,
            order.price,
            self.status,
            order.time_in_force,
            filled,
            order.limit_price,
            trimmed(self.filled_value / filled) if filled else None,
            self.fees if filled else None,
            order.expires_at,
            self.reason,
            order.funded_by,
            self.cancel_reason is not None and self.is_working,
            self.flags() if self.sent_at else (),
            self.price_cap,
            order.replaces,
            order.short,
            order.leverage,
            order.stop_price,
            order.target_price,
        )

    def _added_by(self, report: Report) -> Fill | None:
        quantity = value = fee = fee_quantity = ZERO
        if report.filled_quantity > self.filled_quantity:
            quantity, value = report.filled_quantity - self.filled_quantity, report.filled_value - self.filled_value
        if report.fees > self.fees:
            fee = report.fees - self.fees
        if report.fee_quantity > self.fee_quantity:
            fee_quantity = report.fee_quantity - self.fee_quantity
        if not (quantity or fee or fee_quantity):
            return None
        order = self.order
        return Fill(order.id, order.ticker, order.side, quantity, value, fee, fee_quantity, order.short, order.leverage)
