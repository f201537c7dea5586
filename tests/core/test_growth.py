"""How the work on exits grows, counted in the lines that the product runs."""

import sys
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import pytest

from contracts.controls import Target
from contracts.market import Quote
from gateway.core.breakers import set_state
from gateway.core.quotes import take_quotes
from tests.harness import Core, buy, sell
from tests.runtime.rig import rigged, wait
from tests.runtime.venue import Venue

PRODUCT = tuple(str(Path(__file__).parents[2] / it) for it in ("gateway", "portfolio", "contracts"))
LIMITS = '[limits]\nmax_daily_loss_pct = "5"\nmax_drawdown_pct = "10"\n'


@contextmanager
def counting(counts):
    def count(frame, event, _):
        if not frame.f_code.co_filename.startswith(PRODUCT):
            return None
        counts[-1] += 1
        return count

    counts.append(0)
    before = sys.gettrace()
    sys.settrace(count)
    try:
        yield
    finally:
        sys.settrace(before)


def armed(holdings, kind="cash"):
    """By account, the tickers of its exits. Each is for one share at 100, with a stop at 95."""
    accounts = (f'[accounts.{name}]\nkind = "{kind}"\ncash = {len(it) * 110}\n' for name, it in holdings.items())
    core = Core(f'unlisted_step = "1"\n{LIMITS}{"".join(accounts)}')
    for name, tickers in holdings.items():
        for ticker in tickers:
            core.quote(ticker, 100)
            core.submit(buy(ticker, quantity=1, stop_loss=95), account=name)
        assert len(core.ledger.accounts[name].exits) == len(tickers)
    return core


def named(count):
    return [f"T{it}" for it in range(count)]


@pytest.mark.parametrize(
    ("holdings", "kind"),
    [
        (lambda count: {"a": named(count)}, "cash"),
        (lambda count: {"a": named(count)}, "margin"),
        (lambda count: {"a": ["T"] * count}, "cash"),
        (lambda count: {f"a{it}": named(10) for it in range(count // 10)}, "cash"),
    ],
)
def test_ten_times_the_exits_on_paper_take_ten_times_the_work(holdings, kind):
    counts = []
    for count in 20, 200:
        core = armed(holdings(count), kind)
        with counting(counts):
            core.run(take_quotes, dict.fromkeys(core.ledger.quotes, Quote(Decimal(80), Decimal(80))))
        assert not any(it.portfolio.positions for it in core.ledger.accounts.values())
    assert counts[1] < 10.3 * counts[0]


@pytest.mark.parametrize("is_concurrent", [False, True])
def test_ten_times_the_exits_at_a_broker_take_ten_times_the_work(is_concurrent):
    counts = []

    class Broker(Venue):
        def __init__(self, happens):
            super().__init__(happens)
            self.is_capable = is_concurrent

        async def submit(self, order):
            self.fill(ticket := self._accept(order))
            return ticket.now

    for count in 12, 120:

        @rigged(venue=Broker)
        async def crash(rig, count=count):
            await rig.place(sell("TLT", quantity=200))
            for _ in range(count):
                await rig.decide(buy("TLT", quantity=1, stop_loss=95))
            await wait(1)
            assert len(rig.account.exits) == count
            with counting(counts):
                await rig.node.run(take_quotes, {"TLT": Quote(Decimal(80), Decimal(80))})
                for _ in range(count):
                    await wait(0.3 if rig.account.orders else 0)
            assert not (rig.account.exits or rig.account.orders or rig.venue.positions.get("TLT"))

        crash()
    assert counts[1] < 10.5 * counts[0]


def test_a_quote_costs_the_same_however_many_exits_are_on_other_tickers():
    counts = []
    for count in 5, 100:
        core = armed({"a": named(count), "b": named(count)[1:]})
        core.tick("T0", 99)
        with counting(counts):
            core.tick("T0", 98)
    assert counts[0] == counts[1]


def test_a_held_exit_is_retried_by_its_own_quote_or_the_upkeep_and_by_no_other_quote():
    core = armed({"a": named(3)})
    core.run(set_state, Target("account", "a"), "halted", "me", "why")
    core.tick("T0", 94)
    core.tick("T1", 94)
    core.run(set_state, Target("account", "a"), "active", "me", "why")
    core.tick("T0", 94)
    assert list(core.portfolio("a").positions) == ["T1", "T2"]
    core.wait(seconds=1)
    assert list(core.portfolio("a").positions) == ["T2"]
