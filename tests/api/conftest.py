from itertools import count

import pytest

from tests.harness import CONFIG, Gateway

_SPARE_ACCOUNTS = 100
_SPARE = """
[accounts.spare{}]
cash = "100000"
positions.GLD = {{ quantity = "100", avg_price = "180" }}
"""
_numbers = count()


@pytest.fixture(scope="session")
def gateway(tmp_path_factory):
    """One server for many tests. They leave the account `paper` and the quotes as they found them."""
    config = CONFIG + "".join(map(_SPARE.format, range(_SPARE_ACCOUNTS)))
    with Gateway(tmp_path_factory.mktemp("http"), config) as running:
        yield running


@pytest.fixture
def account():
    """An account that no other test uses, with 100,000 in cash and 100 GLD."""
    return f"spare{next(_numbers)}"


@pytest.fixture
def decisions(account):
    return f"/v1/accounts/{account}/decisions"
