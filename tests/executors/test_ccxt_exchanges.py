"""Where Binance, Bybit, OKX and Coinbase depart from CCXT's unified interface, through CCXT's own classes."""

import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from contracts.brokers import Holding, Holdings, PastOrder
from contracts.orders import Report
from executors.ccxt import history
from executors.ccxt.exchange import build
from executors.ccxt.quirks import quirks_of
from executors.protocol import BrokerError
from tests.executors.standin import ASK, BID, Placed, order

BTC, HALF = "BTC-USD", Decimal("0.5")


def at(*venues):
    return pytest.mark.parametrize("venue", venues, indirect=True)


@pytest.fixture(params=["binance", "bybit", "okx", "coinbase"])
def venue(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def broker(venue, connected):
    return connected(venue.account())


def crowd(venue, count, status="new"):
    """Orders that the exchange has, as if another process had sent them."""
    orders = [order(quantity="0.001", limit="100") for _ in range(count)]
    for it in orders:
        client_id, id = quirks_of(venue.NAME).ids.encode(it.id), str(len(venue.orders) + 1)
        venue.orders.append(Placed(client_id, "BTC/USD", "buy", it.quantity, it.limit_price, status, id=id))
    return orders


def stop(price="48000", limit=None, side="sell"):
    return replace(order(side, limit=limit), stop_price=Decimal(price))


def since(**ago):
    return datetime.now(UTC) - timedelta(**ago)


@at("bybit", "okx", "coinbase")
def test_open_orders_past_the_first_page_are_listed_and_cancelled(venue, broker):
    orders = crowd(venue, 210)
    assert broker.holdings().open_orders == {it.id for it in orders}
    assert broker.lookup_many(orders) == {it.id: Report("open") for it in orders}
    broker.cancel(orders[0])
    assert [it.status for it in venue.orders[:2]] == ["canceled", "new"]


@at("bybit", "okx", "coinbase")
def test_an_order_that_ended_long_ago_is_found_by_its_client_id(venue, broker):
    oldest, *_ = crowd(venue, 210, "canceled")
    venue.orders[0].filled, venue.orders[0].price, venue.has_restarted = Decimal("0.0004"), Decimal(100), True
    assert broker.lookup(oldest) == Report("cancelled", Decimal("0.0004"), Decimal("0.04"))


@at("coinbase")
def test_an_open_order_is_found_however_many_came_after_it(venue, broker):
    (resting,), _ = crowd(venue, 1), crowd(venue, 1001, "canceled")
    assert broker.lookup(resting) == Report("open")


@at("bybit", "coinbase")
def test_an_order_that_is_acknowledged_and_then_rejected_says_why(venue, broker):
    broker.submit(sent := order(limit="100"))
    venue.orders[0].status, venue.orders[0].extra["reason"] = "rejected", "EC_InvalidSymbolStatus"
    assert broker.lookup(sent) == Report("rejected", reason="EC_InvalidSymbolStatus")


@at("bybit", "okx", "coinbase")
def test_fees_are_booked_in_the_currency_that_they_were_taken_in(venue, broker):
    venue.fee_rate = Decimal("0.001")
    bought, sold = broker.submit(order("buy", "1", "51000")), broker.submit(order("sell", "1"))
    assert sold == Report("filled", Decimal(1), BID, BID / 1000)
    assert bought.fees or bought.fee_quantity
    cash, coins = 100000 - ASK - bought.fees + BID - sold.fees, 2 - bought.fee_quantity
    assert broker.holdings() == Holdings(cash, {BTC: Holding(coins)}, frozenset())


def test_a_market_sell_of_more_than_is_held_is_refused_and_not_cut_down(venue, broker):
    assert (broker.submit(order("sell", "3")).status, venue.orders) == ("rejected", [])


@at("coinbase")
@pytest.mark.parametrize("status", ["PENDING", "QUEUED", "CANCEL_QUEUED", "EDIT_QUEUED"])
def test_a_queued_order_is_open_is_no_drift_and_can_be_cancelled(venue, broker, status):
    venue.waiting_as, (sent,) = status, crowd(venue, 1)
    assert broker.holdings().open_orders == {sent.id}
    broker.cancel(sent)
    assert venue.orders[0].status == "canceled"
    assert broker.submit(order(limit="100")) == Report("open")


@at("coinbase")
def test_a_refusal_that_ccxt_has_no_name_for_is_one_and_a_failed_cancel_is_not_hidden(venue, broker):
    report = broker.submit(order("sell", limit="900000"))
    assert (report.status, "TOO_FAR_FROM_MARKET" in report.reason) == ("rejected", True)
    broker.submit(resting := order(limit="100"))
    venue._cancel = lambda placed: {"success": False, "failure_reason": "UNKNOWN_CANCEL_FAILURE_REASON"}
    with pytest.raises(BrokerError, match="failed"):
        broker.cancel(resting)


@at("coinbase")
def test_a_fills_value_is_not_worked_out_from_a_rounded_average(venue, broker):
    broker.submit(sent := order(quantity="1", limit="100"))
    venue.fill(venue.orders[0], Decimal(1), Decimal("99.99499"))
    assert broker.lookup(sent).filled_value == Decimal("99.99499")


def test_a_paper_account_gets_fresh_quotes_without_keys(venue, connected):
    quote = connected(venue.account(executor="paper", settings='cash = "1"')).quotes([BTC])[BTC]
    assert (quote.bid, quote.ask, quote.time > since(minutes=1)) == (BID, ASK, True)


@pytest.mark.parametrize(
    ("lot", "expected"),
    [
        (("0.002", "1.50245875", "0.001"), ("0.002", "1.502", "0.001")),
        (("0", "1.5", "0"), ("0.0001", "1.5", "0.00000001")),
        (("0", "1.5", "0.000000015"), ("0.0001", "1.5", "0.00000003")),
    ],
)
def test_the_largest_and_the_smallest_market_order_of_the_rules_are_taken(binance, connected, lot, expected):
    binance.market_lot, broker = lot, connected(binance.account())
    rules = broker.rules([BTC])[BTC]
    least, most, step = rules.min_quantity, rules.max_market_quantity, rules.steps["gtc"]
    assert (least, most, step) == tuple(map(Decimal, expected))
    assert broker.submit(order("sell", most + step)).status == "rejected"
    assert broker.submit(order("sell", most)).status == "filled"


@pytest.mark.parametrize("most", ["0", "9000", "9001"])
def test_a_market_orders_maximum_that_binds_nothing_is_left_out(binance, connected, most):
    binance.market_lot = "0", most, "0"
    assert connected(binance.account()).rules([BTC])[BTC].max_market_quantity is None


@at("bybit")
def test_bybit_has_a_market_orders_maximum_too(venue, broker):
    assert broker.rules([BTC])[BTC].max_market_quantity == 120


STOPS = pytest.mark.parametrize(
    ("venue", "limit"), [("binance", None), ("binance", "47000"), ("coinbase", "47000")], indirect=["venue"]
)


@STOPS
def test_a_stop_rests_counts_in_the_holdings_and_fills_while_nobody_watches(venue, broker, connected, limit):
    assert broker.submit(sent := stop(limit=limit)) == Report("open")
    venue.trade_at("48000.1")
    restarted = connected(venue.account())
    restarted.rules([BTC])
    assert restarted.holdings() == Holdings(100000, {BTC: Holding(2)}, frozenset([sent.id]))
    assert restarted.lookup_many([sent]) == {sent.id: Report("open")}
    assert restarted.history(since(hours=1)) == [PastOrder(sent.id, BTC, "sell", HALF, 0, True)]
    assert restarted.submit(order("sell", "2")).status == "rejected"
    venue.trade_at("47900")
    assert restarted.lookup_many([sent]) == {}
    assert restarted.lookup(sent) == broker.lookup(sent) == Report("filled", HALF, Decimal(23950))
    assert restarted.history(since(hours=1)) == [PastOrder(sent.id, BTC, "sell", HALF, HALF, False)]


@STOPS
def test_a_stop_in_doubt_is_cancelled_by_its_client_id_and_one_past_the_price_is_rejected(venue, broker, limit):
    venue.fail_next_order("drop", accepting=True)
    with pytest.raises(BrokerError):
        broker.submit(sent := stop(limit=limit))
    broker.cancel(sent)
    venue.trade_at("47900")
    assert broker.lookup(sent) == Report("cancelled")
    assert (broker.submit(stop(limit=limit)).status, venue.positions["BTC/USD"]) == ("rejected", 2)


@pytest.mark.parametrize(
    ("venue", "types", "kind", "unfit", "why"),
    [
        ("bybit", None, None, stop(), "stop orders are not placed"),
        ("okx", None, None, stop(limit="47000"), "stop orders are not placed"),
        ("coinbase", None, "stop_limit", stop(), "needs a limit price"),
        ("binance", ("LIMIT", "MARKET"), None, stop(), "stop orders are not placed"),
        ("binance", ("LIMIT", "MARKET", "STOP_LOSS_LIMIT"), "stop_limit", stop(), "needs a limit price"),
        ("binance", None, "stop", stop("48000.05"), "change the stop price"),
        ("binance", None, "stop", stop("0"), "stop price above 0"),
        ("binance", None, "stop", stop("52000", side="buy"), "must be a close"),
        ("binance", None, "stop", replace(stop(), target_price=Decimal(60000)), "OCO"),
    ],
    indirect=["venue"],
)
def test_a_stop_that_cannot_go_as_it_is_is_not_sent(venue, broker, types, kind, unfit, why):
    if types:
        venue.order_types = types
    assert broker.rules([BTC])[BTC].stop_orders == kind
    report = broker.submit(unfit)
    assert (report.status, venue.posts, why in report.reason) == ("rejected", [], True)


@at("okx")
def test_a_history_that_may_be_short_is_refused(venue, broker):
    with pytest.raises(BrokerError, match="not known yet"):
        broker.history(since(days=1))
    broker.rules([BTC])
    with pytest.raises(BrokerError, match="last 7 days"):
        broker.history(since(days=8))
    crowd(venue, 100)
    with pytest.raises(BrokerError, match="too many"):
        broker.history(since(days=1))
    assert quirks_of("kucoin").past_orders is history.unlisted


@at("bybit")
def test_pages_that_stay_full_are_given_up(venue, broker):
    crowd(venue, 51, "canceled")
    for it in venue.orders:
        it.time = venue.orders[0].time
    broker.rules([BTC])
    with pytest.raises(BrokerError, match="too many"):
        broker.history(since(seconds=10))


def test_an_inspection_reads_the_clock_and_what_the_key_may_do(venue, connected):
    venue.CLOCK_AHEAD, broker = 600, connected(venue.account(table="live = true"))
    found = broker.inspect()
    assert (found.is_live, found.obstacles, found.has_checked_permissions) == (True, (), True)
    assert 540 < found.time.timestamp() - time.time() <= 600
    venue.can_trade, venue.can_withdraw = False, True
    faults = [(it.what, it.blocks_trading) for it in broker.inspect().obstacles]
    assert faults == [("the key may not trade this kind of market", True), ("the key can withdraw funds", False)]
    assert {it.method for it in venue.calls} == {"GET"}


def test_binances_practice_hosts_do_not_say_what_a_key_may_do(binance, connected):
    found = connected(binance.account()).inspect()
    assert (found.is_live, found.obstacles, found.has_checked_permissions) == (None, (), False)
    assert (
        "sapi" not in build("binanceusdm", {}, live=False, base_url=None, options={"defaultType": "swap"}).urls["api"]
    )


@at("okx")
def test_an_inspection_names_an_account_mode_and_reads_the_clock_though_the_key_fails(venue, broker):
    venue.account_level = "3"
    assert [it.fix for it in broker.inspect().obstacles] == ["switch it to spot mode at OKX"]
    venue.fail_next_get("/api/v5/account/config", (401, {"code": "50102", "msg": "Timestamp request expired"}))
    found = broker.inspect()
    assert (found.has_checked_permissions, found.time is None) == (False, False)
    assert "Timestamp request expired" in found.obstacles[0].what
