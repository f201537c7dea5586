"""Admits a response or an answer, and records the decision together with all that it causes."""

from datetime import datetime
from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from contracts.actions import ContractRules
from contracts.amounts import exactly
from contracts.decisions import Decision, Verdict, decision_of, refusal
from contracts.findings import Finding
from contracts.id_tags import key_tag, tag_in
from contracts.loop import UNRESTRAINED, Loop, Restraint, Shown, state_of
from contracts.orders import Order, OrderView
from contracts.problems import Problem
from gateway.core.breakers import check_breakers
from gateway.core.controls import count_strikes
from gateway.core.events import QuestionAsked, QuestionClosed, RungPlaced
from gateway.core.ledger import Ledger
from gateway.core.orders import place
from gateway.core.records import RULES, AnswerRecord, Context, Labels
from gateway.core.restore import refuse_missed_key
from gateway.core.transaction import Key, Reply, Transaction
from gateway.parsing.contract import Checked, examine
from gateway.risk import AccountSnapshot, Admission, admit, admit_answer, restrained
from gateway.risk.questions import SIGN_OFFS
from portfolio.account import OpenQuestion
from portfolio.orders import TrackedOrder

_DRY_RUN = "dry-run"
# A bot is not to blame for a model that is down, or a budget that ran out.
_NO_STRIKE = ("no_proposal", "not_judged")


class Origin(Struct, frozen=True):
    """The loop that a response came out of."""

    fingerprint: bytes
    """Of the request that began it. A repeat must match that, whatever a model would say the second time."""
    loop: Loop
    steps: bytes


class Submission(Struct, frozen=True):
    """A model's response for one account."""

    account: str
    response: bytes
    labels: Labels = Labels()
    atomic: bool = False
    key: str | None = None
    restraint: Restraint = UNRESTRAINED
    origin: Origin | None = None
    dialect: str | None = None
    """In place of the account's own."""

    @property
    def scoped_key(self) -> Key | None:
        return None if self.key is None else (self.account, self.key)

    def fingerprint(self) -> bytes:
        if self.origin:
            return self.origin.fingerprint
        chosen = (self.dialect,) if self.dialect else ()
        parameters = msgspec.json.encode((self.labels.bot, self.labels.model, self.labels.prompt, self.atomic, *chosen))
        return sha256(parameters + self.response).digest()


class Examined(Struct, frozen=True):
    """A response, read before its turn in the writer's queue, and the rules that it was read under."""

    rules: ContractRules
    result: Checked | Finding


def prepare(ledger: Ledger, submission: Submission, earlier: Examined | None = None) -> Examined:
    ledger.settings(submission.account)
    rules = ledger.policy.contract_rules(submission.account, submission.dialect)
    if earlier and earlier.rules is rules:
        return earlier
    return Examined(rules, restrained(examine(submission.response, rules), rules, submission.restraint))


def require_submittable(ledger: Ledger, account: str, key: str | None) -> None:
    """What can be refused without a response, and so before a model is paid for one."""
    if not ledger.settings(account).is_paper and key is None:
        raise Problem(
            "key_required", f"{account} trades through a broker: send an Idempotency-Key, so a retry trades once"
        )


@exactly
def decide(tx: Transaction, submission: Submission, examined: Examined | None = None) -> Reply:
    key = submission.scoped_key
    require_submittable(tx.ledger, submission.account, submission.key)
    fingerprint = submission.fingerprint() if key else None
    if key and (first := tx.replies.get(key)):
        return repeat(first, fingerprint)
    refuse_missed_key(tx.ledger, submission.account, submission.key)
    examined = prepare(tx.ledger, submission, examined)
    checked = examined.result
    check_breakers(tx, submission.account)
    decision_id = tx.begin_decision(key_tag(*key) if key else "")
    snapshot = AccountSnapshot(tx.ledger, submission.account, tx.now, decision_id, submission.labels.bot)
    if type(checked) is Finding:
        decision = refusal(checked, snapshot.decision_id)
    else:
        admission = admit(checked.entries, snapshot, atomic=submission.atomic, restraint=submission.restraint)
        decision = decision_of(carry_out(tx, snapshot, admission), checked.notes, snapshot.decision_id)
    origin = submission.origin
    context = replace(
        context_of(snapshot, submission.labels),
        atomic=submission.atomic,
        key=submission.key,
        fingerprint=fingerprint,
        restraint=submission.restraint,
        loop=replace(origin.loop, state=state_of(decision)) if origin else None,
        dialect=examined.rules.dialect_name,
    )
    reply = tx.end_decision(context, decision, submission.response, origin.steps if origin else None)
    if decision.code not in _NO_STRIKE:
        count_strikes(tx, snapshot.name, snapshot.bot, _blamable(decision) if origin else decision)
    check_breakers(tx, snapshot.name)
    return reply


def dry_run(ledger: Ledger, now: datetime, submission: Submission, examined: Examined | None = None) -> Decision:
    return preview(ledger, now, submission, examined)[0]


@exactly
def preview(
    ledger: Ledger, now: datetime, submission: Submission, examined: Examined | None = None
) -> tuple[Decision, dict[int, Shown]]:
    """A dry run, and the most that a confirmation of it would cover."""
    checked = prepare(ledger, submission, examined).result
    if type(checked) is Finding:
        return replace(refusal(checked, _DRY_RUN), revision=ledger.revision), {}
    snapshot = AccountSnapshot(ledger, submission.account, now, _DRY_RUN, submission.labels.bot)
    admission = admit(checked.entries, snapshot, atomic=submission.atomic, restraint=submission.restraint)
    verdicts = [
        replace(verdict, order=_unplaced(order, snapshot))
        if (order := admission.orders.get(verdict.index))
        else verdict
        for verdict in admission.verdicts
    ]
    return replace(decision_of(verdicts, checked.notes, _DRY_RUN), revision=ledger.revision), admission.shown()


@exactly
def answer(
    tx: Transaction, account: str, question_id: str, option: str, labels: Labels, by: str | None = None
) -> Reply:
    tx.ledger.settings(account)
    asked = tx.ledger.accounts[account].questions.get(question_id)
    if asked is None or tx.now >= asked.question.expires_at:
        raise Problem("question_closed", "the question was answered already or has expired; submit the action again")
    if option not in asked.question.options:
        raise Problem("invalid_option", f"the option must be one of {', '.join(asked.question.options)}")
    if asked.code in SIGN_OFFS and by is not None and by == asked.bot:
        raise Problem("forbidden", "an order cannot be reviewed by whoever submitted it; ask another operator")
    check_breakers(tx, account)
    snapshot, decision = settle(tx, account, asked, option, tx.begin_decision(tag_in(asked.decision_id)))
    context = replace(context_of(snapshot, labels), answer=AnswerRecord(question_id, option, asked.decision_id, by))
    reply = tx.end_decision(context, decision, None)
    check_breakers(tx, account)
    return reply


def settle(
    tx: Transaction, account: str, asked: OpenQuestion, option: str, decision_id: str
) -> tuple[AccountSnapshot, Decision]:
    tx.emit(QuestionClosed(account, asked.question.id, "answered"))
    snapshot = AccountSnapshot(tx.ledger, account, tx.now, decision_id, asked.bot)
    admission = admit_answer(asked, option, snapshot)
    decision = decision_of(carry_out(tx, snapshot, admission), (), decision_id)
    if any(it.decision_id == asked.decision_id for it in snapshot.account.questions.values()):
        for placed in admission.proposals:
            tx.emit(RungPlaced(account, asked.decision_id, placed.order.ticker, placed.notional))
    return snapshot, decision


def repeat(first: Reply, fingerprint: bytes | None) -> Reply:
    if first.fingerprint != fingerprint:
        detail = f"this Idempotency-Key was used for decision {first.id}, with another body or other parameters"
        raise Problem("key_reused", f"{detail}; use a new key for a new response", decision_id=first.id)
    return replace(first, repeated=True)


def _unplaced(order: Order, snapshot: AccountSnapshot) -> OrderView:
    return replace(TrackedOrder(order, snapshot.name, snapshot.decision_id, snapshot.now).view(), status="dry_run")


def _blamable(decision: Decision) -> Decision:
    return replace(decision, verdicts=tuple(it for it in decision.verdicts if it.code not in _NO_STRIKE))


def carry_out(tx: Transaction, snapshot: AccountSnapshot, admission: Admission) -> list[Verdict]:
    for asked in admission.questions:
        tx.emit(QuestionAsked(snapshot.name, asked))
    return [
        replace(verdict, order=place(tx, snapshot, order).view())
        if (order := admission.orders.get(verdict.index))
        else verdict
        for verdict in admission.verdicts
    ]


def context_of(snapshot: AccountSnapshot, labels: Labels) -> Context:
    return Context(
        snapshot.decision_id,
        snapshot.now,
        snapshot.name,
        snapshot.ledger.revision,
        labels,
        snapshot.market.seen,
        rules=RULES,
    )
