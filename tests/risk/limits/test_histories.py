"""Random histories under every limit that depends on one, beside an independent model in plain fractions."""

from collections import Counter
from datetime import timedelta
from fractions import Fraction as F
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import invariant, precondition, rule, run_state_machine_as_test

from gateway.core.ledger import Ledger
from tests.risk.histories import ACCOUNT, PaperAccount, targets, tickers
from tests.risk.limits.shorthand import deposit, put, state

LIMITS = """
timezone = "America/New_York"

[accounts.paper.limits]
max_order_notional = 2500
max_position_pct = 25
max_group_pct.pair = 35
max_total_exposure."*" = 6000
min_cash_pct = 60
max_orders_per_minute = 3
max_orders_per_day = 4
max_orders_per_week = 6
min_hold = "2h"
reentry_cooldown = "2h"
duplicate_window = "20s"
max_daily_loss_pct = 3
max_drawdown_pct = 5
price_collar_pct = 25
max_quote_age = "2d"
tickers.C.max_position_pct = 5

[groups]
pair = ["A", "B"]
"""
MUST_BE_HIT = {
    *("max_order_notional", "max_position_pct", "max_group_pct", "max_total_exposure", "min_cash_pct"),
    *("max_orders_per_minute", "max_orders_per_day", "max_orders_per_week", "min_hold", "reentry_cooldown"),
    *("max_daily_loss_pct", "max_drawdown_pct", "price_collar_pct", "stale_quote", "halted", "reduce_only"),
}
ZONE, HOLD = ZoneInfo("America/New_York"), timedelta(hours=2)


class LimitedAccount(PaperAccount):
    config = ACCOUNT + LIMITS
    seen = Counter()

    def __init__(self):
        super().__init__()
        self.state, self.tripped, self.is_quote = "active", False, False
        self.placed, self.quoted_at, self.rungs = [], {}, Counter()
        self.day, self.day_start, self.peak = self.today(), self.equity(), self.equity()

    # As rules of their own they would crowd out the others, so `trade` makes these moves.
    aim = aim_at_a_price = rebalance = cancel_and_replace = None

    @rule(data=st.data(), count=st.integers(2, 6))
    def trade(self, data, count):
        """A run of orders that are mostly sound, so that a history gets as far as the limits."""
        for _ in range(count):
            ticker, side = data.draw(tickers), data.draw(st.sampled_from(["buy", "buy", "sell"]))
            notional = data.draw(st.sampled_from(["20", "150", "600", "1500", "2400"]))
            intent = ticker, side, ("notional", notional), data.draw(st.sampled_from([None, None, 90]))
            kind = data.draw(st.sampled_from(["order", "order", "order", "targets", "replacement"]))
            if kind == "order":
                self.submit([intent], False)
            elif kind == "targets":
                PaperAccount.aim(self, data.draw(st.dictionaries(tickers, targets, min_size=1)))
            else:
                PaperAccount.cancel_and_replace(self, data, intent, False, False)
            self.wait(data.draw(st.sampled_from([0, 25, 7200])))

    @rule()
    def slide(self):
        """A fall that is too slow for the daily limit."""
        for move in (100, 88, 76):
            self.wait(86400)
            self.quote("A", move, 0)
            self.wait(86400)
            self.quote("B", move, 0)
        self.submit([("C", "buy", ("notional", "20"), None)], False)

    @rule(seconds=st.sampled_from([1, 59, 60, 7199, 7200, 14 * 3600, 86400, 3 * 86400]))
    def wait(self, seconds):
        self.core.wait(seconds=seconds)
        self.check_breakers()

    @rule(share=st.sampled_from([-50, -10, 10, 100]))
    def move_cash(self, share):
        amount, before = int((self.cash - self.reserved_cash()) * share / 100), self.equity()
        deposit(self.core, amount)
        self.cash += amount
        self.day_start, self.peak = (mark * self.equity() / before for mark in (self.day_start, self.peak))

    @precondition(lambda self: self.state == "active" and len(self.placed) > 3)
    @rule(to=st.sampled_from(["reducing", "halted"]))
    def halt(self, to):
        put(self.core, to)
        self.enter(to)

    @precondition(lambda self: self.state != "active")
    @rule()
    def resume(self):
        put(self.core, "active")
        if self.tripped and self.lost(self.day_start) >= 3:
            self.day_start = self.equity()
        if self.tripped and self.lost(self.peak) >= 5:
            self.peak = self.equity()
        self.state, self.tripped = "active", False
        self.check_breakers()

    @invariant()
    def the_state_matches_the_model(self):
        assert state(self.core) == self.state

    def admitted(self, order):
        ticker, side, quantity, limit = order
        now = self.core.now
        assert self.state == "active" or (self.state, side) == ("reducing", "sell")
        assert not limit or abs(limit / self.mid(ticker) - 1) <= F(25, 100)
        assert self.is_fresh(ticker)
        assert sum(now - time < timedelta(minutes=1) for time in self.placed) < 3
        assert now - self.fills.get((ticker, "buy" if side == "sell" else "sell"), now - HOLD) >= HOLD
        if side == "buy":
            days = [time.astimezone(ZONE).date() for time in self.placed]
            assert days.count(self.today()) < 4
            assert [day.isocalendar()[:2] for day in days].count(self.today().isocalendar()[:2]) < 6
            self.rungs[ticker] += quantity * (limit or self.quotes[ticker][1])
            self.check_buy(order)
        self.placed.append(now)
        self.seen[side] += 1

    def check_buy(self, order):
        exposure = {ticker: held * self.mid(ticker) for ticker, held in self.held.items()}
        for ticker, side, quantity, limit in (*self.resting.values(), order):
            exposure[ticker] += quantity * (limit or self.quotes[ticker][1]) if side == "buy" else 0
        ticker, equity = order[0], self.equity()
        assert all(self.is_fresh(ticker) for ticker, held in self.held.items() if held)
        assert self.rungs[ticker] <= 2500
        assert exposure[ticker] <= equity * (5 if ticker == "C" else 25) / 100
        assert ticker == "C" or exposure["A"] + exposure["B"] <= equity * 35 / 100
        assert sum(exposure.values()) <= 6000
        assert self.cash + self.proceeds - self.reserved_cash() - self.most_it_costs(order) >= equity * 60 / 100

    def quoted(self, ticker):
        self.quoted_at[ticker], self.is_quote = self.core.now, True
        self.check_breakers()

    def filled(self, ticker, side):
        if side == "sell":
            self.resting = {id: order for id, order in self.resting.items() if order[:2] != (ticker, "buy")}
        if self.is_quote:
            self.check_breakers()

    def match(self):
        super().match()
        self.rungs, self.is_quote = Counter(), False
        self.check_breakers()

    def check_breakers(self):
        if self.today() > self.day:
            self.day, self.day_start = self.today(), self.equity()
        self.peak = max(self.peak, self.equity())
        if self.state == "active" and (self.lost(self.day_start) >= 3 or self.lost(self.peak) >= 5):
            self.tripped = True
            self.enter("reducing")

    def enter(self, to):
        self.state = to
        self.resting = {id: order for id, order in self.resting.items() if (to, order[1]) == ("reducing", "sell")}

    def teardown(self):
        super().teardown()
        ledger = self.core.ledger
        assert msgspec.json.decode(msgspec.json.encode(ledger), type=Ledger) == ledger
        self.seen.update(verdict.code for record in self.core.records for verdict in record.decision.verdicts)

    def today(self):
        return self.core.now.astimezone(ZONE).date()

    def is_fresh(self, ticker):
        return self.core.now - self.quoted_at.get(ticker, self.core.now) <= timedelta(days=2)

    def lost(self, mark):
        return (mark - self.equity()) * 100 / mark


@pytest.mark.hypothesis
def test_no_history_breaches_an_enforced_limit():
    """It goes on until every limit has stopped something, since otherwise it has shown nothing about that one."""
    runs = settings(max_examples=settings().max_examples // 5, stateful_step_count=40)
    for attempt in range(20):
        run_state_machine_as_test(seed(attempt)(LimitedAccount), settings=runs)
        if not (unseen := (MUST_BE_HIT | {"buy", "sell"}) - LimitedAccount.seen.keys()):
            break
    assert not unseen
