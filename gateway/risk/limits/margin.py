"""Limits on leverage, and on how near an entry comes to liquidation."""

from collections.abc import Iterator
from decimal import ROUND_DOWN, ROUND_UP, Decimal

from msgspec.structs import replace

from contracts.amounts import ONE, PERCENT, ZERO
from contracts.findings import Finding, finding
from gateway.risk.exit_checks import beyond_liquidation, nearest_stop, shown_price
from gateway.risk.limits.proposal import Objection, Proposal
from gateway.risk.measures import equity, holdings, percent, ratio
from portfolio import Portfolio, valuation
from portfolio.kinds import Mark, MarkOf
from portfolio.position import FLAT

_CENT = Decimal("0.01")
_LEAST = Decimal("1e-18")


def max_leverage(it: Proposal, limit: Decimal) -> Objection | None:
    observed, room = it.order.leverage, None
    if it.snapshot.kind.lends:
        whole, before = equity(it.snapshot), it.gross_exposure_before
        observed, room = ratio(before + it.notional, whole), (whole * limit - before) / it.order.price
    if observed is None or observed <= limit:
        return None
    return Objection(finding("max_leverage", observed=observed, limit=limit), limit, observed, room)


def min_liquidation_distance_pct(it: Proposal, limit: Decimal) -> Objection | None:
    if (slack := _slack(it, it.order.quantity, limit)) is None or slack >= ZERO:
        return None
    price, now = _liquidation_price(it) or ZERO, _mark_price(it)
    observed = max(ZERO, percent(price - now if it.order.short else now - price, now, ROUND_DOWN))
    ticker, shown = it.order.ticker, shown_price(price)
    why = finding("min_liquidation_distance_pct", ticker=ticker, observed=observed, price=shown, limit=limit)
    return Objection(why, limit, observed, _room(it, slack, limit))


def maintenance_margin(it: Proposal) -> Objection | None:
    """No setting or shadow mode lets an entry start out below maintenance."""
    if (slack := _slack(it, it.order.quantity, ZERO)) is None or slack > ZERO:
        return None
    why = finding(
        "insufficient_margin", ticker=it.order.ticker, short_by=max(_CENT, (-slack).quantize(_CENT, ROUND_UP))
    )
    room = _room(it, slack, ZERO)
    return Objection(why, room=room and room - _LEAST)


def is_margined_at(it: Proposal, quantity: Decimal) -> bool:
    """Whether a smaller entry passes these too. Added to a losing perpetual, it may bring too little margin."""
    smaller, least = replace(it, order=replace(it.order, quantity=quantity)), it.limits.min_liquidation_distance_pct
    if least and not it.limits.is_shadow("min_liquidation_distance_pct"):
        return min_liquidation_distance_pct(smaller, least) is None
    return maintenance_margin(smaller) is None


def liquidation_note(it: Proposal) -> Finding | None:
    """An entry moves the liquidation price of the whole position, and so perhaps past an earlier stop."""
    if not it.order.leverage:
        return None
    furthest = max if it.order.short else min
    stops = [each.nearest_stop for each in it.snapshot.exits_on(it.order.ticker).values()]
    stop = furthest(filter(None, (*stops, nearest_stop(it.order, it.fill_price))), default=None)
    return None if stop is None else beyond_liquidation(stop, _liquidation_price(it), it.order.short)


def _liquidation_price(it: Proposal) -> Decimal | None:
    return valuation.liquidation_price(_books_after(it, it.order.quantity), it.order.ticker, _marks(it))


def _slack(it: Proposal, quantity: Decimal, move_pct: Decimal) -> Decimal | None:
    """The excess over maintenance once `quantity` has filled, and the price has moved against it by `move_pct`."""
    if not it.snapshot.kind.carries_shorts:
        return None
    move = ONE + (move_pct if it.order.short else -move_pct) * PERCENT
    return valuation.excess(_books_after(it, quantity), it.order.ticker, _marks(it, move))


def _room(it: Proposal, slack: Decimal, move_pct: Decimal) -> Decimal | None:
    """The quantity at which the slack runs out, which it does in proportion."""
    before = _slack(it, ZERO, move_pct) or ZERO
    return it.order.quantity * before / (before - slack) if before > ZERO else None


def _books_after(it: Proposal, quantity: Decimal) -> Portfolio:
    """The books once every working entry, and `quantity` of this one, has filled. Other holdings count as cash."""
    snapshot, order, price = it.snapshot, it.order, it.fill_price
    books, market, ticker = snapshot.portfolio, snapshot.market, order.ticker
    changes = {other: value for other, value in snapshot.entering().items() if other != ticker}
    for close in snapshot.awaited_by(order):
        changes[close.ticker] = changes.get(close.ticker, ZERO) - close.quantity * snapshot.mid_of(close)
    elsewhere = sum(value * market.maintenance(other, books.quantity(other) < ZERO) for other, value in changes.items())
    fills, sign = [(quantity, price), *_working_fills(it)], -1 if order.short else 1
    total, values = sum((size for size, _ in fills), ZERO), [size * at for size, at in fills]
    held = books.positions.get(ticker, FLAT)
    after, _, paid = books.accounting.trade(held, sign * total, sign * sum(values, ZERO), order.leverage)
    cash = books.cash + paid - sum(map(snapshot.settings.costs.fee, values)) - elsewhere
    if books.accounting.lends:
        whole, own = holdings(snapshot, snapshot.name, but=ticker), market.mark(ticker, held)
        cash += whole.worth - whole.maintenance - own.value + abs(own.value) * own.maintenance
    return replace(books, cash=cash, positions={ticker: after})


def _working_fills(it: Proposal) -> Iterator[tuple[Decimal, Decimal]]:
    """The quantity and price of the ticker's other entries. One that fills first has lost by the time this one does."""
    snapshot, order, start = it.snapshot, it.order, _mark_price(it)
    touch = snapshot.settings.costs.slipped(it.quote.price(order.side), order.side)
    working = [(other.order, other.unfilled) for other in snapshot.staying(order.ticker)]
    for other, size in working + [(rung, rung.quantity) for rung in snapshot.orders_on.get(order.ticker, ())]:
        if other.intent != order.intent:
            continue
        price = (max if order.short else min)(touch, other.limit_price or touch)
        if price <= start if order.short else price >= start:
            yield size, price
        elif not snapshot.kind.is_isolated:
            # One that rests further away shows no gain yet. A perpetual's would add margin that may come too late.
            yield size, start


def _mark_price(it: Proposal) -> Decimal:
    """A limit order that rests fills only once the market has come to it."""
    return (max if it.order.short else min)(it.quote.mid, it.fill_price)


def _marks(it: Proposal, move: Decimal = ONE) -> MarkOf:
    price, maintenance = _mark_price(it) * move, it.snapshot.market.maintenance(it.order.ticker, it.order.short)
    return lambda _, position: Mark(position.quantity * price, maintenance)
