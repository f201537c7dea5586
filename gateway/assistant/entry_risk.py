"""Says what an entry on a margin or perpetual account puts at stake: its exit prices, margin and liquidation price."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from msgspec.structs import replace

from contracts.action_table import LEVELS
from contracts.amounts import plain, trimmed
from contracts.exits import Trigger
from gateway.risk.exit_checks import shown_price
from gateway.risk.limits.proposal import Proposal
from portfolio import Portfolio, valuation
from portfolio.armed_exits import price_of
from portfolio.position import FLAT

_CENT = Decimal("0.01")
_NAMES = {"stop_loss": "stop", "take_profit": "take profit", "trailing_stop": "trailing stop"}


def risk_lines(proposals: Sequence[Proposal]) -> dict[int, str]:
    """By the index of the action. A position's figures are those once this order and the earlier ones have filled."""
    lines, books = {}, None
    for it in proposals:
        books = _filled(books or it.snapshot.portfolio, it)
        if it.order.opens and books.accounting.carries_shorts and (parts := [*_levels(it), *_margin(books, it)]):
            lines[it.action.index] = "; ".join(parts)
    return lines


def _filled(books: Portfolio, it: Proposal) -> Portfolio:
    order = it.order
    quantity = order.quantity if order.side == "buy" else -order.quantity
    held = books.positions.get(order.ticker, FLAT)
    after, _, cash = books.accounting.trade(held, quantity, quantity * it.fill_price, order.leverage)
    return replace(books, cash=books.cash + cash, positions=books.positions | {order.ticker: after})


def _levels(it: Proposal) -> Iterator[str]:
    entry = it.fill_price
    for key in LEVELS:
        trigger: Trigger = "take_profit" if key == "take_profit" else "stop_loss"
        if price := price_of(getattr(it.order, key), trigger, entry, it.order.short):
            yield f"{_NAMES[key]} at {plain(shown_price(price))}, {'above' if price > entry else 'below'} the entry"


def _margin(books: Portfolio, it: Proposal) -> Iterator[str]:
    if not books.accounting.is_isolated:
        return
    order, position = it.order, books.positions[it.order.ticker]
    posted = books.accounting.reserves(order.quantity * it.fill_price, order.leverage)
    price = valuation.liquidation_price(books, order.ticker, it.snapshot.market.mark)
    yield f"posts {plain(trimmed(posted, _CENT))} of margin"
    liquidation = f"a liquidation price near {plain(shown_price(price))}" if price else "no liquidation price"
    side = "short" if order.short else "long"
    yield f"leaves the account {side} {plain(abs(position.quantity))} {order.ticker}, with {liquidation}"
