"""Which server a node settles on, and what it answers while a commit has not reached the standby."""

import asyncio
from contextlib import contextmanager

import pytest

from contracts.problems import Problem
from gateway.storage import StoreError, open_store, postgres, servers
from gateway.storage.store import open_snapshot
from tests.harness import eventually
from tests.postgres import Cluster, url_for
from tests.relay import Relay
from tests.storage.test_postgres import until
from tests.storage.test_store import cash, loaded, on_a_loop, opened, running, spend

WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


async def port_of(reader):
    return (await reader.fetch("SELECT inet_server_port()"))[0][0]


@on_a_loop
async def test_nodes_find_the_primary_follow_a_promotion_and_never_go_back(cluster, monkeypatch):
    monkeypatch.setattr(servers, "_WATCH_SECONDS", 0.05)
    monkeypatch.setattr(postgres, "_POLL_SECONDS", 3600)
    with Cluster() as old, Cluster(standby_of=old) as new, Relay(old.port) as silent:
        silent.is_cut = True
        async with opened(url_for(silent, new, old)) as store:
            assert await port_of(store.database) == old.port
        with pytest.raises(StoreError, match="it is a standby"):
            await open_store(url_for(new))
        with pytest.raises(StoreError, match="two primaries"):
            await open_store(url_for(cluster, old))

        url = url_for(old, new)
        async with running(url) as one, running(url) as two:
            await one.decide(spend(10))
            assert await one.store.database.leads("live")
            for location, server in {url_for(new): new, url: old, f"{url}?target_session_attrs=standby": new}.items():
                snapshot = await open_snapshot(location)
                assert await port_of(snapshot) == server.port
                await snapshot.close()

            # The old primary runs on, and would take writes.
            new.promote()
            old.configure("synchronous_standby_names", "")
            for it in one, two:
                await until(lambda it=it: it.store.database._listener._servers._timeline == 2)
                assert await port_of(it.store.database) == new.port
            await until(lambda: two.store.database.leads("live"))
            assert not await one.store.database.leads("live")
            await until(lambda: cash(two.ledger) == 99_990)
            await one.decide(spend(10))
            await until(lambda: cash(two.ledger) == 99_980)
            assert cash(await loaded(url)) == 99_980

            new.crash()
            for _ in range(2):
                with pytest.raises(Problem, match="could not commit"):
                    await one.decide(spend(10))
            with pytest.raises(StoreError, match="host 1: it was the primary before a failover"):
                async with one.store.database.transaction():
                    pass
        assert old.sql(old.url(), "SELECT count(*) FROM decisions") == "1"


@on_a_loop
async def test_two_ways_to_one_primary_are_not_two_primaries(cluster, postgres_url):
    with Relay(cluster.port) as relay:
        async with opened(url_for(relay, cluster) + "?" + postgres_url.partition("?")[2]) as store:
            assert await port_of(store.database) == cluster.port


@on_a_loop
async def test_a_read_only_server_is_refused_by_name(postgres_url):
    with pytest.raises(StoreError, match="turn default_transaction_read_only off"):
        await open_store(f"{postgres_url}&default_transaction_read_only=on")


@on_a_loop
async def test_one_missed_heartbeat_replaces_every_connection(cluster, postgres_url, monkeypatch):
    monkeypatch.setattr(postgres, "_SILENT_SECONDS", 0.5)
    monkeypatch.setattr(servers, "CONNECT_SECONDS", 1)
    with Relay(cluster.port) as relay:
        async with running(postgres_url.replace(f":{cluster.port}/", f":{relay.port}/")) as engine:
            database = engine.store.database
            await asyncio.gather(*(database.fetch("SELECT 1") for _ in range(4)), database.leads("live"))
            relay.is_cut = True
            with pytest.raises(StoreError, match="closed"):
                await database.fetch("SELECT 1")
            assert not any(it._session.is_open for it in (database._writer, *database._readers.pools))
            relay.is_cut = False
            await engine.decide(spend(10))


@contextmanager
def standby_away(cluster):
    """Every commit that writes waits for a standby that never comes."""
    cluster.configure("synchronous_standby_names", "absent")
    try:
        # The checkpointer passes the setting on to the other processes.
        cluster.sql(cluster.url(), "CHECKPOINT")
        yield
    finally:
        cluster.configure("synchronous_standby_names", "")
        eventually(lambda: not is_waiting(cluster))


def is_waiting(cluster):
    return cluster.sql(cluster.url(), f"SELECT count(*) {WAITING}") != "0"


@on_a_loop
async def test_a_commit_whose_wait_is_cancelled_is_acknowledged_by_no_node(cluster, postgres_url):
    async with running(postgres_url) as one, running(postgres_url) as two:
        with standby_away(cluster):
            first = asyncio.create_task(one.decide(spend(10, key="once")))
            await until(lambda: is_waiting(cluster))
            cluster.sql(cluster.url(), f"SELECT pg_cancel_backend(pid) {WAITING}")
            with pytest.raises(Problem, match="could not commit"):
                await first
            await one.stop()
            again = asyncio.create_task(two.decide(spend(10, key="once")))
            await until(lambda: again.done() or (cash(two.ledger) == 99_990 and is_waiting(cluster)))
            await asyncio.wait([again], timeout=0.2)
            assert not again.done()
        assert (await again).repeated and cash(two.ledger) == 99_990


@on_a_loop
async def test_a_commit_that_times_out_stays_unseen_until_the_standby_has_it(cluster, postgres_url):
    async with running(postgres_url) as engine:
        with standby_away(cluster):
            engine.store.database._writer._session.timeout = 0.5
            with pytest.raises(Problem, match="could not commit"):
                await engine.decide(spend(10, key="once"))
            await until(lambda: is_waiting(cluster))
            assert await engine.store.database.fetch("SELECT count(*) FROM decisions") == [(0,)]
            # Nor does it hold the lock that the server's other stores need for their notifications.
            await engine.store.database.fetch("SELECT pg_notify('another_store', '')::text")
        assert (await engine.decide(spend(10, key="once"))).repeated and cash(engine.ledger) == 99_990
