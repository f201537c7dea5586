"""Takes in quotes, and lets resting paper orders meet them."""

from decimal import Decimal

from contracts.amounts import exactly
from contracts.market import Quote
from contracts.problems import Problem
from contracts.views import QuotesTaken
from gateway.core.breakers import watch, watch_all
from gateway.core.exits import fire_exits
from gateway.core.orders import match
from gateway.core.quote_checks import aged, is_ahead, is_outdated, taken
from gateway.core.transaction import Draft

MAX_QUOTES = 50_000


@exactly
def take_quotes(draft: Draft, given: dict[str, Quote], *, confirm: bool = False) -> QuotesTaken:
    """With `confirm`, an operator vouches for them."""
    for written, quote in given.items():
        if is_ahead(quote.time, draft.now):
            raise Problem("invalid_request", f"{written}.time lies in the future; check the feed's clock")
    return _take(draft, given, None if confirm else draft.ledger.policy.max_quote_jump_pct)


@exactly
def take_feed(draft: Draft, given: dict[str, Quote]) -> QuotesTaken:
    """A broker's quotes are taken even from the future: nobody would send them again, and stops depend on them."""
    return _take(draft, given, draft.ledger.policy.max_quote_jump_pct)


def age_quotes(draft: Draft) -> None:
    for ticker, held in draft.ledger.quotes.items():
        if (older := aged(held, draft.now)) is not held:
            draft.set_quote(ticker, older)


def _take(draft: Draft, given: dict[str, Quote], band: Decimal | None) -> QuotesTaken:
    ledger, quotes, outdated = draft.ledger, {}, []
    for ticker, quote in _by_ticker(draft, given).items():
        held = aged(ledger.quotes[ticker], draft.now) if ticker in ledger.quotes else None
        if is_outdated(quote, held, draft.now):
            outdated.append(ticker)
        else:
            quotes[ticker] = taken(quote, held, draft.now, band)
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
    suspect = tuple(ticker for ticker, quote in quotes.items() if quote.suspect)
    return QuotesTaken(len(quotes) - len(suspect), tuple(outdated), unlisted, suspect)


def _by_ticker(draft: Draft, given: dict[str, Quote]) -> dict[str, Quote]:
    quotes: dict[str, Quote] = {}
    for written, quote in given.items():
        ticker = draft.ledger.policy.aliases.get(written, written)
        if ticker in quotes:
            raise Problem("invalid_request", f"{ticker} is quoted twice, once by an alias")
        quotes[ticker] = quote
    # A feed that has filled the table with other tickers must not shut out a listed one.
    new = [it for it in quotes if it not in draft.ledger.quotes and it not in draft.ledger.policy.instruments]
    if new and len(draft.ledger.quotes) + len(new) > MAX_QUOTES:
        raise Problem("invalid_request", f"the gateway keeps quotes for at most {MAX_QUOTES} tickers, unless listed")
    return quotes
