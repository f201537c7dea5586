import pytest

from tests.harness import Gateway
from tests.history.stores import LIMITED, busy_day, ordergate


@pytest.fixture(scope="package")
def served(tmp_path_factory):
    """A running gateway, and the decisions of its day."""
    with Gateway(tmp_path_factory.mktemp("audit"), LIMITED) as gateway:
        yield gateway, busy_day(gateway)


@pytest.fixture
def day(served):
    return served[1]


@pytest.fixture
def live(served):
    return served[0].folder / served[0].db


@pytest.fixture
def copy(live, tmp_path):
    assert ordergate("backup", "--db", live, tmp_path / "copy.db").exit_code == 0
    return tmp_path / "copy.db"
