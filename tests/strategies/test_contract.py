"""A strategy goes through the reader of actions, and gets the same dispositions."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from contracts.actions import ContractRules
from contracts.amounts import to_json
from gateway.config import parse_config
from gateway.core.strategies import examine_strategy
from gateway.strategies.contract import check_strategy
from gateway.strategies.series import INDICATORS, series_of
from gateway.strategies.terms import read_leverage
from gateway.strategies.wording import in_words
from tests.parsing.samples import chat
from tests.strategies.rules import RSI_55, RULES, config, rule, verdict, when

TEXT = json.dumps(RSI_55)
VWAP = when("close", ">", "vwap")


def checked(body):
    return check_strategy(body, ContractRules())


def test_the_plain_form_needs_no_note_and_is_read_back():
    it = verdict()
    assert (it.status, it.findings) == ("admitted", ())
    assert it.text.splitlines()[1:] == [
        "Enter when rsi(14) crosses above 55 and close is above ema(20).",
        "Exit when rsi(14) is below 45.",
        "Size: what loses 1% of equity at the stop.",
        "Stop: 1.2% from the entry.",
        "At most 3 entries a day.",
    ]


def call(name):
    calls = [{"id": "1", "type": "function", "function": {"name": name, "arguments": TEXT}}]
    return json.dumps({"choices": [{"finish_reason": "tool_calls", "message": {"tool_calls": calls}}]})


@pytest.mark.parametrize(
    "body",
    [
        f"Here it is:\n```json\n{TEXT}\n```\nLet me know what to change.",
        f'<think>{{"entry": "a draft"}}</think>{TEXT}',
        json.dumps({"strategy": RSI_55, "reasoning": "momentum"}),
        json.dumps([RSI_55]),
        TEXT.replace('"', "'")[:-1] + ",}",
        TEXT.encode("utf-16"),
        json.dumps(chat(TEXT)),
        call("submit_strategy"),
    ],
)
def test_every_wrapping_gives_the_same_strategy(body):
    assert checked(body).strategy == rule(RSI_55)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (TEXT[:-9], "response_truncated"),
        (json.dumps(chat(TEXT, "length")), "response_truncated"),
        (json.dumps([RSI_55, RSI_55 | {"name": "b"}]), "response_ambiguous"),
        (f"{TEXT}\nOr:\n{json.dumps(RSI_55 | {'stop_loss': '9%'})}", "response_ambiguous"),
        ('{"actions": [{"ticker": "SPY", "action": "buy", "pct": 5}]}', "no_decision"),
        (call("get_weather"), "no_decision"),
        ("", "empty_response"),
    ],
)
def test_what_cannot_be_read_is_refused_whole(body, code):
    assert (checked(body).status, checked(body).code) == ("refused", code)


@pytest.mark.parametrize(
    ("changes", "key", "value"),
    [
        ({"stop_loss": "1.2 percent"}, "stop_loss", "1.2%"),
        ({"stop_loss": None, "stop_loss_pct": 1.2}, "stop_loss", "1.2%"),
        ({"stop_loss": {"type": "percent", "value": 1.2}}, "stop_loss", "1.2%"),
        ({"stop_loss": "2 ATR"}, "stop_loss", "2*atr(14)"),
        ({"take_profit": "2R"}, "take_profit", "2.4%"),
        ({"stop_loss": "1.5*atr(10)", "take_profit": "2R"}, "take_profit", "3*atr(10)"),
        ({"timeframe": "5 minutes"}, "timeframe", "5m"),
        ({"timeframe": "60m"}, "timeframe", "1h"),
        ({"direction": "Long only"}, "direction", "long"),
        ({"ticker": "$reliance"}, "ticker", "RELIANCE"),
        ({"name": "My RSI (v2)"}, "name", "my-rsi-v2"),
        ({"name": None}, "name", "reliance-5m"),
    ],
)
def test_a_term_with_one_reading_is_repaired_with_a_note(changes, key, value):
    it = verdict(**changes)
    assert (getattr(it.strategy, key), {each.disposition for each in it.findings}) == (value, {"repair"})


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (when("RSI", "above", "55%"), "rsi(14) is above 55"),
        (when("price", "crosses below", "20 EMA"), "close crosses below ema(20)"),
        (when("ema_9", "≥", "SMA(close, 21)"), "ema(9) is at or above sma(21)"),
        (when("volume", ">", "sma(volume, 20) * 1.5"), "volume is above 1.5*volume_sma(20)"),
        (when("volume", ">", {"series": "avg_volume(20)", "times": 2}), "volume is above 2*volume_sma(20)"),
        (when("macd", ">", "macd(12,26,9).signal"), "macd(12,26,9) is above macd_signal(12,26,9)"),
        (when("macd_hist", ">", -0.5), "macd_hist(12,26,9) is above -0.5"),
        (when("close", "<", "bb_lower(30)"), "close is below bb_lower(30,2)"),
        (when("rsi(14)", "between", [40, 60]), "rsi(14) is between 40 and 60"),
        (when("close", "within_pct", "ema(20)", pct=0.5), "close is within 0.5% of ema(20)"),
        ("close > highest(close, 20)", "close is above highest_close(20)"),
        (
            {"and": [VWAP, {"or": [when("close", ">", 1), when("low", "<", 2)]}]},
            "close is above vwap and (close is above 1 or low is below 2)",
        ),
    ],
)
def test_conditions_as_they_are_written(written, words):
    assert in_words(rule(entry=written).entry) == words


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"size": None}, "size_missing"),
        ({"size": {}}, "size_missing"),
        ({"size": 10}, "unit_ambiguous"),
        ({"size": {"pct": 0}}, "size_invalid"),
        ({"size": {"risk_pct": 101}}, "size_invalid"),
        ({"size": {"quantity": True}}, "size_invalid"),
        ({"size": {"pct": 5, "quantity": 1}}, "size_conflict"),
        ({"quantity": 5}, "size_conflict"),
        ({"risk_pct": 2}, "duplicate_key"),
        ({"stop_loss": None}, "strategy_incomplete"),
        ({"stop_loss": None, "exit": None, "size": {"pct": 5}}, "strategy_incomplete"),
        ({"direction": None}, "strategy_incomplete"),
        ({"timeframe": None}, "strategy_incomplete"),
        ({"stop_loss": 1.2}, "unit_ambiguous"),
        ({"stop_loss": None, "stop_loss_pct": 0.012}, "unit_ambiguous"),
        ({"stop_loss": {"type": "percent", "value": 0.02}}, "unit_ambiguous"),
        ({"window": "9:30-3:00"}, "unit_ambiguous"),
        ({"entry": when("macd(5,35,5)", "crosses_above", "macd_signal")}, "condition_invalid"),
        ({"stop_loss": "100%"}, "strategy_invalid"),
        ({"stop_loss": "tight"}, "strategy_invalid"),
        ({"stop_loss_pct": 2}, "duplicate_key"),
        ({"timeframe": "1M"}, "strategy_invalid"),
        ({"direction": "both"}, "strategy_invalid"),
        ({"max_trades_per_day": 0}, "strategy_invalid"),
        ({"window": {"start": "9"}}, "strategy_invalid"),
        ({"window": {"start": "9:00", "end": "10:00", "timezone": "Mars"}}, "strategy_invalid"),
        ({"pyramiding": 3}, "unknown_field"),
        ({"entry": when("close", ">", 1, timeframe="1h")}, "unknown_field"),
        ({"entry": when("stoch(14)", ">", 80)}, "unknown_indicator"),
        ({"entry": when("__import__('os').system('x')", ">", 1)}, "unknown_indicator"),
        ({"entry": when("close", ">", "ema(20) + 5")}, "unknown_indicator"),
        ({"entry": when("rsi(14)", ">", 0.55)}, "unit_ambiguous"),
        ({"entry": when("rsi(14)", ">", 550)}, "condition_invalid"),
        ({"entry": when("rsi(14)", ">", "close")}, "condition_invalid"),
        ({"entry": when("rsi(0)", ">", 5)}, "condition_invalid"),
        ({"entry": when("close", "crosses", "ema(5)")}, "condition_invalid"),
        ({"entry": when("rsi(14)", "between", [60, 40])}, "condition_invalid"),
        ({"entry": when(1, ">", 0)}, "condition_invalid"),
        ({"entry": {"all": []}}, "condition_invalid"),
        ({"entry": {"all": [VWAP, None]}}, "condition_invalid"),
        ({"entry": {"all": [when("close", ">", it) for it in range(1, 22)]}}, "condition_invalid"),
        ({"timeframe": "1d", "entry": {"all": [VWAP, when("close", ">", 1)]}}, "not_representable"),
        (
            {"timeframe": "1d", "entry": {"any": [VWAP | {"optional": True}, when("close", ">", 1)]}},
            "not_representable",
        ),
        ({"timeframe": "1d", "entry": {"all": [VWAP | {"optional": True}]}}, "condition_invalid"),
    ],
)
def test_a_fault_is_rejected_by_name(changes, code):
    it = verdict(**changes)
    assert (it.status, it.code, it.strategy) == ("rejected", code, None)


@pytest.mark.parametrize(
    "written",
    [
        {"left": "rsi(14)", "op": ">"},
        when("rsi(14)", ">", None),
        when("rsi(14)", "between", [40]),
        when("close", "within_pct", "ema(20)"),
        when("close", ">", "ema"),
        "rsi(14) >",
        [VWAP, when("close", ">", 1)],
    ],
)
def test_what_only_a_person_knows_is_a_question(written):
    it = verdict(exit=written)
    assert (it.status, it.findings[0].disposition, it.strategy, it.feedback) == ("pending", "ask", None, None)


@pytest.mark.parametrize(
    "changes",
    [
        {"filters": [VWAP]},
        {"entry": {"all": [*RSI_55["entry"]["all"], VWAP | {"optional": True}]}},
        {"window": "09:30-11:00"},
    ],
)
def test_an_optional_filter_is_dropped_only_where_it_cannot_be_had(changes):
    daily = verdict(timeframe="1d", **changes)
    assert (daily.strategy, daily.findings[-1].code) == (rule(RSI_55, timeframe="1d"), "field_dropped")
    assert verdict(**changes).strategy not in (None, rule(RSI_55))


def test_every_fault_is_listed_and_a_model_hears_of_them():
    it = verdict(size=None, exit=when("foo", "<", 1))
    assert {each.code for each in it.findings} == {"size_missing", "unknown_indicator"}
    assert "no size" in it.feedback and '"foo" is no series' in it.feedback


def test_a_repeated_key_is_no_choice_to_make():
    assert checked(TEXT[:-1] + ', "stop_loss": "9%"}').code == "duplicate_key"


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"ticker": "TCS"}, "unknown_ticker"),
        ({"direction": "short"}, "not_representable"),
        ({"leverage": 2}, "not_representable"),
    ],
)
def test_the_account_must_carry_it(changes, code):
    assert examine_strategy(parse_config(config()).policy, "paper", json.dumps(RSI_55 | changes)).code == code


def test_each_series_is_read_under_its_own_name():
    for it in INDICATORS.values():
        written = f"{it.name}({','.join(map(str, it.usual or [5]))})" if it.parameters else it.name
        assert str(series_of(written)) == written


@given(RULES)
def test_an_admitted_strategy_passes_again_unchanged(it):
    again = checked(to_json(it))
    assert (again.strategy, again.findings) == (it, ())


_WORDS = ["all", "any", "left", "op", "right", "pct", "value", "type", "start", "close", "rsi(3)", ">", "between", "2%"]
_LEAVES = st.sampled_from(_WORDS) | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
_JSON = st.recursive(_LEAVES, lambda it: st.lists(it, max_size=3) | st.dictionaries(st.sampled_from(_WORDS), it))


@given(st.dictionaries(st.sampled_from([*RSI_55, "filters", "window", "take_profit", "leverage"]), _JSON, max_size=2))
def test_any_value_gets_a_verdict_and_no_stated_term_is_lost(changes):
    it = verdict(**changes)
    assert (it.strategy is None) == (it.code is not None)
    for key in changes.keys() & {"exit", "stop_loss", "max_trades_per_day"} if it.strategy else ():
        assert getattr(it.strategy, key) or not changes[key] or not str(changes[key]).strip()


def test_names_in_another_script_stay_apart():
    names = [verdict(name=it).strategy.name for it in ("押し目", "突破", "caf\u00e9", "cafe\u0301")]
    assert (len(set(names)), names[2]) == (3, names[3])
    assert verdict(name=names[0]).strategy.name == names[0]


@pytest.mark.parametrize("written", [10, "10x", "x10", "10:1"])
def test_leverage_is_spelt_as_in_an_action(written):
    assert read_leverage(written) == 10
