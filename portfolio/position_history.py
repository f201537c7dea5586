"""What an account held at a recent time, for a corporate action that is announced late."""

from collections.abc import Container
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

_MOST_SPANS = 12
_MOST_TICKERS = 1000
_EXACT_FOR = timedelta(days=14)
# A pause this short is joined without a search for a shorter one.
_CLOSE_ENOUGH = timedelta(seconds=1)


class Span(Struct, frozen=True, array_like=True, gc=False):
    """A run of changes to one position, with the position before the first."""

    first: datetime
    last: datetime
    quantity: Decimal
    cost: Decimal


def with_change(spans: tuple[Span, ...], new: Span) -> tuple[Span, ...]:
    """When full, it joins the two spans that lie closest. So it keeps the nights, in which ex-dates begin."""
    if len(spans) < _MOST_SPANS:
        return *spans, new
    is_old = new.first - spans[1].first > _EXACT_FOR
    if not is_old and new.first - spans[-1].last < _CLOSE_ENOUGH:
        return *spans[:-1], replace(spans[-1], last=new.last)
    spans = *spans, new
    pauses = [later.first - earlier.last for earlier, later in pairwise(spans)]
    at = 0 if is_old else pauses.index(min(pauses))
    return *spans[:at], replace(spans[at], last=spans[at + 1].last), *spans[at + 2 :]


def make_room(history: dict[str, tuple[Span, ...]], held: Container[str]) -> None:
    """For one more ticker. When it is full, the position that has been closed for longest is forgotten."""
    if len(history) < _MOST_TICKERS:
        return
    if closed := [(spans[-1].last, ticker) for ticker, spans in history.items() if ticker not in held]:
        del history[min(closed)[1]]


def first_since(spans: tuple[Span, ...], time: datetime) -> Span | None:
    """The first span that ends at `time` or later. If it begins earlier, the position at `time` is not known."""
    return next((it for it in spans if it.last >= time), None)
