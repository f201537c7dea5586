"""Everyday names and values that have one reading, and lookalikes that have two. All are model-labelled."""

import json
from decimal import Decimal

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from contracts.actions import STATED_FIELDS, ContractRules
from contracts.dialects import SHIPPED, Dialect
from fuzz import oracles
from gateway.parsing.contract import check
from gateway.parsing.dialects import in_dialect
from tests.parsing.samples import RULES, fenced
from tests.parsing.test_written_calls import SYNTAXES

BUY = {"ticker": "SPY", "action": "buy"}
SELL = {"ticker": "GLD", "action": "sell"}
TEN = BUY | {"quantity": 10}


def judged(body, rules=RULES):
    """The terms of each admitted action, or the code of each rejection."""
    decision = check(body if isinstance(body, str) else json.dumps(body), rules)
    return decision.code or [
        it.code or {name: value for name in STATED_FIELDS if (value := getattr(it, name)) is not None}
        for it in decision.verdicts
    ]


def declared(**dialect):
    return in_dialect("own", ContractRules(known_dialects=SHIPPED | {"own": Dialect(**dialect)}))


READ = [
    *((BUY | {key: 10}, TEN) for key in ("Qty", "units", "numShares", "number_of_shares", "order_quantity")),
    *((BUY | {key: "15%"}, BUY | {"pct": 15}) for key in ("percent", "Percentage")),
    *((BUY | {key: 900}, BUY | {"notional": 900}) for key in ("amount_usd", "dollar_amount", "notional_value")),
    *(({"ticker": "SPY", key: "BUY", "qty": 10}, TEN) for key in ("side", "type", "direction", "transaction_type")),
    ({"ticker": "SPY", "decision": "buy", "shares": 10}, TEN),
    *(({key: "SPY", "action": "buy", "shares": 10}, TEN) for key in ("stock", "asset", "stock_symbol")),
    ({"symbol": "SPY", "qty": "10", "side": "buy", "type": "market", "tif": "gtc"}, TEN | {"time_in_force": "gtc"}),
    (TEN | {"type": "LMT", "limitPrice": "$1,250"}, TEN | {"limit_price": 1250}),
    (TEN | {"stop_loss_price": 480, "take_profit_price": "$550"}, TEN | {"stop_loss": "480", "take_profit": "550"}),
    *((TEN | more, TEN) for more in ({"side": "Buy"}, {"shares": "10"}, {"side": "long"}, {"type": "buy"})),
    (BUY | {"pct": 5, "shares": 0}, BUY | {"pct": 5}),
    (BUY | {"pct": 5, "percentage": ""}, BUY | {"pct": 5}),
    ({"ticker": "SPY", "side": "hold", "shares": 40}, {"ticker": "SPY", "action": "hold"}),
    *((BUY | {"quantity": text}, TEN) for text in ("10 Shares", "10shares", "10 units", "10 SPY", "10股")),
    (BUY | {"shares": "1 share"}, BUY | {"quantity": 1}),
    (BUY | {"ticker": "BTC-USD", "qty": "0.5 BTC"}, BUY | {"ticker": "BTC-USD", "quantity": Decimal("0.5")}),
    *(
        (BUY | {"notional": text}, BUY | {"notional": 5000})
        for text in ("$5,000", "$ 5,000", "5000 USD", "USD 5000", "5000 dollars", "5000$", "$5,000 USD", "US$5,000")
    ),
    (BUY | {"pct": "15 percent"}, BUY | {"pct": 15}),
    *((SELL | {"shares": text}, SELL | {"pct": 100}) for text in ("ALL", "all shares", "entire position")),
    (SELL | {"notional": "everything"}, SELL | {"pct": 100}),
    (SELL | {"quantity": "all", "pct": 100}, SELL | {"pct": 100}),
    (SELL | {"amount": "all"}, SELL | {"pct": 100}),
    (BUY | {"amount": "10 shares"}, TEN),
    *((BUY | {"amount": text}, BUY | {"notional": 5000}) for text in ("$5,000", "5000 USD")),
    (TEN | {"symbol": "SPY"}, TEN),
    *(
        (TEN | more, TEN)
        for more in (
            {"current_price": "$501.20", "last_price": 501},
            {"name": "iShares Core S&P 500", "sector": "Equity"},
            {"company_name": "Apple Inc.", "risk_level": "medium"},
            {"time_horizon": "3-6 months"},
            {"timeframe": "short-term"},
            {"expected_return": "8%", "risk_reward": "1:3"},
            {"current_position": 40, "estimated_cost": 5000},
            {"risk": {"leverage": 1}},
            {"options": {"dry_run": False, "note": "live"}},
        )
    ),
]


@pytest.mark.parametrize(("item", "expected"), READ, ids=str)
def test_one_reading_is_admitted_with_a_note(item, expected):
    body = json.dumps({"actions": [item]})
    assert judged(body) == [expected]
    assert check(body).verdicts[0].notes
    oracles.examine(body.encode(), RULES)


REJECTED = {
    "unknown_field": [
        *(
            BUY | {key: 10}
            for key in ("amount", "size", "weight", "allocation", "value", "volume", "lots", "contracts")
        ),
        *(TEN | {key: 480} for key in ("price", "entry_price", "target_price", "limit")),
        *(TEN | more for more in ({"type": "call"}, {"currency": "EUR"}, {"strategy": "covered call"})),
        *(TEN | more for more in ({"name": "run_backtest"}, {"timeframe": "next week"}, {"current_price": "wait"})),
        *(TEN | {"hedge": it} for it in ({"leverage": 1, "with": "TLT"}, {"enabled": True}, {"reason": "Risky."})),
        {"symbol": "GLD", "side": "sell", "qty": 5, "filled_qty": 5},
        SELL | {"quantity": 5, "side": "long"},
    ],
    "duplicate_key": [
        *(TEN | more for more in ({"side": "sell"}, {"type": "sell"}, {"shares": 11}, {"asset": "QQQ"})),
        BUY | {"shares": 10, "qty": 1},
        BUY | {"shares": 10, "quantity": 0},
        BUY | {"shares": True, "quantity": 1},
        TEN | {"type": "limit", "order_type": "market"},
        {"ticker": "SPY", "side": "buy", "direction": "sell", "qty": 10},
    ],
    "size_conflict": [SELL | {"shares": 100, "pct": 25}, BUY | {"qty": 2, "amount_usd": 1000}],
    "size_invalid": [
        *(BUY | {"quantity": text} for text in ("all", "max", "1,250", "1,250 shares", "10 lots", "10 contracts")),
        *(BUY | {"shares": text} for text in ("$500", "500 USD", "10%", "10-20 shares", "ten shares", "10 QQQ")),
        *(BUY | {"notional": text} for text in ("all", "1,250", "1,250 USD", "€1,250", "$1,2500", "10 shares", "$5k")),
        *(SELL | {"quantity": text} for text in ("half", "all but 10", "not all", "0 shares", "-5 shares")),
        SELL | {"quantity": "all", "pct": 50},
        SELL | {"shares": 0},
        {"ticker": "BTC-USD", "action": "buy", "quantity": "100 USD"},
    ],
    "pct_out_of_range": [SELL | {"percentage": 0}, BUY | {"percent": 150}],
    "unit_ambiguous": [BUY | {"percentage": 0.15, "reason": "Put 15% of cash into SPY."}],
    "price_invalid": [TEN | {"type": "limit"}, TEN | {"type": "market", "limit_price": 480}],
    "not_representable": [
        *(TEN | more for more in ({"type": "stop"}, {"side": "short"}, {"tif": "ioc"}, {"risk": {"leverage": 5}})),
        {"symbol": "GLD", "side": "sell", "qty": 5, "status": "filled"},
        {"symbol": "SPY", "side": "buy", "qty": 5, "dry_run": True},
        {"symbol": "SPY", "side": "buy", "qty": 5, "approved": False},
        SELL | {"shares": 5, "stop_loss_price": 150},
    ],
    "action_missing": [{"ticker": "SPY", "side": word, "qty": 10} for word in ("long", "short", "bid")],
    "ticker_missing": [{"asset": "Gold", "action": "buy", "qty": 1}, {"name": "Apple", "action": "buy", "qty": 1}],
}


@pytest.mark.parametrize(("code", "item"), [(code, it) for code, items in REJECTED.items() for it in items], ids=str)
def test_two_readings_are_rejected_by_name(code, item):
    assert judged({"actions": [item, SELL | {"ticker": "TLT", "pct": 5}]})[0] == code


@given(st.sampled_from(READ), st.sampled_from(["bare", "orders", "map", "yaml", *SYNTAXES]))
@example((TEN | {"name": "iShares Core S&P 500"}, TEN), "elements")
def test_a_name_means_the_same_in_every_form(case, form):
    item, expected = case
    if form in SYNTAXES:
        body = SYNTAXES[form]("submit_actions", item)
    elif form == "yaml":
        body = fenced("\n".join(f"{key}: {json.dumps(value)}" for key, value in item.items()))
    else:
        body = {"bare": item, "orders": {"orders": [item]}, "map": {expected["ticker"]: item}}[form]
    assert judged(body) == [expected]


@pytest.mark.parametrize("beside", [{"blocked": ["SPY"]}, {"decision": "HOLD"}, {"dry_run": True}])
def test_the_guards_of_a_batch_know_the_everyday_names(beside):
    assert judged({"orders": [{"stock": "SPY", "side": "buy", "shares": 5}], **beside}) == "not_representable"


def test_a_name_that_the_bot_has_ignored_stays_ignored():
    rules = ContractRules(ignore_fields=frozenset({"shares"}))
    items = [SELL | {"pct": 25, "shares": 100}, BUY | {"shares": 100}]
    assert judged(items, rules) == [SELL | {"pct": 25}, "size_missing"]


def test_a_dialects_own_meaning_comes_before_a_synonym():
    assert judged([BUY | {"shares": 900}], declared(fields={"shares": "notional"})) == [BUY | {"notional": 900}]
    assert judged([BUY | {"qty": 900}], declared(fields={"quantity": "notional"})) == ["unknown_field"]
    never_sells = declared(words={"sell": "not_representable"})
    assert judged([{"ticker": "GLD", "side": "sell", "pct": 5}], never_sells) == ["not_representable"]


@pytest.mark.parametrize(
    ("inner", "expected"),
    [
        ({"coin": "SPY"}, TEN),
        ({}, TEN),
        ({"coin": None}, TEN),
        ({"coin": "SPY", "leverage": 1}, TEN),
        ({"coin": "QQQ"}, "duplicate_key"),
        ({"coin": "SPY", "leverage": 20}, "not_representable"),
    ],
)
def test_a_map_keyed_by_ticker_may_nest_its_fields(inner, expected):
    rules = declared(fields={"args.coin": "ticker", "args.signal": "action", "args.size": "quantity"})
    plan = {"SPY": {"args": {"signal": "buy", "size": 10, **inner}}}
    for body in (plan, {"actions": plan}):
        assert judged(body, rules) == [expected]
        oracles.examine(json.dumps(body).encode(), rules)


def test_a_veto_finds_a_nested_ticker():
    item = {"instrument": {"symbol": "SPY"}, "action": "open_long", "target_qty": 1}
    assert judged({"items": [item], "blocked": ["SPY"]}, in_dialect("valuecell")) == "not_representable"


@pytest.mark.parametrize(
    ("chosen", "body", "named"),
    [
        ("valuecell", {"items": [{"symbol": "ETH", "action": "open_long", "position_size_usd": 400}]}, None),
        (None, [{"symbol": "ETH", "action": "open_long"}], None),
        (None, [{"symbol": "ETH", "action": "open_long", "size_in_lots": 4, "leverage": 3}], None),
        (None, {"items": [{"symbol": "ETH", "action": "buy"}]}, None),
        (None, [{"symbol": "ETH", "action": "open_long", "position_size_usd": 400, "leverage": 3}], "nofx"),
        ("valuecell", [{"symbol": "ETH", "action": "open_long", "position_size_usd": 400}], "nofx"),
    ],
)
def test_a_hint_names_only_a_dialect_that_reads_the_response(chosen, body, named):
    decision = check(json.dumps(body), in_dialect(chosen))
    hint = (decision.reason or decision.verdicts[0].reason).partition("looks like the dialect ")[2]
    assert (hint.partition(":")[0] or None) == named
