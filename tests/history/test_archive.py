"""`ordergate archive` loses nothing, and `audit verify` tells what was archived from what was deleted."""

import asyncio
import base64
import csv
import gzip
import io
import json
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from contracts.amounts import ONE
from gateway.core.decide import Submission
from gateway.core.risk_events import CashMoved
from gateway.history import archive_file, archiving
from gateway.storage import schema
from tests.assistant.conversation import Chat
from tests.harness import CONFIG, DECISIONS, Gateway, buy, outcomes
from tests.history.stores import LIMITED, edit, ordergate, process, seq, verify
from tests.llm.scripted import ScriptedModel, proposes
from tests.storage.test_store import loaded, opened, running, spend

EVERYTHING = "--before", "2199-01-01"
RESPONSES = "SELECT seq, body FROM responses ORDER BY seq"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "old.jsonl.gz"


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, copy):
    if request.param == "sqlite":
        return copy
    url = request.getfixturevalue("postgres_url")
    assert ordergate("migrate", "--from", copy, "--to", url).exit_code == 0
    return url


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(archive_file, "_CHUNK_ROWS", 2)


def archive(db, file, *age):
    result = ordergate("archive", file, "--db", db, *(age or EVERYTHING))
    return result.exit_code, result.output


def fetch(db, sql):
    async def read():
        async with opened(str(db)) as store:
            return await store.database.fetch(sql)

    return asyncio.run(read())


def lines(file):
    return [json.loads(line) for line in gzip.decompress(file.read_bytes()).splitlines()]


def rewrite_file(file, change):
    file.write_bytes(gzip.compress("".join(json.dumps(it) + "\n" for it in change(lines(file))).encode()))


def stop_at(monkeypatch, name, call):
    """Ctrl-C inside a transaction, after `call - 1` of them."""
    real, calls = getattr(archiving, name), []

    async def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) == call:
            raise KeyboardInterrupt
        return await real(*arguments)

    monkeypatch.setattr(archiving, name, interrupted)


def test_out_and_back(db, file, small_batches):
    before, passed = fetch(db, RESPONSES), verify(db)
    assert archive(db, file)[0] == 0
    assert fetch(db, RESPONSES) == []
    assert [(it["seq"], it["response"].encode()) for it in lines(file)] == before
    status, output = verify(db)
    assert (status, output.splitlines()[-1]) == (0, passed[1].splitlines()[-1])
    assert output.count("NOT CHECKED") == 1 and f"{len(before)} raw responses are recorded as archived" in output
    assert verify(db, "--require-archives")[0] == 1
    status, output = verify(db, "--archive", file.parent, "--require-archives")
    assert (status, "NOT CHECKED" in output) == (0, False)

    assert f"Restored {len(before)} raw" in ordergate("unarchive", file, "--db", db).output
    assert "Restored 0 raw" in ordergate("unarchive", file, "--db", db).output
    assert (fetch(db, RESPONSES), verify(db)) == (before, passed)


@pytest.mark.parametrize("batch", [1, 3])
def test_interrupted_runs_are_finished_by_the_next(db, file, small_batches, monkeypatch, batch):
    before, rest = fetch(db, RESPONSES), file.with_name("rest.jsonl.gz")
    stop_at(monkeypatch, "remove", batch)
    status, output = archive(db, file)
    assert (status, "nothing lost" in output, verify(db)[0]) == (2, True, 0)
    assert fetch(db, RESPONSES) == before[2 * (batch - 1) :]
    assert "exists already" in archive(db, file)[1]
    assert archive(db, rest)[0] == verify(db, "--archive", file.parent, "--require-archives")[0] == 0

    stop_at(monkeypatch, "put_back", 2)
    assert (ordergate("unarchive", rest, "--db", db).exit_code, verify(db)[0]) == (2, 0)
    assert ordergate("unarchive", rest, file, "--db", db).exit_code == 0
    assert (fetch(db, RESPONSES), fetch(db, "SELECT file FROM archives")) == (before, [])


def test_only_what_is_old_goes_and_a_restored_part_can_go_again(tmp_path):
    async def three_days():
        async with running(db) as engine:
            for day in (1, 2, 3):
                engine.writer._clock = lambda day=day: engine.clock().replace(day=2 + day)
                await engine.decide(spend(day))
                await engine.decide(Submission("paper", b"\xff" * day))

    db, files = str(tmp_path / "gateway.db"), [tmp_path / f"{name}.jsonl.gz" for name in "abc"]
    asyncio.run(three_days())
    before = edit(db, RESPONSES)
    assert "Would archive 2 raw" in archive(db, files[0], "--before", "2026-03-04T15:00:00Z", "--dry-run")[1]
    assert "no file was written" in archive(db, files[0], "--before", "2026-03-03")[1]
    assert "Archived 2 raw" in archive(db, files[0], "--before", "2026-03-04T15:00:00Z")[1]
    assert "Archived 2 raw" in archive(db, files[1], "--before", "2026-03-05")[1]
    (config := tmp_path / "other.toml").write_text(CONFIG)
    later = ordergate("replay", "--db", db, "--config", config, "--since", "2026-03-05")
    assert (later.exit_code, "Replayed 2 decisions" in later.output) == (0, True)
    assert base64.b64decode(lines(files[1])[1]["response_base64"]) == b"\xff\xff"
    assert ordergate("unarchive", files[0], "--db", db).exit_code == 0
    assert "Archived 4 raw" in archive(db, files[2], "--older-than", "0h")[1]
    assert "archived in b.jsonl.gz" in verify(db, "--archive", files[2], "--require-archives")[1]
    assert ordergate("unarchive", *files[1:], "--db", db).exit_code == 0
    assert (edit(db, RESPONSES), edit(db, "SELECT * FROM archives")) == (before, [])


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("UPDATE responses SET body = x'00' WHERE seq = {}", "does not match its digest"),
        ("DELETE FROM responses WHERE seq = {}", "was not archived"),
    ],
)
def test_a_damaged_store_is_not_archived_over(copy, day, file, sql, named):
    edit(copy, sql.format(seq(day["refused"])))
    before = edit(copy, RESPONSES)
    status, output = archive(copy, file)
    assert (status, named in output, edit(copy, RESPONSES)) == (1, True, before)
    assert [it.name for it in file.parent.iterdir()] == [copy.name]


def test_a_row_that_the_file_lacks_is_not_deleted(copy, day, file):
    edit(copy, "INSERT INTO responses VALUES (?, x'00')", seq(day["listing"]))
    before = edit(copy, RESPONSES)
    assert (archive(copy, file)[0], edit(copy, RESPONSES)) == (2, before)


@pytest.mark.parametrize("loss", [lambda found: found[:-1], lambda found: [found[0] | {"response": ""}, *found[1:]]])
def test_a_file_that_reads_back_wrong_deletes_nothing(copy, file, monkeypatch, loss):
    monkeypatch.setattr(archiving, "_forget_cached", lambda path: rewrite_file(path, loss))
    before = edit(copy, RESPONSES)
    assert archive(copy, file)[0] != 0 and edit(copy, RESPONSES) == before


def test_a_full_disk_leaves_no_file_and_every_row(copy, file):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    before = edit(copy, RESPONSES)
    result = process("archive", file, "--db", copy, *EVERYTHING, preexec_fn=no_room, text=True)
    assert (result.returncode, "cannot write" in result.stderr, edit(copy, RESPONSES)) == (2, True, before)
    assert [it.name for it in file.parent.iterdir()] == [copy.name]


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("DELETE FROM archives", "is missing, and was not archived"),
        ("UPDATE archives SET last_seq = last_seq - 1", "does not match its seal"),
        ("UPDATE archives SET first_seq = 1", "does not match its seal"),
        ("UPDATE archives SET file = 'other.jsonl.gz'", "does not match its seal"),
        ("UPDATE archives SET first_seq = 'x'", "was not archived"),
        ("INSERT INTO archives SELECT 900, 999, file, older_than, seal FROM archives", "does not match its seal"),
    ],
)
def test_an_edited_record_of_an_archive_is_named(copy, file, sql, named):
    archive(copy, file)
    edit(copy, sql)
    status, output = verify(copy)
    assert (status, named in output) == (1, True)


def test_a_deletion_does_not_pass_for_an_archive(copy, day):
    edit(copy, "DELETE FROM responses WHERE seq = ?", gone := seq(day["refused"]))
    edit(copy, "INSERT INTO archives SELECT seq, seq, 'a.jsonl.gz', 0, hash FROM journal WHERE seq = ?", gone)
    assert verify(copy)[0] == ordergate("replay", "--db", copy).exit_code - 1 == 1


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda found: [found[0] | {"response": "{}"}, *found[1:]], "does not match its digest"),
        (lambda found: [found[0] | {"steps": "[]"}, *found[1:]], "do not match their digest"),
        (lambda found: [found[0] | {"account": "other"}, *found[1:]], "is it from another store?"),
        (lambda found: [*found, found[0]], "out of order"),
        (lambda found: [found[0] | {"seq": 10**30}], "not in the journal"),
        (lambda found: found[:1] + found[2:], "no file that was given holds"),
        (lambda found: found[:-1], "no file that was given holds"),
        (lambda found: [], "is empty"),
        (lambda found: [7], "damaged at line 1"),
    ],
)
def test_an_edited_file_is_named_and_restores_nothing_wrong(copy, file, change, named):
    archive(copy, file)
    rewrite_file(file, change)
    status, output = verify(copy, "--archive", file, "--require-archives")
    assert (status, named in output) == (1, True)
    ordergate("unarchive", file, "--db", copy)
    assert verify(copy)[0] == 0


def test_a_file_cut_short_is_named(copy, file):
    archive(copy, file)
    file.write_bytes(file.read_bytes()[:-4])
    assert "is damaged" in verify(copy, "--archive", file)[1]


@pytest.mark.parametrize(
    ("name", "options", "named"),
    [
        ("a.jsonl.gz", ["--dry-run"], "either --older-than or --before"),
        ("a.jsonl.gz", ["--older-than", "1d", *EVERYTHING], "either --older-than or --before"),
        ("a.jsonl.gz", ["--older-than", "6m"], "days or hours"),
        ("copy.db-wal", EVERYTHING, "ends in .jsonl.gz"),
        ("missing/a.jsonl.gz", EVERYTHING, "cannot write"),
    ],
)
def test_misuse(copy, name, options, named):
    status, output = archive(copy, copy.parent / name, *options)
    assert (status, named in output) == (2, True)


def test_the_commands_that_read_responses_name_the_file(db, day, file, tmp_path):
    (config := tmp_path / "other.toml").write_text(LIMITED)
    archive(db, file)
    exported = [
        json.loads(it) for it in ordergate("export", "decisions", "--db", db, "--format", "jsonl").output.splitlines()
    ]
    gone = {it["id"] for it in exported if (it["response"], it.get("archived_in")) == (None, file.name)}
    assert gone == {it["id"] for name, it in day.items() if name not in ("listing", "approved")}
    rows = csv.DictReader(io.StringIO(ordergate("export", "decisions", "--db", db).output))
    assert [it["archived_in"] for it in rows].count(file.name) == len(gone)
    replayed, what_if = ordergate("replay", "--db", db), ordergate("replay", "--db", db, "--config", config)
    assert replayed.exit_code == 0 and f"{len(gone)} decisions not replayed: archived in {file.name}" in replayed.output
    assert what_if.exit_code == 2 and f"is archived in {file.name}" in what_if.output


def test_copies_of_the_store_name_the_file(copy, file, postgres_url):
    archive(copy, file)
    backup = copy.with_name("backup.db")
    assert file.name in ordergate("backup", "--db", copy, backup).output
    assert file.name in ordergate("migrate", "--from", backup, "--to", postgres_url).output
    assert verify(postgres_url, "--archive", file, "--require-archives")[0] == 0


def test_a_running_gateway_trades_through_it_and_says_what_is_archived(tmp_path, file):
    with (
        ScriptedModel(proposes(buy("SPY", quantity=1))) as model,
        Gateway(tmp_path, CONFIG + model.config()) as gateway,
    ):
        db, asking = tmp_path / gateway.db, buy("SAN", quantity=1)
        asked = gateway.submit(asking, buy("SPY", quantity=1, order_type="market"), key="once")
        ask = {"messages": [{"role": "user", "content": "Go."}]}
        proposed = gateway.call("POST", "/v1/accounts/paper/proposals", ask).body
        paths = [f"/v1/decisions/{it['id']}" for it in (asked, proposed)]
        whole = gateway.get(paths[1])
        with ThreadPoolExecutor() as pool:
            archiver = pool.submit(process, "archive", file, "--db", db, *EVERYTHING)
            while not archiver.done():
                assert outcomes(gateway.submit(buy("SPY", quantity="0.01"))) == ["admitted"]
        assert archiver.result().returncode == 0 and edit(db, "SELECT * FROM loop_steps") == []

        assert gateway.submit(asking, buy("SPY", quantity=1, order_type="market"), key="once") == asked
        assert gateway.call("POST", DECISIONS, "other", {"Idempotency-Key": "once"}).status == 409
        question = asked["verdicts"][0]["question"]["id"]
        answered = gateway.call("POST", f"/v1/questions/{question}/answer", {"option": "SAN.PA"}).body
        assert outcomes(answered) == ["admitted"]
        for record in map(gateway.get, [*paths, f"/v1/decisions/{answered['id']}"]):
            assert (record["raw"], record["archived_in"], record["verdicts"][-1]["fields"]) == (None, file.name, [])
        assert file.name in gateway.call("POST", "/v1/replay", {"config": CONFIG}).body
        assert file.name in json.dumps(Chat(gateway)("replay with max order notional 100"))

        assert process("unarchive", file, "--db", db).returncode == 0
        assert gateway.get(paths[1]) == whole and whole["loop"]["steps"]
        assert verify(db, "--archive", file)[0] == 0


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_store_from_before_archives_is_upgraded(kind, request, tmp_path, file, monkeypatch):
    async def trade():
        async with running(db) as engine:
            await engine.decide(spend(1))

    db = str(tmp_path / "gateway.db") if kind == "sqlite" else request.getfixturevalue("postgres_url")
    with monkeypatch.context() as earlier:
        earlier.setattr(schema, "MIGRATIONS", {1: schema.MIGRATIONS[1]})
        asyncio.run(trade())
    assert "run `ordergate serve` once" in archive(db, file)[1]
    asyncio.run(loaded(db))
    assert archive(db, file)[0] == verify(db, "--archive", file, "--require-archives")[0] == 0


def test_once_every_response_is_back_from_any_files_nothing_is_left_archived(tmp_path):
    async def two_days_with_a_transfer_between():
        async with running(db) as engine:
            for day in (3, 4):
                engine.writer._clock = lambda day=day: engine.clock().replace(day=day)
                await engine.run(lambda tx: tx.emit(CashMoved("paper", ONE, "test", "between")))
                await engine.decide(spend(day))

    db, (first, second, both, again) = str(tmp_path / "gateway.db"), (tmp_path / f"{it}.jsonl.gz" for it in "abcd")
    asyncio.run(two_days_with_a_transfer_between())
    assert archive(db, first, "--before", "2026-03-04")[0] == archive(db, second)[0] == 0
    assert ordergate("unarchive", first, second, "--db", db).exit_code == archive(db, both)[0] == 0
    assert verify(db, "--archive", first, "--archive", second, "--require-archives")[0] == 0
    assert verify(db, "--archive", first, "--require-archives")[0] == 1
    assert ordergate("unarchive", first, second, "--db", db).output.count("Restored 1 raw") == 2
    assert verify(db, "--require-archives")[0] == archive(db, again)[0] == 0
