"""Books the fees that a broker takes from what a fill delivers and leaves out of its orders.

The evidence is the broker's own balance: what it lacks after a fill, if that is no more than a fee could be.
"""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from itertools import takewhile

from msgspec import Struct

from contracts.amounts import PERCENT, ZERO, round_down
from contracts.brokers import Holding, Holdings
from contracts.orders import Report
from gateway.core.breakers import check_breakers
from gateway.core.exit_events import ExitHeld
from gateway.core.exits import fire_exits
from gateway.core.ledger import Ledger
from gateway.core.orders import book, cancel
from gateway.core.transaction import Transaction
from portfolio.account import Account
from portfolio.orders import TrackedOrder

_CENT = Decimal("0.01")
CASH = ""


class Unbilled(Struct, frozen=True):
    """An order's fills since its last fee."""

    tracked: TrackedOrder
    time: datetime
    most: Decimal
    """What their fee can come to: in the asset for a buy, and in cash for a sell."""
    step: Decimal

    @property
    def asset(self) -> str:
        return self.tracked.order.ticker if self.tracked.order.side == "buy" else CASH


def unbilled(account: Account) -> list[Unbilled]:
    """A fee is booked as a fill of no quantity, so the orders themselves say what is left, through any restart."""
    broker, found = account.broker, []
    if not any(it.unreported_fee_pct for it in broker.rules.values()):
        return []
    for tracked in (*account.closed.values(), *account.orders.values()):
        if not (tracked.fills and (rules := broker.rules.get(tracked.order.ticker)) and rules.unreported_fee_pct):
            continue
        latest = takewhile(lambda it: it.quantity, reversed(tracked.fills))
        if fills := [it for it in latest if broker.read_at is None or it.time > broker.read_at]:
            buys = tracked.order.side == "buy"
            received = sum(it.quantity if buys else it.value for it in fills)
            step = min(rules.steps.values()) if buys else _CENT
            found.append(Unbilled(tracked, fills[0].time, received * rules.unreported_fee_pct * PERCENT + step, step))
    return found


def fees_shown(ledger: Ledger, name: str, holdings: Holdings) -> dict[str, Report]:
    """By order, a report with the fee that `holdings` show. Several orders share one shortfall by their size."""
    books, waiting = ledger.accounts[name].portfolio, unbilled(ledger.accounts[name])
    reports: dict[str, Report] = {}
    for asset in dict.fromkeys(it.asset for it in waiting):
        sharing = [it for it in waiting if it.asset == asset]
        most = sum(it.most for it in sharing)
        if asset == CASH:
            # Cash may have been off by this much already, since a broker rounds each fill to cents.
            lacking, most = books.cash + books.margin - holdings.cash, most + ledger.settings(name).cash_tolerance
        else:
            lacking = books.quantity(asset) - holdings.positions.get(asset, Holding(ZERO)).quantity
        if (_CENT if asset == CASH else ZERO) <= lacking <= most:
            reports |= {it.tracked.order.id: _with_fee(it, fee) for it, fee in _shares(sharing, lacking) if fee}
    return reports


def book_fees(tx: Transaction, name: str, holdings: Holdings, reports: dict[str, Report]) -> None:
    # The books moved while this waited its turn, so `holdings` may be older than they are.
    if fees_shown(tx.ledger, name, holdings) != reports:
        return
    for order_id, report in reports.items():
        if tracked := tx.ledger.accounts[name].find(order_id):
            book(tx, tracked, report)
            tx.end_entry()
    _withdraw_oversized(tx, name)
    check_breakers(tx, name)
    fire_exits(tx)


def _shares(sharing: list[Unbilled], total: Decimal) -> Iterator[tuple[Unbilled, Decimal]]:
    *others, largest = sorted(sharing, key=lambda it: it.most)
    weight, left = sum(it.most for it in sharing), total
    for it in others:
        left -= (share := round_down(total * it.most / weight, it.step))
        yield it, share
    yield largest, left


def _with_fee(it: Unbilled, fee: Decimal) -> Report:
    known, (in_cash, in_asset) = it.tracked, (fee, ZERO) if it.asset == CASH else (ZERO, fee)
    fees, fee_quantity = known.fees + in_cash, known.fee_quantity + in_asset
    return Report(known.status, known.filled_quantity, known.filled_value, fees, fee_quantity=fee_quantity)


def _withdraw_oversized(tx: Transaction, name: str) -> None:
    """Cancel each unsent close that an exit sized before the fee. That is no failure, so it fires again at once."""
    for armed in list(tx.ledger.accounts[name].exits.values()):
        close = tx.ledger.accounts[name].orders.get(armed.order_id or "")
        if close and close.status == "new" and close.order.quantity > armed.quantity:
            cancel(tx, name, close.order.id, "the broker's fee left less than it was sized on")
            tx.end_entry()
            tx.emit(ExitHeld(name, armed.id, None))
