"""How the commands open a store, and `ordergate backup`."""

import sqlite3
import threading
from contextlib import closing

import pytest

from tests.harness import Gateway, buy, eventually
from tests.history.stores import edit, ordergate, process

COMMANDS = [("audit", "verify"), ("export",), ("replay",), ("backup", "new.db")]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.endswith("-shm")}


@pytest.mark.parametrize("command", COMMANDS)
def test_what_is_no_store_is_refused_and_left_alone(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("not a database, but long enough to look at " * 9)
    edit(tmp_path / "foreign", "CREATE TABLE notes (text)")
    before = contents(tmp_path)
    reasons = {"missing": "no such file", ".": "no such file", "text": "not a database"}
    for db, why in (reasons | dict.fromkeys(["empty", "foreign"], "not an ordergate store")).items():
        result = ordergate(*command, "--db", db)
        assert (result.exit_code, result.stdout, why in result.stderr) == (2, "", True), result.stderr
    assert "ordergate.db" in ordergate(*command).stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("number", "why"), [(999, "upgrade it"), (0, "an earlier version")])
def test_another_format_is_never_migrated_and_can_be_backed_up(copy, number, why):
    edit(copy, "DELETE FROM migrations")
    edit(copy, "INSERT INTO migrations VALUES (?)", number)
    result = ordergate("audit", "verify", "--db", copy)
    assert (result.exit_code, why in result.stderr) == (2, True)
    assert ordergate("backup", "--db", copy, copy.with_name("again.db")).exit_code == 0
    assert edit(copy, "SELECT * FROM migrations") == [(number,)]


def test_reading_changes_no_file_after_a_crash_or_a_clean_stop(tmp_path):
    with Gateway(tmp_path) as gateway:
        gateway.submit(buy("SPY", pct=1))
    for is_clean in (False, True):
        if is_clean:
            edit(tmp_path / gateway.db, "PRAGMA wal_checkpoint")
        before = contents(tmp_path)
        assert ("gateway.db-wal" in before) != is_clean
        for command in COMMANDS[:3]:
            assert ordergate(*command, "--db", tmp_path / gateway.db).exit_code == 0
        assert contents(tmp_path) == before


def test_under_load_each_command_sees_one_moment_and_a_backup_serves(tmp_path):
    stop, answered = threading.Event(), []

    def trade():
        while not stop.is_set():
            order = gateway.submit(buy("SPY", quantity="0.001", limit_price=1))["verdicts"][0]["order"]
            answered.append(order)
            gateway.call("DELETE", f"/v1/orders/{order['id']}")

    with Gateway(tmp_path) as gateway:
        db, trader = tmp_path / gateway.db, threading.Thread(target=trade)
        trader.start()
        try:
            eventually(lambda: len(answered) > 20)
            known = answered[-1]["id"].partition("-")[0]
            for command in [("backup", tmp_path / "a b?#.db"), *[("audit", "verify"), ("replay",)] * 2]:
                result = process(*command, "--db", db)
                assert result.returncode == 0, result
        finally:
            stop.set()
            trader.join()
    assert [path.name for path in tmp_path.iterdir() if "gateway" not in path.name and path.name != "log"] == [
        "a b?#.db"
    ]
    assert ordergate("audit", "verify", "--db", tmp_path / "a b?#.db").exit_code == 0
    with Gateway(tmp_path, db="a b?#.db") as restored:
        assert restored.get(f"/v1/decisions/{known}")["id"] == known


def test_a_backup_never_overwrites(live, tmp_path):
    (tmp_path / "taken").write_text("mine")
    (tmp_path / "stale-wal").write_text("of another store")
    (tmp_path / "link").symlink_to(tmp_path / "nowhere")
    for dest in ("taken", "stale", "link", "no/folder", ".", live):
        assert ordergate("backup", "--db", live, tmp_path / dest).exit_code == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "stale-wal", "taken"]
    assert (tmp_path / "taken").read_text() == "mine"
    assert "pg_dump" in ordergate("backup", "--db", "postgresql:///gate", tmp_path / "new").stderr


def test_a_backup_that_fails_half_way_leaves_nothing(live, tmp_path):
    resource = pytest.importorskip("resource")
    limit = 40_000
    result = process(
        "backup",
        "--db",
        live,
        tmp_path / "new",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert (result.returncode, b"cannot copy" in result.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_a_damaged_store_is_not_backed_up(copy):
    with closing(sqlite3.connect(copy)) as connection:
        ((page,),) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'orders'")
        ((size,),) = connection.execute("PRAGMA page_size")
    with copy.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * 64)
    assert ordergate("backup", "--db", copy, copy.with_name("new")).exit_code == 2
    assert list(copy.parent.iterdir()) == [copy]
