"""Stops that rest at the broker, against a venue that does only what a test tells it to. Seconds are simulated."""

from datetime import time, timedelta
from decimal import Decimal

import pytest

from contracts.brokers import Hours
from contracts.controls import Target
from contracts.corporate_actions import CorporateAction
from contracts.market import Quote
from contracts.orders import Report
from gateway.core.breakers import set_state
from gateway.core.corporate_actions import announce
from gateway.core.dispatch import resolve
from gateway.core.exits import remove_exit
from gateway.core.quotes import take_quotes
from gateway.core.views.portfolio import portfolio_view
from tests.core.exits.test_brokers import PATIENT, assert_replays, bought, quote
from tests.harness import MONDAY, buy, sell
from tests.runtime.margin_venue import MarginVenue
from tests.runtime.node import ACCOUNT, clock, policy
from tests.runtime.rig import rigged, wait
from tests.runtime.stop_orders import holding_stops
from tests.runtime.test_restoring import backed_up, recover, restore
from tests.runtime.venue import Venue

AT_BROKER = f'exits_at = "broker"\n{PATIENT}'


def offering(settings="", base=Venue, **rules):
    def venue(happens):
        (it := holding_stops(base)(happens)).offer(**{"stop_orders": "stop"} | rules)
        return it

    return rigged(f"{AT_BROKER}\n{settings}", venue=venue)


def resting(rig):
    return [(it.order.quantity - it.now.filled_quantity, it.order.stop_price) for it in rig.venue.stops()]


def market_closes(rig):
    return [it.order.quantity for it in rig.venue.tickets if not (it.order.opens or it.order.stop_price)]


def holders(rig):
    (armed,) = portfolio_view(rig.node.engine.ledger, ACCOUNT).exits
    return armed.holders.stop_loss, armed.holders.take_profit, armed.holders.trailing_stop


async def with_stop_in_doubt(rig, seconds):
    (id,) = await rig.place(buy("SPY", quantity=10, stop_loss=450))
    rig.faults.add("timeout before accepting")
    rig.fill(id)
    await wait(seconds)
    rig.faults.clear()
    return id


async def set_exits(rig, ticker="SPY", **levels):
    await rig.decide({"ticker": ticker, "action": "set_exits", **levels})
    await wait(1)


@offering()
async def test_the_broker_holds_the_stop_and_the_gateway_the_rest(rig):
    await bought(rig, take_profit=600, trailing_stop="20%")
    assert (resting(rig), holders(rig)) == ([(10, 450)], ("broker", "gateway", "gateway"))
    await quote(rig, 600)
    await wait(2)
    assert (resting(rig), market_closes(rig)) == ([], [10])
    await assert_replays(rig)


@offering(has_oco=True)
async def test_an_oco_holds_both_levels_on_the_tick_that_means_the_same(rig):
    await bought(rig, stop_loss="450.129", take_profit="600.121")
    (ticket,) = rig.venue.stops()
    assert (ticket.order.stop_price, ticket.order.target_price) == (Decimal("450.12"), Decimal("600.13"))
    assert holders(rig) == ("broker", "broker", None)


@offering('kind = "margin"', MarginVenue, stop_orders="stop_limit")
async def test_a_short_has_a_buy_stop_above_its_level_and_a_limit_above_that(rig):
    await set_exits(rig, "TLT", stop_loss="110.001")
    (order,) = (it.order for it in rig.venue.stops())
    assert (order.intent, order.quantity, order.time_in_force) == ("cover", 200, "gtc")
    assert (order.stop_price, order.limit_price) == (Decimal("110.01"), Decimal("115.51"))


@offering(stop_orders=None)
async def test_a_broker_that_holds_no_stops_gets_none(rig):
    await bought(rig)
    assert (len(rig.venue.tickets), holders(rig)) == (1, ("gateway", None, None))


@offering(steps={"day": Decimal("0.001"), "gtc": Decimal(1)})
async def test_a_fraction_stays_with_the_gateway(rig):
    (id,) = await rig.place(buy("SPY", quantity="10.5", stop_loss=450))
    rig.fill(id)
    await wait(2)
    assert (resting(rig), holders(rig)) == ([(10, 450)], ("both", None, None))
    rig.venue.fill(rig.venue.stops()[0])
    await quote(rig, 449)
    await wait(6)
    assert market_closes(rig) == [Decimal("0.5")]


@offering()
async def test_a_stop_that_sells_while_the_gateway_is_down_is_booked_and_not_sold_again(rig):
    await bought(rig)
    rig.fill((await rig.place(buy("SPY", quantity=30)))[0])
    await wait(2)
    await rig.node.kill()
    rig.venue.fill(rig.venue.stops()[0], price=Decimal(440))
    await rig.restart()
    await quote(rig, 430)
    await wait(30)
    assert (rig.account.portfolio.quantity("SPY"), rig.account.exits, market_closes(rig)) == (30, {}, [])
    assert rig.stopped_by is None
    await assert_replays(rig)


@offering()
async def test_stop_orders_that_keep_changing_hide_no_drift(rig):
    await bought(rig)
    rig.venue.trade("TLT", -150, -15000)
    holdings = rig.venue.holdings

    async def after_a_move():
        await rig.decide({"ticker": "SPY", "action": "set_exits", "stop_loss": 451 + len(rig.venue.statements)})
        await rig.decide(buy("GLD", quantity=1, limit_price=100))
        return await holdings()

    rig.venue.holdings = after_a_move
    await wait(5)
    assert rig.stopped_by == "drift"


@offering()
async def test_a_restart_changes_nothing_at_the_broker(rig):
    await bought(rig)
    await rig.restart()
    await wait(60)
    assert [it.is_open for it in rig.venue.tickets if it.order.stop_price] == [True]


@offering(stop_orders="stop_limit")
async def test_the_gateway_sells_when_the_brokers_stop_has_not_after_ten_seconds(rig):
    await bought(rig)
    await quote(rig, 400)
    await wait(8)
    assert (resting(rig), market_closes(rig)) == ([(10, 450)], [])
    await wait(5)
    assert (resting(rig), market_closes(rig)) == ([], [10])
    await assert_replays(rig)


@offering()
async def test_a_dip_that_the_broker_never_saw_sells_nothing(rig):
    await bought(rig)
    for _ in range(2):
        await quote(rig, 449)
        await quote(rig, 500)
        await wait(30)
    assert (len(rig.venue.tickets), resting(rig)) == (2, [(10, 450)])


@offering()
async def test_a_moved_level_waits_for_the_cancel_and_follows_a_fill_that_came_first(rig):
    await bought(rig)
    rig.faults.add("lost cancel")
    await set_exits(rig, stop_loss=470)
    await wait(3)
    assert (resting(rig), holders(rig)[0]) == ([(10, 450)], "gateway")
    rig.venue.fill(rig.venue.stops()[0], 4)
    rig.faults.clear()
    await wait(12)
    assert (resting(rig), holders(rig)[0]) == ([(6, 470)], "broker")
    await assert_replays(rig)


@offering()
async def test_a_bots_sell_goes_once_the_stop_has_let_go_of_its_shares(rig):
    await bought(rig)
    rig.faults.add("lost cancel")
    (id,) = await rig.place(sell("SPY", quantity=4))
    assert rig.venue.ticket(id) is None
    rig.faults.clear()
    rig.venue.end(rig.venue.stops()[0], "cancelled")
    await wait(2.4)
    rig.fill(id)
    await wait(3)
    assert (resting(rig), market_closes(rig)) == ([(6, 450)], [4])
    await assert_replays(rig)


@offering()
async def test_a_bots_sell_is_cancelled_if_the_stop_sold_first(rig):
    await bought(rig)
    rig.faults.add("lost cancel")
    (id,) = await rig.place(sell("SPY", pct=100))
    rig.venue.fill(rig.venue.stops()[0])
    await wait(2.4)
    assert ((await rig.order(id)).reason, market_closes(rig)) == ("its shares are not there", [])


@offering("limits.max_orders_per_day = 2")
async def test_a_stop_order_is_no_order_of_the_bots(rig):
    await bought(rig)
    (cancel,) = (await rig.decide({"ticker": "SPY", "action": "cancel"}))["verdicts"]
    (target,) = (await rig.decide({"ticker": "SPY", "action": "rebalance", "target_pct": 10}))["verdicts"]
    # A tenth of 90,000 is 18 shares, of which 10 are held.
    assert (cancel["code"], target["order"]["quantity"]) == ("nothing_to_cancel", "8")


@offering(buys_block_sells=True)
async def test_a_plain_stop_gives_way_to_a_buy_that_it_would_get_refused(rig):
    await bought(rig)
    (id,) = await rig.place(buy("SPY", quantity=5))
    await wait(1)
    assert (rig.venue.ticket(id).is_open, resting(rig), holders(rig)[0]) == (True, [], "gateway")
    rig.fill(id)
    await wait(3)
    assert resting(rig) == [(10, 450)]


@offering(buys_block_sells=True)
async def test_a_plain_stop_stays_while_a_buy_waits_for_the_sell_that_pays_for_it(rig):
    await bought(rig)
    targets = (
        {"ticker": ticker, "action": "rebalance", "target_pct": pct} for ticker, pct in (("GLD", 5), ("SPY", 70))
    )
    sold, entry = await rig.place(*targets)
    await wait(60)
    assert (rig.venue.ticket(entry), resting(rig)) == (None, [(10, 450)])
    rig.fill(sold)
    await wait(8)
    assert (rig.venue.ticket(entry).is_open, resting(rig)) == (True, [])


@offering()
async def test_a_halt_takes_the_stop_away_and_reducing_leaves_it(rig):
    await bought(rig)
    for state, expected in ("reducing", [(10, 450)]), ("halted", []), ("active", [(10, 450)]):
        await rig.node.run(set_state, Target("all"), state, "ada", "a drill")
        await wait(20)
        assert resting(rig) == expected
    assert (len(rig.venue.tickets), len(rig.events("Decided"))) == (3, 3)
    await assert_replays(rig)


@offering()
async def test_a_removed_exit_and_a_changed_setting_each_cancel_their_order(rig):
    id = await bought(rig)
    await set_exits(rig, "GLD", stop_loss=150)
    await rig.run(remove_exit, id, "ada")
    await wait(2)
    assert resting(rig) == [(100, 150)]
    rig.policy = policy(PATIENT)
    await rig.restart()
    await wait(2)
    assert resting(rig) == []


@offering("limits.price_collar_pct = 1", stop_orders="stop_limit")
async def test_one_that_expires_is_placed_again_though_the_quote_is_stale_and_has_no_bid(rig):
    await bought(rig)
    await rig.node.run(lambda tx: tx.set_quote("SPY", Quote.of_sides(None, Decimal(500), MONDAY - timedelta(hours=9))))
    await wait(5)
    assert resting(rig) == [(10, 450)]
    rig.venue.end(rig.venue.stops()[0], "expired")
    await wait(12)
    assert resting(rig) == [(10, 450)]


@offering()
async def test_a_refusal_is_shown_and_tried_again_ever_more_slowly(rig):
    (id,) = await rig.place(buy("SPY", quantity=10, stop_loss=450))
    rig.faults.add("rejection")
    rig.fill(id)
    await wait(200)
    state = rig.account.exits[id].stop_order
    assert (state.failures, state.reason, holders(rig)[0]) == (4, "no", "gateway")
    rig.faults.clear()
    await quote(rig, 450)
    assert market_closes(rig) == [10]


@offering()
async def test_a_stop_order_in_doubt_is_never_doubled(rig):
    id = await with_stop_in_doubt(rig, 4)
    await quote(rig, 440)
    await wait(30)
    assert (len(rig.venue.tickets), rig.stopped_by) == (1, "order_unknown")
    assert rig.account.exits[id].held_by == "order_unknown"
    await rig.run(resolve, rig.account.exits[id].stop_order.order_id, None, "ada", "it is not there")
    await wait(2)
    assert market_closes(rig) == [10]


@offering(has_oco=True, stop_hours=Hours("UTC", time(15, 2), time(21)))
async def test_a_quote_outside_the_brokers_hours_leaves_the_stop_there_and_the_open_gives_it_its_turn(rig):
    id = await bought(rig, take_profit=540)
    for price in 541, 449:
        await quote(rig, price)
        await wait(30)
        assert (resting(rig), market_closes(rig), rig.account.exits[id].held_by) == ([(10, 450)], [], None)
    await wait((MONDAY.replace(minute=2, second=8) - clock()).total_seconds())
    assert (resting(rig), market_closes(rig)) == ([(10, 450)], [])
    await wait(6)
    assert (resting(rig), market_closes(rig)) == ([], [10])
    await assert_replays(rig)


@pytest.mark.parametrize(("kind", "ask", "sold"), [("stop", 470, []), ("stop", 449, [10]), ("stop_limit", 449, [10])])
def test_wide_quotes_take_a_stop_from_the_broker_only_if_both_sides_are_past_it(kind, ask, sold):
    @offering(stop_orders=kind)
    async def run(rig):
        await bought(rig)
        for _ in range(40):
            await rig.node.run(take_quotes, {"SPY": Quote(Decimal(410), Decimal(ask))})
            await wait(10)
        assert (market_closes(rig), len(resting(rig))) == (sold, 1 - len(sold))

    run()


@offering()
async def test_a_wide_quote_is_shown_to_hold_up_a_stop_that_the_broker_refused(rig):
    (id,) = await rig.place(buy("SPY", quantity=10, stop_loss=450))
    rig.faults.add("rejection")
    rig.fill(id)
    await wait(3)
    await rig.node.run(take_quotes, {"SPY": Quote(Decimal(440), Decimal(520))})
    assert rig.account.exits[id].held_by == "wide_spread"


@offering(max_market_quantity=Decimal(4), stop_orders="stop_limit")
async def test_no_stop_order_comes_between_the_parts_of_an_exit_that_is_selling(rig):
    await bought(rig)
    await quote(rig, 410)
    await wait(12)
    for _ in range(3):
        rig.venue.fill(next(it for it in rig.venue.tickets if it.is_open and not it.order.stop_price))
        await wait(3)
    assert (market_closes(rig), sum(bool(it.order.stop_price) for it in rig.venue.tickets)) == ([4, 4, 2], 1)


@offering()
async def test_a_stop_that_the_broker_fills_ends_the_rest_of_its_entry(rig):
    id = await bought(rig, 4, limit_price=500)
    rig.venue.fill(rig.venue.stops()[0])
    await wait(10)
    assert (rig.account.portfolio.quantity("SPY"), rig.venue.ticket(id).now.status) == (0, "cancelled")
    await assert_replays(rig)


async def bought_singly(rig, count):
    for id in await rig.place(*(buy("SPY", quantity=1, limit_price=500 - it, stop_loss=400) for it in range(count))):
        rig.fill(id)


class FiveStops(Venue):
    def _accept(self, order):
        ticket = super()._accept(order)
        if order.stop_price and len(self.stops()) > 5:
            ticket.reports = [Report("rejected", reason="too many stop orders")]
        return ticket


@offering(base=FiveStops)
async def test_more_stops_than_the_broker_takes_are_tried_once_a_minute_in_all_and_fill_room_that_comes_free(rig):
    await bought_singly(rig, 20)
    await wait(200)
    before = len(rig.venue.tickets)
    await wait(300)
    assert 1 <= len(rig.venue.tickets) - before <= 5
    rig.venue.fill(rig.venue.stops()[0])
    await wait(70)
    assert len(resting(rig)) == 5


@pytest.mark.parametrize("has_bulk_lookup", [False, True])
def test_stops_that_only_rest_cost_few_requests_and_one_that_ends_is_still_found(has_bulk_lookup):
    class Counting(Venue):
        reads = 0

        def __init__(self, *args):
            super().__init__(*args)
            self.is_capable = has_bulk_lookup

        def _read(self):
            self.reads += 1
            return super()._read()

    @offering(base=Counting)
    async def run(rig):
        await bought_singly(rig, 10)
        await wait(20)
        reads, comparisons = rig.venue.reads, len(rig.venue.statements)
        await wait(60)
        assert rig.venue.reads - reads - (len(rig.venue.statements) - comparisons) <= 8
        rig.venue.fill(rig.venue.stops()[3])
        await wait(5)
        assert (rig.account.portfolio.quantity("SPY"), rig.stopped_by) == (9, None)

    run()


@offering(max_notional=Decimal(5200))
async def test_an_exit_worth_more_than_an_order_may_be_rests_and_sells_in_parts(rig):
    await set_exits(rig, "GLD", stop_loss=150)
    assert resting(rig) == [(33, 150)]  # 34 come to over 5,200 after a rise of 2%.
    await rig.node.run(take_quotes, {"GLD": Quote(Decimal(140), Decimal(140))})
    for _ in range(20):
        await wait(1)
        for ticket in filter(lambda it: it.is_open, rig.venue.tickets):
            rig.venue.fill(ticket)
    assert (rig.account.portfolio.quantity("GLD"), rig.venue.positions["GLD"]) == (0, 0)
    assert max(it.order.quantity * it.order.price for it in rig.venue.tickets) <= 5200


@offering(max_market_quantity=Decimal(4), stop_orders=None)
async def test_an_exit_larger_than_a_market_order_may_be_sells_in_parts_without_a_pause(rig):
    await bought(rig)
    (verdict,) = (await rig.decide(sell("SPY", quantity=5)))["verdicts"]
    await quote(rig, 450)
    for _ in range(3):
        rig.venue.fill(rig.venue.tickets[-1])
        await wait(2.5)
    assert (verdict["code"], market_closes(rig), rig.account.exits) == ("order_too_large", [4, 4, 2], {})


@offering()
async def test_a_stop_order_that_a_restore_lost_keeps_its_shares(rig):
    await bought(rig)
    backup = backed_up(rig)
    await set_exits(rig, stop_loss=470)
    await wait(2)
    await restore(rig, backup)
    await recover(rig)
    await set_exits(rig, stop_loss=460)
    await wait(30)
    assert resting(rig) == [(10, 470)]
    rig.venue.end(rig.venue.stops()[0], "cancelled")
    await wait(8)
    assert resting(rig) == [(10, 460)]


@offering()
async def test_a_resolved_stop_order_that_turns_up_at_a_restore_is_cancelled_and_its_exit_stays(rig):
    id = await with_stop_in_doubt(rig, 10)
    late = rig.account.orders[rig.account.exits[id].stop_order.order_id].order
    await rig.run(resolve, late.id, None, "ada", "it is not there")
    backup = backed_up(rig)
    await rig.node.kill()
    await rig.venue.submit(late)
    await restore(rig, backup, "refused")
    await recover(rig)
    await wait(30)
    assert (rig.venue.ticket(late.id).now.status, resting(rig)) == ("cancelled", [(10, 450)])


@offering()
async def test_a_stop_order_from_before_a_split_counts_in_new_shares_until_its_cancel_is_confirmed(rig):
    await bought(rig)
    rig.faults.add("lost cancel")
    await rig.node.run(announce, CorporateAction("s", "split", "SPY", "4"), "ada")
    rig.venue.positions["SPY"] *= 4
    await quote(rig, 125)
    await rig.place(sell("SPY", quantity=25))
    assert market_closes(rig) == []
    rig.venue.end(rig.venue.stops()[0], "cancelled")
    await wait(2.4)
    assert market_closes(rig) == [25]
