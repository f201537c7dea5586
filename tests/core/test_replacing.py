"""What a replacement borrows from the orders that it waits for, and what a cancel takes along."""

import pytest

from gateway.core.journal import follow
from gateway.core.ledger import Ledger
from gateway.core.restore import Copy, restoring
from gateway.risk.cancels import MOST_REPLACED
from tests.core.test_cancels import AtBroker, cancel, resting
from tests.harness import Core, buy, outcomes, sell
from tests.risk.limits.shorthand import outcome, verdict, working
from tests.risk.test_targets import notes, rebalance, trades


def ids(decision):
    return [it["order"]["id"] for it in decision["verdicts"] if "order" in it]


@pytest.mark.parametrize(
    ("old", "new", "other", "code"),
    [
        (buy("SPY", quantity=10, limit_price=480), 20, buy("GLD", quantity=10), "insufficient_cash"),
        (sell("GLD", quantity=50, limit_price=220), 100, sell("GLD", quantity=10), "insufficient_position"),
    ],
)
def test_what_one_old_order_frees_stays_with_the_replacement_while_another_is_open(old, new, other, code):
    core = AtBroker()
    first, second, replacement = core.open(old), core.open(old), core.replace(old | {"quantity": new})
    core.report(first, "cancelled")
    assert outcome(core, other) == code
    core.report(second, "cancelled")
    assert core.sends(replacement)


def test_a_replacement_that_is_repriced_by_its_id_has_the_first_orders_cash():
    core = AtBroker("max_position_pct = 34")
    first = core.open(buy("SPY", quantity=20, limit_price=480))
    second = core.replace(buy("SPY", quantity=20, limit_price=485))
    (third,) = ids(core.submit(cancel("SPY", order_id=second), buy("SPY", quantity=20, limit_price=490)))
    core.report(first, "cancelled")
    assert (core.sends(third), core.portfolio().reserved_cash) == (True, 9800)


@pytest.mark.parametrize("by_id", [False, True])
def test_repricing_twice_never_gets_back_the_part_that_filled(by_id):
    core = AtBroker()
    core.report(core.open(buy("SPY", quantity=10, limit_price=480)), "partially_filled", 4)
    second = core.replace(buy("SPY", quantity=6, limit_price=485))
    again = cancel("SPY", order_id=second if by_id else None), buy("SPY", quantity=10, limit_price=490)
    assert outcomes(core.submit(*again)) == ["admitted", "not_replaced"]


def test_an_approved_rung_cannot_borrow_what_its_sibling_has():
    core = AtBroker("review_above_notional = 9700")
    core.open(buy("SPY", quantity=18, limit_price=480))
    rungs = buy("SPY", quantity=18, limit_price=485), buy("SPY", quantity=2, limit_price=490)
    asked = core.submit(cancel("SPY"), *rungs)["verdicts"][2]
    core.open(buy("GLD", quantity=6))
    assert outcomes(core.answer(asked, "approve")) == ["insufficient_cash"]


def test_a_replacement_is_placed_while_available_cash_is_negative():
    core = AtBroker()
    core.open(buy("SPY", quantity=20, limit_price=480))
    core.report(core.open(buy("GLD", quantity=1)), "filled", 7)
    assert core.portfolio().available_cash() < 0
    core.replace(buy("SPY", quantity=5, limit_price=490))


def test_a_late_fill_cancels_a_replacement_that_was_approved_after_the_old_order_ended():
    core = AtBroker("review_above_notional = 4850")
    first = core.open(buy("SPY", quantity=10, limit_price=480))
    asked = core.submit(cancel("SPY"), buy("SPY", quantity=10, limit_price=490))["verdicts"][1]
    core.report(first, "cancelled")
    (second,) = ids(core.answer(asked, "approve"))
    core.report(first, "filled", 10)
    assert not core.sends(second)


def test_a_replacement_whose_listing_was_asked_for_is_held_to_the_same_rules():
    core = Core()
    core.submit(buy("SAN.PA", quantity=10))
    asked = core.submit(cancel("SAN.PA"), buy("SAN", quantity=10))["verdicts"][1]
    assert outcomes(core.answer(asked, "SAN.PA")) == ["not_replaced"]


@pytest.mark.parametrize("ticker", ["SAN", "SPY"])
def test_a_cancel_that_failed_under_another_name_holds_back_the_replacement(ticker):
    core = Core()
    old = resting(core, buy("SAN.PA", quantity=10, limit_price=70))
    failing = cancel(ticker, order_id=old) | ({"quantity": 5} if ticker == "SAN" else {})
    assert outcomes(core.submit(failing, buy("SAN.PA", quantity=10, limit_price=71)))[1] == "not_replaced"


def test_a_replacement_that_a_restore_left_in_doubt_takes_over_the_shares():
    core = AtBroker()
    old = sell("GLD", quantity=100, limit_price=220)
    first, _ = core.open(old), core.replace(old | {"limit_price": 210})

    def restore(tx):
        with restoring(tx, Copy("a copy", core.now)):
            pass

    core.run(restore)
    core.report(first, "cancelled")
    follow(rebuilt := Ledger(), core.links)
    assert core.portfolio().free_quantity("GLD") == rebuilt.accounts["paper"].portfolio.free_quantity("GLD") == 0


def test_a_target_does_not_fill_beside_an_order_that_it_left_out_of_its_count():
    core = AtBroker()
    first = core.open(buy("SPY", quantity=15, limit_price=480))
    core.replace(buy("SPY", quantity=1, limit_price=485))
    decision = core.submit(buy("SPY", target_pct=25))
    assert (trades(decision), core.sends(*ids(decision))) == (["buy 14 SPY"], False)
    core.report(first, "filled", 15)
    assert working(core) == []


def test_a_target_counts_a_buy_that_only_a_sell_replaces():
    core = AtBroker()
    core.open(buy("GLD", quantity=20, limit_price=190))
    core.replace(sell("GLD", quantity=5, limit_price=210))
    assert trades(core.submit(rebalance("GLD", 80))) == ["buy 5 GLD"]


def test_repricing_the_sell_of_a_rebalance_places_its_buy_again():
    core = Core()
    old = ids(core.submit(rebalance("GLD", 0, limit_price=210), rebalance("SPY", 75)))
    decision = core.submit(cancel("GLD"), rebalance("GLD", 0, limit_price=205), rebalance("SPY", 75))
    assert (decision["verdicts"][0]["cancels"], trades(decision)) == (old, ["sell 100 GLD", "buy 225 SPY"])
    core.quote("GLD", 205)
    assert core.portfolio().quantity("SPY") == 225


def test_a_replacement_names_the_stop_that_it_does_not_inherit():
    core = Core()
    core.submit(buy("SPY", quantity=10, limit_price=480, stop_loss=450, take_profit=600))
    new = core.submit(cancel("SPY"), buy("SPY", quantity=10, limit_price=490, take_profit=610))["verdicts"][1]
    assert (notes(new), "stop_loss 450" in new["notes"][0]["message"]) == (["field_dropped"], True)


def test_a_stop_cancels_the_repriced_rest_of_its_buy():
    core = AtBroker()
    first = core.open(buy("SPY", quantity=10, limit_price=480, stop_loss=450))
    core.report(first, "partially_filled", 4)
    second = core.replace(buy("SPY", quantity=6, limit_price=490, stop_loss=450))
    core.report(first, "cancelled", 4)
    core.quote("SPY", 440)
    assert not core.sends(second)


def test_the_orders_that_one_replacement_lists_are_bounded():
    core = Core()
    core.submit(*(buy("SPY", quantity=1, limit_price=100 + rung) for rung in range(MOST_REPLACED + 1)))
    assert outcomes(core.submit(cancel("SPY"), buy("SPY", quantity=1, limit_price=400)))[1] == "not_replaced"
    assert verdict(core, buy("SPY", quantity=1, limit_price=400))["status"] == "admitted"
