"""Gives the core the prices inside a bar, as a feed would have, so that each stop fills at its own level."""

from collections.abc import Callable
from decimal import Decimal

from contracts.bars import Bar
from gateway.core.ledger import Ledger

_MOST_LEVELS_A_MOVE = 4000


def walk(ledger: Callable[[], Ledger], ticker: str, bar: Bar, quote: Callable[[Decimal], object]) -> None:
    """From the open to the worse extreme, the better one and the close. The order within a bar is not known."""
    at = bar.open
    if not opens_past_target(ledger(), ticker, bar):
        quote(at)
    is_short = sum(it.portfolio.quantity(ticker) for it in ledger().accounts.values()) < 0
    for end in (bar.high, bar.low, bar.close) if is_short else (bar.low, bar.high, bar.close):
        for _ in range(_MOST_LEVELS_A_MOVE):
            if at == end:
                break
            between = [it for it in _levels(ledger(), ticker, rising=end > at) if min(at, end) < it < max(at, end)]
            quote(at := (min if end > at else max)(between, default=end))


def opens_past_target(ledger: Ledger, ticker: str, bar: Bar) -> bool:
    """And goes on to the same exit's stop, which then comes first."""
    exits = (it for account in ledger.accounts.values() for it in account.exits.on(ticker))
    past = (it for it in exits if it.trigger(bar.open) == "take_profit")
    return any(it.trigger(bar.high if it.short else bar.low) in ("stop_loss", "trailing_stop") for it in past)


def _levels(ledger: Ledger, ticker: str, *, rising: bool) -> list[Decimal]:
    """Where an exit would fire, or a resting order fill, as the price moves that way."""
    found: list[Decimal | None] = []
    for account in ledger.accounts.values():
        for it in account.exits.on(ticker):
            found += (it.stop_loss, it.trailing_price) if it.short == rising else (it.take_profit,)
        found += (it.order.limit_price for it in account.orders.on(ticker))
    return [it for it in found if it]
