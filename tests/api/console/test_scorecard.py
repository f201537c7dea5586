"""The Scorecard and What-if pages, in a real browser."""

import json
import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import MARKUP, button, region
from tests.harness import CONFIG, DECISIONS, Gateway, batch, buy, sell

HOLD = {"ticker": "TLT", "action": "hold"}
CAP = '\n[limits]\nmax_order_notional = "30000"\n'
OTHER = '\n[accounts.other]\ncash = "1000"\n'


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """The prompt v2 sells 0%. On `paper`, 50,000 of QQQ has gained 10%, and a deposit came after."""
    with Gateway(tmp_path_factory.mktemp("scorecard"), CONFIG + OTHER) as running:
        for prompt, action in (("v1", HOLD), ("v2", sell("GLD", pct=0))):
            for _ in range(12):
                running.submit(action, query=f"?bot=a&model=small&prompt={prompt}")
        odd = f"{DECISIONS}?{urlencode({'bot': 'a', 'model': 'small', 'prompt': MARKUP})}"
        for text in ("hello", batch(HOLD).replace(b"}]", b"},]")):
            running.call("POST", odd, text)
        running.submit(buy("TLT", pct=1), buy("AAPL", quantity=1, stop_loss=245), query="?bot=b")
        running.submit(buy("QQQ", notional=50_000), query="?bot=b")
        running.submit(buy("SPY", pct=2), query="?bot=b")
        running.submit(HOLD, account="other")
        assert running.call("PUT", "/v1/quotes", {"QQQ": "440", "AAPL": "240"}).status == 200
        deposit = running.call(
            "POST", "/v1/accounts/paper/transfers", {"amount": "500000", "reason": "more"}, {"Idempotency-Key": "k"}
        )
        assert deposit.status == 200, deposit.body
        yield running


def test_it_says_which_prompt_is_worse_and_where_the_sample_is_too_small(page, gateway):
    page.goto(f"{gateway.url}/#/scorecard?model=small")
    page.get_by_role("link", name="Prompts").click()
    shows = region(page, "What the sample shows")
    expect(shows.locator("p")).to_have_text(["v2 is worse than v1: rejected 100.0% against 0.0%."])
    odd = page.get_by_role("row", name=MARKUP)
    expect(odd).to_contain_text(re.compile("small sample.*50.0% can't tell"))
    page.get_by_label("Against").select_option("v2")
    expect(shows).to_contain_text("v1 is better than v2")


@pytest.mark.parametrize("by", ["prompt", "bot"])
def test_every_count_opens_a_list_that_matches_it(page, gateway, by):
    page.goto(f"{gateway.url}/#/scorecard?by={by}")
    expect(page.locator(".scores")).to_be_visible()
    links = page.locator(".scores a").evaluate_all("all => all.map((it) => [it.href, it.textContent])")
    assert {re.search(r"scorecard/(\w+)", href)[1] for href, _ in links} >= {"repaired", "refused", "failed"}
    for href, text in dict(links).items():
        figure = int(re.search(r"\d+", text)[0])
        with page.expect_response(re.compile("scorecard/decisions")):
            page.goto(href)
        expect(page.locator("h1")).to_contain_text(f": {figure}")
        expect(page.locator(".brief:not(.refused)" if "/actions" in href else "tbody tr")).to_have_count(figure)
    page.get_by_role("link", name="Back to the scorecard").click()
    expect(page).to_have_url(f"{gateway.url}/#/scorecard?by={by}")


def test_back_from_a_decision_is_the_list_that_its_count_opened(page, gateway):
    page.goto(f"{gateway.url}/#/scorecard?by=bot")
    page.locator(".scores a[href*='scorecard/refused']").click()
    expect(page.locator("h1")).to_have_text("Refused responses: 1")
    page.locator(".stream td:first-child a").click()
    page.get_by_role("link", name="Back to decisions").click()
    expect(page.locator("h1")).to_have_text("Refused responses: 1")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="Back to the scorecard").click()
    expect(page).to_have_url(f"{gateway.url}/#/scorecard?by=bot")


def test_accounts_have_curves_on_one_scale_that_a_deposit_does_not_move(page, gateway):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{gateway.url}/#/scorecard?by=account")
    # 5,000 on QQQ, less 10 on each of 41 AAPL, of 150,000.
    expect(region(page, "Return of paper")).to_contain_text("Return +3.06%")
    scales = [region(page, f"Return of {it}").locator("text.y").all_text_contents() for it in ("paper", "other")]
    assert scales[0] == scales[1] != []
    assert page.evaluate(
        "[...document.querySelectorAll('html, .scroll')].every((it) => it.scrollWidth <= it.clientWidth)"
    )


def what_if(page, gateway, config, query=""):
    page.goto(f"{gateway.url}/#/replay{query}")
    page.get_by_label("Replay under").select_option("config")
    page.get_by_label("TOML").fill(config)
    button(page, "Run replay").click()
    return region(page, "Result")


@pytest.mark.parametrize(
    ("config", "query", "words"),
    [
        (CAP, "", "Nothing was replayed.31 decisions left out"),
        (CONFIG, "", "1 decision left out"),
        (CONFIG + OTHER, "?until=2020-01-01T00:00:00Z", "No decision lies in this range"),
    ],
    ids=["no account", "one of two", "no decision"],
)
def test_what_if_gives_no_all_clear_for_what_it_did_not_replay(page, gateway, config, query, words):
    expect(what_if(page, gateway, config, query)).to_contain_text(words)
    expect(page.locator("main")).not_to_contain_text("No verdict changes")


def test_a_what_if_result_goes_with_its_range_account_and_policy(page, gateway):
    result = what_if(page, gateway, CONFIG + OTHER)
    expect(page.locator("main")).to_contain_text("No verdict changes")
    page.get_by_label("TOML").fill(CONFIG + OTHER + CAP)
    expect(page.locator("main")).to_contain_text("edited since this run")
    page.get_by_role("link", name="24h").click()
    expect(result).to_have_count(0)
    button(page, "Run replay").click()
    expect(result).to_contain_text("would change")
    page.get_by_label("Account").select_option("other")
    expect(result).to_have_count(0)


def test_what_if_leads_with_the_changed_verdicts_and_the_change_in_equity(page, gateway):
    page.set_viewport_size({"width": 390, "height": 900})
    result = what_if(page, gateway, CONFIG + OTHER + CAP)
    expect(result.get_by_role("row", name="paper")).to_contain_text("-5,000.00")
    turned = region(page, "Verdicts that change").locator("tbody tr")
    expect(turned).to_have_text([re.compile("buy QQQ.*admitted.*rejected.*max_order_notional")])
    expect(turned.get_by_text("max_order_notional")).to_be_in_viewport(ratio=1)
    expect(region(page, "Same verdict, with another size or reason")).to_contain_text("buy SPY")


def test_resized_orders_do_not_crowd_a_later_rejection_out_of_a_replay(tmp_path):
    with Gateway(tmp_path, CONFIG) as gateway:
        for _ in range(6):
            gateway.submit(*(buy("NOPE", quantity=it + 1, limit_price=it + 1) for it in range(200)))
        gateway.submit(buy("QQQ", notional=50_000))
        body = {"config": CONFIG + CAP + '\n[instruments.NOPE]\nstep = "1"\n', "cap_apart": True}
        lines = [json.loads(it) for it in gateway.call("POST", "/v1/replay", body).body.splitlines()]
    changes = [it["after"]["code"] for it in lines if it["type"] == "change"]
    assert (len(changes), changes[-1]) == (1001, "max_order_notional")
