"""Every version leaves a store in tests/data/stores/, and this version must still serve each of them."""

import asyncio
import gzip
import json
import os
from decimal import Decimal
from importlib.metadata import version

import pytest

from tests.api.team import set_state
from tests.assistant.conversation import Chat
from tests.executors.alpaca import Alpaca
from tests.executors.standin import KEYS
from tests.harness import DECISIONS, Gateway, buy, eventually, outcomes
from tests.history.stores import edit, ordergate, verify
from tests.storage.samples import ARCHIVE, BROKER, STORE, STORES, figures
from tests.storage.test_store import loaded

each_sample = pytest.mark.parametrize("sample", sorted(STORES.glob("*/")), ids=lambda folder: folder.name)


@pytest.fixture
def expected(sample):
    return json.loads((sample / "expected.json").read_text())


@pytest.fixture
def db(sample, tmp_path):
    (path := tmp_path / "gateway.db").write_bytes(gzip.decompress((sample / STORE).read_bytes()))
    return path


def known(shown, expected):
    """`shown`, without the figures that were added to the list after `expected` was written."""
    if isinstance(shown, dict) and isinstance(expected, dict):
        return {key: known(shown.get(key), value) for key, value in expected.items()}
    return shown


def assert_sound(db, sample, expected):
    status, output = verify(db, "--expect", expected["head"], "--archive", sample / ARCHIVE, "--require-archives")
    assert status == 0, output
    replayed = ordergate("replay", "--db", db)
    assert (replayed.exit_code, "all reproduced" in replayed.output) == (0, True), replayed.output
    return output, replayed.output


def test_this_version_has_left_its_store():
    assert (STORES / version("ordergate") / STORE).exists(), "run scripts/write_sample_store.py"


@each_sample
def test_as_the_backup_that_it_is_it_waits_for_an_operator(sample, db):
    with Alpaca() as alpaca:
        config = (sample / "gateway.toml").read_text() + alpaca.account(BROKER)
        with Gateway(db.parent, config, env=os.environ | KEYS) as gateway:
            assert outcomes(gateway.submit(buy("AAPL", quantity=1))) == ["halted"]
            assert set_state(gateway, f"accounts/{BROKER}", "active").body["code"] == "not_reconciled"
            assert set_state(gateway, "accounts/paper", "active").status == 200


@each_sample
def test_it_is_served_and_trades_on(sample, expected, db):
    edit(db, "PRAGMA journal_mode = WAL")  # As the store that it was copied from is.
    edit(db, "PRAGMA user_version = 0")
    assert list(asyncio.run(loaded(str(db))).accounts["paper"].questions) == expected["questions"]
    # The stored broker's address is long gone, so the file gives a new one.
    with Alpaca() as alpaca:
        config = (sample / "gateway.toml").read_text() + alpaca.account(BROKER)
        with Gateway(db.parent, config, env=os.environ | KEYS) as gateway:
            assert known(figures(gateway), expected["figures"]) == expected["figures"]
            eventually(lambda: not gateway.get("/v1/accounts/paper/questions")["questions"])
            assert "expired" in Chat(gateway, name=expected["conversation"])("yes")["reply"]

            keyed = expected["keyed"]
            again = gateway.call(
                "POST", f"{DECISIONS}?{keyed['query']}", keyed["body"], {"Idempotency-Key": keyed["key"]}
            )
            assert again.body["id"] in expected["figures"]["decisions"]

            assert outcomes(gateway.submit(buy("AAPL", quantity=1), buy("MC.PA", quantity=1))) == ["admitted", "halted"]
            # The resting order buys 4 at 95, and the stop sells 2 at 290.
            assert gateway.call("PUT", "/v1/quotes", {"TLT": "95", "QQQ": "290"}).status == 200
            before, books = expected["figures"]["accounts"]["paper"], gateway.get("/v1/accounts/paper/portfolio")
            assert (Decimal(books["cash"]) - Decimal(before["cash"]), books["exits"]) == (-250 - 380 + 580, [])
            assert alpaca.posts == []
    assert_sound(db, sample, expected)


@each_sample
def test_it_verifies_replays_and_moves_to_postgresql(sample, expected, db, postgres_url):
    books = asyncio.run(loaded(str(db)))
    assert ARCHIVE in assert_sound(db, sample, expected)[1]
    assert ordergate("migrate", "--from", db, "--to", postgres_url).exit_code == 0
    assert edit(db, "DELETE FROM checkpoints RETURNING format")
    for store in (str(db), postgres_url):
        assert asyncio.run(loaded(store)) == books
        assert ordergate("unarchive", sample / ARCHIVE, "--db", store).exit_code == 0
        assert "not replayed" not in assert_sound(store, sample, expected)[1]


def test_orders_that_an_earlier_release_got_wrong_verify_and_replay_as_a_change_of_rule(tmp_path):
    (db := tmp_path / "gateway.db").write_bytes(gzip.decompress((STORES / "wrong-orders-0.1.0.db.gz").read_bytes()))
    assert verify(db)[0] == 0
    replayed = ordergate("replay", "--db", db)
    changed = [line for line in replayed.output.splitlines() if line.endswith("(a rule changed)")]
    assert (replayed.exit_code, len(changed)) == (0, 4), replayed.output
