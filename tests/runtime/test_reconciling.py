"""The books against the broker's."""

import asyncio
from decimal import Decimal

import pytest
from msgspec.structs import replace

from contracts.brokers import Holding, Holdings
from contracts.controls import Target
from contracts.market import Quote
from contracts.problems import Problem
from gateway.core.breakers import set_state
from gateway.core.dispatch import resolve
from gateway.core.policy import apply_file
from gateway.core.quotes import take_quotes
from gateway.core.reconcile import adopt, differences, reconcile
from gateway.core.transfers import move_cash
from tests.harness import buy, outcomes, sell
from tests.runtime.node import ACCOUNT
from tests.runtime.rig import rigged, wait


def drift(rig):
    return [str(it) for it in rig.account.broker.drift.differences] if rig.account.broker.drift else []


@rigged("cash = 7")
async def test_the_opening_state_is_the_brokers_and_is_taken_once(rig):
    await rig.restart()
    books = rig.account.portfolio
    assert (books.cash, books.quantity("GLD"), books.positions["TLT"].avg_price) == (50000, 100, 100)
    assert [it["reason"] for it in rig.events("Adopted")] == ["the opening state"]


@rigged()
async def test_drift_stops_new_exposure_until_it_is_adopted(rig):
    (resting,) = await rig.place(buy("SPY", quantity=1))
    rig.venue.trade("TLT", -150, -15000)
    rig.venue.foreign.add("by-hand")
    await wait(6)
    assert drift(rig) == [
        "USD is 50000 here and 65000 there",
        "TLT is 200 here and 50 there",
        "order by-hand is open only there",
    ]
    assert (await rig.order(resting)).status == "cancelled"
    assert outcomes(await rig.decide(buy("SPY", quantity=1), sell("TLT", quantity=51))) == ["reduce_only", "drift"]
    await rig.node.run(set_state, Target("account", ACCOUNT), "active", "ada", "never mind")
    assert rig.stopped_by == "drift"

    await rig.run(adopt, "ada", "sold by hand")
    await rig.restart()
    await wait(6)
    books, entry = rig.account.portfolio, rig.events("Adopted")[-1]
    assert (books.cash, books.quantity("TLT"), drift(rig), rig.stopped_by) == (65000, 50, [], None)
    assert (entry["by"], entry["reason"], entry["cash"]) == ("ada", "sold by hand", "65000")
    with pytest.raises(Problem, match="match"):
        await rig.run(adopt, "ada", "again")


@rigged("cash_tolerance = 5\nposition_tolerance_pct = 1")
async def test_a_difference_counts_only_beyond_its_tolerance(rig):
    rig.venue.trade("TLT", 2, 5)
    await wait(10)
    assert (drift(rig), rig.stopped_by) == ([], None)
    rig.venue.trade("TLT", 1, 1)
    await wait(10)
    assert drift(rig) == ["USD is 50000 here and 49994 there", "TLT is 200 here and 203 there"]


@rigged()
async def test_a_fill_that_is_not_booked_yet_is_no_drift(rig):
    (id,) = await rig.place(buy("SPY", quantity=40))
    for _ in range(40):
        rig.fill(id, 1)
        await wait(0.7)
    await wait(6)
    assert (rig.events("Reconciled"), rig.stopped_by, rig.account.portfolio.quantity("SPY")) == ([], None, 40)


@rigged()
async def test_the_fill_of_an_unknown_order_is_no_drift(rig):
    rig.faults.add("timeout after accepting")
    (id,) = await rig.place(buy("SPY", quantity=10))
    rig.venue.ticket(id).hidden_until = 15
    rig.fill(id)
    await wait(12)
    assert rig.stopped_by == "order_unknown"
    await wait(10)
    assert (rig.events("Reconciled"), (await rig.order(id)).status) == ([], "filled")


@rigged()
async def test_a_trade_that_hid_behind_an_unknown_order_is_found_before_the_next_send(rig):
    rig.faults.add("timeout before accepting")
    (id,) = await rig.place(sell("TLT", quantity=200))
    await wait(2)
    rig.faults.clear()
    rig.venue.trade("TLT", Decimal(-150), Decimal(-15000))
    await wait(11)
    await rig.run(resolve, id, None, "ada", "it is not there")
    (bought,) = await rig.place(buy("SPY", quantity=1))
    await wait(1)
    assert (rig.stopped_by, rig.venue.ticket(bought), (await rig.order(bought)).status) == ("drift", None, "cancelled")


@rigged()
async def test_drift_is_seen_after_a_spell_in_which_nothing_held_still(rig):
    for _ in range(40):
        rig.venue.cash -= 2
        await wait(0.5)
    await wait(10)
    assert (drift(rig), rig.stopped_by) == (["USD is 50000 here and 49920 there"], "drift")


@rigged()
async def test_nothing_is_adopted_while_an_order_is_in_doubt(rig):
    rig.faults.add("timeout before accepting")
    await rig.place(buy("SPY", quantity=10))
    rig.venue.cash -= 700
    await wait(8)
    with pytest.raises(Problem, match="resolve it first"):
        await rig.run(adopt, "ada", "a fee")


@rigged()
async def test_nothing_is_adopted_while_a_filled_order_cannot_be_found(rig):
    (id,) = await rig.place(buy("SPY", quantity=10))
    await wait(1)
    ticket = rig.venue.ticket(id)
    ticket.hidden_until = asyncio.get_running_loop().time() + 12
    rig.venue.fill(ticket)
    await wait(8)
    with pytest.raises(Problem, match="resolve it first"):
        await rig.run(adopt, "ada", "it filled")
    await wait(15)
    assert (rig.account.portfolio.quantity("SPY"), drift(rig)) == (10, [])


def quote(rig, **prices):
    return rig.node.run(take_quotes, {ticker: Quote(Decimal(it), Decimal(it)) for ticker, it in prices.items()})


@rigged("limits.max_daily_loss_pct = 5")
async def test_the_first_days_loss_is_measured_from_the_opening_state(rig):
    await quote(rig, GLD=156)
    assert rig.stopped_by is None
    await quote(rig, GLD=155)
    assert rig.stopped_by == "max_daily_loss_pct"


@rigged("limits.max_daily_loss_pct = 5")
async def test_an_adopted_holding_is_no_gain_at_its_first_quote(rig):
    holdings = await rig.venue.holdings()
    bought = replace(
        holdings, cash=Decimal(20000), positions=holdings.positions | {"NEW": Holding(Decimal(300), Decimal(100))}
    )
    await rig.run(reconcile, bought, differences(rig.node.engine.ledger, ACCOUNT, bought))
    await rig.run(adopt, "ada", "bought by hand")
    await quote(rig, NEW=100, GLD=156)
    assert rig.stopped_by is None
    await quote(rig, GLD=155)
    assert rig.stopped_by == "max_daily_loss_pct"


async def hang(*_):
    await wait(1000)


@rigged()
async def test_failing_rules_hold_up_no_order_and_stay_in_sight(rig):
    rules, rig.venue.rules = rig.venue.rules, hang
    await rig.restart()
    (id,) = await rig.place(sell("GLD", quantity=1))
    await wait(10)
    assert (await rig.order(id)).status == "open"
    assert rig.node.engine.broker_errors == {ACCOUNT: "rules: the broker did not answer within 1 s"}
    rig.venue.rules = rules
    await wait(60)
    assert rig.node.engine.broker_errors == {}


@rigged(started=False)
async def test_rules_come_first_and_nothing_trades_before_the_opening_state(rig):
    rig.venue.holdings = hang
    await rig.restart()
    assert rig.account.broker.rules
    assert outcomes(await rig.decide(buy("SPY", quantity=1))) == ["not_tradable"]


@rigged(started=False)
async def test_an_account_that_a_reload_drops_during_its_first_comparison_is_left_alone(rig):
    rig.faults.add("failed read")
    await rig.restart()
    await rig.node.run(apply_file, replace(rig.policy, accounts={}), "ada")
    with pytest.raises(Problem, match=ACCOUNT):
        await rig.run(reconcile, Holdings(Decimal(5), {}, frozenset()), ())
    assert not rig.account.broker.opened


@rigged()
async def test_a_balance_from_before_a_posted_withdrawal_is_never_the_drift_to_adopt(rig):
    holdings, readings = rig.venue.holdings, []

    async def withdraw_during_the_second_reply():
        readings.append(await holdings())
        if len(readings) == 2:
            rig.venue.cash -= 1000
            await rig.run(move_cash, Decimal(-1000), "ada", "rent")
        return readings[-1]

    rig.venue.trade("TLT", 7, 0)
    rig.venue.holdings = withdraw_during_the_second_reply
    while not drift(rig):
        await wait(0.1)
    await rig.run(adopt, "ada", "a gift")
    assert (rig.account.portfolio.cash, rig.account.portfolio.quantity("TLT")) == (49000, 207)
