"""An operator adds, moves and removes exits over HTTP."""

import json
import subprocess

import pytest

from tests.api.team import TOKENS, acting_as, entries, set_state
from tests.api.test_seen import is_refused
from tests.harness import CONFIG, ORDERGATE, Gateway, buy, eventually

EXITS = "/v1/accounts/paper/exits"
TIGHT = CONFIG + "\n[limits]\ntighten_only = true\ntickers.TLT.tighten_only = false\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("exits"), TIGHT + entries("stranger", "outsider")) as running:
        yield running


@pytest.fixture
def gateway(server):
    acting_as(server, "operator").call("PUT", "/v1/quotes", {"GLD": "200"})
    yield server
    for it in exits(acting_as(server, "operator")):
        assert server.call("DELETE", f"{EXITS}/{it['id']}").status == 200


def exits(gateway):
    return gateway.get("/v1/accounts/paper/portfolio")["exits"]


def add(gateway, ticker="GLD", **body):
    response = gateway.call("POST", EXITS, {"ticker": ticker, **body})
    assert response.status == 200, response.body
    return f"{EXITS}/{response.body['id']}"


def test_an_operator_loosens_a_stop_through_a_halt_and_the_limit_and_it_is_logged(gateway):
    set_state(gateway, "accounts/paper", "halted")
    moved = gateway.call("PATCH", add(gateway, stop_loss=190, take_profit="25%"), {"stop_loss": "5%"}).body
    set_state(gateway, "accounts/paper", "active")
    assert (moved["quantity"], moved["stop_loss"], moved["take_profit"]) == ("100", "171", "225")
    assert exits(gateway) == [moved]

    def logged():
        lines = [(it["event"], it["by"], it["stop_loss"]) for it in gateway.logs() if it.get("exit") == moved["id"]]
        return lines == [("exit_added", "operator", "190"), ("exit_moved", "operator", "171")]

    eventually(logged)


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"stop_loss": 200},
        {"stop_loss": 5},
        {"stop_loss": True},
        {"stop_loss": "soon"},
        {"trailing_stop": 5},
        {"stop_loss": 185, "take_profit": 199},
        {"stop_loss": 185, "take_profit": "high"},
        {"take_profit": 250, "stop_loss": "none"},
        {"stop_loss": 185, "trailing_stop": 0},
    ],
)
def test_a_level_that_cannot_be_used_changes_nothing(gateway, body):
    assert gateway.call("POST", EXITS, {"ticker": "GLD", **body}).status == 400
    route, before = add(gateway, stop_loss=190), exits(gateway)
    assert gateway.call("PATCH", route, body).status == 400
    assert exits(gateway) == before


def test_only_an_exit_as_it_was_seen_is_moved_or_removed(gateway):
    route = add(gateway, stop_loss=180, trailing_stop="5%")
    seen = {"quantity": "100", "stop_loss": "180.0", "trailing_stop": "5%"}

    def remove(seen):
        query = "&".join(f"seen_{key}={value}".replace("%", "%25") for key, value in seen.items() if value)
        return gateway.call("DELETE", f"{route}?{query}")

    for other in (
        {"quantity": 90},
        {"stop_loss": 181},
        {"stop_loss": None},
        {"trailing_stop": "4%"},
        {"take_profit": 250},
    ):
        assert is_refused(gateway.call("PATCH", route, {"stop_loss": 170, "seen": seen | other}))
        assert is_refused(remove(seen | other))
    gateway.call("PUT", "/v1/quotes", {"GLD": "210"})
    assert gateway.call("PATCH", route, {"stop_loss": 170, "seen": seen}).body["peak"] == "210"
    assert "stop_loss 170 and trailing_stop 5%" in remove(seen).body["detail"]
    assert remove(seen | {"stop_loss": 170}).status == 200


def test_an_added_exit_covers_only_the_shares_that_were_seen_to_have_none(gateway):
    gateway.submit(buy("AAPL", quantity=10, stop_loss=240))
    assert is_refused(gateway.call("POST", EXITS, {"ticker": "AAPL", "stop_loss": 230, "seen": {"quantity": 50}}))
    add(gateway, "AAPL", stop_loss=230, seen={"quantity": 40})
    assert [(it["quantity"], it["stop_loss"]) for it in exits(gateway)] == [("10", "240"), ("40", "230")]
    for ticker in ("AAPL", "QQQ", "NOPE"):
        assert gateway.call("POST", EXITS, {"ticker": ticker, "stop_loss": 220}).status == 400


@pytest.mark.parametrize(
    ("ticker", "levels", "status"),
    [
        ("GLD", {"stop_loss": 190}, 403),
        ("GLD", {"trailing_stop": "5%"}, 403),
        ("GLD", {"take_profit": 250}, 200),
        ("TLT", {"stop_loss": 90}, 200),
    ],
)
def test_under_tighten_only_a_bot_removes_no_stop(gateway, ticker, levels, status):
    assert gateway.call("DELETE", add(gateway, ticker, **levels), token=TOKENS["bot"]).status == status
    assert len(exits(gateway)) == (status == 403)


def test_the_headroom_says_where_stops_only_tighten(gateway):
    headroom = gateway.get("/v1/accounts/paper/headroom")
    assert headroom["tighten_only"] == {"*": True, "TLT": False}
    assert "nearer the price, except on TLT." in headroom["text"]


def test_an_added_exit_survives_a_restart_fires_and_replays(tmp_path):
    with Gateway(tmp_path) as gateway:
        gateway.call("PATCH", add(gateway, stop_loss=180), {"stop_loss": 190})
        gateway.kill()
        gateway.start().call("PUT", "/v1/quotes", {"GLD": "189"})
        assert "GLD" not in gateway.get("/v1/accounts/paper/portfolio")["positions"]
        for body in ({}, {"policy": gateway.get("/v1/policy")}):
            summary = json.loads(gateway.call("POST", "/v1/replay", body).body.splitlines()[-1])
            assert (summary["decisions"], summary["changed"]) == (1, 0)
    subprocess.run([ORDERGATE, "audit", "verify", "--db", tmp_path / gateway.db], check=True, capture_output=True)


def test_decisions_are_found_by_kind_beside_other_filters(gateway):
    add(gateway, stop_loss=190)
    looser = gateway.submit({"ticker": "GLD", "action": "set_exits", "stop_loss": 180})["id"]
    trailing = gateway.submit(buy("AAPL", quantity=1, trailing_stop="5%"))["id"]

    def found(query):
        return [it["id"] for it in gateway.get(f"/v1/decisions?{query}")["decisions"]]

    assert found("kind=exits") == [trailing, looser]
    assert found("kind=exits&code=tighten_only") == [looser]
    assert found("kind=cancel&code=tighten_only") == found("kind=exits&code=tighten_only&shadow=min_hold") == []
