"""The scorecard's routes, on a real server."""

import gzip
import json
import os
import sqlite3
from collections import Counter
from contextlib import closing
from decimal import Decimal

import pytest

from contracts.brokers import Holding, Holdings
from gateway.core.reconcile import adopt, differences, reconcile
from tests.api.team import ACCOUNTS, acting_as, entries
from tests.executors.alpaca import Alpaca
from tests.executors.standin import KEYS
from tests.harness import DECISIONS, Gateway, buy, sell
from tests.llm.scripted import ScriptedModel, proposes, says
from tests.risk.limits.test_adopted import opened_with
from tests.storage.samples import BROKER, STORE, STORES

FIGURES = "decisions", "refused", "repaired", "actions", "rejected"


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as running:
        yield running


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model):
    with Gateway(tmp_path_factory.mktemp("scorecard"), ACCOUNTS + entries() + model.config()) as running:
        yield running


@pytest.fixture(autouse=True)
def as_operator(gateway):
    acting_as(gateway, "operator")


def rows(gateway, query):
    return {it["name"]: tuple(it[name] for name in FIGURES) for it in gateway.get(f"/v1/scorecard?{query}")["rows"]}


def listed(gateway, query):
    return [it["id"] for it in gateway.get(f"/v1/scorecard/decisions?{query}")["decisions"]]


def test_it_counts_a_decision_as_soon_as_it_is_answered_and_only_once(gateway):
    for number in range(1, 4):
        for _ in range(2):
            gateway.submit(buy("SPY", quantity=1), sell("GLD", pct=0), query="?model=now", key=f"key{number}")
        gateway.submit(sell("GLD", pct=0), query="?model=now&dry_run=true")
        assert rows(gateway, "model=now") == {"now": (number, 0, 0, 2 * number, number)}


def test_an_exit_and_an_answer_are_not_the_bots_decisions(gateway):
    sent = acting_as(gateway, "twin").submit(buy("QQQ", quantity=1, stop_loss=390), buy("SAN", notional=800))
    question = sent["verdicts"][1]["question"]
    answered = gateway.call("POST", f"/v1/questions/{question['id']}/answer", {"option": "reject"})
    assert answered.status == 200, answered.body
    assert acting_as(gateway, "operator").call("PUT", "/v1/quotes", {"QQQ": "380"}).status == 200
    assert len(gateway.get("/v1/decisions?bot=twin")["decisions"]) == 3
    assert rows(gateway, "by=bot&bot=twin") == {"twin": (1, 0, 0, 2, 0)}
    assert listed(gateway, "bot=twin") == [sent["id"]]


@pytest.mark.parametrize(("name", "first"), [("zero", proposes(sell("GLD", pct=0))), ("cut", says('{"actions": [{'))])
def test_a_second_attempt_is_a_repair(gateway, model, name, first):
    model.script(first, proposes(sell("GLD", quantity=1)))
    ask = {"messages": [{"role": "user", "content": "Rebalance."}]}
    assert gateway.call("POST", f"/v1/accounts/paper/proposals?prompt={name}", ask).body["status"] == "admitted"
    assert rows(gateway, f"by=prompt&prompt={name}") == {name: (1, 0, 1, 1, 0)}


def test_a_list_is_paged_and_stays_as_it_was_counted(gateway):
    ids = [gateway.call("POST", f"{DECISIONS}?model=paged", "hello").body["id"] for _ in range(3)]
    through = gateway.get("/v1/scorecard")["through"]
    gateway.call("POST", f"{DECISIONS}?model=paged", "hello")
    query = f"model=paged&unlabelled=prompt&figure=failed&code=no_decision&through={through}&limit=2"
    assert listed(gateway, query) + listed(gateway, f"{query}&before={ids[1]}") == ids[::-1]


def test_a_token_sees_only_its_accounts(gateway):
    gateway.submit(query="?model=secret")
    theirs = gateway.submit(account="other", query="?model=shared")
    assert rows(gateway, "by=account").keys() == {"paper", "other"}
    for name in ("outsider", "stranger"):
        acting_as(gateway, name)
        assert [*rows(gateway, "by=model&baseline=secret"), *rows(gateway, "by=account")] == ["shared", "other"]
        assert listed(gateway, "") == [theirs["id"]]
        assert gateway.call("GET", "/v1/scorecard?account=paper").status == 403


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("?by=ticker", "by"),
        ("?account=Paper", "no account Paper"),
        ("?since=2026-01-02T00:00:00Z&until=2026-01-01T00:00:00Z", "since must be earlier"),
        ("/decisions?figure=repaired&code=halted", "code goes with"),
        ("/decisions?model=a&unlabelled=model", "not both"),
    ],
)
def test_a_bad_query_is_refused(gateway, query, words):
    response = gateway.call("GET", f"/v1/scorecard{query}")
    assert response.status in (400, 404) and words in response.body["detail"]


def test_money_that_is_adopted_from_a_broker_is_a_transfer():
    core, transfers = opened_with("", SPY=10), []
    core.committed = lambda tx: transfers.extend(tx.transfers)
    richer = Holdings(Decimal(150_000), {"SPY": Holding(Decimal(10))}, frozenset())
    core.run(reconcile, "main", richer, differences(core.ledger, "main", richer))
    core.run(adopt, "main", "ann", "a deposit at the broker")
    assert [(it.before.equity, it.after.equity) for it in transfers] == [(105_000, 155_000)]


@pytest.mark.parametrize("sample", sorted(STORES.glob("*/")), ids=lambda folder: folder.name)
def test_a_store_of_an_earlier_release_is_scored_from_its_records(sample, tmp_path):
    (db := tmp_path / "gateway.db").write_bytes(gzip.decompress((sample / STORE).read_bytes()))
    with closing(sqlite3.connect(db)) as store:
        stored = [tuple(map(json.loads, it)) for it in store.execute("SELECT context, reply FROM decisions")]
    expected = Counter()
    for reply in (reply for context, reply in stored if not context.keys() & {"exit_id", "answer"}):
        statuses = [it["status"] for it in reply["verdicts"]]
        expected.update(decisions=1, actions=len(statuses), rejected=statuses.count("rejected"))
        expected.update(refused=int(reply["status"] == "refused"), repaired=int('_repaired"' in json.dumps(reply)))
    with Alpaca() as alpaca:
        config = (sample / "gateway.toml").read_text() + alpaca.account(BROKER)
        with Gateway(tmp_path, config, env=os.environ | KEYS) as gateway:
            found = rows(gateway, "by=account").values()
    assert dict(zip(FIGURES, map(sum, zip(*found, strict=True)), strict=True)) == expected
    assert expected["repaired"] and expected["decisions"] < len(stored)
