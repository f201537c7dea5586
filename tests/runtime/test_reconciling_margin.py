"""The books of margin and perpetual accounts against the broker's."""

from datetime import timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from contracts.brokers import Payment
from contracts.controls import Target
from gateway.core.breakers import set_state
from gateway.core.payments import book_payments
from gateway.core.reconcile import adopt
from gateway.core.restore import Copy
from gateway.core.transfers import move_cash
from gateway.core.views.portfolio import portfolio_view
from tests.harness import buy, cover, outcomes, short
from tests.runtime.margin_venue import MarginVenue, PerpetualVenue
from tests.runtime.node import ACCOUNT, clock
from tests.runtime.rig import rigged, wait
from tests.runtime.test_reconciling import drift, hang, quote
from tests.runtime.test_restoring import backed_up
from tests.runtime.venue import PRICES, RULES

STOP = {"ticker": "TLT", "action": "set_exits", "stop_loss": 105}


def perpetual(settings="", started=True):
    return rigged(f'kind = "perpetual"\nlimits.max_leverage = 20\n{settings}', started, PerpetualVenue)


def margin(settings="", started=True):
    return rigged(f'kind = "margin"\nlimits.max_leverage = 2\n{settings}', started, MarginVenue)


def view(rig):
    return portfolio_view(rig.node.engine.ledger, ACCOUNT)


def charged(rig):
    return [(it["ticker"], it["amount"]) for it in rig.events("Charged")]


def assert_matched(rig):
    assert (view(rig).cash + view(rig).margin, drift(rig), rig.stopped_by) == (rig.venue.cash, [], None)


@perpetual()
async def test_the_opening_state_takes_each_positions_margin_out_of_the_wallet(rig):
    held = {ticker: (it.quantity, it.leverage, it.margin) for ticker, it in view(rig).positions.items()}
    assert held == {"GLD": (100, 10, 2000), "TLT": (-200, 5, 4500)}
    assert (view(rig).cash, view(rig).equity) == (43500, 50000)


@perpetual()
async def test_posting_and_releasing_margin_is_no_drift(rig):
    for id in await rig.place(short("SPY", quantity=10, leverage=4), cover("TLT", quantity=50)):
        rig.fill(id, fee=3)
    await wait(10)
    assert_matched(rig)
    assert (view(rig).positions["SPY"].margin, rig.venue.cash, rig.events("Reconciled")) == (1250, 49994, [])


@perpetual()
async def test_another_leverage_at_the_broker_is_drift(rig):
    rig.venue.details["GLD"]["leverage"] = Decimal(20)
    await wait(6)
    assert (drift(rig), rig.stopped_by) == (["the leverage of GLD is 10 here and 20 there"], "drift")
    await rig.run(adopt, "ada", "changed by hand")
    await wait(6)
    assert_matched(rig)
    assert (view(rig).positions["GLD"].leverage, view(rig).positions["GLD"].margin) == (20, 1000)


@pytest.mark.parametrize("kind", [perpetual, margin])
@pytest.mark.parametrize("lag", [0, 90])
def test_a_payment_is_booked_once_and_is_never_drift(kind, lag):
    @kind()
    async def run(rig):
        rig.venue.pay("TLT", "40", listed_after=lag)
        rig.venue.pay("GLD", "-0.25", listed_after=lag)
        (id,) = await rig.place(buy("SPY", quantity=1))
        await wait(4)
        assert rig.venue.ticket(id)
        await wait(lag + 5)
        await rig.restart(dispatchers=2)
        rig.venue.pay("TLT", "7")
        await wait(10)
        assert_matched(rig)
        assert charged(rig) == [("TLT", "40"), ("GLD", "-0.25"), ("TLT", "7")]
        assert (view(rig).financing, rig.events("Reconciled")) == (Decimal("46.75"), [])

    run()


@rigged(venue=MarginVenue)
async def test_a_cash_account_books_no_payment(rig):
    rig.venue.pay("TLT", "40")
    await wait(6)
    assert (drift(rig), rig.events("PaymentsCounted")) == (["USD is 50000 here and 49960 there"], [])


@pytest.mark.parametrize(
    "fault", ["crash after payments", "crash before commit", "crash after commit", "commit that fails and lands"]
)
def test_a_payment_is_booked_once_whatever_fails(fault):
    @perpetual()
    async def run(rig):
        rig.venue.pay("TLT", "40")
        rig.faults.add(fault)
        await wait(5)
        rig.faults.clear()
        await rig.restart()
        await wait(10)
        assert_matched(rig)
        assert charged(rig) == [("TLT", "40")]

    run()


@perpetual()
async def test_a_restored_store_books_the_payments_that_its_backup_lacks(rig):
    rig.venue.pay("TLT", "40")
    await wait(5)
    backup = backed_up(rig)
    rig.venue.pay("TLT", "7")
    await wait(5)
    rig.disk = backup
    await rig.restart(copy=Copy("a copy", clock()))
    await wait(10)
    await rig.node.run(set_state, Target("account", ACCOUNT), "active", "ada", "checked")
    assert_matched(rig)
    assert charged(rig) == [("TLT", "40"), ("TLT", "7")]


@pytest.mark.parametrize(("skew", "lag"), [(0, 0), (0, 30), (600, 0)])
def test_a_payment_that_the_opening_balance_includes_is_not_booked(skew, lag):
    @perpetual(started=False)
    async def run(rig):
        rig.venue.skew, holdings = timedelta(seconds=skew), rig.venue.holdings
        rig.venue.pay("TLT", "40", listed_after=lag)

        async def paying_meanwhile():
            rig.venue.holdings = holdings
            rig.venue.pay("TLT", "5", listed_after=lag)
            answer = await holdings()
            if not lag:
                rig.venue.pay("TLT", "3")
            return answer

        rig.venue.holdings = paying_meanwhile
        await rig.restart()
        await wait(40)
        rig.venue.pay("GLD", "7")
        await wait(5)
        assert_matched(rig)
        assert charged(rig) == [("GLD", "7")]

    run()


@perpetual()
async def test_a_payment_that_was_adopted_as_drift_is_not_booked_when_it_is_listed(rig):
    rig.venue.pay("TLT", "40", listed_after=200)
    await wait(130)
    assert drift(rig) == ["USD is 50000 here and 49960 there"]
    await wait(1)
    rig.venue.pay("GLD", "7", listed_after=1)
    await rig.run(adopt, "ada", "funding")
    await wait(100)
    assert_matched(rig)
    assert charged(rig) == [("GLD", "7")]


@perpetual()
async def test_more_than_a_payment_could_be_is_drift_at_once(rig):
    rig.venue.cash -= 401
    await wait(6)
    assert rig.stopped_by == "drift"


@perpetual("limits.max_daily_loss_pct = 1")
async def test_a_payment_counts_towards_the_loss_limits(rig):
    rig.venue.pay("TLT", "600")
    await wait(5)
    assert rig.stopped_by == "max_daily_loss_pct"


@pytest.mark.parametrize("apart", [timedelta(seconds=1), timedelta(hours=1)])
def test_few_ids_are_kept_and_a_forgotten_one_is_not_booked_again(apart):
    @perpetual()
    async def run(rig):
        await rig.node.kill()
        await wait(1500 * apart.total_seconds())
        await rig.restart(dispatchers=0)
        listed = [Payment(str(n), clock() - n * apart, "TLT", Decimal(1)) for n in range(1200)]
        for part in listed[600:], listed, listed:
            await rig.run(book_payments, part)
        assert view(rig).financing == 1200
        assert len(rig.account.broker.payments) == min(1000, timedelta(days=1) / apart)

    run()


@pytest.mark.parametrize(
    "wrong",
    [
        lambda it: [replace(it, amount=1.5)],
        lambda it: [replace(it, amount=Decimal("NaN"))],
        lambda it: [replace(it, time=it.time.replace(tzinfo=None))],
        lambda it: [replace(it, time=it.time + timedelta(days=400))],
        lambda it: [replace(it, id="")],
        lambda it: [replace(it, id=7)],
        lambda it: [it, replace(it, ticker="GLD")],
        lambda it: [{"id": it.id}],
    ],
)
def test_an_unusable_payment_is_named_and_not_booked(wrong):
    @perpetual()
    async def run(rig):
        async def listed(since):
            return wrong(Payment("p", clock(), "TLT", Decimal(1)))

        rig.venue.payments = listed
        await wait(5)
        assert charged(rig) == []
        assert rig.node.engine.broker_errors[ACCOUNT].startswith("payments: the ")

    run()


@pytest.mark.parametrize(
    ("call", "fields"),
    [
        ("holdings", {"leverage": Decimal(0)}),
        ("holdings", {"leverage": 5.0}),
        ("holdings", {"margin": Decimal("NaN")}),
        ("holdings", {"liquidation_price": Decimal(-1)}),
        ("rules", {"short_step": Decimal(0)}),
        ("rules", {"max_leverage": 20}),
        ("rules", {"maintenance_margin_pct": Decimal(-1)}),
        ("rules", {"short_maintenance_margin_pct": Decimal("Infinity")}),
    ],
)
def test_an_unusable_holding_or_rule_is_named_and_nothing_trades(call, fields):
    @perpetual(started=False)
    async def run(rig):
        if call == "holdings":
            rig.venue.details["GLD"] = fields
        else:
            rig.venue.asset_rules["GLD"] = replace(rig.venue.asset_rules["GLD"], **fields)
        await rig.restart()
        assert rig.node.engine.broker_errors[ACCOUNT].startswith(f"{call}: the broker gave")
        assert outcomes(await rig.decide(buy("SPY", quantity=1))) == ["not_tradable"]

    run()


@perpetual()
async def test_failing_payments_hold_up_no_exit(rig):
    await rig.decide(STOP)
    rig.venue.payments = hang
    await rig.restart()
    await quote(rig, TLT=106)
    await wait(0.4)
    assert [(it.order.intent, it.order.quantity) for it in rig.venue.tickets] == [("cover", 200)]


@perpetual()
async def test_the_brokers_liquidation_price_is_shown_only_for_the_position_that_it_was_given_for(rig):
    ours, details = view(rig).positions["GLD"].liquidation_price, rig.venue.details["GLD"]
    for step in range(10):
        details["liquidation_price"] = 183 + Decimal(step) / 1000
        await wait(3.5)
    await rig.restart()
    assert (view(rig).positions["GLD"].liquidation_price, len(rig.events("LiquidationPricesLearned"))) == (183, 1)

    details["liquidation_price"] = Decimal(170)
    await wait(4)
    assert view(rig).positions["GLD"].liquidation_price == 170

    (id,) = await rig.place(buy("GLD", quantity=100, leverage=10))
    holdings, rig.venue.holdings = rig.venue.holdings, hang
    rig.fill(id)
    await wait(4)
    assert (view(rig).positions["GLD"].quantity, view(rig).positions["GLD"].liquidation_price) == (200, ours)
    rig.venue.holdings, details["liquidation_price"] = holdings, Decimal(177)
    await wait(6)
    assert view(rig).positions["GLD"].liquidation_price == 177


@perpetual()
async def test_figures_that_waver_with_the_price_hide_no_drift_and_fill_no_journal(rig):
    rig.venue.liquidate("GLD", 2000)
    for step in range(60):
        rig.venue.cash = 48000 + Decimal(step) / 10**6
        rig.venue.details["TLT"] |= {
            "margin": 4500 - Decimal(step) / 10**6,
            "liquidation_price": 120 + Decimal(step) / 1000,
        }
        await wait(0.5)
    assert (rig.stopped_by, len(rig.events("Reconciled"))) == ("drift", 1)


@pytest.mark.parametrize("price", [100, 130])
def test_an_adopted_liquidation_is_a_loss_whether_or_not_a_quote_showed_it(price):
    @perpetual("limits.max_daily_loss_pct = 8")
    async def run(rig):
        await rig.decide(STOP)
        rig.venue.liquidate("TLT", 4500)
        await wait(6)
        await quote(rig, TLT=price)
        await rig.run(adopt, "ada", "liquidated")
        assert (rig.stopped_by, view(rig).equity, view(rig).exits) == ("max_daily_loss_pct", 45500, ())
        assert (rig.account.marks.day_start, rig.venue.tickets) == (50000, [])

    run()


@pytest.mark.parametrize("is_posted", [False, True])
@pytest.mark.parametrize(("limit", "stopped_by"), [(7, "max_daily_loss_pct"), (10, None)])
def test_a_deposit_after_a_liquidation_does_not_hide_its_loss(is_posted, limit, stopped_by):
    @perpetual(f"limits.max_daily_loss_pct = {limit}")
    async def run(rig):
        rig.venue.liquidate("TLT", 4500)
        await wait(6)
        rig.venue.cash += 10000
        await wait(6)
        if is_posted:
            await rig.run(move_cash, Decimal(10000), "ada", "topped up")
        await rig.restart()
        await wait(6)
        await rig.run(adopt, "ada", "liquidated")
        assert (rig.stopped_by, view(rig).equity) == (stopped_by, 55500)

    run()


@perpetual("limits.max_daily_loss_pct = 8")
async def test_an_adopted_withdrawal_is_no_loss(rig):
    rig.venue.cash -= 4500
    await wait(6)
    await rig.run(adopt, "ada", "withdrawn")
    assert_matched(rig)


@pytest.mark.parametrize("kind", [perpetual, margin])
@pytest.mark.parametrize("seconds", [3, 6, 30])
@pytest.mark.parametrize("is_steady", [True, False])
def test_no_close_is_sent_for_a_short_that_the_broker_was_seen_to_lack(kind, seconds, is_steady):
    @kind()
    async def run(rig):
        await rig.decide(STOP | {"stop_loss": 104})
        del rig.venue.positions["TLT"]
        for step in range(2 * seconds + 20):
            rig.venue.cash -= 0 if is_steady else 2
            if step == 2 * seconds:
                await rig.decide(cover("TLT", quantity=10, limit_price=90))
            if step == 2 * seconds + 4:
                await quote(rig, TLT=106)
            await wait(0.5)
        assert rig.venue.tickets == []

    run()


@margin()
async def test_a_shorts_stop_does_not_wait_for_a_difference_in_another_ticker(rig):
    await rig.decide(STOP)
    rig.venue.trade("GLD", 5, 1000)
    while len(rig.venue.statements) < 2:
        await wait(0.05)
    await quote(rig, TLT=106)
    await wait(0.35)
    assert (drift(rig), [it.order.intent for it in rig.venue.tickets]) == ([], ["cover"])


@margin()
async def test_a_restore_takes_a_cover_that_the_backup_missed_off_its_stop(rig):
    (id,) = await rig.place(short("TLT", quantity=50, stop_loss=105))
    rig.fill(id)
    await wait(2)
    backup = backed_up(rig)
    await quote(rig, TLT=106)
    await wait(1)
    rig.venue.fill(rig.venue.tickets[-1])
    rig.disk = backup
    await rig.restart(copy=Copy("a copy", clock()))
    await wait(10)
    await rig.run(adopt, "ada", "restored")
    await rig.node.run(set_state, Target("account", ACCOUNT), "active", "ada", "checked")
    await quote(rig, TLT=107)
    await wait(10)
    assert (rig.venue.positions["TLT"], len(rig.venue.tickets), view(rig).exits) == (-200, 2, ())


@pytest.mark.parametrize(("kind", "bought"), [(margin, "admitted"), (perpetual, "not_tradable")])
def test_an_executor_with_default_rules_gets_no_short_and_no_perpetual_entry_and_can_still_close(kind, bought):
    @kind(started=False)
    async def run(rig):
        rig.venue.asset_rules = dict.fromkeys(PRICES, RULES)
        await rig.restart()
        decision = await rig.decide(short("SPY", quantity=1), buy("GLD", quantity=1), cover("TLT", quantity=1))
        assert outcomes(decision) == ["not_shortable", bought, "admitted"]

    run()


@margin()
async def test_of_transfers_that_are_listed_together_only_those_that_nobody_posted_are_booked(rig):
    for amount in (4000, 5000, 6000):
        rig.venue.pay("", -amount, type="transfer")
    await rig.run(move_cash, Decimal(5000), "ada", "wired")
    await wait(8)
    assert [it["amount"] for it in rig.events("CashMoved")] == ["5000", "4000", "6000"]
    assert (rig.account.portfolio.cash, rig.stopped_by) == (65000, None)
