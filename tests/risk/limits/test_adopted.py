"""Holdings that the gateway did not buy: a short, a coin with no quote, and those of a removed account."""

import json
from decimal import Decimal
from uuid import uuid4

from contracts.brokers import AssetRules, Holding, Holdings
from gateway.config import parse_config
from gateway.core.decide import Submission, decide
from gateway.core.policy import adopt_policy
from gateway.core.reconcile import learn_rules, reconcile
from tests.harness import Core, batch, buy, outcomes
from tests.risk.limits.shorthand import limited, policy, put, state, verdict

CONFIG = """
[instruments]
SPY.step = "1"
QQQ.step = "1"
[accounts.main]
executor = "venue"
[accounts.main.limits]
"""


def opened_with(limits, **positions):
    """100,000 in cash at a broker, with SPY at 500 and QQQ at 400."""
    core = Core(CONFIG + limits)
    core.quote("SPY", 500)
    core.quote("QQQ", 400)
    held = {ticker: Holding(Decimal(quantity)) for ticker, quantity in positions.items()}
    core.run(reconcile, "main", Holdings(Decimal(100000), held, frozenset()), ())
    core.run(learn_rules, "main", {ticker: AssetRules({"day": Decimal(1)}) for ticker in ("SPY", "QQQ")})
    return core


def outcome(core, action):
    (only,) = outcomes(json.loads(core.run(decide, Submission("main", batch(action), key=uuid4().hex)).body))
    return only


def test_a_short_adds_to_exposure():
    limits = 'max_group_pct.index = 50\n[groups]\nindex = ["SPY", "QQQ"]'
    # Equity is 80,000, and the short takes 20,000 of the 40,000 allowed.
    assert [outcome(opened_with(limits, SPY=-40), buy("QQQ", quantity=it)) for it in (50, 51)] == [
        "admitted",
        "max_group_pct",
    ]


def test_reducing_admits_a_cover_and_no_share_more():
    core = opened_with("max_order_notional = 1000", SPY=-40)
    put(core, "reducing", name="main")
    assert [outcome(core, buy("SPY", quantity=it)) for it in (41, 30, 11, 10)] == ["reduce_only", "admitted"] * 2
    assert outcome(core, buy("QQQ", quantity=1)) == "reduce_only"


def test_dust_blocks_no_buy_and_hides_no_loss():
    core = opened_with("max_daily_loss_pct = 2", SPY=100, DUST="0.003")
    assert outcome(core, buy("QQQ", quantity=1)) == "admitted"
    core.quote("SPY", 470)
    assert state(core, "account main") == "reducing"


def test_a_holdings_first_quote_is_no_gain_that_hides_a_loss():
    core = opened_with("max_daily_loss_pct = 2", SPY=100, COIN=1)
    core.quote("COIN", 50000)
    core.quote("SPY", 461)
    assert state(core, "account main") == "active"
    core.quote("SPY", 460)
    assert state(core, "account main") == "reducing"


def test_a_removed_account_is_named_where_it_counts():
    limits = "max_total_exposure.SPY = 6000"
    core = limited(limits, more="[accounts.old]\npositions.SPY = { quantity = 10, avg_price = 500 }")
    core.run(adopt_policy, parse_config(policy(limits)).policy, "ada", force=True)
    refused = verdict(core, buy("SPY", quantity=3))
    assert (refused["code"], "old" in refused["reason"]) == ("max_total_exposure", True)
