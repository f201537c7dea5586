"""Who may call what, and that no secret is left anywhere."""

import http.client
import subprocess
from contextlib import closing

import pytest

from gateway.api.routes import ROUTES
from gateway.config.tokens import hash_of, new_secret
from tests.api.team import ACCOUNTS, MEMBERS, TOKENS, acting_as, entries, set_state
from tests.harness import DECISIONS, ORDERGATE, Gateway, batch, buy, outcomes
from tests.strategies.rules import PLAIN, bars_of, csv_of

CONFIG = ACCOUNTS + "[accounts.paper.limits]\nreview_above_notional = 50000\n" + entries()
ORDER = batch(buy("SPY", quantity=1))
CHAT = {"messages": [{"role": "user", "content": "What now?"}]}
BARS, STRATEGY = csv_of(bars_of(1, 2)), PLAIN | {"ticker": "SPY"}
HALT = {"state": "halted", "reason": "test"}
SPLIT = {"id": "spy", "type": "split", "ticker": "SPY", "ratio": "2", "effective": "2999-01-01T00:00:00Z"}

OPERATORS = {"operator", "second"}
OWNERS = OPERATORS | {"bot", "twin"}
OVERSEERS = OPERATORS | {"viewer"}
READERS = OWNERS | {"viewer", "insider"}
ANY_READER = READERS | {"stranger", "outsider"}
ANY_TOKEN = set(MEMBERS)
STRANGERS = {"no token", "wrong token"}

# Who gets through, when the route is about the account `paper` or the bot `bot`; then the body to send.
TABLE = {
    "GET /healthz": (ANY_TOKEN | STRANGERS, None),
    "GET /readyz": (ANY_TOKEN | STRANGERS, None),
    "GET /openapi.json": (ANY_TOKEN | STRANGERS, None),
    "GET /metrics": (OVERSEERS, None),
    "GET /v1/whoami": (ANY_TOKEN, None),
    "POST /v1/check": (OWNERS | {"stranger"}, ORDER),
    "POST /v1/accounts/{account}/decisions": (OWNERS, ORDER),
    "GET /v1/decisions": (ANY_READER, None),
    "GET /v1/decisions/{id}": (READERS, None),
    "GET /v1/accounts/{account}/portfolio": (READERS, None),
    "GET /v1/accounts/{account}/headroom": (READERS, None),
    "GET /v1/accounts/{account}/orders": (READERS, None),
    "DELETE /v1/orders/{id}": (OWNERS, None),
    "GET /v1/accounts/{account}/adjustments": (READERS, None),
    "GET /v1/accounts/{account}/fills": (READERS, None),
    "GET /v1/accounts/{account}/questions": (READERS, None),
    "POST /v1/questions/{id}/answer": (OWNERS, {"option": "SAN.PA"}),
    "POST /v1/accounts/{account}/transfers": (OPERATORS, {"amount": "1", "reason": "test"}),
    "POST /v1/corporate-actions": (OPERATORS, SPLIT),
    "GET /v1/corporate-actions": (ANY_READER, None),
    "DELETE /v1/corporate-actions/{id}": (OPERATORS, None),
    "GET /v1/quotes": (ANY_TOKEN, None),
    "PUT /v1/quotes": (OPERATORS | {"feed"}, {"QQQ": "400"}),
    "GET /v1/bots": (ANY_READER, None),
    "GET /v1/state": (ANY_READER, None),
    "GET /v1/state/history": (ANY_READER, None),
    "GET /v1/accounts/{account}/state": (READERS, None),
    "PUT /v1/state": (OPERATORS, HALT),
    "PUT /v1/accounts/{account}/state": (OWNERS, HALT),
    "PUT /v1/bots/{bot}/state": (OPERATORS | {"bot"}, HALT),
    "PUT /v1/tickers/{ticker}/state": (OPERATORS, HALT),
    "GET /v1/policy": (OVERSEERS, None),
    "PUT /v1/policy": (OPERATORS, lambda gateway: gateway.get("/v1/policy")),
    "POST /v1/policy/reload": (OPERATORS, None),
    "GET /v1/policy/revisions": (OVERSEERS, None),
    "GET /v1/policy/revisions/{id}": (OVERSEERS, None),
    "GET /v1/accounts/{account}/limits": (READERS, None),
    "PUT /v1/accounts/{account}/limits": (OPERATORS, {"review_above_notional": 50000}),
    "GET /": (ANY_TOKEN | STRANGERS, None),
    "GET /console/{file}": (ANY_TOKEN | STRANGERS, None),
    "GET /v1/stats": (ANY_READER, None),
    "GET /v1/scorecard": (ANY_READER, None),
    "GET /v1/scorecard/decisions": (ANY_READER, None),
    "GET /v1/checks": (OWNERS | OVERSEERS | {"stranger"}, None),
    "GET /v1/checks/{id}": (OWNERS | OVERSEERS | {"stranger"}, None),
    "GET /v1/accounts": (ANY_READER, None),
    "GET /v1/accounts/{account}/equity": (READERS, None),
    "POST /v1/replay": (OPERATORS, {}),
    "GET /v1/accounts/{account}/schema": (READERS, None),
    "POST /v1/accounts/{account}/proposals": (OWNERS, CHAT),
    "POST /v1/chat/completions": (OWNERS | {"stranger"}, CHAT),
    "POST /v1/accounts/{account}/chat/completions": (OWNERS, CHAT),
    "GET /v1/accounts/{account}/broker": (READERS, None),
    "POST /v1/accounts/{account}/adopt": (OPERATORS, {"reason": "test"}),
    "POST /v1/orders/{id}/resolve": (OPERATORS, {"reason": "test", "filled_quantity": "0"}),
    "POST /v1/accounts/{account}/exits": (OPERATORS, {"ticker": "TLT", "stop_loss": 90}),
    "PATCH /v1/accounts/{account}/exits/{id}": (OPERATORS, {"stop_loss": 460}),
    "DELETE /v1/accounts/{account}/exits/{id}": (OWNERS, None),
    "POST /v1/accounts/{account}/messages": (READERS, {"text": "help"}),
    "PUT /v1/bars/{ticker}": (OPERATORS | {"feed"}, BARS),
    "GET /v1/bars": (ANY_TOKEN, None),
    "DELETE /v1/bars/{ticker}": (OPERATORS, None),
    "POST /v1/accounts/{account}/bars/{ticker}/fetch": (OPERATORS, None),
    "POST /v1/accounts/{account}/strategies": (OWNERS, STRATEGY),
    "POST /v1/accounts/{account}/strategies/proposals": (OWNERS, CHAT),
    "GET /v1/strategies": (ANY_READER, None),
    "GET /v1/strategies/{id}": (READERS, None),
    "POST /v1/strategies/{id}/activate": (OPERATORS, None),
    "DELETE /v1/strategies/{id}": (OPERATORS, None),
    "POST /v1/strategies/{id}/backtest": (READERS, None),
    "POST /v1/strategies/{id}/report": (READERS, None),
}
QUERIES = {
    "PUT /v1/bars/{ticker}": "?timeframe=5m",
    "DELETE /v1/bars/{ticker}": "?timeframe=5m&before=2001-01-01T00:00:00Z",
    "POST /v1/accounts/{account}/bars/{ticker}/fetch": "?timeframe=5m&since=2026-01-01T00:00:00Z",
}
# What a caller who gets through is told, where this gateway has nothing for the route to do.
IDLE = {
    "POST /v1/accounts/{account}/adopt": "nothing_to_adopt",
    "POST /v1/orders/{id}/resolve": "order_not_in_doubt",
    "GET /v1/checks/{id}": "not_found",
    "POST /v1/accounts/{account}/proposals": "no_model",
    "POST /v1/accounts/{account}/strategies/proposals": "no_model",
    "POST /v1/accounts/{account}/bars/{ticker}/fetch": "invalid_request",
    "POST /v1/chat/completions": "no_model",
    "POST /v1/accounts/{account}/chat/completions": "no_model",
}
IDS = {
    "corporate-actions": lambda it: it.call("POST", "/v1/corporate-actions", SPLIT, token=TOKENS["operator"]).body[
        "action"
    ]["id"],
    "decisions": lambda gateway: gateway.submit()["id"],
    "orders": lambda gateway: gateway.submit(buy("SPY", quantity=1, limit_price=1))["verdicts"][0]["order"]["id"],
    "questions": lambda gateway: gateway.submit(buy("SAN", quantity=1))["verdicts"][0]["question"]["id"],
    "exits": lambda gateway: gateway.submit(buy("SPY", quantity=1, stop_loss=450))["verdicts"][0]["order"]["id"],
    "strategies": lambda gateway: gateway.call("POST", "/v1/accounts/paper/strategies", STRATEGY).body["id"],
    "revisions": lambda gateway: 1,
    "checks": lambda gateway: "0" * 24,
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("access"), CONFIG) as running:
        assert acting_as(running, "feed").call("PUT", "/v1/bars/SPY?timeframe=5m", BARS).status == 200
        yield running


@pytest.fixture
def guarded(server):
    yield acting_as(server, "operator")
    for control in acting_as(server, "operator").get("/v1/state")["controls"]:
        scope, name = control["target"]["scope"], control["target"]["name"]
        assert set_state(server, name and f"{scope}s/{name}", "active").status == 200


def test_the_table_knows_every_route():
    assert {f"{route.method} {route.path}" for route in ROUTES} == set(TABLE)


@pytest.mark.parametrize("route", TABLE)
def test_every_route_against_every_caller(guarded, route):
    (method, template), (allowed, body) = route.split(), TABLE[route]
    body = body(guarded) if callable(body) else body
    for caller, token in (TOKENS | {"no token": None, "wrong token": new_secret()}).items():
        acting_as(guarded, "bot")
        id = "{id}" in template and IDS[template.partition("/{id}")[0].rpartition("/")[2]](guarded)
        if route == "POST /v1/accounts/{account}/exits":
            guarded.submit(buy("TLT", quantity=1))  # A share with no exit.
        guarded.token = token
        path = template.format(account="paper", bot="bot", ticker="SPY", id=id, file="charts.js")
        status, reply, headers = guarded.call(method, path + QUERIES.get(route, ""), body)
        if caller in allowed and route in IDLE:
            assert reply.get("error", reply)["code"] == IDLE[route], (caller, reply)
        elif caller in allowed:
            assert status == 200, (caller, reply)
        elif caller in STRANGERS:
            assert (status, reply["code"], headers["WWW-Authenticate"][:6]) == (401, "unauthorized", "Bearer"), caller
        else:
            assert (status, reply["code"]) == (403, "forbidden"), caller


def test_whoami(guarded, gateway):
    assert acting_as(guarded, "bot").get("/v1/whoami") == {"name": "bot", "role": "bot", "accounts": ["paper"]}
    assert gateway.get("/v1/whoami") == {"name": None, "role": "operator", "accounts": None}


@pytest.mark.parametrize(
    ("header", "status"),
    [
        ("bearer  TOKEN", 200),
        ("TOKEN", 401),
        ("Basic TOKEN", 401),
        ("Bearer", 401),
        ("Bearer HASH", 401),
        ("Bearer \xff", 401),
    ],
)
def test_forms_of_the_header(guarded, header, status):
    header = header.replace("HASH", hash_of(TOKENS["bot"])).replace("TOKEN", TOKENS["bot"])
    assert guarded.call("GET", "/v1/whoami", headers={"Authorization": header}).status == status


def test_lists_show_only_a_tokens_own_accounts(guarded):
    guarded.submit()
    theirs = guarded.submit(account="other")
    for target in ("accounts/paper", "bots/bot", "bots/stranger", "tickers/SPY"):
        set_state(guarded, target, "halted")
    for name in ("stranger", "outsider"):
        acting_as(guarded, name)
        assert [it["id"] for it in guarded.get("/v1/decisions")["decisions"]] == [theirs["id"]]
        assert guarded.call("GET", "/v1/decisions?account=paper").status == 403
        assert guarded.call("GET", "/v1/accounts/nobody/portfolio").status == 403
        for path in ("/v1/state", "/v1/state/history"):
            assert {it["target"]["name"] for it in guarded.get(path)["controls"]} - {""} == {"stranger", "SPY"}
        assert [it["name"] for it in guarded.get("/v1/bots")["bots"]] == ["stranger"]


def test_a_bot_goes_by_its_token(guarded, gateway, account):
    acting_as(guarded, "bot")
    for query in ("", "?bot=bot"):
        assert guarded.get(f"/v1/decisions/{guarded.submit(query=query)['id']}")["bot"] == "bot"
    assert guarded.call("POST", f"{DECISIONS}?bot=twin", ORDER).status == 403
    assert gateway.get(f"/v1/decisions/{gateway.submit(account=account, query='?bot=any')['id']}")["bot"] == "any"


def test_a_key_never_returns_another_bots_decision(guarded):
    first = acting_as(guarded, "bot").submit(key="shared")
    reused = acting_as(guarded, "twin").call("POST", DECISIONS, batch(), {"Idempotency-Key": "shared"})
    assert (reused.status, reused.body["code"]) == (409, "key_reused")
    assert acting_as(guarded, "bot").submit(key="shared") == first


@pytest.mark.parametrize("target", ["accounts/paper", "bots/bot"])
def test_a_bot_can_tighten_and_never_loosen(guarded, target):
    acting_as(guarded, "bot")
    states = "reducing", "active", "halted", "reducing", "active"
    assert [set_state(guarded, target, state).status for state in states] == [200, 403, 200, 403, 403]
    assert guarded.get("/v1/accounts/paper/state")["state"] == "halted"
    assert outcomes(guarded.submit(buy("SPY", quantity=1))) == ["halted"]


@pytest.mark.parametrize("submitter", ["bot", "operator"])
def test_a_review_is_for_an_operator_who_did_not_submit_it(guarded, submitter):
    (verdict,) = acting_as(guarded, submitter).submit(buy("SPY", notional=50_500, limit_price=100))["verdicts"]
    assert verdict["code"] == "review_above_notional"
    request = "POST", f"/v1/questions/{verdict['question']['id']}/answer", {"option": "approve"}
    assert [acting_as(guarded, name).call(*request).status for name in (submitter, "twin")] == [403, 403]
    approved = acting_as(guarded, "second").call(*request).body
    assert outcomes(approved) == ["admitted"]
    record = guarded.get(f"/v1/decisions/{approved['id']}")
    assert (record["bot"], record["answer"]["by"]) == (submitter, "second")
    guarded.call("DELETE", f"/v1/orders/{approved['verdicts'][0]['order']['id']}")


def test_a_bot_that_has_no_token_cannot_be_halted(guarded):
    assert [set_state(guarded, f"bots/{name}", "halted").status for name in ("bto", "Bot", "feed")] == [404] * 3


def test_tokens_allow_any_host_name_and_no_other_origin(guarded):
    host = {"Host": "gateway.example"}
    assert guarded.call("POST", "/v1/check", ORDER, host | {"Origin": "https://gateway.example"}).status == 200
    assert guarded.call("POST", "/v1/check", ORDER, host | {"Origin": "https://other.example"}).status == 403


def test_tokens_allow_any_bind(tmp_path):
    (tmp_path / "gateway.toml").write_text(CONFIG)
    argv = [ORDERGATE, "serve", "--config", "gateway.toml", "--host", "0.0.0.0", "--port", "0"]
    with subprocess.Popen(argv, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            assert "listening on http://0.0.0.0:" in process.stdout.readline()
        finally:
            process.kill()


def test_no_secret_reaches_a_reply_the_log_or_the_store(guarded):
    secret = TOKENS["operator"]
    strayed = [
        ("GET", f"/v1/whoami?token={secret}"),
        ("GET", f"/v1/whoami?{secret}"),
        ("GET", f"/v1/accounts/{secret}/portfolio"),
        ("POST", f"{DECISIONS}?model={secret}", ORDER),
        ("POST", DECISIONS, ORDER, {"Idempotency-Key": secret}),
        ("POST", DECISIONS, ORDER, {"Content-Encoding": secret}),
        ("POST", DECISIONS, batch(buy("SPY", pct=secret))),
        ("PUT", "/v1/state", HALT | {"reason": secret}),
        ("GET", "/v1/whoami", None, {"Authorization": f"Bearer {secret}\x01"}),
        ("GET", "/v1/whoami", None, {"Authorization": f"Bearer {secret}" + " x" * 9000}),
        ("GET", "/v1/whoami", None, {f"Bearer {secret}": "1"}),
    ]
    replies = [guarded.call(*request) for request in strayed]
    assert [reply.status for reply in replies] == [400] * len(strayed)
    with closing(http.client.HTTPConnection(guarded.url.removeprefix("http://"), timeout=30)) as connection:
        connection.request("GET", "/v1/whoami", headers={"Authorization": secret})
        replies.append(connection.getresponse().read())
    guarded.config.write_text(CONFIG.replace(hash_of(secret), secret))
    replies.append(guarded.call("POST", "/v1/policy/reload"))
    guarded.config.write_text(CONFIG)
    assert "holds a token" in replies[-1].body["detail"]
    replies += [guarded.get(path) for path in ("/v1/policy", "/v1/policy/revisions/1", "/metrics")]
    files = [path.read_bytes() for path in guarded.folder.iterdir() if path != guarded.config]
    everything = (repr(replies).encode() + b"".join(files)).lower()
    assert b"reload_refused" in everything and b"policychanged" in everything
    for token in TOKENS.values():
        assert token[4:24].lower().encode() not in everything and hash_of(token).encode() not in everything
