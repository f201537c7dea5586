import json
from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from contracts.amounts import to_json
from contracts.codes import CODES
from gateway import check

tickers = st.sampled_from(["SPY", "GLD", "BRK.B", "spy", "$gld"])
words = st.sampled_from(["buy", "sell", "hold", "BUY"])
numbers = st.integers(-5, 120) | st.integers(1, 9999).map(lambda hundredths: hundredths / 100)
junk = st.none() | st.booleans() | st.text(max_size=8) | st.floats() | st.lists(st.integers(), max_size=2)
sound = st.builds(
    lambda ticker, word, key, size, rest: {"ticker": ticker, "action": word, key: size} | rest,
    tickers,
    words,
    st.sampled_from(["pct", "quantity", "notional"]),
    st.integers(1, 3),
    st.fixed_dictionaries({}, optional={"limit_price": st.integers(1, 3), "reason": st.text(max_size=8)}),
)
keys = st.sampled_from(["ticker", "action", "pct", "quantity", "notional", "limit_price", "leverage", "reason", "x"])
varied = st.builds(dict.__or__, sound, st.dictionaries(keys, numbers | junk, max_size=2))
faults = st.sampled_from(
    [{"pct": -1}, {"pct": 101}, {"pct": float("nan")}, {"action": "trim"}, {"ticker": None}, {"leverage": 2}, {"x": 1}]
)
broken = st.builds(dict.__or__, sound, faults) | st.sampled_from(["buy SPY", 5, None, {}])


def response(actions):
    return json.dumps({"actions": actions})


@st.composite
def damaged_responses(draw):
    body = response(draw(st.lists(varied, max_size=3))).encode()
    start = draw(st.integers(0, len(body)))
    splice = draw(st.binary(max_size=3) | st.sampled_from([b"e999999999", rb"\ud800", b'"', b"}", b",", b"<think>"]))
    return body[:start] + splice + body[start + draw(st.integers(0, 3)) :]


@given(st.binary() | st.text(st.characters()) | damaged_responses())
def test_any_input_gives_a_decision_that_can_be_sent(body):
    decision = check(body)
    assert json.loads(to_json(decision))["status"] == decision.status
    assert [verdict.index for verdict in decision.verdicts] == list(range(len(decision.verdicts)))
    for part in (decision, *decision.verdicts):
        assert (part.code in CODES and part.reason.isprintable()) == (part.status == "refused" or part.code is not None)


@given(st.lists(varied, max_size=5))
def test_every_admitted_action_was_stated(actions):
    for stated, verdict in zip(actions, check(response(actions)).verdicts, strict=True):
        if verdict.status != "admitted":
            continue
        assert verdict.ticker == stated["ticker"].strip().removeprefix("$").upper()
        assert verdict.action == stated["action"].strip().lower()
        for key in ("pct", "quantity", "notional", "limit_price"):
            amount = getattr(verdict, key)
            if isinstance(stated.get(key), str):
                assert verdict.notes
            elif amount is not None:
                assert amount == Decimal(str(stated[key]))
            elif verdict.action != "hold":
                assert not stated.get(key)
        if verdict.action != "hold":
            (size,) = [size for size in (verdict.pct, verdict.quantity, verdict.notional) if size is not None]
            assert size > 0
            assert verdict.pct is None or verdict.pct <= 100


@given(st.lists(varied, max_size=5), broken, st.integers(0, 5))
def test_an_action_that_breaks_the_contract_changes_no_other_verdict(actions, intruder, place):
    def substance(verdicts):
        # The reason for a repeat or a conflict names indexes, which move.
        return [replace(verdict, index=0, reason=None) for verdict in verdicts]

    place = min(place, len(actions))
    verdicts = list(check(response([*actions[:place], intruder, *actions[place:]])).verdicts)
    assert verdicts.pop(place).status == "rejected"
    assert substance(verdicts) == substance(check(response(actions)).verdicts)


@given(st.lists(sound, min_size=1, max_size=2), st.sampled_from(["object", "array", "action"]))
def test_no_proper_prefix_of_a_bare_response_admits_anything(actions, shape):
    text = json.dumps({"object": {"actions": actions, "why": "x"}, "array": actions, "action": actions[0]}[shape])
    assert check(text).verdicts
    assert {check(text[:end]).status for end in range(len(text))} == {"refused"}
