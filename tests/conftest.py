import os

import pytest
from hypothesis import HealthCheck, settings

from contracts.amounts import use_exact_arithmetic
from tests.harness import Gateway
from tests.llm.scripted import ScriptedModel
from tests.postgres import Cluster

use_exact_arithmetic()

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("brief", max_examples=25, derandomize=True, **_COMMON)
settings.register_profile("quick", max_examples=150, derandomize=True, **_COMMON)
settings.register_profile("long", max_examples=int(os.environ.get("HYPOTHESIS_EXAMPLES", 3000)), **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# A developer's own store must never be the default of a command under test.
os.environ.pop("ORDERGATE_DB", None)


def pytest_addoption(parser):
    parser.addoption("--no-servers", action="store_true", help="Skip a test when it starts a gateway process.")


@pytest.fixture(scope="session", autouse=True)
def no_servers(pytestconfig):
    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("--no-servers"):
            patch.setattr(Gateway, "__init__", lambda *_, **__: pytest.skip("it starts a server"))
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Again for each test, since one that calls CCXT directly changes the context."""
    use_exact_arithmetic()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with ScriptedModel() as model, pytest.MonkeyPatch.context() as patch:
        # It speaks plain HTTP, and each client would spend 50 ms on loading certificates.
        patch.delenv("SSL_CERT_FILE", raising=False)
        patch.setenv("SSL_CERT_DIR", str(tmp_path_factory.mktemp("no-certificates")))
        yield model


@pytest.fixture(scope="session")
def cluster():
    with Cluster() as running:
        yield running


@pytest.fixture
def postgres_url(cluster):
    """Where there is no store yet."""
    return cluster.new_schema()
