"""The console's part in a trade, in a real browser: instructions, repairs and exits."""

import os
import re

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import MARKUP, confirm, region
from tests.executors.standin import KEYS
from tests.harness import CONFIG, Gateway, buy
from tests.llm.scripted import ScriptedModel, proposes


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as running:
        yield running


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model):
    config = CONFIG + "\n[accounts.guarded]\ncash = 10000\n" + model.config()
    with Gateway(tmp_path_factory.mktemp("trading"), config, env=os.environ | KEYS) as running:
        yield running


def test_an_instruction_is_asked_about_read_back_and_confirmed(page, gateway):
    page.goto(f"{gateway.url}/#/say")
    before = gateway.get("/v1/decisions")
    latest = page.locator("main article").first
    page.get_by_label("Instruction").fill("<img src=x>")
    page.keyboard.press("Enter")
    expect(latest).to_contain_text("<img src=x>")
    assert page.locator("main img").count() == 0

    page.get_by_label("Instruction").fill("sell some GLD")
    page.keyboard.press("Enter")
    latest.get_by_role("button", name="Half").click()
    expect(latest.get_by_role("row", name="ticker")).to_contain_text("GLDstated")
    assert gateway.get("/v1/decisions") == before

    latest.get_by_role("button", name="Confirm").click()
    latest.get_by_role("link", name="Open the decision").click()
    expect(page.locator(".verdict.admitted")).to_contain_text("50 of 50")


def test_each_attempt_of_a_repair_loop_is_shown(page, gateway, model):
    model.script(proposes(buy("SPY", pct=0, reason=MARKUP)), proposes(buy("SPY", pct=5)))
    reply = gateway.call("POST", "/v1/accounts/paper/proposals", {"messages": [{"role": "user", "content": "Go"}]})
    page.goto(f"{gateway.url}/#/decisions/{reply.body['id']}")
    steps = region(page, "Repair loop").locator("article")
    expect(steps).to_have_text([re.compile("generate.*pct_out_of_range.*<img"), re.compile("repair.*admitted")])
    assert page.locator("main img").count() == 0


def test_an_exit_is_shown_armed_then_held_up_and_can_be_removed(page, gateway):
    gateway.submit(buy("QQQ", quantity=10, stop_loss="8%", take_profit=550), account="guarded")
    page.goto(f"{gateway.url}/#/portfolio?account=guarded")
    exits = region(page, "Protective exits")
    expect(exits.locator("tbody")).to_contain_text("QQQ10368.00550.00armed")
    gateway.call("PUT", "/v1/accounts/guarded/state", {"state": "halted", "reason": "test"})
    gateway.call("PUT", "/v1/quotes", {"QQQ": "360"})
    expect(exits).to_contain_text("held up by halted")
    exits.get_by_role("button", name="Remove").click()
    confirm(page, "Remove")
    expect(exits).to_have_count(0)
    assert gateway.get("/v1/accounts/guarded/portfolio")["exits"] == []
