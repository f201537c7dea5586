"""What a client library hides: the framing of replies."""

import json
import socket
from contextlib import contextmanager

import pytest

from tests.harness import batch, buy

BODY = batch(buy("SPY", pct=1))


@contextmanager
def connection(gateway):
    host, port = gateway.url.removeprefix("http://").split(":")
    with socket.create_connection((host, int(port)), timeout=10) as raw, raw.makefile("rb") as incoming:
        yield raw.sendall, incoming


def head_of(incoming):
    status, *lines = (line.decode().strip() for line in iter(incoming.readline, b"\r\n"))
    return int(status.split()[1]), dict(line.split(": ", 1) for line in lines)


def test_a_head_request_gets_no_body_and_leaves_the_connection_in_step(gateway):
    with connection(gateway) as (send, incoming):
        send(b"HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\nGET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        (first, promised), (second, given) = head_of(incoming), head_of(incoming)
        assert (first, second) == (200, 200)
        assert promised["Content-Length"] == given["Content-Length"] and given["Date"].endswith(" GMT")
        assert json.loads(incoming.read(int(given["Content-Length"])))


@pytest.mark.parametrize("request_end", [b"HTTP/1.0", b"HTTP/1.1\r\nHost: localhost\r\nConnection: close"])
def test_a_connection_that_is_not_to_be_kept_is_closed_after_the_reply(gateway, request_end):
    with connection(gateway) as (send, incoming):
        send(b"GET /healthz %b\r\n\r\n" % request_end)
        _, headers = head_of(incoming)
        assert headers["Connection"] == "close"
        assert len(incoming.read()) == int(headers["Content-Length"])


@pytest.mark.parametrize(("path", "first_status"), [(b"/v1/check", 100), (b"/v1/check?mistyped=1", 400)])
def test_a_client_that_waits_for_leave_gets_it_only_for_a_request_that_can_be_served(gateway, path, first_status):
    head = b"POST %b HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
    with connection(gateway) as (send, incoming):
        send(head % (path, len(BODY)))
        status, headers = head_of(incoming)
        assert status == first_status
        if first_status == 100:
            send(BODY)
            assert head_of(incoming)[0] == 200
        else:
            # The body may never come, so what follows on this connection could not be told from it.
            assert headers["Connection"] == "close"
