"""Say confirms only the draft on the screen, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import button, confirm
from tests.assistant.conversation import Chat, with_accounts
from tests.harness import Gateway


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("say"), with_accounts(7)) as running:
        yield running


def say(page, text, answer):
    page.get_by_label("Instruction").fill(text)
    page.keyboard.press("Enter")
    expect(page.locator("main :is(form [role=alert], article)").first).to_contain_text(answer)


def lose_next_reply(page):
    def lose(route):
        route.fetch()
        route.abort()

    page.route("**/messages", lose, times=1)


def decisions(gateway, account):
    return gateway.get(f"/v1/decisions?account={account}")["decisions"]


@pytest.mark.parametrize(("account", "earlier"), [("a0", "help"), ("a1", "buy 1 SPY")])
def test_a_yes_after_a_lost_reply_shows_the_draft_and_trades_nothing(page, gateway, account, earlier):
    page.goto(f"{gateway.url}/#/say?account={account}")
    say(page, earlier, earlier)
    lose_next_reply(page)
    say(page, "sell all my GLD", "did not answer")
    say(page, "yes", "Sell GLD, 100%")
    assert decisions(gateway, account) == []
    say(page, "yes", "sell 100 GLD at 200: filled")


def test_a_second_click_in_one_place_confirms_no_other_draft_unasked(page, gateway):
    page.goto(f"{gateway.url}/#/say?account=a2")
    with page.expect_response("**/messages") as opened:
        say(page, "buy 1 SPY", "buy 1 SPY")
    elsewhere = Chat(gateway, "a2", name=opened.value.json()["conversation"])
    elsewhere("make it 2 shares")
    say(page, "yes", "buy 2 SPY")
    elsewhere("make it 9 shares")
    button(page, "Confirm").click()
    expect(page.locator("main article").first).to_contain_text("buy 9 SPY")
    page.mouse.down()
    page.mouse.up()
    expect(page.get_by_role("dialog")).to_contain_text("buy 9 SPY")
    assert decisions(gateway, "a2") == []
    confirm(page, "Confirm")
    expect(page.locator("main article").first).to_contain_text("buy 9 SPY at 500: filled")


def hold_next_request(page):
    """The route, once there is one. It goes to the gateway when the test says so."""
    held = []
    page.route("**/messages", lambda route: held.append(route), times=1)
    return held


def type_in(page, *texts):
    for text in texts:
        page.get_by_label("Instruction").fill(text)
        page.keyboard.press("Enter")


def unanswered(page, text):
    return page.get_by_role("group", name=text, exact=True)


def test_a_reload_keeps_the_question_and_the_read_back_and_confirm_says_what_happened(page, gateway):
    page.goto(f"{gateway.url}/#/say?account=a3")
    latest = page.locator("main article").first
    say(page, "buy 10 SAN", "which listed instrument")
    page.get_by_label("Instruction").fill("2")
    page.reload()
    expect(button(latest, "SAN.PA")).to_be_visible()
    page.get_by_label("Instruction").press("Enter")
    expect(latest).to_contain_text("buy 10 SAN.PA at 80: would be admitted")
    page.reload()
    expect(latest).to_contain_text("Nothing has happened yet")
    button(latest, "Confirm").press("Enter")
    expect(latest).to_contain_text("buy 10 SAN.PA at 80: filled")
    expect(page.locator("main")).not_to_contain_text("Nothing has happened")
    expect(page.get_by_text("would be admitted")).to_be_hidden()


def test_a_confirmation_whose_reply_is_lost_does_not_claim_that_nothing_happened(page, gateway):
    page.goto(f"{gateway.url}/#/say?account=a4")
    say(page, "buy 1 SPY", "Nothing has happened yet")
    lose_next_reply(page)
    say(page, "yes", "may have taken effect")
    expect(page.locator("main")).not_to_contain_text("Nothing has happened")
    button(page, "Send again").click()
    expect(page.locator("main article").first).to_contain_text("carried out already")
    assert len(decisions(gateway, "a4")) == 1


def test_what_is_typed_while_busy_is_sent_in_order_and_a_blind_yes_confirms_nothing(page, gateway):
    page.goto(f"{gateway.url}/#/say?account=a5")
    held = hold_next_request(page)
    type_in(page, "buy 1 SPY", "make it 3 shares", "yes")
    page.get_by_label("Instruction").fill("half typed")
    expect(unanswered(page, "yes")).to_contain_text("Will be sent next")
    held[0].continue_()
    expect(page.locator("main article > strong")).to_have_text(["yes", "make it 3 shares", "buy 1 SPY"])
    expect(page.locator("main article").first).to_contain_text("buy 3 SPY at 500: would be admitted")
    expect(page.get_by_label("Instruction")).to_have_value("half typed")
    assert decisions(gateway, "a5") == []


def test_a_pause_overtakes_a_slow_message_whose_late_reply_does_not_replace_it(page, gateway):
    page.goto(f"{gateway.url}/#/say?account=a6")
    latest = page.locator("main article").first
    say(page, "help", "Give orders")
    held = hold_next_request(page)
    type_in(page, "buy 1 SPY", "buy 2 QQQ", "pause")
    expect(latest).to_contain_text("Halt this account")
    expect(unanswered(page, "buy 1 SPY")).to_contain_text("Waiting for the reply")
    held[0].continue_()
    expect(page.locator("main article").nth(1)).to_contain_text("Set aside for the pause")
    say(page, "yes", "a6 is halted")
    assert [it["target"]["name"] for it in gateway.get("/v1/state")["controls"]] == ["a6"]
    page.reload()
    expect(unanswered(page, "buy 2 QQQ")).to_contain_text("Not sent")
