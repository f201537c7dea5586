"""Takes in quotes, and lets resting paper orders meet them."""

from collections.abc import Collection
from datetime import datetime
from decimal import Decimal

from contracts.market import Quote
from contracts.problems import Problem
from contracts.views import QuotesTaken
from gateway.core.breakers import check_breakers
from gateway.core.exits import fire_exits_on, hold_if_outdated
from gateway.core.ledger import Ledger
from gateway.core.levels import raise_peaks
from gateway.core.orders import match
from gateway.core.quote_checks import aged, is_ahead, is_outdated, taken
from gateway.core.split_quotes import around_splits, predates_split
from gateway.core.suspect_events import QUIET_FOR, QuoteSuspected
from gateway.core.transaction import Transaction
from gateway.core.wide_quotes import with_width

MAX_QUOTES = 50_000


def take_quotes(tx: Transaction, given: dict[str, Quote], *, confirm: bool = False) -> QuotesTaken:
    """Apply quotes that a caller sent. With `confirm`, an operator vouches for them."""
    _refuse_future(given, tx.now)
    return _take(tx, _by_ticker(tx, given), None if confirm else tx.ledger.policy.max_quote_jump_pct)


def take_together(tx: Transaction, requests: list[dict[str, Quote]]) -> list[QuotesTaken | Problem]:
    """Apply requests that were waiting at the same moment as one batch, until a ticker comes again.

    Each is taken or refused whole, and has its own answer.
    """
    answers: dict[int, QuotesTaken | Problem] = {}
    batch: dict[str, Quote] = {}
    parts: dict[int, dict[str, Quote]] = {}

    def take_batch() -> None:
        whole = _take(tx, batch, tx.ledger.policy.max_quote_jump_pct)
        tx.end_entry()
        answers.update((place, _part_of(whole, quotes)) for place, quotes in parts.items())
        batch.clear()
        parts.clear()

    for place, given in enumerate(requests):
        # A ticker's first quote takes a place in the table, which the next request must find taken.
        if not batch.keys() <= tx.ledger.quotes.keys():
            take_batch()
        try:
            _refuse_future(given, tx.now)
            quotes = _by_ticker(tx, given)
        except Problem as problem:
            answers[place] = problem
            continue
        if not batch.keys().isdisjoint(quotes):
            take_batch()
        batch.update(quotes)
        parts[place] = quotes
    take_batch()
    return [answers[place] for place in range(len(requests))]


def take_feed(tx: Transaction, given: dict[str, Quote]) -> QuotesTaken:
    """Apply a broker's quotes, even from the future: nobody would send them again, and stops depend on them."""
    return _take(tx, _by_ticker(tx, given), tx.ledger.policy.max_quote_jump_pct)


def age_quotes(tx: Transaction) -> None:
    for ticker, held in tx.ledger.quotes.items():
        if (older := aged(held, tx.now)) is not held:
            tx.set_quote(ticker, older)


def _take(tx: Transaction, given: dict[str, Quote], band: Decimal | None) -> QuotesTaken:
    ledger, quotes, outdated = tx.ledger, {}, {}
    for ticker, quote in given.items():
        held = aged(ledger.quotes[ticker], tx.now) if ticker in ledger.quotes else None
        if is_outdated(quote, held, tx.now) or predates_split(ledger, ticker, quote, held):
            outdated[ticker] = quote
        else:
            new = taken(quote, held, tx.now, band)
            is_settled = new is held or new.suspect or (band is None and not new.missing)
            new = new if is_settled else with_width(ticker, new, held, ledger, tx.now)
            quotes[ticker] = around_splits(ledger, ticker, new, held, tx.now, is_confirmed=band is None)
    by_account = _by_account(ledger, quotes)
    # Before, so that a new day starts from the old prices. After, so that a trip cancels buys before they can fill.
    for name in ledger.policy.accounts:
        if _may_begin_period(tx, name):
            check_breakers(tx, name)
    for ticker, quote in quotes.items():
        if quote.suspect:
            _note_suspect(tx, ticker, *quote.suspect.furthest_from(quote))
        tx.set_quote(ticker, quote)
    for name in by_account:
        check_breakers(tx, name)
    for name, own in by_account.items():
        raise_peaks(tx, name, own)
        if ledger.accounts[name].orders and ledger.settings(name).is_paper:
            for tracked in ledger.accounts[name].orders.on_any(own):
                match(tx, tracked, quotes[tracked.order.ticker])
                # A fill's own costs can reach a loss limit, which then stops the buys behind it.
                if tracked.order.id not in ledger.accounts[name].orders:
                    check_breakers(tx, name)
    for name, own in by_account.items():
        fire_exits_on(tx, name, own)
    if outdated:
        hold_if_outdated(tx, outdated)
    unlisted = tuple(ticker for ticker in quotes if not ledger.policy.instrument(ticker))
    suspect = tuple(ticker for ticker, quote in quotes.items() if quote.suspect)
    return QuotesTaken(len(quotes) - len(suspect), tuple(outdated), unlisted, suspect)


def _by_account(ledger: Ledger, quotes: dict[str, Quote]) -> dict[str, dict[str, Quote]]:
    """The quotes of what each account holds or has on order. An account with none is left out."""
    found, tickers = {}, quotes.keys()
    for name in ledger.policy.accounts:
        account = ledger.accounts[name]
        own = tickers & account.portfolio.positions.keys()
        if account.orders:
            own.update(it.order.ticker for it in account.orders.on_any(tickers))
        if own:
            found[name] = {it: quotes[it] for it in own}
    return found


def _may_begin_period(tx: Transaction, name: str) -> bool:
    """Whether the time alone may have changed what the last check found: a new day, financing, or a dividend's wait."""
    account = tx.ledger.accounts[name]
    if (marks := account.marks) is None or marks.ex_dividends or account.portfolio.accounting.carries_shorts:
        return True
    return tx.ledger.day(name, tx.now).date > marks.day


def _note_suspect(tx: Transaction, ticker: str, price: Decimal, believed: Decimal) -> None:
    """Journal the start of a doubt, unless nothing trades that ticker."""
    ledger = tx.ledger
    held, last = ledger.quotes.get(ticker), ledger.suspected.get(ticker)
    if (held and held.suspect) or (last and abs(tx.now - last) < QUIET_FOR):
        return
    if ticker in ledger.policy.instruments or ledger.is_held(ticker):
        tx.emit(QuoteSuspected(ticker, price, believed))


def _part_of(whole: QuotesTaken, tickers: Collection[str]) -> QuotesTaken:
    lists = whole.outdated, whole.unlisted, whole.suspect
    outdated, unlisted, suspect = (tuple(it for it in listed if it in tickers) for listed in lists)
    return QuotesTaken(len(tickers) - len(outdated) - len(suspect), outdated, unlisted, suspect)


def _refuse_future(given: dict[str, Quote], now: datetime) -> None:
    for written, quote in given.items():
        if is_ahead(quote.time, now):
            raise Problem("invalid_request", f"{written}.time lies in the future; check the feed's clock")


def _by_ticker(tx: Transaction, given: dict[str, Quote]) -> dict[str, Quote]:
    quotes: dict[str, Quote] = {}
    for written, quote in given.items():
        ticker = tx.ledger.policy.aliases.get(written, written)
        if ticker in quotes:
            raise Problem("invalid_request", f"{ticker} is quoted twice, once by an alias")
        instrument = tx.ledger.policy.in_subunits.get(ticker)
        quotes[ticker] = quote.repriced(instrument.in_books) if instrument else quote
    # A feed that has filled the table with other tickers must not shut out a listed one.
    new = [it for it in quotes if it not in tx.ledger.quotes and it not in tx.ledger.policy.instruments]
    if new and len(tx.ledger.quotes) + len(new) > MAX_QUOTES:
        raise Problem("invalid_request", f"the gateway keeps quotes for at most {MAX_QUOTES} tickers, unless listed")
    return quotes
