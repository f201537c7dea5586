"""The routes for a quote feed."""

from msgspec import Struct
from msgspec.structs import replace

from contracts.market import Quote
from contracts.views import QuotesTaken
from gateway.api.access import ANY_TOKEN, FEEDS, OPERATORS
from gateway.api.routing import Call, Routes
from gateway.config.quotes import QuoteTable, quotes_in
from gateway.config.values import Flag
from gateway.monitoring.logs import log

routes = Routes()

_MOST_LOGGED = 100


class QuotesQuery(Struct, frozen=True):
    confirm: Flag = False
    """An operator's word that these prices are real, however far they lie from the last ones."""


@routes("PUT", "/v1/quotes", FEEDS)
async def put_quotes(call: Call, query: QuotesQuery, body: QuoteTable) -> QuotesTaken:
    """Set quotes, all or none. Resting paper orders that they cross are filled."""
    if query.confirm:
        OPERATORS.admit(call.caller)
    quotes = quotes_in(body)
    taken = await call.engine.take_quotes(quotes, confirm=query.confirm)
    if query.confirm:
        log.info("quotes_confirmed", by=call.caller.author, tickers=sorted(quotes)[:_MOST_LOGGED])
    return taken


@routes("GET", "/v1/quotes", ANY_TOKEN)
async def get_quotes(call: Call) -> dict[str, Quote]:
    """The believed quotes. One without a time is a fixed price from the configuration, for paper accounts only."""
    ledger = call.engine.ledger
    live = {ticker: replace(it, jump=None) if it.jump else it for ticker, it in ledger.quotes.items()}
    quotes, converted = ledger.fixed_quotes | live, ledger.policy.in_subunits
    # In the unit that PUT takes, so that one which is sent back to confirm it means the same.
    return quotes | {key: quotes[key].repriced(it.as_quoted) for key, it in converted.items() if key in quotes}
