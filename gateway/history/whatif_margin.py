"""Charges and liquidates a what-if's positions: as the real ones were where that tells, and otherwise by itself."""

from collections import Counter
from decimal import Decimal
from itertools import starmap

from msgspec.structs import replace

from contracts.amounts import ZERO, trimmed
from contracts.market import Quote
from gateway.core.ledger import Ledger
from gateway.core.margin import charge_financing, close_out
from gateway.core.margin_events import Charged, Liquidated
from gateway.core.transaction import Transaction
from gateway.history.whatif_matching import same_books
from gateway.risk.market import Market
from portfolio import valuation

# Two liquidation prices that are closer than this share of each other differ only by rounding.
_ROUNDING = Decimal("1e-9")


class MarginFollower:
    def __init__(self, ours: Ledger, real: Ledger) -> None:
        self._ours, self._real = ours, real
        self.estimates: Counter[str] = Counter()
        """By account: payments that no real one gave the amount of."""
        self.liquidations: Counter[str] = Counter()
        """By account: those at a price that liquidated no real position."""
        self.exposed: set[tuple[str, str]] = set()
        """Each account and ticker that an unrecorded price could have liquidated here, and not for real."""

    def settle(self, tx: Transaction, name: str) -> None:
        """Call between entries. It charges for the periods that have ended, except where a real payment will tell."""
        books = self._ours.accounts[name].portfolio
        if not (books.positions and books.accounting.carries_shorts):
            return
        trial = Transaction(self._ours, tx.now)
        charge_financing(trial, name)
        trial.end_entry()
        for event in (event for entry in trial.entries for event in entry.events):
            if not isinstance(event, Charged):
                tx.emit(event)
            elif not self._pays_alike(name, event.ticker):
                tx.emit(event)
                self.estimates[name] += 1
        self.note_exposed(name)

    def note_exposed(self, name: str) -> None:
        books = self._ours.accounts[name].portfolio
        if books.accounting.is_isolated:
            self.exposed.update((name, it) for it in books.positions if self._is_nearer(name, it))

    def follow_payment(self, tx: Transaction, event: Charged) -> None:
        """Pays in proportion to the position. Call before the real ledger applies `event`."""
        name, ticker = event.account, event.ticker
        ours, real = self._ours.accounts[name], self._real.accounts[name]
        if self._pays_alike(name, ticker):
            held, amount = ours.portfolio.positions[ticker], event.amount
            if held.quantity != (quantity := real.portfolio.quantity(ticker)):
                amount = trimmed(amount * held.quantity / quantity)
            is_capped = ours.is_paper and ours.portfolio.accounting.is_isolated
            tx.emit(replace(event, amount=min(amount, held.margin) if is_capped else amount))
        elif not ours.is_paper and same_books(ours.portfolio, real.portfolio):
            tx.emit(event)  # A broker may list a payment after its position has closed.

    def follow_liquidation(self, tx: Transaction, event: Liquidated) -> None:
        """Call once its price is the last known one, and before the real ledger applies it."""
        name, ticker = event.account, event.ticker
        if self._is_on_same_side(name, ticker) and self._is_past(self._ours, name, ticker):
            close_out(tx, name, ticker, Quote(event.price, event.price))

    def liquidate_own(self, tx: Transaction, name: str) -> None:
        """Where the real position is past its price too, the journal has yet to say so, or the known price misleads."""
        if not self._ours.accounts[name].portfolio.accounting.is_isolated:
            return
        for ticker in list(self._ours.accounts[name].portfolio.positions):
            quote = Market(self._ours, name).quote(ticker)
            if quote is None or not self._is_past(self._ours, name, ticker):
                continue
            if not (self._is_on_same_side(name, ticker) and self._is_past(self._real, name, ticker)):
                close_out(tx, name, ticker, quote)
                self.liquidations[name] += 1

    def estimate_maintenance(self, name: str) -> None:
        """Scales the recorded margin to this ledger's rates, with each holding weighed at its last known price."""
        if not (self._ours.accounts[name].portfolio.accounting.lends and name in self._real.policy.accounts):
            return
        totals, positions = self._ours.recorded[name]
        ours, real = (
            sum(abs(it.value) * it.maintenance for it in starmap(self._market(ledger, name).mark, positions.items()))
            for ledger in (self._ours, self._real)
        )
        if real and ours != real:
            self._ours.recorded[name] = (
                replace(totals, maintenance=trimmed(totals.maintenance * ours / real)),
                positions,
            )

    def _is_on_same_side(self, name: str, ticker: str) -> bool:
        ours, real = (it.accounts[name].portfolio.quantity(ticker) for it in (self._ours, self._real))
        return ours * real > ZERO and name in self._real.policy.accounts

    def _pays_alike(self, name: str, ticker: str) -> bool:
        if not self._is_on_same_side(name, ticker):
            return False
        is_paper = self._real.accounts[name].is_paper
        return not is_paper or self._terms(self._ours, name, ticker) == self._terms(self._real, name, ticker)

    def _terms(self, ledger: Ledger, name: str, ticker: str) -> tuple[object, ...]:
        """What a paper position's payments depend on, besides its size and the price."""
        settings, instrument = ledger.settings(name), ledger.policy.instrument(ticker)
        if instrument is None:
            return ()
        if not settings.accounting.is_isolated:
            return (instrument.borrow_rate_pct,)
        is_quoted = (quote := self._ours.quotes.get(ticker)) and quote.funding_rate_pct is not None
        return settings.funding_interval, None if is_quoted else instrument.funding_rate_pct

    def _market(self, ledger: Ledger, name: str) -> Market:
        return Market(replace(ledger, quotes=self._ours.quotes), name)

    def _is_past(self, ledger: Ledger, name: str, ticker: str) -> bool:
        excess = valuation.excess(ledger.accounts[name].portfolio, ticker, self._market(ledger, name).mark)
        return (excess or ZERO) < ZERO

    def _is_nearer(self, name: str, ticker: str) -> bool:
        """Whether some price would liquidate this position, and leave no trace in the journal."""
        price = self._liquidation_price(self._ours, name, ticker)
        if not (price and self._is_on_same_side(name, ticker)):
            return bool(price)
        above = price - self._liquidation_price(self._real, name, ticker)
        is_long = self._ours.accounts[name].portfolio.quantity(ticker) > ZERO
        return (above if is_long else -above) > price * _ROUNDING

    def _liquidation_price(self, ledger: Ledger, name: str, ticker: str) -> Decimal:
        books = ledger.accounts[name].portfolio
        return valuation.liquidation_price(books, ticker, self._market(ledger, name).mark) or ZERO
