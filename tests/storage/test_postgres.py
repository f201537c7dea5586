"""What only PostgreSQL can get wrong: its connections, its locks, and several engines on one store."""

import asyncio
import sys
from contextlib import AsyncExitStack
from decimal import Decimal

import pytest

from contracts.market import Quote
from contracts.problems import Problem
from gateway.core.quotes import take_quotes
from gateway.storage import StoreError, open_store, postgres, servers, sessions
from gateway.storage.database import MOST_READS_WAITING, StoreBusy
from gateway.storage.store import open_snapshot
from tests.postgres import PASSWORD
from tests.storage.test_store import cash, history, loaded, on_a_loop, opened, running, spend, tamper

END_CONNECTIONS = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'ordergate'"


async def until(condition):
    async with asyncio.timeout(20):
        while not (await found if asyncio.iscoroutine(found := condition()) else found):  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(postgres, "_FROZEN_SECONDS", 0.5)
    monkeypatch.setattr(postgres, "_LOCK_SECONDS", 0.8)


@on_a_loop
async def test_commits_are_synchronous_whatever_the_url_says_and_sums_are_ints(postgres_url):
    async with opened(f"{postgres_url}&synchronous_commit=off") as store, store.database.transaction() as transaction:
        assert await transaction.fetch("SHOW synchronous_commit") == [("on",)]
        ((mark, total),) = await transaction.fetch("SELECT '?', sum(number) FROM migrations WHERE number = ?", 1)
        assert (mark, total, type(total)) == ("?", 1, int)


@on_a_loop
async def test_a_stronger_setting_for_commits_is_kept(postgres_url):
    url = f"{postgres_url}&synchronous_commit=remote_apply"
    async with opened(url) as store, store.database.transaction() as transaction:
        assert await transaction.fetch("SHOW synchronous_commit") == [("remote_apply",)]


@on_a_loop
async def test_nodes_that_start_together_migrate_once(postgres_url):
    assert [ledger.seq for ledger in await asyncio.gather(*(loaded(postgres_url) for _ in range(3)))] == [0, 0, 0]


@on_a_loop
async def test_two_nodes_make_one_history_even_under_a_stricter_default(postgres_url):
    url = f"{postgres_url}&default_transaction_isolation=serializable"
    async with running(url) as one, running(url) as two:
        for turn in range(10):
            first, second = await asyncio.gather(*(it.decide(spend(10, key=str(turn))) for it in (one, two)))
            assert (first.id, first.repeated) == (second.id, not second.repeated)
    assert cash(await loaded(url)) == 99_900


@pytest.mark.parametrize("by", ["notification", "poll"])
@on_a_loop
async def test_an_idle_node_follows_the_books_and_the_quotes(postgres_url, monkeypatch, by):
    monkeypatch.setattr(postgres, "_POLL_SECONDS", 0.05 if by == "poll" else 3600)
    if by == "poll":
        monkeypatch.setattr(postgres._Listener, "_on_notify", lambda self, connection, pid, channel, sender: None)
    async with running(postgres_url) as one, running(postgres_url) as two:
        await one.decide(spend(10))
        await until(lambda: cash(two.ledger) == 99_990)
        await one.run(lambda tx: take_quotes(tx, {"SPY": Quote(Decimal(1), Decimal(2))}))
        await until(lambda: two.ledger.quotes == one.ledger.quotes)


@on_a_loop
async def test_a_commit_wakes_no_other_store_in_the_database(postgres_url, cluster):
    async with running(postgres_url) as engine, opened(postgres_url) as same, opened(cluster.new_schema()) as other:
        for it in same, other:
            await it.database.leads("a")
            it.database._listener.notified.clear()
        await engine.decide(spend(10))
        await until(same.database._listener.notified.is_set)
        await other.database.leads("b")
        assert not other.database._listener.notified.is_set()


@on_a_loop
async def test_a_slow_read_never_takes_the_ledger_back(postgres_url, monkeypatch):
    async with running(postgres_url) as engine:
        refresh, reads, go_on = engine.store.refresh, [], asyncio.Semaphore(0)

        async def slow(reader, published):
            found = await refresh(reader, published)
            if reader is engine.store.database._readers:
                reads.append(published)
                await go_on.acquire()
            return found

        monkeypatch.setattr(engine.store, "refresh", slow)
        await until(lambda: reads)
        await engine.decide(spend(10))
        await engine.run(lambda tx: take_quotes(tx, {"SPY": Quote(Decimal(1), Decimal(2))}))
        go_on.release()
        await until(lambda: len(reads) == 2)
        assert (cash(reads[1]), reads[1].quotes_version) == (99_990, 1)


@on_a_loop
async def test_a_node_writes_nothing_to_a_store_that_has_gone_back(postgres_url):
    async with running(postgres_url) as engine:
        await engine.decide(spend(10))
        await tamper(postgres_url, "DELETE FROM journal WHERE seq = ?", engine.ledger.seq)
        with pytest.raises(Problem, match="could not commit"):
            await engine.decide(spend(10))
        assert await engine.store.database.fetch("SELECT max(seq) FROM journal") == [(1,)]


@on_a_loop
async def test_one_node_leads_an_account_until_its_connection_ends(postgres_url, cluster):
    async with opened(postgres_url) as one, opened(postgres_url) as two, opened(cluster.new_schema()) as stranger:
        asked = [(one, "a"), (two, "a"), (two, "b"), (one, "b"), (one, "a"), (stranger, "a")]
        assert [await it.database.leads(name) for it, name in asked] == [True, False, True, False, True, True]
        await asyncio.to_thread(cluster.sql, postgres_url, END_CONNECTIONS)
        await until(lambda: two.database.leads("a"))
        assert not await one.database.leads("a")


@on_a_loop
async def test_a_silent_node_loses_its_accounts(postgres_url, impatient):
    async with opened(postgres_url) as frozen, opened(postgres_url) as other:
        assert await frozen.database.leads("a")
        await asyncio.sleep(0.8)
        assert not await other.database.leads("a")
        frozen.database._listener._heartbeat.cancel()
        await until(lambda: other.database.leads("a"))
        assert not await frozen.database.leads("a")


@pytest.mark.parametrize("mid_statement", [False, True])
@on_a_loop
async def test_a_node_that_freezes_with_the_lock_loses_it_and_cannot_commit(postgres_url, impatient, mid_statement):
    async with running(postgres_url) as engine, opened(postgres_url) as frozen, frozen.database.transaction() as held:
        if mid_statement:
            await held._session.driver.prepare("SELECT 1")
        assert not (await engine.decide(spend(10))).refused
        with pytest.raises(StoreError):
            await held.commit([])
        held.is_committed = True


@on_a_loop
async def test_a_slow_statement_is_ended_and_the_next_one_works(postgres_url, monkeypatch):
    await loaded(postgres_url)
    monkeypatch.setattr(sessions, "STATEMENT_SECONDS", 0.5)
    async with opened(postgres_url) as store:
        with pytest.raises(StoreError, match="statement timeout"):
            await store.database.fetch("SELECT pg_sleep(30)")
        assert await store.database.fetch("SELECT 1") == [(1,)]


@on_a_loop
async def test_a_server_that_never_answers(monkeypatch):
    monkeypatch.setattr(servers, "CONNECT_SECONDS", 0.1)
    callers = []
    async with await asyncio.start_server(lambda _, caller: callers.append(caller), "127.0.0.1", 0) as mute:
        with pytest.raises(StoreError, match="did not answer in time"):
            await open_store(f"postgresql://nobody@127.0.0.1:{mute.sockets[0].getsockname()[1]}/store")
        for caller in callers:
            caller.close()


@on_a_loop
async def test_a_snapshot_stands_still_and_holds_up_no_write(postgres_url):
    with pytest.raises(StoreError, match="not an ordergate store"):
        await open_snapshot(postgres_url)
    live = await history(postgres_url)
    snapshot = await open_snapshot(postgres_url)
    async with running(postgres_url) as engine:
        await engine.decide(spend(1))
    assert await snapshot.fetch("SELECT max(seq) FROM journal") == [(live.seq,)]
    with pytest.raises(StoreError, match="read-only"):
        await snapshot.fetch("DELETE FROM journal")
    await snapshot.close()


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (PASSWORD, "wrong-sesame", "password authentication failed"),
        (PASSWORD, "open/sesame", "percent-encode"),
        (PASSWORD, "open#sesame", "percent-encode"),
        (PASSWORD, "open@sesame", "percent-encode"),
        (PASSWORD, "open@sesame,127.0.0.1", "percent-encode"),
        (PASSWORD, "[sesame]", "percent-encode"),
        ("postgresql://", "postgresql:/", "a postgresql:// URL"),
        ("postgresql://", "mysql://", "a postgresql:// URL"),
        ("/postgres?", "/missing?", '"missing" does not exist'),
    ],
)
@on_a_loop
async def test_a_bad_url_is_refused_without_its_password(postgres_url, right, wrong, message):
    with pytest.raises(StoreError, match=message) as caught:
        await open_store(postgres_url.replace(right, wrong))
    assert "sesame" not in str(caught.value) and caught.value.__cause__ is None


def test_a_database_that_cannot_be_a_store_is_left_alone(postgres_url, cluster):
    cluster.sql(postgres_url, "CREATE TABLE recipes (name TEXT)")
    with pytest.raises(StoreError, match="another program's tables"):
        asyncio.run(loaded(postgres_url))
    assert cluster.sql(postgres_url, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema") == "recipes"
    with pytest.raises(StoreError, match="UTF8"):
        asyncio.run(loaded(cluster.new_database("ENCODING 'LATIN1' TEMPLATE template0")))


def test_a_missing_driver_names_the_extra(postgres_url, monkeypatch):
    monkeypatch.setitem(sys.modules, "asyncpg", None)
    with pytest.raises(StoreError, match="-m pip install 'asyncpg>="):
        asyncio.run(loaded(postgres_url))


@on_a_loop
async def test_reads_wait_in_a_bounded_queue_that_keeps_no_node_from_following(postgres_url):
    async with running(postgres_url) as one, running(postgres_url) as two, AsyncExitStack() as stack:
        database = two.store.database
        await one.decide(spend(10))
        await until(lambda: cash(two.ledger) == 99_990)
        for pool in database._readers.pools:
            await stack.enter_async_context(pool.session())
        room = MOST_READS_WAITING - database._readers.waiting
        reads = [asyncio.create_task(database.fetch("SELECT 1")) for _ in range(600)]
        await one.decide(spend(10))
        await until(lambda: database._readers.waiting > len(database._readers.pools) + room)
        await stack.aclose()
        results = await asyncio.gather(*reads, return_exceptions=True)
        assert [type(it) for it in results] == [list] * room + [StoreBusy] * (600 - room)
        await until(lambda: cash(two.ledger) == 99_980)
        assert not two.writer.failing
