"""A decision whose response has been archived, in a real browser."""

from playwright.sync_api import expect

from tests.api.console.pages import region
from tests.harness import Gateway, buy
from tests.history.stores import process


def test_the_record_names_the_file_as_text(page, tmp_path):
    with Gateway(tmp_path) as gateway:
        decision, file = gateway.submit(buy("SPY", quantity=1)), tmp_path / "<b>old.jsonl.gz"
        assert process("archive", file, "--db", tmp_path / gateway.db, "--before", "2199-01-01").returncode == 0
        page.goto(f"{gateway.url}/#/decisions/{decision['id']}")
        expect(region(page, "Response")).to_contain_text(f"ArchivedThe response was moved to {file.name}.")
        expect(page.locator(".verdict.admitted")).to_contain_text("1 of 1")
