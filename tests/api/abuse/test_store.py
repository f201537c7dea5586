"""A store that is full, locked or behind loses nothing that was acknowledged."""

import asyncio
import resource
import sqlite3
from contextlib import closing
from itertools import count

import pytest

from contracts.problems import Problem
from gateway.runtime.engine import Engine
from gateway.storage import open_store
from gateway.storage.database import StoreBusy
from tests.api.abuse.abusers import ORDER, STATE, connect, reply_on, request, set_state, verifies
from tests.harness import DECISIONS, Gateway, eventually


def submit(gateway, key):
    return gateway.call("POST", DECISIONS, ORDER, {"Idempotency-Key": str(key)})


def is_ready(gateway):
    return gateway.call("GET", "/readyz").status == 200


def failed_commits(gateway):
    lines = gateway.get("/metrics").splitlines()
    return next(float(it.split()[1]) for it in lines if it.startswith("ordergate_commit_failures_total"))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_refuses_orders_until_there_is_room_again(tmp_path):
    with Gateway(tmp_path) as gateway:
        pid, acknowledged = gateway.process.pid, []
        usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        written = (tmp_path / f"{gateway.db}-wal").stat().st_size
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (written + 400_000, usual[1]))
        while (reply := submit(gateway, len(acknowledged))).status == 200:
            acknowledged.append(reply.body)
        assert acknowledged
        assert (reply.status, reply.body["code"], reply.headers["Retry-After"]) == (503, "store_unavailable", "1")
        # The gateway's own try, a second later, must not be one that fits into what is left.
        failures = failed_commits(gateway)
        eventually(lambda: is_ready(gateway) or failed_commits(gateway) > failures)
        assert not is_ready(gateway)
        assert gateway.call("POST", "/v1/check", ORDER).status == 200
        assert gateway.get("/v1/accounts/paper/portfolio")["cash"] == str(100_000 - len(acknowledged))

        resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
        eventually(lambda: is_ready(gateway))
        acknowledged.append(submit(gateway, len(acknowledged)).body)
        assert [submit(gateway, key).body for key in range(len(acknowledged))] == acknowledged
    assert verifies(gateway)
    with closing(sqlite3.connect(tmp_path / gateway.db)) as store:
        assert store.execute("SELECT count(*) FROM decisions").fetchone() == (len(acknowledged),)


def test_behind_a_lock_the_queue_fills_and_a_halt_goes_first(tmp_path):
    heavy = request("POST", DECISIONS, ORDER.ljust(2**20))
    with Gateway(tmp_path) as gateway, closing(sqlite3.connect(tmp_path / gateway.db)) as other:
        other.execute("BEGIN IMMEDIATE")
        clients = []
        # A dry run is read after the decision before it, so no decision is turned away by the reader.
        for number in count():
            clients.append(connect(gateway, heavy))
            assert gateway.call("POST", f"{DECISIONS}?dry_run=true", ORDER.ljust(2**20)).status == 200
            if "\nordergate_queue_length 40.0" in gateway.get("/metrics"):
                break
            assert number < 200
        status, problem, headers = submit(gateway, "late")
        assert (status, problem["code"], headers["Retry-After"]) == (503, "overloaded", "1")
        with connect(gateway, request("PUT", STATE, b'{"state": "halted", "reason": "test"}')) as halting:
            eventually(lambda: "\nordergate_queue_length 40.0" not in gateway.get("/metrics"))
            other.rollback()
            assert reply_on(halting)[0] == 200
        replies = [reply_on(client) for client in clients]
        for client in clients:
            client.close()
        decided = [body for status, body, _ in replies if status == 200]
        assert {status for status, _, _ in replies} <= {200, 503}
        assert sum(it["verdicts"][0].get("code") == "halted" for it in decided) >= 30
        assert {it["id"] for it in gateway.get("/v1/decisions?limit=500")["decisions"]} == {it["id"] for it in decided}
        assert is_ready(gateway) and set_state(gateway, "active").status == 200
    assert verifies(gateway)


def test_a_halt_that_meets_a_lock_holds_and_is_stored_first(tmp_path):
    with Gateway(tmp_path) as gateway, closing(sqlite3.connect(tmp_path / gateway.db)) as other:
        other.execute("BEGIN IMMEDIATE")
        status, problem, _ = set_state(gateway, "halted")
        assert (status, problem["in_force"]) == (503, "this_node") and "the halt is in force" in problem["detail"]
        assert gateway.call("POST", f"{DECISIONS}?dry_run=true", ORDER).body["verdicts"][0]["code"] == "halted"
        with connect(gateway, request("POST", DECISIONS, ORDER)) as waiting:
            other.rollback()
            assert reply_on(waiting)[1]["verdicts"][0]["code"] == "halted"
        assert [it["state"] for it in gateway.get("/v1/state/history")["controls"]] == ["halted"]
    assert verifies(gateway)


def test_other_urgent_work_cannot_take_the_place_of_an_operators_halt(tmp_path):
    async def scenario():
        store = await open_store(str(tmp_path / "gateway.db"))
        engine = Engine(store, await store.load())
        with pytest.raises(Problem, match="queue is full"):
            for _ in range(1000):
                engine.run(lambda _: None, urgent=True)
        done = await engine.run(lambda _: "halted", urgent=True, reserved=True)
        await engine.stop()
        await store.close()
        return done

    assert asyncio.run(scenario()) == "halted"


def test_reads_wait_in_a_bounded_queue(tmp_path):
    async def scenario():
        store = await open_store(str(tmp_path / "gateway.db"))
        results = await asyncio.gather(*(store.database.fetch("SELECT 1") for _ in range(600)), return_exceptions=True)
        results.append(await store.database.fetch("SELECT 1"))
        await store.close()
        return [it if isinstance(it, list) else type(it) for it in results]

    *burst, afterwards = asyncio.run(scenario())
    # A read that ends while the others are being queued leaves room for one more.
    assert (burst[:512], afterwards) == ([[(1,)]] * 512, [(1,)])
    assert StoreBusy in burst[512:]
