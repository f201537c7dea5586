"""Alpaca's orders: the request for one, and how its legs and replacements merge into the one that the gateway sent."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from functools import reduce
from typing import Annotated

from msgspec import Meta, Struct

from contracts.action_table import Intent, Side
from contracts.amounts import EXACT, ZERO, plain
from contracts.brokers import PastOrder
from contracts.orders import Order, OrderStatus, Report
from executors.protocol import BrokerError

_NOT_FINAL = (
    *("new", "accepted", "pending_new", "accepted_for_bidding", "partially_filled", "done_for_day", "held"),
    *("pending_cancel", "pending_replace", "pending_review", "stopped", "suspended", "calculated"),
)
STATUSES: dict[str, OrderStatus] = {
    **dict.fromkeys(_NOT_FINAL, "open"),
    "filled": "filled",
    "canceled": "cancelled",
    "expired": "expired",
    "rejected": "rejected",
    "replaced": "open",  # It lives on in the order that replaced it.
}
# An OCO has the first of these that either leg has, since whatever ends one leg cancels the other.
_PRECEDENCE: tuple[OrderStatus, ...] = ("open", "filled", "rejected", "expired", "cancelled")

_POSITION_INTENTS: dict[Intent, str] = {
    "buy": "buy_to_open",
    "sell": "sell_to_close",
    "short": "sell_to_open",
    "cover": "buy_to_close",
}

# These go into a request's path.
_Id = Annotated[str, Meta(pattern=r"^[0-9a-fA-F-]{36}\Z")]


class PlacedOrder(Struct, frozen=True):
    """Perhaps not ours. A notional one has no `qty`, and one of several options no symbol or side."""

    id: _Id
    client_order_id: str
    status: str
    filled_qty: Decimal
    filled_avg_price: Decimal | None = None
    replaced_by: _Id | None = None
    replaces: _Id | None = None
    submitted_at: Annotated[datetime, Meta(tz=True)] | None = None
    symbol: str | None = None
    side: str | None = None
    qty: Decimal | None = None
    type: str | None = None
    order_class: str | None = None
    legs: "tuple[PlacedOrder, ...] | None" = None

    @property
    def is_open(self) -> bool:
        """An unknown status counts as open."""
        return STATUSES.get(self.status, "open") == "open"

    @property
    def is_cancellable(self) -> bool:
        return self.is_open and self.status not in ("pending_cancel", "replaced")

    @property
    def stop_legs(self) -> "tuple[PlacedOrder, ...]":
        """An OCO is its take-profit, with the stop under it. A bracket's legs are other trades."""
        return (self.legs or ()) if self.order_class == "oco" else ()

    @property
    def is_stop_leg(self) -> bool:
        return self.order_class == "oco" and self.type in ("stop", "stop_limit")

    def is_before(self, time: datetime) -> bool:
        return self.submitted_at is not None and self.submitted_at < time


Leg = list[PlacedOrder]
"""An order, and then each order that replaced it."""


def request_for(order: Order, symbol: str, *, with_intent: bool) -> dict[str, object]:
    request: dict[str, object] = {
        "client_order_id": order.id,
        "symbol": symbol,
        "side": order.side,
        "qty": plain(order.quantity),
        "time_in_force": order.time_in_force,
    }
    given = {"stop_price": order.stop_price, "limit_price": order.limit_price}
    prices = {name: plain(price) for name, price in given.items() if price is not None}
    if order.target_price is None:
        request |= {"type": "_".join(name.removesuffix("_price") for name in prices) or "market", **prices}
    else:
        target = {"limit_price": plain(order.target_price)}
        request |= {"type": "limit", "order_class": "oco", "take_profit": target, "stop_loss": prices}
    # Alpaca refuses an order that would do anything else, so a close cannot open a position. Crypto has no shorts.
    if with_intent and "/" not in symbol:
        request["position_intent"] = _POSITION_INTENTS[order.intent]
    return request


def with_legs(listed: Iterable[PlacedOrder]) -> Iterator[PlacedOrder]:
    for placed in listed:
        yield placed
        yield from placed.legs or ()


def first_stop_legs(versions: Leg) -> list[PlacedOrder]:
    """Those of an OCO, without any that only replaces another of them."""
    legs = {leg.id: leg for version in versions for leg in version.stop_legs}
    return [leg for leg in legs.values() if leg.replaces not in legs]


def past_order(legs: Sequence[Leg], ticker: str) -> PastOrder:
    first, filled = legs[0][0], _total(_most_filled(leg).filled_qty for leg in legs)
    side: Side = "buy" if first.side == "buy" else "sell"
    is_open = any(leg[-1].is_open for leg in legs)
    return PastOrder(first.client_order_id, ticker, side, legs[0][-1].qty or filled, filled, is_open)


def report_of(legs: Sequence[Leg]) -> Report:
    """Both legs of an OCO can fill in a fast market, so their fills add up."""
    if unknown := [leg[-1].status for leg in legs if leg[-1].status not in STATUSES]:
        raise BrokerError(f"Alpaca gave an order the unknown status {unknown[0][:40]!a}")
    status = min((STATUSES[leg[-1].status] for leg in legs), key=_PRECEDENCE.index)
    if status == "cancelled" and legs[0][0].order_class == "oco" and len(legs) == 1:
        raise BrokerError("Alpaca left out the stop of an OCO, which may have filled")
    fills = [it for leg in legs if (it := _most_filled(leg)).filled_qty]
    if not all(it.filled_avg_price for it in fills):
        raise BrokerError("Alpaca reported a fill without its price")
    return Report(
        "partially_filled" if status == "open" and fills else status,
        _total(it.filled_qty for it in fills),
        _total(EXACT.multiply(it.filled_qty, it.filled_avg_price or ZERO) for it in fills),
        reason="Alpaca rejected it after taking it" if status == "rejected" else None,
    )


def _most_filled(versions: Leg) -> PlacedOrder:
    """Whether a replacement counts earlier fills is not documented. The largest total is true either way."""
    return max(reversed(versions), key=lambda version: version.filled_qty)


def _total(amounts: Iterable[Decimal]) -> Decimal:
    return reduce(EXACT.add, amounts, ZERO)
