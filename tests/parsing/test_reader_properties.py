import json
import re
import textwrap
from decimal import Decimal

import msgspec
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from contracts.findings import Finding
from contracts.reading import Reading
from fuzz import oracles
from gateway.parsing.encoding import decode
from gateway.parsing.reader import locate, read
from gateway.parsing.refusal import Budget
from gateway.parsing.strict_json import NOT_STRICT, parse_strict
from gateway.parsing.tolerant_json import Parser
from tests.parsing.samples import (
    BUY,
    DRAFT,
    PLAN,
    RULES,
    anthropic,
    block,
    buy,
    call,
    chat,
    constructed,
    converse,
    fenced,
    gemini,
    langchain,
    ollama,
    outcome,
    responses,
    said,
)
from tests.parsing.stream_samples import FRAMINGS, STREAMS, chat_text, sse

FRAGMENTS = [*"{}[]\"':,\\/#\n “”｛", "<think>", "</think>", "```", "/*", "1e9", "\\ud800", '"actions":', buy, DRAFT]
texts = st.lists(st.sampled_from([*FRAGMENTS, DRAFT.replace('"', "'")]) | st.text(max_size=3), max_size=5).map("".join)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3), max_leaves=6
)
actions = st.fixed_dictionaries(
    {"ticker": st.sampled_from(["SPY", "MC.PA", "BTC/USD"]), "action": st.sampled_from(["buy", "sell"])},
    optional={"pct": scalars, "reason": values},
)
batches = st.lists(actions, min_size=1, max_size=3)
styles = st.fixed_dictionaries({"indent": st.sampled_from([None, 1]), "ensure_ascii": st.booleans()})

# Each wraps the text of a decision, and says how many layers of string escapes that adds.
WRAPPERS = [
    (lambda text: text, 0),
    (lambda text: f"<think>{DRAFT}</think>Voilà 📈\n```json\n{text}\n```", 0),
    (json.dumps, 1),
    (lambda text: json.dumps(chat("📈 " + text)), 1),
    (lambda text: json.dumps(responses(said(text))), 1),
    (lambda text: json.dumps(anthropic(block("So: "), block(text))), 1),
    (lambda text: json.dumps(gemini({"text": text})), 1),
    (lambda text: json.dumps(ollama(text)), 1),
    (lambda text: json.dumps(converse({"text": text})), 1),
    (lambda text: json.dumps(constructed(langchain([text]))), 1),
    (lambda text: sse(chat_text(text, len(text) or 1)), 1),
    (lambda text: f'{{"result": {text}}}', 0),
    (lambda text: json.dumps(chat(tool_calls=[call("submit_actions", json.dumps({"actions": text}))])), 2),
]


@st.composite
def damaged_responses(draw):
    text = draw(st.sampled_from([*(wrap(PLAN) for wrap, _ in WRAPPERS), fenced(yaml.safe_dump({"actions": [BUY]}))]))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(st.sampled_from(["", "\ud800", *FRAGMENTS])) + text[at + draw(st.integers(0, 4)) :]
    return text


@given(st.binary() | texts | damaged_responses())
def test_any_input_gives_a_reading_or_a_finding_that_can_be_sent_on(body):
    result = read(body, RULES)
    assert isinstance(result, Reading | Finding)
    assert msgspec.json.encode(result)
    raw = body if isinstance(body, bytes) else body.encode("utf-8", "surrogatepass")
    assert len(locate(raw, RULES)) == (len(result.items) if isinstance(result, Reading) else 0)


@given(batches, values, styles, st.integers(0, 3))
def test_no_proper_prefix_of_a_bare_json_response_is_read(batch, extra, style, shape):
    decision = {"reasoning": extra, "actions": batch}
    text = json.dumps([decision, [extra, *batch], batch[0], json.dumps(batch)][shape], **style)
    for end in range(len(text)):
        assert isinstance(read(text[:end], RULES), Finding), text[:end]


@given(values, styles)
def test_the_fast_and_tolerant_parsers_agree_on_valid_json(value, style):
    text = json.dumps({"value": value}, **style)
    fast = parse_strict(text.encode())
    parser = Parser(text, 0, Budget(b""))
    assert repr(parser.parse()) == repr(json.loads(text, parse_float=Decimal))
    assert (parser.at, parser.repairs) == (len(text), set())
    if fast is NOT_STRICT:
        assert "\\u003a" in text.lower()
    else:
        assert repr(fast) == repr(json.loads(text, parse_float=Decimal))


@given(batches, styles, st.sampled_from(WRAPPERS), st.sampled_from(["utf-8", "utf-16"]), st.booleans())
def test_every_located_span_holds_the_value_that_was_read(batch, style, wrapper, encoding, keyed_by_ticker):
    wrap, layers = wrapper
    if keyed_by_ticker:
        batch = {action.pop("ticker"): action for action in batch}
    body = wrap(json.dumps({"actions": batch}, **style)).encode(encoding)

    def written_at(span):
        text = decode(body)[span.start : span.end]
        for _ in range(layers):
            text = json.loads(f'"{text}"')
        return text

    items = read(body, RULES).items
    assert len(items) == len(batch)
    for item, location in zip(items, locate(body, RULES), strict=True):
        assert {key: json.loads(written_at(span), parse_float=Decimal) for key, span in location.values.items()} == item
        assert all(
            location.span.start <= span.start < span.end <= location.span.end for span in location.values.values()
        )
        assert written_at(location.span).endswith("}")


@given(batches, st.sampled_from(list(STREAMS)), st.sampled_from(FRAMINGS), st.integers(2, 40))
def test_a_stream_reads_as_its_text_however_it_is_split(batch, stream, framing, size):
    text = json.dumps({"actions": batch})
    body = framing(stream(text, size))
    assert outcome(body) == outcome(text)
    assert None not in locate(body.encode(), RULES)
    assert outcome(framing(stream(text, size, STREAMS[stream]))) == "response_truncated"


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize("stream", STREAMS)
def test_a_stream_that_is_cut_anywhere_is_refused(stream, framing):
    body = framing(stream(PLAN, 40)).rstrip()
    assert outcome(body) == [BUY]
    for end in range(len(body)):
        assert isinstance(outcome(body[:end]), str), body[:end]


yaml_scalars = st.none() | st.booleans() | st.integers() | st.decimals(-1000, 1000, places=3).map(float)
yaml_texts = (texts | st.sampled_from(["NO", "on", "010", "1:30", "1_000", "10", "null", "# x", "a: b", "```"])).filter(
    # PyYAML writes these line breaks raw, and leaves the text 1e9 bare, which makes it a number in YAML 1.2.
    lambda text: text != "None" and not re.search(r"[\x85\u2028\u2029]|^[-\d.]+[eE][-+]?\d+$", text)
)
yaml_actions = st.fixed_dictionaries(
    {"ticker": st.sampled_from(["SPY", "NO", "7203.T"]), "action": st.just("buy"), "pct": yaml_scalars | yaml_texts},
    optional={"reason": st.lists(yaml_texts, max_size=2)},
)


@given(st.lists(yaml_actions, min_size=1, max_size=3), st.sampled_from([False, True, None]), st.booleans())
def test_fenced_yaml_reads_as_the_same_json_does(batch, flow_style, allow_unicode):
    written = yaml.safe_dump(batch, default_flow_style=flow_style, allow_unicode=allow_unicode)
    body = fenced(f"actions:\n{textwrap.indent(written, '  ')}")
    assert outcome(body) == outcome({"actions": batch})
    oracles.examine(body.encode(), RULES)


def test_fenced_yaml_that_is_cut_anywhere_is_refused():
    body = fenced(yaml.safe_dump({"actions": [BUY | {"limit_price": 480}], "reasoning": "Cheap."}))
    for end in range(len(body)):
        assert isinstance(outcome(body[:end]), str), body[:end]


def test_the_largest_batch_is_located_and_a_megabyte_of_values_is_not():
    action = {"ticker": "SPY", "action": "buy", "pct": 1} | {f"note_{it}": "x" for it in range(17)}
    assert None not in locate(json.dumps({"actions": [action] * 1000}).encode(), RULES)
    assert locate(json.dumps({"actions": [action], "reasoning": [0] * 300_000}).encode(), RULES) == [None]


def test_faulty_values_are_located_too():
    body = b"[{pct: 10 ~ 15, action: 'buy', action: 'sell'}, 'hold']"
    location, not_an_object = locate(body, RULES)
    written = {key: body[span.start : span.end] for key, span in location.values.items()}
    assert (written, not_an_object) == ({"pct": b"10 ~ 15", "action": b"'buy', action: 'sell'"}, None)
