"""A store that is restored as the manual says knows it, once for each restore."""

import shutil

from tests.api.team import set_state
from tests.harness import Gateway, buy, outcomes
from tests.history.stores import edit, ordergate, verify

ORDER = buy("SPY", quantity=1)


def assert_halted_once(folder, db):
    with Gateway(folder, db=str(db)) as gateway:
        (verdict,) = gateway.submit(ORDER)["verdicts"]
        assert verdict["code"] == "halted" and "restored from a backup" in verdict["reason"]
        assert gateway.get("/v1/accounts/paper/orders?working=true")["orders"] == []
        assert set_state(gateway, "accounts/paper", "active").status == 200
    with Gateway(folder, db=str(db)) as gateway:
        assert outcomes(gateway.submit(ORDER)) == ["admitted"]
    assert verify(db)[0] == 0


def test_a_sqlite_backup_and_a_backup_of_that(tmp_path, postgres_url):
    with Gateway(tmp_path) as gateway:
        gateway.submit(buy("SPY", quantity=1, limit_price=1))
        ordergate("backup", "--db", tmp_path / gateway.db, first := tmp_path / "first.db")
    assert_halted_once(tmp_path, shutil.copy(first, restored := tmp_path / "restored.db"))
    ordergate("backup", "--db", restored, second := tmp_path / "second.db")
    edit(second, "PRAGMA journal_mode = WAL")
    assert ordergate("migrate", "--from", second, "--to", postgres_url).exit_code == 0
    assert_halted_once(tmp_path, postgres_url)


def test_a_postgresql_dump(tmp_path, cluster):
    with Gateway(tmp_path, db=(url := cluster.new_database())) as gateway:
        assert outcomes(gateway.submit(ORDER)) == ["admitted"]
    assert_halted_once(tmp_path, cluster.restored(url))


def test_an_operator_can_say_that_it_was_restored(tmp_path):
    with Gateway(tmp_path) as gateway:
        set_state(gateway, "accounts/paper", "reducing", "winding down")
    with Gateway(tmp_path, options=["--restored"]) as gateway:
        (control,) = gateway.get("/v1/state")["controls"]
        assert (control["state"], control["tripped"]) == ("halted", "restored") and "winding down" in control["reason"]
