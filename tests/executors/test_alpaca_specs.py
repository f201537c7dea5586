"""The requests and the stand-in's replies, held to Alpaca's OpenAPI files, which are not part of this project."""

import json
import os
import re
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from msgspec.structs import replace
from openapi_schema_validator import OAS30Validator, oas30_format_checker

from executors.alpaca.orders import STATUSES
from tests.executors.standin import order

FOLDER = Path(os.environ.get("ORDERGATE_ALPACA_SPECS", ""))
FILES = [FOLDER / f"alpaca-{api}-api.json" for api in ("trading", "market-data")]
pytestmark = pytest.mark.skipif(
    not all(file.exists() for file in FILES),
    reason="set ORDERGATE_ALPACA_SPECS to a folder with Alpaca's OpenAPI files",
)


@pytest.fixture(scope="module")
def specs():
    return [json.loads(file.read_bytes()) for file in FILES]


def operation_of(call, specs):
    for spec in specs:
        for template in sorted(spec["paths"], key=lambda path: path.count("{")):
            if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), call.path):
                return spec, spec["paths"][template][call.method.lower()]
    raise AssertionError(f"Alpaca has no {call.path}")


def validate(value, schema, spec):
    OAS30Validator(schema | {"components": spec["components"]}, format_checker=oas30_format_checker).validate(value)


def check(call, spec, operation):
    shared = spec["components"].get("parameters", {})
    listed = [shared[it["$ref"].split("/")[-1]] if "$ref" in it else it for it in operation.get("parameters", [])]
    parameters = {it["name"]: it for it in listed if it["in"] == "query"}
    assert {name for name, it in parameters.items() if it.get("required")} <= call.query.keys() <= parameters.keys()
    for name, value in call.query.items():
        schema = parameters[name]["schema"]
        parse = {"integer": int, "boolean": json.loads, "array": lambda text: text.split(",")}.get(
            schema.get("type"), str
        )
        validate(parse(value), schema, spec)
    if call.body:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        validate(json.loads(call.body), schema | {"additionalProperties": False}, spec)
    response = operation["responses"][str(call.status)]
    if call.status == 200:
        validate(call.reply, response["content"]["application/json"]["schema"], spec)


def test_every_kind_of_call_fits_the_specification(alpaca, connected, specs):
    broker, resting = connected(alpaca.account()), order(limit="100")
    alpaca.positions["BRK.B"] = Decimal(-1)
    for sent in resting, resting, order("sell"), order(quantity="100"), order(ticker="SPY", in_force="day"):
        broker.submit(sent)
    alpaca.positions["SPY"] = Decimal(2)
    stop = replace(order("sell", "1", ticker="SPY"), stop_price=Decimal(480))
    oco = replace(stop, id="oco-0", target_price=Decimal(550))
    for sent in stop, oco, replace(order("sell", limit="39000"), stop_price=Decimal(40000)):
        assert broker.submit(sent).status == "open"
    broker.lookup(oco)
    broker.inspect()
    alpaca.trade("SPY", 470)
    del alpaca.positions["SPY"]
    broker.holdings()
    broker.cancel(resting)
    broker.lookup(resting)
    broker.lookup_many([resting])
    broker.history(datetime.now(UTC))
    broker.rules(["SPY", "BTC-USD", "NOPE"])
    broker.rules(["BTC-USD", *(f"T{number}" for number in range(40))])
    broker.quotes(["SPY", "BTC-USD"])
    alpaca.bars_a_page, since = 1, datetime.fromtimestamp(1736175600, UTC)
    for ticker, symbol in ("SPY", "SPY"), ("BTC-USD", "BTC/USD"):
        alpaca.bars[symbol, 300] = [(1736175600 + it, 10, 12, 9, 11, 100) for it in (0, 300)]
        assert len(broker.bars(ticker, "5m", since, datetime.now(UTC))) == 2
    broker = connected(alpaca.account(settings='kind = "margin"'))
    broker.rules(["SPY", "BTC-USD"])
    for side, short in ("buy", False), ("sell", False), ("sell", True), ("buy", True):
        broker.submit(replace(order(side, "1", ticker="SPY", in_force="day"), short=short))
    assert [call.status for call in alpaca.posts[-4:]] == [200] * 4
    for _ in range(101):
        alpaca.post_interest("-1.5")
    broker.payments(datetime(2026, 1, 1, tzinfo=UTC))
    alpaca.actions_a_page = 1
    alpaca.announce("forward_splits", symbol="SPY", new_rate=3, old_rate=2)
    alpaca.announce("reverse_splits", symbol="SPY", new_rate=1, old_rate=2)
    alpaca.announce("cash_dividends", symbol="SPY", rate=0.5)
    alpaca.announce("stock_dividends", symbol="SPY", rate=0.05)
    alpaca.announce("cash_mergers", acquiree_symbol="SPY", rate=5)
    alpaca.announce("name_changes", old_symbol="SPY", new_symbol="NEW")
    alpaca.announce("spin_offs", source_symbol="SPY", new_symbol="NEW", source_rate=1, new_rate=1)
    assert len(broker.announced_actions(["SPY"], since, datetime.now(UTC))) == 7
    alpaca.exchange("SPLIT", {"SPY": 1})
    broker.account_actions(since)
    connected(alpaca.account(table='feed = "iex"')).quotes(["SPY"])
    operations = set()
    for call in alpaca.calls:
        spec, operation = operation_of(call, specs)
        check(call, spec, operation)
        operations.add(operation["operationId"])
    assert len(operations) == 16


def test_every_status_has_a_meaning(specs):
    assert set(specs[0]["components"]["schemas"]["OrderStatus"]["enum"]) <= STATUSES.keys()
