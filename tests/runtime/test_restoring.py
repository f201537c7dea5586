"""A backup is restored after the gateway has traded on. Nothing that it did since may be done twice."""

import sqlite3
from decimal import Decimal

import pytest

from contracts.brokers import PastOrder
from contracts.controls import Target
from contracts.market import Quote
from contracts.problems import Problem
from executors.protocol import BrokerError
from gateway.config import parse_config
from gateway.core.breakers import set_state
from gateway.core.decide import Submission
from gateway.core.dispatch import resolve
from gateway.core.quotes import take_quotes
from gateway.core.reconcile import adopt
from gateway.core.restore import Copy
from tests.core.exits.test_brokers import assert_replays
from tests.harness import batch, buy, outcomes, sell
from tests.runtime.node import ACCOUNT, Node, clock
from tests.runtime.rig import rigged, wait


def backed_up(rig):
    rig.disk.backup(copy := sqlite3.connect(":memory:"))
    return copy


async def restore(rig, backup, history="tagged"):
    async def listed(since):
        if history == "refused":
            raise BrokerError("not allowed")
        return [
            PastOrder(
                id_of(it.order), it.order.ticker, it.order.side, it.order.quantity, it.now.filled_quantity, it.is_open
            )
            for it in rig.venue.tickets
        ]

    def id_of(order):
        is_known = backup.execute("SELECT 1 FROM orders WHERE instr(body, ?)", [order.id.encode()]).fetchone()
        return order.id if history == "tagged" or is_known else f"{order.id[:16]}{'0' * 8}-0"

    await rig.node.kill()
    rig.disk, rig.node = backup, Node(backup, rig.venue, rig.faults.__contains__)
    rig.node.history = listed
    await rig.node.start(rig.policy, copy=Copy("a copy", clock()))
    await wait(20)


def resume(rig, state="active"):
    return rig.node.run(set_state, Target("account", ACCOUNT), state, "ada", "checked")


async def recover(rig):
    await rig.run(adopt, "ada", "the broker is right")
    await resume(rig)


async def quote(rig, price):
    await rig.node.run(take_quotes, {"GLD": Quote(Decimal(price), Decimal(price))})
    await wait(0.5)


async def fill_all(rig):
    for ticket in rig.venue.tickets:
        if ticket.is_open:
            rig.venue.fill(ticket)
    await wait(6)


async def protect(rig, *stops):
    for stop in stops:
        await rig.place(buy("GLD", quantity=10, stop_loss=stop))
    await fill_all(rig)


def stops(rig):
    return [(it.quantity, it.stop_loss) for it in rig.account.exits.values()]


@pytest.mark.parametrize("history", ["tagged", "untagged", "refused"])
def test_a_spent_stop_does_not_sell_again_and_the_other_still_does(history):
    @rigged()
    async def scenario(rig):
        await protect(rig, 180, 190)
        backup = backed_up(rig)
        await quote(rig, 189)
        await fill_all(rig)
        await restore(rig, backup, history)
        await quote(rig, 189)
        for state in ("active", "reducing"):
            with pytest.raises(Problem, match="books differ"):
                await resume(rig, state)
        await recover(rig)
        await quote(rig, 189)
        await fill_all(rig)
        assert (rig.venue.positions["GLD"], stops(rig)) == (110, [(10, 180)])
        await quote(rig, 179)
        await fill_all(rig)
        assert rig.venue.positions["GLD"] == 100

    scenario()


@rigged()
async def test_the_brokers_records_tell_a_stop_from_another_sale(rig):
    await protect(rig, 180, 190)
    backup = backed_up(rig)
    await rig.place(sell("GLD", quantity=30))
    await quote(rig, 189)
    await quote(rig, 200)
    await rig.place(buy("GLD", quantity=40))
    await fill_all(rig)
    await restore(rig, backup)
    await recover(rig)
    assert (rig.venue.positions["GLD"], stops(rig)) == (120, [(10, 180)])


@rigged()
async def test_stops_that_were_merged_and_spent_unseen_are_all_gone(rig):
    await protect(rig, 180, 185)
    backup = backed_up(rig)
    await rig.decide({"ticker": "GLD", "action": "set_exits", "stop_loss": 190})
    await rig.place(buy("GLD", quantity=40))
    await fill_all(rig)
    await quote(rig, 189)
    await fill_all(rig)
    await restore(rig, backup)
    await recover(rig)
    assert (rig.venue.positions["GLD"], stops(rig)) == (40, [])


@rigged()
async def test_a_stop_that_was_armed_and_spent_unseen_is_gone(rig):
    await rig.place(buy("GLD", quantity=10, stop_loss=190))
    backup = backed_up(rig)
    await fill_all(rig)
    await quote(rig, 189)
    await fill_all(rig)
    await restore(rig, backup)
    await recover(rig)
    assert stops(rig) == []


@rigged()
async def test_a_key_that_the_backup_never_saw_trades_once(rig):
    backup, retry = backed_up(rig), Submission(ACCOUNT, batch(sell("GLD", quantity=5)), key="again")
    await rig.node.engine.decide(retry)
    await wait(0.5)
    await fill_all(rig)
    await restore(rig, backup)
    assert outcomes(await rig.decide(buy("GLD", quantity=1))) == ["halted"]
    await recover(rig)
    await rig.restart()
    with pytest.raises(Problem, match=rig.venue.tickets[0].order.id) as refusal:
        await rig.node.engine.decide(retry)
    assert refusal.value.code == "key_reused"
    await rig.place(sell("GLD", quantity=5))
    assert len(rig.venue.tickets) == 2


@rigged()
async def test_an_order_that_looks_unsent_is_looked_up_and_never_sent(rig):
    sent, unsent = (
        it["order"]["id"] for it in (await rig.decide(sell("GLD", quantity=5), sell("TLT", quantity=5)))["verdicts"]
    )
    backup = backed_up(rig)
    await wait(0.5)
    rig.venue.tickets.remove(rig.venue.ticket(unsent))
    await fill_all(rig)
    await restore(rig, backup)
    assert ((await rig.order(sent)).status, rig.account.portfolio.quantity("GLD")) == ("filled", 95)
    with pytest.raises(Problem, match=unsent):
        await resume(rig)
    await rig.run(resolve, unsent, None, "ada", "it is not there")
    await resume(rig)
    await wait(5)
    assert len(rig.venue.tickets) == 1


@rigged()
async def test_no_resume_before_the_broker_has_been_asked_and_resting_orders_stay(rig):
    (resting,) = await rig.place(buy("GLD", quantity=1, limit_price=150))
    backup = backed_up(rig)
    rig.faults.add("failed read")
    await restore(rig, backup)
    with pytest.raises(Problem, match="not been compared") as refusal:
        await resume(rig)
    assert refusal.value.code == "not_reconciled"
    rig.faults.clear()
    await wait(5)
    await resume(rig)
    await wait(5)
    assert rig.venue.ticket(resting).is_open and rig.stopped_by is None


@rigged("limits.max_daily_loss_pct = 2")
async def test_a_loss_that_the_backup_missed_still_counts(rig):
    backup = backed_up(rig)
    rig.venue.cash -= 3000
    await restore(rig, backup)
    await recover(rig)
    assert rig.stopped_by == "max_daily_loss_pct"


async def _prices(since):
    return [(since, Decimal(500))]


@pytest.mark.parametrize("history", [[], _prices])
def test_an_executor_that_means_something_else_by_history_can_still_be_resumed(history):
    @rigged()
    async def scenario(rig):
        backup = backed_up(rig)
        await rig.node.kill()
        rig.disk, rig.node = backup, Node(backup, rig.venue, rig.faults.__contains__)
        rig.node.history = history
        await rig.node.start(rig.policy, copy=Copy("a copy", clock()))
        await wait(20)
        await resume(rig)
        assert (rig.account.broker.restore.history, rig.stopped_by) == ("unavailable", None)

    scenario()


@rigged()
async def test_a_drift_from_before_the_backup_cannot_be_adopted_in_place_of_a_comparison(rig):
    rig.venue.trade("TLT", 7, 700)
    await wait(6)
    backup = backed_up(rig)
    rig.venue.trade("TLT", 3, 300)
    rig.faults.add("failed read")
    await restore(rig, backup)
    with pytest.raises(Problem, match="since they were compared"):
        await recover(rig)
    rig.faults.clear()
    await wait(6)
    await recover(rig)
    assert rig.account.portfolio.quantity("TLT") == 210


@rigged()
async def test_a_what_if_follows_an_order_that_looked_unsent(rig):
    await rig.decide(sell("GLD", quantity=5))
    backup = backed_up(rig)
    await wait(0.5)
    rig.venue.fill(rig.venue.tickets[0], price=Decimal(190))
    await restore(rig, backup)
    await assert_replays(rig)


@rigged()
async def test_a_state_that_the_first_start_sets_cancels_no_order_that_only_looks_unsent(rig):
    (verdict,) = (await rig.decide(buy("GLD", quantity=10, stop_loss=190)))["verdicts"]
    backup = backed_up(rig)
    await wait(0.5)
    await fill_all(rig)
    rig.policy = parse_config("").policy
    await restore(rig, backup)
    assert ((await rig.order(verdict["order"]["id"])).status, stops(rig)) == ("filled", [(10, 190)])


@rigged()
async def test_a_buy_that_was_resolved_as_absent_and_whose_stop_sold_unseen_is_not_stopped_out_again(rig):
    rig.faults.add("timeout before accepting")
    (id,) = await rig.place(buy("GLD", quantity=10, stop_loss=190))
    await wait(8)
    rig.faults.clear()
    late = rig.account.orders[id].as_sent
    await rig.run(resolve, id, None, "ada", "it is not there")
    backup = backed_up(rig)
    await rig.venue.submit(late)
    rig.fill(id)
    await wait(8)
    await quote(rig, 189)
    await fill_all(rig)
    assert rig.venue.positions["GLD"] == 100
    rig.venue.trade("TLT", 7, 700)
    await restore(rig, backup)
    await recover(rig)
    await quote(rig, 189)
    rig.venue.trade("GLD", 5, 945)
    await wait(8)
    await fill_all(rig)
    assert (rig.venue.positions["GLD"], stops(rig)) == (105, [])
