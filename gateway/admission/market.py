"""The quotes that one account trades and is marked at."""

from decimal import Decimal

from contracts.amounts import exactly
from contracts.market import Quote
from gateway.ledger.state import Ledger
from portfolio import Portfolio


class Market:
    """Remembers each live quote that it hands out, so that a decision can record what it saw."""

    __slots__ = ("_fixed", "_live", "seen")

    def __init__(self, ledger: Ledger, account: str) -> None:
        self._live = ledger.quotes
        self._fixed = ledger.policy.fixed_quotes if ledger.settings(account).is_paper else {}
        self.seen: dict[str, Quote] = {}

    def quote(self, ticker: str) -> Quote | None:
        if ticker not in self._live:
            return self._fixed.get(ticker)
        quote = self.seen[ticker] = self._live[ticker]
        return quote

    @exactly
    def equity(self, portfolio: Portfolio) -> Decimal | None:
        """Cash plus positions at the mid price. None when a position has no quote."""
        total = portfolio.cash
        for ticker, position in portfolio.positions.items():
            if (quote := self.quote(ticker)) is None:
                return None
            total += position.quantity * quote.mid
        return total
