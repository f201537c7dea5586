"""Gaps, their options, and the answers that settle them."""

import pytest
from msgspec.structs import replace

from benchmarks.language import VOCABULARY
from gateway.assistant.grammar.answers import read_answer, read_value
from gateway.assistant.grammar.meaning import Answer, Option
from gateway.assistant.grammar.message import read
from gateway.assistant.grammar.names import candidates

FIVE = [Option(name, "ticker", name) for name in ("SPY", "QQQ", "GLD", "TSLA", "AAPL")]


@pytest.mark.parametrize(
    ("text", "code", "labels"),
    [
        ("sell some GLD", "missing_threshold", ["A quarter", "Half", "All of it", "Drop it"]),
        ("buy 10 SPY, a tight stop", "missing_threshold", ["2%", "5%", "10%", "Drop it"]),
        ("buy 500 of SPY", "missing_threshold", ["500 shares", "$500", "Drop it"]),
        ("buy 1,250 SPY", "ambiguous_scope", ["1250 shares", "1.25 shares", "Drop it"]),
        ("buy 1.500 SPY", "ambiguous_scope", ["1500 shares", "1.5 shares", "Drop it"]),
        ("get out of TSLA at 200", "ambiguous_scope", ["Limit 200", "Drop it"]),
        ("buy 10 SPY unless...", "ambiguous_scope", ["Buy now, with no condition", "Drop it"]),
        ("buy 10 SPY and 5 QQQ with a 2% stop", "ambiguous_scope", ["Apply it to SPY", "SPY goes without", "Drop it"]),
        ("buy SPY when RSI < 30", "not_representable", []),
        ("put 10% of my portfolio into SPY", "not_representable", []),
        ("buy 10 XYZ", "unknown_ticker", []),
    ],
)
def test_a_gap_is_named_and_each_option_answers_it(text, code, labels):
    gap = read(text, VOCABULARY).gaps[0]
    assert (gap.finding.code, [option.label for option in gap.options]) == (code, labels)
    for at, label in enumerate(labels):
        assert read_answer(label.lower(), gap.options, VOCABULARY, gap.field) == Answer((at,))


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("the second one", (1,)),
        ("3", (2,)),
        ("option 4, please", (3,)),
        ("the last one.", (4,)),
        ("the first and the 3rd", (0, 2)),
        ("all five", (0, 1, 2, 3, 4)),
        ("all of them", (0, 1, 2, 3, 4)),
        *((text, None) for text in ("all four", "both", "the sixth", "not the first", "the second one?", "half", "")),
    ],
)
def test_options_are_picked_by_place(text, chosen):
    assert read_answer(text, FIVE, VOCABULARY) == (chosen and Answer(chosen))


@pytest.mark.parametrize(
    ("text", "value"),
    [("15%", ("pct", "15")), ("$300", ("notional", "300")), ("make it 7 shares", ("quantity", "7"))]
    + [(text, None) for text in ("40", "not 15%", "15%?", "150%")],
)
def test_an_answer_of_ones_own_names_its_unit(text, value):
    answer = read_answer(text, read("sell some GLD", VOCABULARY).gaps[0].options, VOCABULARY, "size")
    assert (answer and (answer.field.name, answer.field.value)) == value


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("pct", "half", "50"),
        ("pct", "$50", None),
        ("quantity", "10%", None),
        ("quantity", "two hundred fifty", "250"),
        ("quantity", "1,250", None),
        ("notional", "$1,250", "1250"),
        ("notional", "10 shares", None),
        ("stop_loss", "100%", None),
        ("ticker", "bitcoin", "BTC-USD"),
        ("action", "don't buy", None),
        ("min_hold", "an hour", "1h"),
        ("from", "last quarter", "2026-01-01"),
        ("from", "since December 1", "2025-12-01"),
        ("to", "February 30", None),
        ("leverage", "2", None),
    ],
)
def test_words_are_one_value_or_none(name, text, value):
    field = read_value(name, text, VOCABULARY)
    assert (field and field.value) == value


@pytest.mark.parametrize(
    ("written", "offered"),
    [("gold", ["GOLD", "GLD"]), ("GOLD", []), ("$gold", []), ("gld", []), ("bitcoin", []), ("Microsoft", ["MSFT"])],
)
def test_a_word_that_is_a_ticker_and_part_of_another_name_has_both_readings(written, offered):
    listed = replace(VOCABULARY, tickers=VOCABULARY.tickers | {"GOLD", "MSFT"}, names={"GLD": "SPDR Gold Shares"})
    assert candidates(written, listed) == offered
    assert ("ticker" in read(f"buy 1 {written}", listed).terms[0].values) == (not offered)
