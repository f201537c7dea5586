"""A split that the books lack: nobody posted it, or a restore lost it. The account opens with 100 GLD at 200."""

from datetime import timedelta
from decimal import Decimal

import pytest

from contracts.problems import Problem
from gateway.core.exits import remove_exit
from gateway.core.reconcile import adopt
from tests.harness import MONDAY, buy, sell
from tests.runtime.rig import rigged, wait
from tests.runtime.test_restoring import backed_up, recover, restore, resume
from tests.runtime.test_split_lag import quote, sent, split


def held_at_broker(rig, quantity, price):
    rig.venue.positions["GLD"], rig.venue.avg_prices["GLD"] = Decimal(quantity), Decimal(price)


async def protect(rig, quantity=20, stop_loss=180):
    (id,) = await rig.place(buy("GLD", quantity=quantity, stop_loss=stop_loss))
    rig.fill(id)
    await wait(2)
    return id


async def sell_at(rig, price):
    await quote(rig, price)
    await wait(2)
    rig.venue.fill(rig.venue.tickets[-1])
    await wait(4)


def stops(rig):
    return [(it.quantity, it.stop_loss) for it in rig.account.exits.values()]


async def assert_refused(rig):
    with pytest.raises(Problem, match="average price of GLD suggests a split") as refusal:
        await rig.run(adopt, "ada", "the broker is right")
    assert (refusal.value.code, rig.account.portfolio.quantity("GLD")) == ("split_unposted", 120)


@pytest.mark.parametrize(
    ("ratio", "quantity", "price", "covered"),
    [("4", 480, 50, 80), ("3/2", 180, "133.34", 30), ("1/4", 30, 800, 5)],
)
def test_it_is_not_adopted_under_its_stops_and_they_work_once_it_is_posted_again(ratio, quantity, price, covered):
    @rigged()
    async def run(rig):
        await protect(rig)
        backup = backed_up(rig)
        await split(rig, ratio)
        held_at_broker(rig, quantity, price)
        await restore(rig, backup)
        await assert_refused(rig)
        await split(rig, ratio)
        await wait(5)
        await resume(rig)
        for part, sold in ("1", []), ("0.95", []), ("0.89", [("GLD", covered)]):
            await quote(rig, Decimal(price) * Decimal(part))
            await wait(2)
            assert sent(rig)[1:] == sold

    run()


@pytest.mark.parametrize(
    ("quantity", "price"),
    [(180, 100), (120, 100), (60, 100), (580, 50), (20, 800)],
    ids=[*(f"{it} sold, then 2 for 1" for it in (30, 60, 90)), "4 for 1, then 100 bought", "40 sold, then 1 for 4"],
)
def test_a_trade_does_not_hide_it_and_removing_the_exits_is_a_way_on(quantity, price):
    @rigged()
    async def run(rig):
        id = await protect(rig)
        held_at_broker(rig, quantity, price)
        rig.venue.cash += 100
        await wait(8)
        await assert_refused(rig)
        await rig.run(remove_exit, id, "ada")
        await rig.run(adopt, "ada", "the broker is right")
        assert rig.account.portfolio.quantity("GLD") == quantity

    run()


@rigged()
async def test_one_that_was_posted_for_a_later_day_does_not_explain_it(rig):
    await protect(rig)
    await split(rig, "4", effective=MONDAY + timedelta(days=5))
    held_at_broker(rig, 480, 50)
    await wait(8)
    await assert_refused(rig)


@pytest.mark.parametrize(
    ("quantity", "price"),
    [(240, 200), (240, 150), (240, 300), (60, 200), (120, 190), (120, 270), (120, 90)],
    ids=[
        *("doubled", "doubled at half the price", "doubled at twice the price", "half sold", "sold and bought again"),
        *("the cheap lots were sold first", "the dear lots were sold first"),
    ],
)
def test_a_trade_by_hand_is_adopted(quantity, price):
    @rigged()
    async def run(rig):
        await protect(rig)
        held_at_broker(rig, quantity, price)
        rig.venue.cash += 100
        await wait(8)
        await rig.run(adopt, "ada", "the broker is right")
        assert (rig.account.portfolio.quantity("GLD"), stops(rig)) == (quantity, [(20, 180)])

    run()


@pytest.mark.parametrize("history", ["tagged", "untagged"])
@pytest.mark.parametrize("sold", ["before", "after"])
@pytest.mark.parametrize(("ratio", "factor"), [("4", 4), ("2", 2), ("1/4", Decimal("0.25"))])
def test_a_stop_that_sold_unseen_is_spent_on_either_side_of_it_and_the_other_stays(ratio, factor, sold, history):
    @rigged()
    async def run(rig):
        await protect(rig)
        await protect(rig, quantity=48, stop_loss=150)
        backup = backed_up(rig)
        if sold == "before":
            await sell_at(rig, 179)
        await split(rig, ratio)
        held_at_broker(rig, rig.venue.positions["GLD"] * factor, Decimal(200) / factor)
        await wait(4)
        if sold == "after":
            await sell_at(rig, Decimal(179) / factor)
        orders = sent(rig)
        assert orders[2:] == [("GLD", 20 if sold == "before" else 20 * factor)]
        await restore(rig, backup, history)
        await split(rig, ratio)
        await wait(8)
        await recover(rig)
        await quote(rig, Decimal(179) / factor)
        await wait(4)
        assert (stops(rig), sent(rig)) == ([(48 * factor, Decimal(150) / factor)], orders)

    run()


@rigged()
async def test_a_stop_that_grew_and_sold_unseen_before_it_does_not_sell_again(rig):
    await protect(rig)
    backup = backed_up(rig)
    await rig.decide({"ticker": "GLD", "action": "set_exits", "stop_loss": 185})
    await sell_at(rig, 179)
    (id,) = await rig.place(buy("GLD", quantity=100, limit_price=200))
    rig.fill(id)
    await split(rig, "8")
    held_at_broker(rig, 800, 25)
    await restore(rig, backup)
    await split(rig, "8")
    await wait(8)
    await recover(rig)
    assert (rig.account.portfolio.quantity("GLD"), stops(rig)) == (800, [])


@pytest.mark.parametrize(("ratio", "factor"), [("4", 4), ("1/4", Decimal("0.25"))])
def test_a_bots_sell_after_it_is_not_taken_for_a_stop_of_that_many_old_shares(ratio, factor):
    @rigged()
    async def run(rig):
        await protect(rig)
        backup = backed_up(rig)
        await split(rig, ratio)
        held_at_broker(rig, 120 * factor, Decimal(200) / factor)
        await quote(rig, Decimal(200) / factor)
        await wait(4)
        (id,) = await rig.place(sell("GLD", quantity=20))
        rig.fill(id)
        await restore(rig, backup)
        await split(rig, ratio)
        await wait(8)
        await recover(rig)
        assert rig.account.portfolio.quantity("GLD") == 120 * factor - 20
        assert stops(rig) == [(20 * factor, Decimal(180) / factor)]

    run()
