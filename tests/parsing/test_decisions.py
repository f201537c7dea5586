import json

import pytest

from contracts.actions import ContractRules
from contracts.reading import Repeated
from gateway.parsing.dialects import in_dialect
from gateway.parsing.reader import read
from tests.parsing.samples import BUY, DRAFT, PLAN, RULES, SELL, buy, outcome, sell

MAP = '{"SPY": {"action": "buy", "pct": 10}, "GLD": {"action": "sell", "pct": 100}}'
SHAPES = [f"[{buy}, {sell}]", f"{buy}\n{sell}", f"{buy}, {sell}", MAP, f'{{"Actions": [{buy}, {sell}]}}']
SPACED_TAGS = [
    *(("< think >", closes) for closes in ("< /think >", "</ think>", "< / think >", "</think>")),
    ('< reasoning depth="2" >', "<\n/reasoning\n>"),
    ("< | think | >", "<| /think |>"),
    ("[ THINK ]", "[ / THINK ]"),
    ("[ Analysis ]", "[/ Analysis]"),
]
FRAGMENTS = [
    *('{"pct": 5}', "{Quantity: 5}", '{"limitPrice": 480}', '{"ticker": "QQQ"}', '{"ticker": "SPY", "notional": 5}'),
    *('[{"pct": 5}]', '{"SPY": {"pct": 5}}', '{"fix": [{"side": "sell"}]}', '{"pct": 5, "I mean"}'),
]
PLACES = [
    lambda shape: shape,
    json.dumps,
    lambda shape: json.dumps({"actions": shape}),
    lambda shape: f"RSI [31, 28], in [0, 100) {{roughly}}. Open orders: []\n```json\n{shape}\n```\nSee [1].",
    lambda shape: f"<decision>{shape}</decision>",
]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_reads_the_same_with_a_note(shape, place):
    reading = read(place(shape), RULES)
    assert reading.items == [BUY, SELL]
    assert reading.notes


@pytest.mark.parametrize(
    ("text", "items"),
    [
        (buy, [BUY]),
        (f'{{"actions": {buy}}}', [BUY]),
        (f"[{PLAN}]", [BUY]),
        (f'{PLAN}, {{"reasoning": "Low."}}]', [BUY]),
        (f'Prices: {{"SPY": 500}}, held: {{"ticker": "GLD", "quantity": 5}}. So: {PLAN}', [BUY]),
        (f"{PLAN}\nOnce more:\n{PLAN.replace('10', '10.0')}", [BUY]),
        (f'{{"actions": [{buy}], "actions": [{buy}]}}', [BUY]),
        (f'["buy SPY", null, {sell}]', ["buy SPY", None, SELL]),
        (f'{{"ticker": "SPY"}} {sell}', [{"ticker": "SPY"}, SELL]),
        ('{"SPY": {"action": "buy", "pct": 10}, "GLD": "hold", "reasoning": "Low."}', [BUY, "hold"]),
        (f'{{"SPY": {buy}}}', [BUY]),
        (f'{{"SPY": {sell}}}', [{**SELL, "ticker": Repeated(("SPY", "GLD"))}]),
        (MAP.replace("GLD", "SPY"), [{**BUY, "ticker": Repeated(("SPY", "SPY"))}]),
        (MAP.replace("SPY", "spy").replace("GLD", "DATA"), [{**BUY, "ticker": "spy"}, {**SELL, "ticker": "DATA"}]),
        ('{"actions": {"1": {"action": "buy", "pct": 10}}}', [{"action": "buy", "pct": 10}]),
        (f"[Analysis] sma(short=20) crossed. <!-- ok --> [Decision] {PLAN}", [BUY]),
        (f'Market: {{"condition": "calm", "status": "pending"}}. So: {PLAN}', [BUY]),
        (f'{PLAN[:-1]}, "final_actions": [{buy}], "rejected": [{sell}]}}', [BUY]),
        (f"Risk < analysis says, so {PLAN} while RSI > 70.", [BUY]),
        (f'Held: {{"quantity": 5}}. So: {PLAN} {{"ticker": "SPY", "price": 500}} {{"notes": {{"pct": 5}}}}', [BUY]),
        ('{"actions": []}', []),
        ("[]", []),
        ("<think>Quiet day.</think>\n[]", []),
        ("submit_actions(actions=[])", []),
        ("```json\n[]\n```", []),
    ],
)
def test_edges_of_the_shapes(text, items):
    assert outcome(text) == items


@pytest.mark.parametrize(
    "text",
    [
        f"<think>{DRAFT}</think>{PLAN}",
        f"{PLAN}<reflection>{DRAFT}</reflection>",
        f'<Thinking depth="2">{DRAFT}</THINKING>{PLAN}',
        f"[THINK]{DRAFT}[/THINK]{PLAN}",
        f"◁think▷{DRAFT}◁/think▷{PLAN}",
        f"<|begin_of_thought|>{DRAFT}<|end_of_thought|>{PLAN}",
        f"<|channel|>analysis<|message|>{DRAFT}<|end|><|start|>assistant<|channel|>final<|message|>{PLAN}",
        *(f"<{tag}>{DRAFT}</{tag}>{PLAN}" for tag in ("planning", "reasoning_process", "inner-thinking", "思考")),
        *(f"{opens}{DRAFT}{closes}{PLAN}" for opens, closes in SPACED_TAGS),
        f"{DRAFT}< / think >{PLAN}",
        f"<|think|>{DRAFT}<|/think|>{PLAN}",
        f"[Reasoning]{DRAFT}[/Reasoning]{PLAN}",
        f"<think>{DRAFT}</thinking>{PLAN}",
        f"analysis{DRAFT}assistantfinal{PLAN}",
        f"Thinking...\n{DRAFT}\n...done thinking.\n{PLAN}",
        f"Maybe {DRAFT}, but no.</think>{PLAN}",
        f"Maybe {DRAFT[:-3]} no.\n</think>{PLAN}",
        f'<think>Maybe {{"actions": [{{"ticker": "GL</think>{PLAN}',
        f"<think><think></think>{DRAFT}</think>{PLAN}",
        f'<think>{{"note": "</think>"}} {DRAFT}</think>{PLAN}',
        f'{{"reasoning": [{sell}], "actions": [{buy}]}}',
        f'{PLAN}, {{"reasoning": [{sell}]}}',
        f'{PLAN}, "reasoning": {DRAFT}}}',
        "Here: " + json.dumps({"actions": [BUY], "reasoning": "</think> " + DRAFT.replace('"', "'")}),
        "Here: " + json.dumps({"actions": [BUY], "reasoning": "<think>"}),
    ],
)
def test_reasoning_is_never_a_source_of_orders(text):
    assert outcome(text) == [BUY]


REFUSED = {
    "empty_response": ["", " \n", "\ufeff"],
    "no_decision": [
        "Buy 10% SPY.",
        "- [ ] buy SPY",
        "Open orders:\n[]\nSo I would buy SPY.",
        "Open orders -> []",
        *("{}", "null", "5", '""', "[1, 2]", '{"actions": null}', '{"actions": {}}', '{"actions": "none"}'),
        f"<think>{DRAFT}</think>",
        *(f"{opens}{DRAFT}{closes}" for opens, closes in SPACED_TAGS),
        *(f"< Example >{DRAFT}< /Example >", f"&lt; think &gt;{DRAFT}&lt; /think &gt;"),
        f"{DRAFT}</think>I will wait.",
        f'{{"reasoning": {DRAFT}}}',
        '{"reasoning": {"action": "sell", "pct": 100}}',
        f'{{"rejected": {sell}}}',
        f'{{"example": {DRAFT}}}',
        *(f'{{"{label}": {{"action": "buy", "pct": 10}}}}' for label in ("decision", "data", "ORDER_1", "buy", "1")),
        f"An answer looks like this, for example:\n```json\n{DRAFT}\n```\nWhat do you hold?",
        *(aside % DRAFT for aside in ("<example>%s</example>", "<!-- %s -->", "/* %s */", "// %s", "~~%s~~")),
        f'<details type="reasoning">{{"rsi": 80}}, so {DRAFT}</details>I will wait.',
        f"analysis{DRAFT}assistantfinalI will wait.",
        f"backtest(30, {DRAFT})",
    ],
    "response_truncated": [
        f"<think>{DRAFT}",
        f"< think >{DRAFT}",
        f"{PLAN}<think>On second thought",
        f"<think><think></think>{DRAFT}",
        f"{PLAN}\nOr rather: {DRAFT[:20]}",
        f'{PLAN}, "reasoning": "Unle',
        f"{buy},",
        f"{buy}, ...",
        f"{PLAN}\nCorrection:\n```json\n",
        f"submit_actions(actions=[{buy}], dry_r",
        f"submit_actions({buy})\nsubmit_actions(",
        f"<function=submit_actions>{buy}</function><function=submit_actions>",
        f'{PLAN[:-1]}, "finish_reason": "length"}}',
        f"{buy}\n{{",
        f"```json\n{buy}\n",
        f"[null, {buy}",
        '{"reasoning": "</think> ' + DRAFT.replace('"', "'"),
        '"So: ' + DRAFT.replace('"', "'"),
    ],
    "response_ambiguous": [
        f"{PLAN} or {DRAFT}",
        f"{PLAN}{DRAFT}",
        *(f"{plan}\nSorry: {fragment}" for plan in (PLAN, buy, MAP) for fragment in FRAGMENTS),
        *(f'{plan}\n{{"pct": 5}}' for plan in (PLAN, buy, f"[{buy}]")),
        *(f"{plan[:-1]}, {member}}}" for plan in (PLAN, MAP) for member in ('"pct": 5', '"correction": {"pct": 5}')),
        f'{PLAN} Final: {{"decision": {DRAFT[:-1]}, "I mean"}}}}',
        f"{PLAN}, {sell}",
        f"{buy} or else {sell}",
        f"{buy}<think>no</think>{sell}",
        f'{PLAN}\nFinal: {{"actions": []}}',
        f"{PLAN}\nFinal:\n[]",
        f'{PLAN}\n"actions": []',
        f"<example>{DRAFT}</example>{PLAN}",
        f'{PLAN[:-1]}, "revised_actions": [{sell}]}}',
        f'{PLAN} Final: {{"decision": {MAP}}}',
        f'{PLAN} Final: {{"decision": {json.dumps(DRAFT)}}}',
        f'{PLAN} Final: {{"decision": {DRAFT}}}',
        f"{PLAN} Final: {json.dumps(DRAFT)}",
        f'{{"actions": [{buy}], "ACTIONS": [{sell}]}}',
        f'{{"actions": [{buy}], "actions": null}}',
        f'{{"actions": [], {buy[1:]}',
        f"{PLAN.replace('10', '1')} {PLAN.replace('10', 'true')}",
    ],
    "response_malformed": [
        f'"pct": 5}}, {sell}',
        f"{buy}, {sell}]}}",
        f'"reasoning": [{sell}]',
        f'{{"actions": [{buy}], "not yet"}}',
        f"{PLAN} {DRAFT.replace(']', ')')}",
        '{"a": b: c, "reasoning": "</think> ' + DRAFT.replace('"', "'") + '"}',
    ],
}


@pytest.mark.parametrize(("code", "text"), [(code, text) for code, texts in REFUSED.items() for text in texts])
def test_refusals(code, text):
    assert outcome(text) == code


@pytest.mark.parametrize(
    "member",
    [
        *('"execute": false', '"Execute": "no"', '"shouldExecute": 0', '"execute": "tomorrow"', '"live": false'),
        *('"dry_run": true', '"dryRun": "yes"', '"simulate": 1', '"requires_confirmation": true', '"mode": "paper"'),
        *('"condition": "if SPY dips"', '"only_if": {"rsi": 30}', '"execute_at": "15:30"', '"leverage": 3'),
        *('"plan": {"execute": false}', '"flags": ["dry_run"]', '"risk_management": {"stop_loss": 5}', '"stop": 480'),
        *('"timing": "at the close"', '"human_approval_required": true', '"status": "proposed"', '"side": "short"'),
        *('"options": {"dry_run": true}', '"execute": false, "execute": true', '"execute": nope', '"when": "<"'),
        *('"type": "example"', '"executed": true'),
    ],
)
def test_a_qualifier_refuses_the_batch(member):
    assert outcome(f"{PLAN[:-1]}, {member}}}") == "not_representable"
    assert outcome(f"{PLAN}, {member}}}") == "not_representable"
    assert outcome(f"{buy}\n{{{member}}}") == "not_representable"
    assert outcome(f"{MAP[:-1]}, {member}}}") == "not_representable"


@pytest.mark.parametrize(
    "beside",
    [
        {"execute": True, "dry_run": False, "leverage": 1, "mode": "live"},
        {"execute": None, "condition": "", "conditions": [], "when": "now"},
        {"leverage": "1.00", "stop_loss": "0%", "market": {"condition": "calm"}, "analysis": {"execute": False}},
        {"market_condition": "bullish", "confidence": 0, "status": "ok", "message": "Done."},
    ],
)
def test_harmless_keys_are_commentary(beside):
    reading = read(json.dumps({"actions": [BUY], **beside}), RULES)
    assert (reading.items, reading.commentary) == ([BUY], beside)


def test_ignore_fields_exempts_a_qualifier():
    rules = ContractRules(ignore_fields=frozenset({"condition"}))
    assert outcome({"actions": [BUY], "Condition": "bullish"}, rules) == [BUY]


def test_a_fragment_goes_by_the_dialects_names_unless_they_are_ignored():
    text = f'{PLAN} {{"position_size_usd": 5}}'
    assert (outcome(text), outcome(text, in_dialect("nofx"))) == ([BUY], "response_ambiguous")
    assert outcome(f'{PLAN} {{"pct": 5}}', ContractRules(ignore_fields=frozenset({"pct"}))) == [BUY]


def test_a_switch_among_the_actions_refuses_them():
    assert outcome({"actions": [BUY, {"execute": False}]}) == "not_representable"


@pytest.mark.parametrize(
    "prose",
    [
        *('"execute": false', "dry_run: true", "dry_run=True", "execute = false", "**dry_run**: true"),
        *('Settings: {"execute": false}', ', condition: "if it dips"}'),
    ],
)
def test_a_qualifier_outside_the_braces_counts_too(prose):
    assert outcome(f"{PLAN}\n{prose}") == "not_representable"


def test_an_action_word_beside_the_actions_can_disown_them():
    assert outcome(f'{PLAN[:-1]}, "action": "backtest"}}') == "not_representable"
