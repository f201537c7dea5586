"""Cancel and replace, on paper and against a broker's reports."""

import json
from decimal import Decimal

import pytest

from contracts.brokers import AssetRules, Holding, Holdings
from contracts.orders import Report
from gateway.core.decide import Submission, decide
from gateway.core.dispatch import claim, take_report
from gateway.core.reconcile import learn_rules, reconcile
from gateway.core.records import Labels
from tests.harness import Core, batch, buy, outcomes, sell
from tests.risk.limits.shorthand import limited, outcome, put, verdict, working


def cancel(ticker, **fields):
    return {"ticker": ticker, "action": "cancel", **fields}


def resting(core, action, **options):
    return verdict(core, action, **options)["order"]["id"]


def test_a_cancel_ends_the_bots_own_orders_on_the_ticker():
    core = Core()
    own = [resting(core, buy("SPY", quantity=1, limit_price=price), bot="a") for price in (480, 470)]
    other = resting(core, buy("SPY", quantity=1, limit_price=460), bot="b")
    core.submit(buy("QQQ", quantity=1, limit_price=300), bot="a")
    assert outcome(core, cancel("SPY", order_id=other), bot="a") == "nothing_to_cancel"
    assert outcome(core, cancel("QQQ", order_id=own[0]), bot="a") == "nothing_to_cancel"
    assert verdict(core, cancel("SPY", orderId=own[1]), bot="a")["cancels"] == own[1:]
    assert verdict(core, cancel("SPY"), bot="a")["cancels"] == own[:1]
    assert (working(core), core.portfolio().reserved_cash) == (["buy SPY", "buy QQQ"], 760)


@pytest.mark.parametrize(
    "fields", [{"quantity": 5}, {"limit_price": 480}, {"order_id": 7}, {"order_id": ""}, {"stop_loss": 400}]
)
def test_a_cancel_that_may_mean_a_part_cancels_nothing_and_nothing_replaces_it(fields):
    core = Core()
    core.submit(buy("SPY", quantity=10, limit_price=480))
    decision = core.submit(cancel("SPY", **fields), buy("SPY", quantity=10, limit_price=490), buy("QQQ", quantity=1))
    assert (outcomes(decision), working(core)) == (["not_representable", "not_replaced", "admitted"], ["buy SPY"])


def test_a_cancel_without_a_ticker_holds_back_what_it_may_have_replaced():
    core = Core()
    old = resting(core, buy("SPY", quantity=10, limit_price=480))
    actions = {"action": "cancel", "order_id": old}, buy("SPY", quantity=10, limit_price=490), buy("QQQ", quantity=1)
    assert outcomes(core.submit(*actions)) == ["ticker_missing", "not_replaced", "admitted"]


@pytest.mark.parametrize(
    ("old", "new", "quantity"),
    [
        (buy("SPY", pct=100, limit_price=400), buy("SPY", pct=100, limit_price=450), "222.2222"),
        (sell("GLD", pct=100, limit_price=250), sell("GLD", pct=100, limit_price=240), "100"),
        (buy("SPY", target_pct=60, limit_price=400), buy("SPY", target_pct=60, limit_price=450), "180"),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_a_replacement_has_what_the_old_order_held(old, new, quantity, step):
    core = limited("max_position_pct = 67\nmax_total_exposure = { SPY = 100000 }")
    core.submit(old)
    assert outcomes(core.submit(*[cancel(old["ticker"]), new][::step])) == ["admitted"] * 2
    (left,) = core.ledger.accounts["paper"].orders.values()
    assert (left.order.quantity, left.order.limit_price) == (Decimal(quantity), new["limit_price"])


def test_an_order_that_filled_is_not_replaced():
    core, again = Core(), (cancel("SPY"), buy("SPY", quantity=10, limit_price=470))
    old = resting(core, buy("SPY", quantity=10, limit_price=480))
    core.quote("SPY", 480)
    assert outcomes(core.submit(*again)) == ["nothing_to_cancel", "not_replaced"]
    core.wait(days=2)
    assert outcomes(core.submit(cancel("SPY", order_id=old), again[1])) == ["nothing_to_cancel", "not_replaced"]
    assert outcomes(core.submit(*again)) == ["nothing_to_cancel", "admitted"]


def test_an_atomic_batch_that_fails_cancels_nothing():
    core = Core()
    core.submit(buy("SPY", quantity=10, limit_price=480))
    decision = core.submit(cancel("SPY"), buy("SPY", quantity=1000, limit_price=490), atomic=True)
    assert (outcomes(decision), working(core)) == (["batch_rejected", "insufficient_cash"], ["buy SPY"])


def test_a_reducing_account_can_cancel():
    core = Core()
    core.submit(sell("GLD", quantity=10, limit_price=250))
    put(core, "reducing")
    assert (outcome(core, cancel("GLD")), working(core)) == ("admitted", [])


class AtBroker(Core):
    """10,000 in cash and 100 GLD, at a broker that says only what a test has it say."""

    def __init__(self, limits=""):
        super().__init__(
            f'[instruments]\nSPY.step = 1\nGLD.step = 1\n[accounts.paper]\nexecutor = "alpaca"\n[limits]\n{limits}'
        )
        self.run(learn_rules, "paper", dict.fromkeys(("SPY", "GLD"), AssetRules({"day": Decimal(1)})))
        held = {"GLD": Holding(Decimal(100), Decimal(200))}
        self.run(reconcile, "paper", Holdings(Decimal(10_000), held, frozenset()), ())
        self.quote("SPY", 500)
        self.quote("GLD", 200)

    def submit(self, *actions):
        submission = Submission("paper", batch(*actions), Labels("bot"), key=str(self.ledger.seq))
        return json.loads(self.run(decide, submission).body)

    def open(self, action):
        self.run(claim, "paper", id := resting(self, action))
        self.report(id, "open")
        return id

    def replace(self, action):
        decision = self.submit(cancel(action["ticker"]), action)
        assert outcomes(decision) == ["admitted"] * 2
        return decision["verdicts"][1]["order"]["id"]

    def report(self, id, status, filled=0):
        price = self.ledger.accounts["paper"].find(id).order.price
        self.run(take_report, "paper", id, Report(status, Decimal(filled), filled * price))

    def sends(self, id):
        return id in self.ledger.accounts["paper"].orders and self.run(claim, "paper", id) is not None


PAIRS = [
    (buy("SPY", quantity=20, limit_price=480), buy("SPY", quantity=20, limit_price=490)),
    (sell("GLD", quantity=100, limit_price=220), sell("GLD", quantity=100, limit_price=210)),
]


@pytest.mark.parametrize(("old", "new"), PAIRS)
def test_a_replacement_is_sent_once_the_old_order_is_gone(old, new):
    core = AtBroker()
    first, second = core.open(old), core.replace(new)
    assert not core.sends(second)
    books = core.portfolio()
    assert books.available_cash() >= 0 and books.free_quantity("GLD") >= 0
    core.report(first, "cancelled")
    assert core.sends(second)
    assert list(core.portfolio().reserved.values()) == [9800 if old["action"] == "buy" else 100]


@pytest.mark.parametrize(("old", "new"), PAIRS)
@pytest.mark.parametrize(("status", "filled"), [("filled", 20), ("cancelled", 1), ("partially_filled", 1)])
def test_a_fill_that_beats_the_cancel_ends_the_replacement(old, new, status, filled):
    core = AtBroker()
    first, second = core.open(old), core.replace(new)
    core.report(first, status, filled)
    assert not core.sends(second)
    assert second not in core.portfolio().reservations


def test_a_late_fill_cancels_a_replacement_that_has_left():
    core = AtBroker()
    first, second = core.open(PAIRS[0][0]), core.replace(PAIRS[0][1])
    core.report(first, "cancelled")
    assert core.sends(second)
    core.report(first, "filled", 20)
    assert first in core.ledger.accounts["paper"].orders[second].cancel_reason


def test_after_a_partial_fill_only_the_rest_is_replaced():
    core = AtBroker()
    core.report(core.open(buy("SPY", quantity=10, limit_price=480)), "partially_filled", 4)
    assert outcomes(core.submit(cancel("SPY"), buy("SPY", quantity=10, limit_price=490)))[1] == "not_replaced"
    core.replace(buy("SPY", quantity=6, limit_price=490))


@pytest.mark.parametrize("by_id", [None, 0, 1])
def test_a_second_replacement_still_waits_for_the_first_order(by_id):
    core = AtBroker()
    ids = core.open(buy("SPY", quantity=5, limit_price=480)), core.replace(buy("SPY", quantity=5, limit_price=485))
    named = None if by_id is None else ids[by_id]
    decision = core.submit(cancel("SPY", order_id=named), buy("SPY", quantity=5, limit_price=490))
    third = decision["verdicts"][1]["order"]["id"]
    assert not core.sends(third)
    core.report(ids[0], "cancelled")
    assert (core.sends(ids[1]), core.sends(third), core.portfolio().reserved_cash) == (False, True, 2450)


def test_a_replacement_whose_cancel_is_never_confirmed_grows_stale():
    core = AtBroker()
    core.open(PAIRS[0][0])
    core.replace(PAIRS[0][1])
    core.wait(seconds=31)
    assert (working(core), core.portfolio().reserved_cash) == (["buy SPY"], 9600)


@pytest.mark.parametrize(("filled", "code"), [(0, "admitted"), (1, "not_replaced")])
def test_a_replacement_that_was_reviewed_cannot_fill_twice_either(filled, code):
    core = AtBroker("review_above_notional = 4850")
    first = core.open(buy("SPY", quantity=10, limit_price=480))
    asked = core.submit(cancel("SPY"), buy("SPY", quantity=10, limit_price=490))["verdicts"][1]
    core.report(first, "partially_filled" if filled else "open", filled)
    (answered,) = core.answer(asked, "approve")["verdicts"]
    assert answered.get("code", "admitted") == code
    assert filled or not core.sends(answered["order"]["id"])


def test_a_stop_takes_its_shares_from_an_order_and_its_replacement():
    core = AtBroker()
    core.submit({"ticker": "GLD", "action": "set_exits", "stop_loss": 190})
    first, second = core.open(PAIRS[1][0]), core.replace(PAIRS[1][1])
    core.quote("GLD", 185)
    core.report(first, "cancelled")
    core.wait(seconds=1)
    (selling,) = core.ledger.accounts["paper"].orders.values()
    assert (selling.order.id != second, selling.order.quantity, selling.order.limit_price) == (True, 100, None)
