"""The scorecard in a real store, on a hand-set clock."""

import asyncio
from collections import Counter
from datetime import timedelta
from decimal import Decimal
from functools import partial
from random import Random
from statistics import NormalDist

import pytest

from contracts.market import Quote
from contracts.problems import Problem
from gateway.config import parse_config
from gateway.core.decide import Submission
from gateway.core.policy import adopt_policy
from gateway.core.quotes import take_quotes
from gateway.core.records import Labels
from gateway.core.transfers import move_cash
from gateway.monitoring import scorecard_blocks
from gateway.monitoring.scorecard import decisions_behind, scorecard
from gateway.monitoring.scorecard_blocks import BlockWriter
from gateway.monitoring.scorecard_returns import measure
from gateway.monitoring.scorecard_shares import rates
from gateway.storage import scores
from gateway.storage.equity import Point
from gateway.storage.scores import Scope, Score
from tests.harness import CONFIG, MONDAY, batch, buy, sell
from tests.monitoring.test_stats import started
from tests.storage.test_store import on_a_loop

HOLD = batch({"ticker": "GLD", "action": "hold"})
# Each text, with what a reader of it would count.
RESPONSES = {
    HOLD: {"actions": 1},
    b"<think>Wait.</think>" + HOLD: {"actions": 1},
    batch(): {},
    b"hello": {"refused": 1, "no_decision": 1},
    HOLD.replace(b"}]", b"},]"): {"actions": 1, "repaired": 1},
    batch(sell("GLD", pct=0), sell("TLT", pct=0), buy("SPY")): {
        "actions": 3,
        "rejected": 3,
        "pct_out_of_range": 2,
        "size_missing": 1,
    },
}
FIGURES = "decisions", "refused", "repaired", "actions", "rejected"


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(scores, "SIZES", (4, 16, 64))


async def send(node, response, **labels):
    return await node.engine.decide(Submission("paper", response, Labels(**labels)))


async def card(node, by="model", baseline=None, **scope):
    return await scorecard(node.database, node.engine.ledger, Scope(**scope), by, baseline, node.now)


async def write_blocks(node):
    writer = BlockWriter(node.engine)
    while await writer.write_next():
        pass


def counts_in(row):
    return +Counter({it: getattr(row, it) for it in FIGURES} | {it.code: it.count for it in row.reasons})


@on_a_loop
async def test_any_range_and_its_lists_agree_with_what_was_sent_even_if_the_clock_steps_back(store_location):
    random, sent = Random(1), []
    async with started(store_location) as node:
        for number in range(170):
            response = random.choice(list(RESPONSES))
            labels = {"model": random.choice("ab"), "prompt": random.choice(["v1", "v2", None])}
            reply = await send(node, response, **labels)
            sent.append((reply.id, node.now, labels, Counter(RESPONSES[response], decisions=1)))
            node.now += timedelta(seconds=random.choice([0, 0.3, 7, 3000, 40_000, -0.5, -5000]))
            if number in (50, 150):
                await asyncio.gather(write_blocks(node), write_blocks(node))
        assert await node.value("SELECT count(*) FROM score_blocks WHERE size = 64") == 2
        times = sorted({time for _, time, *_ in sent})
        for since, until in [(None, None), *(sorted(random.sample(times, 2)) for _ in range(12))]:
            model = random.choice([{}, {"model": "a"}])
            theirs = [it for it in sent if (not since or since <= it[1] < until) and model.items() <= it[2].items()]
            report = await card(node, "prompt", labels=model, since=since, until=until)
            assert {it.name for it in report.rows} == {it[2]["prompt"] for it in theirs}
            for row in report.rows:
                own = [it for it in theirs if it[2]["prompt"] == row.name]
                assert counts_in(row) == sum((it[3] for it in own), Counter())
                assert (row.first_seen, row.last_seen) == (min(it[1] for it in own), max(it[1] for it in own))
                scope = Scope(None, model | {"prompt": row.name or ""}, since, until)
                figure, code = random.choice([*((it, "") for it in FIGURES), ("rejected", "size_missing")])
                listed = await decisions_behind(node.database, scope, [figure], code, report.through, 20)
                assert [it.context.id for it in listed] == [it[0] for it in own if it[3][code or figure]][::-1][:20]


@on_a_loop
async def test_a_flood_of_names_is_cut_short_and_each_row_stays_exact(store_location, monkeypatch):
    monkeypatch.setattr("gateway.monitoring.scorecard.MOST_ROWS", 3)
    monkeypatch.setattr(scorecard_blocks, "_MOST_ROWS", 5)
    async with started(store_location) as node:
        await asyncio.gather(*(send(node, HOLD, prompt=f"t{it}" if it % 4 else "steady") for it in range(40)))
        await write_blocks(node)
        await asyncio.gather(*(send(node, HOLD, prompt=it) for it in ("t9", "t9", "t9", "steady")))
        report = await card(node, "prompt", baseline="t7")
        assert [(it.name, it.decisions) for it in report.rows] == [("steady", 11), ("t9", 4), ("t7", 1)]
        assert (report.truncated, report.baseline) == (True, "t7")
        assert await node.value("SELECT count(*) FROM score_blocks WHERE size > 4") == 0


@on_a_loop
async def test_the_baseline_is_the_first_name_with_a_fair_sample(store_location):
    async with started(store_location) as node:
        for prompt, times in (("trial", 2), (None, 30), ("v1", 30), ("v2", 31)):
            await asyncio.gather(*(send(node, HOLD, prompt=prompt) for _ in range(times)))
            node.now += timedelta(seconds=1)
        report = await card(node, "prompt")
        assert (report.baseline, [it.name for it in report.rows if it.small_sample]) == ("v1", ["trial"])


@on_a_loop
async def test_an_account_that_is_added_later_has_a_return_from_its_start(store_location):
    async with started(store_location) as node:
        await node.tick(days=200)
        await node.tick(seconds=2)
        config = parse_config(
            CONFIG + '[accounts.late]\ncash = "0"\npositions.GLD = { quantity = "1", avg_price = "1" }'
        )
        await node.engine.run(lambda tx: adopt_policy(tx, config.policy, "ann", from_file=True))
        await node.tick(hours=2)
        await node.engine.run(partial(take_quotes, given={"GLD": Quote(Decimal(180), Decimal(180))}))
        await node.tick(days=100)
        (row,) = (await card(node, "account", accounts=("late",))).rows
        assert (row.decisions, row.return_pct, row.max_drawdown_pct) == (0, -10, 10)


@on_a_loop
async def test_a_history_that_is_not_summed_yet_gives_no_partial_figures(store_location, monkeypatch):
    monkeypatch.setattr("gateway.monitoring.scorecard._MOST_UNSUMMED", 8)
    async with started(store_location) as node:
        await asyncio.gather(*(send(node, HOLD) for _ in range(20)))
        with pytest.raises(Problem, match="still to sum"):
            await card(node)
        await write_blocks(node)
        assert [it.decisions for it in (await card(node)).rows] == [20]


@on_a_loop
async def test_transfers_change_neither_return_nor_drawdown(store_location):
    async def gold_at(price):
        await node.engine.run(partial(take_quotes, given={"GLD": Quote(Decimal(price), Decimal(price))}))

    async def move(amount):
        await node.engine.run(lambda tx: move_cash(tx, "paper", Decimal(amount), "ann", "a transfer"))

    async def figures(**scope):
        (row,) = (await card(node, "account", **scope)).rows
        assert not row.curve or (row.curve[0].return_pct, row.curve[-1].return_pct) == (0, row.return_pct)
        return row.return_pct, row.max_drawdown_pct

    async with started(store_location) as node:
        # 100 GLD at 200, 200 TLT at 100 and 40 AAPL at 250, with 100,000 in cash.
        await node.tick(minutes=10)
        await node.tick(seconds=30)
        await gold_at(275)  # 150,000 becomes 157,500: 5% up, with no sample before the deposit.
        await move(842_500)
        assert await figures() == (5, 0)
        await node.tick(minutes=10)
        await node.tick(seconds=30)
        middle = node.now
        node.now += timedelta(seconds=10)
        await gold_at(225)  # 1,000,000 becomes 995,000: 0.5% down.
        await move(-895_000)
        await node.tick(minutes=10)
        await gold_at(325)  # 100,000 becomes 110,000: 10% up.
        assert await figures() == (Decimal("14.9225"), Decimal("0.5"))
        assert await figures(since=middle) == (Decimal("9.45"), Decimal("0.5"))
        assert await figures(until=middle) == (5, 0)
        assert await figures(until=MONDAY - timedelta(days=1)) == (None, None)


@pytest.mark.parametrize(
    ("books", "expected"),
    [
        ([(100, 0), (1100, 1000), (990, 1000), (90, 100)], (-10, 10)),
        ([(0, 0), (100, 0), (120, 0), (0, -120), (50, -70), (45, -70)], (8, 10)),
        ([(100, 0), (0, 0), (50, 50), (60, 50)], (-100, 100)),
        ([(0, 0), (0, 0)], (None, None)),
    ],
)
def test_samples_alone_give_the_return_in_a_store_that_kept_no_transfers(books, expected):
    points = [Point(MONDAY + timedelta(at), Decimal(it[0]), Decimal(0), Decimal(it[1])) for at, it in enumerate(books)]
    found = measure(points, [], MONDAY)
    assert (found.return_pct, found.max_drawdown_pct) == expected


def singles(rejected, of):
    return Score(decisions=of, actions=of, actions_squared=of, rejected=rejected)


def test_at_each_end_of_the_interval_the_sample_is_as_unusual_as_one_in_forty():
    rate = rates(singles(81, 263), None).rejected
    for end, below in ((rate.low / 100, 0.975), (rate.high / 100, 0.025)):
        assert NormalDist(263 * end, (263 * end * (1 - end)) ** 0.5).cdf(81) == pytest.approx(below, abs=1e-5)


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [
        (singles(1, 1), "unclear"),
        (singles(1, 3), "unclear"),
        (singles(100, 300), "worse"),
        (singles(0, 300), "better"),
        (singles(0, 10), "unclear"),
        (Score(decisions=3, actions=300, actions_squared=3 * 100**2, rejected=100), "unclear"),
    ],
)
def test_a_small_sample_shows_no_difference_and_nor_does_one_large_batch(ours, verdict):
    assert rates(ours, singles(30, 300)).rejected.versus_baseline == verdict


def test_equal_prompts_are_seldom_called_different():
    random = Random(1)
    pairs = [[singles(sum(random.random() < 0.2 for _ in range(it)), it) for it in (10, 60)] for _ in range(500)]
    assert sum(rates(*pair).rejected.versus_baseline != "unclear" for pair in pairs) < 0.05 * len(pairs)
