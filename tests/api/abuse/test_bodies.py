"""Junk gets a clear answer, and a flood of it leaves room for orders and halts."""

import gzip
import re
from collections import Counter
from contextlib import ExitStack
from select import select

import pytest

from contracts.codes import CODES
from contracts.reading import MAX_BYTES
from gateway.api.routes import ROUTES
from tests.api.abuse.abusers import (
    BODIES,
    GZIP,
    ORDER,
    VERDICT_ROUTES,
    at_once,
    code_of,
    connect,
    filled,
    head,
    reply_on,
    request,
    set_state,
)
from tests.harness import DECISIONS, eventually

JSON_ROUTES = [(it.method, re.sub("{.*?}", "paper", it.path)) for it in ROUTES if it.body not in (None, bytes)]
BOMB = "gzip of 8 MiB"


def halts_and_trades(gateway):
    assert set_state(gateway, "halted").status == 200
    assert code_of(gateway.call("POST", DECISIONS, ORDER).body) == "halted"
    assert set_state(gateway, "active").status == 200
    return code_of(gateway.call("POST", DECISIONS, ORDER).body) == "admitted"


@pytest.mark.parametrize("name", [it for it in BODIES if it != BOMB])
def test_junk_is_turned_down_by_name(gateway, name):
    replies = [gateway.call("POST", path, *BODIES[name]) for path in VERDICT_ROUTES]
    ((status, code),) = {(it.status, code_of(it.body)) for it in replies}
    assert status == (200 if "pct" in name or "exponent" in name else 422)
    assert code in CODES
    assert all(int(it.headers["Content-Length"]) < 2000 for it in replies)
    status, problem, _ = gateway.call("PUT", "/v1/quotes", *BODIES[name])
    assert (status, problem["code"]) == (400, "invalid_request")


@pytest.mark.parametrize(("method", "path"), JSON_ROUTES)
def test_every_other_route_refuses_junk(gateway, method, path):
    names = "1 MiB of {", "1 MiB of digits", "exponent of 1 MiB", BOMB
    replies = [gateway.call(method, path, *BODIES[name]) for name in names]
    assert [(it.status, code_of(it.body)) for it in replies] == [(400, "invalid_request")] * 3 + [(413, "too_large")]


@pytest.mark.parametrize("path", VERDICT_ROUTES)
def test_a_body_is_unpacked_up_to_the_limit_and_no_further(gateway, path):
    assert gateway.call("POST", path, *BODIES[BOMB]).body["code"] == "too_large"
    for size in (16 * 1024, 16 * 1024 + 1):
        assert gateway.call("POST", path, gzip.compress(ORDER.rjust(size)), GZIP).body["status"] == "admitted"


def test_a_flood_of_large_junk_is_shed_and_a_halt_gets_through(gateway):
    junk = request("POST", "/v1/check", filled(b"{", 130 * 1024))
    with ExitStack() as stack:
        clients = [stack.enter_context(connect(gateway, junk[:-1])) for _ in range(40)]
        for client in clients:
            client.sendall(junk[-1:])
        assert halts_and_trades(gateway)
        replies = Counter((status, body["code"], wait) for status, body, wait in map(reply_on, clients))
    assert set(replies) == {(422, "response_truncated", None), (503, "overloaded", "1")}


def test_small_junk_that_is_slow_to_read_leaves_the_event_loop(gateway):
    """Nothing else can be turned away for want of a reader."""
    junk = request("POST", "/v1/check", filled(b'{"a":1}', 2000))
    assert {status for status, _, _ in at_once(gateway, [junk] * 400)} == {422, 503}


def test_half_sent_bodies_hold_a_bounded_number_of_bytes(gateway):
    most_of_one = head("POST", DECISIONS, MAX_BYTES) + ORDER.ljust(MAX_BYTES - 1)
    before = gateway.get("/v1/accounts/paper/portfolio")["cash"]
    with ExitStack() as stack:
        clients = [stack.enter_context(connect(gateway, most_of_one)) for _ in range(70)]
        shed = eventually(lambda: len(ready := select(clients, [], [], 0)[0]) >= 70 - 64 and ready)
        assert {(status, body["code"], wait) for status, body, wait in map(reply_on, shed)} == {
            (503, "overloaded", "1")
        }
        assert gateway.get("/v1/accounts/paper/portfolio")["cash"] == before
        assert halts_and_trades(gateway)
    eventually(lambda: gateway.call("POST", "/v1/check", ORDER.ljust(MAX_BYTES)).status == 200)
