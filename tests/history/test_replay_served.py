"""`ordergate replay` and `POST /v1/replay`, on stores that a real server wrote."""

import base64
import http.client
import json
import os
import subprocess
from contextlib import closing, suppress
from hashlib import sha256

import pytest

from tests.api.team import entries
from tests.assistant.conversation import Chat
from tests.harness import CONFIG, ORDERGATE, Gateway, buy, eventually, outcomes
from tests.history.stores import LIMITED, busy_day, edit, ordergate, rewrite, seq

CAPPED = LIMITED.replace("max_order_notional = 30000", "max_order_notional = 14000")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("replay"), LIMITED) as gateway:
        gateway.day, gateway.store = busy_day(gateway), gateway.folder / gateway.db
        yield gateway


def begin(gateway, body):
    connection = http.client.HTTPConnection(gateway.url.removeprefix("http://"), timeout=30)
    connection.request("POST", "/v1/replay", json.dumps(body))
    return connection


def post(gateway, body):
    with closing(begin(gateway, body)) as connection:
        response = connection.getresponse()
        return response.status, [json.loads(line) for line in response.read().splitlines()]


def test_every_verdict_is_reproduced(served):
    result = ordergate("replay", "--db", served.store)
    assert (result.exit_code, result.output) == (0, "Replayed 9 decisions with 13 verdicts: all reproduced.\n")


def test_the_same_policy_changes_nothing(served):
    equities = {name: served.get(f"/v1/accounts/{name}/portfolio")["equity"] for name in ("paper", "other")}
    accounts = [{"account": name, "equity_before": it, "equity_after": it} for name, it in equities.items()]
    summary = {"type": "summary", "decisions": 9, "verdicts": 13, "changed": 0, "accounts": accounts, "notes": []}
    for body in ({}, {"config": LIMITED}, {"policy": served.get("/v1/policy")}):
        status, (*progress, last) = post(served, body)
        assert (status, last, {line["type"] for line in progress}) == (200, summary, {"progress"})
        assert progress[-1]["done"] == progress[-1]["total"] > 9
    assert json.loads(ordergate("replay", "--db", served.store, "--config", served.config, "--json").stdout) == summary


def test_a_whole_configuration_file_is_taken_as_the_server_takes_it(served):
    model = '[model]\nbase_url = "http://127.0.0.1/v1"\nname = "never-called"\n[budget]\nmax_calls = 2\n'
    status, lines = post(served, {"config": "\ufeff" + LIMITED + entries() + model})
    assert (status, lines[-1]["changed"]) == (200, 0)


def test_a_what_if_says_the_same_both_ways_and_writes_nothing(served, tmp_path):
    (other := tmp_path / "other.toml").write_text(CAPPED)
    before = ordergate("export", "journal", "--db", served.store).stdout
    lines = [line for line in post(served, {"config": CAPPED})[1] if line["type"] != "progress"]
    printed = ordergate("replay", "--db", served.store, "--config", other, "--json")
    assert (printed.exit_code, [json.loads(line) for line in printed.stdout.splitlines()]) == (0, lines)
    assert lines[0].items() >= {"decision_id": served.day["first"]["id"], "index": 0, "ticker": "SPY"}.items()
    assert (lines[0]["before"]["quantity"], lines[0]["after"]["code"]) == ("30", "max_order_notional")
    words = ordergate("replay", "--db", served.store, "--config", other).stdout
    assert "paper buy SPY: admitted 30 -> rejected max_order_notional" in words and "Equity of paper: " in words
    assert ordergate("export", "journal", "--db", served.store).stdout == before


def test_filters(served):
    middle = served.get(f"/v1/decisions/{served.day['resting']['id']}")["time"]
    for key, value, decisions in [("account", "other", 2), ("since", middle, 4), ("until", middle, 5)]:
        assert post(served, {key: value, "config": CAPPED})[1][-1]["decisions"] == decisions
        assert f"Replayed {decisions} " in ordergate("replay", "--db", served.store, f"--{key}", value).stdout


@pytest.mark.parametrize(
    ("body", "status", "why"),
    [
        ({"config": "[limits"}, 400, "not valid TOML"),
        ({"config": "[limits]\nmax_order_notionl = 1"}, 400, "did you mean max_order_notional"),
        ({"config": "[limits]\nmax_order_notional = 1e99999999999999999999"}, 400, "limits.max_order_notional"),
        ({"config": "", "policy": {}}, 400, "not both"),
        ({"config": CONFIG, "account": "other"}, 400, "no account other"),
        ({"account": "papre"}, 404, "no account papre"),
        ({"since": "2026-02-01T00:00:00Z", "until": "2026-01-01T00:00:00Z"}, 400, "earlier than"),
    ],
)
def test_a_bad_request_is_a_problem(served, body, status, why):
    answered, (problem,) = post(served, body)
    assert (answered, why in problem["detail"]) == (status, True)


def test_a_verdict_that_does_not_reproduce_fails(served, tmp_path):
    ordergate("backup", "--db", served.store, db := tmp_path / "copy.db")
    first = seq(served.day["first"])
    ((old,),) = edit(db, "SELECT body FROM responses WHERE seq = ?", first)
    edit(db, "UPDATE responses SET body = ? WHERE seq = ?", new := old.replace(b"15", b"16"), first)
    result = ordergate("replay", "--db", db)
    assert (result.exit_code, "audit verify" in result.stderr) == (2, True)

    rewrite(db, *(base64.b64encode(sha256(it).digest()) for it in (old, new)))
    assert ordergate("audit", "verify", "--db", db).exit_code == 0
    result = ordergate("replay", "--db", db)
    assert (result.exit_code, "admitted 30 -> admitted 32" in result.stdout, "1 NOT" in result.stdout) == (
        1,
        True,
        True,
    )


def test_a_terminal_shows_progress(served):
    ours, theirs = pytest.importorskip("pty").openpty()
    argv, shown = [ORDERGATE, "replay", "--db", served.store, "--json"], b""
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as child:
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
        os.close(ours)
        assert json.loads(child.stdout.read())["changed"] == 0
    assert b"Replaying" in shown


RULES = """
import time
from pathlib import Path

def gate(order):
    folder = Path(__file__).parent
    if order.ticker == "QQQ" and (folder / "armed").exists():
        with (folder / "calls").open("a") as calls:
            calls.write("x")
        while not (folder / "pass").exists():
            time.sleep(0.01)
    return "no gold" if order.ticker == "GLD" else None
"""
RULED = CONFIG + '[limits.rules]\ngate = "rules:gate"\n'


@pytest.fixture
def ruled(tmp_path):
    (tmp_path / "rules.py").write_text(RULES)
    with Gateway(tmp_path, RULED) as gateway:
        assert outcomes(gateway.submit(buy("QQQ", quantity=1), buy("GLD", quantity=1))) == ["admitted", "custom_rule"]
        yield gateway


def test_only_rules_that_the_servers_file_names_are_run(ruled, tmp_path):
    (tmp_path / "stray.py").write_text("open(__file__ + '.imported', 'w').close()\ndef gate(order): pass")
    stray = f"{tmp_path / 'stray.py'}:gate"
    for body in ({"config": RULED.replace("rules:gate", stray)}, {"policy": {"limits": {"rules": {"gate": stray}}}}):
        status, (problem,) = post(ruled, body)
        assert (status, "does not name" in problem["detail"]) == (400, True)
    assert not (tmp_path / "stray.py.imported").exists()
    assert post(ruled, {"config": RULED})[1][-1]["changed"] == 0

    ruled.config.write_text(CONFIG)
    assert ruled.call("POST", "/v1/policy/reload").body["changed"]
    assert outcomes(ruled.submit(buy("GLD", quantity=1))) == ["admitted"]
    last = post(ruled, {})[1][-1]
    assert (last["type"], "does not name" in last["detail"]) == ("error", True)
    assert "2 decisions with 3 verdicts: all reproduced" in ordergate("replay", "--db", tmp_path / ruled.db).stdout


def test_one_at_a_time_beside_admission_until_its_caller_leaves(ruled, tmp_path):
    ruled.submit(buy("QQQ", quantity=2))
    (tmp_path / "armed").touch()
    with closing(begin(ruled, {})):
        eventually((tmp_path / "calls").exists)
        assert post(ruled, {})[0] == 503
        assert "another replay is running" in Chat(ruled)("replay the last 6 months")["reply"]
        assert outcomes(ruled.submit(buy("SPY", quantity=1))) == ["admitted"]
    ruled.get("/healthz")
    (tmp_path / "rules.py").unlink()

    (tmp_path / "pass").touch()
    eventually(lambda: post(ruled, {"config": CONFIG})[0] == 200)
    assert (tmp_path / "calls").read_text() == "x"
    result = ordergate("replay", "--db", tmp_path / ruled.db)
    assert (result.exit_code, "cannot run here" in result.stderr) == (2, True)


def test_changes_are_capped_and_counted_in_full(tmp_path):
    with Gateway(tmp_path) as gateway:
        for _ in range(2):
            gateway.submit(*[buy("SPY", quantity=1, mood="good")] * 600)
        lines = post(gateway, {"config": 'ignore_fields = ["mood"]\n' + CONFIG})[1]
    assert (sum(line["type"] == "change" for line in lines), lines[-1]["changed"]) == (1000, 1200)
