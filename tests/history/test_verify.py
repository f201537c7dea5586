"""`ordergate audit verify` names each kind of tampering."""

import re
import zlib
from hashlib import sha256

import pytest

from gateway.storage.checkpoints import CHECKPOINT_FORMAT
from tests.harness import Gateway, buy, eventually
from tests.history.stores import edit, process, rewrite, seq, verify


def swap(table, column, old, new):
    return f"UPDATE {table} SET {column} = CAST(replace(CAST({column} AS TEXT), '{old}', '{new}') AS BLOB)"


def test_a_live_store_verifies_and_shows_its_head(live, day):
    ((last, hash),) = edit(live, "SELECT seq, hash FROM journal ORDER BY seq DESC LIMIT 1")
    result = process("audit", "verify", "--db", live, "--expect", f"{last}:{hash.hex()}", text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert f"{last} journal entries and {len(day)} decisions" in result.stdout
    assert result.stdout.endswith(f"Head: {last}:{hash.hex()}\n")


UNKNOWN = "has a row that the journal does not know"
TAMPERING = [
    (swap("journal", "body", "100000", "900000"), "journal entry 1 does not match its hash"),
    ("UPDATE journal SET hash = 7 WHERE seq = 4", "journal entry 4 does not match its hash"),
    ("DELETE FROM journal WHERE seq = 3", "journal entry 3 is missing"),
    ("DELETE FROM journal WHERE seq >= {last_seq}", f"decisions {UNKNOWN}: seq {{last_seq}}"),
    ("DELETE FROM journal", UNKNOWN),
    ("INSERT INTO journal VALUES (-1, x'00', x'00')", "has an entry -1"),
    (swap("decisions", "reply", "rejected", "admitted"), "decision {first} does not match its digest"),
    (swap("decisions", "context", '"505"', '"506"'), "decision {tripped} does not match its digest"),
    ("DELETE FROM decisions WHERE status = 'refused'", "decision {refused} is missing"),
    (swap("responses", "body", "rather", "surely"), "raw response of decision {refused} does not match"),
    ("DELETE FROM responses WHERE seq > {first_seq}", "raw response of decision {refused} is missing"),
    ("INSERT INTO responses VALUES ({listing_seq}, x'00')", f"responses {UNKNOWN}: seq {{listing_seq}}"),
    (
        "UPDATE decisions SET bot = 'beta'",
        "{first} differs in the table decisions: bot is 'beta', and the journal gives",
    ),
    ("UPDATE decisions SET key = NULL", "{first} differs in the table decisions: key is nothing"),
    ("UPDATE decisions SET time = time + 1 WHERE account = 'other'", "{resting} differs in the table decisions: time"),
    ("UPDATE decisions SET parent = NULL", "{listing} differs in the table decisions: parent"),
    ("DELETE FROM decision_codes WHERE code = 'halted'", "the code halted of decision {last} is missing"),
    ("INSERT INTO decision_codes (code, seq) VALUES ('new', 2)", f"decision_codes {UNKNOWN}: seq 2 and code 'new'"),
    ("INSERT INTO decision_codes (code, seq) VALUES ('halted', 'x')", f"decision_codes {UNKNOWN}: seq 'x'"),
    ("UPDATE orders SET status = 'open' WHERE status = 'cancelled'", "order {dropped}-0 differs in the table orders"),
    (swap("orders", "body", '"1440.72', '"1340.72'), "is 1340.72, and the journal gives 1440.72"),
    ("UPDATE orders SET body = NULL", "-0 differs in the table orders: body is nothing"),
    ("UPDATE orders SET account = 'other' WHERE body IS NULL", "the orders of decision {first} differs"),
    ("DELETE FROM orders WHERE body IS NULL", "the orders of decision {first} is missing"),
    ("DELETE FROM orders WHERE account = 'other'", "order {resting}-0 is missing"),
    ("INSERT INTO orders VALUES (5, 'paper', 'filled', x'00')", f"orders {UNKNOWN}: position 5"),
    ("INSERT INTO orders VALUES (999999999, 'paper', 'filled', x'00')", f"orders {UNKNOWN}: position 999999999"),
    (swap("policies", "body", "30000", "90000"), "limits.max_order_notional is 90000, and the journal gives 30000"),
    ("UPDATE policies SET author = char(27) || '[2J'", "policy revision 1 differs in the table policies: author"),
    ("INSERT INTO policies SELECT 2, time, author, source, body FROM policies", f"policies {UNKNOWN}: revision 2"),
    ("DELETE FROM controls WHERE name = 'QQQ'", "the state change of ticker QQQ is missing"),
    (f"INSERT INTO checkpoints VALUES ({CHECKPOINT_FORMAT}, x'00', x'00')", "does not match its digest"),
]


@pytest.mark.parametrize(("sql", "named"), TAMPERING)
def test_tampering_is_named(copy, day, sql, named):
    names = {name: it["id"] for name, it in day.items()} | {f"{name}_seq": seq(it) for name, it in day.items()}
    edit(copy, sql.format_map(names))
    status, output = verify(copy)
    assert (status, "\x1b" in output) == (1, False)
    assert named.format_map(names) in output


@pytest.mark.parametrize("early", ["UPDATE decisions SET model = 'm2'", "DELETE FROM orders"])
def test_the_earlier_of_two_differences_is_named(copy, day, early):
    edit(copy, early)
    edit(copy, "UPDATE responses SET body = x'00' WHERE seq = ?", seq(day["last"]))
    assert day["first"]["id"] in verify(copy)[1]


def test_a_chain_rewritten_whole_is_caught_only_by_a_noted_head(copy):
    head = verify(copy)[1].split()[-1]
    rewrite(copy, b'"amount":"5000"', b'"amount":"9000"')
    assert verify(copy)[0] == 0
    status, output = verify(copy, "--expect", head)
    assert (status, "not the one expected" in output) == (1, True)
    assert "and --expect names entry 999" in verify(copy, "--expect", f"999:{'0' * 64}")[1]
    assert verify(copy, "--expect", head[:-1])[0] == 2


def test_a_rewritten_chain_must_still_add_up(copy, day):
    rewrite(copy, b'"reserved_cash":"15000', b'"reserved_cash":"915000')
    assert f"entry {seq(day['first'])} cannot have happened: its OrderPlaced" in verify(copy)[1]


def test_an_unknown_event_is_no_proof_of_tampering(copy):
    rewrite(copy, b"CashMoved", b"DividendPaid")
    status, output = verify(copy)
    assert (status, "newer version" in output) == (2, True)


def test_a_long_journal_and_the_balances_of_its_checkpoint(tmp_path):
    with Gateway(tmp_path) as gateway:
        resting = gateway.submit(buy("QQQ", quantity=1, limit_price=390, time_in_force="gtc"))
        for _ in range(999):
            gateway.call("POST", "/v1/accounts/paper/transfers", {"amount": "1", "reason": "interest"})
        gateway.call("PUT", "/v1/quotes", {"QQQ": "389"})
        db = tmp_path / gateway.db
        eventually(lambda: edit(db, "SELECT 1 FROM checkpoints"))
    assert re.search(r"checkpoint at entry 100\d agrees", verify(db)[1])

    ((body,),) = edit(db, "SELECT body FROM checkpoints")
    forged = zlib.compress(zlib.decompress(body).replace(b'"portfolio":{"cash":"100', b'"portfolio":{"cash":"900'))
    edit(db, "UPDATE checkpoints SET body = ?, digest = ?", forged, sha256(forged).digest())
    assert re.search(r"accounts.paper.portfolio.cash is 900(\d+), and the journal gives 100\1", verify(db)[1])

    edit(db, "DELETE FROM checkpoints")
    edit(db, "UPDATE orders SET status = 'open'")
    assert f"order {resting['id']}-0 differs in the table orders: status is 'open'" in verify(db)[1]
