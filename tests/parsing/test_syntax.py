import re
import sys
from decimal import Decimal

import pytest

import ordergate
from contracts.reading import MAX_BYTES, Garbled, Repeated
from gateway.parsing.encoding import decode
from gateway.parsing.reader import read
from tests.parsing.samples import BUY, PLAN, RULES, SELL, buy, outcome, sell


def test_the_contracts_own_shape_needs_no_note():
    reading = read('{"actions": [' + buy + '], "reasoning": "RSI: 28"}', RULES)
    assert (reading.items, reading.notes, reading.commentary) == ([BUY], (), {"reasoning": "RSI: 28"})


@pytest.mark.parametrize(
    ("text", "repair"),
    [
        ('{"actions": [{"ticker": "SPY", "action": "buy", "pct": 10,},],}', "trailing commas"),
        ('{"actions": [ // today\n' + buy + " /* ] */ ] # done\n}", "comments"),
        ('{"actions": [{"ticker": "SPY", "action": "buy", "pct": 10 // 10% of cash\n}]}', "comments"),
        ("{'actions': [{'ticker': 'SPY', 'action': 'buy', 'pct': 10}], 'why': 'it's low'}", "single quotes"),
        ("{“actions”: [{“ticker”: “SPY”, ‘action’: ‘buy’, “pct”: 10}]}", "curly or full-width quotes"),
        ('{actions: [{ticker: "SPY", action: "buy", pct: 10}]}', "bare keys"),
        (PLAN[:-1] + ', "reasoning": None}', "Python literals"),
        ('｛"actions"：［｛"ticker"："SPY"，"action"："buy"，"pct"：10｝］｝', "full-width punctuation"),
        (PLAN[:-1] + ', "reasoning": "one\ntwo"}', "raw line breaks or control characters in strings"),
        (PLAN[:-1] + r', "reasoning": "\$5 \ud800"}', "invalid escapes"),
        (PLAN.replace(" ", "\u00a0"), "unusual spaces"),
        ('{"actions": [{"ticker": "SPY" "action": "buy"\n"pct": 10}]}', "missing commas"),
        (PLAN + ', "reasoning": "Low."}', "a brace that closed too early"),
        (PLAN[:-1] + ', "reasoning": "the "dip" is here"}', "kept the unreadable 'reasoning' as text"),
    ],
)
def test_syntax_with_one_reading_is_repaired_with_a_note(text, repair):
    reading = read(text, RULES)
    assert reading.items == [BUY]
    assert [note.message for note in reading.notes] == [f"repaired the syntax: {repair}"]


@pytest.mark.parametrize(
    "value",
    [
        *(
            "NaN",
            "-Infinity",
            "10 ~ 15",
            "10-15",
            "1/3",
            "12,5",
            "1,000",
            "10, 15",
            "1_0",
            "010",
            "0x10",
            "15%",
            "１０",
        ),
        *("1 0", "1/**/0", "100 // 3", "min(10, 20)", '"10"|"20"', '"1" "0"', "...", "", "1e" + "9" * 30),
    ],
)
def test_a_value_with_no_single_reading_spoils_only_its_action(value):
    text = '{"actions": [{"ticker": "SPY", "action": "buy", "pct": ' + value + "}, " + sell + "]}"
    assert outcome(text) == [{**BUY, "pct": Garbled(value)}, SELL]


@pytest.mark.parametrize("item", ['{"ticker": "SPY", "buy", "pct": 10}', "...", "{...}", ""])
def test_a_broken_item_keeps_its_place(item):
    assert outcome('{"actions": [' + item + ", " + sell + "]}") == [Garbled(item), SELL]


@pytest.mark.parametrize("again", ['"pct": 50', r'"p\u0063t": 50', r'"pct": 50, "reason": "\u003a"'])
def test_a_repeated_key_keeps_every_value(again):
    first, second = outcome('{"actions": [' + buy[:-1] + ", " + again + "}, " + sell + "]}")
    assert (first["pct"], second) == (Repeated((10, 50)), SELL)


@pytest.mark.parametrize(
    "actions",
    [
        '{"ticker": "SPY, "action": "buy", "pct": 10}',
        '{"ticker": "SPY", "action": "buy", "pct": 10, ' + sell,
        '{"ticker": "SPY", "why": "5" up"}, {"ticker": "GLD", "why": "6" down", "action": "sell", "pct": 9}',
        '{"ticker": "SPY", "action": "buy", "pct": 10 limit_price: 5}',
        buy + ', "ticker": "GLD"}',
    ],
)
def test_uncertain_boundaries_refuse_the_response(actions):
    assert outcome('{"actions": [' + actions + "]}") == "response_malformed"


@pytest.mark.parametrize("digits", ["100.00000000000000001", "1e-400", "1e999999999", "9" * 5000])
@pytest.mark.parametrize("comma", ["", ","])
def test_digits_are_exact(digits, comma):
    [item] = outcome('{"actions": [{"pct": ' + digits + "}" + comma + "]}")
    assert type(item["pct"]) is Decimal
    assert item["pct"] == Decimal(digits)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_other_encodings_are_read_with_a_note(encoding):
    text = "买入。" + PLAN
    reading = read(text.encode(encoding), RULES)
    assert decode(text.encode(encoding)) == text
    assert (reading.items, reading.notes[0].code) == ([BUY], "encoding_repaired")


def test_undecodable_bytes_are_marked_and_never_dropped():
    assert outcome(b'{"actions": [{"ticker": "SP\xe9Y", "pct": 1\x800}]}') == [
        {"ticker": "SP\ufffdY", "pct": Garbled("1\ufffd0")}
    ]
    assert outcome(PLAN[:-1] + ', "reasoning": "\ud800"}') == [BUY]


@pytest.mark.parametrize("comma", ["", ","])
def test_limits_are_the_same_on_both_paths(comma):
    def nested(levels):
        return PLAN[:-1] + ', "reasoning": ' + "[" * (levels - 1) + "]" * (levels - 1) + comma + "}"

    def batch(count):
        return '{"actions": [' + ",".join([buy] * count) + comma + "]}"

    assert outcome(nested(64)) == [BUY]
    assert outcome(nested(65)) == outcome(nested(5000)) == "too_deep"
    assert len(outcome(batch(1000))) == 1000
    assert outcome(batch(1001)) == outcome(batch(20_000)) == "too_many_actions"
    assert outcome(nested(2).ljust(MAX_BYTES)) == [BUY]
    assert outcome(nested(2).ljust(MAX_BYTES + 1)) == "too_large"


def test_curly_quotes_and_hard_spaces_survive_a_windows_code_page():
    text = "{\xa0“actions”:\xa0[{“ticker”: “SPY”, “action”: “buy”, “pct”: 10}], “reasoning”: “Société”}"
    assert outcome(text.encode("cp1252")) == [BUY]


@pytest.mark.parametrize("unit", ["1", '{"a":[1]}'])
@pytest.mark.parametrize("place", ["%s,}", "%s} See {this}.", '{"rsi": 28} %s}'])
def test_large_valid_reasoning_is_read_beside_a_repair(unit, place):
    assert outcome(place % f'{PLAN[:-1]}, "reasoning": [{",".join([unit] * 70_000)}]') == [BUY]


def test_the_largest_batch_is_read_when_all_of_it_needs_repair():
    batch = [{**BUY, "quantity": None, "notional": None, "limit_price": None, "evidence": ["a", {"b": 1}]}] * 1000
    assert outcome(repr({"actions": batch})) == batch


@pytest.mark.parametrize("rest", [', "limit_price": 490}', ' "limit_price": 490}', ", limit_price: 490}"])
def test_a_member_after_an_early_brace_is_not_lost(rest):
    assert outcome(buy + rest) == [{**BUY, "limit_price": 490}]


@pytest.mark.parametrize("unit", ["{", "[", "<think>", '"', "'", "9", "`", '{"a":1}', "[„", "[x\n/*", '<think>{"a":"'])
def test_a_megabyte_of_junk_is_refused(unit):
    assert isinstance(outcome(unit * (MAX_BYTES // len(unit.encode()))), str)


@pytest.mark.parametrize("end", ["", '"'])
@pytest.mark.parametrize("unit", ['[[a\\"', '{a:\\"//:'])
def test_the_search_for_the_end_of_a_stray_string_counts_as_work(unit, end):
    """Each escaped quote opens a string that runs to the end, so few pieces can cost a great deal."""
    body = unit * 500 + " " * 100_000 + end
    assert "too many separate pieces" in ordergate.check(body).reason


def test_a_group_that_repeats_possessively_is_atomic():
    """Before Python 3.11.5, as in Debian 12, any other such group may match wrongly, or raise SystemError."""
    modules = [module for name, module in sys.modules.items() if name.startswith("gateway.")]
    patterns = [it for module in modules for it in vars(module).values() if isinstance(it, re.Pattern)]
    repeated = [body for it in patterns for body in possessively_repeated(re._parser.parse(it.pattern, it.flags))]
    kinds = {kind.name for body in repeated for kind, _ in body}
    assert "ATOMIC_GROUP" in kinds and kinds <= {"ATOMIC_GROUP", "IN", "LITERAL", "NOT_LITERAL", "ANY"}
    assert {len(body) for body in repeated} == {1}


def possessively_repeated(node):
    if isinstance(node, tuple) and node[0] is re._parser.POSSESSIVE_REPEAT:
        yield node[1][2]
    if isinstance(node, tuple | list | re._parser.SubPattern):
        for child in node:
            yield from possessively_repeated(child)
