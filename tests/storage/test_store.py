"""The store and its writer. Nothing here depends on the kind of database."""

import asyncio
import threading
import zlib
from contextlib import asynccontextmanager
from decimal import Decimal
from functools import wraps
from hashlib import sha256

import pytest
from msgspec.structs import replace

from contracts.market import Quote
from contracts.problems import Problem
from gateway.config import parse_config
from gateway.core.decide import Submission, decide
from gateway.core.policy import adopt_policy
from gateway.core.quotes import take_quotes
from gateway.runtime import checkpoints
from gateway.runtime.engine import Engine
from gateway.storage import StoreError, open_store, schema
from gateway.storage.lookups import DecisionFilter
from gateway.storage.sql import statement
from tests.harness import CONFIG, MONDAY, batch, buy, sell


def on_a_loop(test):
    return wraps(test)(lambda *args, **kwargs: asyncio.run(test(*args, **kwargs)))


@asynccontextmanager
async def opened(location):
    store = await open_store(location)
    try:
        yield store
    finally:
        await store.close()


@asynccontextmanager
async def running(location, config=CONFIG):
    async with opened(location) as store:
        engine = Engine(store, await store.load(), lambda: MONDAY)
        try:
            await engine.run(lambda tx: adopt_policy(tx, parse_config(config).policy, "test", from_file=True))
            yield engine
        finally:
            await engine.stop()


async def tamper(location, sql, *parameters):
    """Run one statement behind the gateway's back. It takes at least one parameter."""
    async with opened(location) as store, store.database.transaction() as transaction:
        await transaction.commit([statement(sql, *parameters)])


async def loaded(location):
    async with opened(location) as store:
        return replace(await store.load(), owned=set())


def spend(amount, key=None):
    return Submission("paper", batch(buy("SPY", notional=amount)), key=key)


def cash(ledger):
    return ledger.accounts["paper"].portfolio.cash


async def history(location):
    """Ten journal entries, which leave fills, a resting order, a question and a quote."""
    async with running(location) as engine:
        mixed = batch(buy("QQQ", quantity=1, limit_price=390), sell("GLD", pct="33.3"), buy("SAN", pct=1))
        await engine.decide(Submission("paper", mixed))
        await engine.run(lambda tx: take_quotes(tx, {"SPY": Quote(Decimal("499.9"), Decimal("500.13"))}))
        for amount in range(1, 9):
            await engine.decide(spend(amount))
        return replace(engine.ledger, owned=set())


@on_a_loop
async def test_a_checkpoint_gives_the_same_ledger_as_the_whole_journal(store_location, monkeypatch):
    monkeypatch.setattr(checkpoints, "ENTRIES_APART", 8)
    monkeypatch.setattr("gateway.storage.store._LINKS_PER_READ", 5)
    await history(store_location)
    async with running(store_location) as engine:
        assert engine.store.checkpointed == 10
        for amount in range(1, 8):
            await engine.decide(spend(amount))
        live = replace(engine.ledger, owned=set())
    async with opened(store_location) as store:
        assert ((await store._checkpoint()).seq, live.seq) == (10, 17)
    assert await loaded(store_location) == live
    await tamper(store_location, "DELETE FROM checkpoints WHERE format > ?", 0)
    assert await loaded(store_location) == live


@on_a_loop
async def test_orders_are_decided_while_a_checkpoint_is_encoded(store_location, monkeypatch):
    began, may_end, encode = threading.Event(), threading.Event(), checkpoints.checkpoint_row
    monkeypatch.setattr(checkpoints, "ENTRIES_APART", 2)
    monkeypatch.setattr(checkpoints, "checkpoint_row", lambda it: began.set() or (may_end.wait(10) and encode(it)))
    async with running(store_location) as engine:
        await engine.decide(spend(1))
        writing = asyncio.create_task(checkpoints.checkpoint_if_due(engine.store, engine.writer))
        assert await asyncio.to_thread(began.wait, 10)
        await engine.decide(spend(2))
        assert not writing.done()
        may_end.set()
        await writing
        checkpoint = await engine.store._checkpoint()
        assert (checkpoint.seq, cash(checkpoint), cash(engine.ledger)) == (2, 99_999, 99_997)


def with_other_cash(body):
    return zlib.compress(zlib.decompress(body).replace(b'"cash":"1', b'"cash":"9'))


@pytest.mark.parametrize("damage", [lambda body: body[:50], with_other_cash])
@on_a_loop
async def test_a_damaged_checkpoint_gives_way_to_the_journal(store_location, monkeypatch, damage):
    monkeypatch.setattr(checkpoints, "ENTRIES_APART", 4)
    live = await history(store_location)
    async with opened(store_location) as store:
        ((body,),) = await store.database.fetch("SELECT body FROM checkpoints")
    assert damage(body) != body
    await tamper(store_location, "UPDATE checkpoints SET body = ?", damage(body))
    assert await loaded(store_location) == live


@pytest.mark.parametrize(
    ("sql", "value", "message"),
    [
        ("UPDATE journal SET body = ? WHERE seq = 3", b"{}", "entry 3 does not match its hash"),
        ("DELETE FROM journal WHERE seq = ?", 3, "entry 3 is missing"),
        ("DELETE FROM journal WHERE seq >= ?", 9, "entry 9 is missing"),
        ("INSERT INTO migrations VALUES (?)", 999, "format 999"),
    ],
)
@on_a_loop
async def test_a_store_that_cannot_be_trusted_is_refused(store_location, sql, value, message):
    await history(store_location)
    await tamper(store_location, sql, value)
    with pytest.raises(StoreError, match=message):
        await loaded(store_location)


@on_a_loop
async def test_an_event_from_a_newer_version_is_refused(store_location):
    live, body = await history(store_location), b'{"time": "2026-03-02T15:00:00Z", "events": [{"type": "Later"}]}'
    await tamper(store_location, "INSERT INTO journal VALUES (11, ?, ?)", body, sha256(live.hash + body).digest())
    with pytest.raises(StoreError, match="entry 11 is from a newer version"):
        await loaded(store_location)


@on_a_loop
async def test_migrations_apply_once_in_order_and_all_or_none(store_location, monkeypatch):
    live, last = await history(store_location), max(schema.MIGRATIONS)
    monkeypatch.setitem(schema.MIGRATIONS, last + 2, ["INSERT INTO missing VALUES (1)"])
    monkeypatch.setitem(schema.MIGRATIONS, last + 1, ["CREATE TABLE later (n BIGINT)"])
    with pytest.raises(StoreError, match="missing"):
        await loaded(store_location)
    monkeypatch.setitem(schema.MIGRATIONS, last + 2, ["INSERT INTO later VALUES (1)"])
    assert await loaded(store_location) == live
    async with opened(store_location) as store:
        assert await store.database.fetch("SELECT n FROM later") == [(1,)]


@on_a_loop
async def test_opening_cash_applies_once_and_an_unchanged_file_adds_nothing(store_location):
    live = await history(store_location)
    async with running(store_location) as engine:
        assert engine.ledger.seq == live.seq
    async with running(store_location, CONFIG.replace('"100000"', '"5"')) as engine:
        assert (engine.ledger.revision, cash(engine.ledger)) == (live.revision + 1, cash(live))
        assert await engine.store.policy(live.revision) == live.policy


@on_a_loop
async def test_waiting_jobs_share_commits_and_a_key_trades_once(store_location):
    async with running(store_location) as engine:
        commits = []
        engine.writer.listeners.append(commits.append)
        replies = await asyncio.gather(*(engine.decide(spend(1, key=str(n // 2))) for n in range(600)))
        assert len({reply.id for reply in replies}) == 300
        assert len(commits) <= 3
    assert cash(await loaded(store_location)) == 100_000 - 300


@on_a_loop
async def test_a_command_that_raises_half_way_spoils_no_other(store_location):
    def half_way(tx):
        decide(tx, spend(5000, key="k"))
        raise ZeroDivisionError

    async with running(store_location) as engine:
        commands = [lambda tx: decide(tx, spend(1)), half_way, lambda tx: decide(tx, spend(20, key="k"))]
        first, failure, last = await asyncio.gather(*map(engine.run, commands), return_exceptions=True)
        assert isinstance(failure, ZeroDivisionError)
        assert [it.context.id for it in await engine.store.decisions(DecisionFilter(), 9)] == [last.id, first.id]
        assert cash(engine.ledger) == 100_000 - 21
    assert cash(await loaded(store_location)) == 100_000 - 21


@pytest.mark.parametrize("landed", [False, True])
@on_a_loop
async def test_a_retry_after_a_failed_commit_trades_once(store_location, monkeypatch, landed):
    async with running(store_location) as engine:
        commit = engine.store.commit

        async def fail_once(transaction, tx):
            monkeypatch.undo()
            if landed:
                await commit(transaction, tx)
            raise StoreError("the connection was lost")

        monkeypatch.setattr(engine.store, "commit", fail_once)
        with pytest.raises(Problem, match="could not commit"):
            await engine.decide(spend(10, key="k"))
        assert (await engine.decide(spend(10, key="k"))).repeated == landed
        assert (cash(engine.ledger), engine.writer.failing) == (99_990, False)
    assert cash(await loaded(store_location)) == 99_990


@on_a_loop
async def test_a_full_queue_turns_away_all_but_urgent_work(store_location):
    async with running(store_location) as engine:
        done = []
        heavy = engine.run(lambda _: done.append("heavy"), weight=10**6)
        with pytest.raises(Problem, match="queue is full"):
            await engine.decide(spend(1))
        await asyncio.gather(heavy, engine.run(lambda _: done.append("urgent"), urgent=True))
        assert done == ["urgent", "heavy"]
        assert not (await engine.decide(spend(1))).refused


@on_a_loop
async def test_stopping_finishes_the_queue_and_takes_no_more(store_location):
    async with running(store_location) as engine:
        queued = engine.run(lambda tx: decide(tx, spend(7)))
    assert queued.done() and cash(await loaded(store_location)) == 99_993
    with pytest.raises(Problem, match="stopping"):
        await engine.decide(spend(1))
