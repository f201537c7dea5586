"""What a portfolio is worth, and how near it is to liquidation."""

from collections.abc import Callable
from decimal import Decimal

from contracts.amounts import ZERO, trimmed
from portfolio.book import Portfolio
from portfolio.kinds import MarkOf
from portfolio.position import Position

ValueOf = Callable[[str, Position], Decimal]
"""A holding's market value, which is negative for a short. The caller decides what a missing quote means."""


def equity(portfolio: Portfolio, value_of: ValueOf) -> Decimal:
    worth = portfolio.accounting.worth
    held = (worth(it, value_of(ticker, it)) for ticker, it in portfolio.positions.items())
    return sum(held, portfolio.balance)


def excess(portfolio: Portfolio, ticker: str, mark_of: MarkOf) -> Decimal | None:
    return portfolio.accounting.excess(portfolio.balance, portfolio.positions, ticker, mark_of)


def liquidation_price(portfolio: Portfolio, ticker: str, mark_of: MarkOf) -> Decimal | None:
    """The price of `ticker` that would use up the excess behind it, other prices staying. 0 if no fall would."""
    position = portfolio.positions[ticker]
    if (spare := excess(portfolio, ticker, mark_of)) is None:
        return None
    value, maintenance = mark_of(ticker, position)
    # What the excess gains when the price rises by 1.
    slope = position.quantity - abs(position.quantity) * maintenance
    if not slope:
        return ZERO
    return max(ZERO, trimmed((value - abs(value) * maintenance - spare) / slope))
