import pytest

from contracts.problems import Problem
from gateway.risk.questions import MAX_OPEN_QUESTIONS
from tests.harness import Core, buy, outcomes, sell


def ask(core, *siblings, **options):
    return core.submit(buy("SAN", notional=800), *siblings, **options)["verdicts"][0]


def test_a_symbol_without_its_suffix_is_asked_about_even_with_one_listing():
    (verdict,) = Core().submit(buy("MC", pct=5))["verdicts"]
    assert (verdict["status"], verdict["question"]["options"]) == ("pending", ["MC.PA", "reject"])


def test_an_answer_is_admitted_against_the_present_state_once():
    core = Core()
    pending = ask(core)
    core.quote("SAN.PA", "100")
    (verdict,) = core.answer(pending, "SAN.PA")["verdicts"]
    assert (verdict["ticker"], verdict["order"]["quantity"]) == ("SAN.PA", "8")
    with pytest.raises(Problem, match="answered already"):
        core.answer(pending, "SAN.PA")


def test_an_answer_settles_nothing_else():
    core = Core()
    pending = ask(core)
    core.submit(buy("SPY", pct=100))
    assert outcomes(core.answer(pending, "SAN.PA")) == ["insufficient_cash"]


def test_an_option_that_was_not_offered_leaves_the_question_open():
    core = Core()
    pending = ask(core)
    with pytest.raises(Problem, match="must be one of"):
        core.answer(pending, "SPY")
    assert outcomes(core.answer(pending, "reject")) == ["declined"]


def test_a_question_expires():
    core = Core()
    early, late = ask(core), ask(core)
    core.wait(minutes=14, seconds=59)
    assert outcomes(core.answer(early, "SAN.MC")) == ["admitted"]
    core.wait(seconds=1)
    with pytest.raises(Problem, match="expired"):
        core.answer(late, "SAN.MC")


@pytest.mark.parametrize(
    ("siblings", "expected"),
    [
        ([buy("SAN.PA", notional=800)], "duplicate_action"),
        ([buy("SAN.PA", pct=1)], "conflicting_actions"),
        ([buy("SAN.PA", pct=1), sell("SAN.PA", pct=1)], "conflicting_actions"),
        ([buy("SAN.PA", pct=0)], "admitted"),
        ([buy("SAN.MC", pct=1), {"ticker": "SAN.PA", "action": "hold"}], "admitted"),
    ],
)
def test_an_answer_meets_the_original_siblings(siblings, expected):
    core = Core()
    assert outcomes(core.answer(ask(core, *siblings), "SAN.PA")) == [expected]


def test_an_answer_cannot_place_part_of_an_atomic_batch():
    core = Core()
    assert outcomes(core.answer(ask(core, buy("SPY", pct=1), atomic=True), "SAN.PA")) == ["batch_rejected"]
    assert outcomes(core.answer(ask(core, atomic=True), "SAN.PA")) == ["admitted"]


def test_open_questions_are_bounded():
    ladder = [buy("SAN", quantity=1, limit_price=price + 1) for price in range(MAX_OPEN_QUESTIONS + 1)]
    assert outcomes(Core().submit(*ladder))[-2:] == ["ambiguous_ticker", "too_many_open"]
