"""Tracks market prices during a replay, from the quotes and fills that the journal recorded."""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal

from msgspec.structs import replace

from contracts.amounts import ONE, trimmed
from contracts.corporate_actions import ActionRecord
from contracts.market import Quote, Totals
from gateway.config import AccountSettings
from gateway.core.ledger import Ledger
from gateway.core.records import Context
from portfolio import Position
from portfolio.orders import TrackedOrder
from portfolio.ratios import new_quantity


def recorded_totals(real: Ledger, context: Context) -> dict[str, tuple[Totals, dict[str, Position]]]:
    """A decision's totals, each with the positions that it is of. Call before `real` applies the decision."""
    return {name: (it, dict(real.accounts[name].portfolio.positions)) for name, it in context.totals.items()}


class Prices:
    def __init__(self) -> None:
        self.known: dict[str, Quote] = {}
        """The last price of each ticker. None has a time: a later quote may have come, so its age is unknown."""
        self.totals: dict[str, tuple[Totals, dict[str, Position]]] = {}
        """The last of each account that has too many holdings for its decisions to record their quotes."""
        self._live: set[str] = set()

    def update(self, quotes: dict[str, Quote]) -> None:
        for ticker, quote in quotes.items():
            rate = quote.funding_rate_pct
            if rate is None and ticker in self.known:
                rate = self.known[ticker].funding_rate_pct
            self.known[ticker] = replace(quote, time=None, feed_time=None, suspect=None, funding_rate_pct=rate)
            self._live.add(ticker)

    def take_totals(self, real: Ledger, context: Context) -> None:
        if context.account in self.totals and context.account not in context.totals:
            del self.totals[context.account]
        self.totals.update(recorded_totals(real, context))

    @contextmanager
    def as_recorded(self, quotes: dict[str, Quote]) -> Iterator[None]:
        """Inside the block these quotes keep their times, so that one that was stale is stale again."""
        self.update(quotes)
        timeless = {ticker: self.known[ticker] for ticker in quotes}
        self.known.update(quotes)
        yield
        self.known.update(timeless)

    def take_action(self, record: ActionRecord) -> None:
        """A split or a dividend records the price that it left. No earlier one may outlast a split."""
        if (ticker := record.action.ticker) and record.price:
            self.update({ticker: Quote(record.price, record.price)})
        if ticker and (record.action.type, record.status) == ("split", "applied") and not record.blocked:
            for _, positions in self.totals.values():
                if held := positions.get(ticker):
                    positions[ticker] = replace(held, quantity=new_quantity(held.quantity, record.action.factor))

    def set_fixed(self, quotes: dict[str, Quote]) -> None:
        """Sets a policy's fixed prices, which hold until a real quote arrives."""
        for ticker in self.known.keys() - self._live:
            del self.known[ticker]
        self.known.update({ticker: quote for ticker, quote in quotes.items() if ticker not in self._live})


def implied_quote(tracked: TrackedOrder, settings: AccountSettings | None) -> Quote:
    """The quote that an order's latest fill implies. It is valid only for the order's side of the market."""
    order, fill = tracked.order, tracked.fills[-1]
    price: Decimal = fill.value / fill.quantity
    # A fill at the limit shows only that the quote reached it.
    if settings and settings.is_paper and price != order.limit_price:
        price /= settings.costs.slipped(ONE, order.side)
    return Quote(trimmed(price), trimmed(price))
