import pytest

from contracts.problems import Problem
from tests.harness import buy, outcomes, sell
from tests.risk.limits.shorthand import deposit, limited, outcome, put, state, verdict, working

SPY = buy("SPY", quantity=1)
both = pytest.mark.parametrize("name", ["max_daily_loss_pct", "max_drawdown_pct"])

# Each 15 that GLD falls from 200 takes 1% of the opening equity.


@both
def test_a_quote_that_reaches_the_limit_trips_it(name):
    core = limited(f"{name} = 2")
    core.submit(buy("GLD", quantity=1, limit_price=170), sell("TLT", quantity=1, limit_price=999))
    core.quote("GLD", "170.01")
    assert outcome(core, SPY) == "admitted"
    core.quote("GLD", "170")
    control = core.ledger.controls["account paper"]
    assert (control.state, control.by, control.tripped) == ("reducing", "ordergate", name)
    assert (working(core), core.portfolio().quantity("GLD")) == (["sell TLT"], 100)
    blocked = verdict(core, SPY)
    assert (blocked["code"], blocked["breach"]) == (name, {"name": name, "limit": "2", "observed": "2"})
    assert outcome(core, sell("GLD", pct=100)) == "admitted"


@both
def test_it_outlasts_a_recovery_and_a_new_day(name):
    core = limited(f"{name} = 2")
    core.quote("GLD", "170")
    core.quote("GLD", "220")
    core.wait(days=3)
    assert outcome(core, SPY) == "reduce_only"
    with pytest.raises(Problem, match="only an operator"):
        put(core, "active", may_loosen=False)
    put(core, "active")
    assert outcome(core, SPY) == "admitted"


@both
def test_a_lift_accepts_the_loss_so_far(name):
    core = limited(f"{name} = 2")
    core.quote("GLD", "100")
    assert put(core, "active").state == "active"
    core.wait(seconds=1)
    core.quote("GLD", "72.01")
    assert outcome(core, SPY) == "admitted"
    core.quote("GLD", "72")
    assert state(core) == "reducing"


@pytest.mark.parametrize("halt", [lambda core: put(core, "halted"), lambda core: core.submit(buy("SPY", pct=0))])
def test_lifting_a_halt_does_not_accept_a_loss_behind_it(halt):
    core = limited('max_daily_loss_pct = 2\nquarantine = { rejections = 1, window = "1m" }')
    halt(core)
    core.quote("GLD", "100")
    assert state(core) == "halted"
    assert put(core, "active").tripped == "max_daily_loss_pct"
    assert put(core, "active").state == "active"
    assert outcome(core, SPY) == "admitted"


@pytest.mark.parametrize(("microseconds", "expected"), [(-1, "reducing"), (0, "active")])
def test_the_day_starts_afresh_at_the_accounts_midnight(microseconds, expected):
    core = limited("max_daily_loss_pct = 2", 'timezone = "America/New_York"')
    core.quote("GLD", "180")
    core.wait(hours=14, microseconds=microseconds)
    core.quote("GLD", "160")
    assert state(core) == expected


def test_an_overnight_gap_belongs_to_the_new_day_even_if_the_gateway_was_down():
    core = limited("max_daily_loss_pct = 2")
    core.now = core.now.replace(day=4)
    core.quote("GLD", "170")
    assert state(core) == "reducing"


def test_a_drawdown_is_measured_from_the_peak_across_days():
    core = limited("max_drawdown_pct = 2")
    for price in ("300", "280", "268.01"):
        core.quote("GLD", price)
        core.wait(days=1)
    assert state(core) == "active"
    core.quote("GLD", "268")
    assert state(core) == "reducing"


@both
@pytest.mark.parametrize(("amount", "edge"), [(148500, 155), (-74250, 177.5)])
def test_moving_cash_is_neither_a_gain_nor_a_loss(name, amount, edge):
    core = limited(f"{name} = 2")
    core.quote("GLD", "185")
    deposit(core, amount)
    core.quote("GLD", f"{edge}1" if amount < 0 else f"{edge}.01")
    assert state(core) == "active"
    core.quote("GLD", str(edge))
    assert verdict(core, SPY)["breach"]["observed"] == "2"


def test_reserved_cash_cannot_be_withdrawn():
    core = limited()
    core.submit(buy("SPY", quantity=100, limit_price=400))
    with pytest.raises(Problem, match="only 60000"):
        deposit(core, "-60000.01")
    deposit(core, -60000)
    assert core.portfolio().available_cash() == 0


def test_the_costs_of_a_fill_trip_it_at_once_however_it_came_about():
    market, answered, resting = (limited("max_daily_loss_pct = 2", "fee_per_order = 3000") for _ in range(3))
    market.submit(SPY)
    assert outcomes(answered.answer(verdict(answered, buy("SAN", quantity=1)), "SAN.PA")) == ["admitted"]
    resting.submit(*(buy("SPY", quantity=1, limit_price=price) for price in (499, 498)))
    resting.quote("SPY", "498")
    assert [state(core) for core in (market, answered, resting)] == ["reducing"] * 3
    assert resting.portfolio().quantity("SPY") == 1
