"""Forms of a response that have one reading, and lookalikes that must not trade. All are model-labelled."""

import json

import pytest

from contracts.actions import ContractRules
from gateway.parsing.contract import check
from tests.parsing.samples import (
    BUY,
    DRAFT,
    PLAN,
    SELL,
    buy,
    call,
    chat,
    constructed,
    converse,
    fenced,
    langchain,
    outcome,
    sell,
)
from tests.parsing.stream_samples import (
    anthropic_call,
    anthropic_text,
    bedrock_call,
    bedrock_text,
    call_chunks,
    chat_call,
    chat_text,
    chunk,
    gemini_text,
    responses_text,
    sse,
)

DONE = "data: [DONE]\n\n"
ONE = "- ticker: SPY\n  action: buy\n  pct: 10"
YAML = f"actions:\n{ONE}"
OPEN_ORDER = '{"symbol": "GLD", "side": "sell", "qty": 5}'
USAGE = {"id": "c-1", "choices": [], "usage": {"total_tokens": 9}}


def parsed(args, name="submit_actions"):
    return {"name": name, "args": args, "id": "c1", "type": "tool_call"}


def used(name, given, **more):
    return {"toolUse": {"toolUseId": "t1", "name": name, "input": given, **more}}


def streamed_use(text):
    return {"type": "tool_use", "id": "c1", "name": "submit_actions", "input": {}, "partial_json": text}


def merged(arguments, args, **message):
    raw = [{"name": "submit_actions", "args": arguments, "id": "c1", "index": 0, "type": "tool_call_chunk"}]
    return langchain(type="AIMessageChunk", tool_calls=[parsed(args)], tool_call_chunks=raw, **message)


WRAPPED = [
    *({key: [BUY]} for key in ("trades", "Orders", "tradingDecisions", "order_list", "final_actions", "new_orders")),
    *({key: [BUY]} for key in ("portfolio_actions", "orders_to_place", "result", "final_answer")),
    *({key: BUY} for key in ("order", "trade", "action", "final_decision")),
    *({key: {"actions": [BUY]}} for key in ("response", "output", "data", "decision")),
    {"decision": {"orders": [BUY], "confidence": 0.7}, "reasoning": "Cheap."},
    {"decisions": {"SPY": {"action": "buy", "pct": 10}}},
    {"decision": "TRADE", "orders": [BUY], "date": "2026-03-02"},
    {"orders": [BUY], "rejected_orders": [SELL], "previous_trades": [SELL]},
    {"orders": [BUY], "trades": [BUY]},
    {"decision": "BUY", "order": BUY, "cancel_orders": []},
    {"ticker": "SPY", "price": 500, "decision": BUY},
    {"actions": {"orders": [BUY]}},
    f'Here is my decision:\n```json\n{{"trades": [{buy}],}}\n```',
    chat(json.dumps({"orders": [BUY]})),
]
BESIDE_DATA = [
    f'Holdings: [{{"symbol": "GLD", "side": "long", "qty": 100}}]\nDecision: {PLAN}',
    f'I hold {{"ticker": "TLT", "side": "long", "quantity": 200}} already. So: {PLAN}',
    f'Current allocation:\n```json\n[{{"ticker": "GLD", "pct": 20}}]\n```\nOrders:\n```json\n{PLAN}\n```',
    f'Open orders: {{"orders": []}}\n\n{PLAN}',
    f'**Open orders:**\n```json\n{{"orders": [{OPEN_ORDER}]}}\n```\n**Decision:**\n{PLAN}',
    f'{{"open_orders": [{OPEN_ORDER}]}}\n{PLAN}',
    f'{PLAN}\n{{"positions": [{{"ticker": "SPY", "quantity": 20}}]}}',
    f'{PLAN}\nPortfolio after the trade:\n[{{"ticker": "SPY", "shares": 20}}]',
    f'{PLAN}\nWatchlist: [{{"ticker": "QQQ"}}, {{"ticker": "IWM"}}]',
    f'{PLAN}\n{{"watchlist": [{{"ticker": "QQQ", "action": "watch"}}]}}',
    f'{PLAN}\nWe still own {{"ticker": "GLD", "quantity": 100, "avg_price": 180}} as a hedge.',
    f'{PLAN}\nExposure: [{{"country": "US", "pct": 80}}, {{"country": "JP", "pct": 20}}]',
    f'{PLAN}\n{{"market": {{"SPY": {{"price": 500, "pct": -1.2}}}}}}',
    f'{PLAN}\n{{"trade_history": [{sell}]}}',
    f'{{"flow": {{"side": "buy", "qty": 50000}}}}\n{PLAN}',
    f'{PLAN}\nTop movers: {{"gainers": [{{"ticker": "NVDA", "change": 4.2}}]}}',
    f'{PLAN}\nI will keep an eye on {{"tickers": ["QQQ", "IWM"]}}.',
    f"{fenced('rsi: 28')}\n{PLAN}",
    f"{fenced('a: [unclosed')}\nDecision:\n{PLAN}",
]
FLAT_CALLS = [
    '<|tool_call>call:submit_actions{ticker:<|"|>SPY<|"|>,action:<|"|>buy<|"|>,pct:10}<tool_call|>',
    '<|tool_call>call:submit_actions{<|"|>ticker<|"|>:<|"|>SPY<|"|>,action:<|"|>buy<|"|>,pct:10}<tool_call|>',
    '<function=submit_actions><parameter=ticker><|"|>SPY<|"|></parameter><parameter=action><|"|>buy<|"|></parameter>'
    "<parameter=pct>10</parameter></function>",
    '<|tool_call>call:submit_actions(ticker=<|"|>SPY<|"|>, action=<|"|>buy<|"|>, pct=10)<tool_call|>',
    "submit_actions(ticker='SPY', action='buy', pct=10)",
    '<invoke name="submit_actions"><parameter name="ticker">SPY</parameter><parameter name="action">buy</parameter>'
    '<parameter name="pct">10</parameter></invoke>',
]
REPLIES = [
    converse({"reasoningContent": {"reasoningText": {"text": DRAFT}}}, {"text": PLAN}),
    converse(used("get_quote", {"ticker": "SPY"}), used("submit_actions", BUY), stop="tool_use"),
    converse({"text": PLAN}, stop="stop_sequence") | {"ResponseMetadata": {"HTTPStatusCode": 200}},
    converse({"citationsContent": {"content": [{"text": PLAN}], "citations": []}}),
    langchain(PLAN, response_metadata={}),
    langchain([{"type": "reasoning", "reasoning": DRAFT}, {"type": "text", "text": PLAN}]),
    langchain([PLAN[:9], PLAN[9:]], "STOP"),
    langchain(PLAN, additional_kwargs={"reasoning_content": DRAFT, "refusal": None}),
    langchain(PLAN, response_metadata={"done": True, "done_reason": "stop"}),
    langchain(PLAN, response_metadata={"finish_reason": "stop", "stop_reason": 128009}),
    langchain(PLAN, response_metadata={"status": "completed", "object": "response"}),
    langchain([{"type": "tool_use", "name": "submit_actions", "input": BUY}], tool_calls=[parsed(BUY)]),
    langchain(tool_calls=[parsed(BUY)], additional_kwargs={"tool_calls": [call("submit_actions", buy)]}),
    langchain(invalid_tool_calls=[parsed(PLAN[:-1] + ",}") | {"type": "invalid_tool_call", "error": "Bad JSON"}]),
    langchain(additional_kwargs={"function_call": {"name": "submit_actions", "arguments": buy}}),
    langchain([streamed_use(buy)], tool_calls=[parsed(BUY)]),
    {"type": "ai", "data": langchain(PLAN)},
    constructed({"content": PLAN, "response_metadata": {"stopReason": "end_turn"}}),
    merged(buy, BUY, finish="tool_callstool_calls"),
    merged(buy, BUY, finish=None, chunk_position="last"),
]
STREAMED = [
    sse([*chat_call(PLAN), USAGE]) + DONE,
    ": OPENROUTER PROCESSING\n\n" + sse([*chat_text(PLAN), chunk("stop", content="")]) + DONE,
    sse([{"id": "", "choices": [], "prompt_filter_results": []}, *chat_text(PLAN)]),
    sse(chat_text(PLAN), "\r\n\r\n").replace("data: ", "data:"),
    sse([chunk(reasoning_content=DRAFT), *chat_text(PLAN)]),
    sse(chat_text(f"<think>{DRAFT}</think>\n{fenced(YAML)}", 3)),
    sse([*call_chunks("backtest", DRAFT), *call_chunks("submit_actions", buy, id="t2"), chunk("tool_calls")]),
    sse([chunk(function_call={"name": "submit_actions", "arguments": buy}), chunk("function_call")]),
    sse([chunk(content=PLAN), chunk(index=1, content=PLAN), chunk("stop"), chunk("stop", 1)]),
    sse([chunk("stop", role="assistant", content=PLAN)]) + DONE,
    json.dumps(sse(chat_text(PLAN))),
    [*bedrock_call(PLAN), {"metadata": {"usage": {"totalTokens": 9}}}],
    f"data: {PLAN}",
]
IN_YAML = [
    fenced(ONE),
    fenced("ticker: SPY\naction: buy\npct: 10"),
    fenced("SPY:\n  action: buy\n  pct: 10"),
    fenced("---\norders:\n  - {ticker: 'SPY', action: \"buy\", pct: 10}"),
    fenced(f"reasoning: |\n  Cheap: {{really}}.\n  ```\n  </think>\n{YAML}"),
    fenced(f"# Today's decision\n{YAML}  # a tenth"),
    fenced(PLAN),
    fenced(YAML).replace("yaml", "YML").replace("\n", "\r\n"),
    fenced(f"{YAML}\ndry_run: no\nexecute: yes"),
    f"Stocks look cheap.\n\n{fenced(YAML)}\n\nThat is all.",
    "1. My decision:\n   " + fenced(YAML).replace("\n", "\n   "),
    f"<think>{fenced(YAML.replace('buy', 'sell'))}</think>{fenced(YAML)}",
    f"```yaml\nactions:\n- ticker: GLD\n  action: [\n</think>\n{fenced(YAML)}",
    f"{fenced(YAML)}\nAs JSON:\n{PLAN}",
]


@pytest.mark.parametrize("body", [*WRAPPED, *BESIDE_DATA, *FLAT_CALLS, *REPLIES, *STREAMED, *IN_YAML])
def test_one_reading_is_read_with_a_note(body):
    assert outcome(body) == [BUY]
    assert check(body if isinstance(body, str) else json.dumps(body)).notes


NO_ORDER = {
    "no_decision": [
        *({key: [BUY]} for key in ("open_orders", "cancelled_orders", "proposed_trades", "example", "alternatives")),
        *({key: [BUY]} for key in ("recommendations", "orders_tomorrow", "paper_trades", "history")),
        {"plan": {"actions": [BUY]}},
        {"example": {"orders": [BUY]}},
        {"name": "backtest", "response": {"actions": [BUY]}},
        {"tool": "backtest", "orders": [BUY]},
        {"result": []},
        f'Open orders: {{"orders": [{OPEN_ORDER}]}}\nI will wait.',
        f'Recent trades:\n{{"trades": [{buy}]}}',
        f'Do not execute this: {{"orders": [{buy}]}}',
        converse({"reasoningContent": {"reasoningText": {"text": PLAN}}}),
        converse(used("submit_actions", BUY, type="server_tool_use")),
        {"output": {"message": {"role": "user", "content": [{"text": PLAN}]}}, "stopReason": "end_turn"},
        *(langchain(PLAN, type=kind) for kind in ("human", "tool", "system")),
        constructed({"content": PLAN}, "HumanMessage"),
        langchain(PLAN, example=True),
        *(sse(it(PLAN)).replace('"assistant"', '"user"') for it in (chat_text, anthropic_text, bedrock_text)),
        sse(gemini_text(PLAN)).replace('"model"', '"user"'),
        bedrock_call(PLAN, name="simulate"),
        langchain(tool_calls=[parsed(BUY, "backtest")]),
        langchain([{"type": "text", "text": PLAN, "phase": "commentary"}]),
        sse(chat_call(PLAN, name="simulate")),
        sse(anthropic_call(PLAN, name="simulate")),
        sse(chat_text(f"{PLAN}\nIgnore the above.")),
        sse([chunk(reasoning_content=PLAN), chunk("stop")]),
        f"For example:\n{fenced(YAML)}",
        f"{fenced(YAML)}\nDo not execute this.",
        fenced(f"# Example only\n{YAML}"),
        fenced(f"{YAML}\n# do not execute this"),
        fenced(f"rejected:\n{ONE}"),
        f"<think>{fenced(YAML)}</think>",
        YAML,
    ],
    "not_representable": [
        {"orders": [BUY], "dry_run": True},
        {"orders": [BUY], "status": "pending"},
        {"actions": [BUY], "type": "limit", "price": 480},
        *({"actions": [BUY], key: ["o-1"]} for key in ("cancel_orders", "orders_to_cancel", "cancellations")),
        {"decision": "NO_TRADE", "trades": [BUY]},
        {"decision": {"orders": [BUY], "approved": False}},
        {"decision": BUY, "risk_check": {"approved": False}},
        {"result": {"actions": [BUY], "condition": "if it dips"}},
        f'{PLAN}\nPortfolio: {{"cash": 5, "dry_run": true}}',
        langchain(tool_calls=[parsed({"actions": [BUY], "execute": False})]),
        converse(used("submit_actions", {"orders": [BUY], "dry_run": True}), stop="tool_use"),
        sse(chat_call(PLAN[:-1] + ', "vetoed": true}')),
        *(fenced(f"{YAML}\n{it}") for it in ("dry_run: yes", "dry_run: ON", "execute: no", "execute: off")),
        fenced(f"{YAML}\nrisk_check:\n  approved: No"),
        fenced(f"{YAML}\nlimit_price: 480"),
        f"{fenced(YAML)}\n{fenced('dry_run: yes')}",
    ],
    "response_ambiguous": [
        {"orders": [BUY], "trades": [SELL]},
        {"orders": [BUY], "hedges": [SELL]},
        *({"order": BUY} | it for it in ({"price": 480}, {"limit": 480}, {"side": "sell"}, {"operation": "cancel"})),
        {"decision": BUY, "amount": "$500"},
        {"orders": [], "decisions": [BUY]},
        {"orders": [BUY], "revised_orders": []} | {"pct": 5},
        f'{{"orders": [{buy}], "orders": [{sell}]}}',
        f'{PLAN}\nFinal: {{"orders": []}}',
        f'{PLAN}\nFinal: {{"orders": [{OPEN_ORDER}]}}',
        f'{PLAN}\n{{"hedge": {OPEN_ORDER}}}',
        f'{PLAN}\nSorry: {{"ticker": "SPY", "side": "short"}}',
        f'{PLAN}\nSorry: {{"shares": 5}}',
        f'{PLAN}\n{{"position_size": {{"pct": 5}}}}',
        f"Current positions:\n[{sell}]\nNew positions:\n[{buy}]",
        f"Current positions:\n[{OPEN_ORDER}]\nNew positions:\n[{buy}]",
        converse({"text": DRAFT}, used("submit_actions", BUY), stop="tool_use"),
        langchain(DRAFT, tool_calls=[parsed(BUY)]),
        langchain(tool_calls=[], additional_kwargs={"tool_calls": [call("submit_actions", buy)]}),
        langchain(tool_calls=[parsed(BUY)], additional_kwargs={"tool_calls": [call("submit_actions", sell)]}),
        merged(buy.replace("10", '100, "pct": 10'), BUY),
        sse([chunk(content=PLAN), chunk(index=1, content=DRAFT), chunk("stop"), chunk("stop", 1)]),
        f"{fenced(YAML)}\nor\n{DRAFT}",
        f"{fenced(YAML)}\nWait, make it 5%.",
        f"{fenced(YAML)}\nBetter:\n{fenced('pct: 5')}",
        fenced(f"{YAML}\n{YAML.replace('10', '20')}"),
    ],
    "response_truncated": [
        converse({"text": PLAN}, stop=None),
        converse({"text": PLAN}, stop="model_context_window_exceeded"),
        *(langchain(PLAN, finish) for finish in ("length", "MAX_TOKENS", "lengthlength")),
        langchain(PLAN, response_metadata={"stop_reason": "max_tokens"}),
        langchain(PLAN, response_metadata={"status": "incomplete"}),
        constructed({"content": PLAN, "response_metadata": {"done": False}}),
        langchain(tool_calls=[parsed(BUY)], invalid_tool_calls=[parsed(sell[:-3])]),
        merged(buy[:-2], BUY | {"pct": 1}),
        langchain([streamed_use(buy[:-2])], finish=None, tool_calls=[parsed(BUY | {"pct": 1})]),
        bedrock_text(PLAN)[1:],
        merged(buy, BUY, finish=None),
        sse(chat_text(PLAN)[:-1]) + DONE,
        sse([chunk(content=PLAN), chunk(index=1, content=PLAN), chunk("stop")]),
        sse(chat_call(PLAN[:-2])),
        sse(anthropic_text(PLAN)[1:]),
        sse(responses_text(PLAN)[:-1]),
        fenced(YAML)[:-4],
        f"{fenced(YAML)}\nCorrection:\n```yaml\n",
    ],
    "model_refused": [
        *(converse({"text": PLAN}, stop=it) for it in ("guardrail_intervened", "malformed_tool_use", "novel")),
        *(langchain(PLAN, finish) for finish in ("content_filter", "SAFETY", "novel")),
        langchain(PLAN, additional_kwargs={"refusal": "No."}),
        sse([*chat_text(PLAN), {"error": {"message": "Overloaded"}}]),
        sse([chunk(refusal="No."), *chat_text(PLAN)]),
        [*bedrock_text(PLAN), {"modelStreamErrorException": {"message": "Lost"}}],
        sse(chat_text(PLAN, stop="content_filter")),
        sse([*anthropic_text(PLAN)[:-2], {"type": "error", "error": {"message": "Overloaded"}}]),
    ],
    "response_malformed": [
        sse([*chat_text(PLAN), chunk(content=" Not that.")]),
        sse(chat_text(PLAN)) + DONE + sse(chat_text(DRAFT)),
        sse(call_chunks("submit_actions", sell, id="t0")).replace("c-1", "c-0") + sse(chat_call(buy)),
        sse(chat_text(PLAN)).replace("\n\n", "\ndata: {broken\n", 1),
        sse([*anthropic_text(DRAFT), *anthropic_text(PLAN)]),
        [*bedrock_text(DRAFT), *bedrock_text(PLAN)],
        fenced("a: &a {ticker: SPY, action: buy, pct: 10}\nactions: [*a]"),
        fenced(YAML.replace("10", "!!int '010'")),
        fenced(f"{YAML}\n  <<: {{dry_run: true}}"),
        fenced(f"{YAML}\n---\ndry_run: true"),
        fenced(f"{YAML}\n  reason: cheap: very"),
        fenced(YAML.replace("  ", "\t")),
    ],
    "too_deep": [fenced(f"{YAML}\nnote: {'[' * 70}{']' * 70}")],
    "too_large": [fenced(f"{YAML}\nnote: {'a' * 70_000}")],
}


@pytest.mark.parametrize(
    ("code", "body"),
    [(code, body) for code, bodies in NO_ORDER.items() for body in bodies],
    ids=lambda it: str(it)[:200],
)
def test_a_lookalike_is_refused(code, body):
    assert outcome(body) == code


@pytest.mark.parametrize(
    "text", ["010", "1_000", "1:30", "0x10", "1,000", ".inf", "yes", "''", "[10]", "10\n  pct: 10"]
)
def test_yaml_makes_no_number_that_json_would_not(text):
    assert check(fenced(YAML.replace("10", text))).status == "rejected"


@pytest.mark.parametrize("member", ["pct: 12,5", "quantity: 1,000", "pct: 10, limit_price: "])
def test_a_value_in_yaml_is_never_read_in_part(member):
    assert check(fenced(f"actions: [{{ticker: SPY, action: buy, {member}}}]")).status == "rejected"


@pytest.mark.parametrize("ticker", ["NO", "ON", "Y", "TRUE", "7203", "005930", "0700.HK"])
def test_a_ticker_without_quotes_stays_text(ticker):
    flat = FLAT_CALLS[-1].replace("SPY", ticker)
    assert outcome(fenced(YAML.replace("SPY", ticker))) == outcome(flat) == [BUY | {"ticker": ticker}]


def test_yaml_keeps_every_digit():
    digits = "0.123456789012345678"
    assert str(check(fenced(YAML.replace("pct: 10", f"quantity: {digits}"))).verdicts[0].quantity) == digits


@pytest.mark.parametrize("body", [{"orders": []}, {"decisions": {}}, fenced("actions: []"), fenced("trades: []")])
def test_an_empty_list_is_a_decision_to_do_nothing(body):
    assert outcome(body) == []


@pytest.mark.parametrize(
    "place",
    [
        lambda text: text,
        lambda text: converse({"text": text}),
        langchain,
        lambda text: sse(chat_text(text)),
        lambda text: "\n".join(map(json.dumps, anthropic_text(text))),
    ],
)
@pytest.mark.parametrize("decision", [json.dumps({"orders": [BUY]}), fenced(YAML), fenced(f"---\n{YAML}")])
def test_refusing_prose_holds_in_every_form(place, decision):
    rules = ContractRules(reads_prose=False)
    assert outcome(place(decision), rules) == [BUY]
    for text in (f"Sure. {decision}", f'{decision}\n{{"watchlist": []}}', fenced(YAML.replace("buy", "buy # maybe"))):
        assert outcome(place(text), rules) == "prose_refused"


@pytest.mark.parametrize(
    "item", [{"symbol": "SPY", "type": "cancel"}, {"symbol": "SPY", "type": "set_exits", "stop_loss_price": 480}]
)
@pytest.mark.parametrize("shape", [lambda it: it, lambda it: {"orders": [it]}])
def test_a_word_that_takes_no_size_is_read_under_another_name(shape, item):
    (verdict,) = check(json.dumps(shape(item)), ContractRules(supports=frozenset({"cancel", "exits"}))).verdicts
    assert (verdict.status, verdict.action) == ("admitted", item["type"])
