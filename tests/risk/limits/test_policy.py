import sys
from datetime import timedelta

import pytest

from gateway.config import ConfigError, parse_config
from tests.harness import buy
from tests.risk.limits.shorthand import limited, policy, verdict


def merged(shared, own):
    return parse_config(policy(own, more=f"[limits]\n{shared}")).policy.account_limits["paper"]


@pytest.mark.parametrize(
    ("shared", "shared_spy", "own", "own_spy", "for_spy", "for_others"),
    [
        (1, None, None, None, 1, 1),
        (1, None, 2, None, 2, 2),
        (2, None, 0, None, 0, 0),
        (1, 3, None, None, 3, 1),
        (1, 3, 2, None, 2, 2),
        (1, 3, 4, None, 3, 4),
        (1, 3, 2, 5, 5, 2),
    ],
)
def test_layers_of_one_limit(shared, shared_spy, own, own_spy, for_spy, for_others):
    def layer(general, spy):
        values = {"max_order_notional": general, "tickers.SPY.max_order_notional": spy}
        return "".join(f"{key} = {value}\n" for key, value in values.items() if value is not None)

    core = limited(layer(own, own_spy), more=f"[limits]\n{layer(shared, shared_spy)}")
    limits = [verdict(core, buy(ticker, pct=1))["breach"]["limit"] for ticker in ("SPY", "QQQ")]
    assert limits == [str(for_spy), str(for_others)]


def test_a_longer_wait_is_the_stricter_one_and_an_override_keeps_the_other_limits():
    limits = merged('tickers.SPY.min_hold = "1h"\ntickers.QQQ.min_hold = "3h"', 'min_hold = "2h"\nmin_cash_pct = 5')
    assert [limits.of(ticker).min_hold / timedelta(hours=1) for ticker in ("SPY", "QQQ", "GLD")] == [2, 3, 2]
    assert limits.of("QQQ").min_cash_pct == 5


def test_lists_add_up_tables_merge_by_key_and_shadow_is_replaced():
    shared = 'restricted = ["GLD"]\nmax_group_pct = { safe = 1, index = 2 }\nshadow = ["restricted"]'
    limits = merged(shared, 'restricted = ["TLT"]\nmax_group_pct.index = 3').general
    assert (limits.restricted, limits.max_group_pct) == ({"GLD", "TLT"}, {"safe": 1, "index": 3})
    assert limits.is_shadow("restricted")
    assert not merged(shared, "shadow = []").general.is_shadow("restricted")


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ("max_order_notionl = 1", "did you mean max_order_notional"),
        ("max_position_pct = 101", "max_position_pct: must be from 0 to 100"),
        ("max_orders_per_day = 1.5", "max_orders_per_day: must be a whole number"),
        ('min_hold = "soon"', "min_hold: must be a duration"),
        ("min_hold_loss_pct = 5", "min_hold_loss_pct lifts min_hold, which is not set"),
        ("tickers.SPY.min_hold_loss_pct = 5", "min_hold_loss_pct lifts min_hold, which is not set"),
        ("tickers.SPY.max_orders_per_day = 1", "tickers.SPY: unknown key"),
        ("tickers.SPYY.max_position_pct = 1", "tickers: SPYY is not listed"),
        ("tickers.BTCUSD.max_position_pct = 1", "write BTC-USD"),
        ('restricted = ["SAN"]', "write SAN.MC or SAN.PA"),
        ("max_group_pct.tech = 1", "there is no group tech"),
        ("max_total_exposure.spy = 1", "neither a group nor a ticker"),
        ('shadow = ["max_size"]', "max_size is neither a limit nor a rule"),
        ('trading_hours = "Wall Street"', "trading_hours: Wall Street is not a calendar"),
        ('rules.restricted = "math:sqrt"', "a limit is called restricted"),
        ('rules.mine = "no_such_module:rule"', "rules.mine: cannot load no_such_module"),
        ('rules.mine = "math:pi"', "math has no function pi"),
        ("quarantine = { rejections = 3 }", "the key window is missing"),
    ],
)
def test_a_fault_is_named_with_its_place(limits, message):
    with pytest.raises(ConfigError, match=rf"^accounts\.paper\.limits.*{message}"):
        parse_config(policy(limits))


@pytest.mark.parametrize(
    ("group", "message"), [('SPY = ["QQQ"]', "an instrument has that name"), ('tech = ["NVDA"]', "NVDA is not listed")]
)
def test_a_fault_in_a_group_is_named(group, message):
    with pytest.raises(ConfigError, match=message):
        parse_config(policy().replace("[groups]", f"[groups]\n{group}"))


def test_a_calendar_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "exchange_calendars", None)
    parse_config(policy('trading_hours = "24/7"'))
    with pytest.raises(ConfigError, match="-m pip install 'exchange-calendars>="):
        parse_config(policy('trading_hours = "XNYS"'))
