"""The routes, on a real server."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.harness import Gateway, buy, eventually, outcomes
from tests.history.stores import ordergate, verify

ACTIONS, PORTFOLIO = "/v1/corporate-actions", "/v1/accounts/paper/portfolio"
SPLIT = {"id": "...", "type": "split", "ticker": "GLD", "ratio": "4"}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("corporate")) as running:
        yield running


def post(gateway, body):
    response = gateway.call("POST", ACTIONS, body)
    return response.status, response.body["status" if response.status == 200 else "code"]


def test_a_split_applies_once_for_its_id(gateway):
    equity, feed = gateway.get(PORTFOLIO)["equity"], {"id": "feed", "effective": datetime.now(UTC).isoformat()}
    assert [post(gateway, SPLIT | it) for it in ({}, {"ratio": 4.0}, {"ratio": "2"}, feed)] == [
        (200, "applied"),
        (200, "applied"),
        (409, "id_reused"),
        (409, "already_announced"),
    ]
    view = gateway.get(PORTFOLIO)
    assert (view["equity"], view["positions"]["GLD"]["quantity"], view["positions"]["GLD"]["avg_price"]) == (
        equity,
        "400",
        "45",
    )
    assert gateway.get("/v1/quotes")["GLD"]["bid"] == "50"
    (entry,) = gateway.get("/v1/accounts/paper/adjustments")["adjustments"]
    assert (entry["type"], entry["ratio"], entry["quantity"]) == ("split", "4", "300")
    assert gateway.call("DELETE", f"{ACTIONS}/...").body["code"] == "already_applied"


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        *(({"ratio": it}, 400, "ratio") for it in ("0", "-4", "1", "1/0", "4:1", "NaN", "1000000", True, None)),
        ({"id": ".."}, 400, "id"),
        ({"per_share": "1"}, 400, "leave per_share out"),
        ({"type": "dividend", "ratio": None, "per_share": "-1"}, 400, "per_share"),
        ({"type": "fee", "ratio": None, "ticker": None, "account": "paper", "amount": "-1"}, 400, "above 0"),
        ({"type": "fee", "ratio": None, "ticker": None, "account": "other", "amount": "1"}, 404, "no account"),
        ({"effective": "2026-03-02"}, 400, "with its zone"),
        ({"ticker": "GDL"}, 404, "GDL is not listed"),
        ({"ticker": "SAN"}, 404, "SAN.PA"),
    ],
)
def test_a_bad_one_is_refused_with_its_fix(gateway, change, status, words):
    response = gateway.call("POST", ACTIONS, SPLIT | {"id": "bad"} | change)
    assert (response.status, words in response.body["detail"]) == (status, True)


def test_a_withdrawn_one_stays_withdrawn(gateway):
    body = SPLIT | {"id": "spy", "ticker": "SPY", "effective": "2999-01-01T00:00:00Z"}
    assert post(gateway, body) == (200, "pending")
    assert [it["action"]["id"] for it in gateway.get(f"{ACTIONS}?status=pending")["corporate_actions"]] == ["spy"]
    assert gateway.call("DELETE", f"{ACTIONS}/spy").body["status"] == "withdrawn"
    assert post(gateway, body) == (200, "withdrawn")
    assert gateway.call("DELETE", f"{ACTIONS}/none").status == 404


def test_a_merger_blocks_its_ticker_and_no_other_until_an_operator_lifts_it(gateway):
    merger = {"id": "deal", "type": "merger", "ticker": "QQQ", "new_ticker": "IWM"}
    post(gateway, merger)
    decision = gateway.submit(buy("QQQ", quantity=1), buy("SPY", quantity=1))
    assert outcomes(decision) == ["halted", "admitted"]
    assert "a merger into IWM" in decision["verdicts"][0]["reason"]
    gateway.call("PUT", "/v1/tickers/QQQ/state", {"state": "active", "reason": "settled"})
    assert post(gateway, merger) == (200, "applied")
    assert outcomes(gateway.submit(buy("QQQ", quantity=1))) == ["admitted"]


def test_a_pending_one_applies_once_through_a_restart_and_the_store_verifies(gateway):
    effective = (datetime.now(UTC) + timedelta(seconds=0.5)).isoformat()
    body = {"id": "tlt", "type": "dividend", "ticker": "TLT", "per_share": "0.5", "effective": effective}
    post(gateway, body)
    gateway.kill()
    gateway.start()
    eventually(lambda: gateway.get(PORTFOLIO)["income"] == "100")
    assert (post(gateway, body), gateway.get(PORTFOLIO)["income"]) == ((200, "applied"), "100")
    db = gateway.folder / gateway.db
    assert verify(db)[0] == ordergate("replay", "--db", db).exit_code == 0
    rows = map(json.loads, ordergate("export", "books", "--db", db, "--format", "jsonl").output.splitlines())
    assert [(it["cash"], it["income"]) for it in rows if it["type"] == "dividend"] == [("100", "100")]
