"""Each corporate action applies once, and what is kept of them is bounded."""

from datetime import timedelta

from gateway.core import corporate_actions, corporate_register
from tests.corporate.actions import Books, refusal
from tests.harness import buy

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
