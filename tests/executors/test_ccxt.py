"""What is particular to CCXT."""

import asyncio
from decimal import Decimal
from urllib.parse import parse_qsl

import pytest
from msgspec.structs import replace

from contracts.brokers import AssetRules
from contracts.orders import Report
from executors.ccxt import convert, terms
from executors.ccxt.exchange import SentRequest, build
from executors.ccxt.ids import IdFormat
from executors.ccxt.quirks import QUIRKS, quirks_of
from executors.ccxt.throttle import Throttle
from executors.protocol import PROTECTIVE, BrokerError
from tests.executors.standin import ASK, BID, order
from tests.runtime.node import on_fake_time

ccxt = pytest.importorskip("ccxt")


@pytest.fixture
def broker(binance, connected):
    return connected(binance.account())


def test_rules_come_from_the_market(broker):
    ticks, least = ((Decimal(0), Decimal("0.1")),), Decimal(5)
    expected = AssetRules({"gtc": Decimal("1e-8")}, ticks, Decimal("0.0001"), Decimal(9000), least, least)
    expected = replace(expected, stop_orders="stop", max_market_quantity=Decimal("86.30245875"))
    assert broker.rules(["BTC-USD"]) == {"BTC-USD": expected}


@pytest.mark.parametrize(
    ("unfit", "why"),
    [
        (order(quantity="0.123456789"), "change the quantity"),
        (order(quantity="0.000000001"), "minimum amount precision"),
        (order(limit="40000.06"), "change the limit price"),
        (order(in_force="day"), "only gtc"),
        (order(ticker="ETH-USD"), "no spot market"),
    ],
)
def test_an_order_that_ccxt_would_alter_is_not_sent(binance, broker, unfit, why):
    report = broker.submit(unfit)
    assert (report.status, binance.posts) == ("rejected", [])
    assert why in report.reason


def test_no_amount_passes_through_a_float(binance, broker):
    binance.cash = Decimal("123456789012.12345678")
    assert broker.holdings().cash == binance.cash
    broker.submit(order("sell", "1234567890.12345678"))
    sent = dict(parse_qsl(binance.posts[0].body))
    assert sent["quantity"] == "1234567890.12345678"
    assert not sent.keys() & {"quoteOrderQty", "price"}


def test_fees_are_the_same_from_a_send_and_from_a_lookup(binance, broker):
    binance.fee_rate, bought, sold = Decimal("0.001"), order("buy", "1"), order("sell", "1")
    in_asset = Report("filled", Decimal(1), ASK, fee_quantity=Decimal("0.001"))
    assert broker.submit(bought) == broker.lookup(bought) == in_asset
    assert broker.submit(sold) == broker.lookup(sold) == Report("filled", Decimal(1), BID, BID / 1000)
    binance.fail_next_get("/api/v3/myTrades", (200, []))
    with pytest.raises(BrokerError, match="trades"):
        broker.lookup(bought)


def test_an_order_is_followed_where_the_exchange_drops_its_client_id(binance, broker):
    broker.submit(resting := order(limit="100"))
    binance.orders[0].client_id = "the exchange's own"
    assert broker.holdings().open_orders == {resting.id}
    broker.cancel(resting)
    assert broker.lookup(resting) == Report("cancelled")


def test_after_a_restart_lookup_falls_back_to_a_scan(binance, broker, connected):
    restarted = connected(binance.account())
    for sent in order(), order(limit="100"):
        report = broker.submit(sent)
        binance.fail_next_get("/api/v3/order", (400, {"code": -1102, "msg": "Mandatory parameter was not sent."}))
        assert restarted.lookup(sent) == report


@pytest.mark.parametrize("name", ["coinbase", "gate", "htx", "bitget"])
def test_a_market_buy_is_refused_where_its_quantity_could_be_a_cost(binance, name):
    exchange = build(name, {}, live=False, base_url=binance.url)
    precision = {"amount": "0.0001", "price": "0.1"}
    market = {"id": "B", "symbol": "B/USD", "base": "B", "quote": "USD", "spot": True, "precision": precision}
    exchange.set_markets([market])
    market_buy, *others = (
        terms.reason_not_to_send(exchange, it, "B/USD", replace(quirks_of(name), ids=IdFormat()))
        for it in (order(), order(limit="1"), order("sell"))
    )
    assert "give a limit_price" in market_buy
    assert others == [None, None]
    assert "at most 18" in terms.reason_not_to_send(exchange, order("sell"), "B/USD", QUIRKS["kraken"])


def test_client_ids_are_read_back():
    ours = order().id
    assert QUIRKS["okx"].ids.encode(ours).isalnum()
    for ids in (it.ids for it in QUIRKS.values()):
        assert (ids.decode(ids.encode(ours)), ids.decode("web_x1")) == (ours, "web_x1")


@pytest.mark.parametrize(
    ("error", "requests", "is_certain"),
    [
        ("InsufficientFunds", [SentRequest("POST", 400)], True),
        ("BadSymbol", [SentRequest("GET", 200), SentRequest("POST", 200)], True),
        ("RequestTimeout", [], True),
        ("RequestTimeout", [SentRequest("POST")], False),
        ("ExchangeError", [SentRequest("POST", 400)], False),
        ("DDoSProtection", [SentRequest("POST", 403)], False),
        ("OrderNotFound", [SentRequest("POST", 200), SentRequest("GET", 404)], False),
        ("RateLimitExceeded", [SentRequest("POST", 200), SentRequest("GET", 429)], False),
    ],
)
def test_only_a_certain_refusal_is_one(error, requests, is_certain):
    assert convert.is_refusal(getattr(ccxt, error)(), requests) is is_certain


def test_without_live_an_exchange_is_its_sandbox_or_nothing():
    """`build` makes no call."""
    assert "testnet" in build("binance", {}, live=False, base_url=None).urls["api"]["private"]
    assert build("okx", {}, live=False, base_url=None).headers["x-simulated-trading"] == "1"
    # CCXT gives weex a sandbox mode, in which its spot host is still the real one.
    for name in "kraken", "weex":
        with pytest.raises(BrokerError, match=f"{name} has no sandbox"):
            build(name, {}, live=False, base_url=None)


@pytest.mark.parametrize("name", ["blockchaincom", "bequant", "fmfwio", "binanceus"])
def test_a_sandbox_that_is_another_companys_is_refused(name):
    with pytest.raises(BrokerError, match=f"{name} has no sandbox that is known to be its own"):
        build(name, {}, live=False, base_url=None)


def test_a_sandbox_is_refused_once_ccxt_moves_it_to_another_host(monkeypatch):
    from ccxt.async_support import bybit

    assert build("bybit", {}, live=False, base_url=None).isSandboxModeEnabled
    described = bybit.describe
    moved = {"urls": {"test": {"private": "https://sandbox.example"}}}
    monkeypatch.setattr(bybit, "describe", lambda self: self.deep_extend(described(self), moved))
    with pytest.raises(BrokerError, match="no sandbox"):
        build("bybit", {}, live=False, base_url=None)


def test_resting_orders_take_one_request_and_a_cancel_takes_one(binance, broker, connected):
    filled, partly, *resting = orders = [order(limit="100") for _ in range(25)]
    for it in orders:
        broker.submit(it)
    binance.fill(binance.orders[0], filled.quantity, Decimal(100))
    binance.fill(binance.orders[1], partly.quantity / 2, Decimal(100))
    restarted = connected(binance.account())
    restarted.rules(["BTC-USD"])
    for it, cancelled in (broker, resting.pop()), (restarted, resting.pop()):
        binance.calls.clear()
        assert it.lookup_many([filled, partly, cancelled, *resting]) == {
            each.id: Report("open") for each in (cancelled, *resting)
        }
        it.cancel(cancelled)
        assert [(call.method, call.path) for call in binance.calls] == [
            ("GET", "/api/v3/openOrders"),
            ("DELETE", "/api/v3/order"),
        ]


def test_a_burst_goes_at_once_and_the_rate_holds_after_it():
    throttle, times = Throttle(burst=8), []

    async def main():
        for _ in range(5):
            await throttle.wait(4)
            times.append(asyncio.get_running_loop().time())

    on_fake_time(main())
    assert times == [0, 0, 2, 7, 12]


def test_a_protective_request_overtakes_the_throttles_queue_and_the_rate_still_holds():
    throttle, times = Throttle(), {}

    async def request(name, at, seconds):
        await asyncio.sleep(at)
        PROTECTIVE.set(name.startswith("stop"))
        await throttle.wait(seconds)
        times[name] = asyncio.get_running_loop().time()

    async def main():
        routine = [request(f"read {number}", 0, 4) for number in range(3)]
        await asyncio.gather(*routine, request("stop 1", 1, 0.5), request("stop 2", 1, 0.5))

    on_fake_time(main())
    assert times == {"read 0": 0, "stop 1": 1, "stop 2": 1.5, "read 1": 6, "read 2": 11}
