"""A real PgBouncer between the gateway and PostgreSQL."""

import asyncio
import subprocess

import asyncpg
import pytest

from gateway.storage import StoreError, open_store, sessions
from gateway.storage.store import open_snapshot
from tests.harness import ORDERGATE
from tests.postgres import PASSWORD
from tests.storage.test_postgres import until
from tests.storage.test_store import cash, on_a_loop, opened, running, spend

# The usual answer to "unsupported startup parameter". PgBouncer then drops these without a word.
IGNORED = (
    "synchronous_commit,plan_cache_mode,jit,statement_timeout,lock_timeout,idle_session_timeout,"
    "idle_in_transaction_session_timeout,options,search_path"
)
TABLES = "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"


@pytest.fixture(scope="module")
def unused(cluster):
    return cluster.new_database()


@pytest.mark.parametrize("mode", ["transaction", "statement"])
@pytest.mark.parametrize(("round_robin", "servers"), [(0, 1), (0, 3), (1, 2), (1, 3)])
@on_a_loop
async def test_shared_sessions_are_refused_and_left_as_they_were(cluster, unused, mode, round_robin, servers):
    settings = {"pool_mode": mode, "server_round_robin": round_robin, "default_pool_size": servers}
    with cluster.pooled(unused, ignore_startup_parameters=IGNORED, **settings) as url:
        others = [await asyncpg.connect(url) for _ in range(servers)]
        await asyncio.gather(*(it.execute("SELECT pg_sleep(0.1)") for it in others))
        for opening in (open_store, open_store, open_snapshot):
            with pytest.raises(StoreError, match="pool_mode = session"):
                await opening(url)
        await asyncio.gather(*(it.close() for it in others))
        left = "SELECT current_setting('statement_timeout'), count(*) FROM pg_prepared_statements"
        assert {cluster.sql(url, left) for _ in range(servers)} == {"0|0"}
    assert cluster.sql(unused, TABLES) == "0"


def test_serve_names_the_fix(cluster, unused, tmp_path):
    with cluster.pooled(unused, pool_mode="transaction") as url:
        argv = ORDERGATE, "serve", "--port", "0", "--db", url
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "pool_mode = session" in done.stderr
    assert PASSWORD not in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("ignored", ["", IGNORED], ids=["as installed", "dropping settings"])
@on_a_loop
async def test_session_mode_serves_two_nodes_with_every_setting(cluster, ignored):
    direct = cluster.new_database()
    cluster.sql(direct, f"ALTER DATABASE {direct.rpartition('/')[2]} SET synchronous_commit = off")
    with cluster.pooled(direct, ignore_startup_parameters=ignored, default_pool_size=13) as url:
        async with running(url) as one, running(url) as two:
            await one.decide(spend(10))
            await until(lambda: cash(two.ledger) == 99_990)
        async with opened(url) as one, opened(url) as two:
            assert [await it.database.leads("live") for it in (one, two)] == [True, False]
            async with one.database.transaction() as transaction:
                names = "synchronous_commit", "lock_timeout", "statement_timeout", "application_name"
                found = [(await transaction.fetch(f"SHOW {name}"))[0][0] for name in names]
    assert found == ["on", "8s", "15s", "ordergate"]


@pytest.mark.parametrize("query", ["options=-csearch_path%3Ddesk", "search_path=desk"])
@pytest.mark.parametrize("ignored", ["", IGNORED], ids=["as installed", "dropping settings"])
@on_a_loop
async def test_a_schema_that_the_pooler_drops_opens_no_other_store(cluster, unused, query, ignored):
    with (
        cluster.pooled(unused, ignore_startup_parameters=ignored) as url,
        pytest.raises(StoreError, match="ALTER ROLE"),
    ):
        await open_store(f"{url}?{query}")
    assert cluster.sql(unused, TABLES) == "0"


@on_a_loop
async def test_a_schema_that_is_set_on_the_role_is_used(cluster):
    direct = cluster.new_database()
    setting = f"ALTER ROLE ordergate IN DATABASE {direct.rpartition('/')[2]} SET search_path = desk"
    cluster.sql(direct, f"CREATE SCHEMA desk; {setting}")
    with cluster.pooled(direct, ignore_startup_parameters=IGNORED) as url:
        async with opened(f"{url}?options=-csearch_path%3Ddesk") as store:
            assert await store.database.fetch("SELECT current_schema()") == [("desk",)]


@on_a_loop
async def test_a_pool_with_none_to_spare_says_so(cluster, unused, monkeypatch):
    monkeypatch.setattr(sessions, "CONNECT_SECONDS", 1)
    with cluster.pooled(unused, default_pool_size=1) as url, pytest.raises(StoreError, match="pool_size"):
        await open_store(url)
