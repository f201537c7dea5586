"""The fuzzer's oracles, on the inputs that it starts from."""

from decimal import Decimal

import pytest
from msgspec.structs import replace

from fuzz import oracles
from fuzz.seeds import seeds, split
from gateway.parsing.contract import check
from tests.parsing.samples import PLAN, RULES


def test_every_oracle_holds_for_the_seeds():
    inputs = seeds()
    for data in inputs:
        oracles.examine(*split(data))
    assert sum(check(*split(data)).status == "admitted" for data in inputs) > 100


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"ticker": "SP"}, "a ticker was made up"),
        ({"action": "sell"}, "an action word was made up"),
        ({"pct": Decimal(1)}, "an amount was made up"),
        ({"limit_price": Decimal(10)}, "an amount was made up"),
        ({"pct": None}, "an admitted action breaks the contract"),
        ({"index": 1}, "verdicts are out of order"),
    ],
)
def test_a_wrong_verdict_is_a_fault_even_if_both_judges_give_it(monkeypatch, change, kind):
    decision = check(PLAN)
    wrong = replace(decision.verdicts[0], **change)
    monkeypatch.setattr(oracles, "check", lambda *_: replace(decision, verdicts=(wrong,)))
    monkeypatch.setattr(oracles, "apply_contract", lambda *_: [wrong])
    with pytest.raises(oracles.Fault, match=kind):
        oracles.examine(PLAN.encode(), RULES)
