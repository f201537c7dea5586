from datetime import datetime

import pytest

from gateway.risk.limits.market import ending_calendars
from tests.harness import Core, buy, outcomes, sell
from tests.risk.limits.shorthand import limited, outcome, policy, verdict, working


def test_a_restricted_ticker_trades_on_neither_side_and_by_no_other_name():
    core = limited('restricted = ["gld", "BTC-USD", "SAN.PA"]')
    actions = buy("GLD", pct=1), sell("GLD", pct=1), buy("BTCUSD", pct=1), {"ticker": "GLD", "action": "hold"}
    assert [outcome(core, action) for action in actions] == ["restricted"] * 3 + ["admitted"]
    assert outcomes(core.answer(verdict(core, buy("SAN", pct=1)), "SAN.PA")) == ["restricted"]


def test_restricting_a_ticker_cancels_its_working_orders():
    core = limited()
    core.submit(buy("SPY", quantity=1, limit_price=1), sell("GLD", quantity=1, limit_price=999))
    core.configure(policy('restricted = ["GLD"]\nshadow = ["restricted"]'))
    assert working(core) == ["buy SPY", "sell GLD"]
    core.configure(policy('restricted = ["GLD"]'))
    assert working(core) == ["buy SPY"]


@pytest.mark.parametrize("side", [buy, sell])
@pytest.mark.parametrize(("edge", "beyond"), [("210", "210.01"), ("190", "189.99")])
def test_the_collar_lies_on_both_sides_of_the_mid(side, edge, beyond):
    core = limited("price_collar_pct = 5")
    core.quote("GLD", "180", "220")
    over = verdict(core, side("GLD", quantity=1, limit_price=beyond))
    assert over["breach"] == {"name": over["code"], "limit": "5", "observed": "5.005"}
    assert over["code"] == "price_collar_pct"
    assert [outcome(core, side("GLD", quantity=1, limit_price=price)) for price in (edge, None)] == ["admitted"] * 2


@pytest.mark.parametrize("side", [buy, sell])
def test_a_quote_grows_stale_and_a_fixed_price_does_not(side):
    core = limited('max_quote_age = "30s"')
    core.quote("GLD", "200")
    core.wait(seconds=30)
    assert outcome(core, side("GLD", quantity=1)) == "admitted"
    core.wait(milliseconds=1)
    stale, fixed = core.submit(side("GLD", quantity=1), side("TLT", quantity=1))["verdicts"]
    assert (stale["code"], fixed["status"]) == ("stale_quote", "admitted")
    assert stale["breach"] == {"name": "max_quote_age", "limit": "30", "observed": "30.001"}


NEED_EVERY_MARK = [
    "max_position_pct = 99",
    "max_group_pct.index = 99",
    'max_total_exposure."*" = 999999',
    "min_cash_pct = 0",
    "max_daily_loss_pct = 99",
    "max_drawdown_pct = 99",
]


@pytest.mark.parametrize("setting", NEED_EVERY_MARK)
def test_a_limit_that_cannot_mark_another_holding_blocks_buys_and_spares_exits(setting):
    core = Core(policy(f'{setting}\nmax_quote_age = "30s"').replace(', price = "200"', ""))
    for code in ("no_quote", "stale_quote"):
        bought, sold = core.submit(buy("SPY", quantity=1), sell("TLT", quantity=1))["verdicts"]
        assert (bought["code"], sold["status"]) == (code, "admitted")
        assert setting.startswith(bought["breach"]["name"]) and "GLD" in bought["reason"]
        core.quote("GLD", "200")
        assert outcome(core, buy("SPY", quantity=1)) == "admitted"
        core.wait(seconds=31)


@pytest.mark.parametrize(
    ("calendar", "bell", "opens"),
    [
        ("XNYS", "2026-03-06T14:30Z", True),
        ("XNYS", "2026-03-06T21:00Z", False),
        ("XNYS", "2026-03-09T13:30Z", True),  # Daylight saving has begun.
        ("XNYS", "2026-11-27T18:00Z", False),  # The day after Thanksgiving closes at 13:00.
        ("XHKG", "2026-03-02T01:30Z", True),
        ("XHKG", "2026-03-02T04:00Z", False),  # Lunch.
        ("XHKG", "2026-03-02T05:00Z", True),
        ("XHKG", "2026-03-02T08:00Z", False),
        ("XHKG", "2026-12-24T04:00Z", False),
    ],
)
def test_each_bell_of_a_real_calendar(calendar, bell, opens):
    core = limited(f'trading_hours = "{calendar}"', now=datetime.fromisoformat(bell))
    after = outcome(core, sell("GLD", quantity=1))
    core.wait(microseconds=-1)
    before = outcome(core, buy("GLD", quantity=1))
    assert [before, after] == (["trading_hours", "admitted"] if opens else ["admitted", "trading_hours"])


@pytest.mark.parametrize(
    ("calendar", "time"),
    [
        ("XNYS", "2026-03-07T16:00Z"),  # A Saturday.
        ("XNYS", "2026-04-03T16:00Z"),  # Good Friday.
        ("XNYS", "2026-07-03T16:00Z"),  # Independence Day, observed.
        ("XHKG", "2026-02-17T02:00Z"),  # Lunar New Year.
        ("XHKG", "2026-12-24T06:00Z"),  # A half day does not open again after lunch.
    ],
)
def test_an_instruments_own_calendar_comes_before_the_accounts(calendar, time):
    text = policy(f'trading_hours = "{calendar}"').replace("aliases =", 'calendar = "24/7", aliases =')
    core = Core(text, datetime.fromisoformat(time))
    assert outcomes(core.submit(buy("SPY", pct=1), buy("BTC-USD", pct=1))) == ["trading_hours", "admitted"]


def test_a_year_that_the_calendar_does_not_cover_blocks():
    core = limited('trading_hours = "XHKG"', now=datetime.fromisoformat("2026-03-02T02:00Z"))
    core.submit(buy("SPY", quantity=1, limit_price=499, time_in_force="gtc"))
    core.wait(weeks=52 * 100)
    core.quote("SPY", "400")
    assert (outcome(core, buy("SPY", pct=1)), working(core)) == ("calendar_ended", ["buy SPY"])


def test_a_calendar_that_runs_out_is_announced_and_then_blocks_all_but_a_stop():
    last = pytest.importorskip("exchange_calendars").get_calendar("XSES", "2026-03-02", "2026-03-03").bound_max().date()
    core = limited('trading_hours = "XSES"', now=datetime.fromisoformat("2026-03-02T02:00Z"))
    core.submit(buy("SPY", quantity=10, stop_loss=450))
    assert ending_calendars(core.ledger.policy, core.now) == {}
    core.wait(days=(last - core.now.date()).days - 20)
    assert ending_calendars(core.ledger.policy, core.now) == {"XSES": last}
    core.wait(days=24)
    assert ending_calendars(core.ledger.policy, core.now) == {"XSES": last}
    (verdict,) = core.submit(sell("SPY", quantity=1))["verdicts"]
    assert (verdict["code"], last.isoformat() in verdict["reason"]) == ("calendar_ended", True)
    core.quote("SPY", 440)
    assert core.portfolio().quantity("SPY") == 0


def test_a_resting_order_does_not_fill_while_its_market_is_closed():
    core = limited('trading_hours = "XNYS"')
    core.submit(buy("SPY", quantity=1, limit_price=499, time_in_force="gtc"))
    core.wait(hours=7)
    core.quote("SPY", "498")
    assert working(core) == ["buy SPY"]
    core.wait(hours=17)
    core.quote("SPY", "498")
    assert core.portfolio().quantity("SPY") == 1
