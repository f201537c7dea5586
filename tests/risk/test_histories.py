import json
from decimal import Decimal

from hypothesis import example, given, settings
from hypothesis import strategies as st

from contracts.action_table import LEVELS
from gateway.core.decide import Submission, decide, dry_run
from tests.harness import Core, batch, buy
from tests.risk.histories import ACCOUNT, PaperAccount, tickers

TestPaperAccount = PaperAccount.TestCase
TestPaperAccount.settings = settings(max_examples=settings().max_examples // 3, stateful_step_count=30)

numbers = st.decimals(0, 100, places=18) | st.decimals(0, 10**17) | st.floats() | st.integers()
orders = st.builds(
    lambda ticker, side, key, size, limit: {"ticker": ticker, "action": side, key: str(size), "limit_price": limit},
    tickers,
    st.sampled_from(["buy", "sell", "buy", "sell", "rebalance"]),
    st.sampled_from(["pct", "quantity", "notional", "target_pct"]),
    numbers,
    st.none() | numbers.map(str),
)
levels = st.dictionaries(st.sampled_from(LEVELS), numbers.map(str) | numbers.map("{}%".format), max_size=2)
cancels = st.builds(dict, ticker=tickers, action=st.just("cancel"))
setters = st.builds(lambda ticker, levels: {"ticker": ticker, "action": "set_exits", **levels}, tickers, levels)
actions = st.one_of(orders, orders, orders, cancels, setters)


@given(st.lists(st.lists(actions, max_size=4), max_size=4))
@example([[{"ticker": "B", "action": "sell", "target_pct": 0, "limit_price": 40}, buy("A", quantity=100)]])
def test_nothing_admitted_is_impossible_for_the_portfolio(batches):
    core = Core(ACCOUNT)
    for actions in batches:
        core.submit(*actions)
        books, working = core.portfolio(), core.ledger.accounts["paper"].orders.values()
        waiting = [it.order for it in working if it.order.funded_by and it.status == "new"]
        sells = [it.order for it in working if any(it.order.id in order.funded_by for order in waiting)]
        # Only a buy that still waits for its sells may count on cash that is not there, and only on theirs.
        assert books.available_cash() + sum(books.outstanding(it.id) for it in waiting) >= 0
        assert books.available_cash() + sum(it.quantity * it.price for it in sells) >= 0
        assert books.cash >= 0
        assert all(core.portfolio().free_quantity(ticker) >= 0 for ticker in "ABC")


@given(st.lists(actions, max_size=4))
def test_a_dry_run_shows_what_the_real_run_does(actions):
    core, submission = Core(ACCOUNT), Submission("paper", batch(*actions))
    rehearsed = dry_run(core.ledger, core.now, submission).verdicts
    real = json.loads(core.run(decide, submission).body)["verdicts"]
    assert [(it.status, it.reason, it.order and it.order.quantity) for it in rehearsed] == [
        (it["status"], it.get("reason"), it.get("order") and Decimal(it["order"]["quantity"])) for it in real
    ]


@given(st.lists(actions, max_size=4), st.data())
def test_a_contract_breaking_action_changes_no_other_order(actions, data):
    def sized(actions):
        verdicts = Core(ACCOUNT).submit(*actions)["verdicts"]
        return [(it.get("code"), it.get("order", {}).get("quantity")) for it in verdicts]

    place = data.draw(st.integers(0, len(actions)))
    with_it = sized([*actions[:place], {"ticker": data.draw(tickers), "action": "sell", "pct": 0}, *actions[place:]])
    assert with_it.pop(place) == ("pct_out_of_range", None)
    assert with_it == sized(actions)
