"""Shorthand for driving the console."""

import re

from tests.harness import eventually

MARKUP = "<img src=x onerror=alert(1)><script>alert(1)</script>"


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def confirm(page, verb):
    button(page.get_by_role("dialog"), verb).click()


def poll_now(page):
    """As on coming back to the tab, which spares the wait for the next poll."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def shows(page, part, pattern):
    """Waits for `part` to match, polling sooner than the page would."""

    def matches():
        if any(re.search(pattern, text) for text in part.all_text_contents()):
            return True
        poll_now(page)
        page.wait_for_timeout(250)
        return False

    eventually(matches)
