"""Repeats and contradictions among the actions of one batch."""

from contracts.actions import Action, stated_values
from contracts.decisions import Verdict, verdict_on
from contracts.findings import finding
from gateway.parsing.quoting import listed


def settle_conflicts(entries: list[Action | Verdict]) -> list[Action | Verdict]:
    """A copy of `entries` in which repeats, and orders for one ticker that differ, are rejected.

    Verdicts take no part, so an action that broke the contract never harms a sibling.
    """
    settled = entries.copy()
    if len({entry.ticker for entry in entries}) == len(entries):
        return settled
    firsts: dict[tuple[object, ...], Action] = {}
    orders_by_ticker: dict[str, dict[int, Action]] = {}
    for place, entry in enumerate(entries):
        if not isinstance(entry, Action):
            continue
        first = firsts.setdefault(stated_values(entry), entry)
        if first is not entry:
            settled[place] = verdict_on(entry, finding("duplicate_action", first=first.index))
        elif entry.action != "hold":
            orders_by_ticker.setdefault(entry.ticker, {})[place] = entry
    for ticker, by_place in orders_by_ticker.items():
        orders = list(by_place.values())
        if len(orders) > 1 and not _is_ladder(orders):
            conflict = finding("conflicting_actions", indexes=listed([each.index for each in orders]), ticker=ticker)
            for place, order in by_place.items():
                settled[place] = verdict_on(order, conflict)
    return settled


def _is_ladder(orders: list[Action]) -> bool:
    """Whether these are limit orders on one side, each at a price of its own."""
    prices = {order.limit_price for order in orders}
    return None not in prices and len(prices) == len(orders) and len({order.action for order in orders}) == 1
