"""Each corporate action applies once, and what is kept of them is bounded."""

from datetime import timedelta

from contracts.controls import Target
from gateway.core import corporate_actions, corporate_register
from gateway.core.announcements import take_announced, take_done
from gateway.core.breakers import set_state
from gateway.core.corporate_actions import announce
from portfolio import position_history
from tests.corporate.actions import CONFIG, Books, action, refusal
from tests.harness import buy, outcomes, sell

DAY = timedelta(days=1)


def test_one_split_under_two_ids_applies_once_unless_it_was_undone():
    core = Books()
    core.submit(buy("GLD", quantity=90))
    core.split("1/3", "feed")
    assert refusal(core.split, "0.3333", "person", effective=core.now + DAY) == "already_announced"
    core.split("3", "undo")
    core.split("1/3", "again")
    core.wait(days=30)
    core.split("1/3", "later")
    assert core.held() == (10, 1800, 1800)


def test_one_dividend_under_two_ids_is_paid_once():
    core = Books()
    core.submit(buy("GLD", quantity=10))
    core.dividend("1", "feed", effective=core.now + DAY / 2)
    assert refusal(core.dividend, "1", "person") == "already_announced"
    core.dividend("1", "next-week", effective=core.now + 7 * DAY)
    core.wait(days=8)
    assert core.view().income == 20


def test_what_is_kept_is_bounded_and_a_forgotten_one_is_not_applied_again(monkeypatch):
    monkeypatch.setattr(corporate_register, "KEPT_OF_A_TYPE", 2)
    monkeypatch.setattr(corporate_actions, "MOST_PENDING", 1)
    core = Books()
    core.split("4")
    fee = {"type": "fee", "account": "paper", "amount": "1"}
    times = [core.now + timedelta(seconds=it) for it in range(3)]
    for id, time in zip("abc", times, strict=True):
        core.post(id, **fee, effective=time)
    assert [it.action.id for it in core.ledger.corporate_actions.ended] == ["one", "b", "c"]
    assert refusal(core.post, "a", **fee, effective=times[0]) == "invalid_request"
    core.post("d", **fee, effective=core.now + DAY)
    assert refusal(core.post, "e", **fee, effective=core.now + DAY) == "invalid_request"
    assert core.view().fees == 3


def test_two_splits_in_a_row_each_apply_unless_another_source_posts_the_second():
    core = Books()
    core.submit(buy("GLD", quantity=10))
    core.split("2", "first")
    core.split("2", "second")
    assert refusal(core.run, announce, action("third", type="split", ticker="GLD", ratio="2"), "bob") == (
        "already_announced"
    )
    assert (core.held(), core.view().equity) == ((40, 50, 50), 100_000)


def test_an_announcement_that_explains_a_block_leaves_an_operators_halt():
    core = Books()
    core.submit(buy("GLD", quantity=10))
    core.run(set_state, Target("ticker", "GLD"), "halted", "ada", "odd prices")
    core.wait(hours=1)
    core.run(take_done, "feed", [action("done", type="other", ticker="GLD", effective=core.now)])
    core.run(take_announced, "feed", ["GLD"], [action(type="split", ticker="GLD", ratio="2", effective=core.now)])
    assert (core.held()[0], outcomes(core.submit(buy("GLD", quantity=1)))) == (20, ["halted"])


def test_only_so_many_closed_positions_are_remembered(monkeypatch):
    monkeypatch.setattr(position_history, "_MOST_TICKERS", 2)
    more = "".join(f'{it} = {{ step = "1", price = "90" }}\n' for it in ("TLT", "QQQ"))
    core = Books(CONFIG.replace("[accounts.paper]", more + "[accounts.paper]"))
    for order in buy("GLD", quantity=1), buy("SPY", quantity=1), sell("SPY", quantity=1), buy("TLT", quantity=1):
        core.submit(order)
    assert set(core.ledger.accounts["paper"].history) == {"GLD", "TLT"}
    core.submit(buy("QQQ", quantity=1))
    assert set(core.ledger.accounts["paper"].history) == {"GLD", "TLT", "QQQ"}
