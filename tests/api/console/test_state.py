"""The console shows the state that is in force, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import button, confirm, poll_now, region
from tests.api.team import ACCOUNTS, set_state
from tests.harness import Gateway, buy, outcomes, sell

QUARANTINE = '\n[accounts.other.limits]\nquarantine = { rejections = 1, window = "1m" }\n'


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("state"), ACCOUNTS + QUARANTINE) as gateway:
        gateway.submit(buy("SPY", quantity=2, stop_loss=300), query="?bot=alpha")
        yield gateway


@pytest.fixture
def gateway(running):
    """With no control in force."""
    for target in (it["target"] for it in running.get("/v1/state")["controls"]):
        set_state(running, target["name"] and f"{target['scope']}s/{target['name']}", "active")
    return running


def row(page, scope):
    return region(page, "Trading state").get_by_role("row").filter(has=page.get_by_text(scope, exact=True))


def halt_typed(page, scope, name):
    page.get_by_label("Another").select_option(scope)
    page.get_by_label("Name").fill(name)
    button(page, "Halt").click()
    page.keyboard.type("a drill\n")


def test_under_a_halt_of_all_trading_every_scope_reads_halted(page, gateway):
    set_state(gateway, "", "halted", "the feed")
    page.goto(f"{gateway.url}/#/control")
    button(page, "Reduce account paper").click()
    expect(page.get_by_role("dialog")).to_contain_text("All trading is halted, so it stays halted")
    page.keyboard.type("winding down\n")
    expect(page.locator("#toast")).to_contain_text("set to reducing, but all trading is halted")
    expect(row(page, "account paper")).to_contain_text("All trading is halted.Its own state is reducing: winding down")
    assert set(region(page, "Trading state").locator(".badge").all_text_contents()) == {"halted"}
    expect(page.locator("#banners .badge")).to_have_text(["halted", "halted"])
    assert outcomes(gateway.submit(sell("GLD", pct=1))) == ["halted"]

    page.mouse.move(0, 0)
    set_state(gateway, "", "active")
    poll_now(page)
    expect(row(page, "account paper").locator(".badge")).to_have_text("reducing")
    expect(row(page, "bot alpha")).to_contain_text("activeExcept for account paper (reducing).")
    set_state(gateway, "accounts/other", "halted")
    poll_now(page)
    expect(row(page, "bot alpha")).to_contain_text(
        "reducingEvery account is reducing.Except for account other (halted)."
    )


def test_the_widest_and_strictest_controls_head_the_banners(page, gateway):
    for target in ("tickers/GLD", "tickers/TLT", "tickers/QQQ"):
        set_state(gateway, target, "reducing")
    for target in ("tickers/SPY", "accounts/other"):
        set_state(gateway, target, "halted")
    page.goto(f"{gateway.url}/#/overview")
    banners = page.locator("#banners .banner")
    expect(banners).to_contain_text(["account other", "ticker SPY", "ticker GLD", "And 2 more reducing."])
    set_state(gateway, "", "halted")
    poll_now(page)
    expect(banners).to_contain_text(["haltedall trading", "account other", "ticker SPY", "And 3 more halted."])


@pytest.mark.parametrize("target", ["", "accounts/paper", "bots/alpha", "tickers/SPY"])
def test_an_exit_is_armed_unless_a_halt_covers_it(page, gateway, target):
    for other in ("accounts/other", "bots/beta", "tickers/GLD"):
        set_state(gateway, other, "halted")
    set_state(gateway, target, "reducing")
    page.goto(f"{gateway.url}/#/portfolio")
    exit = region(page, "Protective exits").get_by_role("row", name="SPY")
    expect(exit.locator(".badge")).to_have_text("armed")
    set_state(gateway, target, "halted")
    poll_now(page)
    expect(exit).to_contain_text(f"haltedWill not fire while {target.replace('s/', ' ') or 'all trading'} is halted")
    expect(exit).not_to_contain_text("armed")


def test_a_quarantined_bots_stop_stays_armed_and_is_listed_once_it_fires(page, gateway):
    gateway.submit(buy("QQQ", quantity=10, stop_loss=380), account="other", query="?bot=noisy")
    gateway.submit(sell("QQQ", quantity=3), sell("GLD", pct=0), account="other", query="?bot=noisy")
    page.goto(f"{gateway.url}/#/portfolio?account=other")
    expect(page.locator("#banners")).to_contain_text("haltedbot noisy")
    expect(region(page, "Protective exits").locator(".badge")).to_have_text("armed")
    gateway.call("PUT", "/v1/quotes", {"QQQ": "375"})
    poll_now(page)
    fills = region(page, "Recent fills").locator("tbody tr")
    expect(fills).to_contain_text(["sell 7 QQQexit stop 380.00noisy375.00", "sell 3 QQQnoisy", "buy 10 QQQnoisy"])
    fills.first.get_by_role("link").click()
    expect(page.locator("main")).to_contain_text(re.compile("the stop_loss of order .* was reached, at 380"))


def test_only_the_halt_dialog_says_that_stops_will_not_fire(page, gateway):
    page.goto(f"{gateway.url}/#/control")
    for verb, count in {"Halt": 1, "Reduce": 0}.items():
        button(page, f"{verb} account paper").click()
        dialog = page.get_by_role("dialog")
        expect(dialog).to_be_visible()
        assert dialog.get_by_text("will not fire, and stop orders at a broker are cancelled").count() == count
        confirm(page, "Back")


@pytest.mark.parametrize(
    ("scope", "name", "advice"),
    [("bot", "Alpha", "write alpha"), ("bot", "..", 'called ".."'), ("ticker", " .. ", 'called ".."')],
)
def test_a_name_that_would_halt_something_else_halts_nothing(page, gateway, scope, name, advice):
    page.goto(f"{gateway.url}/#/control")
    halt_typed(page, scope, name)
    expect(page.get_by_role("dialog")).to_contain_text(advice)
    assert gateway.get("/v1/state")["controls"] == []


def test_a_halt_of_a_bot_that_has_never_traded_is_marked(page, gateway):
    page.goto(f"{gateway.url}/#/control")
    halt_typed(page, "bot", "alhpa")
    expect(page.locator("#toast")).to_contain_text("did you mean alpha?")
    expect(row(page, "bot alhpa")).to_contain_text("no such bot yet")
    expect(row(page, "bot alpha")).to_contain_text("bot alphaactive")


def test_bots_are_listed_whatever_the_time_range(page, gateway):
    page.goto(f"{gateway.url}/#/control?since=2020-01-01T00:00:00Z&until=2020-01-02T00:00:00Z")
    expect(button(page, "Halt bot alpha")).to_be_visible()


def test_every_page_says_that_an_account_is_mistyped_and_none_shows_another(page, gateway):
    page.goto(f"{gateway.url}/#/overview?account=papr")
    tabs = page.get_by_role("navigation", name="Pages").get_by_role("link")
    expect(tabs.first).to_be_visible()
    for tab in tabs.all():
        tab.click()
        expect(tab).to_have_attribute("aria-current", "page")
        expect(page.locator("#banners")).to_contain_text("There is no account papr.")
        assert page.get_by_label("Instruction").count() == region(page, "Positions").count() == 0
    page.goto(f"{gateway.url}/#/portfolio?account=papr")
    expect(page.locator("main")).to_contain_text("There is no account papr")
    page.locator("#banners").get_by_role("link", name="paper").click()
    expect(region(page, "Positions")).to_contain_text("GLD")
    expect(page.locator("#banners")).to_be_empty()
