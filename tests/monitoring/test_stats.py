"""Roll-ups, samples and curves in a real store, on a hand-set clock."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager
from datetime import timedelta
from decimal import Decimal
from functools import partial
from itertools import pairwise
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict

from contracts.market import Quote
from gateway.config import parse_config
from gateway.core.decide import Submission
from gateway.core.quotes import take_quotes
from gateway.core.records import Labels
from gateway.monitoring import stats_buckets as buckets
from gateway.monitoring.equity_curves import curve
from gateway.monitoring.stats import Stats
from gateway.monitoring.stats_report import report
from gateway.parsing.contract import check
from gateway.runtime.engine import Engine
from gateway.runtime.settings import Settings
from gateway.storage import StoreError, checks
from gateway.storage.counts import SLICES, SeriesFilter
from gateway.storage.lookups import DecisionFilter
from gateway.storage.sql import DAY
from tests.harness import CONFIG, MONDAY, batch, buy, sell
from tests.storage.test_store import on_a_loop, opened

DEGENERATE = batch(sell("GLD", pct=0))
RESPONSES = [DEGENERATE, b"hello", batch(buy("SPY", notional=1), buy("NOPE", pct=1), buy("QQQ"), buy("GLD"))]
HOUR = timedelta(hours=1)


class Node:
    def __init__(self, store, ledger):
        self.now, self.store, self.database = MONDAY, store, store.database
        self.engine = Engine(store, ledger, lambda: self.now)
        self.stats = Stats(self.engine)

    async def submit(self, response, bot=None):
        return await self.engine.decide(Submission("paper", response, Labels(bot)))

    def check(self, response, bot=None):
        self.stats.count_check(Labels(bot), check(response), response)

    async def tick(self, **duration):
        await self.stats.flush()
        self.now += timedelta(**duration)

    async def report(self, since=MONDAY - HOUR, until=None, **filters):
        return await report(self.database, SeriesFilter(**filters), since, until or self.now + HOUR, self.now)

    async def value(self, sql):
        return (await self.database.fetch(sql))[0][0]


@asynccontextmanager
async def started(location):
    async with opened(location) as store:
        node = Node(store, await store.load())
        try:
            await Settings(node.engine, parse_config(CONFIG)).start()
            yield node
        finally:
            await node.engine.stop()


def reasons_in(found):
    for it in found:
        yield from [it.decision.code] if it.decision.code else (v.code for v in it.decision.verdicts if v.code)


@on_a_loop
async def test_any_range_agrees_with_the_decisions_even_if_the_clock_steps_back(store_location):
    random = Random(1)
    async with started(store_location) as node:
        for _ in range(150):
            await node.submit(random.choice(RESPONSES), random.choice("ab"))
            await node.tick(seconds=random.choice([0.3, 7, 100, 3000, 40_000, -0.5, -5000]))
        everything = await node.store.decisions(DecisionFilter(), 500)
        times = sorted({it.context.time for it in everything})
        for _ in range(60):
            (since, until), bot = sorted(random.sample(times, 2)), random.choice(["a", None])
            theirs = [it for it in everything if bot in (None, it.context.labels.bot)]
            listed = await node.store.decisions(DecisionFilter(bot=bot, since=since, until=until), 500)
            assert listed == [it for it in theirs if since <= it.context.time < until]
            stats = await node.report(since, until, bot=bot)
            expected = Counter(reasons_in(it for it in theirs if stats.since <= it.context.time < stats.until))
            assert {it.code: it.count for it in stats.reasons + stats.refusals} == expected
            assert sum(it.rejected + it.refused for it in stats.series) == expected.total()


@given(st.integers(0, 3000 * DAY) | st.integers(0, 4 * DAY), st.integers(1, 900 * DAY) | st.integers(1, DAY))
def test_a_plan_reads_only_kept_buckets_and_each_second_once(age, span):
    now = 1_800_000_123
    stretch, step = buckets.plan(now - age, now - age + span, now)
    assert stretch.start <= now - age and stretch.end >= now - age + span
    assert step % stretch.width == 0 and (stretch.end - stretch.start) // step <= 152
    assert age > 5 * 3600 or span < 300 or (stretch.end - stretch.start) // step >= 30
    parts = sorted(buckets.cover(stretch), key=lambda it: it.start)
    assert [stretch.start, *(it.end for it in parts)] == [*(it.start for it in parts), stretch.end]
    for width, start, end in parts:
        assert start % width == end % width == 0 and width in buckets.widths_at(buckets.KEPT, now - start)


@on_a_loop
async def test_two_keepers_count_each_decision_once(store_location, monkeypatch):
    monkeypatch.setattr("gateway.monitoring.stats._ENTRIES_PER_WRITE", 4)
    async with started(store_location) as node:
        await asyncio.gather(*(node.submit(DEGENERATE) for _ in range(10)))
        other = Stats(node.engine)
        while any(await asyncio.gather(node.stats.flush(), other.flush())):
            pass
        assert (await node.report()).totals.rejected == 10


@on_a_loop
async def test_a_failed_write_loses_no_count(store_location, monkeypatch):
    def unavailable():
        raise StoreError("database is locked")

    async with started(store_location) as node:
        await node.submit(DEGENERATE)
        node.stats.count("paper", Labels(), check(b"hello"))
        with monkeypatch.context() as patch, pytest.raises(StoreError):
            patch.setattr(node.database, "transaction", unavailable)
            await node.stats.flush()
        await node.stats.flush()
        totals = (await node.report(accounts=("paper",))).totals
        assert asdict(totals) == {"admitted": 0, "rejected": 1, "pending": 0, "refused": 1, "shadow": 0}


@on_a_loop
async def test_a_flood_of_names_is_counted_under_one_and_spoils_neither_others_nor_tomorrow(store_location):
    async with started(store_location) as node:
        decision = check(DEGENERATE)
        for number in range(100_000):
            node.stats.count("_check", Labels("noisy", f"model{number}", f"prompt{number}"), decision)
        node.stats.count("paper", Labels("calm", "elsewhere"), decision)
        await node.tick(days=1)
        node.stats.count("_check", Labels("noisy", "tomorrow"), decision)
        await node.tick(days=0)
        assert await node.value("SELECT count(*) FROM sources WHERE account <> '' AND model <> ''") == 123
        by = (await node.report()).by
        assert [(it.name, it.rejected) for it in by.bot] == [("noisy", 100_001), ("calm", 1)]
        assert (len(by.model), by.model[0].name, by.model[0].rejected) == (50, "(other)", 100_000 - 120)
        assert [(await node.report(model=it)).totals.rejected for it in ("elsewhere", "tomorrow")] == [1, 1]


@on_a_loop
async def test_fine_buckets_are_pruned_and_their_counts_stay(store_location):
    async with started(store_location) as node:
        await node.submit(DEGENERATE)
        for _ in range(SLICES):
            await node.tick(minutes=1)
        assert await node.value("SELECT count(*) FROM fresh_counts") == 0
        for days, widths in ((1, 5), (3, 4), (40, 3), (400, 2)):
            await node.tick(days=days)
            await node.stats.flush()
            assert await node.value("SELECT count(DISTINCT width) FROM counts") == widths
            assert (await node.report(MONDAY, MONDAY + HOUR)).totals.rejected == 1


@on_a_loop
async def test_a_noisy_bot_crowds_out_neither_another_bot_nor_its_own_rare_fault(store_location, monkeypatch):
    monkeypatch.setattr(checks, "MOST_ROWS", 16)
    async with started(store_location) as node:
        for second in range(20):
            for _ in range(300):
                node.check(DEGENERATE, "noisy")
            if second == 0:
                node.check(b"hello", "noisy")
                node.check(DEGENERATE, "calm")
            await node.tick(seconds=1)
        kept = await checks.page(node.database, DecisionFilter(), 500)
        assert Counter((it.context.labels.bot, it.decision.status) for it in kept) == {
            ("noisy", "rejected"): 14,
            ("noisy", "refused"): 1,
            ("calm", "rejected"): 1,
        }
        assert [it.context.time for it in kept[:3]] == [MONDAY + timedelta(seconds=it) for it in (19, 19, 18)]


@on_a_loop
async def test_large_texts_are_kept_whole_within_the_bytes(store_location, monkeypatch):
    monkeypatch.setattr(checks, "MOST_BYTES", 350_000)
    async with started(store_location) as node:
        for _ in range(8):
            node.check(b"a" * 100_000)
            await node.tick(seconds=1)
        assert await node.value("SELECT sum(length(response)) FROM checks") == 300_000


@on_a_loop
async def test_a_curve_follows_the_quotes_and_thins_with_age(store_location):
    async with started(store_location) as node:

        def points(since):
            return curve(node.database, node.engine.ledger, "paper", since, node.now, node.now)

        for price in map(Decimal, range(200, 230)):
            await node.engine.run(partial(take_quotes, given={"GLD": Quote(price, price)}))
            await node.tick(seconds=2)
        assert [it.equity for it in await points(MONDAY)] == [*range(150_000, 153_000, 100), 152_900]
        for _ in range(24):
            await node.tick(hours=1)
        day = await points(MONDAY)
        assert {later.time - earlier.time for earlier, later in pairwise(day[1:])} == {HOUR}
        assert await node.value("SELECT count(*) FROM equity WHERE width < 60") == 0
