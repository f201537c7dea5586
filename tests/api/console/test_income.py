"""Income and splits on the portfolio page, in a real browser."""

import os
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import region
from tests.executors.alpaca import Alpaca
from tests.executors.standin import KEYS
from tests.harness import CONFIG, Gateway, eventually


@pytest.fixture
def alpaca():
    with Alpaca() as running:
        running.positions = {"SPY": Decimal(10)}
        yield running


@pytest.fixture
def gateway(tmp_path, alpaca):
    with Gateway(
        tmp_path, CONFIG + alpaca.account(settings='reconcile_every = "1s"'), env=os.environ | KEYS
    ) as running:
        yield running


def test_the_portfolio_shows_income_and_each_entry(page, gateway):
    for terms in ({"type": "split", "ratio": "3/2"}, {"type": "dividend", "per_share": "0.5"}):
        assert (
            gateway.call("POST", "/v1/corporate-actions", {"id": terms["type"], "ticker": "TLT"} | terms).status == 200
        )
    page.goto(f"{gateway.url}/#/portfolio?account=paper")
    expect(page.locator(".tile").filter(has_text="Income").locator("strong")).to_have_text("+150.00")
    rows = region(page, "Income and splits").locator("tbody tr")
    expect(rows).to_contain_text(["Dividend: TLT300 shares at 0.5", "Split: TLT3 for 2, +100 shares"])


def test_a_drift_that_a_merger_explains_says_so(page, gateway, alpaca):
    eventually(lambda: gateway.get("/v1/accounts/main/broker")["opened"])
    gateway.call("POST", "/v1/corporate-actions", {"id": "deal", "type": "merger", "ticker": "SPY"})
    alpaca.positions, alpaca.cash = {}, alpaca.cash + 5000
    eventually(lambda: gateway.get("/v1/accounts/main/broker")["drift"])
    page.goto(f"{gateway.url}/#/portfolio?account=main")
    expect(region(page, "Broker")).to_contain_text("Only the blocked tickers are halted.")
    expect(region(page, "Broker").get_by_role("row", name="SPY")).to_contain_text("(corporate action)")
