import os

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.programs import program

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def tab():
    """One for all of a module's tests, since opening another costs more than most of them do."""
    chromium, flags = program("chromium", "chromium"), ["--disable-background-networking", "--disable-gpu"]
    with sync_playwright() as playwright:
        # Chromium's sandbox cannot start as root.
        browser = playwright.chromium.launch(executable_path=chromium, chromium_sandbox=os.geteuid() != 0, args=flags)
        yield browser.new_page()


@pytest.fixture
def page(tab):
    """The tab, blank. A script error or a breach of the content security policy fails the test."""
    faults = []

    def note(message):
        # The browser also logs each 401 and each lost connection, which some tests cause.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    listeners = {"console": note, "pageerror": lambda error: faults.append(error.stack)}
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 1300, "height": 900})
    yield tab
    tab.mouse.move(0, 0)
    tab.goto("about:blank")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert faults == []
