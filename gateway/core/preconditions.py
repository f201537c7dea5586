"""Refuses an operator's action when what they saw has changed. Without `seen`, each check passes."""

from decimal import Decimal

from msgspec import Struct

from contracts.amounts import plain
from contracts.controls import STRICTNESS, State, Target
from contracts.orders import OrderStatus
from contracts.problems import Problem
from gateway.config.values import Moment, NonNegative
from gateway.core.ledger import Ledger
from portfolio.account import Account


class SeenControl(Struct, frozen=True):
    """The `state` and `time` of the target's own control. A target with none is `active`, and has no time."""

    state: State
    time: Moment | None = None


class SeenDrift(Struct, frozen=True):
    """The drift's `time`. Any change in the broker's figures makes a drift with another."""

    time: Moment


class SeenOrder(Struct, frozen=True):
    status: OrderStatus
    filled_quantity: NonNegative


def require_control(ledger: Ledger, target: Target, wanted: State, seen: SeenControl | None) -> None:
    """Refuse to loosen a control that has changed since it was seen. Tightening always passes."""
    held = ledger.controls.get(target.key)
    if seen and held and STRICTNESS[wanted] < STRICTNESS[held.state] and seen != SeenControl(held.state, held.time):
        raise changed(f"{target} is {held.state}, set by {held.by}: {held.reason}")


def require_drift(account: Account, seen: SeenDrift | None) -> None:
    if seen and (drift := account.broker.drift) and drift.time != seen.time:
        raise changed("the broker has reported other figures")


def require_order(account: Account, order_id: str, seen: SeenOrder | None) -> None:
    if seen and (held := account.orders.get(order_id)) and seen != SeenOrder(held.status, held.filled_quantity):
        raise changed(f"the order is {held.status}, with {plain(held.filled_quantity)} filled")


def require_exit(account: Account, exit_id: str, seen_quantity: Decimal | None) -> None:
    if seen_quantity is not None and (armed := account.exits.get(exit_id)) and armed.quantity != seen_quantity:
        raise changed(f"the exit protects {plain(armed.quantity)} {armed.ticker}")


def changed(how: str) -> Problem:
    return Problem("changed_since_seen", f"{how}. That is not what you saw, so nothing was done; look again")
