"""The labelled wordings of strategies, and conversations about one, with no server."""

from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import language
from benchmarks.language import ASKED, FULL, MISREAD, strategy_draft, strategy_labels, strategy_outcome, terms_of
from contracts.actions import ContractRules
from gateway.assistant import wording
from gateway.assistant.interpretation import parse_message
from gateway.assistant.state import Conversation
from gateway.assistant.state_machine import TurnContext
from gateway.assistant.strategy.interpretation import with_strategy
from gateway.assistant.strategy.turns import take_turn
from gateway.strategies.contract import judge_strategy

LABELS = strategy_labels()
REQUEST, MEANT = LABELS[0]["text"], LABELS[0]["means"]
VOCABULARY = language.STRATEGY_VOCABULARY
JUDGE = partial(judge_strategy, rules=ContractRules())
CONTEXT = TurnContext(datetime(2026, 6, 15, tzinfo=UTC), "operator", VOCABULARY, "id", timedelta(1), JUDGE, ())
ON_SPY = "Buy 10 SPY on 1h, 2% stop. Enter when "


def after(*texts):
    conversation = Conversation()
    for text in texts:
        parsed = with_strategy(conversation, parse_message(conversation, text, VOCABULARY), VOCABULARY)
        turn = take_turn(conversation, parsed, CONTEXT)
        conversation = msgspec.json.decode(msgspec.json.encode(turn.conversation.after(text, "")), type=Conversation)
    return turn


def drafted(*texts):
    (item,) = after(*texts).conversation.draft.items
    assert item.strategy, item.gaps
    return terms_of(item.strategy, item.rule)


def test_no_wording_is_misread_and_the_page_has_the_figures():
    table = language.strategy_table()
    assert len(LABELS) >= 60
    assert table.endswith("| 0 |")
    assert table in (Path(__file__).parents[3] / "docs" / "language.md").read_text(encoding="utf-8")


def test_the_score_tells_a_misreading_from_a_reading():
    unsized = REQUEST.replace("risk 1% a trade, ", "")
    texts = REQUEST, unsized, REQUEST.replace("under", "over"), unsized.replace("55", "50"), unsized.replace("1.2", "2")
    assert [strategy_outcome(LABELS[0], strategy_draft(it)) for it in texts] == [FULL, ASKED, *[MISREAD] * 3]


@pytest.mark.parametrize(
    "frame",
    [
        "Don't do this: {}",
        "{} Is that wise?",
        "Should I {}",
        "Can you tell me if I should {}",
        "Suppose we {}",
        "{} Just kidding.",
        "He said {}",
    ],
)
def test_a_negation_a_question_or_a_hypothetical_makes_no_draft(frame):
    for label in LABELS[:4]:
        assert after(frame.format(label["text"])).conversation.draft is None


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        ("Make it RSI 60", {"entry": "rsi(14) crosses_above 60 and close > ema(20)"}),
        ("change the exit RSI to 40", {"exit": "rsi(14) < 40"}),
        ("RSI below 40", {"exit": "rsi(14) < 40"}),
        ("Can you make it RSI 60?", {"entry": "rsi(14) crosses_above 60 and close > ema(20)"}),
        ("change 45 to 40", {"exit": "rsi(14) < 40"}),
        ("use RSI(21)", {"entry": "rsi(21) crosses_above 55 and close > ema(20)", "exit": "rsi(21) < 45"}),
        ("make it the 50 SMA", {"entry": "rsi(14) crosses_above 55 and close > sma(50)"}),
        ("drop the EMA filter", {"entry": "rsi(14) crosses_above 55"}),
        (
            "only enter when volume is above 2x its 20-bar average",
            {"entry": f"{MEANT['entry']} and volume > 2*volume_sma(20)"},
        ),
        ("also exit when it is below the 50 EMA", {"exit": "rsi(14) < 45 or close < ema(50)"}),
        ("exit when MACD is negative", {"exit": "macd(12,26,9) < 0"}),
        ("change the stop to 2 ATR", {"stop_loss": "2*atr(14)"}),
        ("max 5 trades a day", {"max_trades_per_day": "5"}),
        ("10 shares", {"quantity": "10", "risk_pct": None}),
        ("remove the exit", {"exit": None}),
        ("make it 15-minute bars", {"timeframe": "15m"}),
        ("make it SPY", {"ticker": "SPY"}),
    ],
)
def test_an_edit_changes_only_its_term(text, changes):
    assert drafted(REQUEST, text) == {name: it for name, it in (MEANT | changes).items() if it}


@pytest.mark.parametrize(
    "texts",
    [
        (ON_SPY + "RSI is between 40 and 60", "make it RSI 50"),
        (ON_SPY + "the 9 EMA is above the 21 EMA", "make it the 50 EMA"),
        (ON_SPY + "the price is above 500", "make it QQQ"),
        (REQUEST, "cover when RSI is below 30"),
        (REQUEST, "exit when it feels wrong"),
        (REQUEST, "wait"),
        (REQUEST, "RSI 60?"),
    ],
)
def test_words_that_fit_several_terms_or_none_change_nothing_and_hold_up_a_yes(texts):
    assert drafted(*texts) == drafted(texts[0])
    assert after(*texts).conversation.draft.ignored_text == texts[1]


@pytest.mark.parametrize(
    ("words", "answer", "entry", "exit"),
    [
        ("the price is near the 20 EMA", "within 0.5%", "close within_pct ema(20) 0.5", None),
        ("the price is near the 20 EMA", "0.3%", "close within_pct ema(20) 0.3", None),
        ("close > ema20 unless RSI is above 70", "1", "close > ema(20) and rsi(14) <= 70", None),
        ("close > ema20 unless RSI is above 70", "the second one", "close > ema(20)", "rsi(14) > 70"),
        ("close > ema20 unless RSI is above 70", "Leave the exception out", "close > ema(20)", None),
        ("RSI is oversold", "25", "rsi(14) < 25", None),
        ("RSI crosses 50", "crosses below", "rsi(14) crosses_below 50", None),
        ("the price is above the 50 MA", "exponential", "close > ema(50)", None),
        ("the price is above the EMA", "34", "close > ema(34)", None),
        ("the price is above the 200-day SMA", "option 1", "close > sma(200)", None),
        ("rsi < 30 and close > vwap or macd > 0", "2", "rsi(14) < 30 and (close > vwap or macd(12,26,9) > 0)", None),
        ("rsi < 30, on Tuesdays", "Leave those words out", "rsi(14) < 30", None),
    ],
)
def test_what_is_vague_is_asked_about_with_options(words, answer, entry, exit):
    (item,) = after(ON_SPY + words).conversation.draft.items
    assert (item.strategy, len(item.gaps[0].options) > 1) == (None, True)
    meant = drafted(ON_SPY + words, answer)
    assert (meant["entry"], meant.get("exit")) == (entry, exit)


@pytest.mark.parametrize(
    ("words", "entry", "exit"),
    [
        ("EMA 9 > EMA 21 > EMA 50", "ema(9) > ema(21) and ema(21) > ema(50)", None),
        ("EMA 9 crosses above EMA 21 (golden cross)", "ema(9) crosses_above ema(21)", None),
        (
            "a 9/21 EMA golden cross, sell on a death cross",
            "ema(9) crosses_above ema(21)",
            "ema(9) crosses_below ema(21)",
        ),
        ("close > ema20, sell when it closes below", "close > ema(20)", "close < ema(20)"),
        ("close is within 1% of ema20 and RSI > 50", "close within_pct ema(20) 1 and rsi(14) > 50", None),
        ("RSI > 50 and price is above VWAP if available", "rsi(14) > 50 and close > vwap", None),
    ],
)
def test_words_that_lean_on_other_words_are_read_with_them(words, entry, exit):
    meant = drafted(ON_SPY + words)
    assert (meant["entry"], meant.get("exit")) == (entry, exit)


@pytest.mark.parametrize(
    "text",
    [
        ON_SPY + "the 9 EMA crosses above the 21. Exit when it drops below the 50 EMA",
        ON_SPY + "RSI < 30. Exit when RSI is overbought",
        ON_SPY + "RSI < 30. Close above the upper band",
        ON_SPY + "RSI > 55 with momentum",
        ON_SPY + "RSI > 55 if possible",
        ON_SPY + "RSI > 55. Name: RSI momentum",
        ON_SPY + "RSI > 55, use VWAP as an optional filter",
        f"I trade only on expiry. {ON_SPY}RSI > 55",
        f"SPY in a bear market: {ON_SPY}RSI > 55",
    ],
)
def test_words_that_may_change_the_rule_hold_up_the_draft(text):
    (item,) = after(text).conversation.draft.items
    assert (item.strategy, bool(item.gaps)) == (None, True)


def test_what_sets_nothing_is_named():
    turn = after("Donchian style on SPY: buy 10 shares intraday on 1h when close > 20 bar high, 2% stop")
    assert (turn.shown.unread, "past the close" in turn.said[0]) == (("Donchian style",), True)
    draft = after("Buy 10 SPY daily when RSI < 30, use VWAP as an optional filter, 2% stop").shown
    assert (draft.items[0].strategy.entry.operands, "vwap" in draft.notes[0].message) == (("rsi(14)", "30"), True)


def test_only_the_part_of_a_clause_that_was_not_read_is_left_out():
    meant = drafted(ON_SPY + "RSI < 30 and sell half when RSI > 60", "Leave those words out")
    assert (meant["entry"], meant.get("exit")) == ("rsi(14) < 30", None)


def test_a_direction_is_derived_only_where_there_is_one():
    def direction(text, shorts):
        vocabulary = msgspec.structs.replace(VOCABULARY, shorts=shorts)
        parsed = with_strategy(Conversation(), parse_message(Conversation(), text, vocabulary), vocabulary)
        rule = take_turn(Conversation(), parsed, msgspec.structs.replace(CONTEXT, vocabulary=vocabulary)).shown.rule
        return (it := rule.values.get("direction")) and (it.value, it.provenance)

    text = "SPY 1h. Entry: RSI < 30. Exit: RSI > 70"
    found = direction(text, False), direction(text, True), direction(text.replace("Exit", "Sell"), True)
    assert found == (("long", "derived"), None, ("long", "derived"))


def test_a_new_condition_with_no_side_is_asked_where_it_goes():
    meant = drafted(REQUEST, "Near the 50 EMA", "within 1%", "the entry")
    assert meant == MEANT | {"entry": f"{MEANT['entry']} and close within_pct ema(50) 1"}
    assert drafted(REQUEST, "MACD drops below 0", "the exit")["exit"] == "rsi(14) < 45 or macd(12,26,9) < 0"


def test_each_missing_term_is_asked_for_in_turn():
    texts = "Create a strategy for SPY", "daily", "RSI drops below 30", "long", "sell when it is above 70", "$500"
    assert all(after(*texts[:count]).conversation.phase == "asking" for count in range(1, len(texts)))
    sides = {"entry": "rsi(14) crosses_below 30", "exit": "rsi(14) > 70"}
    assert drafted(*texts) == {"ticker": "SPY", "timeframe": "1d", "direction": "long", "notional": "500"} | sides


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Buy SPY when MACD is positive", {"ticker", "direction", "entry"}),
        ("Buy RELIANCE when MACD is positive", {"ticker", "direction", "entry"}),
        ("Short when RSI is above 70", {"direction", "entry"}),
        ("same for SPY", {"ticker"}),
    ],
)
def test_a_new_strategy_inherits_nothing(text, names):
    assert {it.name.partition(".")[0] for it in after(REQUEST, text).conversation.draft.items[0].fields} == names


def test_a_period_comes_from_the_same_strategy_or_is_the_usual_one():
    def period(*texts):
        fields = after(*texts).conversation.draft.items[0].fields
        return [(it.value, it.provenance) for it in fields if it.name == "exit.1.left.period"]

    assert period(ON_SPY + "RSI(7) < 30, exit when RSI > 70") == [("7", "derived")]
    assert period(ON_SPY + "RSI(7) < 30", "Buy QQQ when close > vwap, exit when RSI > 70") == [("14", "defaulted")]
    assert period(ON_SPY + "RSI(7) < 30 and RSI(21) < 40, exit when RSI > 70") == []


EDITS = (
    "make it RSI 60 | 1 | 2 | unless it is above 70 | also exit when close < ema | remove the RSI filter "
    "| ( | ) | , | or | backtest it"
)
WORDS = sorted({word for it in LABELS for word in it["text"].split()} | set(EDITS.split(" | ")))


@st.composite
def altered(draw):
    words = draw(st.sampled_from([it["text"] for it in LABELS] + EDITS.split(" | ") * 10)).split(" ")
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(words)))
        words[at : at + draw(st.integers(0, 6))] = draw(st.lists(st.sampled_from(WORDS), max_size=2))
    return " ".join(words)


@given(st.lists(altered() | st.text(max_size=20), min_size=1, max_size=3))
def test_every_stated_value_has_the_words_of_its_span(texts):
    draft = after(*texts).conversation.draft
    for it in draft.items[0].fields if draft and draft.rule else ():
        assert (it.provenance == "stated") == bool(it.span and it.words)
        assert not it.span or texts[it.message - 1][slice(*it.span)] == it.words
    assert not draft or wording.read_back(draft, "paper")


@pytest.mark.parametrize(
    "words",
    [
        "Exit when RSI is above 70 as the entry",
        "Buy when RSI < 30 and MACD > 0 as the exit",
        "Buy when RSI < 30, and close > EMA 20 as the exit",
        "RSI < 30 to buy, RSI > 70, or close < EMA 20 to sell",
        "Use RSI < 30 as the entry, RSI > 70, MACD < 0 as the exit",
        "RSI < 30 as the entry if close > EMA 20 and RSI > 70 as the exit",
    ],
)
def test_a_side_named_after_its_conditions_takes_none_that_may_be_the_others(words):
    (item,) = after(f"SPY 1h long, 10 shares, 2% stop. {words}").conversation.draft.items
    assert item.strategy is None
