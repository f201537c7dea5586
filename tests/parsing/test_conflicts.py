import pytest
from msgspec.structs import replace

from contracts.actions import ContractRules
from gateway.parsing.conflicts import settle_conflicts
from gateway.parsing.contract import apply_contract

RULES = ContractRules(aliases={"GOLD": "GLD"})
OK, REPEAT, CONFLICT = "passed", "duplicate_action", "conflicting_actions"


def gld(action, pct=None, **fields):
    return {"ticker": "GLD", "action": action, "pct": pct} | fields


def outcomes(entries):
    return [getattr(entry, "code", OK) for entry in entries]


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ([gld("sell", 70), gld("sell", 70)], [OK, REPEAT]),
        ([gld("sell", 70), gld("SELL", "70.0%", ticker="gold", why="x", order_type="market")], [OK, REPEAT]),
        ([gld("hold", 0), gld("hold", 0)], [OK, REPEAT]),
        ([gld("hold", 0), gld("hold", 50), gld("sell", 5)], [OK, OK, OK]),
        ([gld("sell", 0), gld("sell", 25)], ["pct_out_of_range", OK]),
        ([gld("buy", 5), gld("sell", 5), gld("sell", 5, ticker="SPY")], [CONFLICT, CONFLICT, OK]),
        ([gld("sell", 5), gld("sell", quantity=5)], [CONFLICT, CONFLICT]),
        ([gld("sell", 5), gld("sell", 5), gld("sell", 6)], [CONFLICT, REPEAT, CONFLICT]),
        ([gld("buy", 5, limit_price=190), gld("buy", 5, limit_price=180)], [OK, OK]),
        ([gld("buy", 5, stop_loss=190), gld("buy", 5, stop_loss="$190.0")], [OK, REPEAT]),
        ([gld("buy", 5), gld("buy", 5, stop_loss=190)], [CONFLICT, CONFLICT]),
        ([gld("buy", 5, take_profit="8%"), gld("buy", 5, take_profit="9%")], [CONFLICT, CONFLICT]),
        ([gld("buy", 5, limit_price=190), gld("buy", 6, limit_price=190)], [CONFLICT, CONFLICT]),
        ([gld("buy", 5, limit_price=190), gld("sell", 5, limit_price=210)], [CONFLICT, CONFLICT]),
        ([gld("buy", 5, limit_price=190), gld("buy", 5, limit_price=180), gld("buy", 5)], [CONFLICT] * 3),
    ],
)
def test_actions_for_one_ticker(items, expected):
    entries = apply_contract(items, RULES)
    assert outcomes(entries) == expected
    assert [entry.index for entry in entries] == list(range(len(items)))
    assert settle_conflicts(entries) == entries


def test_a_changed_ticker_is_settled_again_without_changing_the_input():
    first, second = apply_contract([gld("buy", 5, ticker="SAN"), gld("sell", 5, ticker="SAN.PA")], RULES)
    entries = [replace(first, ticker="SAN.PA"), second]
    assert outcomes(settle_conflicts(entries)) == [CONFLICT, CONFLICT]
    assert outcomes(entries) == [OK, OK]


def test_the_reason_stays_short_in_a_large_conflict():
    entries = apply_contract([gld("buy", quantity=count + 1) for count in range(1000)], RULES)
    assert {entry.reason for entry in entries} == {
        "actions 0, 1, 2, 3, 4, 5 and 994 more give different orders for GLD"
    }
