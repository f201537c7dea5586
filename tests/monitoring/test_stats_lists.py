"""The lists behind the statistics, in a real store of each kind."""

from datetime import timedelta
from random import Random

from gateway.storage import checks, decision_filter
from gateway.storage.decision_filter import Count, DecisionFilter, count_decisions
from tests.harness import MONDAY
from tests.monitoring.test_stats import DEGENERATE, RESPONSES, started
from tests.storage.test_store import on_a_loop


@on_a_loop
async def test_a_list_through_a_reports_last_entry_holds_what_that_counted(store_location):
    random = Random(2)
    async with started(store_location) as node:
        for _ in range(30):
            await node.submit(random.choice(RESPONSES), random.choice(["a", None]))
        await node.tick()
        await node.submit(RESPONSES[2])
        stats = await node.report()
        unlabelled = next(it for it in stats.by.bot if it.name is None)
        figures = [
            *((getattr(stats.totals, it), {"outcome": it}) for it in ("admitted", "rejected", "refused", "shadow")),
            *((it.count, {"outcome": "rejected", "code": it.code}) for it in stats.reasons),
            *((0, {"outcome": "refused", "code": it.code}) for it in stats.reasons),
            (unlabelled.rejected + unlabelled.refused, {"outcome": "failed", "unlabelled": "bot"}),
            (0, {"among": frozenset()}),
        ]
        for figure, filters in figures:
            wanted = DecisionFilter(since=stats.since, until=stats.counted_until, through=stats.through, **filters)
            listed = await node.store.decisions(wanted, 500)
            assert await count_decisions(node.database, wanted) == Count(len(listed), figure), filters
            assert bool(listed) == bool(figure)
        assert (await node.report(code="size_missing")).reasons == [stats.reasons[0]]


@on_a_loop
async def test_a_count_says_when_it_stopped_short(store_location, monkeypatch):
    monkeypatch.setattr(decision_filter, "MOST_COUNTED", 2)
    async with started(store_location) as node:
        for is_complete in (True, True, False):
            await node.submit(DEGENERATE)
            assert (await count_decisions(node.database, DecisionFilter())).complete == is_complete


@on_a_loop
async def test_checks_of_one_write_are_counted_on_their_own_sides_of_an_edge(store_location):
    async with started(store_location) as node:
        for micros in (-1, 0):
            node.now = MONDAY + timedelta(microseconds=micros)
            node.check(DEGENERATE)
        await node.tick()
        assert (await node.report(since=MONDAY)).totals.rejected == 1
        assert await checks.count_checks(node.database, DecisionFilter(since=MONDAY, outcome="rejected")) == Count(1, 1)
