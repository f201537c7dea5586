"""Logs when a quote becomes suspect or a feed's clock runs ahead: once, and not at every tick."""

from contracts.amounts import plain
from gateway.core.transaction import Transaction
from gateway.monitoring.logs import log


def log_quotes(tx: Transaction) -> None:
    for ticker, quote in tx.quotes.items():
        before = tx.published.quotes.get(ticker)
        if quote.suspect and not (before and before.suspect):
            price, believed = quote.suspect.furthest_from(quote)
            log.warning("quote_suspect", ticker=ticker, price=plain(price), believed=plain(believed))
        if quote.feed_time and not (before and before.feed_time):
            log.warning("feed_ahead", ticker=ticker, seconds=round((quote.feed_time - tx.now).total_seconds()))
