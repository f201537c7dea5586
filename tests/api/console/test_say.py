"""Say confirms only the draft on the screen, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import button, confirm
from tests.assistant.conversation import Chat, with_accounts
from tests.harness import Gateway


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("say"), with_accounts(3)) as running:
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
