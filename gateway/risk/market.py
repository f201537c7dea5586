"""The quotes that one account trades and is marked at."""

from decimal import Decimal

from contracts.amounts import require_exact_arithmetic
from contracts.market import Quote, Totals
from gateway.risk.holdings import Holdings, holdings_of, maintenance_rate
from gateway.risk.state import TradingState
from portfolio import Portfolio, Position
from portfolio.kinds import Mark

MOST_QUOTES_RECORDED = 50
"""Of one account's holdings. A decision that values more records their totals instead."""


class Market:
    """Remembers each live quote that it hands out, so that a decision can record what it saw."""

    __slots__ = ("_fixed", "_ledger", "_live", "_name", "_settings", "seen", "totals")

    def __init__(self, ledger: TradingState, account: str) -> None:
        require_exact_arithmetic()
        self._ledger, self._name, self._live, self._settings = ledger, account, ledger.quotes, ledger.settings(account)
        self._fixed = ledger.fixed_quotes if self._settings.is_paper else {}
        self.seen: dict[str, Quote] = {}
        self.totals: dict[str, Totals] = {}
        """By account, where it has too many holdings for `seen`."""

    def quote(self, ticker: str) -> Quote | None:
        if (quote := self._live.get(ticker)) is None:
            return self._fixed.get(ticker)
        self.seen[ticker] = quote
        return quote

    def holdings(self, portfolio: Portfolio, account: str | None = None) -> Holdings:
        """`account` is whose portfolio it is, if another's."""
        name, positions, live = account or self._name, portfolio.positions, self._live
        it = holdings_of(self._ledger, name, portfolio, self._settings.is_paper)
        if len(positions) > MOST_QUOTES_RECORDED:
            self.totals[name] = Totals(it.worth, it.gross, it.maintenance, self._lacking_a_quote(portfolio, it))
        elif live:
            self.seen.update({ticker: live[ticker] for ticker in positions if ticker in live})
        return it

    def equity(self, portfolio: Portfolio) -> Decimal | None:
        """Cash plus positions at the mid price. None when a position that is not dust has no quote."""
        it = self.holdings(portfolio)
        return None if self._lacking_a_quote(portfolio, it) else portfolio.balance + it.worth

    def worth(self, portfolio: Portfolio) -> Decimal:
        """Equity with cost standing in for each missing quote."""
        return portfolio.balance + self.holdings(portfolio).worth

    def mark(self, ticker: str, position: Position) -> Mark:
        """At the latest quote, however old, or else at cost."""
        return Mark(position.value(self.quote(ticker)), self.maintenance(ticker, position.quantity < 0))

    def maintenance(self, ticker: str, short: bool) -> Decimal:
        rules = self._ledger.accounts[self._name].broker.rules
        return maintenance_rate(self._ledger.policy, rules, self._settings.accounting, ticker, short)

    def is_dust(self, ticker: str, position: Position) -> bool:
        """A balance at a broker that is not listed, was never quoted, and cost next to nothing as far as is known."""
        if self._settings.is_paper or ticker in self._live or ticker in self._ledger.policy.instruments:
            return False
        return position.quantity > 0 and position.cost <= self._settings.cash_tolerance

    def _lacking_a_quote(self, portfolio: Portfolio, it: Holdings) -> str | None:
        """The first holding that does, and is not dust."""
        if not it.unquoted:
            return None
        unquoted = (held for held in portfolio.positions.items() if held[0] in it.unquoted)
        return next((ticker for ticker, position in unquoted if not self.is_dust(ticker, position)), None)
