"""Every call of both clients, against a real gateway."""

import inspect
import json
import pickle
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import parse_qsl, urlsplit

import pytest

import ordergate
from tests.api.team import TOKENS
from tests.clients.relay import problem
from tests.harness import batch, buy, sell
from tests.llm.scripted import proposes

MIXED = batch(buy("SPY", pct=15), sell("GLD", pct=0))
MESSAGES = [{"role": "user", "content": "Trade."}]


def test_a_rejection_is_a_verdict(client, gateway, traded):
    assert client.check(MIXED) == ordergate.check(MIXED)
    assert client.submit(MIXED, dry_run=True).verdicts[0].order.status == "dry_run"
    assert client.submit(MIXED, atomic=True).verdicts[0].code == "batch_rejected"
    assert traded() == []
    decision = client.submit(MIXED.decode(), model="a+b/c#d", prompt="v 2")
    assert (decision.status, decision.verdicts[1].reason) == ("partial", "pct 0 outside (0, 100] on sell")
    assert traded() == ["buy 30 SPY"]
    record = gateway.get(f"/v1/decisions/{decision.id}")
    assert (record["model"], record["prompt"], record["raw"]) == ("a+b/c#d", "v 2", MIXED.decode())
    portfolio, headroom = client.portfolio(), client.headroom()
    assert (portfolio.cash, portfolio.positions["SPY"].quantity) == (Decimal(85000), Decimal(30))
    assert headroom.limits[0].remaining == Decimal(49) and "85000" in headroom.text


def test_a_refusal_raises_with_its_feedback(client, gateway):
    with pytest.raises(ordergate.Refused, match="response_truncated") as caught:
        client.submit(MIXED[:-10])
    refused = pickle.loads(pickle.dumps(caught.value))
    assert refused.code == "response_truncated"
    assert refused.feedback and refused.feedback == gateway.get(f"/v1/decisions/{refused.decision.id}")["feedback"]


def test_a_key_trades_once_and_each_call_makes_its_own(client, traded):
    first, again = (client.submit([buy("SPY", quantity=1)], idempotency_key="monday 1") for _ in range(2))
    assert (first.id, first.replayed, again.replayed) == (again.id, False, True)
    with pytest.raises(ordergate.Problem) as caught:
        client.submit([buy("SPY", quantity=2)], idempotency_key="monday 1")
    reused = pickle.loads(pickle.dumps(caught.value))
    assert (reused.status, reused.code, reused.decision_id) == (409, "key_reused", first.id)
    assert client.submit([buy("SPY", quantity=3)]).id != client.submit([buy("SPY", quantity=3)]).id
    assert traded() == ["buy 1 SPY", "buy 3 SPY", "buy 3 SPY"]


def test_questions_orders_and_cancels(client):
    decision = client.submit([buy("SAN", quantity=1), buy("SPY", quantity=1, limit_price=400)])
    assert client.answer(decision.verdicts[0].question.id, "SAN.PA").verdicts[0].order.status == "filled"
    (resting,) = client.orders(working=True).orders
    assert client.cancel(resting.id).status == "cancelled"
    page = client.orders(limit=1)
    assert page.orders[0].fills[0].value == Decimal(80)
    assert [it.id for it in client.orders(before=page.next, status="cancelled").orders] == [resting.id]


def test_quotes_keep_every_digit(connect, client, gateway):
    quotes = {"IWM": {"bid": Decimal("200.123456789012345678"), "ask": "201", "time": datetime.now(UTC)}, "NEW": 0.1}
    with pytest.raises(ordergate.Problem, match="403 forbidden"):
        client.put_quotes(quotes)
    assert connect(gateway.url, token=TOKENS["operator"]).put_quotes(quotes).unlisted == ("NEW",)
    held = gateway.get("/v1/quotes")
    assert (held["IWM"]["bid"], held["NEW"]["bid"]) == ("200.123456789012345678", "0.1")


def test_an_operator_confirms_a_quote_that_jumped(connect, gateway):
    operator = connect(gateway.url, token=TOKENS["operator"])
    operator.put_quotes({"JUMP": 100}, confirm=True)
    assert [operator.put_quotes({"JUMP": price}).suspect for price in (100, 10)] == [(), ("JUMP",)]
    assert operator.put_quotes({"JUMP": 10}, confirm=True).suspect == ()


def test_a_proposal(client, model, traded):
    model.script(proposes(buy("SPY", pct=150)), proposes(buy("SPY", pct=15)))
    decision = client.propose(MESSAGES, model="other", parameters={"temperature": 0.5}, budget={"seconds": 20})
    assert (decision.loop.state, decision.loop.attempts, traded()) == ("accepted", 2, ["buy 30 SPY"])
    assert (model.requests[0].body["model"], model.requests[0].body["temperature"]) == ("other", 0.5)
    with pytest.raises(ordergate.Refused, match="no_proposal") as caught:
        client.propose(MESSAGES, budget={"max_calls": 0})
    assert caught.value.decision.loop.ended == "max_calls"


def test_the_dialect_and_the_bot_are_passed_on(connect, relay):
    client = connect(relay.url, bot="bot")
    for call, body in ((client.check, MIXED), (client.submit, MIXED), (client.propose, MESSAGES)):
        relay.faults.append(problem(400, "invalid_request"))
        with pytest.raises(ordergate.Problem):
            call(body, dialect="nofx")
        assert {("bot", "bot"), ("dialect", "nofx")} <= set(parse_qsl(urlsplit(relay.paths[-1]).query))


def test_a_check_reads_as_the_accounts_submit_does(connect, gateway):
    closing = [{"symbol": "GLD", "action": "close_long", "mood": "grim"}]
    client = connect(gateway.url, account="nofx")
    for decision in client.check(closing), client.submit(closing, dry_run=True):
        assert (decision.status, decision.verdicts[0].pct) == ("admitted", 100)
    assert connect(gateway.url, account=None).check(closing).status == "rejected"
    for account, role, status in ("paper", "bot", 403), ("papr", "operator", 404):
        with pytest.raises(ordergate.Problem) as caught:
            connect(gateway.url, account=account, token=TOKENS[role]).check(closing)
        assert caught.value.status == status


def test_new_fields_are_ignored(connect, relay):
    relay.faults += [lambda reply: json.loads(json.dumps(reply).replace('{"', '{"new": [1.5], "'))]
    assert connect(relay.url).submit(MIXED).verdicts[0].order.quantity == 30


def test_settings_come_from_the_environment(monkeypatch, gateway, account):
    for name, value in {"URL": gateway.url + "/", "TOKEN": TOKENS["bot"] + "\n", "ACCOUNT": account}.items():
        monkeypatch.setenv(f"ORDERGATE_{name}", value)
    with ordergate.Client() as client:
        assert client.portfolio().account == account
        assert repr(client) == f"Client('{gateway.url}', account='{account}')"
    with ordergate.Client(token="") as client, pytest.raises(ordergate.Problem, match="401 unauthorized"):
        client.portfolio()


@pytest.mark.parametrize(
    ("settings", "options", "advice"),
    [
        ({}, {"dry_run": None}, "dry_run takes True or False"),
        ({}, {"dry_run": ""}, "dry_run takes True or False"),
        ({}, {"dryrun": True}, "unexpected keyword"),
        ({}, {"idempotency_key": ""}, "1 to 255"),
        ({}, {"idempotency_key": "one "}, "no space at either end"),
        ({}, {"response": None}, "not NoneType"),
        ({}, {"response": iter([])}, "once it has finished"),
        ({}, {"response": [buy("SPY", pct=1j)]}, "complex cannot be sent"),
        ({"account": None}, {}, "ORDERGATE_ACCOUNT"),
        ({"account": ".."}, {}, "account cannot be"),
        ({"token": "two words"}, {}, "the token alone"),
        ({"timeout": 0}, {}, "timeout must be"),
        ({"retries": -1}, {}, "retries must be"),
    ],
)
def test_misuse_is_named_and_sends_nothing(relay, settings, options, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        ordergate.Client(relay.url, **{"account": "paper"} | settings).submit(**{"response": MIXED} | options)
    assert relay.paths == []


def test_help_shows_the_options_and_the_result():
    for kind in (ordergate.Client, ordergate.AsyncClient):
        shown = inspect.signature(kind.submit)
        assert shown.parameters["dry_run"].kind is inspect.Parameter.KEYWORD_ONLY
        assert shown.return_annotation is ordergate.Submitted and "idempotency_key" in kind.submit.__doc__


def test_the_client_loads_on_first_use_and_beside_a_bots_own_modules(gateway, tmp_path):
    for module in ("portfolio", "executors"):
        (tmp_path / f"{module}.py").write_text("raise SystemExit('imported a module of the bot')")
    script = f"""
import sys, ordergate
assert not {{"httpx2", "asyncio", "gateway.clients"}} & set(sys.modules)
from ordergate import *
print(Client("{gateway.url}", token=input(), account="paper").portfolio().cash, "aiohttp" in sys.modules)
"""
    argv = [sys.executable, "-c", script]
    done = subprocess.run(argv, cwd=tmp_path, input=TOKENS["operator"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("100000 False\n", "")
