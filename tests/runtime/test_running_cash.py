"""`cash_basis = "running"`: sell A, and buy B with it."""

from decimal import Decimal

from gateway.core.orders import cancel
from tests.harness import buy, outcomes, sell
from tests.risk.limits.shorthand import limited, working
from tests.runtime.rig import rigged, wait

RUNNING = 'cash_basis = "running"'
SWAP = sell("GLD", pct=100), buy("SPY", pct=100)


def orders(decision):
    return [(Decimal(it["order"]["quantity"]), it["order"]["status"]) for it in decision["verdicts"]]


def test_each_action_is_sized_on_what_the_earlier_ones_leave():
    actions = sell("GLD", pct=100), buy("SPY", pct=50), buy("QQQ", pct=100)
    core = limited(account=RUNNING)
    assert orders(core.submit(*actions)) == [(100, "filled"), (120, "filled"), (150, "filled")]
    assert core.portfolio().cash == 0
    assert outcomes(limited().submit(*actions)) == ["admitted", "admitted", "insufficient_cash"]


def test_a_paper_buy_waits_for_a_resting_sell_and_nothing_else_spends_its_cash():
    core = limited(account=RUNNING)
    assert orders(core.submit(sell("GLD", pct=100, limit_price=210), SWAP[1])) == [(100, "open"), (242, "new")]
    assert outcomes(core.submit(buy("TLT", quantity=1))) == ["insufficient_cash"]
    core.quote("SPY", 500)
    assert working(core) == ["sell GLD", "buy SPY"]
    core.quote("GLD", 210)
    assert (working(core), core.portfolio().quantity("SPY"), core.portfolio().cash) == ([], 242, 0)


def test_a_paper_buy_falls_with_its_sell():
    core = limited(account=RUNNING)
    decision = core.submit(sell("GLD", pct=100, limit_price=210), SWAP[1])
    core.run(cancel, "paper", decision["verdicts"][0]["order"]["id"], "on request")
    assert (working(core), core.portfolio().available_cash()) == ([], 100000)


@rigged(RUNNING)
async def test_a_buy_reaches_the_broker_only_once_its_sell_has_filled(rig):
    selling, buying = await rig.place(*SWAP)
    rig.fill(selling, 60)
    await wait(20)
    assert ((await rig.order(buying)).status, rig.venue.ticket(buying)) == ("new", None)
    rig.fill(selling)
    await wait(6)
    rig.fill(buying)
    await wait(6)
    assert (rig.account.portfolio.quantity("SPY"), rig.account.portfolio.cash, rig.venue.cash) == (140, 0, 0)


@rigged(RUNNING)
async def test_a_buy_falls_with_a_sell_that_fills_only_in_part(rig):
    selling, buying = await rig.place(*SWAP)
    rig.fill(selling, 60)
    rig.venue.end(rig.venue.ticket(selling), "expired")
    await wait(6)
    assert ((await rig.order(buying)).reason, len(rig.venue.tickets)) == (
        "the sell that was to pay for it was expired",
        1,
    )
    assert rig.account.portfolio.available_cash() == 62000


@rigged(RUNNING)
async def test_a_buy_is_cancelled_and_not_cut_when_its_sell_brings_in_less(rig):
    selling, buying = await rig.place(*SWAP)
    rig.fill(selling, price=Decimal(199))
    await wait(6)
    assert ((await rig.order(buying)).status, len(rig.venue.tickets)) == ("cancelled", 1)
    assert rig.account.portfolio.available_cash() == 69900


@rigged(RUNNING)
async def test_a_buy_that_waited_does_not_take_the_cash_of_a_plain_one(rig):
    (plain,) = await rig.place(buy("TLT", quantity=100))
    selling, buying = await rig.place(*SWAP)
    rig.fill(selling, price=Decimal(199))
    await wait(6)
    assert [(await rig.order(id)).status for id in (plain, buying)] == ["open", "cancelled"]
