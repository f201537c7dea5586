"""Income and splits on the portfolio page, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import region
from tests.harness import Gateway


@pytest.fixture
def gateway(tmp_path):
    with Gateway(tmp_path) as running:
        yield running


def test_the_portfolio_shows_income_and_each_entry(page, gateway):
    for terms in ({"type": "split", "ratio": "3/2"}, {"type": "dividend", "per_share": "0.5"}):
        assert (
            gateway.call("POST", "/v1/corporate-actions", {"id": terms["type"], "ticker": "TLT"} | terms).status == 200
        )
    page.goto(f"{gateway.url}/#/portfolio")
    expect(page.locator(".tile").filter(has_text="Income").locator("strong")).to_have_text("+150.00")
    rows = region(page, "Income and splits").locator("tbody tr")
    expect(rows).to_contain_text(["Dividend: TLT300 shares at 0.5", "Split: TLT3 for 2, +100 shares"])
