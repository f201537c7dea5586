"""The marks on what a rejection or a refusal is about, over the fuzzer's seeds and cut copies of them."""

from random import Random

from contracts.codes import CODES
from fuzz.seeds import seeds, split
from gateway.core.records import Context, Labels
from gateway.core.views import faults
from gateway.core.views.decisions import record, source_of
from gateway.parsing.contract import check
from tests.harness import MONDAY

CONTEXT = Context("0" * 24, MONDAY, "paper", 1, Labels(), {})


def test_every_code_with_a_field_is_a_real_code():
    assert {*faults._FIELDS_BY_CODE, *faults._NAME_A_FIELD} <= set(CODES)


def test_a_refusal_marks_some_text_and_a_rejection_marks_only_its_own_action():
    random = Random(19)
    for seed in random.sample(seeds(), 400):
        whole, rules = split(seed)
        for body in (whole, whole[: random.randrange(len(whole) + 1)]):
            shown = record(CONTEXT, check(body, rules), source_of(body, rules), [], [])
            assert bool(shown.faults) == bool(shown.code and shown.raw.strip()), body
            assert all(0 <= start < end <= len(shown.raw) for start, end in shown.faults), body
            for it in shown.verdicts:
                assert it.code or not it.faults, body
                assert all(it.span.start <= start <= end <= it.span.end for start, end in it.faults), body
