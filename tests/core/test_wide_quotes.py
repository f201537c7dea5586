"""What a very wide or one-sided quote can and cannot do."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from contracts.market import Quote
from gateway.core.quotes import take_feed
from gateway.core.views.portfolio import portfolio_view
from tests.harness import CONFIG, Core, buy, sell, short
from tests.history.cores import replayed
from tests.risk.limits.shorthand import limited, outcome, state, working

PERPETUAL = """
limits.max_leverage = 10
instruments.SPY.step = 1
accounts.paper = { kind = "perpetual", cash = 100000 }
"""


def protected(core=None, entry=buy, **levels):
    """10 SPY, entered at 500."""
    core = core or limited()
    core.tick("SPY", 500)
    assert outcome(core, entry("SPY", quantity=10, **(levels or {"stop_loss": 475}))) == "admitted"
    return core


def feed(core, bid, ask, seconds=2):
    core.wait(seconds=seconds)
    quote = Quote.of_sides(bid and Decimal(bid), ask and Decimal(ask), core.now)
    core.run(take_feed, {"SPY": quote})


def exits(core):
    return list(core.ledger.accounts["paper"].exits.values())


def held(core):
    return core.portfolio().quantity("SPY"), [it.held_by for it in exits(core)]


@pytest.mark.parametrize("sides", [(400, 501), (440, 560), (400, 480), (400, None)])
def test_a_low_bid_alone_fires_nothing_and_the_exit_says_why(sides):
    feed(core := protected(), *sides)
    core.wait(seconds=120)
    assert held(core) == (10, ["wide_spread"])
    feed(core, 499, 500)
    assert held(core) == (10, [None])
    assert replayed(core)[0] == []


def test_the_first_real_quote_is_held_to_the_configured_price():
    (core := limited("max_daily_loss_pct = 0.1")).submit(buy("SPY", quantity=10, stop_loss="5%"))
    price = core.ledger.policy.instruments["SPY"].price
    feed(core, price * Decimal("0.8"), price)
    assert (held(core), state(core)) == ((10, ["wide_spread"]), "active")


@pytest.mark.parametrize("sides", [(470, 471), (460, 480), (400, 475)])
def test_a_real_fall_stops_out_at_once(sides):
    feed(core := protected(), *sides)
    assert core.portfolio().cash == 95000 + 10 * sides[0]


@pytest.mark.parametrize(("sides", "left"), [((499, 600), -10), ((None, 600), -10), ((525, 600), 0), ((526, 527), 0)])
def test_a_short_is_guarded_the_other_way_round(sides, left):
    feed(core := protected(Core(PERPETUAL), short, stop_loss=525), *sides)
    assert held(core) == (left, ["wide_spread"] if left else [])


@pytest.mark.parametrize("sides", [(420, 490), (470, None)])
def test_a_market_that_stays_wide_and_low_stops_out_after_the_wait(sides):
    core = protected()
    for _ in range(30):
        feed(core, *sides)
    assert held(core) == (10, ["wide_spread"])
    feed(core, *sides)
    assert core.portfolio().cash == 95000 + 10 * sides[0]
    assert replayed(core)[0] == []


def test_a_market_that_stays_wide_round_the_same_price_never_does_even_with_a_glitch():
    core = protected()
    for second in range(100):
        feed(core, 340 if second % 7 == 2 else 440, 560, seconds=5)
    assert held(core) == (10, ["wide_spread"])


def test_neither_a_silence_nor_one_tick_polled_again_counts_as_the_wait():
    core = protected()
    feed(core, 420, 490)
    feed(core, 420, 490, seconds=50_000)
    time = core.now
    for _ in range(10):
        core.wait(seconds=20)
        core.tick("SPY", 420, 490, time=time, take=take_feed)
    assert held(core) == (10, ["wide_spread"])


def test_the_wait_does_not_run_while_the_market_is_closed():
    core = protected(limited('trading_hours = "XNYS"'))
    core.wait(hours=7)
    for _ in range(17):
        feed(core, 420, 490, seconds=3600)
    assert held(core) == (10, ["wide_spread"])


def test_an_operator_can_vouch_for_a_wide_quote():
    (core := protected()).quote("SPY", 400, 501)
    assert held(core) == (0, [])


@pytest.mark.parametrize(
    ("top", "own", "left"),
    [("", "", 0), ("max_spread_pct = 1", "", 10), ("max_spread_pct = 1", "max_spread_pct = 3", 0)],
)
def test_the_width_is_a_setting(top, own, left):
    config = f"{top}\n[instruments.SPY]\nstep = 1\n{own}\n[accounts.paper]\ncash = 100000\n"
    feed(core := protected(Core(config)), 470, 480)
    assert core.portfolio().quantity("SPY") == left


def test_a_wide_quote_raises_no_peak_until_it_has_lasted():
    core = protected(trailing_stop="5%")
    feed(core, 540, 700)
    feed(core, 500, 500)
    assert [it.peak for it in exits(core)] == [500]
    for _ in range(4):
        feed(core, 540, 580, seconds=20)
    assert [it.peak for it in exits(core)] == [540]


@pytest.mark.parametrize(("sides", "left"), [((550, 700), 0), ((550, None), 0), ((499, 700), 10), ((None, 700), 10)])
def test_a_take_profit_needs_only_a_real_bid(sides, left):
    core = protected(take_profit=550)
    for _ in range(5):
        feed(core, *sides, seconds=20)
    assert held(core) == (left, [None] if left else [])


@pytest.mark.parametrize(("sides", "left"), [((360, 500), 10), ((400, None), 10), ((360, 440), 0)])
def test_a_paper_position_is_liquidated_only_when_both_sides_are_past_its_price(sides, left):
    feed(core := protected(Core(PERPETUAL), leverage=10), *sides)
    assert core.portfolio().quantity("SPY") == left


@given(
    st.lists(st.tuples(st.none() | st.integers(340, 470), st.none() | st.integers(500, 740)).filter(any), max_size=9)
)
def test_wide_quotes_round_the_price_move_no_mark_and_trip_nothing(quotes):
    core = protected(limited("max_daily_loss_pct = 0.01\nmax_drawdown_pct = 0.01"))
    equity = portfolio_view(core.ledger, "paper").equity
    for sides in quotes:
        feed(core, *sides)
        assert (portfolio_view(core.ledger, "paper").equity, state(core)) == (equity, "active")
    feed(core, 500, 500)
    assert (core.portfolio().quantity("SPY"), state(core)) == (10, "active")


def test_a_missing_side_sizes_no_order_and_fills_none():
    core = protected(Core(CONFIG), stop_loss=400)
    core.submit(buy("SPY", quantity=1, limit_price=490))
    for _ in range(5):
        feed(core, 480, None, seconds=20)
    assert (outcome(core, buy("SPY", notional=1000)), working(core)) == ("one_sided_quote", ["buy SPY"])
    assert outcome(core, sell("SPY", quantity=1)) == "admitted"
    feed(core, None, 390)
    assert (outcome(core, sell("SPY", quantity=1)), working(core)) == ("one_sided_quote", [])
    assert held(core) == (10, ["one_sided_quote"])
    assert replayed(core)[0] == []


@pytest.mark.parametrize("instrument", ['tick = "0.01"', 'tick = "0.01", currency = "GBp"'])
def test_a_spread_of_one_tick_is_not_wide_however_low_the_price(instrument):
    core = Core(f'instruments.SPY = {{ step = 1, {instrument} }}\naccounts.paper = {{ currency = "GBP", cash = 9 }}')
    feed(core, "0.14", "0.15")
    core.submit(buy("SPY", quantity=10, trailing_stop="10%"))
    feed(core, "0.16", "0.17")
    feed(core, "0.14", "0.16")
    assert held(core) == (10, ["wide_spread"])
    feed(core, "0.14", "0.15")
    assert held(core) == (0, [])
