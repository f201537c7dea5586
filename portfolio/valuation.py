"""What a portfolio is worth, and what it is exposed to."""

from collections.abc import Callable, Collection, Mapping
from decimal import Decimal

from contracts.amounts import ZERO
from portfolio.book import Portfolio
from portfolio.position import Position

ValueOf = Callable[[str, Position], Decimal]
"""A holding's market value, which is negative for a short. The caller decides what a missing quote means."""


def equity(portfolio: Portfolio, value_of: ValueOf) -> Decimal:
    return sum((value_of(ticker, it) for ticker, it in portfolio.positions.items()), portfolio.cash)


def exposure(
    portfolio: Portfolio, buying: Mapping[str, Decimal], tickers: Collection[str] | None, value_of: ValueOf
) -> Decimal:
    """What is held, long or short, plus what is being bought, in `tickers` or in all. A sell counts once it fills."""
    held = portfolio.positions
    holdings = (abs(value_of(it, held[it])) for it in (held if tickers is None else tickers) if it in held)
    on_order = buying.values() if tickers is None else (buying.get(it, ZERO) for it in tickers)
    return sum(holdings, ZERO) + sum(on_order, ZERO)
