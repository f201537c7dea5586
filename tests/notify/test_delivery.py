"""What is told of an account at a broker, and when. Seconds are simulated."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from contracts.controls import Target
from gateway.config import ConfigError, parse_config
from gateway.config.notify import Destination
from gateway.core.breakers import set_state
from gateway.notify.delivery import Delivery
from gateway.notify.senders import NotDelivered
from gateway.storage import StoreError
from tests.core.exits.test_brokers import PATIENT, bought, quote, sells
from tests.harness import buy, sell
from tests.runtime.rig import rigged, wait
from tests.runtime.test_stop_orders import offering


class Inbox(list):
    error, attempts = None, 0

    async def send(self, message):
        self.attempts += 1
        if self.error:
            raise self.error
        self.append(json.loads(message.payload))

    def of(self, type):
        return [it["data"] for it in self if it["type"] == type]


@asynccontextmanager
async def told(rig, inbox=None):
    inbox, engine = Inbox() if inbox is None else inbox, rig.node.engine
    delivery = Delivery(engine, "desk", Destination("http://localhost", "SECRET"), inbox, "http://localhost")
    task = asyncio.create_task(delivery.run(engine.ledger.seq))
    await wait(0.1)
    yield inbox
    assert not task.done(), task.exception()
    task.cancel()


@rigged(PATIENT)
async def test_a_send_in_doubt_that_is_found_pages_nobody(rig):
    async with told(rig) as inbox:
        rig.faults.add("timeout after accepting")
        await rig.place(buy("SPY", quantity=1, limit_price=400))
        await wait(60)
        assert [it["report"]["status"] for it in rig.events("OrderReported")] == ["sent", "unknown", "open"]
        assert inbox == []


@rigged(PATIENT)
async def test_one_that_stays_in_doubt_is_told_once_even_through_a_restart(rig):
    async with told(rig) as inbox:
        rig.faults.add("timeout before accepting")
        (id,) = await rig.place(buy("SPY", quantity=1))
        await wait(10)
        assert inbox.of("order.unknown") == []
    await rig.restart()
    async with told(rig, inbox):
        await wait(120)
        assert [it["order"] for it in inbox.of("order.unknown")] == [id]


@rigged(PATIENT)
async def test_each_fill_is_told_once_and_a_cancel_that_repeats_its_totals_is_none(rig):
    async with told(rig) as inbox:
        id = await bought(rig, 4, limit_price=500)
        rig.fill(id, 3)
        await wait(6)
        rig.venue.end(rig.venue.ticket(id), "cancelled")
        await wait(6)
        assert [it["filled_quantity"] for it in inbox.of("order.filled")] == ["4", "7"]


@rigged(PATIENT)
async def test_an_exit_that_waits_for_a_cancel_is_told_only_if_that_lasts(rig):
    async with told(rig) as inbox:
        for is_lost in False, True:
            await quote(rig, 500)
            await bought(rig)
            await rig.place(sell("SPY", quantity=10, limit_price=600))
            rig.faults |= {"lost cancel"} if is_lost else set()
            await quote(rig, 450)
            await wait(2)
            if not is_lost:
                rig.venue.fill(rig.venue.tickets[-1])
            await wait(30)
            assert [it["code"] for it in inbox.of("exit.held")] == ["insufficient_position"] * is_lost


@offering()
async def test_a_stop_at_the_broker_fires_when_it_fills_and_not_when_it_is_placed(rig):
    async with told(rig) as inbox:
        await bought(rig)
        assert inbox.of("exit.fired") == []
        for quantity in 4, 6:
            rig.venue.fill(rig.venue.stops()[0], quantity)
            await wait(6)
        assert [(it["by"], it["quantity"]) for it in inbox.of("exit.fired")] == [("broker", "10")]


@rigged(PATIENT)
async def test_drift_is_told_again_only_for_a_new_difference(rig):
    async with told(rig) as inbox:
        for ticker in "TLT", "TLT", "GLD":
            rig.venue.trade(ticker, 7, 700)
            await wait(10)
        assert [len(it["differences"]) for it in inbox.of("drift.found")] == [2, 3]


@rigged()
async def test_retries_heed_retry_after_and_end_after_three_days(rig):
    for task in rig.node._tasks + rig.node.engine._tasks:
        task.cancel()  # Three days of their polling would take a while.
    async with told(rig) as inbox:
        inbox.error = NotDelivered("it answered 429", retry_after=3600)
        await rig.node.run(set_state, Target("all"), "halted", "ada", "old")
        await wait(71.5 * 3600)
        assert inbox.attempts == 72
        await rig.node.run(set_state, Target("all"), "active", "ada", "new")
        inbox.error = None
        await wait(1801)
        assert [it["reason"] for it in inbox.of("control.changed")] == ["new"]


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ('url = "https://example.com"', "url and secret_env go together"),
        ('events = ["exit.held"]', "give url and secret_env"),
        ('apprise_env = "slack://T1/B2/secret"', "never the key itself"),
        ('apprise_env = "SLACK"\nevents = ["exit.hold"]', "must be one of question.opened"),
        ('apprise_env = "SLACK"\nevents = []', "it would get nothing"),
        ('apprise_env = "SLACK"\naccounts = ["papr"]', "there is no account papr"),
    ],
)
def test_a_wrong_destination_is_refused_with_its_fix(table, complaint):
    with pytest.raises(ConfigError, match=complaint) as refusal:
        parse_config(f"[notify.desk]\n{table}")
    assert "notify.desk" in str(refusal.value) and "T1/B2" not in str(refusal.value)


@rigged(PATIENT)
async def test_a_sell_that_is_refused_again_and_again_is_told_once_with_its_ticker(rig):
    async with told(rig) as inbox:
        await bought(rig)
        rig.faults.add("rejection")
        await quote(rig, 440)
        await wait(170)
        assert len(sells(rig)) == 6
        assert len(inbox.of("exit.fired")) == 1
        assert [(it["ticker"], it["code"]) for it in inbox.of("exit.held")] == [("SPY", "order_not_filled")]
        await quote(rig, 500)
        await wait(70)
        await quote(rig, 440)
        await wait(2)
        assert len(inbox.of("exit.fired")) == 2


@rigged(PATIENT)
async def test_a_glitch_that_holds_an_exit_for_seconds_pages_nobody_about_it(rig):
    async with told(rig) as inbox:
        await bought(rig)
        for _ in range(8):
            for price in 5, 500:
                await quote(rig, price)
                await wait(3)
        assert [it.get("code") for it in rig.events("ExitHeld")] == ["suspect_quote", None] * 8
        assert (inbox.of("exit.held"), len(inbox.of("quote.suspect"))) == ([], 1)


@rigged()
async def test_a_store_that_cannot_be_written_repeats_nothing_and_holds_up_nothing(rig):
    async def full(_):
        raise StoreError("the disk is full")

    async with told(rig) as inbox:
        inbox.error = NotDelivered("it answered 503")
        for reason in "1", "2":
            await rig.node.run(set_state, Target("all"), "halted", "ada", reason)
        rig.node.engine.store.database.commit, inbox.error = full, None
        await wait(120)
        assert [it["reason"] for it in inbox.of("control.changed")] == ["1", "2"]


@rigged()
async def test_a_restart_in_the_middle_of_an_entry_repeats_none_of_it(rig):
    class Limited(Inbox):
        async def send(self, message):
            await super().send(message)
            self.error = NotDelivered("it answered 429") if len(self) == 2 else None

    async with told(rig, Limited()) as inbox:
        await rig.node.run(lambda tx: [set_state(tx, Target("bot", it), "halted", "ada", it) for it in "abc"])
        await wait(5)
    inbox.error = None
    async with told(rig, inbox):
        await wait(5)
        assert [it["reason"] for it in inbox.of("control.changed")] == ["a", "b", "c"]
