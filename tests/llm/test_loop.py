"""The loop against a scripted model over HTTP, and the pure merging of its repairs."""

import asyncio
import json
from decimal import Decimal

import pytest

from contracts.actions import ContractRules
from contracts.amounts import to_json
from contracts.loop import UNRESTRAINED, Restraint, Tokens
from gateway.config import parse_config
from gateway.config.model import Budget
from gateway.core.decide import Submission, decide
from gateway.core.records import Labels
from gateway.llm.compose import compose
from gateway.llm.models import Models
from gateway.llm.repairs import merge
from gateway.llm.task import Task, by_account, by_contract
from gateway.parsing.dialects import in_dialect
from gateway.parsing.reader import read
from tests.harness import CONFIG, Core, batch, buy, outcomes, sell
from tests.llm.scripted import ACT, PASS, VETO, WAIT, calls, fails, proposes, says

MESSAGES = [{"role": "user", "content": "Rebalance."}]
BOTH, JUDGE = "decide = true\njudge = true", "judge = true"
SPY, ZERO, TEN = buy("SPY", pct=15), sell("GLD", pct=0), sell("GLD", pct=10)
BLOCKED = sell("TLT", quantity=999)
RULES = ContractRules()


class Clock:
    now = 0.0

    def __call__(self):
        return self.now

    def taking(self, seconds, answer):
        return answer.but(before=lambda: setattr(self, "now", self.now + seconds))


def checker(core):
    return by_account(core.ledger, core.now, "paper", Labels())


def run(model, settings="", core=None, clock=None, task=None, **budget):
    core = core or Core()
    fields = {"checker": lambda: checker(core), "budget": Budget(**budget)} | (task or {})

    async def main():
        models = Models(parse_config(model.config(settings)).model, **({"clock": clock} if clock else {}))
        try:
            return await models.run(Task(account="paper", messages=MESSAGES, **fields))
        finally:
            await models.close()

    return asyncio.run(main())


def codes(result):
    return outcomes(json.loads(to_json(result.decision)))


def summary(outcome):
    return outcome.loop.state, outcome.loop.attempts, outcome.loop.calls, outcome.loop.ended


def admit(core, response, restraint):
    return json.loads(core.run(decide, Submission("paper", response, restraint=restraint)).body)


def test_a_good_answer_takes_one_call_and_stays_the_providers_own(model):
    outcome = run(model.script(answer := proposes(SPY)))
    assert summary(outcome) == ("accepted", 1, 1, "done")
    assert outcome.response == outcome.reply == answer.body
    assert (outcome.reading.items, outcome.loop.tokens) == ([SPY], Tokens(10, 5))


def test_the_judge_sees_the_repaired_set_with_the_mandate_and_none_of_the_callers_parameters(model):
    model.script(proposes(SPY, ZERO, BLOCKED, reasoning="gold is dear"), proposes(TEN), decide=ACT, judge=PASS)
    task = {"mandate": "No leverage.", "parameters": {"model": "big", "temperature": 0}}
    outcome = run(model, 'decide = "small"\njudge = true', task=task)
    assert model.steps == ["decide", "generate", "repair", "judge"]
    sent = [(it.body["model"], "temperature" in it.body) for it in model.requests]
    assert sent == [("small", False), ("big", True), ("big", True), ("scripted", False)]
    shown = json.loads(model.requests[3].last_words)
    assert [(it["ticker"], it["pct"]) for it in shown["actions"]] == [("SPY", "15"), ("GLD", "10")]
    assert shown["mandate"] == "No leverage." and "gold is dear" in shown["reasoning"]
    assert (outcome.loop.state, codes(outcome)) == ("partial", ["admitted", "admitted", "insufficient_position"])


def test_a_repair_is_told_only_of_correctable_actions_and_may_withdraw(model):
    run(model.script(proposes(SPY, ZERO, BLOCKED), proposes(TEN)))
    words = model.requests[1].last_words
    assert (
        "pct 0 outside (0, 100] on sell" in words and "withdraw" in words and "SPY" not in words and "TLT" not in words
    )


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (proposes(BLOCKED), ["insufficient_position"]),
        (proposes(buy("SPY", pct=5, leverage=3)), ["not_representable"]),
        (proposes(buy("SPY", pct=90)), ["review_above_notional"]),
        (proposes(SPY, execute=False), []),
        (says(None, "content_filter"), []),
    ],
)
def test_what_blocks_or_asks_is_never_retried(model, answer, expected):
    outcome = run(model.script(answer, proposes(SPY)), core=Core(CONFIG + "[limits]\nreview_above_notional = 50000"))
    assert (summary(outcome), codes(outcome)) == (("review", 1, 1, "done"), expected)


def test_a_repair_that_meets_a_limit_is_not_asked_about_again(model):
    outcome = run(model.script(proposes(ZERO), proposes(sell("GLD", quantity=500)), proposes(TEN)))
    assert (summary(outcome), codes(outcome)) == (("review", 2, 2, "done"), ["insufficient_position"])


def test_an_unreadable_response_is_generated_again_whole(model):
    outcome = run(model.script(says("Buy gold."), says('{"actions": [', "length"), proposes(SPY)))
    assert (summary(outcome), model.steps) == (("accepted", 3, 3, "done"), ["generate"] * 3)
    assert [it.code for it in outcome.superseded] == ["no_decision", "response_truncated"]
    assert "cut off" in model.requests[2].last_words


def test_an_unreadable_repair_is_asked_for_again_and_the_siblings_stay(model):
    outcome = run(model.script(proposes(SPY, ZERO), says("Sorry!"), proposes(TEN)))
    assert (model.steps, outcome.reading.items) == (["generate", "repair", "repair"], [SPY, TEN])


def test_each_new_fault_gets_a_repair_until_they_run_out(model):
    outcome = run(model.script(*(proposes(sell("GLD", pct=pct)) for pct in (0, -1, 101, 10))))
    assert summary(outcome) == ("review", 3, 3, "max_repairs")
    assert [it.verdicts[0].reason[:6] for it in outcome.superseded] == ["pct 0 ", "pct -1"]


def test_a_batch_that_was_all_withdrawn_is_no_hold(model):
    outcome = run(model.script(proposes(ZERO), proposes()))
    assert (outcome.loop.state, codes(outcome), outcome.reading.items) == ("review", ["withdrawn"], [ZERO])


def test_a_failed_repair_leaves_the_best_result_so_far(model):
    outcome = run(model.script(proposes(SPY, ZERO), fails(429, "insufficient_quota")))
    assert summary(outcome) == ("partial", 2, 2, "model_failed") and "HTTP 429" in outcome.loop.reason


def test_a_price_that_moves_during_a_repair_does_not_spoil_it(model):
    core = Core()
    model.script(proposes(SPY, ZERO), proposes(TEN).but(before=lambda: core.quote("SPY", "750")))
    outcome = run(model, core=core)
    assert (outcome.loop.state, outcome.decision.verdicts[0].order.quantity) == ("accepted", 20)


@pytest.mark.parametrize("answer", [says("Maybe."), says({"act": "false"}), says({"act": False}, "length"), fails(400)])
def test_an_unusable_decide_goes_on_to_generate(model, answer):
    assert summary(run(model.script(proposes(SPY), decide=answer), "decide = true")) == ("accepted", 1, 2, "done")


def test_decide_can_end_the_loop(model):
    outcome = run(model.script(proposes(SPY), decide=WAIT), BOTH)
    assert (summary(outcome), codes(outcome)) == (("accepted", 0, 1, "nothing_to_do"), [])


@pytest.mark.parametrize(
    ("max_calls", "steps", "state"),
    [(1, [], "review"), (2, ["generate", "judge"], "partial"), (3, ["decide", "generate", "judge"], "partial")],
)
def test_a_call_is_always_kept_for_the_judge(model, max_calls, steps, state):
    outcome = run(model.script(proposes(SPY, ZERO), decide=ACT, judge=PASS), BOTH, max_calls=max_calls)
    assert (model.steps, outcome.loop.state) == (steps, state)


def test_a_veto_has_the_whole_response_generated_again(model):
    outcome = run(model.script(proposes(SPY), proposes(TEN), judge=[VETO, PASS]), JUDGE)
    assert (summary(outcome), outcome.reading.items) == (("accepted", 2, 4, "done"), [TEN])
    assert "it breaks the mandate" in model.requests[2].last_words


@pytest.mark.parametrize(
    "answer",
    [
        says("pass"),
        says('{"verdict": "veto", "verdict": "pass"}'),
        says('{"verdict": "pass"} On reflection, veto.'),
        says('<think>{"verdict": "pass"}'),
        says({"verdict": "pass"}, "length"),
        fails(401),
    ],
)
def test_an_unusable_judge_passes_nothing(model, answer):
    outcome = run(model.script(proposes(SPY), judge=answer), JUDGE)
    assert (outcome.loop.state, codes(outcome)) == ("review", ["not_judged"])


def test_a_judge_may_think_and_use_a_fence(model):
    model.script(proposes(SPY), judge=says('<think>veto?</think>\n```json\n{"verdict": "PASS"}\n```'))
    assert run(model, JUDGE).loop.state == "accepted"


def test_a_vetoed_empty_batch_is_not_accepted(model):
    outcome = run(model.script(proposes(), judge=VETO), JUDGE)
    assert (outcome.loop.state, outcome.decision.code) == ("review", "vetoed")


def test_a_candidate_with_nothing_to_pass_skips_the_judge(model):
    assert summary(run(model.script(proposes(BLOCKED), judge=PASS), JUDGE)) == ("review", 1, 1, "done")


def test_a_candidate_that_the_deadline_leaves_unjudged_is_not_accepted(model):
    clock = Clock()
    outcome = run(model.script(clock.taking(60, proposes(SPY)), judge=PASS), JUDGE, clock=clock)
    assert (summary(outcome), codes(outcome)) == (("review", 1, 1, "deadline"), ["not_judged"])


@pytest.mark.parametrize(("seconds", "attempts"), [(89, 2), (91, 1)])
def test_an_attempt_starts_only_if_one_as_long_as_the_last_would_fit(model, seconds, attempts):
    clock = Clock()
    model.script(clock.taking(seconds, proposes(SPY, ZERO)), proposes(TEN))
    assert run(model, clock=clock, seconds=180).loop.attempts == attempts


@pytest.mark.parametrize(
    ("answer", "passes", "ended"),
    [
        (calls(("get_quote", {"ticker": "SPY"})), True, "other_tools"),
        (calls(("get_quote", {"ticker": "SPY"})), False, "max_repairs"),
        (calls(("get_quote", {}), ("submit_actions", {})), True, "max_repairs"),
        (calls(("get_quote", {}), ("submit_actions", {"actions": [SPY]})), True, "done"),
    ],
)
def test_a_reply_that_only_calls_other_tools_can_pass_through(model, answer, passes, ended):
    outcome = run(model.script(answer), task={"checker": lambda: by_contract(RULES), "passes_other_tools": passes})
    assert (outcome.loop.ended, outcome.reply) == (ended, answer.body)


def limit(action, price):
    return action | {"limit_price": price}


HOLD, OK, STAYS = {"ticker": "GLD", "action": "hold"}, "admitted", "pct_out_of_range"
TWENTY, NO_SIZE = sell("GLD", pct=20), buy("AAPL")
MERGES = {
    "corrected": ([SPY, ZERO], [TEN], [OK, OK], [SPY, TEN]),
    "in another spelling": ([ZERO], [odd := {"symbol": "gld", "action": "SELL", "pct": "10%"}], [OK], [odd]),
    "the whole batch again": ([SPY, ZERO], [TEN, SPY], [OK, OK], [SPY, TEN]),
    "a sibling altered": ([SPY, ZERO], [buy("SPY", pct=90), TEN], [OK, OK], [SPY, TEN]),
    "an action added": ([ZERO], [TEN, SPY], [OK], [TEN]),
    "a blocked sibling resized": ([BLOCKED, ZERO], [sell("TLT", quantity=9), TEN],
                                  ["insufficient_position", OK], [BLOCKED, TEN]),
    "another ticker": ([ZERO], [sell("TLT", pct=10)], [STAYS], [ZERO]),
    "another side": ([ZERO], [buy("GLD", pct=10)], [STAYS], [ZERO]),
    "two corrections of one": ([ZERO], [TEN, TWENTY], [STAYS], [ZERO]),
    "left out": ([SPY, ZERO], [SPY], [OK, "withdrawn"], [SPY, ZERO]),
    "held instead": ([ZERO], [HOLD], ["withdrawn"], [ZERO]),
    "one of two withdrawn": ([ZERO, NO_SIZE], [TEN], [OK, "withdrawn"], [TEN, NO_SIZE]),
    "conflicts with a frozen one": ([ZERO, TEN], [TWENTY], [STAYS, OK], [ZERO, TEN]),
    "takes a frozen one's cash": ([NO_SIZE, most := buy("SPY", pct=80), ZERO], [buy("AAPL", pct=50), TEN],
                                  ["size_missing", OK, OK], [NO_SIZE, most, TEN]),
    "finds no cash left": ([most, NO_SIZE], [half := buy("AAPL", pct=50)], [OK, "insufficient_cash"], [most, half]),
    "a conflict settled": ([TEN, TWENTY], [TWENTY], ["withdrawn", OK], [TEN, TWENTY]),
    "a conflict made a ladder": ([TEN, TWENTY], rungs := [limit(TEN, 300), limit(TWENTY, 310)], [OK, OK], rungs),
    "a ticker supplied": ([{"action": "buy", "pct": 15}], [SPY], [OK], [SPY]),
    "a sibling's ticker supplied": ([SPY, bare := {"action": "buy"}], [buy("SPY", pct=1)], [OK, "ticker_missing"],
                                    [SPY, bare]),
    "a side supplied": ([{"ticker": "GLD", "pct": 10}], [TEN], [OK], [TEN]),
}  # fmt: skip


@pytest.mark.parametrize(("first", "repair", "expected", "items"), MERGES.values(), ids=MERGES)
def test_merging(first, repair, expected, items):
    dry = checker(Core())
    merged, _ = merge(dry.check(batch(*first), UNRESTRAINED), dry.check(batch(*repair), UNRESTRAINED), dry)
    assert (codes(merged), merged.reading.items) == (expected, items)


@pytest.mark.parametrize(
    "text",
    [
        '[{"ticker": "A", "action": "buy", "pct": 100.00000000000000001}, {"ticker": "B", "pct": 1e999999999}]',
        '[{"ticker": "A", "action": "sell", "pct": 0, "pct": 100}]',
        '[{"ticker": "A", "action": "buy", "pct": 10 ~ 15}, {"ticker": "B", "action": "buy", "pct": 12,5}]',
        '[{"ticker": "A", "action": "buy", "pct": }, NaN, {"ticker": "B", "action": "buy", 5}]',
        """[{'ticker': 'A', 'action': 'buy', 'pct': 5, 'reason': '"}], é', 'leverage': True}]""",
    ],
)
def test_composing_changes_no_digit_and_mends_no_fault(text):
    first = read(f'{{"actions": {text}, "reasoning": "why"}}', RULES)
    again = read(compose(first.items, first.commentary, RULES), RULES)
    assert (again.items, again.commentary) == (first.items, {"reasoning": "why"})


def test_garbled_text_that_would_split_in_its_new_place_stays_one_faulty_action():
    items = read('{"actions": {"SPY": {"action": "buy", "pct": 5}, "GLD": 12,5}}', RULES).items
    assert codes(by_contract(RULES).check(compose(items, None, RULES), UNRESTRAINED)) == [OK, "action_not_an_object"]


REPAIRED, EXIT = Restraint(repaired=frozenset({0})), "repaired_full_exit"


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        ([sell("GLD", pct=100)], [EXIT]),
        ([sell("GLD", quantity=100)], [EXIT]),
        ([limit(sell("GLD", notional=30000), 300)], [EXIT]),
        ([limit(sell("GLD", pct=60), 300), limit(sell("GLD", pct=40), 310)], [EXIT, OK]),
        ([sell("GLD", pct=99)], [OK]),
        ([buy("SPY", pct=100)], [OK]),
        ([TEN, sell("TLT", pct=100)], [OK, OK]),
    ],
)
def test_a_full_exit_goes_by_the_quantity_that_results(actions, expected):
    assert outcomes(admit(Core(), batch(*actions), REPAIRED)) == expected


def test_a_confirmed_exit_covers_the_quantity_shown_and_no_other_finding():
    core = Core(CONFIG + "[limits]\nreview_above_notional = 5000")
    (asked,) = admit(core, batch(sell("GLD", pct=100)), REPAIRED)["verdicts"]
    core.submit(buy("GLD", quantity=1))
    (again,) = core.answer(asked, "approve")["verdicts"]
    (review,) = core.answer(again, "approve")["verdicts"]
    assert (again["code"], review["code"]) == (EXIT, "review_above_notional")
    assert outcomes(core.answer(review, "approve")) == [OK] and core.portfolio().quantity("GLD") == 0


def test_choosing_a_listing_does_not_confirm_an_exit():
    core = Core('[instruments]\n"SAN.MC" = { step = 1, price = 5 }\n[accounts.paper.positions]\n'
                '"SAN.MC" = { quantity = "10.5", avg_price = 4 }')  # fmt: skip
    (asked,) = admit(core, batch(sell("SAN", pct=99)), REPAIRED)["verdicts"]
    assert outcomes(core.answer(asked, "SAN.MC")) == [EXIT]
    assert core.portfolio().quantity("SAN.MC") == Decimal("10.5")


@pytest.mark.parametrize(
    ("seen", "pct", "expected"),
    [
        ({0: "admitted"}, 1, OK),
        ({0: "admitted"}, 90, "review_above_notional"),
        ({0: "pending"}, 90, "review_above_notional"),
        ({0: "pending"}, 1, "not_judged"),
        ({}, 1, "not_judged"),
        ({}, 90, "not_judged"),
    ],
)
def test_admission_goes_no_further_than_the_judge_saw(seen, pct, expected):
    core = Core(CONFIG + "[limits]\nreview_above_notional = 50000")
    assert outcomes(admit(core, batch(buy("SPY", pct=pct)), Restraint(judged=seen))) == [expected]
    assert bool(core.ledger.accounts["paper"].questions) == (expected == "review_above_notional")


@pytest.mark.parametrize("safeguard", [{"limit_price": 480}, {"stop_loss": 450}, {"stop_loss": "8%"}])
def test_a_repair_may_not_forget_a_limit_or_a_stop(model, safeguard):
    wrong = proposes(buy("SPY", pct=0, **safeguard))
    model.script(wrong, proposes(SPY))
    outcome = run(model)
    assert (codes(outcome), outcome.loop.ended) == (["pct_out_of_range"], "unchanged")
    assert f"leaves out the {next(iter(safeguard))}" in outcome.steps[-1].notes[-1].message
    model.script(wrong, proposes(SPY | safeguard))
    assert run(model).loop.state == "accepted"


def test_a_repair_may_drop_the_price_that_was_at_fault(model):
    model.script(proposes(SPY | {"stop_loss": 550}), proposes(SPY))
    assert run(model).loop.state == "accepted"


def test_a_model_is_not_asked_to_translate_a_dialect(model):
    dollars = {"symbol": "SPY", "action": "open_long", "position_size_usd": 100}
    model.script(says([dollars]), proposes(buy("SPY", quantity=100)))
    outcome = run(model)
    assert summary(outcome) == ("review", 1, 1, "done")
    assert "?dialect=nofx" in outcome.decision.verdicts[0].reason


def test_decide_leaves_it_to_the_model_to_say_nothing_in_its_bots_dialect(model):
    model.script(says({"items": []}), decide=[WAIT])
    task = {"checker": lambda: by_contract(in_dialect("valuecell")), "passes_other_tools": True}
    assert summary(run(model, "decide = true", task=task)) == ("accepted", 1, 1, "done")
