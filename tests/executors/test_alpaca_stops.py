"""Stop orders that rest at Alpaca, and the inspection of an account."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from contracts.brokers import PastOrder
from contracts.orders import Report
from executors.protocol import BrokerError
from tests.executors.standin import Placed, order

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


@pytest.fixture
def broker(alpaca, connected):
    alpaca.positions["SPY"] = Decimal(10)
    return connected(alpaca.account())


def stop(at="480", target=None, quantity="10", ticker="SPY", limit=None, side="sell"):
    prices = {"stop_price": Decimal(at), "target_price": target and Decimal(target)}
    return replace(order(side, quantity, limit, ticker), short=side == "buy", **prices)


def seen(broker, sent):
    """The report, once every way of asking agrees on it."""
    report = broker.lookup(sent)
    is_open = report.status in ("open", "partially_filled")
    assert broker.lookup_many([sent]) in ({sent.id: report}, {})
    assert broker.holdings().open_orders == ({sent.id} if is_open else set())
    past = PastOrder(sent.id, sent.ticker, sent.side, sent.quantity, report.filled_quantity, is_open)
    assert broker.history(LONG_AGO) == [past]
    return report.status, report.filled_quantity, report.filled_value


def test_stocks_take_stops_and_ocos_and_crypto_only_stop_limits(broker):
    rules = broker.rules(["SPY", "BTC-USD"])
    assert [(it.stop_orders, it.has_oco) for it in rules.values()] == [("stop", True), ("stop_limit", False)]
    # New York is five hours behind on Friday 6 March 2026, and four on the Monday after.
    times = {(6, 14, 29): False, (6, 14, 30): True, (6, 21, 0): False, (7, 16, 0): False, (9, 13, 30): True}
    assert {it: rules["SPY"].stop_hours.include(datetime(2026, 3, *it, tzinfo=UTC)) for it in times} == times
    assert rules["BTC-USD"].stop_hours is None


@pytest.mark.parametrize(
    ("sent", "terms"),
    [
        (stop(), {"type": "stop", "stop_price": "480"}),
        (
            stop("4E+4", None, "1", "BTC-USD", "39000"),
            {"type": "stop_limit", "stop_price": "40000", "limit_price": "39000"},
        ),
        (
            stop(target="550"),
            {
                "type": "limit",
                "order_class": "oco",
                "take_profit": {"limit_price": "550"},
                "stop_loss": {"stop_price": "480"},
            },
        ),
    ],
)
def test_each_kind_rests_until_it_is_cancelled(alpaca, broker, sent, terms):
    assert broker.submit(sent) == Report("open")
    body = json.loads(alpaca.posts[0].body)
    assert {name: body[name] for name in body.keys() - {"client_order_id", "symbol", "side", "qty"}} == terms | {
        "time_in_force": "gtc"
    }
    assert seen(broker, sent) == ("open", 0, 0)
    broker.cancel(sent)
    assert seen(broker, sent) == ("cancelled", 0, 0)


@pytest.mark.parametrize(
    ("trades", "expected"),
    [
        ([("481", None)], ("open", 0, 0)),
        ([("479", None)], ("filled", 10, 4790)),
        ([("551", None)], ("filled", 10, 5510)),
        ([("479", 4)], ("partially_filled", 4, 1916)),
        ([("550", 4), ("479", None)], ("filled", 10, 2200 + 2874)),
    ],
)
def test_an_oco_is_one_order_whichever_leg_fills(alpaca, broker, trades, expected):
    broker.submit(sent := stop(target="550"))
    for price, size in trades:
        alpaca.trade("SPY", price, size)
    assert seen(broker, sent) == expected
    assert sent.id in broker.lookup_many([sent])
    assert alpaca.positions["SPY"] == 10 - expected[1]


def test_both_legs_fill_in_a_fast_market(alpaca, broker):
    broker.submit(sent := stop(target="550"))
    for leg, price in zip(alpaca.orders, (550, 480), strict=True):
        alpaca.fill(leg, leg.quantity, Decimal(price))
    assert seen(broker, sent) == ("filled", 20, 10300)


def test_a_cancel_reaches_a_stop_that_has_outlived_its_take_profit(alpaca, broker):
    broker.submit(sent := stop(target="550"))
    alpaca.trade("SPY", 479, 4)
    broker.cancel(sent)
    assert seen(broker, sent) == ("cancelled", 4, 1916)


def test_a_stop_leg_that_was_moved_by_hand_is_followed(alpaca, broker):
    broker.submit(sent := stop(target="550"))
    parent, old = alpaca.orders
    extra = {"replaces": old.id, "type": "stop"}
    new = Placed("Alpaca's own", "SPY", "sell", old.quantity, None, "held", extra=extra, stop=490, oco=parent.id)
    old.status, old.extra["replaced_by"] = "replaced", new.id
    alpaca.orders.append(new)
    assert seen(broker, sent) == ("open", 0, 0)
    alpaca.trade("SPY", 489)
    assert seen(broker, sent) == ("filled", 10, 4890)


def test_a_cancelled_oco_without_its_stop_is_not_believed(alpaca, broker):
    broker.submit(sent := stop(target="550"))
    alpaca.trade("SPY", 479)
    del alpaca.orders[1]
    with pytest.raises(BrokerError, match="left out the stop"):
        broker.lookup(sent)
    assert broker.lookup_many([sent]) == {}


def test_a_stop_limit_rests_through_a_gap_and_an_order_ends_after_90_days(alpaca, broker):
    broker.submit(coin := stop("40000", None, "1", "BTC-USD", "39000"))
    broker.submit(oco := stop(target="550"))
    alpaca.trade("BTC/USD", 38000)
    alpaca.age(89)
    assert [broker.lookup(it).status for it in (coin, oco)] == ["open", "open"]
    alpaca.trade("BTC/USD", 39500)
    alpaca.age(1)
    assert [broker.lookup(it).status for it in (coin, oco)] == ["filled", "expired"]


def test_a_shorts_stop_covers(alpaca, connected):
    alpaca.positions["SPY"] = Decimal(-10)
    broker = connected(alpaca.account(settings='kind = "margin"'))
    broker.submit(sent := stop("520", "450", side="buy"))
    alpaca.trade("SPY", 521)
    assert (seen(broker, sent), alpaca.positions["SPY"]) == (("filled", 10, 5210), 0)


@pytest.mark.parametrize(
    ("first", "second", "why"),
    [
        (stop(), order("sell", "1", ticker="SPY"), "insufficient qty"),
        (stop(target="550"), order("sell", "1", ticker="SPY"), "insufficient qty"),
        (stop(target="550", quantity="9"), order("sell", "1", ticker="SPY"), None),
        (stop(), order("buy", "1", "400", "SPY"), "wash trade"),
        (stop(target="550"), order("buy", "1", "600", "SPY"), None),
        (None, stop(quantity="1.5"), "time_in_force"),
        (None, stop("499.99"), "0.01"),
        (None, stop("499.98"), None),
        (None, stop("40000", None, "1", "BTC-USD"), "order type"),
    ],
)
def test_what_alpaca_refuses(broker, first, second, why):
    assert first is None or broker.submit(first).status == "open"
    report = broker.submit(second)
    assert why in report.reason if why else report.status != "rejected"


def test_an_inspection_only_reads_and_names_each_obstacle(alpaca, broker, connected):
    alpaca.skew = timedelta(hours=1)
    sound = broker.inspect()
    assert (sound.is_live, sound.obstacles) == (None, ())
    assert timedelta(minutes=59) < sound.time - datetime.now(UTC) <= alpaca.skew
    alpaca.standing = {"status": "ONBOARDING", "trading_blocked": True, "crypto_status": "INACTIVE", "equity": "1999"}
    alpaca.shorting_enabled = False
    found = connected(alpaca.account(settings='kind = "margin"')).inspect().obstacles
    assert [(it.what, it.blocks_trading) for it in found] == [
        ("the account's status is 'ONBOARDING'", True),
        ("Alpaca has blocked the account's orders", True),
        ("crypto is not active on the account", False),
        ("the account may not short", False),
        ("shorts and loans need $2,000 of equity", False),
    ]
    assert {call.method for call in alpaca.calls} == {"GET"}
