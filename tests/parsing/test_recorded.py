"""The labelled cases and the recorded model outputs, through the contract alone."""

import json
import re
from pathlib import Path

import pytest

from contracts.codes import SECTIONS
from gateway import check

DATA = Path(__file__).parent.parent / "data"
CASES = [json.loads(line) for line in (DATA / "cases.jsonl").read_bytes().splitlines()]
OUTPUTS = [json.loads(line)["text"] for line in (DATA / "model-outputs.jsonl").read_bytes().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case):
    decision = check(case["input"].encode())
    if "refused" in case:
        assert (decision.status, decision.verdicts) == ("refused", ())
        assert decision.code in case["refused"]
        return
    assert decision.status != "refused"
    assert decision.notes or not case.get("noted")
    for want, verdict in zip(case["verdicts"], decision.verdicts, strict=True):
        if SECTIONS["The account and the market"].keys() & want.get("codes", ()):
            assert verdict.status == "admitted", "only an account can object to this one"
            continue
        for key in want.keys() & {"status", "ticker", "action", "reason"}:
            assert getattr(verdict, key) == want[key]
        assert verdict.code in want.get("codes", [None])
        assert verdict.notes or not want.get("noted")


def test_every_order_in_a_recorded_output_stands_in_its_text():
    orders = [
        (verdict, text)
        for text in OUTPUTS
        for verdict in check(text).verdicts
        if verdict.status == "admitted" and verdict.action != "hold"
    ]
    assert len(orders) > 50
    for order, text in orders:
        words = (re.escape(str(value)) for value in (order.ticker, order.action, order.pct))
        lookaheads = "".join(rf"(?=[^{{}}]*(?<![\w.-]){word}(?![\w.]))" for word in words)
        assert re.search(r"\{" + lookaheads, text, re.IGNORECASE), (order, text)
