"""Requests with quotes that wait for the same commit."""

import asyncio
from datetime import timedelta
from decimal import Decimal

from contracts.market import Quote
from contracts.views import QuotesTaken
from gateway.core import quotes
from tests.harness import buy
from tests.runtime.node import PAPER, clock
from tests.runtime.rig import rigged

on_paper = rigged(f"{PAPER}\ncash = 50000")


def at(price, seconds=None):
    return Quote(Decimal(price), Decimal(price), seconds and clock() + timedelta(seconds=seconds))


def together(rig, *requests):
    return asyncio.gather(*map(rig.node.engine.take_quotes, requests), return_exceptions=True)


async def quoted(rig):
    await rig.node.engine.take_quotes({"GLD": at(200), "TLT": at(90), "NEW": at(1)}, confirm=True)
    return rig.node.engine


@on_paper
async def test_each_request_is_taken_or_refused_whole_and_has_its_own_answer(rig):
    engine = await quoted(rig)
    ahead = {"NEW": at("1.1"), "TLT": at(91, 60)}
    first, refused, *rest = await together(rig, {"GLD": at(900)}, ahead, {"TLT": at(89, -60)}, {"ODD": at(5)}, {})
    assert first == QuotesTaken(0, (), (), ("GLD",))
    assert refused.code == "invalid_request"
    assert rest == [QuotesTaken(0, ("TLT",), ()), QuotesTaken(1, (), ("ODD",)), QuotesTaken(0, (), ())]
    assert [engine.ledger.quotes[it].bid for it in ("GLD", "TLT", "NEW", "ODD")] == [200, 90, 1, 5]


@on_paper
async def test_a_dip_that_the_next_request_undoes_still_fires_a_stop(rig):
    engine = await quoted(rig)
    await rig.place(buy("GLD", quantity=1, stop_loss=190))
    await together(rig, {"TLT": at(91)}, {"GLD": at(189)}, {"GLD": at(200)})
    assert (rig.account.fills[-1].side, rig.account.fills[-1].price) == ("sell", 189)
    assert engine.ledger.quotes["GLD"].bid == 200


@on_paper
async def test_no_quote_overtakes_a_confirmation(rig):
    engine = await quoted(rig)
    take = engine.take_quotes
    await asyncio.gather(take({"TLT": at(91)}), take({"GLD": at(900)}, confirm=True), take({"GLD": at(901)}))
    assert (engine.ledger.quotes["GLD"].bid, engine.ledger.quotes["GLD"].suspect) == (901, None)


@on_paper
async def test_a_caller_that_leaves_costs_no_other_its_answer(rig):
    engine = await quoted(rig)
    leaving, staying = (asyncio.create_task(engine.take_quotes(it)) for it in ({"GLD": at(201)}, {"TLT": at(91)}))
    await asyncio.sleep(0)
    leaving.cancel()
    assert (await staying).accepted == 1


@on_paper
async def test_a_failed_commit_fails_all_that_shared_it_and_no_later_one(rig):
    engine = await quoted(rig)
    rig.faults.add("commit that fails")
    assert [it.code for it in await together(rig, {"GLD": at(201)}, {"TLT": at(91)})] == ["store_unavailable"] * 2
    rig.faults.clear()
    assert (await engine.take_quotes({"TLT": at(92)})).accepted == 1
    assert [engine.ledger.quotes[it].bid for it in ("GLD", "TLT")] == [200, 92]


def test_requests_cannot_share_the_last_place_in_the_table(monkeypatch):
    @on_paper
    async def run(rig):
        monkeypatch.setattr(quotes, "MAX_QUOTES", len((await quoted(rig)).ledger.quotes) + 1)
        taken, refused = await together(rig, {"ONE": at(1)}, {"TWO": at(1)})
        assert (taken.accepted, refused.code) == (1, "invalid_request")

    run()
