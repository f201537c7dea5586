"""The three kinds of account: what an order reserves, what a fill does, and what the account is worth."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from contracts.action_table import ALL_KINDS, Kind
from contracts.amounts import ONE, PERCENT, ZERO, trimmed
from contracts.views import AccountKindName
from portfolio.position import FLAT, Position, share_of

# The convention of stock lending.
_DAYS_A_YEAR = 360


Trade = tuple[Position, Decimal, Decimal]
"""What a fill does, before its fee: the new position, the P&L realised, and the change in cash."""


class Mark(NamedTuple):
    value: Decimal
    """Of a position. Negative for a short."""
    maintenance: Decimal
    """The share of that value which must stand behind it."""


class Rates(NamedTuple):
    """What a paper account pays to hold a position."""

    funding_pct: Decimal
    borrow_pct: Decimal


MarkOf = Callable[[str, Position], Mark]


class AccountKind(ABC):
    carries: frozenset[Kind] = ALL_KINDS
    lends = False
    """Whether an entry may take more than the available cash."""
    is_isolated = False
    """Whether each position has its own leverage and margin, and can lose only that."""
    usual_maintenance_pct = ZERO

    @cached_property
    def carries_shorts(self) -> bool:
        return "shorts" in self.carries

    def reserves(self, value: Decimal, leverage: Decimal | None) -> Decimal:
        """What an entry worth `value` takes of the available cash, before its fee."""
        return value

    def position(self, quantity: Decimal, cost: Decimal, leverage: Decimal | None) -> Position:
        """One that the account opens with."""
        return self.trade(FLAT, quantity, cost, leverage)[0]

    def trade(self, position: Position, quantity: Decimal, value: Decimal, leverage: Decimal | None) -> Trade:
        """A sale has a negative quantity and value."""
        after, realised = position.after(quantity, value)
        return after, realised, -value

    def worth(self, position: Position, value: Decimal) -> Decimal:
        """What a position adds to equity when its market value is `value`."""
        return value

    def collateral(self, positions: Mapping[str, Position]) -> Decimal:
        """The cash that these keep from new orders."""
        return ZERO

    @abstractmethod
    def excess(self, cash: Decimal, positions: Mapping[str, Position], ticker: str, mark_of: MarkOf) -> Decimal | None:
        """What stands behind the position in `ticker`, above maintenance. None where no margin can be called."""

    def financing_period(self, funding_interval: timedelta) -> timedelta | None:
        return None

    def financing(self, position: Position, value: Decimal, rates: Rates) -> Decimal:
        """What a position worth `value` pays for one period."""
        return ZERO


class CashAccount(AccountKind):
    carries = ALL_KINDS - {"shorts"}

    def excess(self, cash: Decimal, positions: Mapping[str, Position], ticker: str, mark_of: MarkOf) -> None:
        return None


class MarginAccount(AccountKind):
    """Shares, long and short, against the whole account. Cash includes shorts' proceeds, and is negative on a loan."""

    lends = True
    usual_maintenance_pct = Decimal(25)

    def collateral(self, positions: Mapping[str, Position]) -> Decimal:
        # A short's proceeds and as much again, so that it takes as much from the next order as a buy does.
        return -2 * sum((it.cost for it in positions.values() if it.quantity < ZERO), ZERO)

    def excess(self, cash: Decimal, positions: Mapping[str, Position], ticker: str, mark_of: MarkOf) -> Decimal:
        marks = (mark_of(*it) for it in positions.items())
        return sum((it.value - abs(it.value) * it.maintenance for it in marks), cash)

    def financing_period(self, funding_interval: timedelta) -> timedelta:
        return timedelta(days=1)

    def financing(self, position: Position, value: Decimal, rates: Rates) -> Decimal:
        return trimmed(max(ZERO, -value) * rates.borrow_pct * PERCENT / _DAYS_A_YEAR)


def isolated_excess(position: Position, value: Decimal, maintenance: Decimal) -> Decimal:
    """What is left of a position's own margin above maintenance. Below zero, it is liquidated."""
    return position.margin + value - position.cost - abs(value) * maintenance


class PerpetualAccount(AccountKind):
    """Linear perpetuals with isolated margin, which leaves cash when it is posted."""

    is_isolated = True
    usual_maintenance_pct = ONE

    def reserves(self, value: Decimal, leverage: Decimal | None) -> Decimal:
        return trimmed(value / leverage) if leverage else value

    def trade(self, position: Position, quantity: Decimal, value: Decimal, leverage: Decimal | None) -> Trade:
        after, realised = position.after(quantity, value)
        closed = position.closed_by(quantity)
        released = share_of(position.margin, closed, position.quantity) if closed else ZERO
        opened = abs(value - share_of(value, closed, quantity)) if closed else abs(value)
        leverage = leverage or position.leverage or ONE
        posted, realised = self.reserves(opened, leverage), max(realised, -released)
        after = replace(after, margin=position.margin - released + posted, leverage=leverage)
        return after, realised, released + realised - posted

    def worth(self, position: Position, value: Decimal) -> Decimal:
        return max(ZERO, position.margin + value - position.cost)

    def excess(self, cash: Decimal, positions: Mapping[str, Position], ticker: str, mark_of: MarkOf) -> Decimal:
        if (position := positions.get(ticker)) is None:
            return ZERO
        return isolated_excess(position, *mark_of(ticker, position))

    def financing_period(self, funding_interval: timedelta) -> timedelta:
        return funding_interval

    def financing(self, position: Position, value: Decimal, rates: Rates) -> Decimal:
        return min(trimmed(value * rates.funding_pct * PERCENT), position.margin)


KINDS: dict[AccountKindName, AccountKind] = {
    "cash": CashAccount(),
    "margin": MarginAccount(),
    "perpetual": PerpetualAccount(),
}
