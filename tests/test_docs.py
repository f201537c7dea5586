"""The links, paths and module names in the docs lead to something."""

import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FOLDERS = "benchmarks|contracts|dashboards|docs|examples|executors|fuzz|gateway|ordergate|portfolio|scripts|tests"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in re.findall(r"(?m)^#+ (.+)", prose(page))}


def leads_somewhere(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    return target.exists() and (not anchor or anchor in anchors(target))


def is_importable(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    links = re.findall(r"\]\((?!https?:)([^) ]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


@each_page
def test_paths_exist(page):
    paths = re.findall(rf"(?<![\w/.-])(?:{FOLDERS})/[\w/.-]*\w", page.read_text("utf-8"))
    made_later = ("fuzz/out", "dashboards/prometheus/ordergate.token")
    assert [path for path in paths if not (ROOT / path).exists() and not path.startswith(made_later)] == []


@each_page
def test_module_names_exist(page):
    names = re.findall(rf"(?:`|python -m )((?:{FOLDERS})(?:\.\w+)+)", page.read_text("utf-8"))
    # A bot's files, the default store, and the name of an entry point group.
    modules = [name for name in names if not re.search(r"\.(py|toml|db|env)$|^ordergate\.executors$", name)]
    assert [name for name in modules if not is_importable(name)] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.+?\]\((docs/[\w-]+\.md)\)", PAGES[0].read_text("utf-8"))
    assert sorted(ROOT / path for path in listed) == PAGES[1:]


def test_the_pages_that_code_and_examples_name_exist():
    files = [it for folder in FOLDERS.split("|") for it in (ROOT / folder).rglob("*")]
    texts = [it.read_text("utf-8") for it in files if it.suffix in (".py", ".toml", ".yml", ".json", ".js")]
    named = {path for text in texts for path in re.findall(r"\bdocs/[\w-]+\.md", text)}
    assert named and [path for path in named if not (ROOT / path).exists()] == []
