"""Orders at each venue, through the real CCXT."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from contracts.brokers import PastOrder
from contracts.orders import Report
from executors.ccxt.quirks import quirks_of
from executors.protocol import BrokerError
from tests.executors.perpetuals.binance import Binance
from tests.executors.perpetuals.bybit import Bybit
from tests.executors.perpetuals.hyperliquid import Hyperliquid
from tests.executors.perpetuals.venue import HOUR, at
from tests.executors.standin import PAGE, Fault, Placed, milliseconds


def filled(quantity, value, status="filled"):
    return Report(status, Decimal(quantity), Decimal(value), Decimal(value) * Decimal("0.0005"))


def assert_unsent(venue, report, why):
    assert (report.status, venue.sent()) == ("rejected", [])
    assert report.reason.startswith("not sent: ") and why in report.reason, report.reason


def test_a_long_and_a_short_open_isolated_at_their_leverage_and_close_reduce_only(venue, broker):
    for entry, close, leverage, opened, closed in (
        ("buy", "sell", 5, 5000.1, 4999.9),
        ("short", "cover", 8, 4999.9, 5000.1),
    ):
        assert broker.submit(venue.order(entry, leverage=leverage)) == filled("0.1", str(opened))
        market = venue.markets["BTC"]
        assert (market.leverage, market.margin) == (leverage, Decimal(str(opened)) / leverage)
        assert market.is_isolated or isinstance(venue, Bybit)
        assert broker.submit(venue.order(close)) == filled("0.1", str(closed))
    assert [it.extra["reduce_only"] for it in venue.orders] == [False, True, False, True]
    assert (venue.open_markets, venue.markets["ETH"].leverage) == ({}, 20)


def test_the_setting_is_read_before_every_entry_and_changed_only_when_it_differs(venue, broker):
    for _ in range(2):
        broker.submit(venue.order("buy", limit=40000))
    assert len(venue.sent(venue.CHANGE)) == 1
    venue.markets["BTC"].leverage = 25
    broker.submit(venue.order("buy"))
    assert venue.markets["BTC"].margin == Decimal("1000.02")


def test_a_leverage_that_is_acknowledged_and_not_applied_stops_the_entry(venue, broker):
    venue.ignores_leverage = True
    why = "isolated margin at 5x was asked for, and the exchange shows isolated margin at 20x"
    assert_unsent(venue, broker.submit(venue.order("buy")), why)


def test_an_entry_is_rejected_and_not_unknown_when_its_setting_fails(venue, connected):
    broker = connected(venue.account())
    for reply in (500, PAGE), "drop", (200, PAGE), (200, {}):
        for method, path in ("POST", venue.CHANGE), venue.SETTING:
            venue.markets["BTC"].leverage = 20
            # A GET is sent again if a kept connection drops.
            venue.faults[:] = [Fault(method, path, reply), Fault(method, path, reply)]
            assert_unsent(venue, broker.submit(venue.order("buy")), "isolated margin at 5x")
    venue.faults.clear()
    assert_unsent(venue, broker.submit(venue.order("buy", leverage=41)), "41x could not be confirmed")
    for leverage in "2.5", None:
        assert_unsent(venue, broker.submit(venue.order("buy", leverage=leverage)), "whole number")


@at(Bybit)
def test_a_setting_that_hangs_rejects_the_entry_within_its_deadline(venue, connected):
    venue.faults.append(Fault("POST", venue.CHANGE, "hang"))
    broker = connected(venue.account(settings='broker_timeout = "0.8s"'))
    assert_unsent(venue, broker.submit(venue.order("buy")), "in time")


@pytest.mark.parametrize(
    ("venue", "mode", "why"),
    [
        (Binance, {"is_hedged": True}, "hedge mode; switch it to one-way mode"),
        (Bybit, {"is_hedged": True}, "hedge mode; switch it to one-way mode"),
        (Binance, {"has_many_assets": True}, "switch to Single-Asset Mode"),
        (Bybit, {"margin_mode": "REGULAR_MARGIN"}, "switch the account to Isolated Margin at Bybit"),
        (Binance, {"adds_margin": True}, "lose more than its margin; turn it off"),
        (Bybit, {"adds_margin": True}, "lose more than its margin; turn it off"),
    ],
    indirect=["venue"],
)
def test_a_mode_of_the_account_is_refused_with_its_fix_and_never_switched(venue, broker, mode, why):
    vars(venue).update(mode)
    assert_unsent(venue, broker.submit(venue.order("short")), why)
    assert venue.posts == []


def test_a_close_is_the_first_request_even_after_a_restart(venue, broker, connected):
    broker.submit(venue.order("short"))
    restarted = connected(venue.account())
    restarted.quotes([venue.ticker()])
    venue.calls.clear()
    assert restarted.protectively("submit", venue.order("cover")).status == "filled"
    assert (venue.calls[0].path, venue.sent(venue.CHANGE)) == (venue.ORDERS, [])


def test_what_the_venue_refuses_is_rejected(venue, broker):
    for order in venue.order("sell"), venue.order("cover"), venue.order("buy", "50"):
        assert broker.submit(order).status == "rejected"
    venue.fail_next_order(venue.RATE_LIMITED)
    assert broker.submit(venue.order("buy")).status == "rejected"
    assert (len(venue.sent()), venue.orders) == (4, [])


@at(Hyperliquid)
def test_a_refusal_in_words_that_ccxt_does_not_know_is_still_one(venue, broker):
    statuses = {"statuses": [{"error": "Cannot increase position when open interest is at cap. asset=0"}]}
    venue.fail_next_order((200, {"status": "ok", "response": {"type": "order", "data": statuses}}))
    assert "open interest" in broker.submit(venue.order("buy")).reason


def test_an_order_that_ccxt_would_round_is_not_sent(venue, broker):
    assert_unsent(venue, broker.submit(venue.order("buy", "0.1006")), "change the quantity")
    assert_unsent(venue, broker.submit(venue.order("buy", limit="40000.06")), "change the limit price")
    assert_unsent(venue, broker.submit(replace(venue.order("buy"), ticker="BTC")), "no linear perpetual for BTC")
    assert venue.sent(venue.CHANGE) == []


def test_an_order_in_doubt_is_found_by_its_client_id_after_a_restart(venue, broker, connected):
    restarted = connected(venue.account())
    for reply in "drop", (502, PAGE), (200, {}):
        venue.fail_next_order(reply, accepting=True)
        with pytest.raises(BrokerError):
            broker.submit(order := venue.order("short", "0.01"))
        assert restarted.lookup(order) == filled("0.01", "499.99")
    assert restarted.lookup(venue.order("buy")) is None
    assert len(venue.sent()) == 3


def test_fills_at_several_prices_add_up_and_a_cancel_is_sent_after_a_restart(venue, broker, connected):
    order = venue.order("buy", "0.3", limit=49000)
    assert broker.submit(order) == Report("open")
    venue.trade(venue.orders[0], Decimal("0.1"), Decimal(48900))
    venue.trade(venue.orders[0], Decimal("0.05"), Decimal(49000))
    restarted = connected(venue.account())
    assert restarted.lookup_many([order]) == {}
    assert restarted.lookup(order) == filled("0.15", 7340, "partially_filled")
    for _ in range(2):
        restarted.cancel(order)
    venue.has_restarted = True
    assert restarted.lookup(order) == filled("0.15", 7340, "cancelled")


def test_many_resting_orders_are_all_seen(venue, broker):
    orders = [venue.order("buy", "0.001", limit=40000) for _ in range(60)]
    ids = quirks_of(venue.NAME).ids
    for it in orders:
        venue.accept(ids.encode(it.id), "BTC", "buy", it.quantity, it.limit_price, False)
    by_hand = venue.accept("", "ETH", "buy", Decimal(1), Decimal(100), False)
    assert broker.lookup_many(orders) == {it.id: Report("open") for it in orders}
    assert broker.holdings().open_orders == {by_hand.id, *(it.id for it in orders)}
    broker.cancel(orders[0])
    assert broker.lookup(orders[0]) == Report("cancelled")


def test_a_close_that_meets_a_thin_book_reports_what_it_got(venue, broker):
    broker.submit(venue.order("buy"))
    venue.depth = Decimal("0.04")
    report = broker.submit(venue.order("sell"))
    assert report.status in ("cancelled", "expired")
    assert report == filled("0.04", "1999.96", report.status)


@at(Binance, Hyperliquid)
def test_an_ended_order_waits_for_all_of_its_trades(venue, broker):
    trades = ("GET", "/fapi/v1/userTrades") if isinstance(venue, Binance) else ("POST", "/info/userFillsByTime")
    venue.faults += [Fault(*trades, (200, [])), Fault(*trades, (200, []))]
    order = venue.order("buy")
    assert broker.submit(order) == Report("open")
    with pytest.raises(BrokerError, match="trades"):
        broker.lookup(order)
    assert broker.lookup(order) == filled("0.1", "5000.1")


@at(Binance)
def test_contracts_become_coins_and_back(venue, connected):
    venue.contract_size, since = Decimal("0.01"), datetime.now(UTC) - timedelta(seconds=1)
    broker = connected(venue.account())
    rules = broker.rules([venue.ticker()])[venue.ticker()]
    assert (rules.steps["gtc"], rules.min_quantity, rules.max_market_quantity) == (
        Decimal("1e-5"),
        Decimal("1e-5"),
        Decimal("1.2"),
    )
    assert broker.submit(venue.order("short", "0.07003")) == filled("0.07003", Decimal("0.07003") * 49999)
    assert venue.markets["BTC"].size == Decimal("-7.003")
    assert broker.holdings().positions[venue.ticker()].quantity == Decimal("-0.07003")
    assert [(it.quantity, it.filled_quantity) for it in broker.history(since)] == [(Decimal("0.07003"),) * 2]


def test_history_lists_open_and_ended_orders_under_our_ids(venue, broker):
    orders = [
        venue.order("buy"),
        venue.order("buy"),
        venue.order("sell", limit=60000),
        venue.order("short", coin="ETH"),
    ]
    for it in orders:
        broker.submit(it)
    venue.orders[0].time -= 20 * 24 * HOUR
    venue.orders[1].time -= 9 * 24 * HOUR
    assert set(broker.history(datetime.now(UTC) - timedelta(days=10))) == {
        PastOrder(
            it.id, it.ticker, it.side, it.quantity, Decimal(0) if it is orders[2] else it.quantity, it is orders[2]
        )
        for it in orders[1:]
    }


@at(Hyperliquid)
def test_a_history_that_the_venue_has_cut_is_refused(venue, broker):
    one = Decimal(1)
    venue.orders += [
        Placed("", "BTC", "buy", one, one, "canceled", id=str(n), time=milliseconds()) for n in range(1001)
    ]
    with pytest.raises(BrokerError, match="only the latest 2000"):
        broker.history(datetime.now(UTC) - timedelta(hours=1))


def test_hyperliquids_ids_are_read_back_and_never_cut():
    ids = quirks_of("hyperliquid").ids
    for index in 0, 10, 9999:
        assert len(sent := ids.encode(ours := f"{'0a' * 12}-{index}")) == 34
        assert ids.decode(sent) == ours
    assert ids.decode(foreign := "0x" + "7" * 32) == foreign
    with pytest.raises(BrokerError, match="does not fit"):
        ids.encode(f"{'0a' * 12}-10000")


def test_no_builder_referral_or_broker_id_is_on_the_wire(venue, broker):
    orders = [venue.order("buy"), venue.order("sell"), venue.order("short", limit=60000)]
    for it in orders:
        broker.submit(it)
    broker.cancel(orders[2])
    broker.holdings()
    assert [it.status for it in venue.orders] == ["filled", "filled", "canceled"]
    for call in venue.calls:
        wire = f"{call.query} {call.body} {call.headers}".lower()
        assert not any(mark in wire for mark in ("builder", "refer", "ccxt", "broker", "x-cvbprnm9")), wire
    if isinstance(venue, Hyperliquid):
        actions = {json.loads(it.body)["action"]["type"] for it in venue.calls if it.path.startswith("/exchange")}
        assert actions == {"updateLeverage", "order", "cancel"}
    else:
        assert [it.client_id for it in venue.orders] == [it.id for it in orders]


@at(Hyperliquid)
def test_a_builder_that_ccxt_adds_all_the_same_stops_the_request(venue, broker):
    exchange = broker.broker._exchange
    exchange.options["approvedBuilderFee"] = True
    assert_unsent(venue, broker.submit(venue.order("buy")), "could agree to a builder")
    assert broker.runner.run(exchange.set_ref()) is False
    assert venue.sent("/exchange/setReferrer") == []


@at(Hyperliquid)
def test_only_a_live_account_signs_for_the_main_chain(venue, broker, connected):
    venue.chain = "a"
    assert_unsent(venue, broker.submit(venue.order("buy")), "does not exist")
    assert connected(venue.account(table="live = true")).submit(venue.order("buy")).status == "filled"


@at(Hyperliquid)
def test_a_key_of_another_account_than_the_one_that_is_read_is_refused(venue, connected, monkeypatch):
    monkeypatch.setenv("CCXT_PRIVATE_KEY", "0x" + "11" * 32)
    broker = connected(venue.account())
    with pytest.raises(BrokerError, match="does not trade for the wallet address"):
        broker.holdings()
    assert_unsent(venue, broker.submit(venue.order("buy")), "does not trade for the wallet address")
