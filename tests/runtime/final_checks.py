"""What must hold once a history's faults have stopped."""

import asyncio
from contextlib import suppress
from functools import partial

from gateway.core.orders import cancel
from tests.runtime.model import nonzero
from tests.runtime.node import ACCOUNT
from tests.runtime.operators import ENOUGH_CASH
from tests.runtime.venue import PRICES

MATCHED = "matched with no operator"
_SECONDS_TO_NOTICE, _SECONDS_TO_RECOVER = 30, 60
# A difference in cash alone is put down to a payment for 2 minutes, and the broker lists each within 6 s.
_SECONDS_TO_LIST, _SECONDS_FOR_A_PAYMENT = 8, 120
# A feed's three ticks, and then the longest pause after a sell that failed.
_SECONDS_TO_FIRE, _SECONDS_TO_SELL = 6, 75
_NEVER_SENT = "never sent: "


async def eventually(history, check, seconds, meanwhile=None, entries=True):
    """Runs `check` until it passes. The broker fills what is at the market, and does nothing else."""
    skipped_at = 0
    for half_second in range(seconds * 2):
        assert not history.broken
        with suppress(AssertionError):
            return check(history)
        if meanwhile:
            await meanwhile()
        if half_second - skipped_at >= _SECONDS_TO_LIST * 2 and _may_await_a_payment(history):
            skipped_at = half_second
            asyncio.get_running_loop().now += _SECONDS_FOR_A_PAYMENT
        await asyncio.sleep(0.5)
        history.venue.fill_marketable(entries)
    return check(history)


async def check_left_alone(history):
    """With no operator, the books come to match the broker, or the account is stopped and says why."""
    await eventually(history, _check_quiet, _SECONDS_TO_NOTICE)
    history.seen[await eventually(history, _check_matched_or_stopped, _SECONDS_TO_NOTICE)] += 1


async def check_recovery(history):
    await eventually(history, _check_all_well, _SECONDS_TO_RECOVER, history.operator.look)


async def check_trading(history):
    """Whatever has happened, a bot's order is admitted, is filled and is booked."""
    for turn, ticker in enumerate(history.random.sample(list(PRICES), len(PRICES)) * 2):
        await _cancel_orders(history, ticker)
        await eventually(history, partial(_check_ready, ticker), _SECONDS_TO_SELL, partial(_clear, history, ticker))
        ids = await history.send(f"last.{turn}", history.bots.small_order(ticker))
        await eventually(history, partial(_check_ended, ids), _SECONDS_TO_SELL)
        if any(history.model.orders[id].ending == "filled" for id in ids):
            await check_recovery(history)
            return
    raise AssertionError(f"the account never traded again: {history.acknowledged[f'last.{turn}']}")


async def check_stops(history):
    """Every price goes through every stop, in one step or in a crash, and each sells."""
    if not (armed := len(history.account.exits)):
        return
    if history.random.random() < 0.2:
        await history.faults.restart_with_a_wrong_file()
        await asyncio.sleep(0.1)
        await history.until(lambda: not history.node.died.is_set(), "the gateway did not start")
    for ticker in PRICES:
        price, way = history.market.prices[ticker], -1 if history.model.positions[ticker] < 0 else 1
        stops = {id: it for id, it in history.model.stops.items() if (it.ticker, it.way) == (ticker, way)}
        last = (min if way > 0 else max)([price, *(_furthest_level(history, *it) for it in stops.items())])
        history.market.move(ticker, last / price * (100 - way * history.random.choice([3, 3, 60])) / 100)
    for check, seconds in (_check_fired, _SECONDS_TO_FIRE), (_check_sold, _SECONDS_TO_SELL):
        await eventually(history, check, seconds, history.operator.confirm_quotes, entries=False)
    history.seen["stops that sold at the end"] += armed - len(history.account.exits)
    history.seen["stops on too little to sell"] += len(history.account.exits)
    await check_recovery(history)


async def check_store(history):
    model = history.model
    model.check_books(await history.node.engine.store.load(), ACCOUNT)
    stored = {key: it for key, it in model.replies().items() if not key.startswith("strategy")}
    assert stored == history.acknowledged, "an acknowledged decision was lost or doubled"
    assert model.admitted().keys() == model.orders.keys(), "an admitted order was lost"


def matches(history):
    account, venue, ratio = history.account, history.venue, history.model.ratio
    books, tolerance = account.portfolio, history.policy.accounts[ACCOUNT].cash_tolerance
    held = {ticker: it.quantity / ratio(ticker) for ticker, it in books.positions.items()}
    open_there = {it.order.id for it in venue.open_tickets} - account.broker.foreign_orders
    open_here = {id for id, tracked in account.orders.items() if tracked.status != "new"}
    is_same_cash = abs(books.cash + books.margin - venue.cash) <= tolerance
    ours = held, {ticker: it.leverage for ticker, it in books.positions.items() if it.leverage}, open_here
    return is_same_cash and ours == (nonzero(venue.positions), venue.leverages, open_there)


async def _cancel_orders(history, ticker):
    for id, it in list(history.account.orders.items()):
        if it.order.ticker == ticker and not (it.exit_id or it.cancel_reason):
            await history.attempt(cancel, ACCOUNT, id, "on request")


async def _clear(history, ticker):
    """An answer to a question may place another order."""
    await history.operator.look()
    await _cancel_orders(history, ticker)


def _may_await_a_payment(history):
    """Those 2 minutes are skipped, as if the machine had been suspended, since they would double a history's cost."""
    lists_payments = hasattr(history.venue, "payments") and not history.is_paper
    return lists_payments and history.is_up and not (history.account.broker.drift or matches(history))


def _check_quiet(history):
    assert not (history.venue.on_its_way or history.node.died.is_set()), "the faults have not stopped"


def _check_matched_or_stopped(history):
    if history.is_paper or not history.has_account:
        return "left to the operator"
    if matches(history):
        _check_match(history)
        return MATCHED
    drift, control = history.account.broker.drift, history.ledger.controls.get(f"account {ACCOUNT}")
    # What stopped it first keeps its name, and a resume trips the account again.
    is_shown = drift or any(it.status == "unknown" for it in history.account.orders.values())
    is_stopped = control or (drift and not drift.unexplained)
    assert is_shown and is_stopped, "the books differ, and nothing stopped"
    for id, order in history.model.orders.items():
        _check_fate(history, id, order, may_be_behind=bool(drift and drift.is_current))
    return f"stopped for {'drift' if drift else 'an unknown order'}"


def _check_match(history):
    if not history.is_paper:
        assert matches(history), "an operator could not bring the books back"
        assert not history.account.broker.drift, "the books match, and a drift is shown"
        for id, order in history.model.orders.items():
            _check_fate(history, id, order)


def _check_all_well(history):
    assert not (why := history.obstacle()), f"an operator could not get the account going again: {why}"
    assert history.file is history.policy and history.model.listed == PRICES.keys(), "the file could not be mended"
    assert all(it.order.id in history.model.orders for it in history.venue.open_tickets), "a lost order is not shown"
    _check_match(history)


def _check_ready(ticker, history):
    _check_all_well(history)
    account = history.account
    assert not any(it.order.ticker == ticker and not it.exit_id for it in account.orders.values()), "a cancel is stuck"
    assert account.portfolio.available_cash() >= ENOUGH_CASH, "a deposit never arrived"
    for name in PRICES:
        is_fresh = abs(history.clock() - history.ledger.quotes[name].time).total_seconds() < 30
        assert is_fresh and history.is_quoted(name), f"no quote of {name} is taken"


def _check_ended(ids, history):
    assert all(history.model.orders[id].ending for id in ids), "the last order was lost"


def _check_fired(history):
    stops = history.account.exits.values()
    is_busy = (it.order_id or it.held_by or (it.stop_order and it.stop_order.reached_at) for it in stops)
    assert all(is_busy), "a stop neither sold nor said why"


def _check_sold(history):
    left = [it.held_by for it in history.account.exits.values() if not (it.held_by and _is_dust(history, it))]
    assert not left, f"a stop never sold, and nothing stood in its way: {left}"


def _is_dust(history, stop):
    """A part of a share that a reverse split left, or so little of a coin that the fee would take all it fetches."""
    worth = stop.quantity * history.market.prices[stop.ticker] / history.model.ratio(stop.ticker)
    is_untradable = stop.quantity < history.venue.asset_rules[stop.ticker].steps["gtc"]
    return is_untradable or worth < history.policy.accounts[ACCOUNT].fee_per_order


def _furthest_level(history, id, stop):
    buy = history.model.orders.get(id)
    return stop.level or stop.trail * (buy.value / buy.quantity if buy and buy.quantity else stop.start)


def _check_fate(history, id, order, may_be_behind=False):
    """An order is as the broker has it, unless the drift that is shown, or one that was adopted, holds the rest."""
    ticket, tracked = history.venue.ticket(id), history.account.orders.get(id)
    if ticket is None:
        is_waiting = tracked and (order.is_stop_order or any(it in history.account.orders for it in order.funded_by))
        assert not order.quantity, f"order {id} has a fill that never happened"
        assert order.ending or is_waiting or tracked.status == "unknown", f"order {id} was lost"
        if order.is_sent and order.ending:
            assert order.reason.startswith(("resolved by", _NEVER_SENT)), f"order {id} was given up without evidence"
        return
    assert not order.reason.startswith(_NEVER_SENT), f"order {id} is said not to have been sent"
    booked, real = (order.quantity, order.value), (ticket.now.filled_quantity, ticket.now.filled_value)
    assert booked <= real, f"order {id} has a fill that never happened"
    if order.ending and (may_be_behind or history.adoption_checks.settled.get(id) == real[0]):
        booked = real
    # A restored store sends no cancel yet, so it can only name an order that an operator wrongly declared absent.
    if order.ending and ticket.is_open and history.model.awaits_resume and id in history.send_checks.resolved:
        drift = history.account.broker.drift
        shown = history.account.broker.foreign_orders.union(it.name for it in (drift.differences if drift else ()))
        assert id in shown, f"order {id} works unseen"
    else:
        assert (booked, not order.ending) == (real, ticket.is_open), f"order {id} is not as the broker has it"
