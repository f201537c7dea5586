"""How far an indicator rule reaches."""

import pytest

from benchmarks.language import VOCABULARY
from gateway.assistant.grammar.message import read


@pytest.mark.parametrize(
    ("frame", "ruled"),
    [
        ("Buy 10 SPY. {}", "Buy QQQ when RSI drops below 30."),
        ("Buy 10 SPY. {}", "If RSI > 70, sell half my GLD"),
        ("buy 10 SPY; {}", "buy 5 QQQ if RSI<30"),
        ("buy 10 SPY now and {}", "buy 5 QQQ when RSI < 30"),
        ("buy 10 SPY, and {}", "buy 5 QQQ when the MACD crosses up"),
        ("buy 10 SPY, then {}", "buy 5 QQQ on a MACD crossover"),
        ("buy 10 SPY and {}", "when RSI is under 30, buy 5 QQQ"),
        ("{}. Buy 10 SPY.", "Sell 5 QQQ when it crosses the 200-day moving average"),
    ],
)
def test_a_rule_blocks_its_own_order_and_leaves_a_separate_one(frame, ruled):
    text = frame.format(ruled)
    understood = read(text, VOCABULARY)
    [gap] = understood.gaps
    assert [term.values for term in understood.terms] == [{"ticker": "SPY", "action": "buy", "quantity": "10"}]
    assert (gap.finding.code, gap.term, text[slice(*gap.span)]) == ("not_representable", None, ruled)
    assert (understood.intent, understood.forbidden, understood.unread) == ("orders", (gap.span,), ())


@pytest.mark.parametrize(
    "text",
    [
        "buy 10 SPY and buy 5 QQQ when RSI < 30",
        "buy 10 SPY, buy 5 QQQ when RSI < 30",
        "buy 10 SPY, when RSI < 30, buy 5 QQQ",
        "buy 10 SPY, and 10% into QQQ when RSI < 30",
        "buy 10 SPY, sell 2 GLD, and buy 5 QQQ when RSI < 30",
        "buy 10 SPY. And buy 5 QQQ when RSI < 30",
        "buy 10 SPY. buy 5 QQQ when RSI < 30 for both",
        "buy 10 SPY. Buy it when RSI < 30",
        "buy 10 SPY. But if RSI < 30, buy 5 QQQ",
        "buy 10 SPY\nif RSI < 30\nsell 5 QQQ",
        "When RSI < 30, buy 5 QQQ. Sell half my GLD.",
        "Buy 5 QQQ when RSI < 30. Then sell half my GLD.",
        "Buy 5 QQQ when RSI < 30. Sell 5 QQQ at 500.",
    ],
)
def test_a_rule_that_could_reach_the_other_order_holds_back_both(text):
    understood = read(text, VOCABULARY)
    assert (understood.terms, understood.forbidden) == ((), ((0, len(text)),))
    assert "not_representable" in [gap.finding.code for gap in understood.gaps]
