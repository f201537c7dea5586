"""Starting, stopping, crashing, and a store that will not commit."""

import http.client
import socket
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from itertools import count

import pytest

from tests.harness import DECISIONS, ORDERGATE, Gateway, batch, buy, eventually

PORTFOLIO = "/v1/accounts/paper/portfolio"
SMALL = buy("SPY", notional=1)
CLIENTS = 8


@contextmanager
def under_load(gateway):
    """Yields the acknowledged decisions by key. The block must end the server; each client then stops."""
    acknowledged, keys = {}, count()

    def client():
        with suppress(OSError, http.client.HTTPException):
            for key in map(str, keys):
                status, decision, _ = gateway.call("POST", DECISIONS, batch(SMALL), {"Idempotency-Key": key})
                assert status == 200, decision
                acknowledged[key] = decision

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client) for _ in range(CLIENTS)]
        try:
            eventually(lambda: len(acknowledged) > 60)
            yield acknowledged
        finally:
            gateway.process.kill()
    for finished in clients:
        finished.result()


def everything(gateway, path, name):
    page = gateway.get(f"{path}?limit=500")
    found = page[name]
    while page["next"]:
        page = gateway.get(f"{path}?limit=500&before={page['next']}")
        found += page[name]
    return found


def refusal_to_start(folder, *options):
    result = subprocess.run([ORDERGATE, "serve", *options], cwd=folder, capture_output=True, text=True, timeout=30)
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    return result.stderr


def test_every_acknowledged_decision_survives_kill_9(tmp_path):
    with Gateway(tmp_path) as gateway, under_load(gateway) as acknowledged:
        gateway.process.kill()
    with Gateway(tmp_path) as gateway:
        for key, decision in acknowledged.items():
            assert gateway.submit(SMALL, key=key) == decision
        orders, books = everything(gateway, "/v1/accounts/paper/orders", "orders"), gateway.get(PORTFOLIO)
        assert len(acknowledged) <= len(orders) <= len(acknowledged) + CLIENTS
        assert len(everything(gateway, "/v1/decisions", "decisions")) == len(orders)
        assert Decimal(books["cash"]) == 100_000 - sum(Decimal(it["fills"][0]["value"]) for it in orders)
        assert Decimal(books["positions"]["SPY"]["quantity"]) == sum(Decimal(it["quantity"]) for it in orders)


def test_sigterm_answers_every_request_that_it_commits(tmp_path):
    with Gateway(tmp_path) as gateway, under_load(gateway) as acknowledged:
        gateway.process.terminate()
        assert gateway.process.wait(20) == 0
    assert [line["event"] for line in gateway.logs()] == ["policy_changed"]
    with Gateway(tmp_path) as gateway:
        stored = everything(gateway, "/v1/decisions", "decisions")
    assert {it["id"] for it in stored} == {it["id"] for it in acknowledged.values()}


def test_a_locked_store_answers_503_executes_nothing_and_recovers(tmp_path):
    with Gateway(tmp_path) as gateway, closing(sqlite3.connect(tmp_path / gateway.db)) as other:
        other.execute("BEGIN IMMEDIATE")
        status, problem, headers = gateway.call("POST", DECISIONS, batch(SMALL), {"Idempotency-Key": "k"})
        assert (status, problem["code"], headers["Retry-After"]) == (503, "store_unavailable", "1")
        assert (gateway.call("GET", "/readyz").status, gateway.call("GET", "/healthz").status) == (503, 200)
        assert gateway.call("POST", "/v1/check", batch(SMALL)).status == 200
        assert gateway.get(PORTFOLIO)["cash"] == "100000"
        assert gateway.get("/v1/decisions")["decisions"] == []
        counts = [line for line in gateway.get("/metrics").splitlines() if 'account="paper",action' in line]
        assert {line.split()[-1] for line in counts} == {"0.0"}
        other.rollback()
        eventually(lambda: gateway.call("GET", "/readyz").status == 200)
        gateway.submit(SMALL, key="k")
        assert gateway.get(PORTFOLIO)["cash"] == "99999"
        assert "locked" in next(line["error"] for line in gateway.logs() if line["event"] == "commit_failed")


def test_an_upload_that_breaks_off_never_trades(gateway, account, decisions):
    body = batch(SMALL)
    with closing(http.client.HTTPConnection(gateway.url.removeprefix("http://"), timeout=30)) as connection:
        connection.request("POST", decisions, body, {"Content-Length": str(len(body) + 10)})
        connection.sock.shutdown(socket.SHUT_WR)
        connection.sock.recv(1024)
    last = gateway.submit(account=account)
    assert [it["id"] for it in gateway.get(f"/v1/decisions?account={account}")["decisions"]] == [last["id"]]


def test_a_second_process_is_refused(gateway):
    assert "another ordergate process is using" in refusal_to_start(gateway.folder, "--db", gateway.db, "--port", "0")


def test_a_port_in_use_is_named(gateway, tmp_path):
    port = gateway.url.rpartition(":")[2]
    assert f"port {port}" in refusal_to_start(tmp_path, "--port", port)


@pytest.mark.parametrize("host", ["0.0.0.0", ""])
def test_without_tokens_only_loopback_is_served(tmp_path, host):
    assert "loopback only" in refusal_to_start(tmp_path, "--host", host, "--port", "0")
    assert list(tmp_path.iterdir()) == []


def test_a_bad_configuration_stops_start_up(tmp_path):
    (tmp_path / "bad.toml").write_text("[accounts.paper]\ncahs = 1")
    assert "bad.toml: accounts.paper: unknown key 'cahs'" in refusal_to_start(tmp_path, "--config", "bad.toml")
