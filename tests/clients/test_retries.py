"""Lost replies, outages, and where the token goes."""

import pickle
import socket
import traceback

import pytest

import ordergate
from gateway.clients import retries
from gateway.clients.calls import portfolio
from gateway.clients.settings import Settings
from tests.api.team import TOKENS
from tests.clients.relay import LOSE_REPLY, STALL, problem
from tests.harness import buy
from tests.llm.scripted import Answer, proposes

BUY = [buy("SPY", quantity=1)]
BUSY = problem(503, "overloaded", Retry_After="0")


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_WAIT", 0.001)


def test_retries_share_a_key_and_trade_once(connect, relay, traded):
    relay.faults += [BUSY, LOSE_REPLY, STALL, Answer(b"<html>", 502)]
    assert connect(relay.url, timeout=0.4, retries=8).submit(BUY).replayed
    assert len(relay.keys) >= 5 and len(set(relay.keys)) == 1
    assert traded() == ["buy 1 SPY"]


def test_a_retried_proposal_asks_the_model_once(connect, relay, model, traded):
    model.script(proposes(*BUY))
    relay.faults += [LOSE_REPLY]
    assert connect(relay.url).propose([{"role": "user", "content": "Trade."}]).replayed
    assert (model.steps, traded()) == (["generate"], ["buy 1 SPY"])


@pytest.mark.parametrize(
    ("faults", "code"),
    [
        ([LOSE_REPLY] * 3, "no_answer"),
        ([BUSY] * 3, "overloaded"),
        ([problem(503, "stopping", Retry_After="3600")], "stopping"),
        ([problem(500, "internal_error")], "internal_error"),
        ([lambda reply: {"status": "fine"}], "bad_reply"),
        ([LOSE_REPLY, problem(401, "unauthorized")], "unauthorized"),
    ],
)
def test_an_unknown_outcome_carries_the_key_that_settles_it(connect, relay, traded, faults, code):
    client = connect(relay.url, retries=2)
    relay.faults += faults
    with pytest.raises(ordergate.OutcomeUnknown, match="the outcome is unknown") as caught:
        client.submit(BUY)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, relay.keys) == (code, [error.idempotency_key] * len(faults))
    assert error.idempotency_key in str(error)
    assert client.submit(BUY, idempotency_key=error.idempotency_key).status == "admitted"
    assert traded() == ["buy 1 SPY"]


def test_a_lost_answer_is_not_reported_as_a_closed_question(connect, relay, traded):
    client = connect(relay.url)
    question = client.submit([buy("SAN", quantity=1)]).verdicts[0].question
    relay.faults += [LOSE_REPLY]
    with pytest.raises(ordergate.OutcomeUnknown) as caught:
        client.answer(question.id, "SAN.PA")
    assert (caught.value.code, traded()) == ("question_closed", ["buy 1 SAN.PA"])
    assert "submit the action again" not in str(caught.value)


def test_quotes_that_may_have_arrived_are_not_sent_again(connect, relay):
    relay.faults += [LOSE_REPLY]
    with pytest.raises(ordergate.OutcomeUnknown):
        connect(relay.url, token=TOKENS["operator"]).put_quotes({"NEW": "1"})
    assert len(relay.paths) == 1


def test_a_gateway_that_is_down(connect):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        client = connect(f"http://127.0.0.1:{unheard.getsockname()[1]}")
        with pytest.raises(ordergate.OutcomeUnknown, match="cannot reach") as caught:
            client.submit(BUY, idempotency_key="mine")
        assert (caught.value.idempotency_key, caught.value.__context__) == ("mine", None)
        with pytest.raises(ordergate.Unavailable, match="cannot reach") as caught:
            client.submit(BUY, dry_run=True)
        assert type(caught.value) is ordergate.Unavailable


def test_waits_grow_to_a_bound_and_follow_retry_after(monkeypatch, gateway):
    monkeypatch.setattr(retries, "_FIRST_WAIT", 0.25)
    settings = Settings(gateway.url, "", "paper", None, timeout=1, retries=20)
    attempts = retries.RetryState(settings, portfolio(settings))
    assert 7 < attempts.replied(503, {"Retry-After": "7"}, b"").seconds <= 7.25
    waits = [attempts.not_connected("refused").seconds for _ in range(19)]
    assert waits[0] <= 0.5 and 2.5 <= waits[-1] <= max(waits) <= 5


def test_the_token_follows_no_proxy_and_no_redirect(connect, gateway, relay, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, relay.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert connect(gateway.url).check(BUY).status == "admitted"
    relay.faults += [Answer(b"", 307, {"Location": "/elsewhere"})]
    with pytest.raises(ordergate.Problem, match="redirect"):
        connect(relay.url, account=None).check(BUY)
    assert relay.paths == ["/v1/check"]


def test_no_error_shows_the_token(connect, relay):
    token = TOKENS["bot"]
    relay.faults += [problem(400, "echo", f"Bearer {token}"), LOSE_REPLY]
    client = connect(relay.url, retries=0)
    attempts = [lambda: client.submit(BUY)] * 2 + [
        lambda: connect(f"{relay.url}/{token}"),
        lambda: connect(relay.url, token=f"Bearer {token}"),
    ]
    for attempt in attempts:
        with pytest.raises((ordergate.Error, ValueError)) as caught:
            attempt()
        assert token not in "".join(traceback.format_exception(caught.value)) + repr(caught.value)
