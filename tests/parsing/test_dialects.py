import json

import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator

import ordergate
from gateway.cli.check import check as check_command
from gateway.config import ConfigError, parse_config
from gateway.core.views.schema import instructions
from gateway.parsing.contract import check
from tests.harness import Core
from tests.llm.scripted import calls
from tests.parsing.dialect_samples import CONFIG, NOFX, OWN, RESPONSES, SHORT, TRADE, VALUECELL

POLICY = parse_config(CONFIG).policy
CLOSE = {"symbol": "SPY", "action": "close_long"}
REDUCE = {"instrument": {"symbol": "SPY"}, "action": "close_long"}
MSFT = {"symbol": "MSFT", "amount": 8}


def checked(dialect, body):
    return check(body if isinstance(body, str | bytes) else json.dumps(body), POLICY.contract_rules(None, dialect))


def told(decision):
    """The refusal's code, or for each verdict its code or its terms."""
    terms = ("action", "ticker", "pct", "quantity", "notional")
    return decision.code or [
        it.code or " ".join(str(getattr(it, name) or "-") for name in terms) for it in decision.verdicts
    ]


@pytest.mark.parametrize(
    ("dialect", "action", "expected"),
    [
        ("nofx", CLOSE, "sell SPY 100 - -"),
        ("nofx", CLOSE | {"position_size_usd": 0, "leverage": 0, "stop_loss": 0}, "sell SPY 100 - -"),
        ("nofx", CLOSE | {"position_size_usd": 50}, "size_conflict"),
        ("nofx", CLOSE | {"position_size_usd": "half"}, "size_conflict"),
        ("nofx", CLOSE | {"Quantity": 2}, "size_conflict"),
        ("nofx", CLOSE | {"pct": 0}, "size_conflict"),
        ("nofx", CLOSE | {"close_percentage": 50}, "unknown_field"),
        ("nofx", CLOSE | {"action": "sell"}, "size_missing"),
        ("nofx", CLOSE | {"action": "WAIT", "position_size_usd": 0, "new_stop_loss": 0}, "hold SPY - - -"),
        ("nofx", NOFX | {"leverage": 5}, "not_representable"),
        ("nofx", NOFX | {"action": "open_short"}, "not_representable"),
        ("nofx", NOFX | {"action": "update_stop_loss"}, "not_representable"),
        ("nofx", NOFX | {"notional": 400}, "duplicate_key"),
        ("nofx", NOFX | {"Action": "close_long"}, "duplicate_key"),
        ("nofx", NOFX | {"position_size_usd": 0}, "size_invalid"),
        ("valuecell", REDUCE, "size_missing"),
        ("valuecell", REDUCE | {"target_qty": 0}, "size_invalid"),
        ("valuecell", REDUCE | {"target_qty": 2}, "sell SPY - 2 -"),
        ("valuecell", {"instrument": "SPY", "action": "noop", "target_qty": 0}, "hold SPY - - -"),
        ("valuecell", VALUECELL | {"instrument": {"symbol": "SPY", "exchange_id": "x"}}, "buy SPY - 3.5 -"),
        ("valuecell", VALUECELL | {"instrument": {"symbol": "SPY", "sector": "Index"}}, "unknown_field"),
        ("valuecell", VALUECELL | {"instrument": {"symbol": "SPY", "expiry": "March"}}, "not_representable"),
        ("valuecell", VALUECELL | {"symbol": "SPY"}, "duplicate_key"),
        ("trade-decisions", TRADE | {"ticker": "ETH"}, "duplicate_key"),
        ("trade-decisions", TRADE | {"stop_loss": 2900}, "buy ETH - - 300"),
        ("trade-decisions", TRADE | {"sl_price": "soon"}, "price_invalid"),
        ("ai-hedge-fund", {"ticker": "SPY", "action": "hold", "quantity": 0}, "hold SPY - - -"),
        ("ai-hedge-fund", {"ticker": "SPY", "action": "sell", "quantity": 0}, "size_invalid"),
        ("ai-hedge-fund", {"ticker": "SPY", "action": "cover", "quantity": 3}, "not_representable"),
        ("desk", {"contract": {"code": "SPY"}, "verb": "flatten"}, "sell SPY 100 - -"),
        ("desk", OWN | {"verb": "fade"}, "not_representable"),
    ],
)
def test_an_action_is_mapped_and_then_judged(dialect, action, expected):
    assert told(checked(dialect, [action])) == [expected]


def test_the_note_says_what_was_mapped():
    (note,) = checked("nofx", [CLOSE]).verdicts[0].notes
    assert note.message == 'by the dialect nofx, read "symbol" as ticker, "close_long" as sell with pct 100'


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            calls(("buy", MSFT), ("get_price", MSFT), ("sell_crypto", {"symbol": "ETH", "amount": 1})).body,
            ["buy MSFT - 8 -", "sell ETH - 1 -"],
        ),
        (calls(("buy", MSFT), ("buy", MSFT)).body, ["buy MSFT - 8 -", "duplicate_action"]),
        (calls(("buy", MSFT | {"action": "sell"})).body, ["duplicate_key"]),
        (calls(("sell", {"symbol": "MSFT"})).body, ["size_missing"]),
        (calls(("buy", '{"symbol": "MSFT", "amount": 8')).body, "response_truncated"),
        (calls(("buy", [MSFT])).body, "response_malformed"),
        (calls(("get_price", MSFT)).body, "no_decision"),
        (MSFT, "no_decision"),
        ({"tool": "buy", **MSFT}, ["buy MSFT - 8 -"]),
        (f"<function=sell>{json.dumps(MSFT)}</function>", ["sell MSFT - 8 -"]),
        (
            f'Action: buy\nAction Input: {json.dumps(MSFT)}\nObservation: {{"symbol": "SPY", "amount": 9}}',
            ["buy MSFT - 8 -"],
        ),
    ],
)
def test_a_tools_name_is_the_action(body, expected):
    assert told(checked("ai-trader", body)) == expected


@pytest.mark.parametrize("chosen", [None, *RESPONSES])
def test_another_dialect_is_named_and_never_an_order(chosen):
    for name in RESPONSES.keys() - {chosen, "ai-hedge-fund"}:  # Its buys need no dialect.
        decision = checked(chosen, RESPONSES[name])
        assert decision.status in ("refused", "rejected")
        assert f'dialect = "{name}"' in (decision.reason or decision.verdicts[0].reason)


def test_a_call_to_an_unlisted_tool_names_the_dialect_that_has_it():
    reason = checked(None, {"name": "buy_crypto", "arguments": {"symbol": "BTC-USD", "amount": 1}}).reason
    assert "'buy_crypto', which is not listed under order_tools; it looks like the dialect ai-trader" in reason


@pytest.mark.parametrize(
    ("padding", "is_hinted"),
    [("", True), ('{"a": 1} and ' * 1000, False), ("words " * 50_000, False)],
    ids=["none", "many pieces", "long"],
)
def test_a_costly_response_is_not_read_again_for_a_hint(padding, is_hinted):
    decision = check(padding + json.dumps({"name": "buy_crypto", "arguments": {"symbol": "BTC-USD", "amount": 1}}))
    assert decision.code == "no_decision"
    assert ("it looks like the dialect" in decision.reason) == is_hinted


@pytest.mark.parametrize(
    "body",
    [
        [{"symbol": "SPY", "action": "buy", "amount": 5}],
        [{"symbol": "SPY", "action": "short", "quantity": 5}],
        {"items": [{"name": "milk"}]},
        "No decisions today, and nothing to buy.",
    ],
)
def test_no_dialect_is_named_without_its_marks(body):
    decision = checked(None, body)
    assert "dialect" not in (decision.reason or decision.verdicts[0].reason)


@pytest.mark.parametrize("name", RESPONSES)
def test_no_part_of_a_response_makes_another_order(name):
    body = RESPONSES[name]
    whole = told(checked(name, body))
    for end in range(len(body)):
        decision = checked(name, body[:end])
        assert decision.status == "refused" or told(decision) == whole


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('[accounts.a]\ndialect = "nope"', "accounts.a.dialect: there is no dialect .*valuecell"),
        ("[dialects.nofx]", "a shipped dialect has that name"),
        ('[dialects.a]\nfields = { amount = "size" }', "fields.amount: must be one of"),
        ('[dialects.a]\nfields = { "a..b" = "ticker" }', "must be a field's name"),
        ('[dialects.a]\ncommentary = ["leverage"]', "can change a trade"),
        ('[dialects.a]\nwords = { short = "sell" }', "is a short"),
        ('[dialects.a]\nwords = { go = "buy" }\ntools = { GO = "sell" }', "means both"),
    ],
)
def test_a_faulty_dialect_stops_start_up(text, fault):
    with pytest.raises(ConfigError, match=fault):
        parse_config(text)


def example(node, schema):
    if "$ref" in node:
        return schema["$defs"][node["$ref"].rpartition("/")[2]]["enum"][0]
    if "properties" in node:
        return {key: example(child, schema) for key, child in node["properties"].items()}
    return 1


@pytest.mark.parametrize("name", RESPONSES)
def test_each_form_of_an_accounts_schema_passes_in_its_dialect(name):
    core = Core(CONFIG.replace('dialect = "nofx"', f'dialect = "{name}"'))
    made = instructions(core.ledger, "nofx", core.now)
    _, key = made.schema["properties"]
    assert made.dialect == name
    assert f'"{key}": [...]' in made.prompt
    for form in made.schema["properties"][key]["items"]["anyOf"]:
        decision = {"reasoning": "", key: [example(form, made.schema)]}
        Draft202012Validator(made.schema).validate(decision)
        assert [it.status for it in checked(name, decision).verdicts] == ["admitted"]


@pytest.mark.parametrize(("options", "status"), [(["--dialect", "nofx"], 0), ([], 1), (["--dialect", "nope"], 2)])
def test_the_command_takes_a_dialect(options, status):
    result = CliRunner().invoke(check_command, ["-", "--json", *options], input=RESPONSES["nofx"])
    assert (result.exit_code, "nofx" in result.output) == (status, True)


def test_the_python_check_takes_a_dialect():
    verdicts = ordergate.check(SHORT, dialect="ai-hedge-fund").verdicts
    assert [verdict.code for verdict in verdicts] == [None, "not_representable"]
    with pytest.raises(ValueError, match="nofx"):
        ordergate.check(SHORT, dialect="nofix")
