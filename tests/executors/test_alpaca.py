"""What is particular to Alpaca."""

import json
import time
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from contracts.brokers import Holding
from contracts.market import Quote
from contracts.orders import Report
from executors.alpaca.rate_limit import Budget, RateLimiter
from executors.protocol import BrokerError
from tests.executors.standin import PAGE, Placed, order

LOOKUP = "/v2/orders:by_client_order_id"


@pytest.fixture
def broker(alpaca, connected):
    return connected(alpaca.account(table='symbols = { "BRK-B" = "BRK.B" }'))


def test_an_order_is_written_out_exactly(alpaca, broker):
    sent = order("buy", "1E-9", "4.1E+2", "BRK-B", "day")
    broker.submit(sent)
    assert json.loads(alpaca.posts[0].body) == {
        "client_order_id": sent.id,
        "symbol": "BRK.B",
        "side": "buy",
        "qty": "0.000000001",
        "type": "limit",
        "limit_price": "410",
        "time_in_force": "day",
    }


def test_statuses_end_an_order_only_when_they_are_final(alpaca, broker):
    broker.submit(resting := order(limit="100"))
    meanings = {"done_for_day": "open", "pending_cancel": "open", "stopped": "open", "canceled": "cancelled"}
    for status, meaning in (meanings | {"expired": "expired", "rejected": "rejected"}).items():
        alpaca.orders[0].status = status
        assert broker.lookup(resting).status == meaning
    alpaca.orders[0].status = "teleported"
    with pytest.raises(BrokerError, match="unknown status 'teleported'"):
        broker.lookup(resting)


def test_a_replaced_order_is_followed(alpaca, broker):
    broker.submit(resting := order(limit="100"))
    first = alpaca.orders[0]
    second = Placed("alpaca's own", "BTC/USD", "buy", resting.quantity, Decimal(200), extra={"replaces": first.id})
    alpaca.place(second)
    first.status, first.extra = "replaced", {"replaced_by": second.id}
    alpaca.fill(second, Decimal("0.1"), Decimal(2))
    assert (broker.holdings().open_orders, broker.lookup_many([resting])) == ({resting.id}, {})
    broker.cancel(resting)
    assert broker.lookup(resting) == Report("cancelled", Decimal("0.1"), Decimal("0.2"))


def test_a_duplicate_that_cannot_be_looked_up_is_unknown(alpaca, broker):
    broker.submit(sent := order())
    for reply in (404, {"message": "not found"}), (403, {"message": "forbidden"}):
        alpaca.fail_next_get(LOOKUP, reply)
        with pytest.raises(BrokerError):
            broker.submit(sent)


def test_only_alpacas_own_404_means_not_found(alpaca, broker):
    alpaca.fail_next_get(LOOKUP, (404, PAGE))
    with pytest.raises(BrokerError, match="404"):
        broker.lookup(order())


def test_holdings_have_shorts_our_tickers_and_every_page_of_orders(alpaca, broker):
    alpaca.positions |= {"BRK.B": Decimal(-3)}
    alpaca.orders += [Placed(str(n), "SPY", "buy", Decimal(1), Decimal(1)) for n in range(501)]
    holdings, cost = broker.holdings(), Decimal("450.25")
    assert holdings.positions == {"BTC-USD": Holding(Decimal(2), cost), "BRK-B": Holding(Decimal(-3), cost)}
    assert len(holdings.open_orders) == 501


def test_fractions_need_a_day_order_and_a_fractionable_stock(broker):
    rules = broker.rules(["SPY", "BRK-B", "BTC-USD", "BRK.B", "BTC/USD"])
    assert {ticker: it.steps for ticker, it in rules.items()} == {
        "SPY": {"day": Decimal("1e-9"), "gtc": 1},
        "BRK-B": {"day": 1, "gtc": 1},
        "BTC-USD": {"gtc": Decimal("1e-9")},
    }
    assert [rules["SPY"].tick(Decimal(price)) for price in ("0.99", "1")] == [Decimal("0.0001"), Decimal("0.01")]
    assert (rules["SPY"].min_buy_notional, rules["BTC-USD"].min_quantity) == (1, Decimal("0.0001"))


def test_quotes_keep_their_own_time_and_0_is_a_missing_side(alpaca, broker):
    alpaca.quoted_at, moment = "2026-03-02T15:00:00.000001001Z", datetime(2026, 3, 2, 15, 0, 0, 1, UTC)
    alpaca.prices |= {"BID": (400, 0), "ASK": (0, 7), "NONE": (0, 0)}
    assert broker.quotes(["SPY", "BID", "ASK", "NONE"]) == {
        "SPY": Quote(Decimal("499.99"), Decimal("500.01"), moment),
        "BID": Quote(400, 400, moment, missing="ask"),
        "ASK": Quote(7, 7, moment, missing="bid"),
    }


def test_the_feed_is_named_for_stocks_alone(alpaca, connected):
    broker = connected(alpaca.account(table='feed = "sip"'))
    with pytest.raises(BrokerError, match="subscription"):
        broker.quotes(["SPY"])
    alpaca.has_subscription = True
    assert list(broker.quotes(["SPY", "BTC-USD"])) == ["SPY", "BTC-USD"]
    assert [call.query.get("feed") for call in alpaca.calls] == ["sip", "sip", None]


def test_the_rules_for_cryptos_smallest_buy_and_largest_order_are_where_alpaca_draws_them(alpaca, broker):
    rules, alpaca.positions["BTC/USD"] = broker.rules(["BTC-USD"])["BTC-USD"], Decimal(10)
    for side, bound, price, beyond in ("buy", rules.min_buy_notional, 1000, -1), ("sell", rules.max_notional, 10**5, 1):
        quantities = bound / price, bound / price + beyond * Decimal("1e-9")
        assert [broker.submit(order(side, it, price)).status for it in quantities] == ["open", "rejected"]


def test_one_invalid_symbol_does_not_cost_the_other_quotes(alpaca, broker):
    alpaca.fail_next_get("/v2/stocks/quotes/latest", (400, {"message": "invalid symbol: MC.PA"}))
    assert list(broker.quotes(["MC.PA", "SPY"])) == list(broker.quotes(["MC.PA", "SPY"])) == ["SPY"]
    assert [call.query["symbols"] for call in alpaca.calls] == ["MC.PA,SPY", "SPY", "SPY"]


def test_until_the_reset_orders_are_rejected_unsent_and_reads_fail(alpaca, broker, connected):
    alpaca.fail_next_order((429, {"message": "too many requests"}, {"X-RateLimit-Reset": int(time.time()) + 49}))
    broker.submit(order())
    same_key = connected(alpaca.account(settings='broker_timeout = "0.1s"'))
    report = same_key.submit(order())
    assert report.status == "rejected"
    assert report.reason.startswith("not sent: Alpaca's rate limit is used up for another 4")
    with pytest.raises(BrokerError, match="rate limit"):
        same_key.holdings()
    assert len(alpaca.calls) == 1


def test_polling_crowds_out_no_order_no_cancel_and_no_search_for_a_send_in_doubt(alpaca, broker):
    broker.submit(resting := order(limit="100"))
    with pytest.raises(BrokerError, match="rate limit is used up"):
        for _ in range(Budget.READS):
            broker.lookup(resting)
    alpaca.fail_next_order("drop", accepting=True)
    with pytest.raises(BrokerError):
        broker.submit(doubtful := order())
    assert broker.lookup(doubtful).status == "filled"
    broker.cancel(resting)
    assert alpaca.orders[0].status == "canceled"


def test_no_minute_holds_200_requests_and_each_kind_leaves_room_for_the_next():
    now = 0
    limiter = RateLimiter(lambda: now)

    def taken(budget):
        return sum(not limiter.take(budget) for _ in range(300))

    reads, now = taken(Budget.READS), 59
    others = [taken(budget) for budget in Budget][1:]
    assert min(others) >= 15 and reads + sum(others) < 200
    assert limiter.take(Budget.PROTECTIVE_SELLS) == 1
    now = 60
    assert taken(Budget.PROTECTIVE_SELLS) == reads
    now = 200
    limiter.apply_server_count(0, 1e9)
    assert limiter.take(Budget.PROTECTIVE_SELLS) == 60


def test_the_last_requests_that_another_program_leaves_are_kept_for_a_protective_sell(alpaca, broker):
    left = {"X-RateLimit-Remaining": 5, "X-RateLimit-Reset": int(time.time()) + 50}
    alpaca.fail_next_get("/v2/positions", (200, [], left))
    with pytest.raises(BrokerError, match="rate limit"):
        broker.holdings()
    assert broker.submit(order("sell")).reason.startswith("not sent")
    assert broker.protectively("submit", order("sell")).status == "filled"


def test_a_bots_orders_leave_room_to_cancel_a_buy_confirm_it_and_sell(alpaca, broker):
    broker.submit(resting := order(limit="100"))
    reports = [broker.submit(order(quantity="1", limit="1", ticker="SPY")) for _ in range(200)]
    assert reports[-1].reason.startswith("not sent")
    broker.protectively("cancel", resting)
    assert broker.protectively("lookup", resting).status == "cancelled"
    assert broker.protectively("submit", order("sell")).status == "filled"
    assert 429 not in {call.status for call in alpaca.calls}


def test_sixty_cancels_take_a_request_each_and_two_to_confirm(alpaca, broker):
    orders = [order(limit="100") for _ in range(60)]
    for it in orders:
        broker.submit(it)
    alpaca.calls.clear()
    for it in orders:
        broker.cancel(it)
    assert broker.lookup_many(orders) == {it.id: Report("cancelled") for it in orders}
    assert [call.method for call in alpaca.calls] == ["DELETE"] * 60 + ["GET"] * 2


def test_the_rules_of_many_tickers_take_two_requests(alpaca, broker):
    few = broker.rules(["SPY", "BRK-B", "BTC-USD"])
    alpaca.calls.clear()
    assert broker.rules([*few, *(f"T{number}" for number in range(500))]) == few
    assert (len(few), len(alpaca.calls)) == (3, 2)


def test_an_unreadable_reply_names_the_field_and_quotes_nothing(alpaca, broker):
    for position, where in (
        ({"symbol": "SPY"}, "missing required field `asset_class` at `$[0]`"),
        ({"side": "odd"}, "at `$[0].side`"),
    ):
        alpaca.fail_next_get("/v2/positions", (200, [position]))
        with pytest.raises(BrokerError) as raised:
            broker.holdings()
        assert str(raised.value) == f"Alpaca's reply cannot be read ({where})"


def test_history_folds_a_replacement_into_its_order_and_reads_past_other_peoples_orders(alpaca, broker):
    broker.submit(sent := order("sell", limit="60000"))
    (first,) = alpaca.orders
    second = Placed("Alpaca's own", "BTC/USD", "sell", sent.quantity, Decimal(55000), extra={"replaces": first.id})
    first.status, first.extra["replaced_by"] = "replaced", second.id
    alpaca.fill(second, sent.quantity, Decimal(55000))
    by_amount = Placed("by amount", "SPY", "buy", Decimal(1), None, extra={"qty": None, "notional": "500"})
    alpaca.orders += [second, by_amount, Placed("legs", "", "", Decimal(1), None, extra={"submitted_at": None})]
    listed = {it.id: (it.filled_quantity, it.is_open) for it in broker.history(datetime(2020, 1, 1, tzinfo=UTC))}
    assert listed == {sent.id: (sent.quantity, False), "by amount": (0, True)}


def test_a_history_of_more_pages_than_are_read_is_refused(alpaca, broker):
    alpaca.orders += [Placed(str(n), "SPY", "buy", Decimal(1), None, "canceled") for n in range(10_001)]
    with pytest.raises(BrokerError, match="too many"):
        broker.history(datetime(2020, 1, 1, tzinfo=UTC))
