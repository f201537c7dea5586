"""Every finding that the source builds is in the table of codes, and the page of codes shows that table."""

import ast
import runpy
from pathlib import Path
from string import Formatter

import pytest

from contracts.codes import CODES, SECTIONS
from contracts.findings import finding

ROOT = Path(__file__).parents[2]
PACKAGES = ("contracts", "portfolio", "executors", "gateway", "ordergate")
SOURCES = [path for package in PACKAGES for path in sorted((ROOT / package).rglob("*.py"))]


def calls_to(name, tree):
    imports = [alias for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) for alias in node.names]
    names = {name} | {alias.asname for alias in imports if alias.name == name and alias.asname}
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    return [call for call in calls if getattr(call.func, "id", None) in names or getattr(call.func, "attr", "") == name]


def codes_in(node):
    """The codes that an expression can be, with None for one that is not written out."""
    if isinstance(node, ast.IfExp):
        return codes_in(node.body) + codes_in(node.orelse)
    return [node.value if isinstance(node, ast.Constant) else None]


def faults_in(source):
    tree = ast.parse(source)
    faults = [f"{call.lineno}: build it with finding()" for call in calls_to("Finding", tree)]
    for call in calls_to("finding", tree):
        given = {keyword.arg for keyword in call.keywords}
        for code in codes_in(call.args[0]):
            if code is None:
                faults.append(f"{call.lineno}: write the code out, so that it can be checked")
            elif code not in CODES:
                faults.append(f"{call.lineno}: {code} is not registered")
            elif missing := {name for _, name, _, _ in Formatter().parse(CODES[code].message) if name} - given:
                faults.append(f"{call.lineno}: {code} lacks {', '.join(sorted(missing))}")
    return faults


def test_every_finding_in_the_source_is_registered_and_complete():
    sources = {path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8") for path in SOURCES}
    del sources["contracts/findings.py"]
    assert calls_to("finding", ast.parse(sources["gateway/parsing/judge.py"]))
    assert [f"{name}:{fault}" for name, source in sources.items() for fault in faults_in(source)] == []


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        ('finding("invented")', "invented is not registered"),
        ('findings.finding("ticker_missing" if x else "invented")', "invented is not registered"),
        ('from contracts.findings import finding as f; f("invented")', "invented is not registered"),
        ('finding("pct_out_of_range", pct=0)', "pct_out_of_range lacks action"),
        ("finding(code)", "write the code out, so that it can be checked"),
        ('Finding("no_quote", "repair", "fine")', "build it with finding()"),
    ],
)
def test_the_walk_finds_each_kind_of_fault(source, fault):
    assert faults_in(source) == [f"1: {fault}"]


def test_an_unregistered_code_blocks():
    assert finding("invented").disposition == "block"


def test_no_code_is_registered_twice():
    assert len(CODES) == sum(map(len, SECTIONS.values()))


def test_a_message_is_one_short_line_of_utf8_whatever_its_details():
    message = finding("no_decision", detail="a\n\x1b[2J\ud800\u202e" + "x" * 10_000).message
    assert r"a\n\x1b[2J\ud800\u202e" in message
    assert len(message.encode()) < 300


def test_the_generated_tables_are_current():
    script = runpy.run_path(str(ROOT / "scripts" / "write_docs_tables.py"))
    for path, text in script["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "run python scripts/write_docs_tables.py"
