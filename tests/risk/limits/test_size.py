from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.orders import cancel
from tests.harness import buy, outcomes, sell
from tests.risk.limits.shorthand import limited, outcome, verdict

OTHER = '[accounts.other]\ncash = "50000"\npositions = { GLD = { quantity = "10", avg_price = "1" } }\n'

# Each of these leaves room for exactly 50 more GLD, at 200, beside the 100 held.
ROOM_FOR_50 = [
    ("max_order_notional = 10000", "max_order_notional", "10000", "10000.02"),
    ("max_position_pct = 20", "max_position_pct", "20", "20.0001"),
    ("min_cash_pct = 60", "min_cash_pct", "60", "59.9999"),
    ("max_total_exposure = { GLD = 32000 }", "max_total_exposure", "32000", "32000.02"),
    ("max_total_exposure = { safe = 52000 }", "max_total_exposure", "52000", "52000.02"),
    ('max_total_exposure = { "*" = 62000 }', "max_total_exposure", "62000", "62000.02"),
]


@pytest.mark.parametrize(("setting", "code", "limit", "observed"), ROOM_FOR_50)
def test_the_limit_itself_passes_and_one_step_more_does_not(setting, code, limit, observed):
    core = limited(setting, more=OTHER)
    over = verdict(core, buy("GLD", quantity="50.0001"))
    assert (over["code"], over["disposition"], "order" in over) == (code, "block", False)
    assert over["breach"] == {
        "name": code, "limit": limit, "observed": observed, "max_quantity": "50", "max_notional": "10000"
    }  # fmt: skip
    assert over["reason"].endswith("a quantity of 50 would pass")
    assert outcome(core, buy("GLD", quantity=50)) == "admitted"


@pytest.mark.parametrize(("setting", "code"), [row[:2] for row in ROOM_FOR_50])
def test_earlier_actions_of_the_batch_count(setting, code):
    rungs = [buy("GLD", quantity=size, limit_price=price) for size, price in ((30, 200), (21, 199), (20, 198))]
    assert outcomes(limited(setting, more=OTHER).submit(*rungs)) == ["admitted", code, "admitted"]


@pytest.mark.parametrize(("setting", "code"), [row[:2] for row in ROOM_FOR_50[1:]])
def test_an_open_buy_counts_until_it_is_cancelled(setting, code):
    core = limited(setting, more=OTHER)
    resting = verdict(core, buy("GLD", quantity=40, limit_price=150))["order"]
    over = verdict(core, buy("GLD", quantity=50))
    assert (over["code"], over["breach"]["max_quantity"]) == (code, "20")
    core.run(cancel, "paper", resting["id"], "test")
    assert outcome(core, buy("GLD", quantity=50)) == "admitted"


def test_a_group_counts_its_members_alone():
    core = limited("max_group_pct = { safe = 30, index = 10 }")
    over = verdict(core, buy("GLD", quantity="25.0001"))
    assert (over["code"], over["breach"]["limit"], over["breach"]["observed"]) == ("max_group_pct", "30", "30.0001")
    assert "safe" in over["reason"]
    actions = buy("GLD", quantity=25), buy("SPY", quantity=20), buy("QQQ", quantity=13), buy("AAPL", quantity=99)
    assert outcomes(core.submit(*actions)) == ["admitted", "admitted", "max_group_pct", "admitted"]


def test_a_sell_makes_room_only_once_it_has_filled():
    core = limited("max_group_pct = { safe = 27 }")
    core.submit(sell("TLT", pct=100, limit_price=101))
    assert outcome(core, buy("GLD", quantity=50)) == "max_group_pct"
    core.quote("TLT", "101")
    assert outcome(core, buy("GLD", quantity=50)) == "admitted"


def test_total_exposure_counts_other_accounts_open_orders_in_the_same_currency():
    euros = OTHER.replace("other]", 'euros]\ncurrency = "EUR"')
    core = limited(more=f"{OTHER}{euros}[limits]\nmax_total_exposure = {{ GLD = 32000 }}")
    core.submit(buy("GLD", quantity=40, limit_price=100), account="other")
    assert verdict(core, buy("GLD", quantity=31))["breach"]["max_quantity"] == "30"


def test_no_size_is_offered_when_none_would_pass():
    assert "max_quantity" not in verdict(limited("max_position_pct = 10"), buy("GLD", quantity=1))["breach"]
    assert "max_quantity" not in verdict(limited("max_order_notional = 0"), buy("GLD", quantity=1))["breach"]
    assert "max_quantity" not in verdict(limited("max_order_notional = 249"), buy("AAPL", quantity=1))["breach"]


def test_an_atomic_batch_that_breaches_uses_up_nothing():
    core = limited('max_position_pct = 10\nmax_orders_per_day = 2\nduplicate_window = "1h"')
    first, second = buy("SPY", quantity=30), buy("QQQ", quantity=38)
    assert outcomes(core.submit(first, second, atomic=True)) == ["batch_rejected", "max_position_pct"]
    assert outcomes(core.submit(first, buy("QQQ", quantity=37), atomic=True)) == ["admitted"] * 2


def test_an_answer_to_a_listing_question_meets_the_limits_of_that_listing():
    core = limited('tickers."SAN.PA".max_order_notional = 500')
    assert outcomes(core.answer(verdict(core, buy("SAN", notional=800)), "SAN.PA")) == ["max_order_notional"]


SETTINGS = st.fixed_dictionaries(
    {},
    optional={
        "max_order_notional": st.integers(3000, 30000),
        "max_position_pct": st.integers(18, 35),
        "min_cash_pct": st.integers(45, 62),
        "max_group_pct.safe": st.integers(31, 45),
        'max_total_exposure."*"': st.integers(56000, 80000),
    },
).filter(bool)


@given(SETTINGS, st.none() | st.integers(150, 250), st.integers(0, 50), st.integers(0, 50), st.booleans())
def test_max_quantity_passes_and_one_step_more_does_not(settings, price, fee, slippage, is_second):
    def judged(quantity):
        costs = f'fee_bps = {fee}\nfee_per_order = "{fee / 7:.2f}"\nslippage_bps = {slippage}'
        core = limited("\n".join(f"{key} = {value}" for key, value in settings.items()), costs)
        core.quote("GLD", "199.97", "200.11")
        earlier = buy("GLD", quantity=7, limit_price="149.5") if price else buy("TLT", quantity=11)
        actions = [earlier] * is_second + [buy("GLD", quantity=str(quantity), limit_price=price)]
        return core.submit(*actions)["verdicts"][-1]

    largest = Decimal(judged(350)["breach"]["max_quantity"])
    assert judged(largest)["status"] == "admitted"
    assert judged(largest + Decimal("0.0001"))["code"] in {key.partition(".")[0] for key in settings}
