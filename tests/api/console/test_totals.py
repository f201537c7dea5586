"""The record of a decision on an account with many holdings, in a real browser."""

from playwright.sync_api import expect

from tests.api.console.pages import region
from tests.harness import Gateway, buy
from tests.history.test_many_holdings import MANY, desk


def test_a_record_shows_the_totals_in_place_of_each_quote(page, tmp_path):
    with Gateway(tmp_path, desk("max_position_pct = 50")) as gateway:
        assert gateway.call("PUT", "/v1/quotes", dict.fromkeys(MANY, "10.5")).status == 200
        id = gateway.submit(buy("T7", quantity=1))["id"]
        record = gateway.get(f"/v1/decisions/{id}")
        assert (list(record["quotes"]), record["totals"]["paper"]["worth"]) == (["T7"], "12600")
        page.goto(f"{gateway.url}/#/decisions/{id}")
        expect(region(page, "Holdings that it was judged on").locator("tbody tr")).to_contain_text(["paper12,600.00"])
