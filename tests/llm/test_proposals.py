"""`POST /v1/accounts/{account}/proposals`, on a real server that calls a scripted model through the real SDK."""

import asyncio
import http.client
import json
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import aiohttp
import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from contracts.problems import Problem
from gateway.api.server import CannotStart, serving
from gateway.config import parse_config
from gateway.config.tokens import hash_of, new_secret
from gateway.core.decide import require_submittable
from tests.harness import CONFIG, Core, Gateway, buy, eventually, outcomes, sell
from tests.history.stores import ordergate
from tests.llm.scripted import ACT, PASS, VETO, fails, proposes, says

PROPOSALS = "/v1/accounts/paper/proposals"
ASK = {"messages": [{"role": "user", "content": "Rebalance."}]}
SPY, ZERO, ONE = buy("SPY", quantity=1), sell("GLD", pct=0), sell("GLD", quantity=1)
KEY = "sk-test-0123456789abcdefghij"
BOT, OPERATOR = new_secret(), new_secret()
TOKENS = f"""
[tokens]
bot = {{ role = "bot", accounts = ["paper"], sha256 = "{hash_of(BOT)}" }}
ops = {{ role = "operator", sha256 = "{hash_of(OPERATOR)}" }}
"""


@pytest.fixture(scope="module")
def plain(model, tmp_path_factory):
    config = CONFIG + model.config('api_key_env = "MODEL_KEY"') + TOKENS
    with Gateway(tmp_path_factory.mktemp("plain"), config, env=os.environ | {"MODEL_KEY": KEY}) as gateway:
        gateway.token = OPERATOR
        yield gateway


@pytest.fixture(scope="module")
def judged(model, tmp_path_factory):
    config = CONFIG + model.config("decide = true\njudge = true\n[budget]\nmax_repairs = 1")
    with Gateway(tmp_path_factory.mktemp("judged"), config) as gateway:
        yield gateway


def propose(gateway, query="", key=None, status=200, token=None, **body):
    response = gateway.call("POST", PROPOSALS + query, ASK | body, {"Idempotency-Key": key} if key else {}, token)
    assert response.status == status, response.body
    return response.body


def summary(decision):
    return tuple(decision["loop"][name] for name in ("state", "attempts", "calls", "http_requests"))


def orders(gateway):
    return gateway.get("/v1/accounts/paper/orders?limit=500")["orders"]


def total(gateway, name, **labels):
    samples = (it for family in text_string_to_metric_families(gateway.get("/metrics")) for it in family.samples)
    return sum(
        it.value for it in samples if it.name == f"ordergate_{name}_total" and labels.items() <= it.labels.items()
    )


def test_wrong_then_correct_takes_2_attempts_and_4_calls(judged, model):
    model.script(proposes(SPY, ZERO), proposes(ONE), decide=ACT, judge=PASS)
    before = len(orders(judged))
    decision = propose(judged)
    assert summary(decision) == ("accepted", 2, 4, 4)
    assert decision["loop"]["tokens"] == {"prompt": 40, "completion": 20}
    assert [it["order"]["status"] for it in decision["verdicts"]] == ["filled", "filled"]
    assert len(orders(judged)) == before + 2

    record = judged.get(f"/v1/decisions/{decision['id']}")
    steps = record["loop"]["steps"]
    told = [(step["step"], step["result"]) for step in steps]
    assert told == [("decide", "act"), ("generate", "partial"), ("repair", "admitted"), ("judge", "pass")]
    assert (steps[1]["raw"], outcomes(steps[1])) == (
        proposes(SPY, ZERO).body.decode(),
        ["admitted", "pct_out_of_range"],
    )
    assert json.loads(record["raw"][slice(*record["verdicts"][1]["span"])]) == ONE
    listed = judged.get("/v1/decisions?limit=1")["decisions"][0]
    assert (listed["loop"], listed["model"]) == (decision["loop"], "scripted")


@pytest.mark.parametrize(("answer", "code"), [(VETO, "vetoed"), (says("Hard to say."), "not_judged")])
def test_a_lasting_judge_failure_takes_5_calls_and_ends_in_review(judged, model, answer, code):
    model.script(proposes(SPY), decide=ACT, judge=answer)
    before = orders(judged)
    decision = propose(judged)
    assert (summary(decision), outcomes(decision)) == (("review", 2, 5, 5), [code])
    assert model.steps == ["decide", "generate", "judge", "generate", "judge"] and orders(judged) == before


@pytest.mark.parametrize("how", [{"budget": {"max_calls": 0}}, {"query": "?max_calls=0"}])
def test_no_calls_makes_no_request_and_ends_in_review(judged, model, how):
    model.script(proposes(SPY))
    decision = propose(judged, status=422, **how)
    assert (summary(decision), decision["code"], model.requests) == (("review", 0, 0, 0), "no_proposal", [])
    assert judged.get(f"/v1/decisions/{decision['id']}")["loop"] == decision["loop"] | {"steps": []}


def test_an_attempt_of_171_s_in_180_starts_no_second_and_returns_its_valid_actions(model, tmp_path):
    config = parse_config(CONFIG + model.config("[budget]\nseconds = 180"))
    model.script(proposes(SPY, ZERO), proposes(ONE))

    async def main():
        async with (
            serving(config, str(tmp_path / "db"), stopwatch=lambda: 171.0 * len(model.requests)) as server,
            aiohttp.ClientSession() as client,
            client.post(server.url + PROPOSALS, json=ASK) as response,
        ):
            return await response.json()

    decision = asyncio.run(main())
    assert (summary(decision), outcomes(decision)) == (("partial", 1, 1, 1), ["admitted", "pct_out_of_range"])
    assert (decision["loop"]["ended"], decision["loop"]["seconds"]) == ("deadline", 171)


def test_a_repeated_wrong_value_stops_after_2_attempts(plain, model):
    model.script(proposes(ZERO), proposes(sell("GLD", pct="0.0", reason="sure")), proposes(ONE))
    decision = propose(plain)
    assert (summary(decision), decision["loop"]["ended"]) == (("review", 2, 2, 2), "unchanged")


def test_a_trickling_server_is_cut_off_at_the_deadline(plain, model):
    model.script(proposes(SPY, ZERO), proposes(ONE).but(trickle=0.1))
    decision = propose(plain, budget={"seconds": 1.5})
    assert (summary(decision), decision["loop"]["ended"]) == (("partial", 2, 2, 2), "deadline")
    eventually(lambda: model.abandoned)


def test_asking_for_more_never_raises_the_budget(plain, model):
    model.script(says("Buy gold."))
    decision = propose(plain, "?max_repairs=9", status=422, budget={"max_calls": 50, "max_repairs": 50})
    assert (summary(decision), decision["code"]) == (("review", 3, 3, 3), "no_decision")


def test_retries_and_repaired_rejections_are_each_counted_once(plain, model):
    counted = {
        ("model_calls",): 3,
        ("model_http_requests",): 4,
        ("model_tokens", ("kind", "prompt")): 30,
        ("loops", ("state", "partial")): 1,
        ("decisions",): 1,
        ("refusals", ("code", "no_decision")): 1,
        ("rejections", ("code", "size_missing")): 1,
        ("rejections", ("code", "pct_out_of_range")): 1,
        ("actions", ("status", "admitted")): 1,
    }
    before = {key: total(plain, key[0], **dict(key[1:])) for key in counted}
    model.script(fails(503), says("Hm."), proposes(buy("SPY"), ZERO), proposes(SPY, ZERO))
    decision = propose(plain, "?prompt=counted")
    assert summary(decision) == ("partial", 3, 3, 4)
    assert {key: total(plain, key[0], **dict(key[1:])) - before[key] for key in counted} == counted
    logged = [line["code"] for line in plain.logs() if line.get("decision") == decision["id"] and "code" in line]
    assert sorted(logged) == ["no_decision", "pct_out_of_range", "size_missing"]
    eventually(lambda: "size_missing" in json.dumps(plain.get("/v1/stats")))


def test_a_repeated_key_calls_no_model_even_at_the_same_time(plain, model):
    model.script(proposes(SPY).but(delay=0.2), proposes(ONE))
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: propose(plain, key="once"), range(4))
    assert others == [first] * 3 and propose(plain, key="once") == first
    assert propose(plain, key="once", status=409, temperature=1)["decision_id"] == first["id"]
    assert len(model.requests) == 1


def test_a_caller_who_leaves_stops_the_spending_and_executes_nothing(plain, model):
    model.script(proposes(SPY, ZERO), proposes(ONE).but(delay=30))
    before, headers = orders(plain), {"Authorization": f"Bearer {OPERATOR}", "Idempotency-Key": "left"}
    with closing(http.client.HTTPConnection(plain.url.removeprefix("http://"))) as connection:
        connection.request("POST", PROPOSALS + "?prompt=left", json.dumps(ASK), headers)
        eventually(lambda: len(model.requests) == 2)
    (record,) = eventually(lambda: plain.get("/v1/decisions?prompt=left")["decisions"])
    assert (record["loop"]["ended"], outcomes(record)) == ("caller_left", ["no_proposal", "pct_out_of_range"])
    assert eventually(lambda: model.abandoned) and orders(plain) == before
    model.script(proposes(SPY))
    assert propose(plain, "?prompt=left", key="left")["loop"]["state"] == "accepted"


def test_only_an_operator_confirms_a_repaired_full_exit(plain, model):
    model.script(proposes(sell("AAPL", pct=0)), proposes(sell("AAPL", quantity=40)))
    decision = propose(plain, token=BOT)
    assert (decision["loop"]["state"], outcomes(decision)) == ("review", ["repaired_full_exit"])
    path = f"/v1/questions/{decision['verdicts'][0]['question']['id']}/answer"
    assert plain.call("POST", path, {"option": "approve"}, token=BOT).status == 403
    assert plain.call("POST", path, {"option": "approve"}).body["verdicts"][0]["order"]["quantity"] == "40"


def test_a_vetoed_set_leaves_no_question(judged, model):
    model.script(proposes(sell("AAPL", pct=0)), proposes(sell("AAPL", pct=100)), decide=ACT, judge=VETO)
    (verdict,) = propose(judged)["verdicts"]
    assert verdict["code"] == "vetoed" and "question" not in verdict


def test_the_final_admission_meets_the_account_as_it_is_then_and_adds_nothing_unjudged(judged, model):
    def move():
        judged.submit(sell("TLT", pct=100), buy("AAPL", quantity=1))

    model.script(proposes(sell("TLT", pct=5), sell("AAPL", quantity=41), SPY), decide=ACT, judge=PASS.but(before=move))
    assert outcomes(propose(judged)) == ["no_position", "not_judged", "admitted"]


def test_an_atomic_batch_is_repaired_whole_or_not_executed(plain, model):
    model.script(proposes(SPY, ZERO), proposes(ONE), proposes(SPY, ZERO), proposes())
    assert outcomes(propose(plain, "?atomic=true")) == ["admitted", "admitted"]
    assert outcomes(propose(plain, "?atomic=true")) == ["batch_rejected", "withdrawn"]


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/v1/accounts/nobody/proposals", ASK, 404),
        (PROPOSALS + "?dry_run=true", ASK, 400),
        (PROPOSALS + "?bot=another", ASK, 403),
        (PROPOSALS, {"messages": []}, 400),
        (PROPOSALS, {"messages": ["hi"]}, 400),
        (PROPOSALS, {"messages": [{"role": "user", "content": "\ud800"}]}, 400),
        (PROPOSALS, ASK | {"budget": {"max_call": 1}}, 400),
        (PROPOSALS, ASK | {"budget": {"seconds": -1}}, 400),
    ],
)
def test_a_bad_request_spends_nothing(plain, model, path, body, status):
    model.script(proposes(SPY))
    assert (plain.call("POST", path, body).status, model.requests) == (status, [])


def test_an_account_with_a_broker_needs_a_key():
    ledger = Core().ledger
    accounts = {"live": replace(ledger.settings("paper"), executor="broker")}
    ledger = replace(ledger, policy=replace(ledger.policy, accounts=accounts))
    require_submittable(ledger, "live", "a-key")
    with pytest.raises(Problem, match="Idempotency-Key"):
        require_submittable(ledger, "live", None)


def test_the_key_and_the_server_reach_no_log_or_store(plain, model):
    model.script(fails(400, message=f"what is {KEY}?"))
    assert "what is [key]?" in propose(plain, status=422)["reason"]
    assert model.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    kept = b"".join(path.read_bytes() for path in plain.folder.iterdir() if path != plain.config)
    assert KEY.encode() not in kept and model.url.encode() not in kept


def test_a_reload_takes_a_new_budget_and_refuses_a_new_model(judged, model):
    original = judged.config.read_text()
    statuses = []
    for text in (original.replace("judge = true", ""), original + "max_calls = 0"):
        judged.config.write_text(text)
        statuses.append(judged.call("POST", "/v1/policy/reload").status)
    assert statuses == [400, 200] and propose(judged, status=422)["loop"]["ended"] == "max_calls"
    judged.config.write_text(original)
    assert judged.call("POST", "/v1/policy/reload").status == 200


def test_replay_reproduces_what_the_loop_held_back_and_the_audit_covers_its_steps(judged, model):
    for repair, judge, code in [
        (proposes(sell("GLD", pct=100)), PASS, "repaired_full_exit"),
        (proposes(ONE), VETO, "vetoed"),
        (proposes(), PASS, "withdrawn"),
    ]:
        model.script(proposes(SPY, ZERO), repair, decide=ACT, judge=judge)
        last = propose(judged)
        assert outcomes(last)[1] == code
    replayed = ordergate("replay", "--json", "--db", store := judged.folder / judged.db)
    assert replayed.exit_code == 0, replayed.output
    report = json.loads(replayed.stdout.splitlines()[-1])
    assert (report["decisions"], report["changed"]) == (len(judged.get("/v1/decisions?limit=500")["decisions"]), 0)
    assert ordergate("audit", "verify", "--db", store).exit_code == 0

    with (
        closing(sqlite3.connect(store)) as live,
        closing(sqlite3.connect(judged.folder / "copy")) as copy,
    ):
        live.backup(copy)
        copy.execute("UPDATE loop_steps SET body = x'5b5d' WHERE seq = ?", (int(last["id"][:10], 16),))
        copy.commit()
    edited = ordergate("audit", "verify", "--db", judged.folder / "copy")
    assert edited.exit_code == 1 and f"steps of decision {last['id']}" in edited.output


def test_an_unset_key_variable_stops_start_up(model, tmp_path):
    config = parse_config(CONFIG + model.config('api_key_env = "NO_SUCH_MODEL_KEY"'))
    with pytest.raises(CannotStart, match="NO_SUCH_MODEL_KEY, which is not set"):
        asyncio.run(serving(config, str(tmp_path / "db")).__aenter__())
