"""Tracks market prices during a replay, from the quotes and fills that the journal recorded."""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal

from msgspec.structs import replace

from contracts.amounts import ONE, trimmed
from contracts.corporate_actions import ActionRecord
from contracts.market import Quote
from gateway.config import AccountSettings
from portfolio.orders import TrackedOrder


class Prices:
    def __init__(self) -> None:
        self.known: dict[str, Quote] = {}
        """The last price of each ticker. None has a time: a later quote may have come, so its age is unknown."""
        self._live: set[str] = set()

    def update(self, quotes: dict[str, Quote]) -> None:
        for ticker, quote in quotes.items():
            rate = quote.funding_rate_pct
            if rate is None and ticker in self.known:
                rate = self.known[ticker].funding_rate_pct
            self.known[ticker] = replace(quote, time=None, feed_time=None, suspect=None, funding_rate_pct=rate)
            self._live.add(ticker)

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
