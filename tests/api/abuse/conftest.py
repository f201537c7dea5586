import pytest

from tests.harness import Gateway


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("abused")) as running:
        yield running
        assert {it["event"] for it in running.logs() if it["level"] == "error"} == set()
