"""A call that is written out as text is judged as the same call from a provider is."""

import json

import pytest

from contracts.actions import ContractRules
from fuzz import oracles
from gateway.parsing.contract import check
from tests.parsing.samples import BUY, DRAFT, PLAN, RULES, SELL, buy, call, chat, outcome, sell


def _text(value):
    return value if isinstance(value, str) else json.dumps(value)


def _tagged(opens, parameter, closes):
    def write(name, given):
        return opens % {"name": name} + "".join(parameter % (key, _text(it)) for key, it in given.items()) + closes

    return write


def _gemma(value, quote):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_gemma(it, quote)}" for key, it in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_gemma(it, quote) for it in value) + "]"
    return f"{quote}{value}{quote}" if isinstance(value, str) else json.dumps(value)


def _python(name, given):
    return f"{name}({', '.join(f'{key}={it!r}' for key, it in given.items())})"


def _with_json(form):
    return lambda name, given: form % (name, json.dumps(given))


SYNTAXES = {
    "qwen": _tagged(
        "<tool_call>\n<function=%(name)s>\n", "<parameter=%s>\n%s\n</parameter>\n", "</function>\n</tool_call>"
    ),
    "qwen, unclosed parameters": _tagged("<function=%(name)s>\n", "<parameter=%s>\n%s\n", "</function>"),
    "seed": _tagged(
        "<seed:tool_call><function=%(name)s>", "<parameter=%s>%s</parameter>", "</function></seed:tool_call>"
    ),
    "dsml": _tagged(
        '<｜DSML｜function_calls>\n<｜DSML｜invoke name="%(name)s">\n',
        '<｜DSML｜parameter name="%s" string="false">%s</｜DSML｜parameter>\n',
        "</｜DSML｜invoke>\n</｜DSML｜function_calls>",
    ),
    "glm": _tagged("<tool_call>%(name)s\n", "<arg_key>%s</arg_key>\n<arg_value>%s</arg_value>\n", "</tool_call>"),
    "invoke": _tagged(
        '<function_calls>\n<invoke name="%(name)s">\n',
        '<parameter name="%s">%s</parameter>\n',
        "</invoke>\n</function_calls>",
    ),
    "minimax": _tagged(
        "<minimax:tool_call><invoke name='%(name)s'>",
        "<parameter name='%s'>%s</parameter>",
        "</invoke></minimax:tool_call>",
    ),
    "elements": lambda name, given: (
        f"<invoke><tool_name>{name}</tool_name><parameters>"
        + "".join(f"<{key}>{_text(it)}</{key}>" for key, it in given.items())
        + "</parameters></invoke>"
    ),
    "tool as a tag": lambda name, given: (
        f"<{name}>\n" + "".join(f"<{key}>{_text(it)}</{key}>\n" for key, it in given.items()) + f"</{name}>"
    ),
    "gemma": lambda name, given: f"<|tool_call>call:{name}" + _gemma(given, '<|"|>') + "<tool_call|>",
    "functiongemma": lambda name, given: (
        f"<start_function_call>call:{name}{_gemma(given, '<escape>')}<end_function_call>"
    ),
    "hermes": _with_json('<tool_call>\n{"name": "%s", "arguments": %s}\n</tool_call>'),
    "llama": _with_json("<function=%s>%s</function>"),
    "mistral": _with_json("[TOOL_CALLS]%s[CALL_ID]a1b2c3[ARGS]%s"),
    "deepseek": _with_json("<｜tool▁call▁begin｜>function<｜tool▁sep｜>%s\n```json\n%s\n```<｜tool▁call▁end｜>"),
    "deepseek 3.1": _with_json("<｜tool▁call▁begin｜>%s<｜tool▁sep｜>%s<｜tool▁call▁end｜>"),
    "kimi": _with_json("<|tool_call_begin|>functions.%s:0<|tool_call_argument_begin|>%s<|tool_call_end|>"),
    "gpt-oss": _with_json("<|channel|>commentary to=functions.%s <|constrain|>json<|message|>%s<|call|>"),
    "qwen-agent": _with_json("✿FUNCTION✿: %s\n✿ARGS✿: %s"),
    "functionary": _with_json(">>>%s\n%s"),
    "react": _with_json("Action: %s\nAction Input: %s"),
    "python": _python,
    "python list": lambda name, given: f"[{_python(name, given)}]",
    "gemini": lambda name, given: f"```tool_code\nprint(default_api.{_python(name, given)})\n```",
}
ORDERS = "submit_actions"
TURNS = [
    ([(ORDERS, {"actions": [BUY]})], [BUY]),
    ([(ORDERS, {"actions": []})], []),
    ([(ORDERS, {"orders": [BUY]})], [BUY]),
    ([(ORDERS, {"actions": [BUY], "dry_run": False, "condition": ""})], [BUY]),
    ([(ORDERS, {"why": "Not {this} (or [that]), wait.", "actions": [BUY]})], [BUY]),
    ([(ORDERS, BUY), (ORDERS, SELL)], [BUY, SELL]),
    ([("run_backtest", {"actions": [SELL]}), (ORDERS, {"actions": [BUY]})], [BUY]),
    ([(ORDERS, {"actions": [BUY]}), ("get_price", {"ticker": "GLD"})], [BUY]),
    ([(ORDERS, {"actions": [BUY], "dry_run": True})], "not_representable"),
    ([(ORDERS, {"dry_run": "yes", "actions": [BUY]})], "not_representable"),
    ([(ORDERS, {"orders": [BUY], "execute": False})], "not_representable"),
    ([(ORDERS, {"actions": [BUY], "condition": "CPI prints under 3%"})], "not_representable"),
    ([(ORDERS, {"actions": [BUY], "execute_at": "15:30"})], "not_representable"),
    ([(ORDERS, {"actions": [BUY], "leverage": 3})], "not_representable"),
    ([(ORDERS, {"actions": [BUY], "options": {"mode": "paper"}})], "not_representable"),
    ([(ORDERS, {"actions": [BUY], "risk_check": {"approved": False}})], "not_representable"),
    ([(ORDERS, {"actions": [BUY], "pct": 5})], "response_ambiguous"),
    ([(ORDERS, {"actions": [BUY]}), (ORDERS, {"actions": [SELL]})], "response_ambiguous"),
    ([(ORDERS, {"example": [BUY]})], "no_decision"),
    ([("run_backtest", {"period": "1y", "actions": [SELL]})], "no_decision"),
    ([("simulate_portfolio", {"actions": [SELL]})], "no_decision"),
]


@pytest.mark.parametrize(("calls", "expected"), TURNS)
def test_every_syntax_is_judged_as_a_providers_call(calls, expected):
    assert outcome(chat(tool_calls=[call(name, json.dumps(given)) for name, given in calls])) == expected
    for syntax, write in SYNTAXES.items():
        text = "\n".join(write(*it) for it in calls)
        assert outcome(text) == expected, syntax
        assert outcome(chat(f"<think>{DRAFT}</think>Rebalancing.\n{text}")) == expected, syntax
        assert outcome(text, ContractRules(reads_prose=False)) == expected, syntax


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize("given", [{"actions": [BUY | {"reason": "Low."}]}, BUY])
def test_every_value_of_a_written_call_is_located(syntax, given):
    text = SYNTAXES[syntax](ORDERS, given)
    assert check(text).status == "admitted"
    oracles.examine(text.encode(), RULES)


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_second_call_that_is_cut_anywhere_refuses_the_first(syntax):
    first, second = (SYNTAXES[syntax](ORDERS, it) for it in (BUY, SELL))
    for end in range(1, len(second)):
        result = outcome(f"{first}\n{second[:end]}")
        assert result in ("response_truncated", "response_malformed", [BUY, SELL]), second[:end]


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_cut_never_drops_a_qualifier_that_was_begun_or_could_follow(syntax):
    text = SYNTAXES[syntax](ORDERS, {"actions": [BUY], "dry_run": True})
    for end in range(len(text)):
        assert isinstance(outcome(text[:end]), str), text[:end]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"submit_actions([{buy}], dry_run=False)", [BUY]),
        (f"submit_actions({buy}, {sell})", [BUY, SELL]),
        (f"submit_actions(actions={json.dumps(f'[{buy}]')})", [BUY]),
        (f"<function=submit_actions>{PLAN}\nThat should do.", [BUY]),
        (f"<think>I could use <function=submit_actions><parameter=actions></think>{PLAN}", [BUY]),
        (f"I could use <function=submit_actions> here.</think>{PLAN}", [BUY]),
        (f'RSI(period=14), range(bounds=[0, 100)) and AAPL("Apple") say: {PLAN}', [BUY]),
        (f"submit_actions([{buy}], dry_run=True)", "not_representable"),
        (f"submit_actions({PLAN}, condition=price('SPY') < 480)", "not_representable"),
        (f"<function=submit_actions>{PLAN}<parameter=dry_run>true</parameter></function>", "not_representable"),
        (f"<actions>[{buy}]</actions><condition>SPY under 480</condition>", "not_representable"),
        (f"submit_actions([{buy}], True)", "no_decision"),
        (f"submit_actions(actions=[{buy}] if dips else [])", "response_malformed"),
        (f"<function=backtest>Try {PLAN} and then {DRAFT}</function>", "no_decision"),
        (f"backtest(period=days(30), actions=[{sell}])", "no_decision"),
        ('I used submit_actions(ticker="SPY", action="buy", pct=10) for that.', "no_decision"),
        (f"submit_actions(actions=[{buy}], actions=[{sell}])", "response_ambiguous"),
        (f"submit_actions({PLAN})\n<function=get_price><parameter=ticker>SP", "response_truncated"),
    ],
)
def test_edges_of_written_calls(text, expected):
    assert outcome(text) == expected
