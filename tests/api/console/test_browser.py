"""The console, in a real browser, against a real gateway."""

import json
import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import MARKUP, button, confirm, poll_now, region
from tests.api.team import ACCOUNTS, TOKENS, acting_as, entries
from tests.harness import CONFIG, DECISIONS, Gateway, batch, buy, eventually, outcomes, sell

RESTING = buy("SPY", quantity=1, limit_price=400)
PAGES = ("overview", "decisions", "checks", "portfolio", "control", "say", "replay")


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """Its worst bot is `rebalancer`, whatever a test adds under another name."""
    config = CONFIG + '\n[limits]\nmax_position_pct = "50"\n'
    with Gateway(tmp_path_factory.mktemp("console"), config) as running:
        running.submit(buy("SPY", notional=5000), query="?bot=steady&model=large")
        for _ in range(8):
            running.submit(buy("QQQ", notional=100), sell("GLD", pct=0), query="?bot=rebalancer&model=small&prompt=v8")
        running.call("POST", "/v1/check?bot=notebook", batch(sell("TLT", pct=105)))
        eventually(lambda: running.get("/v1/checks")["checks"])
        yield running


def sign_in(page, secret):
    page.get_by_label("Token").fill(secret)
    page.keyboard.press("Enter")


def test_the_overview_names_the_worst_bot_and_leads_to_its_text(page, gateway):
    page.goto(gateway.url)
    finding = region(page, "Most rejected")
    expect(finding).to_contain_text(re.compile("rebalancer8 of 16 failed.*pct_out_of_range.*Since.*small.*v8"))
    finding.get_by_role("link").click()
    expect(page.locator(".stream tbody tr")).to_have_count(8)
    expect(page.get_by_label("bot", exact=True)).to_have_value("rebalancer")
    page.get_by_text("pct 0 outside (0, 100] on sell").first.click()
    expect(page.locator("mark.rejected")).to_have_text(json.dumps(sell("GLD", pct=0)))
    expect(page.locator("mark.admitted")).to_have_text(json.dumps(buy("QQQ", notional=100)))
    expect(page.locator(".verdict.admitted")).to_contain_text("0.25 of 0.25")
    page.get_by_role("link", name="Back to decisions").click()
    expect(page.locator(".stream tbody tr")).to_have_count(8)


def test_a_bot_that_only_checks_leads_to_its_text_too(page, gateway):
    page.goto(gateway.url)
    region(page, "Bots").get_by_role("link", name="notebook").click()
    region(page, "Rejected checks that match").get_by_role("link").last.click()
    expect(page.locator("mark.rejected")).to_have_text(json.dumps(sell("TLT", pct=105)))


def test_the_keyboard_goes_from_a_bar_to_its_decisions(page, gateway):
    page.goto(f"{gateway.url}/#/overview?range=24h&bot=steady")
    page.locator(".slot[tabindex='0']").focus()
    page.keyboard.press("ArrowLeft")
    # A new bar may have begun since the decision was made.
    if "1 admitted" not in page.locator("#tooltip").inner_text():
        page.keyboard.press("ArrowRight")
    expect(page.locator("#tooltip")).to_contain_text("1 admitted")
    page.keyboard.press("Enter")
    expect(page.locator(".stream tbody tr")).to_have_count(1)
    assert re.search("#/decisions.*until=", page.url)
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.locator(".stream :focus").count():
            break
    page.keyboard.press("Enter")
    expect(page.locator("mark")).to_have_text(json.dumps(buy("SPY", notional=5000)))


def test_markup_and_unseen_characters_stay_text(page, gateway):
    action = json.dumps(sell("GLD", pct=0, reason=MARKUP))
    text = f'{{"reasoning": "📉📉 \u202e\u200b", "actions": [{action}]}}'
    labels = urlencode({"bot": "inky", "model": MARKUP, "prompt": MARKUP})
    id = gateway.call("POST", f"{DECISIONS}?{labels}", text).body["id"]
    eventually(lambda: gateway.get("/v1/stats?bot=inky")["reasons"])
    for place, part in {"overview?bot=inky": ".finding", "decisions": ".stream", f"decisions/{id}": ".raw"}.items():
        page.goto(f"{gateway.url}/#/{place}")
        expect(page.locator(part)).to_contain_text(MARKUP)
        assert page.locator("main img, main script").count() == 0
    # Each emoji is two UTF-16 units, which would shift the mark if spans were taken for string indexes.
    assert page.locator("mark").text_content() == action
    expect(page.locator(".raw .unseen")).to_have_text("⟨U+202E⟩⟨U+200B⟩")
    assert "\u202e" not in page.locator("body").text_content()


def test_a_question_is_answered_with_a_button(page, gateway):
    gateway.submit(buy("SAN", notional=800))
    page.goto(f"{gateway.url}/#/control")
    button(page, "SAN.PA").click()
    confirm(page, "Choose SAN.PA")
    expect(page.locator("#toast")).to_contain_text("buy SAN.PA for 800: admitted")
    expect(region(page, "Open questions")).to_contain_text("Nothing is waiting")
    assert gateway.get("/v1/accounts/paper/portfolio")["positions"]["SAN.PA"]["quantity"] == "10"


def test_halting_and_resuming_take_a_reason(page, gateway):
    page.goto(f"{gateway.url}/#/control")
    button(page, "Halt account paper").click()
    page.keyboard.press("Enter")
    assert gateway.get("/v1/state")["controls"] == []
    page.keyboard.type("bad <b>prompt</b>\n")
    expect(page.locator("#banners")).to_contain_text("account paperbad <b>prompt</b>")
    assert outcomes(gateway.submit(buy("SPY", notional=10))) == ["halted"]
    button(page, "Resume account paper").click()
    page.keyboard.type("mended\n")
    expect(page.locator("#banners")).to_be_empty()
    expect(region(page, "History").locator("tbody tr")).to_contain_text(["mended", "bad <b>prompt</b>"])
    assert outcomes(gateway.submit(buy("SPY", notional=10))) == ["admitted"]


def test_a_halt_that_fails_says_why_and_keeps_the_reason(page, gateway):
    page.goto(f"{gateway.url}/#/control")
    page.get_by_label("Name").fill("SAN")
    button(page, "Halt").click()
    page.keyboard.type("earnings\n")
    expect(page.get_by_role("dialog")).to_contain_text("write SAN.MC or SAN.PA")
    expect(page.get_by_label("Reason")).to_have_value("earnings")


def test_the_portfolio_shows_limits_and_cancels_an_order(page, gateway):
    gateway.submit(RESTING)
    page.goto(f"{gateway.url}/#/portfolio")
    expect(region(page, "Positions").get_by_role("row", name="GLD")).to_contain_text("20,000.00")
    expect(region(page, "Limits").get_by_role("row", name="GLD")).to_contain_text("50%")
    button(page, "Cancel").click()
    confirm(page, "Cancel the order")
    expect(region(page, "Open orders")).to_contain_text("No open orders")
    assert gateway.get("/v1/accounts/paper/orders")["orders"][0]["status"] == "cancelled"


def test_amounts_never_pass_through_a_float(page, gateway):
    page.goto(gateway.url)
    shown = page.evaluate(
        """import("/console/format.js").then(({money, exact, price}) =>
           [money("9007199254740993.015"), exact("1234.000000000000000001"), price("0.00001234"), money("1e999999")])"""
    )
    assert shown == ["9,007,199,254,740,993.02", "1,234.000000000000000001", "0.00001234", "1e999999"]


def test_an_update_keeps_focus_typed_text_and_selection(page, gateway):
    page.goto(f"{gateway.url}/#/control")
    page.get_by_label("Name").press_sequentially("GL")
    gateway.submit(buy("SAN", notional=160))
    poll_now(page)
    expect(button(page, "reject")).to_be_visible()
    page.keyboard.type("D")
    expect(page.get_by_label("Name")).to_have_value("GLD")
    page.locator(".question strong").select_text()
    (asked,) = gateway.get("/v1/accounts/paper/questions")["questions"]
    gateway.call("POST", f"/v1/questions/{asked['question']['id']}/answer", {"option": "reject"})
    poll_now(page)
    expect(page.locator(".connection")).to_contain_text("Paused")
    assert page.evaluate("getSelection().toString()") == asked["question"]["text"]


def test_replay_shows_what_another_policy_changes(page, gateway):
    page.goto(f"{gateway.url}/#/replay")
    policy = json.loads(page.get_by_label("JSON").input_value())
    policy["limits"]["max_order_notional"] = "4000"
    page.get_by_label("JSON").fill(json.dumps(policy))
    button(page, "Run replay").click()
    changes = region(page, "Verdicts that change")
    expect(changes.locator("tbody tr")).to_have_text([re.compile("buy SPY.*admitted.*rejected.*max_order_notional")])
    page.get_by_label("Replay under").select_option("own")
    button(page, "Run replay").click()
    expect(changes).to_contain_text("No verdict changes")
    page.get_by_label("Replay under").select_option("config")
    page.get_by_label("TOML").fill("[limits]\nmax_order = 1")
    button(page, "Run replay").click()
    expect(page.locator("main").get_by_role("alert")).to_contain_text("max_order")


def test_no_page_overflows_a_phone(page, gateway):
    page.set_viewport_size({"width": 375, "height": 700})
    for name in PAGES:
        page.goto(f"{gateway.url}/#/{name}")
        expect(page.locator("#header [aria-current]")).to_have_attribute("href", f"#/{name}")
        assert page.evaluate("document.documentElement.scrollWidth") == 375, name


def test_tokens_decide_what_is_shown(page, tmp_path):
    with Gateway(tmp_path, ACCOUNTS + entries()) as gateway:
        acting_as(gateway, "bot").submit(RESTING, buy("SAN", notional=800))
        page.goto(f"{gateway.url}/#/control")
        sign_in(page, "mistyped")
        expect(page.locator("main")).to_contain_text("does not know that token")
        sign_in(page, TOKENS["insider"])
        for name, words in [("control", "Which listing"), ("portfolio", "buy 1 SPY"), ("replay", "for operators")]:
            page.goto(f"{gateway.url}/#/{name}")
            expect(page.locator("main")).to_contain_text(words)
            assert page.locator("main button").count() == 0
        assert page.evaluate("[localStorage.length, document.cookie]") == [0, ""]
        page.goto(f"{gateway.url}/#/control")
        button(page, "Sign out").click()
        sign_in(page, TOKENS["bot"])
        expect(button(page, "Halt account paper")).to_be_visible()
        assert button(page, "Halt all trading").count() == 0


def test_an_empty_gateway_explains_itself_and_a_lost_one_is_noticed(page, tmp_path):
    empty = {
        "nowhere": "no such page",
        "decisions/0": "no such decision",
        "decisions": "No decisions yetPost a model's response to /v1/accounts/paper/decisions",
        "checks": "No rejected checks match",
        "portfolio": "No limits are set",
        "control": "No changes yet",
        "overview": "curl {url}/v1/check",
    }
    with Gateway(tmp_path) as gateway:
        for name, words in empty.items():
            page.goto(f"{gateway.url}/#/{name}")
            expect(page.locator("main")).to_contain_text(words.format(url=gateway.url))
    poll_now(page)
    expect(page.locator("#banners")).to_contain_text("Lost the gateway")
    expect(page.locator("main")).to_contain_text("No responses in this range")
