"""Bodies and clients that treat a gateway badly. The benchmark uses them too."""

import gzip
import http.client
import json
import socket
import subprocess
from contextlib import closing
from urllib.parse import urlsplit

from contracts.reading import MAX_BYTES
from tests.harness import DECISIONS, ORDERGATE, batch, buy

ORDER = batch(buy("SPY", notional=1))
STATE = "/v1/accounts/paper/state"
GZIP = {"Content-Encoding": "gzip"}
VERDICT_ROUTES = ("/v1/check", DECISIONS, f"{DECISIONS}?dry_run=true")
_SIZED = b'{"actions": [{"ticker": "SPY", "action": "buy", "pct": %s}]}'


def filled(unit, size=MAX_BYTES):
    return unit * (size // len(unit))


BODIES = {
    "1 MiB of {": (filled(b"{"), {}),
    "1 MiB of <think>": (filled(b"<think>"), {}),
    "1 MiB of quotes": (filled(b'"'), {}),
    "1 MiB of escaped quotes": (filled(b'[[a\\"'), {}),
    "1 MiB of digits": (filled(b"7"), {}),
    "1 MiB of digits in pct": (_SIZED % filled(b"7", MAX_BYTES - 100), {}),
    "1 MiB of small objects": (filled(b'{"a":1}'), {}),
    "1 MiB array of small objects": (b"[%s{}]" % filled(b'{"a":1},', MAX_BYTES - 100), {}),
    "16 KiB of small objects": (filled(b'{"a":1}', 16 * 1024), {}),
    "2 KiB of [": (filled(b"[", 2048), {}),
    "gzip of 8 MiB": (gzip.compress(filled(b"0", 8 * MAX_BYTES)), GZIP),
    "gzip of 1 MiB of {": (gzip.compress(filled(b"{")), GZIP),
    "exponent of 18 digits": (_SIZED % (b"1e" + b"9" * 18), {}),
    "exponent of 1 MiB": (_SIZED % (b"1e" + filled(b"9", MAX_BYTES - 100)), {}),
}


def code_of(reply):
    """Of a problem, a chat completion's error, a refusal, or the first verdict."""
    reply = reply.get("error", reply)
    return reply.get("code") or next((it.get("code", it["status"]) for it in reply.get("verdicts", ())), None)


def set_state(gateway, state):
    return gateway.call("PUT", STATE, {"state": state, "reason": "test"})


def head(method, path, length=0, *headers):
    lines = f"{method} {path} HTTP/1.1", "Host: localhost", f"Content-Length: {length}", *headers
    return "\r\n".join((*lines, "", "")).encode()


def request(method, path, body=b"", *headers):
    return head(method, path, len(body), *headers) + body


def connect(gateway, data=b""):
    """A bare socket that has sent `data`."""
    url = urlsplit(gateway.url)
    client = socket.create_connection((url.hostname, url.port), timeout=30)
    client.sendall(data)
    return client


def reply_on(client):
    """The status, the body and Retry-After."""
    with closing(http.client.HTTPResponse(client)) as response:
        response.begin()
        return response.status, json.loads(response.read()), response.getheader("Retry-After")


def at_once(gateway, requests):
    """Sends them all, each on a connection of its own, and yields the replies."""
    clients = [connect(gateway, it) for it in requests]
    return (_last_reply_on(it) for it in clients)


def _last_reply_on(client):
    with client:
        return reply_on(client)


def verifies(gateway):
    argv = [ORDERGATE, "audit", "verify", "--db", gateway.db]
    result = subprocess.run(argv, cwd=gateway.folder, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stdout + result.stderr
    return True
