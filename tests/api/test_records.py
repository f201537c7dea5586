"""Stored decisions: lists, provenance and commentary."""

import json

import pytest

from tests.harness import batch, buy, sell

TEXT = '{"actions": [{"reason": "café 🚀", "Symbol": "$spy", "action": "BUY", "pct": "15%"}]}'


def record_of(gateway, path, body):
    status, decision, _ = gateway.call("POST", path, body)
    assert status in (200, 422), decision
    return gateway.get(f"/v1/decisions/{decision['id']}")


def provenance(record):
    """For each field of the first verdict: the text that stated it, or else where it came from."""
    return {
        field["name"]: record["raw"][slice(*field["span"])] if field["provenance"] == "stated" else field["provenance"]
        for field in record["verdicts"][0]["fields"]
    }


def test_filters_and_paging(gateway, account, decisions):
    admitted = gateway.submit(buy("SPY", pct=1), account=account, query="?model=a&prompt=v1")["id"]
    partial = gateway.submit(buy("SPY", pct=1), sell("GLD"), sell("TLT"), account=account, query="?model=b")["id"]
    refused = gateway.call("POST", f"{decisions}?model=a", "").body["id"]
    second = gateway.get(f"/v1/decisions/{partial}")["time"]
    expected = {
        "": ([refused, partial, admitted], None),
        "status=refused": ([refused], None),
        "code=size_missing": ([partial], None),
        "code=empty_response&model=a": ([refused], None),
        "model=a": ([refused, admitted], None),
        "prompt=v1": ([admitted], None),
        "bot=nobody": ([], None),
        f"since={second}": ([refused, partial], None),
        f"until={second}": ([admitted], None),
        "limit=2": ([refused, partial], partial),
        f"limit=1&before={partial}": ([admitted], None),
    }
    for query, want in expected.items():
        page = gateway.get(f"/v1/decisions?account={account}&{query}")
        assert ([it["id"] for it in page["decisions"]], page["next"]) == want, query


@pytest.mark.parametrize(
    "body",
    [TEXT, f"<think>é, or {{sell}}?</think>\r\nHere:\r\n```json\r\n{TEXT}\r\n```", TEXT.encode("utf-16")],
    ids=["bare", "prose", "utf-16"],
)
def test_each_field_says_where_it_came_from(gateway, decisions, body):
    record = record_of(gateway, decisions, body)
    assert provenance(record) == {
        "ticker": '"$spy"',
        "action": '"BUY"',
        "pct": '"15%"',
        "quantity": "derived",
        "price": "derived",
        "order_type": "defaulted",
        "time_in_force": "defaulted",
    }
    assert record["verdicts"][0]["commentary"] == {"reason": "café 🚀"}


def test_spans_point_through_an_envelope(gateway, decisions):
    envelope = {"choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": TEXT}}]}
    stated = provenance(record_of(gateway, decisions, envelope))
    assert (stated["ticker"], stated["pct"]) == (r"\"$spy\"", r"\"15%\"")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"limit_price": 400}, {"quantity": "2", "limit_price": "400", "order_type": "derived"}),
        ({"order_type": "market", "time_in_force": "day"}, {"order_type": '"market"', "time_in_force": '"day"'}),
        ({"order_type": None, "time_in_force": None}, {"order_type": "defaulted", "time_in_force": "defaulted"}),
        ({"order_type": ""}, {"order_type": "defaulted"}),
        ({"quantity": 2.00005}, {"quantity": "derived"}),
    ],
    ids=str,
)
def test_only_what_the_model_said_is_stated(gateway, decisions, fields, expected):
    record = record_of(gateway, decisions, batch(buy("SPY", quantity=2) | fields))
    assert provenance(record).items() >= expected.items()


def test_an_answer_points_back_to_the_response_that_it_settles(gateway, account):
    asking = gateway.submit(sell("GLD", pct=1), buy("SAN", quantity=7), account=account, query="?model=m")
    question = asking["verdicts"][1]["question"]["id"]
    record = record_of(gateway, f"/v1/questions/{question}/answer", {"option": "SAN.MC"})
    assert record["answer"] == {"question_id": question, "option": "SAN.MC", "decision_id": asking["id"]}
    assert provenance(record).items() >= {"ticker": "derived", "action": '"buy"', "quantity": "7"}.items()
    assert record["model"] == "m"
    assert [it["id"] for it in gateway.get(f"/v1/decisions/{asking['id']}")["answers"]] == [record["id"]]


@pytest.mark.parametrize(
    "value",
    [
        "1e999999999",
        "-1e-999999999",
        "1e99999999999999999999999",
        "9" * 5000,
        "NaN",
        '"\\ud800"',
        '{"\\udc00": ["\\ud800"]}',
        '"\\u0000"',
        '{"a": 1, "a": "\\ud800"}',
        "[" * 55 + "]" * 55,
    ],
    ids=lambda value: value[:30],
)
def test_odd_commentary_is_stored_and_shown(gateway, decisions, value):
    text = f'{{"actions": [{{"ticker": "SPY", "action": "buy", "pct": 1, "reason": {value}}}], "reasoning": {value}}}'
    record = record_of(gateway, decisions, text)
    assert (record["status"], record["raw"]) == ("admitted", text)
    assert record["commentary"]["reasoning"] == record["verdicts"][0]["commentary"]["reason"]
    assert provenance(record)["pct"] == "1"
    assert len(json.dumps(record)) < 30_000


def test_odd_text_anywhere_is_recorded(gateway, decisions):
    bodies = [
        b"\xff\xfe\x00\xd8",
        b"\x80\x00\xed\xa0\x80",
        batch(buy("\ud800", pct=1), buy("SPY", pct="\udc00"), buy("QQQ", pct=1, **{"\ud800": 1}), "\ud800"),
        batch(buy("SPY", pct=1, **{"\ud800": None})),
        b'{"actions": [], "\\ud800": 1, "note": 1, "note": 2}',
        b'{"actions": [{"ticker": "SPY", "action": "buy", "pct": 1e999999999}]}',
    ]
    for body in bodies:
        assert record_of(gateway, decisions, body)["raw"]
