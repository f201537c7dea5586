"""The rule that no verdict or button is off screen and no figure is cut, on any page, at any width."""

from urllib.parse import urlencode

from tests.harness import CONFIG, Gateway, batch, buy, eventually, outcomes, sell

ACCOUNT, BOT = "account_" + "w" * 40, "rebalancer_" + "w" * 53
LABELS = "?" + urlencode({"bot": BOT, "model": "provider/" + "M" * 120, "prompt": "prompt_" + "w" * 90})
SETTINGS = f"""
[accounts.{ACCOUNT}]
executor = "paper"
cash = "100000000"
limits = {{ review_above_notional = "20000000", max_position_pct = "50" }}
"""
STRATEGY = {
    "name": "strategy_" + "w" * 50,
    "ticker": "SPY",
    "timeframe": "1h",
    "direction": "long",
    "entry": {"left": "close", "op": "crosses_above", "right": 100},
    "exit": {"left": "close", "op": "<", "right": 100},
    "size": {"quantity": 10},
    "stop_loss": "20%",
}
WIDTHS = (390, 480, 600, 761, 860, 960, 1050, 1300)

OFF_SCREEN = """() => {
    const width = document.documentElement.clientWidth;
    const isOff = (it) => {
        const [box, frame] = [it, it.closest(".scroll, #header nav") ?? it].map((each) => each.getBoundingClientRect());
        return it.checkVisibility() && (box.left < 0 || box.right > Math.min(width, frame.right) + 1);
    };
    const parts = "button, .button, select, input, summary, #header a, .badge, .brief, .brief > *, .verdict, .reason a";
    const isCut = (it) => it.getBoundingClientRect().left < it.closest(".panel").getBoundingClientRect().left;
    const isSplit = (it) =>
        !it.textContent.includes(" ") && it.offsetHeight > 2 * parseFloat(getComputedStyle(it).fontSize);
    const rules = [[parts, isOff], [".axes .y", isCut], [".tile strong", isSplit]];
    const off = rules
        .flatMap(([which, isWrong]) => [...document.querySelectorAll(which)].filter(isWrong))
        .map((it) => it.outerHTML.slice(0, 90));
    return document.documentElement.scrollWidth > width ? ["the page scrolls sideways", ...off] : off;
}"""


def fill(gateway):
    def submit(*actions):
        return gateway.submit(*actions, account=ACCOUNT, query=LABELS)

    submit(
        buy("BTC-USD", quantity="123.45678912", stop_loss="5%", take_profit="10%"),
        buy("SPY", pct=5, trailing_stop="3%"),
    )
    assert outcomes(submit(buy("QQQ", quantity=12345, limit_price=390))) == ["admitted"]
    decision = submit(sell("GLD", pct=0), buy("TLT", notional=30_000_000), buy("SAN", pct=2), buy("GLD", pct=2))
    for _ in range(11):
        assert outcomes(submit(buy("GLD", quantity=1, leverage=2))) == ["not_representable"]
    gateway.call("POST", f"/v1/check{LABELS}", batch(sell("GLD", pct=0)))
    gateway.call("POST", f"/v1/accounts/{ACCOUNT}/strategies", STRATEGY)
    halt = {"state": "reducing", "reason": "w" * 150}
    assert gateway.call("PUT", f"/v1/bots/{BOT}/state", halt).status == 200
    gateway.call("PUT", "/v1/tickers/SPY/state", halt | {"state": "halted"})
    check = eventually(lambda: gateway.get("/v1/checks")["checks"])[0]
    return [f"#/decisions/{decision['id']}", f"#/checks/{check['id']}", f"#/decisions{LABELS}&status=rejected"]


def test_no_verdict_or_button_is_off_screen(page, tmp_path):
    with Gateway(tmp_path, CONFIG + SETTINGS) as gateway:
        places, off = fill(gateway), {}
        page.goto(f"{gateway.url}/#/overview?account={ACCOUNT}")
        page.locator(".finding").wait_for()
        tabs = page.locator("#header nav a").evaluate_all("all => all.map((a) => a.hash)")
        for place in ["#/overview", *tabs, *places]:
            page.goto(f"{gateway.url}/{place}")
            page.wait_for_function("() => history.state?.seen")
            assert "cannot be shown" not in page.locator("main").inner_text(), place
            page.locator("details").evaluate_all("all => all.forEach((it) => (it.open = true))")
            for width in WIDTHS:
                page.set_viewport_size({"width": width, "height": 800})
                if found := page.evaluate(OFF_SCREEN):
                    off[place[:20], width] = found[:3]
        assert not off, "\n".join(map(str, off.items()))
