"""Exits at a broker that is slow, refuses, or fills in part."""

from datetime import timedelta
from decimal import Decimal

from contracts.market import Quote
from gateway.core.quotes import take_quotes
from gateway.core.transaction import Transaction
from tests.harness import buy, sell
from tests.runtime.rereading import replayed
from tests.runtime.rig import rigged, wait

PATIENT = 'limits.max_quote_age = "1h"'


async def quote(rig, price):
    await rig.node.run(take_quotes, {"SPY": Quote(Decimal(price), Decimal(price))})
    await wait(0.5)


async def bought(rig, filled=None, **fields):
    (id,) = await rig.place(buy("SPY", quantity=10, **{"stop_loss": 450} | fields))
    rig.fill(id, filled)
    await wait(2)
    return id


def sells(rig):
    return [it for it in rig.venue.tickets if it.order.side == "sell" and it.order.limit_price is None]


def exits(rig):
    return [(it.quantity, it.held_by) for it in rig.account.exits.values()]


async def assert_replays(rig):
    for policy in (None, rig.policy):
        changes, summary = await replayed(rig.disk, policy)
        assert (changes, summary.notes, summary.accounts[0].equity_after) == ([], [], summary.accounts[0].equity_before)


@rigged()
async def test_a_partly_filled_buy_is_covered_for_what_filled_and_its_rest_is_cancelled(rig):
    id = await bought(rig, 4, limit_price=500, stop_loss="10%")
    rig.fill(id, 4, Decimal(480))
    await wait(6)
    assert [(it.quantity, it.stop_loss) for it in rig.account.exits.values()] == [(8, 441)]
    await quote(rig, 441)
    assert ([it.order.quantity for it in sells(rig)], rig.venue.ticket(id).now.status) == ([8], "cancelled")
    rig.venue.fill(sells(rig)[0])
    rig.fill(id, 1)
    await wait(20)
    assert [it.order.quantity for it in sells(rig)] == [8, 1]
    await assert_replays(rig)


@rigged(PATIENT)
async def test_a_working_sell_is_not_sent_again_even_after_a_restart(rig):
    await bought(rig)
    await quote(rig, 440)
    await rig.restart()
    await quote(rig, 430)
    await wait(120)
    assert (len(sells(rig)), exits(rig)) == (1, [(10, "order_not_filled")])


@rigged(PATIENT)
async def test_a_refused_sell_is_held_and_tried_again_ever_more_slowly(rig):
    await bought(rig)
    rig.faults.add("rejection")
    await quote(rig, 440)
    await wait(170)  # At about 0, 5, 15, 35, 75 and 135 seconds.
    assert (len(sells(rig)), exits(rig), len(rig.events("ExitHeld"))) == (6, [(10, "order_not_filled")], 1)
    rig.faults.clear()
    await wait(40)
    rig.venue.fill(sells(rig)[-1])
    await wait(100)
    assert (len(sells(rig)), exits(rig), rig.venue.positions["SPY"]) == (7, [], 0)
    await assert_replays(rig)


@rigged(PATIENT)
async def test_what_a_sell_leaves_is_sold_by_another(rig):
    await bought(rig)
    await quote(rig, 440)
    rig.venue.fill(sells(rig)[0], 3)
    await wait(60)
    assert (len(sells(rig)), exits(rig)) == (1, [(7, "order_not_filled")])
    rig.venue.end(sells(rig)[0], "expired")
    await wait(15)
    assert [it.order.quantity for it in sells(rig)] == [10, 7]
    await assert_replays(rig)


@rigged(PATIENT)
async def test_a_sell_that_cannot_reach_the_broker_counts_as_held(rig):
    await bought(rig)
    rig.faults.add("failed read")
    await rig.restart()
    await quote(rig, 440)
    await wait(30)
    assert (sells(rig), exits(rig)) == ([], [(10, "order_not_filled")])
    rig.faults.clear()
    await wait(70)
    assert len(sells(rig)) == 1


@rigged()
async def test_a_stop_waits_for_the_cancel_of_a_resting_sell_and_sells_what_that_left(rig):
    await bought(rig)
    (resting,) = await rig.place(sell("SPY", pct=100, limit_price=600))
    rig.faults.add("lost cancel")
    await quote(rig, 440)
    await wait(20)
    assert (sells(rig), exits(rig), len(rig.events("ExitReached"))) == ([], [(10, "insufficient_position")], 1)
    rig.fill(resting, 4)
    rig.faults.clear()
    await wait(10)
    assert [it.order.quantity for it in sells(rig)] == [6]
    await assert_replays(rig)


@rigged()
async def test_a_bots_market_sell_is_left_to_fill(rig):
    await bought(rig)
    (id,) = await rig.place(sell("SPY", pct=100))
    await quote(rig, 440)
    assert rig.venue.ticket(id).is_open
    rig.fill(id)
    await wait(10)
    assert (len(sells(rig)), exits(rig)) == (1, [])


@rigged()
async def test_a_remainder_below_the_markets_step_ends_the_exit(rig):
    await bought(rig, "9.5")
    await quote(rig, 440)
    rig.venue.fill(sells(rig)[0])
    await wait(10)
    assert ([it.order.quantity for it in sells(rig)], exits(rig)) == ([9], [])
    await assert_replays(rig)


@rigged('[accounts.live.limits]\nquarantine = { rejections = 1, window = "1h" }')
async def test_a_quarantine_that_begins_while_it_sells_does_not_stop_it(rig):
    await bought(rig)
    await quote(rig, 440)
    await rig.decide(sell("GLD", pct=0))
    await wait(15)
    assert (rig.stopped_by, sum(it.is_open for it in sells(rig))) == ("quarantine", 1)
    assert len(sells(rig)) == 1


@rigged(PATIENT)
async def test_a_clock_that_steps_back_does_not_put_off_a_retry(rig):
    await bought(rig)
    rig.faults.add("rejection")
    await quote(rig, 440)
    (armed,) = rig.account.exits.values()
    tx = Transaction(rig.node.engine.ledger, armed.failed_at - timedelta(hours=1))
    take_quotes(tx, {"SPY": Quote(Decimal(440), Decimal(440))})
    assert [it.order.side for it in tx.orders.values()] == ["sell"]
