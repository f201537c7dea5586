"""From a list to the cause of a rejection, and what became of a review, in a real browser."""

import json
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import poll_now, region
from tests.harness import CONFIG, DECISIONS, Gateway, batch, buy, eventually, sell

SETTINGS = """
[accounts.desk]
executor = "paper"
cash = "100000"
limits = { review_above_notional = "1000" }
"""
GOOD = buy("SPY", notional=10)


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("cause"), CONFIG + SETTINGS) as running:
        yield running


def open_record(page, gateway, response, query=""):
    id = gateway.call("POST", DECISIONS + query, response.encode() if isinstance(response, str) else response).body[
        "id"
    ]
    page.goto(f"{gateway.url}/#/decisions/{id}")
    expect(page.locator("main")).to_contain_text(id)


def ids(page):
    return page.locator(".stream td:first-child a").evaluate_all("all => all.map((a) => a.hash.match(/\\w{24}/)[0])")


def test_pages_open_at_their_top_and_back_keeps_the_place(page, gateway):
    sent = [gateway.submit(GOOD, query="?bot=pager")["id"] for _ in range(101)][::-1]
    page.goto(f"{gateway.url}/#/decisions?bot=pager")
    rows = page.locator(".stream tbody tr")
    for name, first in [("Older", 50), ("Older", 100), ("Newer", 50), ("Newer", 0)]:
        page.get_by_role("link", name=name, exact=True).click()
        expect(rows.first.locator(f"a[href*='{sent[first]}']")).to_be_in_viewport()
        assert ids(page) == sent[first : first + 50]
    row = page.locator(f".stream a[href*='{sent[35]}']")
    for back in (page.go_back, page.get_by_role("link", name="Back to decisions").click):
        row.evaluate("it => it.scrollIntoView({block: 'center'})")
        top = row.bounding_box()["y"]
        row.click()
        expect(page.locator(".raw")).to_be_in_viewport()
        gateway.submit(GOOD, query="?bot=pager")
        back()
        assert row.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_a_custom_range_is_in_the_browsers_zone(page, gateway):
    made = datetime.fromisoformat(gateway.get(f"/v1/decisions/{gateway.submit(GOOD, query='?bot=once')['id']}")["time"])
    page.goto(f"{gateway.url}/#/decisions?bot=once")

    def choose(*minutes):
        if not page.get_by_label("Start").is_visible():
            page.locator(".segments summary").click()
        for label, offset in zip(("Start", "End, or"), minutes, strict=True):
            page.get_by_label(label).fill(f"{(made + timedelta(minutes=offset)).astimezone():%Y-%m-%dT%H:%M}")
        page.get_by_role("button", name="Apply").click()

    choose(-2, -5)
    assert "before the end" in page.get_by_label("Start").evaluate("it => it.validationMessage")
    choose(-5, -2)
    expect(page.locator("main")).to_contain_text("No decisions match")
    choose(-2, 2)
    expect(page.locator(".stream tbody tr")).to_have_count(1)


def test_an_empty_range_leads_to_the_latest_decisions(page, gateway):
    latest = gateway.submit(GOOD)["id"]
    page.goto(f"{gateway.url}/#/decisions?since=2020-01-01T00:00:00Z&until=2020-01-02T00:00:00Z")
    page.get_by_role("link", name="List up to then").click()
    expect(page.locator(f".stream a[href*='{latest}']")).to_be_visible()


@pytest.mark.parametrize(("width", "query"), [(1300, ""), (390, "?atomic=true")])
def test_one_rejection_among_200_actions_comes_first(page, gateway, width, query):
    actions = [{"ticker": f"T{it}", "action": "hold"} for it in range(200)]
    actions[180] = sell("GLD", pct=0)
    page.set_viewport_size({"width": width, "height": 900})
    open_record(page, gateway, json.dumps({"actions": actions}, indent=1), query)
    expect(page.locator(".raw .fault")).to_be_in_viewport()
    first = page.locator(".verdict").first
    expect(first).to_contain_text("pct_out_of_range")
    assert first.bounding_box()["y"] < 1000
    expect(page.locator(".verdict")).to_have_count(200)


@pytest.mark.parametrize(
    ("response", "marked"),
    [
        (batch(GOOD, sell("GLD", pct=0, reason="0")), ["0"]),
        (batch({"symbol": "NOPE", "action": "buy", "pct": 5}), ['"NOPE"']),
        (batch({"ticker": "SPY", "action": "yolo", "pct": 5}), ['"yolo"']),
        (batch(buy("SPY", pct=5, quantity=7)), ["5", "7"]),
        (batch(buy("SPY", shares=-3)), ["-3"]),
        (batch(buy("SPY", pct=5, urgency_level=9)), ["9"]),
        (batch(buy("SPY", pct=5, post_only=True)), ["true"]),
        (batch(buy("SPY", notional=9_000_000)), ["9000000"]),
        (batch(buy("SPY")), []),
        ('📉 {"actions": [{"ticker": "SPY" } ; {"pct": 5}]}', ['; {"pct": 5}]}']),
        ('{"actions": [{"ticker": "SPY", "action": "buy", "pc', ['on": "buy", "pc']),
        (f"{batch(GOOD).decode()} or {batch(buy('QQQ', pct=2)).decode()}", [GOOD, buy("QQQ", pct=2)]),
        (json.dumps({"actions": [GOOD], "dry_run": True}), ["dry_run"]),
        ("I would rather not say.", ["I would rather not say."]),
    ],
)
def test_what_is_at_fault_is_marked(tab, gateway, response, marked):
    open_record(tab, gateway, response)
    expected = [it if isinstance(it, str) else json.dumps(it) for it in marked]
    assert tab.locator(".raw .fault").all_text_contents() == expected


def test_emoji_stay_emoji_and_hide_nothing(page, gateway):
    england = "🏴\U000e0067\U000e0062\U000e0065\U000e006e\U000e0067\U000e007f"
    emoji = f"⚠\ufe0f 👩🏽\u200d💻 ❤\ufe0f\u200d🔥 1\ufe0f\u20e3 🇫🇷 {england}"
    hidden = "⚠\ufe0f\ufe01 a\u200db 🏴\U000e0068\U000e0069\U000e007f"
    text = json.dumps({"reasoning": f"{emoji} {hidden}", "actions": [GOOD]}, ensure_ascii=False)
    open_record(page, gateway, text)
    expect(page.locator(".raw .unseen")).to_have_text(["⟨U+FE01⟩", "⟨U+200D⟩", "⟨U+E0068⟩⟨U+E0069⟩⟨U+E007F⟩"])
    assert emoji in page.locator(".raw").text_content() and emoji in page.locator(".note").text_content()


def test_a_review_shows_how_it_ended(page, gateway):
    def answer(decision, option):
        question = decision["verdicts"][0]["question"]["id"]
        return gateway.call("POST", f"/v1/questions/{question}/answer", {"option": option}).body

    asked = [gateway.submit(buy(it, notional=2000), account="desk") for it in ("SPY", "QQQ", "GLD", "SAN", "TLT")]
    answer(asked[0], "approve")
    answer(asked[1], "reject")
    answer(answer(asked[3], "SAN.PA"), "approve")
    assert gateway.call("PUT", "/v1/tickers/GLD/state", {"state": "halted", "reason": "news"}).status == 200
    answer(asked[2], "approve")
    page.goto(f"{gateway.url}/#/decisions?account=desk&status=asked")
    rows = page.locator(".stream tbody tr")
    statuses = ["approved", "pending", "answered", "approved", "declined", "approved"]
    expect(rows.locator("td:nth-child(2)")).to_have_text(statuses)
    expect(rows.nth(3)).to_contain_text("then rejected halted")
    page.get_by_label("status", exact=True).select_option("pending")
    expect(rows).to_have_count(1)
    rows.get_by_role("link").click()
    expect(page.locator("h1")).to_have_text("Decision pending")
    answer(asked[4], "reject")
    poll_now(page)
    expect(page.locator("h1")).to_have_text("Decision declined")
    expect(region(page, "What the answers led to")).to_contain_text("declined")


def test_a_review_that_nobody_answers_shows_as_expired(page, tmp_path):
    with Gateway(tmp_path, 'question_ttl = "1s"\n' + CONFIG) as gateway:
        gateway.submit(buy("SAN", notional=800))
        eventually(lambda: gateway.get("/v1/decisions")["decisions"][0]["reviews"][0]["state"] == "expired")
        page.goto(f"{gateway.url}/#/decisions")
        expect(page.locator(".stream tbody td:nth-child(2)")).to_have_text("expired")
        assert gateway.get("/v1/decisions?status=pending")["decisions"][0]["status"] == "pending"


def test_the_action_that_a_reason_names_has_that_number_on_the_page(page, gateway):
    open_record(page, gateway, batch(buy("QQQ", notional=10), GOOD, GOOD))
    number = page.locator(".objection").inner_text().rpartition("repeats action ")[2]
    card = page.locator(".verdict").filter(has=page.get_by_role("button", name=number, exact=True))
    expect(card.locator("header")).to_contain_text("buy SPY")
    expect(card.locator("header .badge")).to_have_text("admitted")
    expect(page.locator(f"mark.admitted[data-number='{number}']")).to_contain_text("SPY")
    expect(page.get_by_title("Show in the response")).to_have_text(["2", "0", "1"])
