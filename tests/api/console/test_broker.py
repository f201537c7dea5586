"""An account at a broker, in a real browser, against the stand-in for Alpaca."""

import os
import re
from contextlib import ExitStack
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import button, confirm, poll_now, region, shows
from tests.api.team import set_state
from tests.executors.alpaca import Alpaca
from tests.executors.standin import KEYS
from tests.harness import Gateway, buy, eventually

INSTRUMENTS = '[instruments]\nSPY.step = "0.0001"\nBTC-USD.step = "0.0001"\n'


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("broker"), INSTRUMENTS, env=os.environ | KEYS) as running:
        yield running


@pytest.fixture
def connect(gateway):
    """Makes a fresh stand-in's account the only one: comparing often soon uses up Alpaca's requests for the minute."""

    def open_account(name, settings=""):
        standin = stack.enter_context(Alpaca())
        gateway.config.write_text(INSTRUMENTS + standin.account(name, settings=settings))
        assert gateway.call("POST", "/v1/policy/reload?force=true").status == 200
        eventually(lambda: gateway.get(f"/v1/accounts/{name}/broker")["opened"])
        eventually(lambda: {"SPY", "BTC-USD"} <= gateway.get("/v1/quotes").keys())
        return standin

    with ExitStack() as stack:
        yield open_account


def test_an_unknown_order_is_resolved_and_a_drift_is_adopted(page, gateway, connect):
    alpaca = connect("main", 'reconcile_every = "2s"')
    alpaca.fail_next_order("drop")
    gateway.submit(buy("BTC-USD", quantity="0.1"), account="main", key="k")
    alpaca.cash += 250
    eventually(lambda: gateway.get("/v1/accounts/main/broker")["drift"])
    page.goto(f"{gateway.url}/#/portfolio?account=main")
    broker = region(page, "Broker")
    expect(broker.get_by_role("row", name="cash")).to_contain_text("100,000100,250")

    broker.get_by_role("button", name="Resolve").click()
    expect(page.get_by_role("dialog")).to_contain_text("buy 0.1 BTC-USD")
    page.get_by_label("Filled quantity").fill("0")
    page.get_by_label("Reason").fill("not in the broker's blotter")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("The order is cancelled.")

    broker.get_by_role("button", name="Adopt").click()
    alpaca.cash -= 50
    eventually(lambda: gateway.get("/v1/accounts/main/broker")["drift"]["holdings"]["cash"] == "100200")
    page.keyboard.type("a dividend\n")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("100,250.*reported other figures"))
    assert gateway.get("/v1/accounts/main/portfolio")["cash"] == "100000"
    expect(page.locator("main")).to_contain_text("100,200")
    confirm(page, "Back")

    broker.get_by_role("button", name="Adopt").click()
    page.keyboard.type("a dividend\n")
    expect(broker).to_contain_text("No difference from the broker")
    assert gateway.get("/v1/accounts/main/portfolio")["available_cash"] == "100200"
    assert gateway.get("/v1/accounts/main/state")["state"] == "active"


def test_resolving_an_order_that_filled_needs_its_price_and_books_the_fill(page, gateway, connect):
    connect("lost").fail_next_order("drop")
    gateway.submit(buy("SPY", quantity=4), account="lost", key="k")
    page.goto(f"{gateway.url}/#/portfolio?account=lost")
    shows(page, region(page, "Broker"), "buy 4 SPY")
    button(page, "Resolve").click()
    page.get_by_label("Filled quantity").fill("4")
    page.get_by_label("Reason").fill("it is in the blotter")
    confirm(page, "Resolve")
    expect(page.get_by_role("alert").filter(has_text="fill_price")).to_be_visible()
    page.get_by_label("Fill price").fill("500.25")
    confirm(page, "Resolve")
    expect(page.locator("#toast")).to_have_text("The order is filled.")
    expect(region(page, "Recent fills")).to_contain_text(re.compile("buy 4 SPY.*500.25"))
    assert gateway.get("/v1/accounts/lost/portfolio")["cash"] == "97999"


def test_a_cancel_is_shown_as_asked_for_until_the_broker_confirms_it(page, gateway, connect):
    alpaca = connect("resting")
    alpaca.cancel_status = "pending_cancel"
    gateway.submit(buy("SPY", quantity=3, limit_price=450), account="resting", key="k")
    page.goto(f"{gateway.url}/#/portfolio?account=resting")
    orders = region(page, "Open orders")
    shows(page, orders.locator(".badge"), "open")
    button(orders, "Cancel").click()
    confirm(page, "Cancel the order")
    expect(page.locator("#toast")).to_have_text("The order to buy 3 SPY is being cancelled.")
    expect(orders).to_contain_text("The broker has yet to confirm its cancel")
    assert button(orders, "Cancel").count() == 0
    (placed,) = alpaca.orders
    eventually(lambda: placed.status == "pending_cancel")
    expect(page.locator("main")).to_contain_text("98,650.00 available")
    placed.status = "canceled"
    shows(page, orders, "No open orders")
    expect(page.locator("main")).to_contain_text("100,000.00 available")


def test_the_marks_follow_what_the_broker_holds_through_a_halt_and_a_fill(page, gateway, connect):
    alpaca = connect("stops", 'exits_at = "broker"')
    gateway.submit(buy("SPY", quantity=10, stop_loss=480, take_profit=550), account="stops", key="whole")
    gateway.submit(buy("SPY", quantity="2.5", stop_loss=470, take_profit=560), account="stops", key="part")
    page.goto(f"{gateway.url}/#/portfolio?account=stops")
    exits = region(page, "Protective exits")
    held = "480.00at the broker550.00at the brokerarmed.*470.00partly at the broker560.00partly at the brokerarmed"
    shows(page, exits, held)
    expect(region(page, "Open orders").get_by_text("Follows its exit")).to_have_count(2)

    set_state(gateway, "accounts/stops", "halted")
    poll_now(page)
    expect(exits).to_contain_text("480.00550.00haltedWill not fire while account stops is halted")
    eventually(lambda: not any(it.is_open for it in alpaca.orders))
    set_state(gateway, "accounts/stops", "active")
    shows(page, exits, held)

    alpaca.trade("SPY", Decimal(479))
    shows(page, region(page, "Recent fills"), "sell 10 SPYexit at the broker stop 480.00, take profit 550.00.*479.00")
    expect(exits.locator("tbody tr")).to_have_count(1)
