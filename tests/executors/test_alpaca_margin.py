"""Shorts and loans at Alpaca."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import uuid4

import pytest
from msgspec.structs import replace

from contracts.brokers import Holding
from tests.executors.alpaca import Alpaca
from tests.executors.standin import KEYS, order
from tests.executors.test_served import NO_KEYS, place, status
from tests.harness import Gateway, buy, cover, eventually, outcomes, short
from tests.history.stores import ordergate


@pytest.fixture
def broker(alpaca, connected):
    alpaca.multiplier = 2
    return connected(alpaca.account(settings='kind = "margin"\nbroker_timeout = "1s"'))


def stock(intent, quantity="10", limit=None):
    sent = order("buy" if intent in ("buy", "cover") else "sell", quantity, limit, "SPY", "day")
    return replace(sent, short=intent in ("short", "cover"))


def test_each_stock_order_states_its_intent_and_cash_holds_proceeds_and_loans(alpaca, broker):
    broker.submit(stock("short"))
    holdings = broker.holdings()
    assert (holdings.cash, holdings.positions["SPY"]) == (Decimal("104999.9"), Holding(-10, Decimal("450.25")))
    broker.submit(stock("cover"))
    broker.submit(stock("buy", "300"))
    assert broker.holdings().cash == Decimal("-50003.2")
    broker.submit(stock("sell", "300"))
    broker.submit(order("sell"))
    intents = [json.loads(it.body).get("position_intent") for it in alpaca.posts]
    assert intents == ["sell_to_open", "buy_to_close", "buy_to_open", "sell_to_close", None]
    assert [it.status for it in alpaca.orders] == ["filled"] * 5


@pytest.mark.parametrize(
    ("held", "intent", "quantity", "why"),
    [
        (0, "sell", "10", "intent mismatch"),
        (0, "cover", "10", "intent mismatch"),
        (20, "short", "10", "intent mismatch"),
        (-20, "buy", "10", "intent mismatch"),
        (5, "sell", "10", "insufficient qty"),
        (-5, "cover", "10", "insufficient qty"),
        (0, "short", "0.5", "fractional"),
    ],
)
def test_an_order_that_would_do_something_else_is_rejected(alpaca, broker, held, intent, quantity, why):
    alpaca.positions["SPY"] = Decimal(held)
    report = broker.submit(stock(intent, quantity))
    assert (report.status, why in report.reason, alpaca.positions["SPY"]) == ("rejected", True, held)


def test_a_cash_account_reads_and_sends_nothing_of_margin(alpaca, connected):
    broker, alpaca.assets["SPY"] = connected(alpaca.account()), {"margin_requirement_long": "n/a"}
    rules = broker.rules(["SPY"])["SPY"]
    broker.submit(stock("buy"))
    broker.submit(stock("sell"))
    assert (rules.short_step, rules.maintenance_margin_pct, rules.short_maintenance_margin_pct) == (None, None, None)
    assert [it.path for it in alpaca.calls] == ["/v2/assets/SPY", "/v2/orders", "/v2/orders"]
    assert not any("position_intent" in it.body for it in alpaca.posts)


@pytest.mark.parametrize(
    ("account", "asset", "step"),
    [
        ({}, {}, 1),
        ({"cash": Decimal(2000)}, {}, 1),
        ({"cash": Decimal("1999.99")}, {}, None),
        ({"shorting_enabled": False}, {}, None),
        ({}, {"shortable": False}, None),
        ({}, {"borrow_status": "hard_to_borrow"}, None),
        ({}, {"borrow_status": "something_new"}, None),
        ({}, {"easy_to_borrow": None}, 1),
        ({}, {"borrow_status": None}, 1),
        ({}, {"borrow_status": None, "easy_to_borrow": None}, None),
    ],
)
def test_a_short_needs_the_account_and_the_asset_to_allow_it(alpaca, broker, account, asset, step):
    vars(alpaca).update(account, positions={}, assets={"SPY": asset})
    rules = broker.rules(["SPY", "BTC-USD"])
    assert (rules["SPY"].short_step, rules["BTC-USD"].short_step) == (step, None)
    assert rules["BTC-USD"].maintenance_margin_pct == 100


UNSTATED = {"margin_requirement_long": None, "margin_requirement_short": None}


@pytest.mark.parametrize(
    ("price", "asset", "long", "short"),
    [
        ("1", {}, 100, 250),
        ("2.5", {}, 50, 100),
        ("4.99", {}, 50, 100),
        ("6", {}, 50, 84),
        ("10", {}, 30, 50),
        ("500", UNSTATED, 30, 30),
        ("500", {"margin_requirement_long": "75", "margin_requirement_short": "90"}, 75, 90),
        ("500", {"marginable": False}, 100, 30),
        ("0", {}, 30, 30),
        ("0", UNSTATED, 100, 100),
    ],
)
def test_maintenance_is_the_assets_or_the_tables_at_its_price(alpaca, broker, price, asset, long, short):
    alpaca.prices["SPY"], alpaca.assets["SPY"] = (Decimal(price), Decimal(price)), asset
    rules = broker.rules(["SPY"])["SPY"]
    assert (rules.maintenance_margin_pct, rules.short_maintenance_margin_pct) == (long, short)


@pytest.mark.parametrize("fault", ["hang", (500, {})])
def test_rules_do_not_need_the_host_for_quotes(alpaca, broker, fault):
    alpaca.fail_next_get("/v2/stocks/quotes/latest", fault)
    assert broker.rules(["SPY"])["SPY"].short_maintenance_margin_pct == 30


def test_only_margin_interest_that_stands_is_financing(alpaca, broker):
    since = datetime.now(UTC)
    alpaca.post_interest("-9", created_at=(since - timedelta(milliseconds=1)).isoformat())
    alpaca.post_interest("-12.34", created_at=since.isoformat())
    alpaca.post_interest("-8", status="canceled")
    for _ in range(120):
        alpaca.post_interest("3", "SWP")
    alpaca.post_interest("-5")
    assert [it.amount for it in broker.payments(since) if it.type == "financing"] == [Decimal("12.34"), 5]


INSTRUMENTS = "".join(f'[instruments.{it}]\nstep = "0.0001"\n' for it in ("SPY", "HTB", "PENNY", "BTC-USD"))
SETTINGS = 'kind = "margin"\nquotes_every = "0.1s"\nreconcile_every = "0.8s"\nlimits.max_leverage = 2'


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Alpaca() as venue:
        venue.multiplier, venue.positions, venue.assets["HTB"] = 2, {}, {"borrow_status": "hard_to_borrow"}
        venue.prices |= {"HTB": (Decimal(20), Decimal(20)), "PENNY": (Decimal("0.5"), Decimal("0.5"))}
        config = INSTRUMENTS + venue.account(settings=SETTINGS)
        with Gateway(tmp_path_factory.mktemp("margin"), config, env=NO_KEYS | KEYS) as gateway:
            eventually(lambda: len(gateway.get("/v1/quotes")) == 4)
            yield gateway, venue


def send(gateway, *actions, query=""):
    return gateway.submit(*actions, account="main", key=uuid4().hex, query=query)


def portfolio(gateway):
    return gateway.get("/v1/accounts/main/portfolio")


def fill(gateway, action):
    id = place(gateway, "main", action)
    eventually(lambda: status(gateway, id) == "filled")


def test_what_alpaca_would_refuse_is_refused_by_name_or_rounded_to_whole_shares(served):
    gateway, _ = served
    actions = short("HTB", quantity=1), short("BTC-USD", quantity=1), short("SPY", notional=1400)
    decision = send(gateway, *actions, query="?dry_run=true")
    assert outcomes(decision)[:2] == ["not_shortable", "not_shortable"]
    assert decision["verdicts"][2]["order"]["quantity"] == "2"


def test_a_short_is_covered_in_whole_shares_however_little_they_are_worth(served):
    gateway, venue = served
    fill(gateway, short("PENNY", quantity=5))
    fill(gateway, cover("PENNY", pct=90))
    assert venue.positions["PENNY"] == -1
    fill(gateway, cover("PENNY", pct=100))


def test_a_short_goes_at_its_floor_survives_a_kill_in_flight_and_is_stopped_on_the_ask(served):
    gateway, venue = served
    earlier = len(venue.orders)
    venue.fail_next_order("hang", accepting=True)
    shorted = place(gateway, "main", short("SPY", quantity=10, stop_loss=510))
    eventually(lambda: venue.positions.get("SPY"))
    gateway.kill()
    venue.post_interest("-12.34")
    gateway.start()
    eventually(lambda: status(gateway, shorted) == "filled")
    assert (portfolio(gateway)["positions"]["SPY"]["quantity"], venue.orders[-1].limit) == ("-10", 490)

    # While this rests, Alpaca would refuse the cover as a wash trade.
    resting = place(gateway, "main", short("SPY", quantity=5, limit_price=520))
    eventually(lambda: status(gateway, resting) == "open")
    venue.prices["SPY"] = Decimal(505), Decimal(510)
    eventually(lambda: not portfolio(gateway)["positions"])
    sent = [(it.side, it.limit, it.status) for it in venue.orders[earlier:]]
    assert sent == [("sell", 490, "filled"), ("sell", 520, "canceled"), ("buy", None, "filled")]
    assert json.loads(venue.posts[-1].body)["position_intent"] == "buy_to_close"

    fill(gateway, buy("SPY", quantity=300))
    eventually(lambda: portfolio(gateway)["financing"] == "12.34")
    assert Decimal(portfolio(gateway)["cash"]) == venue.cash < 0
    assert {it.status for it in venue.posts} == {200}
    since = len(venue.calls)
    eventually(lambda: sum(it.path == "/v2/positions" for it in venue.calls[since:]) > 2)
    assert gateway.get("/v1/accounts/main/broker")["drift"] is None
    assert outcomes(send(gateway, short("PENNY", quantity=1), query="?dry_run=true")) == ["admitted"]
    for command in ["audit", "verify"], ["replay"]:
        result = ordergate(*command, "--db", gateway.folder / gateway.db)
        assert result.exit_code == 0, result.output
