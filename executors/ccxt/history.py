"""Lists a market's past orders, at the exchanges where a listing can be proved complete."""

from collections.abc import Mapping
from typing import NamedTuple

from executors.ccxt.convert import Record
from executors.ccxt.exchange import Exchange
from executors.protocol import BrokerError

HOUR = 3_600_000
DAY = 24 * HOUR
_MOST_REQUESTS = 200


class Listing(NamedTuple):
    """An exchange's limits on listing orders, from its own documents. CCXT's `features` overstate the spans."""

    methods: tuple[str, ...]
    page: int
    span: int
    """Of one request, in milliseconds."""
    kept: int
    """How far back an order with a fill is listed."""
    has_latest: bool = False
    """Whether a request without times gives the latest orders, open ones included, however old they are."""
    params: Mapping[str, object] = {}


async def unlisted(exchange: Exchange, symbol: str, since: int) -> list[Record]:
    raise BrokerError(f"{exchange.id} is not known to list all past orders with their client ids")


async def past_orders(listing: Listing, exchange: Exchange, symbol: str, since: int) -> list[Record]:
    """Every order placed from `since`, in milliseconds. Raises if the list may be incomplete."""
    if since < exchange.milliseconds() - listing.kept:
        raise BrokerError(f"{exchange.id} lists only the orders of the last {listing.kept // DAY} days")
    found: list[Record]
    if listing.has_latest:
        found = await exchange.fetch_orders(symbol, None, listing.page)
        is_whole = len(found) < listing.page or min(it["timestamp"] for it in found) < since
    else:
        # First, so that one which ends meanwhile is listed twice rather than never.
        found, is_whole = await exchange.fetch_open_orders(symbol, None, listing.page, {**listing.params}), False
        if len(found) >= listing.page:
            raise BrokerError(f"{symbol} has {listing.page} open orders or more, which is too many to list")
    for method in () if is_whole else listing.methods:
        found += await _by_spans(exchange, method, symbol, since, listing)
    return list({it["id"]: it for it in found if it["timestamp"] >= since}.values())


async def _by_spans(exchange: Exchange, method: str, symbol: str, since: int, listing: Listing) -> list[Record]:
    """Lists orders one time span at a time. A full page may be missing some, so its span is halved and asked again."""
    end = exchange.milliseconds() + HOUR  # The exchange's clock may be ahead.
    step = listing.span - HOUR
    spans = [(start, min(start + step, end)) for start in range(since, max(end, since + 1), step)]
    found: list[Record] = []
    for _ in range(_MOST_REQUESTS):
        start, until = spans.pop()
        # They overlap, since an exchange may leave out an order that lies on a bound.
        page = await getattr(exchange, method)(symbol, start - 1, listing.page, {"until": until, **listing.params})
        if len(page) < listing.page:
            found += page
        elif until - start <= 1:
            break
        else:
            spans += [(start, middle := (start + until) // 2), (middle, until)]
        if not spans:
            return found
    raise BrokerError(f"the orders of {symbol} are too many to list")
