"""What every executor must do, as far as its kind goes."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import product

import pytest

from contracts.brokers import PastOrder
from contracts.market import Costs, Quote
from contracts.orders import Report
from executors.ccxt.quirks import quirks_of
from executors.paper import PaperExecutor
from executors.protocol import BrokerError
from tests.executors.standin import ASK, BID, KEY, PAGE, SECRET, Placed, order

OVER_HTTP = ["alpaca", "binance", "bybit", "okx", "coinbase"]
BROKERS = [*OVER_HTTP, "plugin"]
ACME = '[accounts.main]\nexecutor = "acme"\noptions = { cash = "100000" }'


def connect_to(request, connected):
    venue = request.getfixturevalue(request.param)
    return connected(ACME if request.param == "plugin" else venue.account())


def at(*venues):
    return pytest.mark.parametrize("venue", venues, indirect=True)


def placed_as(venue, sent):
    return venue.find(client_id=quirks_of(getattr(venue, "NAME", "")).ids.encode(sent.id))


def buy(quantity="0.5"):
    """As the gateway sends a market buy: with a limit that crosses."""
    return order(quantity=quantity, limit="51000")


@pytest.fixture(params=[*BROKERS, "paper"])
def execute(request, connected):
    if request.param == "paper":
        return lambda order: PaperExecutor(Costs(), lambda value, _: value).match(order, Quote(BID, ASK))
    return connect_to(request, connected).submit


@pytest.fixture(params=BROKERS)
def broker(request, connected):
    return connect_to(request, connected)


@pytest.fixture(params=OVER_HTTP)
def venue(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(("side", "price"), [("buy", ASK), ("sell", BID)])
def test_a_market_order_fills_exactly_at_the_touch(request, execute, side, price):
    quantity = Decimal("1.23456789")
    if (request.node.callspec.params["execute"], side) == ("coinbase", "buy"):
        assert execute(order(side, quantity)).reason.startswith("not sent: coinbase may read a market buy's quantity")
        return
    assert execute(order(side, quantity)) == Report("filled", quantity, quantity * price)


def test_a_limit_order_rests_until_it_is_crossed(execute):
    assert execute(order("buy", limit="49000.1")) == execute(order("sell", limit="51000")) == Report("open")
    assert execute(order("buy", "1", limit="50001")) == Report("filled", Decimal(1), ASK)


def test_lookup_repeats_the_totals_and_holdings_agree(broker):
    bought = buy()
    assert broker.lookup(bought) is None
    assert broker.submit(bought) == broker.lookup(bought) == broker.lookup(bought)
    holdings = broker.holdings()
    assert holdings.cash == 100000 - ASK / 2
    assert {ticker: it.quantity for ticker, it in holdings.positions.items()} == {"BTC-USD": Decimal("2.5")}


def test_a_resting_order_is_listed_holds_no_cash_and_can_be_cancelled_twice(broker):
    resting = order(limit="40000")
    broker.submit(resting)
    assert (broker.holdings().open_orders, broker.holdings().cash) == ({resting.id}, 100000)
    for _ in range(2):
        broker.cancel(resting)
        assert broker.lookup(resting).status == "cancelled"
    assert not broker.holdings().open_orders


def test_a_cancel_that_is_late_or_for_nothing_changes_nothing(broker):
    filled, unsent = buy(), buy()
    broker.submit(filled)
    broker.cancel(filled)
    broker.cancel(unsent)
    assert (broker.lookup(filled).status, broker.lookup(unsent)) == ("filled", None)


def test_a_repeated_id_reports_the_order_that_exists(broker):
    resting = order(limit="40000")
    assert broker.submit(resting) == broker.submit(resting) == Report("open")
    broker.cancel(resting)
    assert not broker.holdings().open_orders


def test_a_refusal_gives_its_reason(broker):
    report = broker.submit(buy("10"))
    assert (report.status, report.filled_quantity) == ("rejected", 0)
    assert "insufficient" in report.reason.lower()


def test_rules_and_quotes_are_exact_and_only_for_what_trades(broker):
    tickers = ["BTC-USD", "NOPE", "NOPE-USD"]
    rules, quotes = broker.rules(tickers), broker.quotes(tickers)
    assert list(rules) == list(quotes) == ["BTC-USD"]
    assert broker.rules(tickers) == rules
    assert (list(rules["BTC-USD"].steps), rules["BTC-USD"].tick(ASK)) == (["gtc"], Decimal("0.1"))
    assert (quotes["BTC-USD"].bid, quotes["BTC-USD"].ask) == (BID, ASK)
    assert quotes["BTC-USD"].time.tzinfo
    assert broker.rules([]) == broker.quotes([]) == {}


UNCLEAR = {
    "timeout": "hang",
    "dropped": "drop",
    "cut off": "cut",
    "html 200": (200, PAGE),
    "empty object": (200, {}),
    "html 403": (403, PAGE),
    "408": (408, {"message": "timed out"}),
    "500 that reads like a refusal": (500, {"code": -2010, "msg": "rejected", "message": "rejected"}),
    "504": (504, PAGE),
    "redirect": (307, None, {"Location": "/elsewhere"}),
}


# The CCXT exchanges share the code that tells these apart, so only Binance meets them all.
@pytest.mark.parametrize("accepting", [False, True], ids=["before accepting", "after accepting"])
@pytest.mark.parametrize(
    ("venue", "fault"),
    [*product(OVER_HTTP[:2], UNCLEAR), *product(OVER_HTTP[2:], ["dropped", "empty object"])],
    indirect=["venue"],
)
def test_an_unclear_answer_is_never_a_rejection_and_nothing_is_sent_again(venue, connected, fault, accepting):
    broker = connected(venue.account(settings='broker_timeout = "0.5s"' if fault == "timeout" else ""))
    deadline, broker.seconds, sent = broker.seconds, 10, buy()
    broker.rules(["BTC-USD"])
    venue.fail_next_order(UNCLEAR[fault], accepting)
    with pytest.raises((BrokerError, TimeoutError) if fault == "timeout" else BrokerError):
        broker.runner.run(asyncio.wait_for(broker.broker.submit(sent), deadline))
    assert broker.lookup(sent) == (Report("filled", sent.quantity, ASK / 2) if accepting else None)
    assert len(venue.posts) == 1


def test_a_429_is_a_rejection_and_is_not_retried(venue, connected):
    venue.fail_next_order((429, PAGE))
    report = connected(venue.account()).submit(buy())
    assert (report.status, len(venue.posts), venue.orders) == ("rejected", 1, [])


@at("alpaca", "binance")
def test_a_connection_that_was_never_made_is_a_rejection(venue, connected):
    venue.shutdown()
    venue.server_close()
    report = connected(venue.account()).submit(order())
    assert (report.status, report.reason[:8]) == ("rejected", "not sent")


def test_a_page_is_not_an_empty_account(venue, connected):
    venue.fail_next_get(venue.BALANCE, (200, PAGE))
    with pytest.raises(BrokerError, match="cannot be read"):
        connected(venue.account()).holdings()


def test_a_partial_fill_survives_a_cancel(venue, connected):
    broker, resting = connected(venue.account()), order(limit="40000")
    broker.submit(resting)
    venue.fill(venue.orders[0], Decimal("0.2"), Decimal(40000))
    assert broker.lookup(resting) == Report("partially_filled", Decimal("0.2"), Decimal(8000))
    broker.cancel(resting)
    assert broker.lookup(resting) == Report("cancelled", Decimal("0.2"), Decimal(8000))


@at("alpaca", "binance")
def test_no_message_quotes_a_key_or_a_signature(venue, connected):
    broker, echo = connected(venue.account()), f"bad key {KEY} or {SECRET}"
    venue.fail_next_order((401, {"code": -2014, "msg": echo, "message": echo}))
    reason = broker.submit(order()).reason
    venue.fail_next_get(venue.BALANCE, (503, {"message": echo}))
    with pytest.raises(BrokerError) as failure:
        broker.holdings()
    for text in reason, str(failure.value):
        assert "bad key [key] or [key]" in text
        assert "signature" not in text


def history(broker, **ago):
    broker.rules(["BTC-USD"])
    return sorted(broker.history(datetime.now(UTC) - timedelta(**ago)), key=lambda it: it.id)


def test_history_has_each_later_order_under_its_own_id_whatever_became_of_it(venue, connected):
    broker, half, part = connected(venue.account()), Decimal("0.5"), Decimal("0.2")
    older, sold, cancelled, resting = orders = [buy(), order("sell"), order(limit="100"), order(limit="100")]
    for it in orders:
        broker.submit(it)
    placed_as(venue, older).time -= 7200
    venue.fill(placed_as(venue, cancelled), part, Decimal(100))
    broker.cancel(cancelled)
    assert set(history(connected(venue.account()), hours=1)) == {
        PastOrder(sold.id, "BTC-USD", "sell", half, half, False),
        PastOrder(cancelled.id, "BTC-USD", "buy", half, part, False),
        PastOrder(resting.id, "BTC-USD", "buy", half, Decimal(0), True),
    }


def test_after_a_restart_a_cancelled_order_is_found_with_its_fills(venue, connected):
    broker, resting = connected(venue.account()), order(limit="100")
    broker.submit(resting)
    venue.fill(venue.orders[0], Decimal("0.2"), Decimal(100))
    broker.cancel(resting)
    assert connected(venue.account()).lookup(resting) == Report("cancelled", Decimal("0.2"), Decimal(20))


def crowd(venue, count, seconds_apart):
    first = time.time() - count * seconds_apart
    for n in range(count):
        placed = Placed(f"{n:024x}-0", "BTC/USD", "sell", Decimal(1), None, "canceled", time=first + n * seconds_apart)
        placed.id = str(n + 1) if venue.ORDERS != "/v2/orders" else placed.id
        venue.orders.append(placed)


@pytest.mark.parametrize(
    ("venue", "count", "days"),
    [("alpaca", 1500, 1.5), ("binance", 1500, 1.5), ("bybit", 150, 20), ("okx", 250, 6), ("coinbase", 250, 20)],
    indirect=["venue"],
)
def test_history_is_whole_over_several_pages_and_days(venue, connected, count, days):
    crowd(venue, 100 + count, apart := days * 86400 / count)
    listed = history(connected(venue.account()), seconds=(count + 0.5) * apart)
    assert [it.id for it in listed] == [it.client_id for it in venue.orders[100:]]


@at("alpaca", "binance")
@pytest.mark.parametrize("reply", [(503, {"message": "unavailable"}), (200, PAGE)])
def test_a_history_that_loses_a_page_is_no_history(venue, connected, reply):
    crowd(venue, 1001, 1)
    answer = venue.answer
    venue.answer = lambda call: reply if call.query.keys() & {"before_order_id", "startTime"} else answer(call)
    with pytest.raises(BrokerError):
        history(connected(venue.account()), hours=1)
