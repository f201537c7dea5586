"""Holdings, rules, quotes and funding at each venue, through the real CCXT."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from contracts.brokers import AssetRules, Holding, Holdings
from executors.protocol import BrokerError
from tests.executors.perpetuals.binance import Binance
from tests.executors.perpetuals.bybit import Bybit
from tests.executors.perpetuals.hyperliquid import WALLET_KEY, Hyperliquid
from tests.executors.perpetuals.venue import COINS, HOUR, Market, at
from tests.executors.standin import Fault, milliseconds


def test_holdings_are_signed_and_leave_out_unrealised_profit(venue, broker):
    broker.submit(venue.order("buy"))
    broker.submit(venue.order("short", "2", leverage=10, coin="ETH"))
    venue.prices = {"BTC": (Decimal(52000), Decimal(52002)), "ETH": (Decimal(3100), Decimal(3101))}
    long = Holding(Decimal("0.1"), Decimal(50001), Decimal(5), Decimal("1000.02"), Decimal("40507.14"))
    short = Holding(Decimal(-2), Decimal("2999.9"), Decimal(10), Decimal("599.98"), Decimal("3259.15"))
    cash = 10000 - Decimal("2.50005") - Decimal("2.9999")
    assert broker.holdings() == Holdings(cash, {venue.ticker(): long, venue.ticker("ETH"): short}, frozenset())


@pytest.mark.parametrize(
    ("venue", "mode", "why"),
    [
        (Binance, {}, "ETH-USDT has cross margin"),
        (Hyperliquid, {}, "ETH-USDC has cross margin"),
        (Bybit, {"margin_mode": "REGULAR_MARGIN"}, "margin mode is REGULAR_MARGIN"),
        (Binance, {"is_hedged": True}, "ETH-USDT is in hedge mode"),
        (Bybit, {"is_hedged": True}, "ETH-USDT is in hedge mode"),
        (Hyperliquid, {"abstraction": "unifiedAccount"}, "type is unifiedAccount; switch it to Manual"),
    ],
    indirect=["venue"],
)
def test_what_is_not_isolated_and_one_way_never_passes_for_it(venue, broker, mode, why):
    venue.accept("by hand", "ETH", "sell", Decimal(1), None, False)
    vars(venue).update(mode)
    with pytest.raises(BrokerError, match=why):
        broker.holdings()


@at(Binance, Hyperliquid)
def test_beside_an_isolated_position_a_cross_one_has_a_name_that_cannot_be_traded(venue, broker):
    broker.submit(venue.order("buy"))
    venue.accept("by hand", "ETH", "sell", Decimal(1), None, False)
    held, cross = broker.holdings().positions, f"{venue.ticker('ETH')}:CROSS"
    assert {ticker: it.quantity for ticker, it in held.items()} == {venue.ticker(): Decimal("0.1"), cross: -1}
    assert list(broker.rules(held)) == [venue.ticker()]


@pytest.mark.parametrize(
    ("venue", "call"),
    [
        (Binance, ("GET", "/fapi/v3/positionRisk")),
        (Bybit, ("GET", "/v5/position/list")),
        (Hyperliquid, ("POST", "/info/clearinghouseState")),
    ],
    indirect=["venue"],
)
def test_an_empty_reply_is_not_an_empty_account(venue, broker, call):
    venue.faults.append(Fault(*call, (200, {"retCode": 0, "result": {}})))
    with pytest.raises(BrokerError):
        broker.holdings()


def test_rules_give_steps_leverage_and_maintenance(venue, broker):
    step, ticker = Decimal("0.001"), venue.ticker()
    ticks, least, most, at_market = ((Decimal(0), Decimal("0.1")),), step, 1000, 120
    if isinstance(venue, Hyperliquid):
        ticks = tuple(
            (Decimal(start), Decimal(tick)) for start, tick in [(0, step), (100, "0.01"), (1000, "0.1"), (10000, 1)]
        )
        least, most, at_market = 0, None, None
    expected = AssetRules({"gtc": step}, ticks, least, most, 10, 10, False, step, 40, Decimal("1.25"))
    expected = replace(expected, stop_orders="stop", max_market_quantity=at_market)
    assert broker.rules([ticker, "BTC", "BTC-USD", "SPY", venue.ticker("NOPE")]) == {ticker: expected}


@at(Bybit)
def test_bybits_maintenance_rate_is_read_in_percent_too(venue, connected):
    tier = {"riskLimitValue": "150", "maintenanceMargin": "0.5", "initialMargin": "1", "maxLeverage": "100.00"}
    venue.fail_next_get("/v5/market/risk-limit", (200, {"retCode": 0, "result": {"list": [tier]}}))
    assert connected(venue.account()).rules(["BTC-USDT"])["BTC-USDT"].maintenance_margin_pct == Decimal("0.5")


def test_a_ticker_in_the_table_takes_its_market_from_the_usual_name(venue, connected):
    broker = connected(venue.account(table=f'symbols.BTC = "BTC/{venue.CURRENCY}:{venue.CURRENCY}"'))
    assert list(broker.quotes(["BTC", "ETH", venue.ticker()])) == ["BTC"]
    venue.markets["BTC"].is_isolated = True
    venue.accept("by hand", "BTC", "buy", Decimal(1), None, False)
    assert list(broker.holdings().positions) == ["BTC"]


@at(Binance)
def test_binance_settles_in_usdc_too(venue, connected):
    venue.CURRENCY = "USDC"
    broker = connected(venue.account())
    assert broker.submit(venue.order("short")).fees == Decimal("2.49995")
    assert (broker.holdings().cash, list(broker.holdings().positions)) == (venue.cash, ["BTC-USDC"])


def test_funding_is_positive_when_paid_and_every_page_is_read_once(venue, broker):
    broker.submit(venue.order("buy"))
    broker.submit(venue.order("short", "1", coin="ETH"))
    now = milliseconds() // 1000 * 1000
    for hours in range(560):
        venue.settle_funding(now - hours * HOUR)
    since = datetime.fromtimestamp(now // 1000, UTC) - timedelta(hours=549)
    payments = broker.payments(since)
    assert (len({it.id for it in payments}), len(payments), payments[0].time) == (1100, 1100, since)
    assert {(it.ticker, it.amount) for it in payments} == {
        (venue.ticker(), Decimal("0.5")),
        (venue.ticker("ETH"), Decimal("-0.3")),
    }
    assert broker.payments(payments[-1].time) == payments[-2:]


def test_a_paper_account_gets_quotes_with_the_rate_for_its_own_interval(venue, connected):
    broker = connected(venue.account(executor="paper", settings='funding_interval = "2h"'))
    quotes = broker.quotes([venue.ticker(), venue.ticker("ETH"), "SPY"])
    rate = Decimal("0.01") * 2 / venue.FUNDING_HOURS
    assert {ticker: (it.bid, it.ask, it.funding_rate_pct) for ticker, it in quotes.items()} == {
        venue.ticker(coin): (*prices, rate) for coin, prices in COINS.items()
    }
    assert not any("sign" in f"{it.query} {it.body} {it.headers}".lower() for it in venue.calls)


@at(Binance)
def test_a_rate_that_cannot_be_read_costs_no_quote(venue, connected):
    venue.fail_next_get("/fapi/v1/premiumIndex", (500, {}))
    quote = connected(venue.account(executor="paper")).quotes(["BTC-USDT"])["BTC-USDT"]
    assert (quote.bid, quote.funding_rate_pct) == (49999, None)


@at(Hyperliquid)
def test_many_markets_are_quoted_in_one_request(venue, connected):
    for letter in "ABCDEFGHIJK":
        venue.markets[letter], venue.prices[letter] = Market(), (Decimal(99), Decimal(101))
    broker = connected(venue.account())
    broker.rules([])
    venue.calls.clear()
    assert (len(broker.quotes([venue.ticker(it) for it in venue.markets])), len(venue.calls)) == (13, 1)


def test_an_inspection_of_a_sound_account_only_reads(venue, connected):
    venue.CLOCK_AHEAD, broker = 600, connected(venue.account(table="live = true"))
    broker.rules([venue.ticker()])
    found = broker.inspect()
    assert (found.is_live, found.obstacles, found.has_checked_permissions) == (True, (), True)
    assert 540_000 < found.time.timestamp() * 1000 - milliseconds() <= 600_001
    assert all(it.method == "GET" or it.path.startswith("/info") for it in venue.calls)


@pytest.mark.parametrize(
    ("venue", "state", "faults"),
    [
        (Binance, {"is_hedged": True, "has_many_assets": True}, ["hedge mode", "Multi-Assets"]),
        (Binance, {"adds_margin": True, "can_trade": False}, ["auto-add margin", "may not trade"]),
        (Bybit, {"is_hedged": True, "margin_mode": "REGULAR_MARGIN"}, ["REGULAR_MARGIN", "BTCUSDT is in hedge mode"]),
        (Bybit, {"can_trade": False, "can_withdraw": True}, ["may not trade", "can withdraw"]),
        (Hyperliquid, {"abstraction": "unifiedAccount"}, ["unifiedAccount"]),
    ],
    indirect=["venue"],
)
def test_an_inspection_names_every_obstacle(venue, connected, state, faults):
    vars(venue).update(state)
    broker = connected(venue.account(table="live = true"))
    broker.rules([venue.ticker()])
    for fault, obstacle in zip(faults, broker.inspect().obstacles, strict=True):
        assert (fault in obstacle.what, obstacle.blocks_trading) == (True, fault != "can withdraw")


@at(Hyperliquid)
def test_an_inspection_tells_the_accounts_own_key_and_a_strangers_from_an_api_wallets(venue, connected, monkeypatch):
    for key, fault in (WALLET_KEY, "can withdraw"), ("0x" + "11" * 32, "does not trade for the wallet address"):
        monkeypatch.setenv("CCXT_PRIVATE_KEY", key)
        (obstacle,) = connected(venue.account()).inspect().obstacles
        assert fault in obstacle.what


def test_a_book_with_one_side_is_quoted_and_an_empty_one_is_not(venue, broker):
    venue.prices = {"BTC": (Decimal(49999), Decimal(0)), "ETH": (Decimal(0), Decimal(0))}
    quotes = broker.quotes([venue.ticker(), venue.ticker("ETH")])
    assert [(ticker, it.bid, it.missing) for ticker, it in quotes.items()] == [(venue.ticker(), 49999, "ask")]
