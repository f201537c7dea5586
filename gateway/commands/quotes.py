"""Takes in quotes, and lets resting paper orders meet them."""

from datetime import timedelta

from msgspec.structs import replace

from contracts.amounts import exactly
from contracts.market import Quote
from contracts.views import QuotesTaken
from gateway.commands.breakers import watch, watch_all
from gateway.commands.exits import fire_exits
from gateway.commands.orders import match
from gateway.ledger.draft import Draft
from gateway.problems import Problem

MAX_QUOTES = 50_000
_CLOCK_SKEW = timedelta(seconds=5)


@exactly
def take_quotes(draft: Draft, given: dict[str, Quote]) -> QuotesTaken:
    ledger = draft.ledger
    quotes = _validated(draft, given)
    outdated = [ticker for ticker, quote in quotes.items() if _is_older(quote, ledger.quotes.get(ticker))]
    for ticker in outdated:
        del quotes[ticker]
    # Before, so that a new day starts from the old prices. After, so that a trip cancels buys before they can fill.
    watch_all(draft)
    for ticker, quote in quotes.items():
        draft.set_quote(ticker, quote)
    watch_all(draft)
    for name, settings in ledger.policy.accounts.items():
        if settings.is_paper:
            for tracked in [it for it in ledger.accounts[name].orders.values() if it.order.ticker in quotes]:
                match(draft, tracked, quotes[tracked.order.ticker])
                # A fill's own costs can reach a loss limit, which then stops the buys behind it.
                if tracked.order.id not in ledger.accounts[name].orders:
                    watch(draft, name)
    fire_exits(draft)
    unlisted = tuple(ticker for ticker in quotes if not ledger.policy.instrument(ticker))
    return QuotesTaken(len(quotes), tuple(outdated), unlisted)


def usable(draft: Draft, quotes: dict[str, Quote]) -> dict[str, Quote]:
    """A broker's feed loses only its bad quotes, since nobody is there to send the others again."""
    return {ticker: quote for ticker, quote in quotes.items() if not _is_from_the_future(quote, draft)}


def _is_from_the_future(quote: Quote, draft: Draft) -> bool:
    """Such a quote would never grow stale, and would shut out every later one."""
    return quote.time is not None and quote.time > draft.now + _CLOCK_SKEW


def _validated(draft: Draft, given: dict[str, Quote]) -> dict[str, Quote]:
    quotes: dict[str, Quote] = {}
    for written, quote in given.items():
        ticker = draft.ledger.policy.aliases.get(written, written)
        if ticker in quotes:
            raise Problem("invalid_request", f"{ticker} is quoted twice, once by an alias")
        if _is_from_the_future(quote, draft):
            raise Problem("invalid_request", f"{written}.time lies in the future; check the feed's clock")
        quotes[ticker] = replace(quote, time=min(quote.time or draft.now, draft.now))
    # A feed that has filled the table with other tickers must not shut out a listed one.
    new = [it for it in quotes if it not in draft.ledger.quotes and it not in draft.ledger.policy.instruments]
    if new and len(draft.ledger.quotes) + len(new) > MAX_QUOTES:
        raise Problem("invalid_request", f"the gateway keeps quotes for at most {MAX_QUOTES} tickers, unless listed")
    return quotes


def _is_older(quote: Quote, held: Quote | None) -> bool:
    return bool(held and held.time and quote.time and quote.time < held.time)
