"""Seeded histories with crashes and a faulty broker. `python -m benchmarks.simulate` runs more of them."""

import asyncio
from collections import Counter
from contextlib import nullcontext

import pytest
from msgspec.structs import replace

from contracts.orders import Report
from gateway.core import decide, exit_events, orders, quotes, restore
from gateway.core import policy as policies
from gateway.core import quote_checks as believing
from gateway.runtime.broker_connection import BrokerConnection
from gateway.runtime.reconciler import Reconciler
from portfolio import Portfolio
from portfolio.account import Account
from portfolio.armed_exits import moved
from portfolio.orders import TrackedOrder
from tests.runtime import node
from tests.runtime.faults import EDITS
from tests.runtime.final_checks import MATCHED
from tests.runtime.node import ACCOUNT, policy
from tests.runtime.rereading import replayed, verified
from tests.runtime.simulation import CHANCES, simulate
from tests.runtime.venue import PRICES

HISTORIES = 110


@pytest.fixture(scope="module")
def histories():
    return [simulate(seed) for seed in range(HISTORIES)]


def test_every_fault_occurs_and_most_histories_end_matched(histories):
    seen = sum((history.seen for history in histories), Counter())
    wanted = [*CHANCES, "repeated key", "cancel", "set_state", "resolve", "adopt"]
    wanted += ["glitch in band", "glitch out of band", "real fall", "real crash", "stops that sold at the end"]
    wanted += ["clock step back", "clock step forward", "feed ahead"]
    wanted += ["reload with a wrong file", "restart with a wrong file", *(f"file that {edit}" for edit in EDITS)]
    wanted += ["restore", "restore without the broker's history", "key refused after a restore"]
    wanted += ["rebalance admitted", "set_exits admitted", "cancel admitted", "not_replaced", "replacements sent"]
    wanted += ["sells by a trailing stop", "sells by a moved stop"]
    wanted += [f"ended stopped: {cause}" for cause in ("drift", "order_unknown", "restored")]
    assert [it for it in wanted if not seen[it]] == []
    assert seen[MATCHED] > HISTORIES * 0.6
    assert seen["orders at the broker"] > HISTORIES * 3


def test_a_seed_gives_one_history(histories):
    assert simulate(7).node.engine.ledger.hash == histories[7].node.engine.ledger.hash


_UNCOMPARED = "nothing stopped|not as the broker has it|could not bring the books back|was lost|never sold"
_refresh, _added_by, _sold_by = BrokerConnection.refresh, TrackedOrder._added_by, restore._sold_by


async def _send_again(connection, order):
    return await _refresh(connection, order) or await connection.submit(order)


async def _give_up(connection, order):
    return await _refresh(connection, order) or await connection.book(order, Report("rejected"))


def _count_again(tracked, report):
    return _added_by(TrackedOrder(tracked.order, "", "", tracked.placed_at), report)


def _drop_what_is_ahead(given, held, now):
    return believing.is_ahead(given.time, now)


def _wait_for_the_clock(reconciler, now):
    return now >= reconciler._due


def _wait_for_sells_only(account, tracked):
    return not account.orders.keys().isdisjoint(tracked.order.funded_by)


def _keep_peaks_in_memory(tx, name, given):
    bids = {ticker: it.bid for ticker, it in given.items() if not it.suspect}
    exit_events.PeaksRaised(name, bids).apply(tx.ledger, tx.now)


def _move_without_covering(exits, position, levels, working):
    return {id: moved(it, levels) if it.ticker == position.ticker else it for id, it in exits.items()}


def _overlook_moved_stops(missed, account):
    return _sold_by(missed, replace(account, exits={id: it for id, it in account.exits.items() if not it.is_moved}))


@pytest.mark.parametrize(
    ("owner", "name", "broken", "complaint", "first"),
    [
        (BrokerConnection, "refresh", _send_again, "duplicate order", 1),
        (BrokerConnection, "refresh", _give_up, "given up|not as the broker has it", 8),
        (TrackedOrder, "_added_by", _count_again, "do not add up|not what the fills add up to", 0),
        (Portfolio, "release", lambda *_: None, "reservations do not add up", 0),
        (Reconciler, "is_due", lambda self, now: not self.has_run, _UNCOMPARED, 16),
        (TrackedOrder, "as_sent", property(lambda it: it.order), "cost more than its margin", 6),
        (believing, "_agree", lambda *_: True, "on an unconfirmed glitch", 2),
        (believing, "_CONFIRMATIONS", 1000, "neither sold nor said why|never sold", 2),
        (quotes, "is_outdated", _drop_what_is_ahead, "neither sold|never sold", 8),
        (Reconciler, "is_due", _wait_for_the_clock, _UNCOMPARED, 127),
        (policies, "_refuse_stakes", lambda *_, force: None, "a file shed", 0),
        (policies, "keeping", lambda file, *_: file, "a file shed", 0),
        (node, "restoring", lambda *_: nullcontext(), "before it was re", 1),
        (restore, "_why_unreconciled", lambda _: None, "before it was reconciled", 4),
        (restore, "_sold_by", lambda *_: {}, "sold twice", 38),
        (decide, "refuse_missed_key", lambda *_: None, "traded twice", 32),
        (Account, "is_waiting", _wait_for_sells_only, "before the old order was known to be gone", 9),
        (orders, "_cancel_replacements", lambda *_: None, "could both fill", 21),
        (Account, "_hand_over", lambda *_: None, "reservations do not add up", 2),
        (quotes, "raise_peaks", _keep_peaks_in_memory, "lost its peak", 18),
        (exit_events, "covering", _move_without_covering, "a stop vanished", 1),
        (restore, "_sold_by", _overlook_moved_stops, "sold twice", 79),
    ],
)
def test_broken_code_is_caught(monkeypatch, owner, name, broken, complaint, first):
    """`first` is a seed that shows it, which only saves time: the search goes on from there."""
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(first, first + 250):
            simulate(seed)


def _live_account(summary):
    return next(it for it in summary.accounts if it.account == ACCOUNT)


def test_a_history_verifies_and_replays(histories):
    for seed, history in enumerate(histories[:50]):
        ((stored,),) = history.disk.execute("SELECT count(*) FROM decisions")
        assert asyncio.run(verified(history.disk)).decisions == stored
        is_one_policy = not any("wrong file" in it for it in history.seen)
        for other in (None, history.policy) if is_one_policy else (None,):
            changes, summary = asyncio.run(replayed(history.disk, other))
            it = _live_account(summary)
            assert (changes, summary.decisions, it.equity_after) == ([], stored, it.equity_before), seed


def test_a_what_if_judges_by_the_other_policy(histories):
    other, codes = policy(f"fee_bps = 5\n[accounts.{ACCOUNT}.limits]\nmax_order_notional = 12000"), Counter()
    for history in histories[:40]:
        changes, summary = asyncio.run(replayed(history.disk, other))
        codes.update(repr(change) for change in changes)
        # It opened with 90,000, and cannot gain or lose more than its prices did, with costs and overpriced fills.
        moves = [price / PRICES[ticker] for ticker, prices in history.market.believable.items() for price in prices]
        assert 60_000 * min(moves) < _live_account(summary).equity_after < 91_000 * max(moves) / min(moves)
    assert sum("max_order_notional" in it for it in codes) > 40
