"""The routes that read the store, on PostgreSQL, which is stricter about SQL than SQLite is."""

from random import Random
from urllib.parse import urlencode

import pytest

from tests.harness import CONFIG, DECISIONS, Gateway, batch, buy, eventually, sell

SHADOWED = CONFIG + '\n[limits]\nmax_order_notional = "2000"\nshadow = ["max_order_notional"]\n'
DEGENERATE = sell("GLD", pct=0)
ALWAYS = "since=2020-01-01T00:00:00Z&until=2999-01-01T00:00:00Z"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, cluster):
    with Gateway(tmp_path_factory.mktemp("console"), SHADOWED, cluster.new_schema()) as running:
        running.submit(buy("SPY", pct=10), DEGENERATE, query="?bot=a&model=m&prompt=p")
        running.submit(buy("QQQ", quantity=1, limit_price=300), query="?bot=b")
        running.call("POST", DECISIONS, b"no orders\0 today")
        running.call("POST", "/v1/check?bot=b&model=m&prompt=p", batch(DEGENERATE))
        running.call("PUT", "/v1/bots/c/state", {"state": "halted", "reason": "a drill"})
        eventually(lambda: running.get("/v1/stats")["totals"]["rejected"] == 2)
        yield running


@pytest.mark.parametrize(
    ("query", "bots"),
    [
        ("account=paper", [None, "b", "a"]),
        ("status=refused", [None]),
        ("code=pct_out_of_range", ["a"]),
        ("shadow=max_order_notional", ["a"]),
        ("bot=b", ["b"]),
        ("model=m", ["a"]),
        ("prompt=p", ["a"]),
        ("model=%3F%27%241", []),
        ("until=2020-01-01T00:00:00Z", []),
        (ALWAYS, [None, "b", "a"]),
        (f"{ALWAYS}&code=pct_out_of_range&shadow=max_order_notional&account=paper&bot=a&model=m&prompt=p", ["a"]),
    ],
)
def test_decisions_by_each_filter(gateway, query, bots):
    assert [it.get("bot") for it in gateway.get(f"/v1/decisions?{query}")["decisions"]] == bots


@pytest.mark.parametrize(
    ("query", "admitted", "rejected"),
    [("account=paper", 2, 1), ("account=_check", 0, 1), ("bot=b", 1, 1), ("model=m&prompt=p", 1, 2), (ALWAYS, 2, 2)],
)
def test_stats_by_each_filter(gateway, query, admitted, rejected):
    stats = gateway.get(f"/v1/stats?{query}")
    assert (stats["totals"]["admitted"], stats["totals"]["rejected"]) == (admitted, rejected)
    assert sum(step["rejected"] for step in stats["series"]) == stats["reasons"][0]["count"] == rejected


def test_pages_details_checks_and_equity(gateway):
    page = gateway.get("/v1/decisions?limit=2")
    (oldest,) = gateway.get(f"/v1/decisions?before={page['next']}")["decisions"]
    assert "GLD" in str(gateway.get(f"/v1/decisions/{oldest['id']}"))
    (check,) = gateway.get(f"/v1/checks?{ALWAYS}&code=pct_out_of_range&bot=b&model=m&prompt=p")["checks"]
    assert "GLD" in str(gateway.get(f"/v1/checks/{check['id']}"))
    assert gateway.get(f"/v1/checks?before={check['id']}")["checks"] == []
    assert gateway.get("/v1/accounts/paper/equity")["points"][0]["equity"] == "150000"
    assert [it["ticker"] for it in gateway.get("/v1/accounts/paper/orders?status=open")["orders"]] == ["QQQ"]
    assert len(gateway.get("/v1/state/history?scope=bot&name=c")["controls"]) == 1
    assert "SPY" in str(gateway.get("/v1/policy/revisions/1"))


def test_bots(gateway):
    assert [it["name"] for it in gateway.get("/v1/bots")["bots"] if it["last_decision"]] == ["a", "b"]
    assert gateway.call("PUT", "/v1/bots/A/state", {"state": "halted", "reason": "a drill"}).status == 404


def test_what_postgresql_cannot_hold_never_reaches_it(node):
    """It refuses a NUL in text, and an index entry beyond 2,704 bytes. Either would fail a whole commit."""
    gateway = node("one")
    for path in ("/v1/accounts/%00/decisions", f"{DECISIONS}?model=%00", f"{DECISIONS}?bot=%00"):
        assert gateway.call("POST", path, batch(DEGENERATE), {"Idempotency-Key": "k"}).status in (400, 404, 422)
    assert gateway.call("PUT", "/v1/bots/%00/state", {"state": "halted", "reason": "a drill"}).status < 500
    for path in ("/v1/decisions?model=%00", "/v1/checks/%00", f"/v1/policy/revisions/{2**64}"):
        assert gateway.call("GET", path).status in (400, 404, 422)
    widest = "".join(map(chr, Random(1).sample(range(0x20000, 0x2A000), 200)))
    query = urlencode({"bot": "b" * 64, "model": widest, "prompt": widest[::-1]})
    assert gateway.submit(DEGENERATE, query=f"?{query}", key="k" * 255)["status"] == "rejected"
