"""Stop orders that rest at each venue, through the real CCXT."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from contracts.brokers import PastOrder
from contracts.orders import Report
from executors.protocol import BrokerError
from tests.executors.perpetuals.binance import Binance
from tests.executors.perpetuals.bybit import Bybit
from tests.executors.perpetuals.hyperliquid import Hyperliquid
from tests.executors.perpetuals.test_orders import filled
from tests.executors.perpetuals.venue import HOUR, at
from tests.executors.standin import Fault

TENTH = Decimal("0.1")


@pytest.fixture
def long(venue):
    venue.markets["BTC"].is_isolated = True
    venue.accept("by hand", "BTC", "buy", TENTH, Decimal(50001), False).time -= 2 * HOUR


def history(broker):
    return broker.history(datetime.now(UTC) - timedelta(hours=1))


def test_a_stop_waits_for_its_price_on_either_side_and_reports_the_fills(venue, broker):
    for entry, close, level, short_of, past in (
        ("buy", "sell", 45000, 45001, 44000),
        ("short", "cover", 49000, 48999, 50000),
    ):
        broker.submit(venue.order(entry, leverage=2))
        assert broker.submit(stop := venue.stop(close, level)) == Report("open")
        venue.trade_at(short_of)
        assert (broker.lookup(stop), broker.holdings().open_orders) == (Report("open"), {stop.id})
        venue.trade_at(past)
        assert broker.lookup(stop) == filled("0.1", past // 10)
        assert (venue.open_markets, broker.holdings().open_orders) == ({}, set())
    assert [it.reduce_only for it in venue.stops] == [True, True]


@pytest.mark.usefixtures("long")
def test_a_stop_in_doubt_is_found_listed_and_cancelled_by_its_client_id(venue, broker):
    venue.faults.append(Fault("POST", venue.STOPS, "drop", accepting=True))
    with pytest.raises(BrokerError):
        broker.submit(stop := venue.stop("sell", 48000))
    assert broker.lookup(stop) == Report("open")
    assert broker.lookup(venue.stop("sell", 48000)) is None
    assert history(broker) == [PastOrder(stop.id, stop.ticker, "sell", TENTH, 0, True)]
    for _ in range(2):
        broker.cancel(stop)
    venue.trade_at(47000)
    assert (broker.lookup(stop), venue.markets["BTC"].size) == (Report("cancelled"), TENTH)
    assert history(broker) == [PastOrder(stop.id, stop.ticker, "sell", TENTH, 0, False)]


@pytest.mark.parametrize(
    ("venue", "keeps_id"), [(Binance, False), (Binance, True), (Bybit, True), (Hyperliquid, True)], indirect=["venue"]
)
@pytest.mark.usefixtures("long")
def test_a_stop_limit_that_triggered_while_down_is_still_the_same_order(venue, broker, connected, keeps_id):
    venue.keeps_stops_id = keeps_id
    broker.submit(stop := venue.stop("sell", 48000, limit=47500))
    venue.trade_at(47000)
    venue.trade(venue.orders[-1], Decimal("0.04"), Decimal(47500))
    restarted = connected(venue.account())
    restarted.rules([venue.ticker()])
    assert restarted.lookup_many([stop]) == {}
    assert restarted.lookup(stop) == filled("0.04", 1900, "partially_filled")
    assert restarted.holdings().open_orders == {stop.id}
    broker.cancel(stop)
    assert restarted.lookup(stop) == filled("0.04", 1900, "cancelled")
    assert history(restarted) == [PastOrder(stop.id, stop.ticker, "sell", TENTH, Decimal("0.04"), False)]


@pytest.mark.usefixtures("long")
def test_stops_and_plain_orders_are_looked_up_together(venue, broker):
    orders = [venue.stop("sell", 40000 + n, "0.001") for n in range(9)] + [venue.order("sell", "0.01", limit=60000)]
    for it in orders:
        broker.submit(it)
    venue.trade_at(40008)
    venue.calls.clear()
    assert broker.lookup_many(orders) == {it.id: Report("open") for it in orders if it.stop_price != 40008}
    assert len(venue.calls) <= 2


@pytest.mark.usefixtures("long")
def test_a_stop_closes_what_is_left_and_never_opens_a_position(venue, broker):
    first, second = venue.stop("sell", 48000), venue.stop("sell", 47000)
    for it in first, second, venue.order("sell", "0.06"):
        broker.submit(it)
    venue.trade_at(46000)
    assert broker.lookup(first) == filled("0.04", 1840, "cancelled")
    assert broker.lookup(second) in (Report("cancelled"), Report("rejected"))
    assert venue.open_markets == {}


@pytest.mark.usefixtures("long")
def test_a_stop_past_the_price_is_rejected_or_fills_and_one_that_would_change_is_not_sent(venue, broker):
    unfit = venue.stop("sell", "48000.06"), venue.stop("buy", 52000), replace(venue.stop("sell", 1), target_price=TENTH)
    assert [broker.submit(it).reason[:8] for it in unfit] == ["not sent"] * 3
    assert venue.sent(venue.STOPS) == []
    assert broker.submit(venue.stop("sell", 51000)).status == (
        "filled" if isinstance(venue, Hyperliquid) else "rejected"
    )


@at(Binance)
@pytest.mark.usefixtures("long")
def test_a_finished_stop_is_not_taken_for_cancelled_before_its_order_is_named(venue, broker):
    broker.submit(stop := venue.stop("sell", 48000))
    venue.trade_at(47000)
    venue.fail_next_get(venue.STOPS, (200, venue._stop(venue.stops[0]) | {"actualOrderId": ""}))
    with pytest.raises(BrokerError, match="not yet named"):
        broker.lookup(stop)
    assert broker.lookup(stop) == filled("0.1", 4700)


@at(Bybit)
@pytest.mark.usefixtures("long")
def test_a_stop_that_rested_for_weeks_is_found_in_the_history(venue, broker):
    broker.submit(stop := venue.stop("sell", 48000))
    venue.stops[0].time -= 40 * 24 * HOUR
    venue.trade_at(47000)
    venue.has_restarted = True
    assert broker.lookup(stop) == filled("0.1", 4700)
