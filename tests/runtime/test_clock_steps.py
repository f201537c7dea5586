"""A clock that steps back an hour makes nothing wait for that hour."""

from datetime import timedelta

from tests.core.exits.test_brokers import bought, quote, sells
from tests.harness import buy
from tests.runtime.node import clock
from tests.runtime.rig import rigged, wait


def step_back(rig):
    engine = rig.node.engine
    engine.clock = engine.writer._clock = lambda: clock() - timedelta(hours=1)


@rigged()
async def test_the_books_are_still_compared(rig):
    step_back(rig)
    rig.venue.trade("TLT", 7, 700)
    await wait(6)
    assert rig.stopped_by == "drift"


@rigged()
async def test_a_stop_whose_sell_was_refused_tries_again(rig):
    await bought(rig)
    rig.faults.add("rejection")
    await quote(rig, 440)
    rig.faults.clear()
    step_back(rig)
    await quote(rig, 440)
    await wait(6)
    assert [it.now.status for it in sells(rig)] == ["rejected", "open"]


@rigged()
async def test_an_order_that_could_not_be_sent_still_grows_stale(rig):
    rig.faults.add("failed read")
    await rig.restart()
    (id,) = await rig.place(buy("SPY", quantity=1))
    step_back(rig)
    await wait(10)
    assert "stale" in (await rig.order(id)).reason


@rigged()
async def test_an_unknown_order_still_stops_the_account(rig):
    rig.faults.add("timeout before accepting")
    await rig.place(buy("SPY", quantity=1))
    step_back(rig)
    await wait(7)
    assert rig.stopped_by == "order_unknown"


@rigged(started=False)
async def test_the_brokers_rules_are_asked_for_again(rig):
    rig.faults.add("failed read")
    await rig.restart()
    rig.faults.clear()
    step_back(rig)
    await wait(3)
    assert rig.account.broker.rules == rig.venue.asset_rules
