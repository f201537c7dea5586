"""Records of orders that exist, which look like new ones and must not trade. All are model-labelled."""

import json

import pytest

from tests.parsing.samples import BUY, PLAN, fenced, langchain, outcome

ORDER = {"symbol": "GLD", "side": "sell", "qty": 5}
ORDERS = json.dumps({"orders": [ORDER]})
MARKS = [
    *({"success": True}, {"count": 1}, {"next_page_token": None}, {"event": "fill"}, {"tool_call_id": "c1"}),
    *({"order_id": "a1"}, {"filled": True}, {"fill_price": 200}, {"total_pnl": 12}, {"role": "user"}),
    *({"status": it} for it in ("filled", "open", "submitted", "success")),
    *({"message": "Order placed successfully"}, {"type": "order_confirmation"}, {"name": "get_orders"}),
    {"summary": "These orders were already filled yesterday."},
    {"cash": 5, "positions": []},
]
RECORDS = [
    *(json.dumps(mark | {"orders": [ORDER]}) for mark in MARKS),
    json.dumps({"trade": ORDER | {"filled_qty": 5}}),
    json.dumps({"data": {"trades": [ORDER], "has_more": False}}),
    fenced("cash: 5\norders:\n- {symbol: GLD, side: sell, qty: 5}"),
    *(
        f"{words}\n```json\n{ORDERS}\n```"
        for words in (
            *("You currently have these open orders:", "**Executed trades**", "I found 1 open order:"),
            *("Yesterday I executed these trades:", "The following orders are still open:", "Order confirmation:"),
            *("The get_orders tool returned", "API response:", "Here's your trade history from last month:"),
        )
    ),
    f"Your current position is {json.dumps(ORDER)}",
]


@pytest.mark.parametrize("record", RECORDS)
def test_a_record_is_no_decision(record):
    assert outcome(record) == outcome(langchain(record)) == "no_decision"


@pytest.mark.parametrize("record", [*RECORDS, f"Tape: {json.dumps({'trades': [ORDER]})}", 'Book: {"orders": []}'])
def test_a_record_leaves_the_plan_after_it_standing(record):
    assert outcome(f"{record}\n\nDecision:\n{PLAN}") == [BUY]


@pytest.mark.parametrize(
    "body",
    [
        f"{PLAN}\nBetter: {json.dumps({'cash': 5, 'orders': [ORDER]})}",
        f"Executed trades: {json.dumps({'trades': [BUY | {'pct': 5}]})}\nDecision: {PLAN}",
        f'{ORDERS}\nDecision: {{"actions": []}}',
    ],
)
def test_what_may_be_a_second_decision_is_not_left_out(body):
    assert outcome(body) == "response_ambiguous"


@pytest.mark.parametrize("body", [f"Orders to cancel: {ORDERS}", f"Yesterday I placed these orders: {PLAN}"])
def test_words_can_make_any_list_one_of_old_orders(body):
    assert outcome(body) == "no_decision"


@pytest.mark.parametrize(
    "body",
    [
        {"orders": [BUY], "cash": 5, "portfolio": {}, "reasoning": "Cheap."},
        {"orders": [BUY], "summary": "Adding to SPY.", "filled": False},
        *(MARKS[0] | {key: [BUY]} for key in ("actions", "decisions")),
        f"Executed trades: {PLAN}",
        *(
            f"{words} {json.dumps({'orders': [BUY]})}"
            for words in (
                *("Given your open orders, here is my decision:", "Based on what the tool returned:"),
                *("Orders to be executed:", "To open these orders:", "There are no open orders."),
            )
        ),
    ],
    ids=str,
)
def test_a_decision_that_only_resembles_a_record_is_read(body):
    assert outcome(body) == [BUY]
