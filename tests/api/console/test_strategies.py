"""The Strategies page, in a real browser."""

import json
import os
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.api.console.pages import MARKUP, button, confirm, region
from tests.api.team import TOKENS, acting_as, entries, metric
from tests.executors.alpaca import Alpaca
from tests.executors.standin import KEYS
from tests.harness import ORDERGATE, Gateway

CONFIG = """
[instruments]
SPY = { step = "1", price = "100", calendar = "24/7" }
ETH = { step = "1", price = "100", calendar = "24/7" }
SOL = { step = "1", price = "100", calendar = "24/7" }

[accounts]
paper = { cash = 10000, limits = { max_order_notional = 1500 } }
other = { cash = 10000, dialect = "nof1", kind = "perpetual" }
"""
# A signal fills at the next price: in at 101 and out at 99, in at 102 and out at 99, and blocked at 160.
DAYS = {2: [99, 101, 101, 99, 99, 99], 3: [99, 101, 102, 99, 99, 99], 4: [99, 160, 160]}


def rule(name, ticker="SPY", **changes):
    return {
        "name": name,
        "ticker": ticker,
        "timeframe": "1h",
        "direction": "long",
        "entry": {"left": "close", "op": "crosses_above", "right": 100},
        "exit": {"left": "close", "op": "<", "right": 100},
        "size": {"quantity": 10},
        "stop_loss": "20%",
    } | changes


def put_bars(gateway, ticker, prices):
    bars = [{"time": time.isoformat()} | dict.fromkeys(("open", "high", "low", "close"), it) for time, it in prices]
    assert gateway.call("PUT", f"/v1/bars/{ticker}?timeframe=1h", bars).status == 200


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder, env = tmp_path_factory.mktemp("strategies"), os.environ | KEYS
    with Alpaca() as alpaca, Gateway(folder, CONFIG + alpaca.account() + entries(), env=env) as running:
        hours = ((day, hour, price) for day, prices in DAYS.items() for hour, price in enumerate(prices))
        prices = [(datetime(2024, 1, day, hour, tzinfo=UTC), price) for day, hour, price in hours]
        put_bars(acting_as(running, "operator"), "SPY", prices)
        yield running


def add(gateway, strategy, account="paper"):
    return gateway.call("POST", f"/v1/accounts/{account}/strategies", strategy).body["id"]


def state(gateway, id):
    return gateway.get(f"/v1/strategies/{id}")["state"]


def visit(page, gateway, id="", who="operator"):
    page.goto(f"{gateway.url}/healthz")
    page.evaluate("token => sessionStorage.setItem('ordergate.token', token)", TOKENS[who])
    page.goto(f"{gateway.url}/#/strategies/{id}")


def card(page, name):
    return page.get_by_role("article", name=name, exact=True)


def figure(page, label):
    return page.locator(".tile").filter(has=page.get_by_text(label, exact=True)).locator("strong")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_pasted_strategy_shows_its_findings_and_only_an_admitted_one_is_kept(page, gateway):
    page.set_viewport_size({"width": 390, "height": 800})
    visit(page, gateway)
    form = region(page, "New strategy")
    for text, said in [
        (MARKUP, "refused Nothing was kept"),
        (json.dumps(rule("pasted", entry={"left": MARKUP, "op": ">", "right": 1})), "<img src=x"),
        (f"Here it is:\n```json\n{json.dumps(rule('pasted', 'SOL'))}\n```", "admitted Open it"),
    ]:
        assert "pasted" not in json.dumps(gateway.get("/v1/strategies"))
        form.get_by_role("textbox").fill(text)
        button(form, "Add as a draft").click()
        expect(form.get_by_role("status")).to_contain_text(said)
        assert fits(page) and not page.locator("main :is(img, script)").count()
    for words in ("Enter when close crosses above 100.", "paper · paper", "bars of SOL to warm up, and 0 are stored"):
        expect(card(page, "pasted, draft")).to_contain_text(words)


def test_a_viewer_backtests_a_period_and_saves_the_report_but_changes_nothing(page, gateway):
    page.set_viewport_size({"width": 390, "height": 800})
    add(gateway, rule("tested"))
    visit(page, gateway, who="viewer")
    expect(card(page, "tested, draft")).to_contain_text("15, from 2 Jan 2024")
    assert not page.locator("main :is(button, textarea)").count()
    card(page, "tested, draft").get_by_role("link", name="Backtest").click()
    button(page, "Run backtest").click()
    expect(figure(page, "Equity")).to_have_text("10,000.00 to 9,950.00 USD")
    expect(region(page, "Blocked").locator("tbody")).to_contain_text("max_order_notional1")
    expect(region(page, "Equity, in USD").locator("figure .plotted")).to_have_count(2)
    expect(region(page, "SPY and its trades").locator("[data-tip]")).to_have_count(4)
    assert fits(page) and not button(page, "Activate").count()

    page.get_by_label("First day").fill("2024-01-03")
    page.get_by_label("Last day").fill("2024-01-03")
    button(page, "Run backtest").click()
    expect(figure(page, "Equity")).to_have_text("10,000.00 to 9,970.00 USD")
    with page.expect_download() as saved:
        button(page, "Download the report").click()
    assert saved.value.suggested_filename == "tested-backtest.html"
    assert "10,000.00 to 9,970.00 USD" in saved.value.path().read_text()

    page.get_by_label("First day").fill("2024-02-01")
    button(page, "Run backtest").click()
    expect(region(page, "Backtest").get_by_role("alert")).to_contain_text("in that period")
    expect(button(page, "Download the report")).to_have_count(0)


def test_an_activation_replaces_only_the_version_that_its_dialog_named(page, gateway):
    first, second, third = (add(gateway, rule("versions", size={"quantity": size})) for size in (1, 2, 3))
    gateway.call("POST", f"/v1/strategies/{first}/activate")
    visit(page, gateway, third)
    button(page, "Activate").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("paper, which trades on paper")
    expect(dialog.locator("div.caution")).to_contain_text("Size: 1 units")
    gateway.call("POST", f"/v1/strategies/{second}/activate")
    confirm(page, "Activate")
    expect(dialog.get_by_role("alert")).to_contain_text("has changed")
    assert state(gateway, third) == "draft"

    visit(page, gateway, third)
    button(page, "Activate").click()
    expect(dialog.locator("div.caution")).to_contain_text("Size: 2 units")
    confirm(page, "Activate")
    expect(card(page, "versions, active")).to_be_visible()
    assert metric(gateway, "ordergate_active_strategies", account="paper") == 1
    gateway.call("DELETE", f"/v1/strategies/{add(gateway, rule('versions'))}")
    logged = [(it["event"], it["strategy"]) for it in gateway.logs() if it.get("name") == "versions"]
    events = ["strategy_activated", "strategy_stopped"] * 3
    assert logged == list(zip(events, [first, first, second, second, third], strict=False))


def test_the_dialog_says_when_orders_would_go_to_a_broker_and_back_activates_nothing(page, gateway):
    visit(page, gateway, id := add(gateway, rule("real"), "main"))
    button(page, "Activate").click()
    expect(page.get_by_role("dialog")).to_contain_text("main, whose orders go to a broker: alpaca")
    confirm(page, "Back")
    assert state(gateway, id) == "draft"


def test_a_signal_leads_to_its_values_and_a_stop_leaves_the_position(page, gateway):
    closed = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1, minutes=1)
    put_bars(gateway, "ETH", [(closed - timedelta(hours=hours), 99) for hours in (3, 2, 1)])
    id = add(gateway, rule("live", "ETH", leverage=1, exit={"left": "sma(2)", "op": "<", "right": 90}), "other")
    gateway.call("POST", f"/v1/strategies/{id}/activate")
    put_bars(gateway, "ETH", [(closed, 102)])

    visit(page, gateway, id)
    card(page, "live, active").get_by_role("link", name="Decisions").click()
    page.locator(".stream tbody a").click()
    expect(region(page, "Signal")).to_contain_text("sma(2)100.5")
    # The account's dialect is not the strategy's, and must not hide the action in the response.
    expect(page.locator(".raw mark")).to_contain_text('"action":"buy"')
    signal = {"strategy": id, "bar": f"{closed:%Y-%m-%dT%H:%M:%SZ}", "values": {"close": 102, "sma(2)": 100.5}}
    assert gateway.get(f"/v1/decisions/{page.url.split('/')[-1].partition('?')[0]}")["signal"] == signal
    export = [ORDERGATE, "export", "decisions", "--db", gateway.folder / gateway.db, "--format", "jsonl"]
    assert json.loads(subprocess.run(export, capture_output=True, check=True).stdout)["signal"] == signal

    page.get_by_role("link", name="Open the strategy").click()
    button(page, "Stop").click()
    expect(page.get_by_role("dialog")).to_contain_text("long 10 ETH")
    assert state(gateway, id) == "active"
    confirm(page, "Stop")
    expect(card(page, "live, stopped")).to_contain_text("Its stop or target stays in force")
    assert gateway.get("/v1/accounts/other/portfolio")["positions"]["ETH"]["quantity"] == "10"


def test_a_strategy_has_no_token_and_can_be_halted_from_control_which_its_card_shows(page, gateway):
    id = add(gateway, rule("haltable", "SOL"))
    assert gateway.call("POST", f"/v1/strategies/{id}/activate").status == 200
    visit(page, gateway)
    expect(card(page, "haltable, active")).not_to_contain_text("cannot trade")
    page.goto(f"{gateway.url}/#/control")
    button(page, "Halt bot haltable").click()
    page.keyboard.type("a drill\n")
    expect(page.locator("#toast")).to_have_text("Bot haltable is halted.")
    page.goto(f"{gateway.url}/#/strategies")
    expect(card(page, "haltable, active")).to_contain_text("It cannot trade while bot haltable is halted.")
