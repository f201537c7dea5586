"""The rule that every figure opens a list that matches it, held against a record of the traffic that was sent."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from random import Random
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

import pytest
from playwright.sync_api import expect

from contracts.amounts import to_json, use_exact_arithmetic
from gateway.config import parse_config
from gateway.core.decide import Submission
from gateway.core.records import Labels
from gateway.parsing.contract import check
from gateway.runtime.settings import Settings
from tests.api.console.pages import region
from tests.harness import CONFIG, DECISIONS, Gateway, batch, buy, eventually, sell
from tests.history.stores import process
from tests.monitoring.test_stats import Node
from tests.storage.test_store import opened

LIMITS = """
[accounts.wide]
executor = "paper"
cash = "100000"

[limits]
max_order_notional = "15"
shadow = ["max_order_notional"]
"""
GOOD, ZERO = buy("SPY", notional=10), sell("GLD", pct=0)
RESPONSES = [
    batch(GOOD),
    batch(GOOD, ZERO),
    batch(ZERO, sell("TLT", pct=0), buy("QQQ"), buy("SPY", notional=20)),
    batch(buy("SAN", notional=80), GOOD),
    # One code, which refuses the first of these and rejects an action of the second.
    json.dumps({"actions": [GOOD], "dry_run": True}).encode(),
    batch(buy("SPY", notional=10, post_only=True)),
    b"hello",
]
SOURCES = [Labels("alpha", "large", "v1"), Labels("beta", "small"), Labels(None, "small", "v1")]
TABLES = {"Bots": "bot", "Models": "model", "Prompt versions": "prompt", "Accounts": "account"}
REASONS = {"Top reasons": "rejected", "Refused responses": "refused", "Shadow breaches": "shadow"}
TILES = {"Admitted": "admitted", "Rejected": "rejected", "Refused": "refused", "Asked": "pending", "Shadow": "shadow"}
STEPS = {"Verdicts per minute": timedelta(minutes=1), "Verdicts per 15 min": timedelta(minutes=15)}
NAMES = {"unlabelled": None, "checks only": "_check"}
FAILED, ALL = {"rejected", "refused"}, {"admitted", "rejected", "pending", "refused"}

LINKS = """() => [...document.querySelectorAll("main a[href]:not(nav *, .filters *, .stream *)")].map((a) => ({
    href: a.getAttribute("href"),
    text: a.getAttribute("aria-label") ?? a.textContent,
    tile: a.matches(".tile") && [...a.children].map((it) => it.textContent),
    panel: a.closest("section")?.getAttribute("aria-label"),
    column: a.closest("td")?.dataset.label,
    row: a.closest("tr") && [...a.closest("tr").cells].map((it) => it.textContent),
}))"""
# Follows a link and then Older, and gives what the list says of itself and the ids of its rows.
FOLLOW = """async (hash) => {
    const ids = [];
    while (hash) {
        location.hash = hash;
        while (!history.state?.seen) await new Promise((done) => setTimeout(done, 2));
        const rows = document.querySelectorAll("section:not([aria-label$='that match']) .stream td:first-child a");
        ids.push(...[...rows].map((a) => a.hash.match(/[0-9a-f]{24}/)[0]));
        hash = [...document.querySelectorAll(".pager a")].find((a) => a.textContent === "Older")?.hash;
    }
    return [document.querySelector(".tally")?.textContent, ids];
}"""


class Outcome(NamedTuple):
    """An action, a refusal or a shadow breach. `id` is of its decision, if that is stored."""

    time: datetime
    account: str
    bot: str | None
    model: str | None
    prompt: str | None
    kind: str
    code: str | None
    id: str | None


def outcomes_of(decision, time, account, labels):
    found = [("refused", decision["code"])] if "code" in decision else []
    for verdict in decision["verdicts"]:
        found += [(verdict["status"], verdict.get("code"))]
        found += [("shadow", it["name"]) for it in verdict.get("shadow", ())]
    return [Outcome(time, account, labels.bot, labels.model, labels.prompt, *it, decision.get("id")) for it in found]


async def seed(path, now):
    use_exact_arithmetic()
    random, sent = Random(19), []

    async def send(account, labels, response, how="decide"):
        if how == "decide":
            decision = json.loads((await node.engine.decide(Submission(account, response, labels))).body)
        else:
            decision = json.loads(to_json(judged := check(response)))
            if how == "check":
                node.stats.count_check(labels, judged, response)
            else:
                node.stats.count(account, labels, judged)
        sent.extend(outcomes_of(decision, node.now, account, labels))

    async with opened(str(path)) as store:
        node = Node(store, await store.load())
        node.now = now - timedelta(days=2)
        await Settings(node.engine, parse_config(CONFIG + LIMITS)).start()
        for labels in [*(Labels("many", "m", f"p{it}") for it in range(102)), Labels("late", "m", "p0")]:
            await send("wide", labels, batch(ZERO))
        # On both sides of the edges of bars, and of the hour that the page asks for.
        for minutes in (62, 60, 31, 3):
            edge = (now - timedelta(minutes=minutes)).replace(second=0, microsecond=0)
            for micros in (-1, 0, 9_999_999, 30_000_000):
                node.now = edge + timedelta(microseconds=micros)
                for _ in range(3):
                    await send("paper", random.choice(SOURCES), random.choice(RESPONSES))
                await send("paper", SOURCES[0], batch(ZERO), "attempt")
                await send("_check", random.choice(SOURCES), random.choice(RESPONSES), "check")
            await node.stats.flush()
        # The worst bot's commonest reason comes from a model and a prompt that do not fail the most.
        for labels, response, times in [
            (Labels("worst", "noisy", "old"), batch(buy("QQQ")), 30),
            (Labels("worst", "noisy", "old"), b"hello", 25),
            (Labels("worst", "quiet", "new"), batch(GOOD, ZERO, sell("TLT", pct=0)), 20),
        ]:
            node.now += timedelta(seconds=20)
            for _ in range(times):
                await send("paper", labels, response)
        for response in [*[batch(ZERO)] * 9, b"hello"]:
            await send("_check", SOURCES[1], response, "check")
        await node.stats.flush()
        await node.engine.stop()
    return sent


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder, now = tmp_path_factory.mktemp("figures"), datetime.now(UTC)
    # Playwright has an event loop of its own on this thread.
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(asyncio.run, seed(folder / "gateway.db", now)).result()
    older = (now - timedelta(minutes=20)).strftime("%Y-%m-%dT%H:%M:%SZ")
    assert process("archive", folder / "old.jsonl.gz", "--db", folder / "gateway.db", "--before", older).returncode == 0
    with Gateway(folder, CONFIG + LIMITS) as running:
        running.sent = sent
        yield running


def time_of(gateway, decision):
    """The gateway's own, since a bar's edge may fall between that and the reply."""
    if "id" in decision:
        return datetime.fromisoformat(gateway.get(f"/v1/decisions/{decision['id']}")["time"])
    route = "/v1/checks?" + urlencode({"since": max(it.time for it in gateway.sent) + timedelta(microseconds=1)})
    return datetime.fromisoformat(eventually(lambda: gateway.get(route)["checks"])[0]["time"])


def send_now(gateway):
    labels, query = SOURCES[0], "?bot=alpha&model=large&prompt=v1"
    for account, route, response in [
        ("paper", DECISIONS, RESPONSES[2]),
        ("paper", DECISIONS, b"hello"),
        ("_check", "/v1/check", RESPONSES[2]),
    ]:
        decision = gateway.call("POST", route + query, response).body
        gateway.sent += outcomes_of(decision, time_of(gateway, decision), account, labels)
    refused = sum(it.kind == "refused" for it in gateway.sent)
    eventually(lambda: gateway.get("/v1/stats?since=2020-01-01T00:00:00Z")["totals"]["refused"] == refused)


def number(text):
    return int(re.findall(r"\d[\d,]*", text)[-1].replace(",", ""))


def meaning_of(link):
    """What a link's place on the page says that it counts: the kinds, the other terms, and the figure."""
    panel, row = link["panel"], link["row"]
    if link["tile"]:
        return {TILES[link["tile"][0]]}, {}, number(link["tile"][1])
    if panel in REASONS:
        return {REASONS[panel]}, {"code": row[0]}, number(row[1])
    if panel == "Most rejected":
        return {"rejected"}, {"bot": "worst", "code": "pct_out_of_range"}, None
    if panel not in TABLES:
        return ALL, {}, sum(number(part) for part in link["text"].split(", ")[1:])
    whose = {TABLES[panel]: NAMES.get(row[0], row[0])}
    if link["column"] == "Top reason":
        kind = dict(parse_qsl(link["href"]))["status"]
        return {kind}, whose | {"code": link["text"].split()[0]}, number(link["text"])
    return (FAILED, whose, None) if link["column"] == "Failed" else (ALL, whose, number(row[1]))


@pytest.mark.parametrize(
    ("place", "terms", "fewest"),
    [
        ("overview", {}, 50),
        ("overview?range=24h&bot=worst&model=quiet", {"bot": "worst", "model": "quiet"}, 15),
        ("checks", {"account": "_check"}, 2),
        ("checks?bot=beta&code=pct_out_of_range", {"account": "_check", "bot": "beta", "code": "pct_out_of_range"}, 1),
    ],
)
def test_every_figure_opens_a_list_that_matches_it(page, gateway, place, terms, fewest):
    if place == "overview":
        send_now(gateway)
    page.goto(f"{gateway.url}/#/{place}")
    page.locator("a.tile").first.wait_for()
    links, counted = page.evaluate(LINKS), list(gateway.sent)
    sample = {it["id"]: it for it in gateway.get("/v1/checks?limit=500")["checks"]}
    if "?" not in place:
        send_now(gateway)
    assert len(links) >= fewest
    for link in links:
        kinds, own, figure = meaning_of(link)
        query = dict(parse_qsl(link["href"].partition("?")[2]))
        since = datetime.fromisoformat(query["since"])
        step = STEPS.get(link["panel"])
        until = step and since + step

        def is_meant(it, kinds=kinds, wanted=terms | own, since=since, until=until):
            in_range = since <= it.time and (until is None or it.time < until)
            return in_range and it.kind in kinds and all(getattr(it, key) == value for key, value in wanted.items())

        meant = kept = list(filter(is_meant, counted))
        if link["href"].startswith("#/checks"):
            kept = [it for check in sample.values() for it in sampled(check) if is_meant(it)]
        kept = [it for it in kept if it.id]
        tally, ids = page.evaluate(FOLLOW, link["href"])
        assert figure in (None, len(meant)), link
        assert sorted(ids) == sorted({it.id for it in kept}), link
        rest = len(meant) - len(kept)
        said = [len(meant), len(kept), len(ids), rest] if rest else [len(meant), len(ids)]
        assert list(map(int, re.findall(r"\d+", tally))) == said, link


def sampled(check):
    labels = Labels(check.get("bot"), check.get("model"), check.get("prompt"))
    return outcomes_of(check, datetime.fromisoformat(check["time"]), "_check", labels)


def test_the_headline_and_since_are_of_the_reason_beside_them(page, gateway):
    page.goto(f"{gateway.url}/#/overview")
    expect(region(page, "Most rejected")).to_contain_text(
        re.compile("worst.*pct_out_of_range × 40.*ModelquietPromptnew")
    )
    began = min(it.time for it in gateway.sent if it.bot == "worst" and it.code == "pct_out_of_range")
    shown = region(page, "Bots").get_by_role("row", name="worst").locator("time").get_attribute("datetime")
    assert datetime.fromisoformat(shown) == began


def test_folded_labels_have_no_list_and_a_list_says_what_was_folded(page, gateway):
    page.goto(f"{gateway.url}/#/overview?range=7d&account=wide")
    prompts = region(page, "Prompt versions")
    expect(prompts.get_by_role("row", name="(other)")).to_contain_text("× 3")
    assert prompts.get_by_role("row", name="(other)").get_by_role("link").count() == 0
    prompts.get_by_role("link", name="p0", exact=True).click()
    expect(page.locator(".tally")).to_contain_text("in 2 decisions. The figure leaves out 1 of them")


def test_status_finds_rejections_in_partial_decisions_and_the_api_keeps_its_meaning(page, gateway):
    page.goto(f"{gateway.url}/#/decisions?model=quiet")
    page.get_by_label("status", exact=True).select_option("rejected")
    expect(page.locator(".tally")).to_have_text("40 rejected actions in 20 decisions.")
    assert gateway.get("/v1/decisions?model=quiet&status=rejected")["decisions"] == []


def test_the_tabs_leave_behind_the_account_of_checks_and_a_figures_fixed_range(page, gateway):
    page.goto(f"{gateway.url}/#/decisions?account=_check")
    expect(region(page, "Rejected texts").locator("tbody tr").first).to_be_visible()
    page.goto(f"{gateway.url}/#/overview?range=6h&account=_check")
    expect(page.locator("h1")).to_have_text("Overview")
    page.locator("a.tile.rejected").click()
    expect(page.locator(".tally")).to_contain_text("not sampled")
    page.locator("#header").get_by_role("link", name="Decisions").click()
    expect(page.locator(".stream tbody tr")).to_have_count(50)
    assert page.url.endswith("#/decisions?range=6h")


def test_a_notifications_link_opens_its_rejections(page, gateway):
    since = min(it.time for it in gateway.sent if it.bot == "worst")
    page.goto(f"{gateway.url}/#/decisions?" + urlencode({"account": "paper", "code": "size_missing", "since": since}))
    meant = [it for it in gateway.sent if it.id and it.code == "size_missing" and it.time >= since]
    expect(page.locator(".tally")).to_contain_text(f"in {len({it.id for it in meant})} decisions")
    expect(page.locator(".segments [aria-current]")).to_contain_text("– now")
    expect(page.locator(".stream tbody tr").first.locator(".brief").first).to_contain_text("size_missing")
