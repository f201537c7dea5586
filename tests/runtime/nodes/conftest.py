import pytest

from tests.harness import CONFIG, Gateway


@pytest.fixture
def node(tmp_path, postgres_url):
    """Starts one more real gateway process on the test's store."""
    started = []

    def start(name, config=CONFIG, env=None):
        started.append(gateway := Gateway(tmp_path / name, config, postgres_url, env))
        return gateway.start()

    yield start
    for gateway in started:
        if gateway.process.returncode is None:
            gateway.kill()
