"""The log lines of a commit's quotes. Each trouble is logged when it begins, and not at every tick."""

from contracts.amounts import plain
from gateway.core.transaction import Draft
from gateway.monitoring.logs import log


def log_quotes(draft: Draft) -> None:
    for ticker, quote in draft.quotes.items():
        before = draft.published.quotes.get(ticker)
        if quote.suspect and not (before and before.suspect):
            price, believed = quote.suspect.furthest_from(quote)
            log.warning("quote_suspect", ticker=ticker, price=plain(price), believed=plain(believed))
        if quote.feed_time and not (before and before.feed_time):
            log.warning("feed_ahead", ticker=ticker, seconds=round((quote.feed_time - draft.now).total_seconds()))
