"""Targets, exits that move, cancels and replacements, in a real browser."""

import os
import re

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import button, confirm, poll_now, region
from tests.assistant.conversation import with_accounts
from tests.executors.alpaca import Alpaca
from tests.executors.standin import KEYS
from tests.harness import CONFIG, Gateway, buy, eventually, sell

TIGHT = "\n[limits]\ntighten_only = true\ntickers.TLT.tighten_only = false\n"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("kinds"), with_accounts(4) + TIGHT) as running:
        yield running


def act(action, ticker, **fields):
    return {"ticker": ticker, "action": action, **fields}


def test_targets_show_what_they_came_to_and_can_be_filtered(page, gateway):
    gateway.submit(buy("QQQ", quantity=1), account="a0")
    targets = act("rebalance", "SPY", target_pct=10), sell("TLT", target_pct=0), act("rebalance", "IWM", target_pct=0)
    gateway.submit(*targets, account="a0")
    page.goto(f"{gateway.url}/#/decisions?account=a0")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label("kind").select_option("targets")
    expect(page.locator(".brief")).to_have_text(
        [
            "rebalance SPY to 10% of equitybuy 30 SPY",
            "sell TLT to 0% of equitysell 200 TLT",
            "rebalance IWM to 0% of equitytarget met, no order",
        ]
    )
    page.locator("tbody a").click()
    expect(page.locator(".verdict")).to_contain_text(["buy 30 SPY filled", "sell 200 TLT filled", "no order is needed"])


def test_a_set_exits_shows_its_result_and_a_looser_one_its_limit(page, gateway):
    done = gateway.submit(act("set_exits", "GLD", stop_loss="5%", trailing_stop="8%"), account="a1")
    gateway.submit(act("set_exits", "GLD", stop_loss=160), account="a1")
    page.goto(f"{gateway.url}/#/decisions?account=a1&kind=exits")
    expect(page.locator(".brief")).to_contain_text(["set_exits GLD, stop 160tighten_only", "stop 5%, trailing stop 8%"])
    page.goto(f"{gateway.url}/#/decisions/{done['id']}")
    expect(page.locator(".verdict tbody td")).to_have_text(["100", "171.00", "184.008% below 200.00", "–"])
    page.goto(f"{gateway.url}/#/portfolio?account=a1")
    expect(region(page, "Limits").locator("tbody tr")).to_have_text(["tighten_only–on", "tighten_only TLT–off"])


def test_an_operator_adds_an_exit_and_moves_only_what_was_shown(page, gateway):
    gateway.submit(buy("TLT", quantity="0.5", stop_loss=80), account="a2")
    page.goto(f"{gateway.url}/#/portfolio?account=a2")
    dialog, position = page.get_by_role("dialog"), region(page, "Positions").get_by_role("row", name="TLT")
    button(position, "Add exit").click()
    expect(dialog).to_contain_text("Add an exit on 200 TLT")
    page.get_by_label("New trailing stop").fill("5")
    confirm(page, "Add")
    expect(dialog).to_contain_text("a percentage or an amount")
    page.get_by_label("New trailing stop").fill("5%")
    confirm(page, "Add")
    expect(page.locator("#toast")).to_have_text("The exit on 200 TLT has trailing stop 95.00.")
    expect(position.get_by_role("button")).to_have_count(0)

    added = region(page, "Protective exits").get_by_role("row", name="TLT 200")
    expect(added.get_by_role("link")).to_have_count(0)
    button(added, "Move").click()
    gateway.call("PUT", "/v1/quotes", {"TLT": "104"})
    page.get_by_label("New stop").fill("90")
    confirm(page, "Move")
    expect(added).to_contain_text("90.0098.805% below 104.00")

    for verb, stop in (("Move", 91), ("Remove", 92)):
        button(added, verb).click()
        id = gateway.get("/v1/accounts/a2/portfolio")["exits"][1]["id"]
        gateway.call("PATCH", f"/v1/accounts/a2/exits/{id}", {"stop_loss": stop})
        if verb == "Move":
            page.get_by_label("New stop").fill("85")
        confirm(page, verb)
        expect(dialog).to_contain_text(f"The exit has stop_loss {stop} and trailing_stop 5%. That is not what you saw")
        expect(added).to_contain_text(f"{stop}.00")
        confirm(page, "Back")


def test_a_question_about_a_cancel_promises_no_order(page, gateway):
    asked = gateway.submit(act("cancel", "SAN"), account="a3")
    page.goto(f"{gateway.url}/#/decisions/{asked['id']}")
    button(page, "SAN.PA").click()
    expect(page.get_by_role("dialog")).to_contain_text("working orders on that listing are cancelled")


def test_a_replacement_waits_for_the_broker_to_confirm_the_cancel(page, tmp_path):
    with Alpaca() as alpaca, Gateway(tmp_path, CONFIG + alpaca.account(), env=os.environ | KEYS) as gateway:
        eventually(lambda: gateway.get("/v1/accounts/main/broker")["opened"] and "BTC-USD" in gateway.get("/v1/quotes"))
        gateway.submit(buy("BTC-USD", quantity="0.1", limit_price=40000), account="main", key="old")
        eventually(lambda: gateway.get("/v1/accounts/main/orders?status=open")["orders"])
        alpaca.cancel_status = "pending_cancel"
        new = buy("BTC-USD", quantity="0.1", limit_price=41000)
        decision = gateway.submit(act("cancel", "BTC-USD"), new, account="main", key="new")

        page.goto(f"{gateway.url}/#/portfolio?account=main")
        rows = region(page, "Open orders").locator("tbody tr")
        expect(rows).to_contain_text(["Waits for 1 replaced order to end", "The broker has yet to confirm its cancel"])
        page.goto(f"{gateway.url}/#/decisions/{decision['id']}")
        cards = page.locator(".verdict")
        expect(cards).to_contain_text([re.compile("Cancel of.*40,000.*yet to confirm"), re.compile("Waits.*Replaces")])
        alpaca.orders[0].status = "canceled"
        poll_now(page)
        expect(cards).to_contain_text([re.compile("40,000.*cancelled"), "buy 0.1 BTC-USD open"])


def test_a_what_if_shows_a_rebalance_that_turns_round(page, tmp_path):
    with Gateway(tmp_path) as gateway:
        gateway.submit(buy("GLD", quantity=100))
        gateway.submit(act("rebalance", "GLD", target_pct=20))
        page.goto(f"{gateway.url}/#/replay")
        page.get_by_label("Replay under").select_option("config")
        page.locator("textarea").fill(CONFIG + "\n[limits]\nmax_order_notional = 15000\n")
        button(page, "Run replay").click()
        expect(page.get_by_role("row", name="rebalance")).to_contain_text(re.compile("sell 50.*buy 50"))


def test_an_order_is_picked_kept_and_then_cancelled_in_words(page, gateway):
    gateway.submit(buy("SPY", quantity=1, limit_price=480), buy("QQQ", quantity=2, limit_price=380), account="a3")
    page.goto(f"{gateway.url}/#/say?account=a3")
    latest = page.locator("main article").first
    for answer, outcome in (("Discard", "No order was cancelled"), ("Confirm", "buy 2 QQQ limit 380: cancelled")):
        page.get_by_label("Instruction").fill("cancel my order")
        page.keyboard.press("Enter")
        latest.get_by_role("button", name="buy 2 QQQ").click()
        button(latest, answer).press("Enter")
        expect(latest).to_contain_text(outcome)
    assert [it["ticker"] for it in gateway.get("/v1/accounts/a3/orders?working=true")["orders"]] == ["SPY"]
