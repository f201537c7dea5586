"""An order's way to a broker and back."""

import re
from decimal import Decimal
from pathlib import Path

import pytest

from contracts.brokers import AssetRules
from contracts.controls import Target
from contracts.orders import TRANSITIONS, Report
from contracts.problems import Problem
from gateway.config import AccountSettings
from gateway.config.convert import convert
from gateway.core.breakers import set_state
from gateway.core.dispatch import resolve
from gateway.core.orders import cancel
from gateway.core.reconcile import adopt
from tests.harness import buy, outcomes, sell
from tests.runtime.rig import rigged, wait

MANUAL = (Path(__file__).parents[2] / "docs" / "brokers.md").read_text()


def table(heading):
    section = MANUAL.split(f"## {heading}\n")[1].split("\n## ")[0]
    return [
        [re.findall("`(.+?)`", cell) for cell in row.split("|")[1:-1]] for row in re.findall(r"(?m)^\| `.*", section)
    ]


def test_the_manual_has_the_table_of_states():
    assert {state: set(moves) for (state,), _, moves in table("Order states")} == TRANSITIONS


def test_the_manual_has_the_defaults():
    stated = {key: default.strip('"') for (key,), (default,), _ in table("Settings")}
    assert len(stated) == 7
    assert convert(stated, AccountSettings) == AccountSettings()


@rigged()
async def test_an_unknown_order_keeps_its_reservation_until_an_operator_resolves_it(rig):
    rig.faults.add("timeout before accepting")
    (id,) = await rig.place(buy("SPY", quantity=10))
    rig.faults.clear()
    await wait(3)
    assert ((await rig.order(id)).status, rig.stopped_by) == ("unknown", None)
    await wait(40)
    assert (rig.stopped_by, rig.account.portfolio.reserved_cash, rig.venue.tickets) == ("order_unknown", 5000, [])
    assert outcomes(await rig.decide(buy("SPY", quantity=1), sell("GLD", quantity=1))) == ["reduce_only", "admitted"]

    await rig.run(resolve, id, None, "ada", "not at the broker")
    assert ((await rig.order(id)).status, rig.stopped_by, rig.account.portfolio.reserved_cash) == ("cancelled", None, 0)
    with pytest.raises(Problem, match="unknown"):
        await rig.run(resolve, id, None, "ada", "again")


@rigged()
async def test_an_order_whose_reply_was_lost_is_found_and_not_sent_again(rig):
    for fault in ("timeout after accepting", "unreadable reply", "crash after submit"):
        rig.faults.add(fault)
        (id,) = await rig.place(buy("SPY", quantity=10))
        rig.faults.clear()
        await wait(1)
        rig.fill(id)
        await rig.restart()
        assert (await rig.order(id)).status == "filled"
    assert (len(rig.venue.tickets), rig.account.portfolio.cash, rig.stopped_by) == (3, 35000, None)


@rigged()
async def test_an_unreadable_look_up_is_named_and_a_brokers_text_is_tamed(rig):
    rig.faults.add("crash after submit")
    (id,) = await rig.place(buy("SPY", quantity=10))
    rig.faults.clear()
    rig.venue.ticket(id).reports.append(Report("filled"))
    await rig.restart()
    assert (await rig.order(id)).reason == "the broker reported a fill without its quantity or its price"
    rig.venue.ticket(id).reports.append(Report("rejected", reason="no\ud800" * 1000))
    await wait(6)
    order = await rig.order(id)
    assert (order.status, len(order.reason) < 300) == ("rejected", True)


async def turned_up_after_its_resolution(rig):
    (id,) = await rig.place(buy("SPY", quantity=10))
    ticket = rig.venue.tickets.pop()
    await wait(2)
    await rig.run(resolve, id, None, "ada", "not at the broker")
    rig.venue.tickets.append(ticket)
    await wait(6)
    return ticket


@rigged()
async def test_a_resolved_order_that_turns_up_is_cancelled_there(rig):
    rig.faults.add("timeout after accepting")
    ticket = await turned_up_after_its_resolution(rig)
    assert (ticket.now.status, rig.account.broker.drift) == ("cancelled", None)


@rigged()
async def test_one_that_turns_up_is_still_cancelled_after_an_adoption(rig):
    rig.faults |= {"timeout after accepting", "lost cancel"}
    ticket = await turned_up_after_its_resolution(rig)
    await rig.run(adopt, "ada", "checked")
    rig.faults.clear()
    await wait(4)
    assert (ticket.now.status, rig.stopped_by) == ("cancelled", None)


@rigged()
async def test_an_intent_grows_stale_even_while_the_broker_is_down(rig):
    rig.faults.add("failed read")
    await rig.restart()
    (id,) = await rig.place(buy("SPY", quantity=10))
    await wait(5)
    order = await rig.order(id)
    assert (order.status, rig.account.portfolio.reserved_cash, rig.venue.tickets) == ("cancelled", 0, [])
    assert "stale" in order.reason


@rigged()
async def test_a_halt_cancels_an_intent_unsent_and_asks_the_broker_for_the_rest(rig):
    (sent,) = await rig.place(buy("SPY", quantity=1))
    unsent = (await rig.decide(buy("SPY", quantity=2)))["verdicts"][0]["order"]["id"]
    await rig.node.run(set_state, Target("all"), "halted", "ada", "a drill")
    assert ((await rig.order(unsent)).status, (await rig.order(sent)).cancel_requested) == ("cancelled", True)
    await wait(1)
    assert [(it.order.id, it.now.status) for it in rig.venue.tickets] == [(sent, "cancelled")]
    assert rig.account.orders == {}


@rigged()
async def test_an_overfill_is_booked_and_flagged_and_negative_cash_stops_buys(rig):
    (id,) = await rig.place(buy("SPY", pct=100))
    rig.fill(id, 102)
    await wait(2)
    assert ((await rig.order(id)).flags, rig.account.portfolio.cash) == (("overfill", "over_reservation"), -1000)
    decision = await rig.decide(buy("TLT", quantity=1), buy("GLD", pct=5), sell("SPY", quantity=2))
    assert outcomes(decision) == ["insufficient_cash", "insufficient_cash", "admitted"]


@rigged()
async def test_a_fill_after_a_cancel_is_booked_and_flagged(rig):
    (id,) = await rig.place(buy("SPY", quantity=10))
    rig.fill(id, 3)
    await rig.run(cancel, id, "on request")
    await wait(1)
    assert (await rig.order(id)).status == "cancelled"
    rig.fill(id, 4)
    await wait(8)
    order = await rig.order(id)
    assert (order.status, order.filled_quantity, order.flags) == ("cancelled", 7, ("late_fill",))
    assert (rig.account.portfolio.cash, rig.stopped_by) == (46500, None)


@rigged()
async def test_orders_are_held_to_the_brokers_rules(rig):
    ticks = ((Decimal(0), Decimal("0.05")),)
    rules = AssetRules({"day": Decimal("0.1")}, ticks, max_quantity=Decimal(50), min_buy_notional=Decimal(100))
    rig.venue.asset_rules = {"SPY": rules, "GLD": rules}
    await rig.restart()
    await rig.place(buy("SPY", quantity="1.27", limit_price="499.99"), sell("GLD", pct="33.35", limit_price="200.01"))
    sent = [(str(it.order.quantity), str(it.order.limit_price)) for it in rig.venue.tickets]
    assert sent == [("1.2", "499.95"), ("33.3", "200.05")]
    for action, code in [
        (buy("TLT", quantity=1), "not_tradable"),
        (buy("SPY", quantity="0.1"), "order_too_small"),
        (buy("SPY", quantity=51), "order_too_large"),
        (buy("SPY", quantity=1, limit_price=499, time_in_force="gtc"), "not_representable"),
    ]:
        assert outcomes(await rig.decide(action)) == [code]
