"""Conversations about strategies, through a real server."""

import json
import os
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.language import strategy_labels
from tests.api.team import TOKENS, entries
from tests.assistant.conversation import Chat, bar_file, filled, terms, whose
from tests.harness import CONFIG, ORDERGATE, Gateway
from tests.llm.scripted import says

REQUEST, TERSE = (it["text"] for it in strategy_labels()[:2])
STRATEGY = {
    "name": "reliance-5m",
    "ticker": "RELIANCE",
    "timeframe": "5m",
    "direction": "long",
    "entry": {
        "all": [
            {"left": "rsi(14)", "op": "crosses_above", "right": "55"},
            {"left": "close", "op": ">", "right": "ema(20)"},
        ]
    },
    "exit": {"left": "rsi(14)", "op": "<", "right": "45"},
    "size": {"risk_pct": "1"},
    "stop_loss": "1.2%",
    "max_trades_per_day": 3,
}
ACCOUNTS = 20
_unused = (f"a{n}" for n in range(ACCOUNTS))
END = datetime(2025, 1, 10, tzinfo=UTC)


def started(folder, more=""):
    config = CONFIG.replace("IWM =", 'RELIANCE = { step = "1", price = "2500" }\nIWM =') + "[accounts.other]\n"
    config += "".join(f'[accounts.a{n}]\ncash = "873219"\n' for n in range(ACCOUNTS))
    with Gateway(folder, config + entries() + more) as gateway:
        gateway.token = TOKENS["operator"]
        assert gateway.call("PUT", "/v1/bars/RELIANCE?timeframe=5m", bar_file(4000, END)).status == 200
        yield gateway


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    yield from started(tmp_path_factory.mktemp("strategies"))


@pytest.fixture(scope="module")
def with_model(tmp_path_factory, model):
    yield from started(tmp_path_factory.mktemp("strategies-model"), model.config())


@pytest.fixture
def say(gateway):
    return Chat(gateway, next(_unused))


def kept(chat):
    return chat.gateway.get(f"/v1/strategies?account={chat.account}")["strategies"]


def states(chat):
    return sorted((it["state"], it["strategy"].get("stop_loss")) for it in kept(chat))


def test_a_request_ends_in_a_read_back_a_backtest_and_a_running_strategy(say):
    reply = say(REQUEST)
    stated = [REQUEST[slice(*it["span"])] for it in reply["fields"] if it["provenance"] == "stated"]
    assert (
        "|".join(stated) == "RELIANCE|5-minute|long|RSI(14)|crosses above|55|price|over|20 EMA|RSI|under|45|1%|1.2%|3"
    )
    assert (whose(reply)["exit.1.left.period"], whose(reply)["name"], kept(say)) == ("derived", "defaulted", [])

    done = say("yes", draft=reply["draft"]["id"])
    (view,) = kept(say)
    assert (view["state"], view["strategy"]) == ("active", STRATEGY)
    assert all(words in done["reply"] for words in ("is running", view["id"], *view["warnings"]))
    report = say.gateway.call("POST", f"/v1/strategies/{view['id']}/backtest").body
    assert f"Trades: {len(report['trades'])} (" in reply["reply"]
    assert f"Return: {float(report['return_pct']):+.2f}%" in reply["reply"]
    assert (say.decisions(), say("what are my limits?")["reply"]) == ([], "No limit is set.")


def test_the_command_line_takes_a_terse_request(say):
    argv = [ORDERGATE, "say", "--account", say.account, "--url", say.gateway.url]
    env = os.environ | {"ORDERGATE_TOKEN": TOKENS["operator"], "XDG_CONFIG_HOME": str(say.gateway.folder)}
    out = subprocess.run(argv, input=f"{TERSE}\nyes\n", env=env, capture_output=True, text=True, check=True).stdout
    assert ("Buy and hold" in out, "is running" in out, kept(say)[0]["strategy"]) == (True, True, STRATEGY)


def test_a_bot_keeps_a_draft_a_viewer_keeps_nothing_and_an_operator_starts_it(gateway):
    viewer, bot, operator = (Chat(gateway, token=TOKENS[it]) for it in ("viewer", "bot", "operator"))
    assert viewer(REQUEST)["draft"] is None
    assert ("needs the role" in viewer("yes")["reply"], kept(viewer)) == (True, [])
    bot(REQUEST)
    assert "needs the role operator" in bot("activate it")["reply"]
    bot("yes")
    assert "kept as a draft" in bot("yes")["reply"]
    assert operator("activate reliance-5m")["draft"]
    assert states(bot) == [("draft", "1.2%")]
    operator("start it")
    assert ("needs the role operator" in bot("stop the strategy")["reply"], states(bot)) == (True, [("active", "1.2%")])


def test_an_edit_replaces_the_running_version_and_a_stop_waits_for_a_yes(say):
    for text in (REQUEST, "yes", "change the stop to 5%", "no", "make it 15-minute bars"):
        reply = say(text)
    assert "would replace the running reliance-5m" in reply["reply"]
    assert "PUT /v1/bars/RELIANCE?timeframe=15m" in reply["reply"]
    say("yes")
    assert say("stop the strategy")["draft"]
    assert states(say) == [("active", "1.2%"), ("stopped", "1.2%")]
    assert "is stopped" in say("yes")["reply"]
    assert say("list my strategies")["reply"].count(", stopped: ") == 2
    assert "No strategy is running" in say("stop the strategy")["reply"]


def test_a_yes_covers_only_what_was_read_back(say):
    first = say(REQUEST)
    say("make it RSI 60")
    assert ("Nothing was done" in say("yes", draft=first["draft"]["id"])["reply"], kept(say)) == (True, [])
    other = Chat(say.gateway, say.account)
    other(REQUEST.replace("1.2%", "2%"))
    other("yes")
    assert "would replace" in say("yes")["reply"]
    assert states(say) == [("active", "2%")]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (REQUEST.replace("RELIANCE", "XYZ"), "is not a listed instrument"),
        (REQUEST.replace("long only", "short only"), "a short on a cash account"),
        (REQUEST.replace("55", "155"), "outside 0 to 100"),
        (f"{REQUEST} Call it twin.", "A token is called twin"),
    ],
)
def test_what_the_contract_or_the_account_refuses_cannot_be_confirmed(say, text, why):
    reply = say(text)
    say("yes")
    assert (why in reply["reply"], reply["draft"], kept(say)) == (True, None, [])


def test_an_order_with_a_rule_is_never_placed_and_its_sibling_stands_alone(say):
    reply = say("Buy 5 QQQ when RSI < 30")
    assert ("on which bars" in reply["question"]["text"], "decision" in say("yes")) == (True, False)
    assert "a message of its own" in say("Buy 10 SPY. Buy 5 QQQ when RSI < 30")["reply"]
    assert (filled(say("yes")), kept(say)) == ([("buy", "SPY", "10")], [])


def test_a_backtest_is_of_the_strategy_if_there_is_one_and_else_a_replay(say):
    assert say("backtest the last 6 months")["intent"] == "replay"
    say(REQUEST)
    assert "2025-01-01 00:00 to 2025-01-09 23:55" in say("backtest from 2025-01-01 to 2025-06-30")["reply"]
    assert "2025-01-02 00:00 to 2025-01-03 23:55" in say("backtest from 2025-01-02 to 2025-01-03")["reply"]
    reply = say("Backtest the last 6 months")
    assert (reply["intent"], "counted back from the last" in reply["reply"]) == ("backtest", True)
    assert "2025-01-07 " in say("backtest the last 2 days")["reply"].partition(" to 2025-01-09 23:55")[0][-16:]
    assert "in that period" in say("backtest last month")["reply"]
    assert "2025-01-02 00:00 to 2025-01-03 23:55" in say(f"{REQUEST} Backtest from 2025-01-02 to 2025-01-03.")["reply"]
    say("yes")
    assert f"{END - 4000 * timedelta(minutes=5):%Y-%m-%d %H:%M} to 2025-01-09" in say("backtest it")["reply"]


def test_questions_about_bars_and_indicators_are_answered(say):
    assert "4000 5m bars" in say("What data do you have for RELIANCE?")["reply"]
    assert "No bars of SPY" in say("what data do you have for SPY")["reply"]
    assert "relative strength index" in say("What is RSI?")["reply"]
    assert "bb_lower(period, deviations)" in say("what are Bollinger bands?")["reply"]


def test_an_improvement_is_offered_as_a_draft(say):
    assert "no strategy" in say("improve it")["reply"]
    before = terms(say(REQUEST))[0]
    reply = say("Improve it")
    changed = [it for it in reply["fields"] if before.get(it["name"], it["value"]) != it["value"]]
    assert {it["provenance"] for it in changed} == {"derived"}
    assert all(words in reply["reply"] for words in ("On the later bars", "- Original: ", "- Choice: "))
    assert kept(say) == []
    say("yes", draft=reply["draft"]["id"])
    (view,) = kept(say)
    assert (view["strategy"] != STRATEGY, view["strategy"]["size"]) == (True, STRATEGY["size"])


def test_a_strategy_whose_optional_filter_was_dropped_can_be_improved(say):
    days = (f"{END - timedelta(days=400 - n):%Y-%m-%dT%H:%M:%SZ}" for n in range(300))
    head, *rows = bar_file(300, END).split("\n")
    daily = "\n".join([head, *(f"{day},{row.partition(',')[2]}" for day, row in zip(days, rows, strict=True))])
    assert say.gateway.call("PUT", "/v1/bars/QQQ?timeframe=1d", daily).status == 200
    say("Buy 1 QQQ daily when price is above VWAP if available and RSI(3) < 40, sell when RSI > 60")
    assert "On the later bars" in say("Can you improve it?")["reply"]


ODD = "Trade RELIANCE long on 5m, 10 shares. Pile in as RSI(14) punches through 55. Cut losers at 1.2%."


def extracts(side="entry", stop=("1.2%", "1.2%"), **changes):
    """Each value is a pair of itself and its quote."""
    parts = {
        "left": ("rsi(14)", "RSI(14)"),
        "op": ("crosses_above", "punches through"),
        "right": ("55", "55"),
    } | changes
    comparison = {"side": side} | {name: {"value": value, "quote": quote} for name, (value, quote) in parts.items()}
    return says({"terms": [{"name": "stop_loss", "value": stop[0], "quote": stop[1]}], "comparisons": [comparison]})


def test_a_model_reads_what_the_grammar_cannot(with_model, model):
    model.script(extracts())
    say = Chat(with_model, "a0")
    reply = say(ODD)
    assert 'I could not read "Pile in as", "Cut losers at"' in reply["reply"]
    say("yes")
    rule = kept(say)[0]["strategy"]
    assert (rule["entry"], rule["stop_loss"], model.steps) == (STRATEGY["entry"]["all"][0], "1.2%", ["strategy"])


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (ODD, extracts(right=("60", "55"))),
        (ODD, extracts(right=("60", "60"))),
        (ODD, extracts(right=("5", "5"))),
        (ODD, extracts(left=("ema(14)", "RSI(14)"))),
        (ODD, extracts(stop=("2%", "1.2%"))),
        (
            ODD.replace("punches through", "punches down through"),
            extracts(op=("crosses_above", "punches down through")),
        ),
        (ODD.replace("Pile in as", "Exit as"), extracts()),
        (ODD.replace("55", "55 for 3 bars"), extracts()),
        (ODD.replace("Cut losers", "Aim the target"), extracts()),
        (ODD.replace("Pile in", "Never pile in"), extracts()),
    ],
)
def test_a_value_that_the_message_does_not_bear_out_makes_nothing_to_confirm(with_model, model, text, answer):
    model.script(answer)
    assert Chat(with_model, "a1")(text)["draft"] is None


def test_a_model_sees_a_backtests_ratios_and_nothing_of_the_account(with_model, model):
    model.script(says({"terms": [], "comparisons": []}))
    say = Chat(with_model, "a2")
    shown = say(REQUEST)["reply"]
    say("backtest it")
    assert model.requests == []
    say("make it snappier")
    (request,) = model.requests
    start, _, final, _ = next(it for it in shown.split("\n") if "Equity" in it).split()[2:]
    assert "max drawdown" in json.loads(request.last_words)["last_backtest"]
    assert start == "873,219.00"
    assert not any(it in json.dumps(request.body) for it in ("873", final[:7], final.replace(",", "")[:6]))
