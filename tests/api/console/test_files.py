import re
from importlib.resources import files

import pytest

from tests.api.team import ACCOUNTS, entries
from tests.harness import Gateway

SOURCES = {file.name: file.read_text("utf-8") for file in files("gateway.api").joinpath("console").iterdir()}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("files"), ACCOUNTS + entries()) as running:
        yield running


def test_every_file_is_served_without_a_token_under_a_strict_policy(gateway):
    for path, name in [("/", "index.html"), *((f"/console/{name}", name) for name in SOURCES)]:
        response = gateway.call("GET", path)
        assert (response.status, response.body) == (200, SOURCES[name])
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "trusted-types 'none'" in policy and "unsafe" not in policy


@pytest.mark.parametrize("name", ["missing.js", "..%2Fserver.py", "..%2Fconsole%2Fmain.js"])
def test_nothing_else_is_served(gateway, name):
    assert gateway.call("GET", f"/console/{name}").status == 404


def test_no_file_names_another_host():
    assert set(re.findall(r"https?://[^\s\"']+", "".join(SOURCES.values()))) == {"http://www.w3.org/2000/svg"}
