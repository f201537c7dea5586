"""The quotes that one account trades and is marked at."""

from decimal import Decimal

from contracts.amounts import PERCENT, require_exact_arithmetic
from contracts.market import Quote
from gateway.risk.state import TradingState
from portfolio import Portfolio, Position, valuation
from portfolio.kinds import Mark


class Market:
    """Remembers each live quote that it hands out, so that a decision can record what it saw."""

    __slots__ = ("_fixed", "_live", "_policy", "_rules", "_settings", "seen")

    def __init__(self, ledger: TradingState, account: str) -> None:
        require_exact_arithmetic()
        self._live, self._rules = ledger.quotes, ledger.accounts[account].broker.rules
        self._policy, self._settings = ledger.policy, ledger.settings(account)
        self._fixed = ledger.fixed_quotes if self._settings.is_paper else {}
        self.seen: dict[str, Quote] = {}

    def quote(self, ticker: str) -> Quote | None:
        if ticker not in self._live:
            return self._fixed.get(ticker)
        quote = self.seen[ticker] = self._live[ticker]
        return quote

    def equity(self, portfolio: Portfolio) -> Decimal | None:
        """Cash plus positions at the mid price. None when a position that is not dust has no quote."""
        total, unquoted = self.worth(portfolio)
        return total if all(self.is_dust(it, portfolio.positions[it]) for it in unquoted) else None

    def worth(self, portfolio: Portfolio) -> tuple[Decimal, frozenset[str]]:
        """Equity with cost standing in for each missing quote, and the tickers that miss one."""
        unquoted = frozenset(it for it in portfolio.positions if it not in self._live and it not in self._fixed)
        return valuation.equity(portfolio, lambda ticker, position: position.value(self.quote(ticker))), unquoted

    def mark(self, ticker: str, position: Position) -> Mark:
        """At the latest quote, however old, or else at cost."""
        return Mark(position.value(self.quote(ticker)), self.maintenance(ticker, position.quantity < 0))

    def maintenance(self, ticker: str, short: bool) -> Decimal:
        """The share of a position's value that must stand behind it: the instrument's, or the broker's if more."""
        instrument, rules = self._policy.instrument(ticker), self._rules.get(ticker)
        ours = instrument.maintenance_margin_pct if instrument else None
        theirs = ((short and rules.short_maintenance_margin_pct) or rules.maintenance_margin_pct) if rules else None
        return max(filter(None, (ours, theirs)), default=self._settings.accounting.usual_maintenance_pct) * PERCENT

    def is_dust(self, ticker: str, position: Position) -> bool:
        """A balance at a broker that is not listed, was never quoted, and cost next to nothing as far as is known."""
        if self._settings.is_paper or ticker in self._live or ticker in self._policy.instruments:
            return False
        return position.quantity > 0 and position.cost <= self._settings.cash_tolerance
