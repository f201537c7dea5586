"""A click does what the person saw, whatever has changed since. In a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import button, confirm, poll_now, region
from tests.api.team import set_state
from tests.harness import CONFIG, Gateway, buy

STATE = "accounts/paper"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("clicks"), CONFIG + "\n[limits]\nreview_above_notional = 5000\n") as gateway:
        yield gateway


@pytest.fixture
def gateway(running):
    """With no halt, no open question and no working order."""
    for asked in questions(running):
        reject(running, asked["question"])
    for state in ("halted", "active"):
        set_state(running, STATE, state)
    return running


def questions(gateway):
    return gateway.get("/v1/accounts/paper/questions")["questions"]


def reject(gateway, question):
    assert gateway.call("POST", f"/v1/questions/{question['id']}/answer", {"option": "reject"}).status == 200


def ask_for(gateway, *quantities):
    return [gateway.submit(buy("SPY", quantity=it))["verdicts"][0]["question"] for it in quantities]


def rest(gateway, *quantities):
    orders = (gateway.submit(buy("QQQ", quantity=it, limit_price=100)) for it in quantities)
    return [it["verdicts"][0]["order"]["id"] for it in orders]


def working(gateway):
    return [it["quantity"] for it in gateway.get("/v1/accounts/paper/orders?working=true")["orders"]]


def rest_pointer_on(page, target):
    target.hover()
    # To the page, a minute passes with no movement.
    page.evaluate("() => { const now = performance.now.bind(performance); performance.now = () => now() + 60_000 }")


def click_after_an_update(page, gateway):
    """The update also brings a banner, which shows at once and must push nothing down."""
    set_state(gateway, "tickers/TLT", "halted", "earnings")
    poll_now(page)
    expect(page.locator("#banners")).to_contain_text("earnings")
    set_state(gateway, "tickers/TLT", "active")
    page.mouse.down()
    page.mouse.up()
    return page.get_by_role("dialog")


def test_a_resting_pointer_approves_the_order_that_it_was_on(page, gateway):
    first, _, _ = ask_for(gateway, 20, 30, 80)
    page.goto(f"{gateway.url}/#/control")
    rest_pointer_on(page, button(page, "approve").nth(1))
    reject(gateway, first)
    expect(click_after_an_update(page, gateway)).to_contain_text("buy 30 SPY")
    assert len(questions(gateway)) == 2
    confirm(page, "Approve")
    expect(page.locator("#toast")).to_contain_text("buy SPY × 30: admitted")
    assert [it["action"]["quantity"] for it in questions(gateway)] == ["80"]


def test_a_question_that_closed_under_the_pointer_passes_its_click_to_no_other(page, gateway):
    first, _ = ask_for(gateway, 30, 80)
    page.goto(f"{gateway.url}/#/control")
    rest_pointer_on(page, button(page, "reject").first)
    reject(gateway, first)
    dialog = click_after_an_update(page, gateway)
    confirm(page, "Reject")
    expect(dialog).to_contain_text(re.compile("buy 30 SPY.*answered already"))
    assert len(questions(gateway)) == 1


def test_a_resting_pointer_cancels_the_order_that_it_was_on(page, gateway):
    rest(gateway, 1, 2)
    page.goto(f"{gateway.url}/#/portfolio")
    rest_pointer_on(page, button(page.get_by_role("row", name="buy 2 QQQ"), "Cancel"))
    rest(gateway, 3)
    expect(click_after_an_update(page, gateway)).to_contain_text("Cancel the order to buy 2 QQQ")
    confirm(page, "Cancel the order")
    expect(region(page, "Open orders").locator("tbody tr")).to_contain_text(["buy 3 QQQ", "buy 1 QQQ"])
    assert working(gateway) == ["3", "1"]


def test_a_resting_pointer_removes_the_exit_that_it_was_on(page, gateway):
    exits = [gateway.submit(buy("QQQ", quantity=it, stop_loss=300))["verdicts"][0]["order"]["id"] for it in (1, 2, 3)]
    page.goto(f"{gateway.url}/#/portfolio")
    rest_pointer_on(page, button(page, "Remove").nth(1))
    gateway.call("DELETE", f"/v1/accounts/paper/exits/{exits[0]}")
    expect(click_after_an_update(page, gateway)).to_contain_text("Remove the exit on 2 QQQ")
    with page.expect_request(re.compile(r"\?seen_quantity=2&")):
        confirm(page, "Remove")
    expect(page.locator("#toast")).to_contain_text("removed")
    assert [it["id"] for it in gateway.get("/v1/accounts/paper/portfolio")["exits"]] == exits[2:]


def test_a_held_page_gives_its_age_and_catches_up_once_the_pointer_leaves(page, gateway):
    page.goto(f"{gateway.url}/#/control")
    rest_pointer_on(page, button(page, "Halt account paper"))
    page.evaluate("() => { const now = Date.now; Date.now = () => now() + 60_000 }")
    set_state(gateway, STATE, "halted", "a colleague's")
    # Had the row been redrawn, Reduce would stand here, and would loosen that halt.
    expect(click_after_an_update(page, gateway)).to_contain_text("Halt account paper")
    expect(page.locator("#paused")).to_contain_text("This page is as of")
    confirm(page, "Back")
    page.mouse.move(0, 0)
    poll_now(page)
    expect(button(page, "Resume account paper")).to_be_visible()
    expect(page.locator("#paused")).to_be_empty()


def test_the_focus_stays_with_its_order_and_passes_to_no_other(page, gateway):
    _, focused = rest(gateway, 1, 2)
    page.goto(f"{gateway.url}/#/portfolio")
    rows = region(page, "Open orders").locator("tbody tr")
    button(rows.first, "Cancel").focus()
    rest(gateway, 3)
    poll_now(page)
    expect(rows).to_have_count(3)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("buy 2 QQQ")
    page.keyboard.press("Enter")  # A key that repeats goes back.
    expect(page.get_by_role("dialog")).to_have_count(0)
    gateway.call("DELETE", f"/v1/orders/{focused}")
    poll_now(page)
    expect(rows).to_have_count(2)
    assert page.locator("button:focus").count() == 0
    assert working(gateway) == ["3", "1"]


def test_the_second_half_of_a_double_click_confirms_nothing(page, gateway):
    rest(gateway, 1)
    page.goto(f"{gateway.url}/#/portfolio")
    button(page, "Cancel").click()
    button(page, "Cancel the order").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(button(page, "Cancel the order")).to_be_enabled()
    assert working(gateway) == ["1"]


@pytest.mark.parametrize(("before", "verb"), [("active", "Reduce"), ("halted", "Reduce"), ("halted", "Resume")])
def test_a_dialog_left_open_loosens_no_newer_halt(page, gateway, before, verb):
    set_state(gateway, STATE, before)
    page.goto(f"{gateway.url}/#/control")
    button(page, f"{verb} account paper").click()
    newer = set_state(gateway, STATE, "halted", "the feed is wrong").body
    poll_now(page)
    expect(page.locator("#banners")).to_contain_text("the feed is wrong")
    page.keyboard.type("winding down\n")
    expect(page.get_by_role("dialog")).to_contain_text("is halted, set by local: the feed is wrong")
    assert gateway.get("/v1/state")["controls"] == [newer]


def test_a_typed_target_is_never_loosened(page, gateway):
    halt = set_state(gateway, "tickers/GLD", "halted").body
    page.goto(f"{gateway.url}/#/control")
    page.get_by_label("Name").fill("gld")
    button(page, "Reduce").click()
    page.keyboard.type("earnings\n")
    expect(page.get_by_role("dialog")).to_contain_text("Ticker GLD is halted")
    assert gateway.get("/v1/state")["controls"] == [halt]
    set_state(gateway, "tickers/GLD", "active")
