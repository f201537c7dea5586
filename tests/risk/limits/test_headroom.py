from decimal import Decimal

import pytest

from gateway.core.views.headroom import headroom
from tests.harness import buy, sell
from tests.risk.limits.shorthand import limited, outcome, put


def room(core, bot=None):
    return headroom(core.ledger, "paper", core.now, bot)


def gauge(core, name, scope=None):
    (found,) = [it for it in room(core).limits if (it.name, it.scope) == (name, scope)]
    return found


@pytest.mark.parametrize(
    ("setting", "name", "scope", "ticker"),
    [
        ("max_position_pct = 21", "max_position_pct", "GLD", "GLD"),
        ("max_position_pct = 21", "max_position_pct", None, "QQQ"),
        ("tickers.QQQ.max_position_pct = 3", "max_position_pct", "QQQ", "QQQ"),
        ("max_group_pct.safe = 33", "max_group_pct", "safe", "GLD"),
        ('max_total_exposure."*" = 60000', "max_total_exposure", "*", "GLD"),
        ("min_cash_pct = 55", "min_cash_pct", None, "GLD"),
    ],
)
def test_what_is_buyable_is_what_admission_lets_through(setting, name, scope, ticker):
    core = limited(setting)
    core.quote("GLD", "201.37", "201.41")
    core.submit(buy("GLD", quantity=3, limit_price=150), buy("TLT", quantity=7))
    buyable = gauge(core, name, scope).buyable
    assert f"up to {buyable.normalize():f} USD more can be bought" in room(core).text
    assert outcome(core, buy(ticker, notional=str(buyable + Decimal("0.06")))) == name
    assert outcome(core, buy(ticker, notional=str(buyable))) == "admitted"


@pytest.mark.parametrize("name", ["max_orders_per_minute", "max_orders_per_day", "max_orders_per_week"])
def test_orders_left(name):
    core = limited(f"{name} = 2")
    for left, expected in ((2, "admitted"), (1, "admitted"), (0, name)):
        assert gauge(core, name).remaining == left
        assert outcome(core, buy("SPY", quantity=1)) == expected


@pytest.mark.parametrize(("name", "first", "then"), [("min_hold", buy, sell), ("reentry_cooldown", sell, buy)])
def test_time_left(name, first, then):
    core = limited(f'{name} = "1h"')
    core.submit(first("GLD", pct=100))
    core.wait(minutes=20)
    assert gauge(core, name, "GLD").remaining == 2400
    core.wait(seconds=2400)
    assert [it.scope for it in room(core).limits] == [None]
    assert outcome(core, then("GLD", pct=1)) == "admitted"


def test_loss_used():
    core = limited("max_daily_loss_pct = 3\nmax_drawdown_pct = 10")
    core.quote("GLD", "300")
    core.quote("GLD", "185")
    assert [(it.used, it.remaining) for it in room(core).limits] == [(1, 2), (Decimal("7.1875"), Decimal("2.8125"))]


def test_missing_data_is_shown_as_such():
    core = limited('max_quote_age = "1s"\nmin_cash_pct = 5')
    core.quote("GLD", "200")
    core.wait(seconds=2)
    assert gauge(core, "min_cash_pct").buyable is None
    assert "blocks buys while the quote for GLD is 2 s old" in room(core).text


def test_what_cannot_be_traded_is_said():
    core = limited('restricted = ["TLT"]\ntickers.QQQ.trading_hours = "XHKG"\ntickers.SPY.trading_hours = "XNYS"')
    put(core, "halted", "ticker", "GLD")
    put(core, "reducing", "bot", "a")
    assert (room(core, "a").state, room(core, "b").state) == ("reducing", "active")
    assert room(core, "a").text.splitlines() == [
        "Available cash: 100000 USD.",
        "ticker GLD is halted.",
        "bot a is reducing: sells only.",
        "Do not trade TLT.",
        "The market is closed for QQQ.",
    ]
