"""Requests that are wrong in themselves, and the guards around the API."""

import gzip
import zlib
from pathlib import Path

import pytest

from contracts.problems import STATUSES
from contracts.reading import MAX_BYTES
from tests.harness import DECISIONS, batch, buy

ORDER = batch(buy("SPY", pct=10))
NO_ID = "0" * 9 + "1" + "0" * 14


@pytest.fixture
def problem(gateway):
    """Sends a request that must fail as an RFC 9457 problem, and must store nothing."""

    def send(*request):
        before = gateway.get("/v1/decisions?limit=1"), gateway.get("/v1/quotes")
        status, body, headers = gateway.call(*request)
        assert headers["Content-Type"] == "application/problem+json", body
        assert body["status"] == status and body["title"] and body["detail"]
        assert (gateway.get("/v1/decisions?limit=1"), gateway.get("/v1/quotes")) == before
        return f"{status} {body['code']}: {body['detail']}"

    return send


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("dryrun=true", "did you mean dry_run?"),
        ("DRY_RUN=true", "did you mean dry_run?"),
        ("dry_run", "must be true or false"),
        ("dry_run=ture", "must be true or false"),
        ("dry_run=true&dry_run=false", "given twice"),
        ("atomic=true;dry_run=true", "join parameters with &"),
        ("model=m?dry_run=true", "join parameters with &"),
        ("model=m;dry_run=true", "join parameters with &"),
        ("prompt=p%26dry_run%3Dtrue", "join parameters with &"),
        ("model=a%0Ab", "one line"),
        ("model=" + "m" * 201, "200 characters"),
        ("=true", "unknown key"),
    ],
)
def test_a_mistyped_query_never_trades(problem, query, advice):
    answer = problem("POST", f"{DECISIONS}?{query}", ORDER)
    assert answer.startswith("400 invalid_request") and advice in answer


@pytest.mark.parametrize(
    "path",
    [
        "/healthz?x=1",
        "/v1/decisions?limit=0",
        "/v1/decisions?limit=501",
        "/v1/decisions?status=filled",
        "/v1/decisions?since=2026-01-01",
        "/v1/decisions?since=0001-01-01T00:00:00%2B10:00",
        "/v1/decisions?before=1",
        "/v1/accounts/paper/orders?status=admitted",
    ],
)
def test_every_route_checks_its_query(problem, path):
    assert problem("GET", path).startswith("400 invalid_request")


@pytest.mark.parametrize("key", ["", "k" * 256, "é"])
def test_an_unusable_idempotency_key(problem, key):
    assert problem("POST", DECISIONS, ORDER, {"Idempotency-Key": key}).startswith("400 invalid_request")


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("", "not valid JSON"),
        (b"\xff\xff", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "must be a table"),
        ('{"QQQ": "1", "SPY": "0"}', "SPY: must be above 0"),
        ('{"SPY": NaN}', "SPY: must be a plain number"),
        ('{"SPY": true}', "SPY: must be a plain number"),
        ('{"SPY": "1,250"}', "SPY: must be a plain number"),
        ('{"SPY": 1e999999999}', "SPY: must be below"),
        ('{"SPY": 1, "SPY": 2}', "given twice"),
        ('{"SPY": 1, "spy": 2}', "given twice"),
        ('{"BTC-USD": 1, "BTCUSD": 2}', "quoted twice"),
        ('{"S P Y": 1}', "must be a ticker"),
        ('{"SPY": {"bid": 2, "ask": 1}}', "the bid is above the ask"),
        ('{"SPY": {"bid": 1}}', "ask is missing"),
        ('{"SPY": {"bid": 1, "ask": 1, "time": "2999-01-01T00:00:00Z"}}', "in the future"),
        ('{"SPY": {"A\\ud800": {}}}', "unknown key"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_bad_quotes_are_refused_whole(problem, body, advice):
    answer = problem("PUT", "/v1/quotes", body)
    assert answer.startswith("400 invalid_request") and advice in answer


@pytest.mark.parametrize(
    ("method", "path", "code"),
    [
        ("GET", "/v2", "not_found"),
        ("GET", "/v1/decisions/%7B%0A%ff", "not_found"),
        ("GET", f"/v1/decisions/{NO_ID}", "not_found"),
        ("DELETE", f"/v1/orders/{NO_ID}-0", "not_found"),
        ("DELETE", "/v1/orders/x-%C2%B2", "not_found"),
        ("POST", f"/v1/questions/{NO_ID}-q0/answer", "not_found"),
        ("POST", "/v1/accounts/nobody/decisions", "unknown_account"),
        ("GET", "/v1/accounts/nobody/portfolio", "unknown_account"),
        ("GET", "/v1/accounts/nobody/orders", "unknown_account"),
        ("GET", "/v1/accounts/nobody/questions", "unknown_account"),
    ],
)
def test_not_found(problem, method, path, code):
    assert problem(method, path, {"option": "reject"}).startswith(f"404 {code}")


def test_a_wrong_method_names_the_right_ones(gateway, problem):
    assert problem("POST", "/v1/quotes").startswith("405 method_not_allowed")
    assert gateway.call("POST", "/v1/quotes").headers["Allow"] == "GET, HEAD, PUT"


@pytest.mark.parametrize("path", ["/v1/check", f"{DECISIONS}?dry_run=true"])
@pytest.mark.parametrize(
    ("pack", "headers"),
    [(bytes, {}), (lambda body: iter([body]), {}), (gzip.compress, {"Content-Encoding": "gzip"})],
    ids=["plain", "chunked", "gzip"],
)
def test_one_mebibyte_is_the_largest_body(gateway, problem, path, pack, headers):
    assert gateway.call("POST", path, pack(ORDER.ljust(MAX_BYTES)), headers).body["status"] == "admitted"
    assert problem("POST", path, pack(ORDER.ljust(MAX_BYTES + 1)), headers).startswith("413 too_large")


def _first_half_in_gzip():
    packer = zlib.compressobj(wbits=31)
    return packer.compress(ORDER) + packer.flush(zlib.Z_SYNC_FLUSH)


@pytest.mark.parametrize(
    ("body", "encoding"),
    [(ORDER, "gzip"), (_first_half_in_gzip(), "gzip"), (ORDER, "deflate"), (ORDER, "br"), (ORDER, "rot13")],
    ids=["not gzip", "cut off", "not deflate", "brotli", "unknown"],
)
def test_a_body_that_cannot_be_unpacked_whole_never_trades(problem, body, encoding):
    assert problem("POST", DECISIONS, body, {"Content-Encoding": encoding}).startswith("400 invalid_request")


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example"},
        {"Host": "other.example", "Origin": "http://other.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
    ids=str,
)
def test_a_page_from_elsewhere_cannot_submit(problem, headers):
    assert problem("POST", DECISIONS, ORDER, headers).startswith("403 foreign_origin")


def test_another_host_name_cannot_read_either(problem):
    assert problem("GET", "/v1/decisions", None, {"Host": "other.example"}).startswith("403 foreign_origin")


@pytest.mark.parametrize("host", ["localhost:8470", "127.0.0.1:8470", "[::1]:8470"])
def test_the_gateways_own_page_can_submit(gateway, host):
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert gateway.call("POST", "/v1/check", ORDER, headers).status == 200


def test_the_manual_names_every_problem():
    manual = (Path(__file__).parents[2] / "docs/http.md").read_text()
    assert [code for code in STATUSES if f"`{code}`" not in manual] == []
