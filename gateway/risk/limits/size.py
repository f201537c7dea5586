"""Limits on how much is bought. Each counts holdings, open orders and the batch's earlier actions."""

from collections.abc import Iterable
from decimal import ROUND_DOWN, Decimal

from msgspec.structs import replace

from contracts.amounts import PERCENT
from contracts.findings import finding
from gateway.risk.limits.proposal import Objection, Proposal
from gateway.risk.measures import equity, exposure, members, percent, removed_accounts, total_exposure


def max_order_notional(it: Proposal, limit: Decimal) -> Objection | None:
    if (observed := it.earlier_rungs + it.notional) <= limit:
        return None
    why = finding("max_order_notional", ticker=it.order.ticker, observed=observed, limit=limit)
    return Objection(why, limit, observed, (limit - it.earlier_rungs) / it.order.price)


def max_position_pct(it: Proposal, limit: Decimal) -> Objection | None:
    ticker = it.order.ticker
    if (over := _over_share(it, equity(it.snapshot), exposure(it.snapshot, (ticker,)), limit)) is None:
        return None
    observed, room = over
    return Objection(finding("max_position_pct", ticker=ticker, observed=observed, limit=limit), limit, observed, room)


def max_group_pct(it: Proposal, limits: dict[str, Decimal]) -> Objection | None:
    objections = []
    for group, limit in limits.items():
        tickers = it.snapshot.policy.groups[group]
        if it.order.ticker in tickers and (
            over := _over_share(it, equity(it.snapshot), exposure(it.snapshot, tickers), limit)
        ):
            observed, room = over
            why = finding("max_group_pct", group=group, observed=observed, limit=limit)
            objections.append(Objection(why, limit, observed, room))
    return _tightest(objections)


def max_total_exposure(it: Proposal, limits: dict[str, Decimal]) -> Objection | None:
    objections = []
    for scope, limit in limits.items():
        tickers = members(it.snapshot, scope)
        if tickers is not None and it.order.ticker not in tickers:
            continue
        before = total_exposure(it.snapshot, tickers) - it.replaced_value
        if (observed := before + it.notional) > limit:
            why = finding("max_total_exposure", scope=scope, observed=observed, limit=limit)
            why = replace(why, message=why.message + removed_accounts(it.snapshot, tickers))
            objections.append(Objection(why, limit, observed, (limit - before) / it.order.price))
    return _tightest(objections)


def min_cash_pct(it: Proposal, limit: Decimal) -> Objection | None:
    snapshot, order = it.snapshot, it.order
    cash = snapshot.cash_for(order.ticker)
    spendable = cash - equity(snapshot) * limit * PERCENT
    if order.reserved_cash <= spendable:
        return None
    observed = percent(cash - order.reserved_cash, equity(snapshot), ROUND_DOWN)
    costs = snapshot.settings.costs
    room = costs.quantity_within(spendable, order.limit_price or costs.slipped(order.price, "buy"))
    return Objection(finding("min_cash_pct", observed=observed, limit=limit), limit, observed, room)


def _over_share(it: Proposal, whole: Decimal, before: Decimal, limit: Decimal) -> tuple[Decimal, Decimal] | None:
    """The share of equity that the order would lead to, and the quantity that fits, if it is over `limit`."""
    before -= it.replaced_value
    room = whole * limit * PERCENT - before
    return (percent(before + it.notional, whole), room / it.order.price) if it.notional > room else None


def _tightest(objections: Iterable[Objection]) -> Objection | None:
    return min(objections, key=lambda objection: objection.room or 0, default=None)
