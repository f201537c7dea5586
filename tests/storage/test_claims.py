"""An order whose claim meets a failed commit, on the fake clock."""

import asyncio
from datetime import timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from gateway.core.dispatch import claim
from gateway.core.orders import cancel
from gateway.core.price_caps import has_rested
from gateway.runtime.claims import claimed
from portfolio.orders import TrackedOrder
from tests.executors.standin import order as an_order
from tests.harness import MONDAY, Core, buy
from tests.runtime.node import ACCOUNT
from tests.runtime.rig import rigged, wait

LANDS, FAILS = "commit that fails and lands", "commit that fails"
SECOND = timedelta(seconds=1)


async def failed_claim(rig, fault):
    """The order's id, and the task whose first claim of it has just failed."""
    await rig.restart(dispatchers=0)
    (id,) = await rig.place(buy("SPY", quantity=1))
    rig.faults.add(fault)
    failures = rig.node.engine.writer.failures
    task = asyncio.create_task(claimed(rig.node.engine, ACCOUNT, id))
    while rig.node.engine.writer.failures == failures:
        await wait(0)
    rig.faults.clear()
    return id, task


@pytest.mark.parametrize("fault", [LANDS, FAILS])
def test_one_of_two_callers_at_the_same_instant_gets_the_order(fault):
    @rigged()
    async def test(rig):
        id, first = await failed_claim(rig, fault)
        assert await claimed(rig.node.engine, ACCOUNT, id) is None
        assert (await first).id == id

    test()


@rigged()
async def test_a_claim_that_did_not_land_gives_no_right_to_another_nodes_order(rig):
    id, first = await failed_claim(rig, FAILS)
    await wait(0.001)
    assert (await rig.run(claim, id)).id == id
    assert await first is None and (await rig.order(id)).status == "sent"


@rigged()
async def test_an_order_that_was_cancelled_meanwhile_ends_unsent(rig):
    id, first = await failed_claim(rig, LANDS)
    await rig.run(cancel, id, "a halt")
    assert await first is None
    order = await rig.order(id)
    assert (order.status, order.reason, rig.account.portfolio.reserved_cash) == ("cancelled", "never sent: a halt", 0)


@rigged()
async def test_an_order_that_grew_stale_meanwhile_ends_unsent(rig):
    id, first = await failed_claim(rig, LANDS)
    rig.faults.add(FAILS)
    await wait(3.5)
    assert not first.done()
    rig.faults.clear()
    assert await first is None
    order = await rig.order(id)
    assert (order.status, "stale" in order.reason, rig.account.portfolio.reserved_cash) == ("cancelled", True, 0)


def test_a_capped_order_in_doubt_is_not_taken_for_resting_while_it_may_yet_be_sent():
    core = Core()
    tracked = TrackedOrder(an_order(), "paper", "", MONDAY, sent_at=MONDAY, price_cap=Decimal(51000))

    def first_second_at_rest(status):
        times = (
            it for it in range(60) if has_rested(core.ledger, replace(tracked, status=status), MONDAY + SECOND * it)
        )
        return next(times)

    assert [first_second_at_rest(it) for it in ("open", "sent", "unknown")] == [10, 30, 30]
