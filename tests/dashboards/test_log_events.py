import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
LOGGED = re.compile(r'(?:\blog\.(?:info|warning|error|exception)\(\s*|"event": )"(\w+)"')


def test_the_manual_lists_exactly_the_events_that_are_logged():
    logged = {name for file in (ROOT / "gateway").rglob("*.py") for name in LOGGED.findall(file.read_text("utf-8"))}
    section = (ROOT / "docs/monitoring.md").read_text("utf-8").partition("\n## Logs\n")[2]
    first_cells = re.findall(r"^\| (.*?) \|", section, re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(first_cells))) == logged
