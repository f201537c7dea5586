from decimal import Decimal as D

import pytest

from contracts.problems import Problem
from gateway.core.orders import cancel
from tests.harness import CONFIG, Core, buy, outcomes, sell


def with_costs(costs):
    return CONFIG.replace('executor = "paper"', costs)


def only_order(decision):
    (verdict,) = decision["verdicts"]
    return verdict["order"]


def test_market_orders_cross_the_spread_and_pay_slippage_and_fees():
    core = Core(with_costs("slippage_bps = 100\nfee_bps = 10\nfee_per_order = 1"))
    core.quote("GLD", "200", "202")
    bought, sold = only_order(core.submit(buy("GLD", quantity=10))), only_order(core.submit(sell("GLD", quantity=10)))
    assert (bought["fill_price"], bought["fees"]) == ("204.02", "3.0402")
    assert (sold["fill_price"], sold["fees"]) == ("198", "2.98")
    assert core.portfolio().cash == D("99933.7798")


def test_a_limit_order_rests_with_its_cash_reserved_until_a_quote_crosses():
    core = Core()
    assert only_order(core.submit(buy("SPY", notional=4900, limit_price=490)))["status"] == "open"
    core.quote("SPY", "489", "490.01")
    assert (core.portfolio().cash, core.portfolio().available_cash()) == (100000, 95100)
    core.quote("SPY", "488", "489")
    assert (core.portfolio().quantity("SPY"), core.portfolio().available_cash()) == (10, 95110)


@pytest.mark.parametrize(
    ("action", "price"),
    [(buy("GLD", quantity=1, limit_price=201), "201"), (sell("GLD", quantity=1, limit_price=199), "199")],
)
def test_slippage_never_takes_a_fill_past_its_limit(action, price):
    assert only_order(Core(with_costs("slippage_bps = 100")).submit(action))["fill_price"] == price


def test_a_cancel_frees_the_shares_once():
    core = Core()
    order = only_order(core.submit(sell("GLD", pct=100, limit_price=300)))
    assert outcomes(core.submit(sell("GLD", pct=1))) == ["insufficient_position"]
    assert core.run(cancel, "paper", order["id"], "test").status == "cancelled"
    assert core.portfolio().free_quantity("GLD") == 100
    with pytest.raises(Problem, match="ended already"):
        core.run(cancel, "paper", order["id"], "test")


def test_a_day_order_expires_at_the_accounts_midnight_and_a_gtc_order_stays():
    core = Core(with_costs('timezone = "America/New_York"'))
    day = only_order(core.submit(buy("SPY", quantity=1, limit_price=400)))
    gtc = only_order(core.submit(buy("SPY", quantity=1, limit_price=401, time_in_force="gtc")))
    assert day["expires_at"] == "2026-03-03T05:00:00Z"
    core.wait(hours=13, minutes=59)
    assert len(core.ledger.accounts["paper"].orders) == 2
    core.wait(minutes=1)
    assert list(core.ledger.accounts["paper"].orders) == [gtc["id"]]


def test_an_overdue_order_does_not_fill_even_before_upkeep_sees_it():
    core = Core()
    core.submit(buy("SPY", quantity=1, limit_price=400))
    core.now = core.now.replace(day=3)
    core.quote("SPY", "300")
    assert (core.portfolio().cash, core.ledger.accounts["paper"].orders) == (100000, {})


def test_a_market_that_never_closes_defaults_to_gtc():
    core = Core(CONFIG.replace("aliases =", 'calendar = "24/7", aliases ='))
    assert only_order(core.submit(buy("BTC-USD", pct=1)))["time_in_force"] == "gtc"


def test_fees_raised_under_a_resting_order_cannot_overdraw_the_account():
    core = Core()
    core.submit(buy("SPY", pct=100, limit_price=400))
    core.configure(with_costs("fee_per_order = 5"))
    core.quote("SPY", "400")
    assert (core.portfolio().available_cash(), core.portfolio().quantity("SPY")) == (100000, 0)


def test_a_feed_that_fills_the_table_of_quotes_cannot_shut_out_a_listed_ticker(monkeypatch):
    monkeypatch.setattr("gateway.core.quotes.MAX_QUOTES", 1)
    core = Core()
    core.quote("JUNK", "1")
    with pytest.raises(Problem, match="at most 1 tickers"):
        core.quote("MORE", "1")
    core.quote("SPY", "501")
    core.quote("JUNK", "2")
    assert {ticker: quote.bid for ticker, quote in core.ledger.quotes.items()} == {"JUNK": 2, "SPY": 501}
