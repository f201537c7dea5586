"""Random histories on paper margin and perpetual accounts, beside an independent model."""

from collections import Counter
from importlib import import_module

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from contracts.exits import Exit
from gateway.core import breakers, exits, orders
from gateway.risk import limits, plan
from gateway.risk.halts import stopped_by
from gateway.risk.limits import margin as margin_limits
from gateway.risk.limits.proposal import Proposal
from gateway.risk.snapshot import AccountSnapshot
from portfolio import Portfolio, kinds
from tests.risk.margin.histories import KINDS, LIMITS, live

admit = import_module("gateway.risk.admit")  # The package exports a function of that name.
_PER_KIND = settings().max_examples // 10


@pytest.mark.parametrize("kind", KINDS)
# A smaller seed is no simpler a history. A failure lists every move instead.
@settings(max_examples=_PER_KIND, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32))
def test_the_books_follow_the_model(kind, seed):
    live(kind, seed)


def test_the_histories_reach_every_case():
    wanted = {f"{what} of a {side}" for what in ("entry", "close", "exit") for side in ("long", "short")}
    wanted |= {"liquidation", "liquidation past the margin", "margin call", "financing", "withdrawal", "exit held"}
    wanted |= {"target", "replacement", "answer", "entry that waits", "levels set", *LIMITS, "insufficient_margin"}
    wanted |= {"opposite_position", "no_position", "insufficient_position", "leverage_conflict", "reduce_only"}
    wanted |= {f"max_quantity under {it}" for it in (*LIMITS, "insufficient_margin") if it != "require_stop"}
    seen = Counter()
    for seed in range(100):
        seen += sum((live(kind, seed) for kind in KINDS), Counter())
        if wanted <= seen.keys():
            break
    assert wanted - seen.keys() == set()


_largest, _trade, _trigger_of = limits._largest_passing, kinds.PerpetualAccount.trade, exits.trigger_of


def _free_when_on_order(books, ticker, short=False):
    return books.held(ticker, short)


def _spare_shorts(tx, name, armed):
    return None if armed.short else _trigger_of(tx, name, armed)


def _keep_the_whole_loss(kind, position, quantity, value, leverage):
    after, realised, cash = _trade(kind, position, quantity, value, leverage)
    lost = position.after(quantity, value)[1]
    return after, lost, cash + lost - realised


def _round_cash(*arguments):
    position, realised, cash = _trade(*arguments)
    return position, realised, round(cash, 15)


def _off_by(steps):
    return lambda proposal, rooms: (it := _largest(proposal, rooms)) and it + steps * proposal.instrument.step


@pytest.mark.parametrize(
    ("kind", "owner", "name", "broken", "complaint", "first"),
    [
        ("margin", AccountSnapshot, "unfilled", lambda *_: 0, "could cross zero", 1),
        ("margin", Portfolio, "free_quantity", _free_when_on_order, "could open a position", 1),
        ("margin", plan, "_AS_STATED", plan._AS_STATED | {"sell": plan.Leg("short")}, "not its word", 1),
        ("margin", plan, "_AS_STATED", plan._AS_STATED | {"cover": plan.Leg("short")}, "not its word", 0),
        ("perpetual", kinds.PerpetualAccount, "trade", _keep_the_whole_loss, "lost more than its margin", 0),
        ("perpetual", orders, "_within_margin", lambda *it: it[2], "lost more than its margin", 20),
        ("perpetual", kinds.PerpetualAccount, "trade", _round_cash, "do not add up", 0),
        ("margin", breakers, "charge_financing", lambda *_: None, "cash differs", 1),
        ("perpetual", breakers, "liquidate", lambda *_: None, "past its liquidation price", 4),
        ("margin", breakers, "_trip", lambda *_: None, "active below maintenance", 7),
        ("margin", admit, "stopped_by", lambda it, opens: stopped_by(it, opens=False), "reducing admitted", 1),
        ("margin", Exit, "price_in", lambda _, quote: quote.bid, "neither closed nor said why", 13),
        ("margin", Exit, "trigger", lambda *_: "stop_loss", "fired before its level", 0),
        ("margin", exits, "trigger_of", _spare_shorts, "neither closed nor said why", 2),
        ("margin", Proposal, "gross_exposure_before", 0, "admitted over", 0),
        ("margin", margin_limits, "_working_fills", lambda _: (), "admitted over", 16),
        ("margin", limits, "_largest_passing", _off_by(1), "max_quantity does not pass", 0),
        ("margin", limits, "_largest_passing", _off_by(-1), "more than max_quantity passes", 0),
    ],
)
def test_broken_code_is_caught(monkeypatch, kind, owner, name, broken, complaint, first):
    """`first` is a seed that shows it, which only saves time: the search goes on from there."""
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError) as caught:
        for seed in range(first, first + 250):
            live(kind, seed)
    assert complaint in str(caught.value)  # `match` would search the list of moves too.
