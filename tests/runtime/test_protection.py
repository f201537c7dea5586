"""A protective sell goes ahead of an account's other work, and says so when it is held up. Seconds are simulated."""

import asyncio
from datetime import timedelta

import pytest
from msgspec.structs import replace

from contracts.controls import Target
from contracts.orders import Report
from executors.protocol import is_protective
from gateway.core.breakers import set_state
from gateway.core.dispatch import take_report
from tests.core.exits.test_brokers import PATIENT, assert_replays, bought, exits, quote, sells
from tests.harness import buy, sell
from tests.runtime.node import on_fake_time
from tests.runtime.rig import Rig, wait
from tests.runtime.venue import RULES


class Watched(Rig):
    """Keeps each call to the venue, which takes as long as `takes` says."""

    def __init__(self, is_capable):
        super().__init__(PATIENT)
        self.venue.is_capable, self.calls, self.takes = is_capable, [], {}
        self.under_way = self.most_at_once = 0
        for name in "submit", "cancel", "lookup", "lookup_many", "holdings":
            setattr(self.venue, name, self._watched(name, getattr(self.venue, name)))

    def _watched(self, name, call):
        async def watched(*args):
            self.calls.append((name, is_protective()))
            self.under_way += 1
            self.most_at_once = max(self.most_at_once, self.under_way)
            try:
                answer = await call(*args)
                await asyncio.sleep(self.takes.get(name, 0))
                return answer
            finally:
                self.under_way -= 1

        return watched

    async def rest(self, count, ticker="TLT"):
        return [(await self.place(buy(ticker, quantity=1, limit_price=50)))[0] for _ in range(count)]

    async def refuse_wash_trades(self):
        self.venue.asset_rules["SPY"] = replace(RULES, buys_block_sells=True)
        await self.restart()


def watched(*capabilities):
    def decorate(test):
        async def main(rig):
            await rig.restart()
            try:
                await test(rig)
            finally:
                await rig.node.kill()

        @pytest.mark.parametrize("is_capable", capabilities or [True, False])
        def run(is_capable):
            on_fake_time(main(Watched(is_capable)))

        return run

    return decorate


@watched()
async def test_it_overtakes_sixty_cancels(rig):
    await bought(rig)
    await rig.rest(60)
    rig.takes["cancel"] = 0.5
    rig.calls.clear()
    await rig.node.run(set_state, Target("all"), "reducing", "ada", "a loss")
    await quote(rig, 440)
    await wait(40)
    assert rig.calls[: rig.calls.index(("submit", True))].count(("cancel", False)) <= 1
    assert [it for it in rig.venue.tickets if it.is_open] == sells(rig)
    await assert_replays(rig)


@watched()
async def test_it_overtakes_orders_that_were_admitted_first(rig):
    await bought(rig)
    rig.takes["submit"] = 0.1
    for _ in range(10):
        await rig.decide(buy("TLT", quantity=1, limit_price=50))
    await quote(rig, 440)
    await wait(2)
    assert (rig.venue.tickets.index(sells(rig)[0]) <= 2, len(rig.venue.tickets)) == (True, 12)


@watched(True)
async def test_it_waits_for_no_call_that_is_under_way(rig):
    await bought(rig)
    rig.takes["holdings"] = 0.95
    rig.calls.clear()
    while ("holdings", False) not in rig.calls:
        await wait(0.01)
    await quote(rig, 440)
    assert (len(sells(rig)), rig.under_way) == (1, 1)


@watched(True)
async def test_a_sell_that_hangs_holds_up_no_other(rig):
    for _ in range(3):
        await bought(rig)
    rig.faults.add("timeout after accepting")
    await quote(rig, 440)
    assert len(sells(rig)) == 3


@watched(False)
async def test_an_executor_that_does_not_ask_for_it_never_gets_two_calls_at_once(rig):
    await rig.refuse_wash_trades()
    await bought(rig)
    await bought(rig)
    await rig.rest(3, "SPY")
    rig.takes = dict.fromkeys(("submit", "cancel", "lookup", "holdings"), 0.1)
    await quote(rig, 440)
    await wait(5)
    assert (len(sells(rig)), rig.most_at_once) == (2, 1)


@watched(True)
async def test_a_difference_holds_it_up_only_if_its_own_shares_are_in_doubt(rig):
    for ticker, sent in ("GLD", 1), ("SPY", 1):
        await quote(rig, 500)
        await bought(rig)
        await wait(3)
        rig.venue.trade(ticker, -15, 0)
        rig.calls.clear()
        while ("holdings", False) not in rig.calls:
            await wait(0.01)
        await wait(0.01)
        await quote(rig, 440)
        assert len(sells(rig)) == sent
        rig.venue.trade(ticker, 15, 0)
        await wait(1.5)


@watched(True)
async def test_resting_orders_are_followed_in_bulk(rig):
    ids = await rig.rest(25)
    rig.calls.clear()
    await wait(60)
    names = [name for name, _ in rig.calls]
    assert (names.count("lookup"), names.count("lookup_many") <= 30) == (0, True)
    rig.fill(ids[12])
    await wait(2.5)
    assert (await rig.order(ids[12])).status == "filled"


@watched()
async def test_buys_that_would_get_it_refused_are_cancelled_first_and_new_ones_wait(rig):
    await rig.refuse_wash_trades()
    await bought(rig)
    *opposing, other = await rig.rest(3, "SPY") + await rig.rest(1)
    rig.faults.add("lost cancel")
    await quote(rig, 440)
    (later,) = await rig.place(buy("SPY", quantity=1, limit_price=400))
    assert (sells(rig), rig.venue.ticket(later)) == ([], None)
    rig.faults.clear()
    await wait(1.3)
    assert [it.now.status for it in (*map(rig.venue.ticket, opposing), *sells(rig))] == ["cancelled"] * 3 + ["open"]
    assert (rig.venue.ticket(other).is_open, rig.venue.ticket(later)) == (True, None)
    rig.venue.fill(sells(rig)[0])
    await wait(0.9)
    await assert_replays(rig)


@watched()
async def test_a_buy_that_waited_for_it_goes_once_it_has_filled(rig):
    await rig.refuse_wash_trades()
    await bought(rig)
    await quote(rig, 440)
    (later,) = await rig.place(buy("SPY", quantity=1, limit_price=400))
    assert rig.venue.ticket(later) is None
    rig.venue.fill(sells(rig)[0])
    await wait(2.4)
    assert rig.venue.ticket(later).is_open


@watched()
async def test_a_resting_sell_and_a_buy_are_both_cleared(rig):
    await rig.refuse_wash_trades()
    await bought(rig)
    await rig.place(sell("SPY", pct=100, limit_price=600))
    await rig.rest(1, "SPY")
    await quote(rig, 440)
    await wait(2)
    assert [it.now.status for it in rig.venue.tickets] == ["filled", "cancelled", "cancelled", "open"]


@watched()
async def test_a_buy_that_never_arrived_does_not_block_it(rig):
    await rig.refuse_wash_trades()
    await bought(rig)
    rig.faults.add("timeout before accepting")
    await rig.rest(1, "SPY")
    rig.faults.clear()
    await quote(rig, 440)
    await wait(1)
    assert len(sells(rig)) == 1


@watched()
async def test_where_buys_do_not_block_it_they_are_left_alone(rig):
    await bought(rig)
    (resting,) = await rig.rest(1, "SPY")
    await quote(rig, 440)
    assert (len(sells(rig)), rig.venue.ticket(resting).is_open) == (1, True)


@watched()
async def test_a_sell_in_doubt_shows_it_until_it_is_found(rig):
    await bought(rig)
    rig.faults |= {"timeout after accepting", "failed read"}
    await quote(rig, 440)
    await wait(2)
    assert exits(rig) == [(10, "order_unknown")]
    rig.faults.clear()
    await wait(8)
    assert exits(rig) == [(10, "order_not_filled")]
    rig.venue.fill(sells(rig)[0])
    await wait(6)
    assert (len(sells(rig)), exits(rig)) == (1, [])
    await assert_replays(rig)


@watched(True)
async def test_a_sell_that_is_not_sent_says_why(rig):
    rig.policy = replace(
        rig.policy, accounts={"live": replace(rig.policy.accounts["live"], intent_ttl=timedelta(hours=1))}
    )
    await rig.refuse_wash_trades()
    await bought(rig)
    (resting,) = await rig.rest(1, "SPY")
    rig.faults.add("lost cancel")
    await quote(rig, 440)
    await wait(4)
    assert exits(rig) == [(10, "opposing_order")]
    rig.faults.add("failed read")
    await rig.restart()
    await rig.run(take_report, resting, Report("cancelled"))
    await wait(2)
    assert (sells(rig), exits(rig)) == ([], [(10, "order_not_sent")])


@watched()
async def test_a_clock_that_is_set_back_does_not_put_off_the_comparison_that_it_waits_for(rig):
    await bought(rig)
    rig.faults.add("failed read")
    await rig.restart()
    engine = rig.node.engine
    engine.clock = lambda clock=engine.clock: clock() - timedelta(hours=1)
    rig.faults.clear()
    await quote(rig, 440)
    await wait(2)
    assert len(sells(rig)) == 1
