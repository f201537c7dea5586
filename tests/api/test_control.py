"""Halts, breakers, transfers and headroom, over HTTP."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from tests.api.team import metric, set_state
from tests.harness import CONFIG, Gateway, buy, outcomes, sell

SMALL, RESTING = buy("SPY", quantity=1), buy("SPY", quantity=1, limit_price=1)
LISTED = CONFIG.replace("[instruments]", '[instruments]\n"ETH/USD" = { step = "1", price = "10" }')


def limit(gateway, account, **limits):
    response = gateway.call("PUT", f"/v1/accounts/{account}/limits", limits)
    assert response.status == 200, response.body


def statuses(gateway, account="paper"):
    return [order["status"] for order in gateway.get(f"/v1/accounts/{account}/orders")["orders"]]


def test_fifty_simultaneous_requests_share_one_order_a_day(gateway, account):
    limit(gateway, account, max_orders_per_day=1)
    together = Barrier(50)

    def submit(_):
        together.wait()
        return outcomes(gateway.submit(SMALL, account=account))[0]

    with ThreadPoolExecutor(50) as pool:
        assert sorted(pool.map(submit, range(50))) == ["admitted"] + ["max_orders_per_day"] * 49
    assert statuses(gateway, account) == ["filled"]


def test_each_halt_cancels_working_orders_and_survives_a_restart(tmp_path):
    targets = ["", "accounts/paper", "bots/b", "tickers/spy"]
    with Gateway(tmp_path) as gateway:
        for target in targets:
            assert outcomes(gateway.submit(RESTING, query="?bot=b")) == ["admitted"]
            set_state(gateway, target, "halted")
            assert statuses(gateway)[0] == "cancelled"
            assert outcomes(gateway.submit(SMALL, query="?bot=b")) == ["halted"]
            set_state(gateway, target, "active")
        halts = [set_state(gateway, target, "halted", "for the night").body for target in targets]
    with Gateway(tmp_path) as gateway:
        assert gateway.get("/v1/state")["controls"] == halts
        assert {(it["by"], it["reason"]) for it in halts} == {("local", "for the night")}
        assert gateway.get("/v1/accounts/paper/state") == {"account": "paper", "state": "halted", "controls": halts[:2]}
        for target in targets:
            assert outcomes(gateway.submit(SMALL, query="?bot=b")) == ["halted"]
            set_state(gateway, target, "active")
        assert outcomes(gateway.submit(SMALL, query="?bot=b")) == ["admitted"]


def test_reducing_lets_sells_through_and_shows_in_the_metrics(gateway, account):
    set_state(gateway, f"accounts/{account}", "reducing")
    assert outcomes(gateway.submit(SMALL, sell("GLD", pct=1), account=account)) == ["reduce_only", "admitted"]
    states = "active", "reducing", "halted"
    assert [metric(gateway, "ordergate_account_state", account=account, state=it) for it in states] == [0, 1, 0]


def test_each_change_is_in_the_history_and_the_log(gateway, account):
    states = "reducing", "halted", "active"
    changes = [set_state(gateway, f"accounts/{account}", state, f"now {state}").body for state in states]
    path = f"/v1/state/history?scope=account&name={account}&limit=2"
    first = gateway.get(path)
    second = gateway.get(f"{path}&before={first['next']}")
    assert (first["controls"] + second["controls"], second["next"]) == (changes[::-1], None)
    logged = [(it["event"], it["state"], it["by"], it["reason"]) for it in gateway.logs() if it.get("name") == account]
    assert logged == [("state_set", state, "local", f"now {state}") for state in states]


@pytest.mark.parametrize(
    "body", [{"state": "halted"}, {"state": "halted", "reason": " "}, {"state": "off", "reason": "x"}]
)
def test_a_state_needs_a_reason(gateway, account, body):
    assert gateway.call("PUT", f"/v1/accounts/{account}/state", body).status == 400


@pytest.mark.parametrize("target", ["accounts/papr", "tickers/SPYY", "tickers/SAN", "tickers/S%20PY", "bots/a%20b"])
def test_a_halt_that_could_match_nothing_is_refused(gateway, target):
    assert set_state(gateway, target, "halted").status == 404


def test_a_bots_name_in_the_wrong_case_is_refused_unless_forced(gateway, account):
    gateway.submit(SMALL, account=account, query="?bot=alpha")
    for state in ("halted", "reducing", "active"):
        refused = set_state(gateway, "bots/Alpha", state)
        assert refused.status == 404 and "write alpha" in refused.body["detail"]
    assert gateway.get("/v1/state/history?scope=bot&name=Alpha")["controls"] == []
    forced = gateway.call("PUT", "/v1/bots/Alpha/state?force=true", {"state": "halted", "reason": "another bot"})
    assert forced.body["warnings"] == ["no bot called Alpha has made a decision yet; did you mean alpha?"]
    assert outcomes(gateway.submit(SMALL, account=account, query="?bot=Alpha")) == ["halted"]
    assert "warnings" not in set_state(gateway, "bots/Alpha", "active").body


def test_a_bot_can_be_halted_before_its_first_decision_with_a_warning(gateway, account):
    assert "has made a decision yet" in set_state(gateway, "bots/tomorrow", "halted").body["warnings"][0]
    assert set_state(gateway, "bots/Tomorrow", "active").status == 404
    assert "tomorrow" not in [it["name"] for it in gateway.get("/v1/bots")["bots"]]
    decision = gateway.submit(SMALL, account=account, query="?bot=tomorrow")
    assert outcomes(decision) == ["halted"]
    time = gateway.get(f"/v1/decisions/{decision['id']}")["time"]
    assert {"name": "tomorrow", "last_decision": time} in gateway.get("/v1/bots")["bots"]


def test_the_latest_fills_are_listed_as_they_filled_and_survive_a_restart(tmp_path):
    with Gateway(tmp_path) as gateway:
        (early,) = gateway.submit(buy("SPY", quantity=2, limit_price=490, stop_loss=480), query="?bot=b")["verdicts"]
        for _ in range(50):
            gateway.submit(buy("TLT", quantity=1))
        for price in ("490", "479"):
            gateway.call("PUT", "/v1/quotes", {"SPY": price})
        fills = gateway.get("/v1/accounts/paper/fills")["fills"]
    assert [(it["side"], it["ticker"], it["quantity"], it["price"], it.get("exit")) for it in fills] == [
        ("sell", "SPY", "2", "479", {"id": early["order"]["id"], "stop_loss": "480"}),
        ("buy", "SPY", "2", "490", None),
        *[("buy", "TLT", "1", fills[-1]["price"], None)] * 48,
    ]
    with Gateway(tmp_path) as gateway:
        assert gateway.get("/v1/accounts/paper/fills")["fills"] == fills


def test_tickers_are_resolved_and_whatever_is_halted_can_be_resumed(tmp_path):
    with Gateway(tmp_path, LISTED + "[limits]\nmax_drawdown_pct = 1") as gateway:
        for written, ticker in {"btcusd": "BTC-USD", "eth/usd": "ETH/USD", "ETH%2FUSD": "ETH/USD"}.items():
            assert set_state(gateway, f"tickers/{written}", "halted").body["target"]["name"] == ticker
            assert outcomes(gateway.submit(buy(ticker, quantity=1))) == ["halted"]
        gateway.call("PUT", "/v1/quotes", {"GLD": "100"})
        assert gateway.get("/v1/accounts/paper/state")["controls"][0]["tripped"] == "max_drawdown_pct"
        assert metric(gateway, "ordergate_breaker_trips_total", account="paper", limit="max_drawdown_pct") == 1
        assert gateway.call("PUT", "/v1/policy?force=true", {}).status == 200
        for target in ("tickers/btc-usd", "tickers/ETH/USD", "accounts/paper"):
            assert [set_state(gateway, target, "active").status for _ in range(2)] == [200, 404]
        assert gateway.get("/v1/state") == {"controls": []}


def test_shadow_breaches_and_quarantines_are_counted_by_account(gateway, account):
    quarantine = {"rejections": 1, "window": "1m"}
    limit(gateway, account, max_order_notional=1, shadow=["max_order_notional"], quarantine=quarantine)
    decision = gateway.submit(SMALL, sell("GLD", pct=0), account=account, query="?bot=noisy")
    assert outcomes(decision) == ["admitted", "pct_out_of_range"]
    assert metric(gateway, "ordergate_shadow_breaches_total", account=account, limit="max_order_notional") == 1
    assert metric(gateway, "ordergate_breaker_trips_total", account=account, limit="quarantine") == 1
    assert gateway.get(f"/v1/accounts/{account}/headroom?bot=noisy")["state"] == "halted"
    assert 'account="noisy"' not in gateway.get("/metrics")


def test_a_withdrawal_is_not_a_loss(gateway, account):
    def transfer(amount):
        return gateway.call("POST", f"/v1/accounts/{account}/transfers", {"amount": amount, "reason": "test"})

    limit(gateway, account, max_daily_loss_pct=1)
    assert [transfer(amount).body["cash"] for amount in ("0.5", -60_000)] == ["100000.5", "40000.5"]
    assert [transfer(amount).status for amount in ("-40000.51", 0, "NaN")] == [409, 400, 400]
    assert outcomes(gateway.submit(SMALL, account=account)) == ["admitted"]


def test_headroom_follows_the_orders(gateway, account):
    limit(gateway, account, max_orders_per_week=3)
    gateway.submit(SMALL, account=account)
    headroom = gateway.get(f"/v1/accounts/{account}/headroom")
    assert [(it["name"], it["remaining"]) for it in headroom["limits"]] == [("max_orders_per_week", "2")]
    assert "2 left" in headroom["text"]
