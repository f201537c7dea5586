"""What must hold once a history's faults have stopped."""

import asyncio
from datetime import timedelta

from tests.runtime.model import nonzero
from tests.runtime.node import ACCOUNT
from tests.runtime.venue import PRICES

MATCHED = "ended matched"
# A feed's three ticks, and then the longest pause after a sell that failed.
_SECONDS_TO_FIRE, _SECONDS_TO_SELL = 6, 75
_SECONDS_TO_CANCEL = 6


async def check_store(history):
    model = history.model
    model.check_books(await history.node.engine.store.load(), ACCOUNT)
    stored = history.disk.execute("SELECT key, reply FROM decisions WHERE key IS NOT NULL").fetchall()
    assert sorted(stored) == sorted(history.acknowledged.items()), "an acknowledged decision was lost or doubled"
    assert model.admitted().keys() == model.orders.keys(), "an admitted order was lost"


async def check_orders_and_books(history):
    model, seen = history.model, history.seen
    # The gateway cancels a capped buy that has rested, and may be doing so just now.
    for _ in range(_SECONDS_TO_CANCEL):
        if not model.awaits_resume and any(it.cancel_reason for it in history.account.orders.values()):
            await asyncio.sleep(1)
    await check_store(history)
    for id, order in model.orders.items():
        _check_fate(history, id, order)
    control = history.node.engine.ledger.controls.get(f"account {ACCOUNT}")
    if matches(history):
        assert not history.account.broker.drift, "the books match, and a drift is shown"
        seen[MATCHED] += 1
        seen["matched, and waiting to be resumed"] += control is not None
    else:
        # A margin call that came first keeps its name, and a resume trips the account again.
        is_shown = history.account.broker.drift or any(it.is_in_doubt for it in history.account.orders.values())
        causes = "drift", "order_unknown", "restored", *["maintenance_margin"] * bool(is_shown)
        assert control and control.tripped in causes, "the books differ, and nothing stopped"
        seen[f"ended stopped: {control.tripped}"] += 1
    for _ in range(3):
        if matches(history) and not model.awaits_resume:
            return
        await history._operate()
        await asyncio.sleep(5)
        await history.wait_for_payments()
    assert matches(history) and not model.awaits_resume, "an operator could not bring the books back"


async def check_stops(history):
    """Every price goes through every stop, in one step or in a crash. Each sells, or gives a reason that is true."""
    if not (armed := len(history.account.exits)):
        return
    await history.lift_halt()
    for ticker in PRICES:
        price, way = history.market.prices[ticker], -1 if history.model.positions[ticker] < 0 else 1
        stops = {id: it for id, it in history.model.stops.items() if (it.ticker, it.way) == (ticker, way)}
        last = (min if way > 0 else max)([price, *(_furthest_level(history, *it) for it in stops.items())])
        history.market.move(ticker, last / price * (100 - way * history.random.choice([3, 3, 60])) / 100)
    for second in range(_SECONDS_TO_SELL):
        await asyncio.sleep(1)
        for ticket in history.venue.tickets:
            if ticket.is_open and ticket.order.limit_price is None:
                history.venue.fill(ticket, price=history.market.prices[ticket.order.ticker])
        stops = history.account.exits.values()
        # With a fast clock, the last quote that was taken may stay fresh for `max_quote_age`.
        if second >= _SECONDS_TO_FIRE + 60 * _is_clock_fast(history):
            assert all(it.order_id or it.held_by or _is_with_the_broker(it) for it in stops), (
                "a stop neither sold nor said why"
            )
        if not (left := [it.held_by for it in stops if not _is_excused(history, it)]):
            break
    assert not left, f"a stop never sold, and nothing stood in its way: {left}"
    history.seen["stops that sold at the end"] += armed - len(stops)
    history.seen.update(f"stops held at the end: {it.held_by}" for it in stops)


def _is_with_the_broker(stop):
    return stop.stop_order and stop.stop_order.reached_at


def _furthest_level(history, id, stop):
    buy = history.model.orders.get(id)
    return stop.level or stop.trail * (buy.value / buy.quantity if buy and buy.quantity else stop.start)


def _is_clock_fast(history):
    """By more than `max_quote_age`, so that every quote is stale."""
    return history.clock_error - history.market.lead > timedelta(minutes=1)


def _lost(history):
    return [it for it in history.venue.tickets if it.order.id not in history.model.orders]


def _is_excused(history, stop):
    return {
        "stale_quote": _is_clock_fast(history),
        "suspect_quote": _is_clock_fast(history),
        # A stop order that a restore lost has sold the shares.
        "drift": any(it.order.stop_price for it in _lost(history)),
        # An entry that a restore lost is not the gateway's to cancel, and gets a close refused as a wash trade.
        "order_not_filled": history.venue.asset_rules[stop.ticker].buys_block_sells
        and any(it.is_open and it.order.opens and it.order.ticker == stop.ticker for it in _lost(history)),
        "unknown_ticker": stop.ticker not in history.model.listed,
    }.get(stop.held_by, False)


def matches(history):
    account, venue = history.account, history.venue
    books, tolerance = account.portfolio, history.policy.accounts[ACCOUNT].cash_tolerance
    held = {ticker: it.quantity for ticker, it in books.positions.items()}
    open_there = {it.order.id for it in venue.tickets if it.is_open} - account.broker.foreign_orders
    open_here = {id for id, tracked in account.orders.items() if tracked.status != "new"}
    is_same_cash = abs(books.cash + books.margin - venue.cash) <= tolerance
    ours = held, {ticker: it.leverage for ticker, it in books.positions.items() if it.leverage}, open_here
    return is_same_cash and ours == (nonzero(venue.positions), venue.leverages, open_there)


def _check_fate(history, id, order):
    ticket, tracked = history.venue.ticket(id), history.account.orders.get(id)
    if ticket is None:
        is_waiting = tracked and (order.is_stop_order or any(it in history.account.orders for it in order.funded_by))
        assert not order.quantity, f"order {id} has a fill that never happened"
        assert order.ending or is_waiting or tracked.status == "unknown", f"order {id} was lost"
        if order.is_sent and order.ending:
            assert order.reason.startswith("resolved by"), f"order {id} was given up without evidence"
        return
    booked, real = (order.quantity, order.value), (ticket.now.filled_quantity, ticket.now.filled_value)
    may_be_hidden = history.model.awaits_resume or history.venue.seen["liquidation"]
    # An operator who steps in may settle a fill by adoption.
    # A restored store sends no cancel yet, so it can only name an order that an operator wrongly declared absent.
    if history.model.awaits_resume and id in history.send_checks.resolved and order.ending and ticket.is_open:
        assert id in [it.name for it in history.account.broker.drift.differences], f"order {id} works unseen"
    elif may_be_hidden and history.model.adoptions == 1 and order.ending and booked != real:
        # A sell that the backup missed, or a liquidation, can hide a late fill. Adoption then settles both.
        assert history.account.broker.drift, f"order {id} is not as the broker has it"
    elif history.model.adoptions == 1:
        assert (booked, not order.ending) == (real, ticket.is_open), f"order {id} is not as the broker has it"
    assert booked <= real, f"order {id} has a fill that never happened"
