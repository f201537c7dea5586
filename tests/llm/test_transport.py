"""Calls through the real SDK, over HTTP: retries, the deadline, and what must never be sent or kept."""

import asyncio
import subprocess
import sys
import time
from decimal import Decimal
from email.utils import formatdate

import pytest

from contracts.loop import Tokens
from contracts.problems import Problem
from contracts.reading import MAX_BYTES
from gateway.config import ConfigError, parse_config
from gateway.config.model import Budget, BudgetRequest
from gateway.llm.client import MOST_REQUESTS
from gateway.llm.models import MOST_IN_FLIGHT, Models
from gateway.llm.transport import MissingKey
from tests.llm.providers import gemini_error, openrouter_error
from tests.llm.scripted import HANG_UP, Answer, ScriptedModel, fails, says

HELLO = says("hello")
KEY = "sk-test-0123456789abcdefghij"
MESSAGES = [{"role": "user", "content": "hi"}]


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("gateway.llm.client._FIRST_PAUSE_SECONDS", 0.002)


@pytest.fixture
def pauses(monkeypatch):
    """The pauses before retries, which are recorded and skipped."""
    seen = []

    async def pause(seconds):
        seen.append(seconds)

    monkeypatch.setattr("gateway.llm.client.sleep", pause)
    return seen


def spend(model, work, settings="", left=lambda: False, **budget):
    async def main():
        models = Models(parse_config(model.config(settings)).model)
        try:
            with models.client("paper", Budget(**budget), left) as client:
                return await work(client)
        finally:
            await models.close()

    return asyncio.run(main())


def call(model, settings="", parameters=None, **options):
    return spend(model, lambda client: client.call("generate", MESSAGES, parameters or {}), settings, **options)


def test_the_reply_comes_back_byte_for_byte(model):
    odd = Answer(b'{ "choices": [], "choices": [], "n": 1.10, "usage": {"prompt_tokens": 7, "completion_tokens": -1}}')
    done = call(model.script(odd), parameters={"temperature": Decimal("0.2"), "stream": True, "n": 3})
    assert (done.body, done.tokens, done.failure) == (odd.body, Tokens(7, 0), None)
    assert model.requests[0].path == "/v1/chat/completions"
    assert model.requests[0].body == {"model": "scripted", "messages": MESSAGES, "temperature": 0.2}


@pytest.mark.parametrize("fault", [fails(429, "rate_limit_exceeded"), fails(500), fails(503), fails(408), HANG_UP])
def test_a_passing_fault_is_retried_within_one_call(model, fault):
    async def work(client):
        return await client.call("generate", MESSAGES, {}), client

    done, spent = spend(model.script(fault, fault, HELLO), work)
    assert (done.body, len(done.errors)) == (HELLO.body, 2)
    assert (spent.calls, spent.http_requests, spent.tokens) == (1, 3, Tokens(10, 5))


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (fails(429, "insufficient_quota", "no credit"), "HTTP 429: no credit"),
        (fails(401), "check api_key_env"),
        (fails(403), "check api_key_env"),
        (
            openrouter_error(403, "flagged", reasons=["fraud", "spam"], flagged_input="..."),
            "flagged the input (fraud, spam)",
        ),
        (openrouter_error(403, "blocked", error_type="content_policy_violation"), "flagged the input: blocked"),
        (openrouter_error(403, "key disabled", provider_name="x"), "check api_key_env"),
        (gemini_error(400, "INVALID_ARGUMENT", "no such model"), "HTTP 400: no such model"),
        (gemini_error(200, "INTERNAL", "try later"), "not a chat completion: try later"),
        (Answer(b"[]", 400), "HTTP 400"),
        (fails(400, message="no such\nmodel"), r"HTTP 400: no such\nmodel"),
        (Answer(b"", 307, {"Location": "/v1/elsewhere"}), "HTTP 307"),
        (Answer(b"<html>sign in</html>"), "not a chat completion"),
        (fails(200, message="upstream down"), "not a chat completion: upstream down"),
        (says("x" * MAX_BYTES), "larger than"),
        (fails(400, message="x" * 2 * MAX_BYTES), "HTTP 400"),
    ],
    ids=range(15),
)
def test_a_lasting_fault_is_not_retried(model, fault, error):
    done = call(model.script(fault, HELLO))
    assert (done.body, done.failure, len(model.requests)) == (None, "model_failed", 1)
    assert error in done.errors[0] and len(done.errors[0]) < 400


def test_retries_back_off_with_jitter_and_end(model, pauses):
    for _ in range(2):
        done = call(model.script(fails(500)))
    assert (done.failure, done.http_requests) == ("model_failed", MOST_REQUESTS)
    assert pauses[:3] == sorted(pauses[:3]) and len(set(pauses)) == 6


@pytest.mark.parametrize(
    ("headers", "least", "most"),
    [
        ({"Retry-After": "7"}, 7, 8),
        ({"retry-after-ms": "1500", "Retry-After": "9"}, 1.5, 2),
        ({"Retry-After": "DATE"}, 5, 41),
        ({"Retry-After": "soon"}, 0, 1),
        ({"Retry-After": "nan"}, 0, 1),
    ],
)
def test_retry_after_is_honoured(model, pauses, headers, least, most):
    headers = {name: it.replace("DATE", formatdate(time.time() + 40, usegmt=True)) for name, it in headers.items()}
    assert call(model.script(fails(429, headers=headers), HELLO)).body == HELLO.body
    assert least < pauses[0] < most


def test_a_retry_beyond_the_deadline_is_not_waited_for(model, pauses):
    done = call(model.script(fails(429, headers={"Retry-After": "61"}), HELLO))
    assert (done.failure, done.http_requests, pauses) == ("model_failed", 1, [])


@pytest.mark.parametrize("slow", [HELLO.but(trickle=0.05), HELLO.but(delay=30), fails(500).but(trickle=0.05)])
def test_the_deadline_cuts_a_slow_reply_off(model, slow):
    done = call(model.script(slow), seconds=0.25)
    assert (done.body, done.failure, done.errors) == (None, "deadline", ["cut off at the deadline"])


def test_a_caller_who_leaves_ends_the_call(model):
    assert call(model.script(HELLO.but(delay=30)), left=lambda: bool(model.requests)).failure == "caller_left"


def test_concurrent_calls_share_one_budget(model):
    def work(client):
        return asyncio.gather(*(client.call("generate", MESSAGES, {"reasoning_effort": "low"}) for _ in range(3)))

    assert [it.failure for it in spend(model.script(HELLO), work, max_calls=2)] == [None, None, "max_calls"]
    assert [request.body["reasoning_effort"] for request in model.requests] == ["low", "low"]


def test_requests_in_flight_are_bounded(model):
    models = Models(parse_config(model.config()).model)
    held = [models.client("paper", Budget(), bool) for _ in range(MOST_IN_FLIGHT + 2)]
    for it in held[:-2]:
        it.__enter__()
    with pytest.raises(Problem, match="too many"):
        held[-2].__enter__()
    held[0].__exit__(None, None, None)
    assert held[-1].__enter__().calls == 0


def test_openai_variables_are_never_used(model, monkeypatch):
    with ScriptedModel(HELLO) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"OPENAI_{name}", "ambient")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer ambient\nX-Team: ambient\nHost: ambient")
        assert call(model.script(HELLO)).body == HELLO.body
    headers = model.requests[0].headers
    assert "ambient" not in str(headers) and "Authorization" not in headers and not other.requests


@pytest.mark.parametrize(
    "echo",
    [
        fails(401, message=KEY),
        fails(400, message=f"bad {KEY}"),
        says(KEY),
        openrouter_error(403, KEY, reasons=[KEY], flagged_input=KEY),
        gemini_error(400, "INVALID_ARGUMENT", KEY),
    ],
)
def test_the_key_is_sent_and_never_kept(model, monkeypatch, echo):
    monkeypatch.setenv("MODEL_KEY", f"{KEY}\n")
    done = call(model.script(echo), 'api_key_env = "MODEL_KEY"')
    assert model.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert done.failure and KEY not in repr(done)


@pytest.mark.parametrize("value", ["", "two\nlines"])
def test_an_unusable_key_is_refused_at_once(model, monkeypatch, value):
    monkeypatch.setenv("MODEL_KEY", value)
    with pytest.raises(MissingKey, match="MODEL_KEY"):
        Models(parse_config(model.config('api_key_env = "MODEL_KEY"')).model)


def test_the_sdk_is_not_imported_without_a_model():
    code = "import sys, gateway.api.server, gateway.llm.models as m; m.Models(None); sys.exit('openai' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[model]\nname = "m"', "model: the key base_url is missing"),
        ('[model]\nname = "m"\nbase_url = "localhost:80"', "model.base_url: must be a URL"),
        ('[model]\nname = "m"\nbase_url = "http://me:secret@localhost/v1"', "model.base_url: must be a URL"),
        ('[model]\nname = "m"\nbase_url = "http://localhost"\napi_key_env = "sk-secret"', "never the key itself"),
        ('[model]\nname = "m"\nbase_url = "http://localhost"\napi_key = "sk-secret"', "did you mean api_key_env"),
        ('[model]\nname = "m"\nbase_url = "http://localhost"\njudge = "false"', "model.judge: must be true or false"),
        ("[budget]\nmax_calls = -1", "budget.max_calls"),
        ("[budget]\nseconds = inf", "budget.seconds"),
        ('[accounts.a]\nmandate = " "', "accounts.a.mandate"),
    ],
)
def test_a_bad_setting_is_named_and_a_secret_is_not(text, message):
    with pytest.raises(ConfigError, match=message) as raised:
        parse_config(text)
    assert "secret" not in str(raised.value)


def test_a_request_only_lowers_the_budget():
    asked = BudgetRequest(max_calls=50, max_repairs=0), None, BudgetRequest(seconds=1.5, max_repairs=1)
    assert parse_config("").budget.lowered(*asked) == Budget(5, 0, 1.5)
