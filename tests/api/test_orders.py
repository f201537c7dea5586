"""Quotes, resting orders and cancels, on a gateway that was given no configuration."""

import pytest

from tests.harness import Gateway, buy, outcomes

ORDERS = "/v1/accounts/paper/orders"
PORTFOLIO = "/v1/accounts/paper/portfolio"


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("sample"), config=None) as running:
        yield running


def quote(gateway, **quotes):
    status, taken, _ = gateway.call("PUT", "/v1/quotes", quotes)
    assert status == 200, taken
    return taken


def test_the_sample_prices_trade_and_are_labelled(sample):
    assert b"sample prices" in sample.process.stdout.readline()
    assert outcomes(sample.submit(buy("SPY", pct=1))) == ["admitted"]
    assert sample.get(PORTFOLIO)["positions"]["SPY"]["price_source"] == "fixed"


def test_any_ticker_trades_once_it_has_a_quote(sample):
    assert outcomes(sample.submit(buy("NVDA", quantity=2))) == ["no_quote"]
    assert quote(sample, nvda={"bid": "99.9", "ask": 100.1}) == {"accepted": 1, "outdated": [], "unlisted": []}
    record = sample.get(f"/v1/decisions/{sample.submit(buy('NVDA', quantity=2))['id']}")
    assert record["verdicts"][0]["order"]["fill_price"] == record["quotes"]["NVDA"]["ask"] == "100.1"
    assert sample.get(PORTFOLIO)["positions"]["NVDA"]["value"] == "200"


def test_a_configured_price_has_a_time_of_null(gateway):
    assert gateway.get("/v1/quotes")["SPY"] == {"bid": "500", "ask": "500", "time": None}


def test_a_late_quote_does_not_replace_a_newer_one(sample):
    quote(sample, LATE="10")
    assert quote(sample, LATE={"bid": 1, "ask": 1, "time": "2020-01-01T00:00:00Z"})["outdated"] == ["LATE"]
    assert sample.get("/v1/quotes")["LATE"]["bid"] == "10"


def test_a_limit_order_rests_until_a_quote_crosses_it(sample):
    decision = sample.submit(buy("QQQ", quantity=1, limit_price=390))
    quote(sample, QQQ="390.01")
    assert [it["id"] for it in sample.get(f"{ORDERS}?status=open")["orders"]] == [
        decision["verdicts"][0]["order"]["id"]
    ]
    quote(sample, QQQ="390")
    order = sample.get(f"/v1/decisions/{decision['id']}")["verdicts"][0]["order"]
    assert (order["status"], order["fill_price"], len(order["fills"])) == ("filled", "390", 1)
    assert sample.get(f"{ORDERS}?status=open")["orders"] == []


def test_a_cancel_frees_the_cash_and_happens_once(sample):
    before = sample.get(PORTFOLIO)["available_cash"]
    order = sample.submit(buy("GLD", quantity=1, limit_price=100))["verdicts"][0]["order"]
    assert sample.get(PORTFOLIO)["available_cash"] != before
    first, second = (sample.call("DELETE", f"/v1/orders/{order['id']}") for _ in range(2))
    assert (first.status, first.body["status"]) == (200, "cancelled")
    assert (second.status, second.body["code"]) == (409, "order_ended")
    quote(sample, GLD="90")
    assert sample.get(PORTFOLIO)["available_cash"] == before


def test_orders_page_from_the_newest(gateway, account):
    decision = gateway.submit(*(buy("SPY", quantity=1, limit_price=n) for n in range(1, 13)), account=account)
    path = f"/v1/accounts/{account}/orders?limit=6"
    first = gateway.get(path)
    second = gateway.get(f"{path}&before={first['next']}")
    placed = [verdict["order"]["id"] for verdict in decision["verdicts"]]
    assert ([it["id"] for it in first["orders"] + second["orders"]], second["next"]) == (placed[::-1], None)
