"""`ordergate export`."""

import base64
import csv
import io
import json
from decimal import Decimal
from hashlib import sha256

import pytest

from gateway.history.spreadsheet import csv_lines
from tests.harness import DECISIONS, Gateway, buy
from tests.history.stores import edit, ordergate, process


def rows(db, *options):
    result = ordergate("export", "--db", db, *options)
    assert (result.exit_code, result.stdout_bytes[:3]) == (0, b"\xef\xbb\xbf")
    return list(csv.DictReader(io.StringIO(result.stdout_bytes.decode("utf-8-sig"), newline="")))


def lines(db, *options):
    return [
        json.loads(it)
        for it in ordergate("export", "--db", db, "--format", "jsonl", *options).stdout_bytes.splitlines()
    ]


def test_verdicts_are_the_default_and_include_refusals(live, day):
    first, second, refusal, *rest = rows(live)
    assert first.items() >= {"bot": "alpha", "ticker": "SPY", "pct": "15", "order_quantity": "30"}.items()
    assert second.items() >= {"status": "rejected", "reason": "pct 0 outside (0, 100] on sell"}.items()
    assert refusal.items() >= {"index": "", "status": "refused", "code": "no_decision"}.items()
    assert 3 + len(rest) == 1 + sum(len(decision["verdicts"]) for decision in day.values()) == len(lines(live))
    assert lines(live)[0]["order"] == day["first"]["verdicts"][0]["order"]


def test_decisions_and_orders(live, day):
    assert [it["id"] for it in lines(live, "decisions")] == [it["id"] for it in day.values()]
    assert rows(live, "decisions")[1]["response"] == "I would rather not."
    assert [it["verdicts"] for it in lines(live, "decisions")] == [it["verdicts"] for it in day.values()]
    filled, cancelled = rows(live, "orders", "--account", "other")
    assert (filled["status"], filled["fill_price"], cancelled["status"]) == ("filled", "471.459791", "cancelled")


def test_the_chain_can_be_checked_from_the_exported_journal(live):
    hash = b""
    for line in process("export", "journal", "--format", "jsonl", "--db", live).stdout.splitlines():
        hash = sha256(hash + line.partition(b'"entry":')[2][:-1]).digest()
        assert json.loads(line)["hash"] == hash.hex()
    assert hash.hex() in ordergate("audit", "verify", "--db", live).stdout
    assert {"AccountOpened", "StateSet", "CashMoved"} < {
        it["type"] for it in rows(live, "journal", "--account", "paper")
    }


@pytest.mark.parametrize("kind", ["verdicts", "decisions", "orders", "journal"])
def test_filters(live, kind):
    middle, everything = lines(live, "decisions")[5]["time"], rows(live, kind)
    early, late = rows(live, kind, "--until", middle), rows(live, kind, "--since", middle)
    assert early and early + late == everything and middle in late[0].values()
    assert rows(live, kind, "--account", "other") == [row for row in everything if row["account"] == "other"] != []
    assert rows(live, kind, "--until", "2001-01-01") == []


@pytest.mark.parametrize(
    ("options", "why"),
    [
        (["--account", "papre"], "no account 'papre'"),
        (["--since", "2026-01-31T14:30"], "with its zone"),
        (["--until", "2026-01-01", "--since", "2026-02-01"], "earlier than"),
    ],
)
def test_a_bad_filter_exports_nothing(live, tmp_path, options, why):
    result = ordergate("export", "--db", live, "--output", tmp_path / "out.csv", *options)
    assert (result.exit_code, why in result.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_output_is_a_new_and_whole_file(copy):
    output = copy.with_name("out.jsonl")
    assert ordergate("export", "--db", copy, "--output", output).exit_code == 0
    assert [json.loads(line) for line in output.read_text().splitlines()] == lines(copy)
    assert ordergate("export", "--db", copy, "--output", copy).exit_code == 2
    edit(copy, "UPDATE decisions SET reply = 'x' WHERE account = 'other'")
    assert "audit verify" in ordergate("export", "--db", copy, "--output", copy.with_name("half.csv")).stderr
    assert sorted(copy.parent.iterdir()) == [copy, output]


def test_model_text_stays_text_and_json_lines_stays_exact(tmp_path):
    responses = [b"=1+1", "日本株".encode(), b"\xff\x00=1", b"a\r\n=1", b"x" * 900_000, b"y" * 900_000, b"z" * 900_000]
    with Gateway(tmp_path) as gateway:
        for response in responses:
            gateway.call("POST", f"{DECISIONS}?model=%3Dcmd", response)
        gateway.submit(buy("0700", quantity="0.5"), buy("1E5", notional=100000))
    db = tmp_path / gateway.db
    cells = [row["response"] for row in rows(db, "decisions")]
    assert cells[:4] == ["'=1+1", "日本株", "'\ufffd\\x00=1", "a\\r\\n=1"]
    assert len(cells[4]) < 32_767 and "[cut" in cells[4]
    assert rows(db)[0]["model"] == "'=cmd"
    assert [(it["ticker"], it["quantity"] or it["notional"]) for it in rows(db)[-2:]] == [
        ("'0700", "0.5"),
        ("'1E5", "100000"),
    ]
    exact = [
        base64.b64decode(it["response_base64"]) if "response_base64" in it else it["response"].encode()
        for it in lines(db, "decisions")
    ]
    assert exact[:-1] == responses


def cell(value):
    return next(csv.reader([csv_lines([[value]]).decode()]))[0]


@pytest.mark.parametrize(
    "text",
    [
        *("=A1", "+1", "-1", "@SUM(A1)", " =A1", "\t=A1", "\r=A1", "\n=A1", "\u3000=A1", "\u200b=A1", "\ufeff=A1"),
        *("＝A1", "＋1", "－1", "＠A1", "0700", "０７００", "1E5", "1/2", "5%", "$5", "(5)", ".5", "#N/A", "'quoted"),
        *("TRUE", "false", "MAR1", "Sep-2", "DEC 25, 2026", "00000000021e000000000005"),
    ],
)
def test_text_that_a_spreadsheet_would_convert_is_marked(text):
    assert cell(text).startswith("'") and cell(text).isprintable()


def test_words_ids_and_amounts_are_not_marked():
    for text in ("SPY", "MAR", "BRK.B", 'a "b", c; d', "Société", "00000000020210b4f1007df4-3"):
        assert cell(text) == text
    assert [cell(Decimal(it)) for it in ("-1.50", "1E+3", "1E-8")] == ["-1.5", "1000", "0.00000001"]


def test_no_formula_begins_where_a_spreadsheet_splits_or_cuts_a_cell():
    assert cell('a;=1; "+2') == "a;'=1;' \"+2"
    assert len(cell("😀" * 20_000).encode("utf-16-le")) // 2 < 32_767


def test_targets_levels_and_cancels_have_columns(tmp_path):
    with Gateway(tmp_path) as gateway:
        old = gateway.submit(buy("SPY", quantity=1, limit_price=490))["verdicts"][0]["order"]["id"]
        gateway.submit(
            {"ticker": "SPY", "action": "cancel", "order_id": old},
            buy("SPY", quantity=1, limit_price=495, stop_loss=450, trailing_stop="5%"),
            {"ticker": "GLD", "action": "rebalance", "target_pct": 1},
        )
    _, cancel, entry, target = rows(tmp_path / "gateway.db")
    assert (cancel["order_id"], cancel["cancel_order_id"], cancel["cancels"]) == ("", old, old)
    assert (entry["stop_loss"], entry["trailing_stop"]) == ("450", "'5%")
    assert (target["target_pct"], target["order_side"]) == ("1", "sell")
    assert {it["id"]: it["replaces"] for it in rows(tmp_path / "gateway.db", "orders")}[entry["order_id"]] == old
