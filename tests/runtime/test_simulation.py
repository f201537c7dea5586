"""Seeded histories with crashes and a faulty broker. `python -m benchmarks.simulate` runs more of them."""

import asyncio
import re
from collections import Counter
from contextlib import nullcontext
from decimal import Decimal

import pytest
from msgspec.structs import replace

from contracts.orders import Report
from gateway.core import (
    breakers,
    decide,
    exit_events,
    income,
    orders,
    quotes,
    restore,
    send_order,
    signals,
    stop_orders,
)
from gateway.core import policy as policies
from gateway.core import quote_checks as believing
from gateway.core.risk_events import CashMoved
from gateway.risk import answers
from gateway.risk.snapshot import AccountSnapshot
from gateway.runtime import reconciler
from gateway.runtime.broker_connection import BrokerConnection
from gateway.runtime.reconciler import Reconciler
from gateway.runtime.split_lag import SplitLag
from portfolio import Portfolio, kinds, splits
from portfolio.account import Account
from portfolio.armed_exits import moved
from portfolio.orders import TrackedOrder
from tests.risk.margin.test_histories import _free_when_on_order, _keep_the_whole_loss, _round_cash
from tests.runtime import node
from tests.runtime.faults import EDITS
from tests.runtime.final_checks import MATCHED
from tests.runtime.kinds import KINDS
from tests.runtime.node import ACCOUNT, policy
from tests.runtime.rereading import replayed, verified
from tests.runtime.simulation import CHANCES, QUARTERS, simulate
from tests.runtime.venue import PRICES

_HISTORIES = dict.fromkeys(KINDS, 7) | {"cash": 30}
_TRADES = [f"{what} of a {side}" for what in ("entry", "close") for side in ("long", "short")]
_OF_SOME_KINDS = {
    "coins": ["fee in a coin, with its fill", "fee in a coin, from the balance"],
    "margin": [*_TRADES, "exit of a short", "financing booked", "fills held to the invariants"],
    "perpetual": [*_TRADES, "exit of a short", "financing booked", "liquidation"],
    "stops": ["stop orders sent", "stops that sold while the gateway was down"],
    "paper": ["split applied", "transfer booked", "dividend booked", "liquidation", "close past the margin"],
    "": [
        *("restore", "stops that sold at the end"),
        *CHANCES,
        *(f"file that {edit}" for edit in EDITS),
        *("glitch in band", "glitch out of band", "real fall", "real crash"),
        *(
            "clock step back",
            "clock step forward",
            "feed ahead",
            "reload with a wrong file",
            "restart with a wrong file",
        ),
        *("restore without the broker's history", "key refused after a restore", "repeated key"),
        *(
            "rebalance admitted",
            "set_exits admitted",
            "cancel admitted",
            "rejected as not_replaced",
            "replacements sent",
        ),
        *("sells by a trailing stop", "sells by a moved stop", "closes at a take-profit", "approved orders"),
        *("strategy entries", "strategy closes", "merger applied", "fee applied"),
        *("cancel", "resolve", "adopt", "clock set right", "lost order cancelled at the broker"),
        *("deposit into a dry account", MATCHED, "stopped for drift"),
        *(
            f"resumed after {it}"
            for it in ("a halt", "restored", "order_unknown", "max_drawdown_pct", "corporate_action")
        ),
    ],
}


@pytest.fixture(scope="module")
def histories():
    """No two kinds share a seed, or they would meet much the same faults."""
    seeds = {kind: range(at * 100, at * 100 + count) for at, (kind, count) in enumerate(_HISTORIES.items())}
    return {kind: [simulate(seed, KINDS[kind]) for seed in seeds[kind]] for kind in KINDS}


def _seen(histories, word=""):
    return sum((it.seen for kind in histories if word in kind for it in histories[kind]), Counter())


@pytest.mark.parametrize("word", _OF_SOME_KINDS)
def test_every_fault_and_every_kind_of_action_occurs(histories, word):
    seen = _seen(histories, word)
    assert [it for it in _OF_SOME_KINDS[word] if not seen[it]] == []


def test_histories_trade_as_much_at_their_end_as_before(histories):
    first, *_, last = map(_seen(histories).get, QUARTERS)
    assert last > max(first * 0.6, sum(_HISTORIES.values()))


def test_a_seed_gives_one_history(histories):
    assert simulate(7).ledger.hash == histories["cash"][7].ledger.hash


_UNCOMPARED = "nothing stopped|not as the broker has it|could not bring the books back|was lost|never sold"
_UNCOMPARED += "|could not get the account going|never completed"
_UNQUOTED = "no quote of|neither sold nor said why|never sold"
_refresh, _added_by, _sold_by = BrokerConnection.refresh, TrackedOrder._added_by, restore._sold_by
_changes_due, _settled, _close = stop_orders.changes_due, answers._settled, signals._close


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


def _move_without_covering(held, position, levels, working):
    return {it.id: moved(it, levels) for it in held}


def _overlook_moved_stops(missed, account, *more):
    unmoved = {id: it for id, it in account.exits.items() if not it.is_moved}
    return _sold_by(missed, replace(account, exits=unmoved), *more)


def _spend_every_exit(_, account, *more):
    return {id: it.quantity for id, it in account.exits.items()}


def _leave_out(change):
    return lambda *it: replace(_changes_due(*it), **{change: []})


def _forget_the_key(event, ledger, time):
    ledger.edit(event.account).portfolio.transfer(event.amount)


def _take_no_for_yes(asked, option):
    return _settled(asked, "approve")


def _close_it_all(record):
    return replace(_close(record), quantity=None, pct=Decimal(100))


_UNEXPLAINED = "nobody asked|nothing had happened"
BROKEN = [
    ("cash", BrokerConnection, "refresh", _send_again, "duplicate order", 6),
    ("cash", BrokerConnection, "refresh", _give_up, "given up|not as the broker has it", 4),
    ("cash", TrackedOrder, "_added_by", _count_again, "do not add up|not what the fills add up to", 0),
    ("cash", Portfolio, "release", lambda *_: None, "reservations do not add up", 0),
    ("cash", Reconciler, "is_due", lambda self, now: not self.has_run, _UNCOMPARED, 8),
    ("cash", TrackedOrder, "as_sent", property(lambda it: it.order), "cost more than its margin", 4),
    ("cash", believing, "_agree", lambda *_: True, "on an unconfirmed glitch", 1),
    ("cash", believing, "_CONFIRMATIONS", 1000, _UNQUOTED, 2),
    ("cash", quotes, "is_outdated", _drop_what_is_ahead, _UNQUOTED, 0),
    ("cash", Reconciler, "is_due", _wait_for_the_clock, _UNCOMPARED, 26),
    ("cash", policies, "_refuse_stakes", lambda *_, force: None, "a file shed", 1),
    ("cash", policies, "keeping", lambda file, *_: file, "a file shed", 1),
    ("cash", node, "restoring", lambda *_: nullcontext(), "before it was re", 4),
    ("cash", restore, "_why_unreconciled", lambda _: None, "before it was reconciled", 4),
    ("cash", restore, "_sold_by", lambda *_: {}, "sold twice", 11),
    ("cash", restore, "_sold_by", _spend_every_exit, "a restore took a stop that had not sold", 0),
    ("cash", restore, "_gone_from", _spend_every_exit, "a restore took a stop that had not sold", 0),
    ("cash", decide, "refuse_missed_key", lambda *_: None, "traded twice", 11),
    ("cash", Account, "is_waiting", _wait_for_sells_only, "before the old order was known to be gone", 6),
    ("cash", orders, "_cancel_replacements", lambda *_: None, "could both fill", 6),
    ("cash", Account, "_hand_over", lambda *_: None, "reservations do not add up", 7),
    ("cash", quotes, "raise_peaks", _keep_peaks_in_memory, "lost its peak", 7),
    ("cash", exit_events, "covering", _move_without_covering, "a stop vanished", 2),
    ("cash", restore, "_sold_by", _overlook_moved_stops, "sold twice", 107),
    ("cash", Reconciler, "_related", lambda *_: [], _UNEXPLAINED, 6),
    ("cash", breakers, "end_recovery", lambda *_: None, "before it was reconciled|never traded again", 4),
    ("cash", breakers, "_reset_marks", lambda *_: None, "could not get the account going again", 8),
    (
        "cash",
        splits,
        "_with_new_levels",
        lambda armed, _: armed,
        "fired before its level|lost its peak|neither sold",
        8,
    ),
    ("cash", splits, "_split_position", lambda *_: None, "a position is not what the fills add up to", 2),
    ("cash", Account, "in_new_shares", lambda _, *it: it, "a position is not what the fills add up to", 10),
    ("cash", SplitLag, "hold_back", lambda *_: False, "ahead of the broker's split", 2),
    ("cash", CashMoved, "apply", _forget_the_key, "a transfer was booked twice", 1),
    ("cash", answers, "_settled", _take_no_for_yes, "an order that was declined", 4),
    ("cash", signals, "_close", _close_it_all, "closed what was not its own", 20),
    (
        "paper-cash",
        income,
        "DividendEarned",
        lambda name, *_: CashMoved(name, Decimal(0), "", "", "x"),
        "cash is not what",
        5,
    ),
    ("coins", reconciler, "fees_shown", lambda *_: {}, _UNEXPLAINED, 2),
    ("margin", AccountSnapshot, "unfilled", lambda *_: 0, "cross(ed)? zero", 5),
    ("margin", Portfolio, "free_quantity", _free_when_on_order, "could open a position", 1),
    ("paper-perpetual", kinds.PerpetualAccount, "trade", _keep_the_whole_loss, "lost more than its margin", 1),
    ("perpetual", kinds.PerpetualAccount, "trade", _round_cash, "do not add up", 0),
    ("cash-stops", send_order, "stop_orders_in_the_way", lambda *_: [], "could sell the same shares", 12),
    ("cash-stops", Account, "stop_order_of", lambda *_: None, "one stop, two orders|sold twice", 6),
    ("cash-stops", stop_orders, "changes_due", _leave_out("to_cancel"), "has changed|nobody set|not at the broker", 6),
    ("cash-stops", stop_orders, "changes_due", _leave_out("to_place"), "not at the broker", 2),
]


@pytest.mark.parametrize(("kind", "owner", "name", "broken", "complaint", "first"), BROKEN)
def test_broken_code_is_caught(monkeypatch, kind, owner, name, broken, complaint, first):
    """`first` is a seed that shows it, which only saves time: the search goes on from there."""
    monkeypatch.setattr(owner, name, broken)
    for seed in range(first, first + 400):
        try:
            simulate(seed, KINDS[kind])
        except AssertionError as error:
            if re.search(complaint, str(error)):
                return
    pytest.fail("no history showed it")


def _live_account(summary):
    return next(it for it in summary.accounts if it.account == ACCOUNT)


@pytest.mark.parametrize("kind", KINDS)
def test_a_history_verifies_and_replays(histories, kind):
    for history in histories[kind][: _HISTORIES[kind] // 2 + 1]:
        ((stored,),) = history.disk.execute("SELECT count(*) FROM decisions")
        assert asyncio.run(verified(history.disk)).decisions == stored
        is_one_policy = "cash" in kind and not any("wrong file" in it for it in history.seen)
        for other in (None, history.policy) if is_one_policy else (None,):
            changes, summary = asyncio.run(replayed(history.disk, other))
            it = _live_account(summary)
            assert (changes, it.equity_after) == ([], it.equity_before)
            assert summary.decisions == stored or (other and "stops" in kind)  # A what-if leaves out some stop orders.


def test_a_what_if_judges_by_the_other_policy(histories):
    other, codes = policy(f"fee_bps = 5\n[accounts.{ACCOUNT}.limits]\nmax_order_notional = 12000"), Counter()
    for history in histories["cash"][:20]:
        changes, summary = asyncio.run(replayed(history.disk, other))
        codes.update(repr(change) for change in changes)
        # It opened with 90,000, and cannot gain or lose more than its prices did, with costs and overpriced fills.
        moves = [price / PRICES[ticker] for ticker, prices in history.market.believable.items() for price in prices]
        most = 91_000 + history.operator.paid_in
        assert 60_000 * min(moves) < _live_account(summary).equity_after < most * max(moves) / min(moves)
    assert sum("max_order_notional" in it for it in codes) > 20
