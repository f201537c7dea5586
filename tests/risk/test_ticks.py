"""A limit price has to lie on its instrument's tick."""

import os
from decimal import Decimal

import pytest

from contracts.brokers import AssetRules
from gateway.config.policy import Instrument
from gateway.risk.terms import tick_at
from tests.executors.alpaca import Alpaca
from tests.executors.standin import KEYS
from tests.harness import Core, Gateway, buy, eventually, outcomes, sell
from tests.risk.limits.shorthand import outcome, verdict, working

CONFIG = """
instruments.ES = { step = 1, price = "100.1", tick = "0.25" }
accounts.paper = { cash = 100000, positions.ES = { quantity = 10, avg_price = 100 } }
"""


@pytest.mark.parametrize("order", [buy, sell])
@pytest.mark.parametrize(("price", "nearest"), [("99.1", "99 and 99.25"), ("0.1", "0.25 and 0.5")])
def test_a_price_off_the_tick_is_rejected_with_its_neighbours(order, price, nearest):
    found = verdict(core := Core(CONFIG), order("ES", quantity=1, limit_price=price))
    assert (found["code"], working(core), core.portfolio().quantity("ES")) == ("price_off_tick", [], 10)
    assert found["reason"].endswith(nearest)


@pytest.mark.parametrize("terms", [{"limit_price": "99.75"}, {}, {"stop_loss": "95.01", "take_profit": "110.01"}])
def test_a_price_on_the_tick_a_market_order_and_an_exits_levels_pass(terms):
    assert outcome(Core(CONFIG), buy("ES", quantity=1, **terms)) == "admitted"


def test_at_a_broker_the_tick_suits_both():
    rules = AssetRules({"day": Decimal(1)}, ((Decimal(0), Decimal("0.1")),))
    assert tick_at(Decimal(100), Instrument(Decimal(1), tick=Decimal("0.25")), rules) == Decimal("0.5")


def test_only_a_configured_tick_rejects_and_nothing_off_it_reaches_the_broker(tmp_path):
    listed = 'instruments.SPY = { step = 1, tick = "0.05" }\ninstruments."BRK.B".step = 1\n'
    with Alpaca() as alpaca, Gateway(tmp_path, listed + alpaca.account(), env=os.environ | KEYS) as gateway:
        eventually(
            lambda: (
                outcomes(gateway.submit(buy("SPY", quantity=1), account="main", query="?dry_run=true")) == ["admitted"]
            )
        )
        orders = buy("SPY", quantity=1, limit_price="490.01"), buy("BRK.B", quantity=1, limit_price="390.019")
        assert outcomes(gateway.submit(*orders, account="main", key="one")) == ["price_off_tick", "admitted"]
        assert [it.limit for it in eventually(lambda: alpaca.orders)] == [Decimal("390.01")]
