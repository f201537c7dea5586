"""The console's main paths, in Firefox."""

from tests.api.console.firefox import ENTER, firefox
from tests.harness import CONFIG, Gateway, buy, eventually, outcomes, sell

WATCH = """
window.faults = [];
addEventListener("error", (it) => faults.push(it.message));
addEventListener("unhandledrejection", (it) => faults.push(String(it.reason)));
addEventListener("securitypolicyviolation", (it) => faults.push(it.violatedDirective));
"""


def button(name, within=""):
    return f"{within}//button[normalize-space()='{name}' or @aria-label='{name}']"


def tab(title):
    return f"//nav[@aria-label='Pages']/a[starts-with(., '{title}')]"


def with_text(xpath, words):
    return f"{xpath}[contains(., '{words}')]"


def test_from_a_rejection_to_a_halt(tmp_path):
    config = CONFIG + "\n[limits]\nreview_above_notional = 15000\n"
    with Gateway(tmp_path / "gateway", config) as gateway, firefox(tmp_path) as browser:
        gateway.submit(buy("QQQ", quantity=2, stop_loss=300), sell("GLD", pct=0), query="?bot=alpha&model=small")
        gateway.submit(buy("SPY", quantity=40), query="?bot=beta")
        eventually(lambda: gateway.get("/v1/stats")["reasons"])
        browser.send("Navigate", url=gateway.url)
        browser.run(WATCH)

        browser.click("//main//a[.='alpha']")
        browser.click(with_text("//*[contains(@class, 'stream')]//tr", "pct_out_of_range") + "//a")
        browser.find(with_text("//mark[contains(@class, 'rejected')]", "GLD"))

        browser.click(tab("Say"))
        browser.type("//main//form//*[self::input or self::textarea]", "sell half my GLD" + ENTER)
        browser.click(button("Confirm"))
        eventually(lambda: gateway.get("/v1/accounts/paper/portfolio")["positions"]["GLD"]["quantity"] == "50")

        browser.click(tab("What-if"))
        browser.click(button("Run replay"))
        browser.find("//section[@aria-label='Result']")

        browser.click(tab("Control"))
        browser.click(button("approve"))
        browser.click(button("Approve", "//dialog"))
        browser.find(with_text("//*[@id='toast']", "admitted"))
        browser.click(button("Halt all trading"))
        browser.type("//dialog[@aria-label='Halt all trading']//input", "a drill" + ENTER)
        browser.find(with_text("//*[@id='banners']", "a drill"))
        assert outcomes(gateway.submit(buy("SPY", quantity=1))) == ["halted"]

        browser.click(tab("Portfolio"))
        browser.find(with_text("//section[@aria-label='Protective exits']", "Will not fire"))
        browser.find(with_text("//section[@aria-label='Recent fills']", "buy 40 SPY"))
        assert browser.run("return faults") == []
