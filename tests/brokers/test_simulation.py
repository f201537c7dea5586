"""Seeded histories with crashes and a faulty broker. `python -m benchmarks.simulate` runs more of them."""

import asyncio
from collections import Counter

import pytest

from contracts.orders import Report
from gateway.brokers.line import Line
from gateway.brokers.reconciler import Reconciler
from gateway.ledger.orders import TrackedOrder
from portfolio import Portfolio
from tests.brokers.node import ACCOUNT, policy
from tests.brokers.rereading import replayed, verified
from tests.brokers.simulation import CHANCES, MATCHED, simulate

HISTORIES = 250


@pytest.fixture(scope="module")
def histories():
    return [simulate(seed) for seed in range(HISTORIES)]


def test_every_fault_occurs_and_most_histories_end_matched(histories):
    seen = sum((history.seen for history in histories), Counter())
    wanted = [*CHANCES, "repeated key", "cancel", "set_state", "resolve", "adopt"]
    assert [it for it in (*wanted, "ended stopped: drift", "ended stopped: order_unknown") if not seen[it]] == []
    assert seen[MATCHED] > HISTORIES * 0.6
    assert seen["orders at the broker"] > HISTORIES * 3


def test_a_seed_gives_one_history(histories):
    assert simulate(7).node.engine.ledger.hash == histories[7].node.engine.ledger.hash


_refresh, _added_by = Line.refresh, TrackedOrder._added_by


async def _send_again(line, order):
    return await _refresh(line, order) or await line.submit(order)


async def _give_up(line, order):
    return await _refresh(line, order) or await line.book(order, Report("rejected"))


def _count_again(tracked, report):
    return _added_by(TrackedOrder(tracked.order, "", "", tracked.placed_at), report)


@pytest.mark.parametrize(
    ("owner", "name", "broken", "complaint"),
    [
        (Line, "refresh", _send_again, "duplicate order"),
        (Line, "refresh", _give_up, "given up|not as the broker has it"),
        (TrackedOrder, "_added_by", _count_again, "do not add up|not what the fills add up to"),
        (Portfolio, "release", lambda *_: None, "reservations do not add up"),
        (Reconciler, "is_due", lambda self, now: not self.has_run, "nothing stopped|not as the broker has it"),
    ],
)
def test_broken_code_is_caught(monkeypatch, owner, name, broken, complaint):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(HISTORIES):
            simulate(seed)


def test_a_history_verifies_and_replays(histories):
    for seed, history in enumerate(histories[:60]):
        assert asyncio.run(verified(history.disk)).decisions == len(history.acknowledged)
        for other in (None, history.policy):
            changes, summary = asyncio.run(replayed(history.disk, other))
            ((it,), decisions) = summary.accounts, summary.decisions
            assert (changes, decisions, it.equity_after) == ([], len(history.acknowledged), it.equity_before), seed


def test_a_what_if_judges_by_the_other_policy(histories):
    other, codes = policy(f"fee_bps = 5\n[accounts.{ACCOUNT}.limits]\nmax_order_notional = 12000"), Counter()
    for history in histories[:40]:
        changes, summary = asyncio.run(replayed(history.disk, other))
        codes.update(repr(change) for change in changes)
        # It opened with 90,000, and prices stand still: only costs and overpriced fills move it.
        assert 60_000 < summary.accounts[0].equity_after < 91_000
    assert sum("max_order_notional" in it for it in codes) > 40
