"""A split and a dividend that are posted for a broker which lists neither."""

import asyncio
from datetime import timedelta
from decimal import Decimal

from contracts.corporate_actions import CorporateAction
from contracts.market import Quote
from executors.protocol import BrokerError
from gateway.core.corporate_actions import announce
from gateway.core.dispatch import resolve
from gateway.core.quotes import take_quotes
from gateway.core.reconcile import adopt
from tests.harness import MONDAY, buy, sell
from tests.runtime.rig import rigged, wait


def split(rig, ratio, **how):
    return rig.node.run(announce, CorporateAction("s", "split", "GLD", ratio, **how), "ada")


def quote(rig, price):
    return rig.node.run(take_quotes, {"GLD": Quote(Decimal(price), Decimal(price))})


def sent(rig):
    return [(it.order.ticker, it.order.quantity) for it in rig.venue.tickets]


@rigged()
async def test_a_sell_waits_for_the_broker_to_follow_and_an_adoption_does_not_undo_the_split(rig):
    await split(rig, "4")
    await rig.place(sell("GLD", quantity=80), buy("SPY", quantity=1))
    rig.venue.cash += 500
    await wait(8)
    await rig.run(adopt, "ada", "a deposit")
    assert (sent(rig), rig.account.portfolio.quantity("GLD"), rig.stopped_by) == ([("SPY", 1)], 400, None)
    rig.venue.positions["GLD"] *= 4
    await wait(4)
    await rig.place(sell("GLD", quantity=80))
    assert sent(rig)[1:] == [("GLD", 80)]


@rigged()
async def test_a_broker_that_splits_early_gets_no_order_in_old_shares(rig):
    await split(rig, "1/2", effective=MONDAY + timedelta(seconds=20))
    rig.venue.positions["GLD"] = Decimal(50)
    await wait(4)
    await rig.place(sell("GLD", quantity=40))
    await wait(20)
    assert (sent(rig), rig.account.portfolio.quantity("GLD"), rig.events("Reconciled")) == ([], 50, [])


@rigged()
async def test_the_books_take_the_brokers_last_digits_and_no_later_difference(rig):
    rig.venue.positions["GLD"] = Decimal("33.333333333")
    await split(rig, "1/3")
    await wait(5)
    assert (rig.account.portfolio.quantity("GLD"), rig.stopped_by) == (Decimal("33.333333333"), None)
    rig.venue.positions["GLD"] = Decimal("33.1")
    await wait(5)
    assert rig.stopped_by == "drift"


@rigged()
async def test_a_dividend_is_booked_when_the_cash_shows_it(rig):
    await rig.node.run(announce, CorporateAction("d", "dividend", "GLD", per_share=Decimal("0.5")), "ada")
    rig.venue.cash += 50
    await wait(8)
    books = rig.account.portfolio
    assert (books.cash, books.income, books.receivable, rig.stopped_by) == (50050, 50, 0, None)


@rigged()
async def test_half_that_is_sold_elsewhere_after_the_broker_has_followed_is_drift_and_no_lag(rig):
    await split(rig, "2")
    rig.venue.positions["GLD"] *= 2
    await wait(4)
    rig.venue.trade("GLD", -100, -10000)
    await rig.restart()
    await wait(5)
    await rig.run(adopt, "ada", "sold by hand")
    await quote(rig, 100)
    await rig.place(sell("GLD", pct=100))
    assert sent(rig) == [("GLD", 100)]


@rigged()
async def test_a_fill_that_the_books_lack_does_not_hide_a_broker_that_has_yet_to_split(rig):
    (id,) = await rig.place(buy("GLD", quantity=10, stop_loss=180))
    rig.fill(id)
    await split(rig, "4")
    await quote(rig, 44)
    await wait(10)
    assert (sent(rig), rig.account.portfolio.quantity("GLD"), rig.stopped_by) == ([("GLD", 10)], 440, None)
    rig.venue.positions["GLD"] *= 4
    await wait(30)
    assert sent(rig)[1:] == [("GLD", 40)]


@rigged()
async def test_an_unknown_order_holds_a_stop_only_until_the_broker_has_split(rig):
    (id,) = await rig.place(buy("GLD", quantity=10, stop_loss=180))
    rig.fill(id)
    await wait(5)
    submit = rig.venue.submit

    async def fill_some_and_time_out(order):
        await submit(order)
        rig.venue.ticket(order.id).hidden_until = 1e9
        rig.venue.fill(rig.venue.ticket(order.id), Decimal(4))
        raise BrokerError("timeout")

    rig.venue.submit = fill_some_and_time_out
    await rig.place(buy("GLD", quantity=10))
    rig.venue.submit = submit
    await split(rig, "2")
    await quote(rig, 88)
    await wait(10)
    assert sent(rig)[2:] == []
    rig.venue.positions["GLD"] *= 2
    rig.venue.avg_prices["GLD"] /= 2
    await wait(40)
    assert sent(rig)[2:] == [("GLD", 20)]


@rigged()
async def test_a_drift_that_the_books_have_moved_past_lets_no_order_go_ahead_of_the_broker(rig):
    (id,) = await rig.place(buy("GLD", quantity=10))
    rig.fill(id)
    rig.venue.ticket(id).hidden_until = 100
    await split(rig, "4")
    while rig.stopped_by != "drift":
        await wait(0.1)
    await rig.run(resolve, id, (Decimal(10), Decimal(200), Decimal(0)), "ada", "it filled")
    await rig.place(sell("GLD", quantity=40))
    assert sent(rig) == [("GLD", 10)]


@rigged()
async def test_a_position_that_a_late_report_opens_waits_for_the_broker_to_split(rig):
    (id,) = await rig.place(buy("SPY", quantity=8, stop_loss=450))
    rig.fill(id)
    rig.venue.ticket(id).hidden_until = 1e9
    await rig.node.run(announce, CorporateAction("s", "split", "SPY", "1/4"), "ada")
    await rig.node.run(take_quotes, {"SPY": Quote(Decimal(1700), Decimal(1700))})
    looks = len(rig.venue.statements)
    while len(rig.venue.statements) == looks:
        await wait(0.1)
    rig.venue.ticket(id).hidden_until = 0
    await wait(10)
    assert (sent(rig), rig.account.portfolio.quantity("SPY")) == ([("SPY", 8)], 2)
    rig.venue.positions["SPY"] /= 4
    await wait(5)
    assert sent(rig)[1:] == [("SPY", 2)]


@rigged()
async def test_a_position_that_is_bought_after_a_split_is_protected_though_the_holdings_cannot_be_read(rig):
    async def fail():
        raise BrokerError("503")

    await rig.node.run(announce, CorporateAction("s", "split", "SPY", "4"), "ada")
    await rig.node.run(take_quotes, {"SPY": Quote(Decimal(125), Decimal(125))})
    (id,) = await rig.place(buy("SPY", quantity=8, stop_loss=120))
    await wait(5)
    rig.venue.holdings = fail
    rig.fill(id)
    while not rig.account.exits:
        await wait(0.1)
    await rig.node.run(take_quotes, {"SPY": Quote(Decimal(119), Decimal(119))})
    await wait(0.5)
    assert sent(rig) == [("SPY", 8)] * 2


async def place_unknown(rig, action, seconds):
    submit = rig.venue.submit

    async def accept_and_time_out(order):
        await submit(order)
        rig.venue.ticket(order.id).hidden_until = asyncio.get_running_loop().time() + seconds
        raise BrokerError("timeout")

    rig.venue.submit = accept_and_time_out
    await rig.place(action)
    rig.venue.submit = submit


@rigged()
async def test_a_count_that_an_unknown_sell_could_explain_is_no_proof_that_the_broker_has_split(rig):
    rig.venue.avg_prices["GLD"] = None
    (bought,) = await rig.place(buy("GLD", quantity=15))
    await place_unknown(rig, sell("GLD", quantity=100, limit_price=210), 2)
    rig.fill(bought, 16)
    rig.venue.ticket(bought).hidden_until = asyncio.get_running_loop().time() + 1
    await split(rig, "2")
    await quote(rig, 100)
    await wait(15)
    await rig.place(sell("GLD", quantity=40))
    assert (sent(rig)[2:], rig.account.portfolio.quantity("GLD"), rig.events("SplitsFollowed")) == ([], 232, [])


@rigged()
async def test_a_stop_waits_beside_an_unknown_sell_while_the_broker_shows_the_old_price(rig):
    (id,) = await rig.place(buy("GLD", quantity=10, stop_loss=180))
    rig.fill(id)
    await wait(2)
    await place_unknown(rig, sell("GLD", quantity=100, limit_price=210), 1000)
    rig.venue.trade_elsewhere("GLD", 15)
    await split(rig, "2")
    await quote(rig, 89)
    await wait(4)
    assert sent(rig)[2:] == []
