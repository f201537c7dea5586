"""What became of the questions that a decision asked. Its own verdicts never change, so they still say `pending`."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from contracts.decisions import Decision, VerdictStatus
from gateway.core.ledger import Ledger
from gateway.core.records import Context, seq_of


class Review(Struct, frozen=True, omit_defaults=True):
    index: int
    """Of the action that was asked about."""
    state: Literal["open", "answered", "expired"]
    option: str | None = None
    by: str | None = None
    decision_id: str | None = None
    """The decision that the answer led to. `status` and `code` are of its verdict."""
    status: VerdictStatus | None = None
    code: str | None = None


def reviews_of(
    context: Context, decision: Decision, ledger: Ledger, answers: Iterable[tuple[Context, Decision]]
) -> tuple[Review, ...]:
    """`answers` must be read after `ledger`, or a question that was answered between the two would seem expired."""
    asked = {it.question.id: it.index for it in decision.verdicts if it.question}
    if not asked:
        return ()
    account = ledger.accounts.get(context.account)
    # Another node may have stored a decision that this one has yet to apply.
    waiting = asked if seq_of(context.id) > ledger.seq else account.questions if account else {}
    reviews = {id: Review(index, "open" if id in waiting else "expired") for id, index in asked.items()}
    for its, led_to in answers:
        if (answer := its.answer) and (id := answer.question_id) in asked:
            verdict = led_to.verdicts[0]
            reviews[id] = Review(asked[id], "answered", answer.option, answer.by, its.id, verdict.status, verdict.code)
    return tuple(reviews.values())


def waiting_entries(ledger: Ledger) -> frozenset[int]:
    """The journal entries of the decisions that have an open question."""
    return frozenset(seq_of(id) for account in ledger.accounts.values() for id in account.questions)
