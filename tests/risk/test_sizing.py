from decimal import Decimal as D

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.harness import CONFIG, Core, buy, outcomes, sell


def quantities(decision):
    return [verdict["order"]["quantity"] if "order" in verdict else verdict["code"] for verdict in decision["verdicts"]]


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        ([buy("SPY", pct=50), buy("QQQ", pct=50)], ["100", "125"]),
        ([sell("GLD", pct=100), buy("SPY", notional=100001)], ["100", "insufficient_cash"]),
        ([buy("AAPL", notional="749.99")], ["2"]),
        ([sell("AAPL", pct=33)], ["13"]),
        ([sell("GLD", notional=20000)], ["100"]),
        ([sell("GLD", notional="20000.01")], ["insufficient_position"]),
        ([sell("AAPL", quantity="40.5")], ["insufficient_position"]),
        ([sell("AAPL", quantity="0.5")], ["order_too_small"]),
        ([buy("SPY", pct="0." + "0" * 40 + "1")], ["order_too_small"]),
        ([sell("GLD", pct="99." + "9" * 40)], ["99.9999"]),
        ([buy("SPY", pct=10, limit_price=400)], ["25"]),
        ([sell("GLD", pct=60, limit_price=210), sell("GLD", pct=60, limit_price=220)], ["60", "insufficient_position"]),
    ],
)
def test_sizes(actions, expected):
    assert quantities(Core().submit(*actions)) == expected


def test_a_stated_quantity_that_is_rounded_says_so():
    (verdict,) = Core().submit(buy("AAPL", quantity="2.7"))["verdicts"]
    assert (verdict["order"]["quantity"], verdict["notes"][-1]["code"]) == ("2", "quantity_rounded")


def test_a_full_exit_sells_a_holding_that_is_off_the_step():
    core = Core(CONFIG.replace('quantity = "40"', 'quantity = "40.37"'))
    assert quantities(core.submit(sell("AAPL", pct=100))) == ["40.37"]
    assert "AAPL" not in core.portfolio().positions


def test_sell_pct_is_of_the_shares_that_no_open_order_holds():
    core = Core()
    core.submit(sell("GLD", quantity=60, limit_price=300))
    assert quantities(core.submit(sell("GLD", pct=100))) == ["40"]


def test_fees_and_slippage_fit_inside_the_amount():
    core = Core(CONFIG.replace('executor = "paper"', "fee_bps = 7\nfee_per_order = 3\nslippage_bps = 11"))
    assert outcomes(core.submit(buy("SPY", pct=100))) == ["admitted"]
    assert 0 <= core.portfolio().cash < D("0.0501")
    assert outcomes(core.submit(sell("GLD", quantity="0.01"))) == ["order_too_small"]


def test_a_pct_of_no_cash_is_insufficient_cash():
    core = Core()
    core.submit(buy("SPY", pct=100))
    assert outcomes(core.submit(buy("QQQ", pct=5))) == ["insufficient_cash"]


@pytest.mark.parametrize("minimum", ["min_notional = 1000", "min_quantity = 2"])
def test_an_instruments_minimum(minimum):
    core = Core(CONFIG.replace("SPY = {", f"SPY = {{ {minimum},"))
    assert outcomes(core.submit(buy("SPY", quantity="1.9999"))) == ["order_too_small"]
    assert outcomes(core.submit(buy("SPY", quantity=2))) == ["admitted"]


def test_an_instrument_in_another_currency_is_refused_by_name():
    (verdict,) = Core(CONFIG.replace('"MC.PA" = {', '"MC.PA" = { currency = "EUR",')).submit(buy("MC.PA", pct=5))[
        "verdicts"
    ]
    assert (verdict["code"], verdict["reason"]) == (
        "currency_mismatch",
        "MC.PA trades in EUR and the account holds USD",
    )


def test_a_limit_order_needs_a_quote_too():
    assert outcomes(Core().submit(buy("IWM", quantity=1, limit_price=10))) == ["no_quote"]


def test_atomic_is_all_or_none():
    core = Core()
    assert outcomes(core.submit(buy("SPY", pct=5), sell("GLD", pct=0), atomic=True)) == [
        "batch_rejected",
        "pct_out_of_range",
    ]
    assert core.portfolio().cash == 100000
    assert core.submit(buy("SPY", pct=5), sell("GLD", pct=5), atomic=True)["status"] == "admitted"


@given(st.decimals(1, 20000, places=2), st.none() | st.decimals("0.01", 1000, places=2), st.decimals(50, 800, places=2))
def test_no_sell_brings_in_more_than_its_stated_amount(notional, limit, bid):
    """Judged by the cash that arrives, when the market trades at the bid and later at the limit."""
    (core := Core()).quote("GLD", bid)
    core.submit(sell("GLD", notional=str(notional), limit_price=limit and str(limit)))
    core.quote("GLD", limit or bid)
    proceeds = core.portfolio().cash - 100000
    assert proceeds <= notional
    assert proceeds > notional - 1 or notional > 100 * max(bid, limit or 0)


@pytest.mark.parametrize(
    ("price", "stop", "expected"),
    [
        *((500, stop, "unit_ambiguous") for stop in ("0.05", "0.95", 5, 50, 95)),
        (20, 5, "unit_ambiguous"),
        ("0.5", "0.05", "unit_ambiguous"),
        (60000, 2000, "unit_ambiguous"),
        *((500, stop, "admitted") for stop in (350, 200, "5%", "95%")),
        (8, 7, "admitted"),
        ("0.06", "0.05", "admitted"),
    ],
)
def test_a_stop_that_may_be_in_another_unit_is_rejected(price, stop, expected):
    (core := Core()).quote("SPY", price)
    assert outcomes(core.submit(buy("SPY", quantity=1, stop_loss=stop))) == [expected]


@pytest.mark.parametrize(
    "terms", [{"amount_usd": 1000}, {"notional": "1000 USD"}, {"quantity": 1, "limit_price": "500 dollars"}]
)
@pytest.mark.parametrize(("currency", "outcome"), [("USD", "admitted"), ("EUR", "not_representable")])
def test_dollars_are_never_taken_for_another_currency(terms, currency, outcome):
    core = Core(
        f'[instruments]\nSPY = {{ step = 1, price = 500 }}\n[accounts.paper]\ncash = 5000\ncurrency = "{currency}"'
    )
    assert outcomes(core.submit(buy("SPY", **terms))) == [outcome]
