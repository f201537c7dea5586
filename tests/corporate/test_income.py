"""Dividends, interest and fees."""

from datetime import timedelta
from decimal import Decimal

import pytest

from gateway.core.income import book_income, settle_by_cash
from tests.corporate.actions import BROKER, CONFIG, Books, refusal
from tests.harness import buy, sell, short


def holding():
    core = Books()
    core.submit(buy("GLD", quantity=400))
    core.submit(short("GLD", quantity=400), account="shares")
    core.submit(buy("GLD", quantity=400), account="perps")
    return core


def test_longs_receive_shorts_pay_and_a_perpetual_gets_none():
    (core := holding()).dividend("0.5")
    views = map(core.view, ("paper", "shares", "perps"))
    assert [(it.income, it.equity, it.net_deposits) for it in views] == [
        (200, 100_200, 0),
        (-200, 99_800, 0),
        (0, 100_000, 0),
    ]
    assert core.view().cash == 20_200


@pytest.mark.parametrize("hours", [0, 12])
def test_a_dividend_and_its_drop_trip_no_loss_limit_but_a_further_drop_does(hours):
    (core := holding()).dividend("5")
    core.wait(hours=hours)
    core.quote("GLD", 200)
    core.quote("GLD", 195)
    assert core.ledger.controls == {}
    core.quote("GLD", "192.5")
    assert list(core.ledger.controls) == ["account paper"]


def test_a_late_dividend_is_for_what_was_held_on_its_ex_date_however_much_was_traded():
    core = holding()
    core.wait(hours=9)
    ex_date = core.now
    core.wait(hours=9)
    for _ in range(40):
        core.submit(sell("GLD", quantity=10))
    assert refusal(core.dividend, "1", effective=core.now - timedelta(seconds=30.5)) == "traded_since"
    core.dividend("1", effective=ex_date)
    assert (core.view().positions, core.view().income) == ({}, 400)


def test_a_late_dividend_from_before_a_split_is_for_the_old_shares():
    core = holding()
    ex_date = core.now + timedelta(hours=1)
    core.wait(days=1)
    core.split("4", "split")
    core.dividend("1", effective=ex_date)
    assert core.view().income == 400


def test_interest_and_a_fee_are_for_one_account_and_count_as_pnl():
    core = Books()
    core.post("a", type="interest", account="paper", amount="12.5")
    core.post("b", type="fee", account="paper", amount="1500")
    view = core.view()
    assert (view.cash, view.income, view.fees, core.view("shares").cash) == (98_512.5, 12.5, 1500, 100_000)
    assert list(core.ledger.controls) == ["account paper"]


def test_a_dividend_on_a_share_in_pence_must_name_its_unit():
    core = Books(
        CONFIG.replace("aliases", 'currency = "GBX", aliases').replace('cash = "', 'currency = "GBP"\ncash = "')
    )
    core.submit(buy("GLD", quantity=100))
    assert [refusal(core.dividend, "5", currency=it) for it in (None, "USD")] == ["invalid_request"] * 2
    core.dividend("5", currency="GBp")
    core.dividend("0.07", "two", currency="GBP")
    assert core.view().income == 12


@pytest.fixture
def owed():
    core = Books(BROKER)
    core.open_broker(quantity=100, avg_price=200)
    core.dividend("0.5")
    return core


def figures(core):
    view = core.view("live")
    return view.cash, view.receivable, view.income, view.equity


def test_at_a_broker_it_is_due_until_it_is_paid_and_is_income_once(owed):
    assert (figures(owed), owed.compare(100_000, 100)) == ((100_000, 50, 50, 120_050), ())
    owed.run(book_income, "live", "dividend", "GLD", Decimal(45))
    assert (figures(owed), owed.compare(100_045, 100)) == ((100_045, 0, 45, 120_045), ())


def test_cash_that_a_broker_does_not_list_settles_it_if_it_is_that_amount(owed):
    assert [owed.run(settle_by_cash, "live", Decimal(it)) for it in (500, 50, 50)] == [False, True, False]
    assert figures(owed) == (100_050, 0, 50, 120_050)


def test_one_that_is_never_paid_lapses(owed):
    owed.wait(days=89)
    assert figures(owed)[1] == 50
    owed.wait(days=2)
    assert figures(owed) == (100_000, 0, 0, 120_000)


def test_one_that_was_paid_before_it_was_announced_is_not_due_again():
    core = Books(BROKER)
    core.open_broker(quantity=100, avg_price=200)
    ex_date = core.now + timedelta(hours=1)
    core.wait(days=3)
    core.run(book_income, "live", "dividend", "GLD", Decimal(50))
    core.dividend("0.5", effective=ex_date)
    assert figures(core) == (100_050, 0, 50, 120_050)
