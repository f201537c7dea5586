"""One action against the contract, by kind of fault."""

from decimal import Decimal, localcontext
from itertools import product

import pytest

from contracts.actions import Action, ContractRules
from contracts.amounts import to_json
from contracts.reading import Garbled, Repeated
from gateway.parsing.contract import apply_contract
from gateway.parsing.fields import canonical_key
from gateway.parsing.judge import judge, judge_ordinary

RULES = ContractRules(
    aliases={"BTCUSD": "BTC-USD", "S&P 500": "SPY", "黄金": "GLD"},
    ignore_fields=frozenset({"strategy", "pct", "limit_price", "condition", "side"}),
)


def judged(**fields):
    (entry,) = apply_contract([{"ticker": "SPY", "action": "buy"} | fields], RULES)
    return entry


def outcome(**fields):
    return getattr(judged(**fields), "code", "passed")


def note_codes(entry):
    return [note.code for note in entry.notes]


@pytest.mark.parametrize("pct", [1, 100, Decimal("0.5"), Decimal("1e2"), Decimal("1e-999999999"), Decimal(100) / 3])
def test_a_pct_in_range_passes_unchanged(pct):
    assert judged(pct=pct) == Action(0, "SPY", "buy", Decimal(pct))


@pytest.mark.parametrize(
    ("pct", "written"),
    [
        (0, "0"),
        (Decimal("-0.0"), "0"),
        (-5, "-5"),
        ("150%", "150"),
        ("−5", "-5"),
        (Decimal("100.00000000000000000000000000000001"), "100.00000000000000000000000000000001"),
        (Decimal("1e999999999"), "1E+999999999"),
        ("1e999999999", "1E+999999999"),
    ],
)
def test_a_pct_out_of_range_is_named(pct, written):
    verdict = judged(action="sell", pct=pct)
    assert (verdict.code, verdict.reason) == ("pct_out_of_range", f"pct {written} outside (0, 100] on sell")
    assert (verdict.status, verdict.disposition, verdict.ticker, verdict.action) == (
        "rejected",
        "reject",
        "SPY",
        "sell",
    )


@pytest.mark.parametrize(
    ("key", "text", "number"),
    [
        ("pct", "15", "15"),
        ("pct", " 15 % ", "15"),
        ("pct", "12,5", "12.5"),
        ("pct", "12,50%", "12.5"),
        ("pct", "１５％", "15"),
        ("pct", "+.5", "0.5"),
        ("pct", "1e2", "100"),
        ("quantity", "1.250", "1.25"),
        ("quantity", "1,250,000", "1250000"),
        ("notional", "$2,500.00", "2500"),
        ("notional", "$1,250", "1250"),
        ("notional", "2.500,50", "2500.5"),
    ],
)
def test_text_with_one_reading_is_repaired(key, text, number):
    action = judged(**{key: text})
    assert getattr(action, key) == Decimal(number)
    assert note_codes(action) == ["value_repaired"]


NOT_ONE_NUMBER = [
    *[True, False, [5], {"value": 5}, Garbled("10 ~ 15"), Garbled("5"), Decimal("NaN"), Decimal("sNaN")],
    *[
        "NaN",
        "Infinity",
        "all",
        "1_0",
        "1,250",
        "0,125",
        "$0,125",
        "1,250$",
        "1,2,3",
        "10-15",
        "1/3",
        "5k",
        "1 250",
        "05",
        ".",
    ],
    *["0x10", "١٥", "1²", "½", "5%%", "~5", "5\n0", "€5", "1e99999999999999999999", "9" * 5000],
]


@pytest.mark.parametrize("value", NOT_ONE_NUMBER, ids=lambda value: repr(value)[:30])
def test_what_is_not_one_number_is_never_a_size_or_a_price(value):
    assert outcome(pct=value) == "pct_not_a_number"
    assert outcome(quantity=value) == outcome(notional=value) == outcome(pct=5, quantity=value) == "size_invalid"
    assert outcome(pct=5, limit_price=value) == "price_invalid"


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({}, "size_missing"),
        ({"pct": None, "quantity": None}, "size_missing"),
        ({"pct": "$15"}, "pct_not_a_number"),
        ({"pct": "", "quantity": 3}, "pct_not_a_number"),
        ({"pct": 0, "quantity": 3}, "pct_out_of_range"),
        ({"quantity": "15%"}, "size_invalid"),
        ({"quantity": "$15"}, "size_invalid"),
        ({"notional": "15%"}, "size_invalid"),
        ({"quantity": 0}, "size_invalid"),
        ({"quantity": 0, "notional": ""}, "size_invalid"),
        ({"quantity": -1}, "size_invalid"),
        ({"quantity": 10**18}, "size_invalid"),
        ({"quantity": 10**5000}, "size_invalid"),
        ({"notional": Decimal("1e999999999")}, "size_invalid"),
        ({"notional": Decimal("1e-999999999")}, "size_invalid"),
        ({"pct": 5, "quantity": 3}, "size_conflict"),
        ({"quantity": 3, "notional": 1500}, "size_conflict"),
    ],
)
def test_an_order_needs_exactly_one_real_size(fields, code):
    assert outcome(**fields) == code


@pytest.mark.parametrize("filler", [0, Decimal("0.0"), "0", "", " "])
def test_filler_beside_a_real_size_is_dropped_with_a_note(filler):
    for size in ("pct", "notional"):
        action = judged(quantity=filler, **{size: 15})
        assert (getattr(action, size), action.quantity, note_codes(action)) == (15, None, ["filler_dropped"])


@pytest.mark.parametrize(
    ("pct", "code"),
    [(None, "passed"), (0, "passed"), (50, "passed"), (-5, "pct_out_of_range"), ("all", "pct_not_a_number")],
)
def test_the_pct_of_a_hold_is_optional_and_may_be_zero(pct, code):
    assert outcome(action="hold", pct=pct) == code


def test_a_hold_goes_on_without_the_terms_of_an_order():
    hold = judged(action="hold", quantity="lots", notional=-1, limit_price=0, order_type="x", time_in_force="ioc")
    assert hold == Action(0, "SPY", "hold", notes=hold.notes)
    assert [(note.code, note.disposition) for note in hold.notes] == [("field_dropped", "degrade")] * 5


@pytest.mark.parametrize(
    "ticker", ["F", "BRK.B", "BTC-USD", "SOL/USDT", "SOL/USDT:USDT", "7203.T", "7203", "^GSPC", "GC=F", "M&M.NS", "ALL"]
)
def test_tickers_of_every_market_pass(ticker):
    assert judged(ticker=ticker, pct=5) == Action(0, ticker, "buy", Decimal(5))


@pytest.mark.parametrize(
    ("given", "ticker", "note"),
    [
        (" AAPL", "AAPL", "value_repaired"),
        ("$spy", "SPY", "value_repaired"),
        ("brk.b", "BRK.B", "value_repaired"),
        ("BTCUSD", "BTC-USD", "alias_applied"),
        ("s&p 500", "SPY", "alias_applied"),
        ("黄金", "GLD", "alias_applied"),
    ],
)
def test_a_ticker_with_one_reading_is_repaired(given, ticker, note):
    action = judged(ticker=given, pct=5)
    assert (action.ticker, note_codes(action)) == (ticker, [note])


@pytest.mark.parametrize(
    "ticker",
    [
        *["SPY +4.6", "SPY, QQQ", "S PY", "SPY\nQQQ", "SPY.", "$", "$$SPY", "4.6", "A" * 33],
        *["ЅPY", "ſpy", "ſ&p 500", "ＳＰＹ", "SPY\u200b", "N/A", "none", "...", "<ticker>", "TICKER"],
        *[7203, True, ["SPY"], Garbled("SPY")],
    ],
)
def test_anything_else_is_not_a_ticker(ticker):
    verdict = judged(ticker=ticker, pct=5)
    assert (verdict.code, verdict.ticker, verdict.action) == ("ticker_invalid", None, "buy")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("passed", ["BUY", " Sell ", "Hold"]),
        ("action_missing", [None, "", " "]),
        ("not_representable", ["short", "SELL_SHORT", "short sell", "open_short", "cover", "buy-to-cover"]),
        ("unknown_action", ["lighten_up", "close", "long", "buy|sell", "do not buy", "shortlist", "ѕell", 1, ["buy"]]),
    ],
)
def test_action_words(code, words):
    assert [outcome(action=word, pct=5) for word in words] == [code] * len(words)


@pytest.mark.parametrize(
    ("written", "key"),
    [("Symbol", "ticker"), ("PCT", "pct"), ("limitPrice", "limit_price"), ("side", None), ("tic\u212aer", None)],
)
def test_canonical_key(written, key):
    assert canonical_key(written) == key


@pytest.mark.parametrize(
    "fields",
    [{"symbol": "QQQ"}, {"PCT": 5}, {"pct": Repeated((5, 5))}, {"why": Repeated((1, 2))}, {"why": "a", "WHY": "b"}],
)
def test_a_key_given_twice(fields):
    assert outcome(**{"pct": 5} | fields) == "duplicate_key"


def test_a_ticker_given_twice_is_not_shown():
    assert judged(symbol="GLD", pct=5).ticker is None


@pytest.mark.parametrize(
    ("fields", "limit_price", "time_in_force"),
    [
        ({"limit_price": 490}, 490, None),
        ({"limit_price": "$490", "order_type": "LIMIT", "time_in_force": "GTC"}, 490, "gtc"),
        ({"limit_price": 0, "order_type": "market", "time_in_force": "day"}, None, "day"),
        ({"limit_price": None, "order_type": "", "time_in_force": ""}, None, None),
    ],
)
def test_order_terms(fields, limit_price, time_in_force):
    action = judged(pct=5, **fields)
    assert (type(action), action.limit_price, action.time_in_force) == (Action, limit_price, time_in_force)


@pytest.mark.parametrize(
    "fields",
    [
        *[{"limit_price": price} for price in (0, -1, "", "5%", Decimal("1e999999999"))],
        {"order_type": "limit"},
        {"order_type": "limit", "limit_price": 0},
        {"order_type": "market", "limit_price": 490},
    ],
)
def test_a_price_that_is_wrong_never_becomes_a_market_order(fields):
    assert outcome(pct=5, **fields) == "price_invalid"


@pytest.mark.parametrize(
    "fields",
    [
        *[{"condition": "if it dips"}, {"condition": False}, {"Only-If": {"rsi": 30}}, {"execute_at": "close"}],
        *[{"leverage": 2}, {"leverage": "3x"}, {"leverage": True}, {"leverage": Garbled("NaN")}],
        *[{"short": True}, {"side": "SHORT"}, {"type": "stop_limit"}, {"execute": False}, {"dry_run": True}],
        *[{"conditional_on": "CPI"}, {"if_price_below": 490}, {"requires_confirmation": True}, {"delay_minutes": 5}],
        *[{"stop_price": 450}, {"stopLossPct": 8}, {"profit_target": 600}, {"trailing_stop": 2}],
        *[{"order_type": "stop"}, {"time_in_force": "ioc"}, {"time_in_force": "FOK"}, {"time_in_force": 1}],
    ],
)
def test_a_field_that_changes_the_trade_blocks(fields):
    verdict = judged(pct=5, **fields)
    assert (verdict.code, verdict.disposition) == ("not_representable", "block")


@pytest.mark.parametrize("fields", [{"short": "no"}, {"dry_run": "False"}, {"execute": "true"}, {"order_type": "MKT"}])
def test_a_harmless_value_may_come_as_text(fields):
    action = judged(pct=5, **fields)
    assert (type(action), len(action.notes)) == (Action, 1)


@pytest.mark.parametrize(
    ("fields", "notes"),
    [
        ({"leverage": None, "stop_loss": None, "anything": None, "symbol": None}, []),
        ({"reason": "if it dips", "Confidence": Decimal("0.8"), "rationale": {"a": [1]}, "Strategy": "x"}, []),
        ({"leverage": 1}, ["filler_dropped"]),
        ({"leverage": "1x"}, ["filler_dropped"]),
        ({"short": False, "stop_loss": "", "condition": "", "execute": True}, ["filler_dropped"] * 4),
        ({"venue": "", "tags": []}, ["filler_dropped"]),
        ({"confidence": Garbled("NaN")}, ["field_dropped"]),
    ],
)
def test_a_field_that_changes_nothing_passes(fields, notes):
    action = judged(pct=5, **fields)
    assert action == Action(0, "SPY", "buy", Decimal(5), notes=action.notes)
    assert note_codes(action) == notes


@pytest.mark.parametrize("fields", [{"price": 500}, {"amount": 0}, {"urgent": False}, {"type": "stock"}])
def test_an_unknown_field_names_the_setting(fields):
    verdict = judged(pct=5, **fields)
    assert verdict.code == "unknown_field"
    assert "ignore_fields" in verdict.reason


def test_ignore_fields_silences_neither_the_contract_nor_a_change_of_trade():
    assert judged(pct=5, limit_price=490).limit_price == 490
    assert outcome(pct=0, quantity=1) == "pct_out_of_range"
    assert outcome(pct=5, condition="if it dips") == outcome(pct=5, side="short") == "not_representable"


@pytest.mark.parametrize("item", ["buy SPY", 5, None, True, [], Garbled("...")])
def test_an_action_is_an_object(item):
    assert apply_contract([item], RULES)[0].code == "action_not_an_object"


def test_precedence():
    item = {"why": Repeated((1, 2)), "action": "x", "stop": 1, "x": 1, "pct": 0, "quantity": -1, "limit_price": 0}
    steps = [
        ("duplicate_key", {"why": None}),
        ("ticker_missing", {"ticker": "SPY"}),
        ("unknown_action", {"action": "buy"}),
        ("not_representable", {"stop": None}),
        ("unknown_field", {"x": None}),
        ("pct_out_of_range", {"pct": 5}),
        ("size_invalid", {"quantity": 1}),
        ("size_conflict", {"quantity": None}),
        ("price_invalid", {"limit_price": 1}),
    ]
    for code, correction in steps:
        assert apply_contract([item], RULES)[0].code == code
        item |= correction
    assert isinstance(apply_contract([item], RULES)[0], Action)


def test_a_models_words_stay_short_quoted_text():
    text = '"\n\x1b[2J\ud800\u202e{pct}' + "x" * 10_000
    for fields in ({"ticker": text}, {"action": text}, {"pct": text}, {text: 1}, {"condition": text}):
        verdict = judged(**fields)
        assert r'"\"\n\x1b[2J\ud800\u202e{pct}x' in verdict.reason
        assert len(to_json(verdict)) < 400


def test_the_callers_decimal_context_changes_nothing():
    with localcontext(prec=2, Emax=2):
        assert outcome(pct="100.001") == "pct_out_of_range"
        assert judged(notional="1,234.56").notional == Decimal("1234.56")


def test_the_fast_lane_agrees_with_the_full_contract():
    sizes = ("pct", "quantity", "notional")
    values = [-1, 0, 100, 101, 10**18, Decimal("0.5"), Decimal("1e-19"), Decimal("NaN"), True, None, [], "15%", "N/A"]
    values += ["BTCUSD", "spy", "BUY", Garbled("NaN"), Repeated((1, 2))]
    keys = ("ticker", "action", "reason", "Reason", "limit_price", "leverage", *sizes)
    for word, size in product(("buy", "Sell", "hold", "trim", "short"), sizes):
        ordinary = {"ticker": "SPY", "action": word, size: 5}
        assert judge_ordinary(0, ordinary, RULES) or (word == "hold" and size != "pct")
        for base, key, value in product((ordinary, ordinary | {"reason": "x"}), keys, values):
            item = base | {key: value}
            assert judge_ordinary(0, item, RULES) in (None, judge(0, item, RULES)), item
