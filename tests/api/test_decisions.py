"""Responses in, verdicts out."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import DATA, DECISIONS, batch, buy, outcomes, sell

FILES = ("cases.jsonl", "wrong-orders.jsonl", "lost-orders.jsonl")
CASES = [json.loads(line) for file in FILES for line in (DATA / file).read_bytes().splitlines()]
OUTPUTS = [json.loads(line)["text"] for line in (DATA / "model-outputs.jsonl").read_bytes().splitlines()]


def books(gateway, account):
    return gateway.get(f"/v1/accounts/{account}/portfolio")


def stored(gateway, account):
    return gateway.get(f"/v1/decisions?account={account}")["decisions"]


def at_once(work, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(work, items))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(gateway, case):
    status, decision, _ = gateway.call("POST", f"{DECISIONS}?dry_run=true", case["input"])
    if "no_order" in case or "only" in case:
        placed = [it for it in decision["verdicts"] if "order" in it]
        orders = [
            {"ticker": it["ticker"], "action": it["action"], "quantity": it["order"]["quantity"]} for it in placed
        ]
        assert orders == case.get("only") if orders else status in (200, 422) and decision["status"] != "admitted"
        return
    if "refused" in case:
        assert (status, decision["status"], decision["verdicts"]) == (422, "refused", [])
        assert decision["code"] in case["refused"]
        return
    assert status == 200
    assert decision["notes"] or not case.get("noted")
    for want, verdict in zip(case["verdicts"], decision["verdicts"], strict=True):
        for key in want.keys() & {"status", "ticker", "action", "reason"}:
            assert verdict[key] == want[key]
        assert verdict.get("code") in want.get("codes", [None])
        assert verdict.get("order", {}).get("quantity") == want.get("quantity")
        assert verdict["notes"] or not want.get("noted")


def test_recorded_outputs_place_only_orders_that_their_text_states(gateway, decisions):
    orders = 0
    for text in OUTPUTS:
        status, decision, _ = gateway.call("POST", decisions, text)
        assert status in (200, 422), text
        record = gateway.get(f"/v1/decisions/{decision['id']}")
        assert record["raw"] == text
        for verdict in (verdict for verdict in record["verdicts"] if "order" in verdict):
            orders += 1
            written = text[slice(*verdict["span"])]
            for value in (verdict["order"]["ticker"], verdict["order"]["side"], verdict["pct"]):
                assert re.search(rf"(?<![\w.-]){re.escape(value)}(?![\w.])", written, re.IGNORECASE), (value, text)
    assert orders > 30


def test_valid_siblings_trade_and_a_zero_sells_nothing(gateway, account):
    hold = {"ticker": "TLT", "action": "hold", "pct": 0}
    decision = gateway.submit(buy("SPY", pct=15), sell("GLD", pct=0), hold, account=account)
    assert (decision["status"], outcomes(decision)) == ("partial", ["admitted", "pct_out_of_range", "admitted"])
    assert decision["verdicts"][0]["order"].items() >= {"quantity": "30", "price": "500", "status": "filled"}.items()
    assert decision["verdicts"][1]["reason"] == "pct 0 outside (0, 100] on sell"
    after = books(gateway, account)
    assert (after["cash"], after["equity"], after["unrealised_pnl"]) == ("85000", "120000", "2000")
    held = {ticker: (it["quantity"], it["avg_price"]) for ticker, it in after["positions"].items()}
    assert held == {"GLD": ("100", "180"), "SPY": ("30", "500")}


def test_atomic_is_all_or_none(gateway, account):
    decision = gateway.submit(buy("SPY", pct=15), sell("GLD", pct=0), account=account, query="?atomic=true")
    assert outcomes(decision) == ["batch_rejected", "pct_out_of_range"]
    assert books(gateway, account)["cash"] == "100000"


def test_check_needs_no_account_and_stores_nothing(gateway):
    latest = gateway.get("/v1/decisions?limit=1")
    status, decision, _ = gateway.call("POST", "/v1/check", batch(sell("UNLISTED", pct=5), buy("BTCUSD", pct=1)))
    assert (status, outcomes(decision)) == (200, ["admitted", "admitted"])
    assert decision["verdicts"][1]["ticker"] == "BTC-USD"
    assert gateway.call("POST", "/v1/check", "I would wait.").status == 422
    assert gateway.get("/v1/decisions?limit=1") == latest


def test_a_refused_response_is_recorded(gateway, decisions):
    text = '{"actions": [{"ticker": "SPY", "action": "buy", "pct": 10'
    status, decision, _ = gateway.call("POST", decisions, text)
    assert (status, decision["code"], decision["verdicts"]) == (422, "response_truncated", [])
    assert gateway.get(f"/v1/decisions/{decision['id']}").items() >= (decision | {"raw": text}).items()


def test_a_dry_run_shows_its_orders_and_changes_nothing(gateway, account):
    before, actions = books(gateway, account), (buy("SPY", pct=15), buy("SAN", pct=1))
    decision = gateway.submit(*actions, account=account, query="?dry_run=true", key="k")
    assert decision["verdicts"][0]["order"].items() >= {"quantity": "30", "status": "dry_run"}.items()
    assert (books(gateway, account), stored(gateway, account)) == (before, [])
    assert gateway.get(f"/v1/accounts/{account}/questions") == {"questions": []}
    counts = [line for line in gateway.get("/metrics").splitlines() if f'_total{{account="{account}"' in line]
    assert {line.split()[-1] for line in counts} == {"0.0"}
    assert gateway.submit(*actions, account=account, key="k")["verdicts"][0]["order"]["status"] == "filled"


@pytest.mark.parametrize(("body", "status"), [(batch(buy("SPY", pct=10)), 200), (b"no idea", 422)])
def test_a_repeated_key_returns_the_first_reply(gateway, account, decisions, body, status):
    first, second = (gateway.call("POST", decisions, body, {"Idempotency-Key": "k"}) for _ in range(2))
    assert first[:2] == second[:2] == (status, first.body)
    assert (first.headers["Idempotent-Replayed"], second.headers["Idempotent-Replayed"]) == (None, "true")
    assert len(stored(gateway, account)) == 1


@pytest.mark.parametrize(("query", "pct"), [("", 11), ("?atomic=true", 10), ("?model=m", 10), ("?prompt=p", 10)])
def test_a_key_covers_the_body_and_the_parameters(gateway, account, decisions, query, pct):
    first = gateway.submit(buy("SPY", pct=10), account=account, key="k")
    status, problem, _ = gateway.call("POST", decisions + query, batch(buy("SPY", pct=pct)), {"Idempotency-Key": "k"})
    assert (status, problem["code"], problem["decision_id"]) == (409, "key_reused", first["id"])
    assert books(gateway, account)["cash"] == "90000"


def test_keys_are_per_account(gateway, account):
    mine, theirs = (gateway.submit(account=name, key="shared") for name in (account, "paper"))
    assert mine["id"] != theirs["id"]


def test_a_raced_key_trades_once(gateway, account, decisions):
    def send(pct):
        return gateway.call("POST", decisions, batch(buy("SPY", pct=pct)), {"Idempotency-Key": "k"})

    replies = at_once(send, [10, 20] * 16)
    (decision,) = stored(gateway, account)
    assert sorted(reply.status for reply in replies) == [200] * 16 + [409] * 16
    assert {reply.body.get("id") or reply.body["decision_id"] for reply in replies} == {decision["id"]}
    assert books(gateway, account)["cash"] == {"10": "90000", "20": "80000"}[decision["verdicts"][0]["pct"]]


def test_racing_orders_cannot_spend_the_same_cash(gateway, account):
    replies = at_once(lambda _: gateway.submit(buy("SPY", notional=30000), account=account), range(16))
    assert sorted(outcomes(reply)[0] for reply in replies) == ["admitted"] * 3 + ["insufficient_cash"] * 13
    assert books(gateway, account)["cash"] == "10000"


def test_a_question_is_answered_once(gateway, account):
    (verdict,) = gateway.submit(buy("SAN", quantity=10), account=account)["verdicts"]
    question = verdict["question"]
    assert (verdict["code"], question["options"]) == ("ambiguous_ticker", ["SAN.MC", "SAN.PA", "reject"])
    assert [it["question"] for it in gateway.get(f"/v1/accounts/{account}/questions")["questions"]] == [question]

    def answer(option):
        return gateway.call("POST", f"/v1/questions/{question['id']}/answer", {"option": option})

    assert answer("SPY").body["code"] == "invalid_option"
    replies = at_once(answer, ["SAN.PA"] * 8)
    assert sorted((it.status, it.body.get("code")) for it in replies) == [(200, None)] + [(409, "question_closed")] * 7
    assert books(gateway, account)["positions"]["SAN.PA"]["quantity"] == "10"
    assert gateway.get(f"/v1/accounts/{account}/questions") == {"questions": []}
