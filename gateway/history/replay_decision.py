"""Takes one stored decision through admission and the paper executor again."""

from msgspec.structs import replace

from contracts.decisions import Decision, decision_of, refusal
from contracts.findings import Finding
from gateway.core.decide import carry_out, settle
from gateway.core.exits import sell_of
from gateway.core.records import AnswerRecord, Context, Record
from gateway.core.transaction import Transaction
from gateway.history.replay_report import CannotReplay
from gateway.parsing.contract import examine
from gateway.risk import AccountSnapshot, Admission, admit, restrained


def decide_again(tx: Transaction, record: Record) -> Decision | None:
    """None for an answer that fits no open question, or an exit that is not armed.

    Unlike `decide`, it keeps the stored id, so orders and questions keep theirs. It also leaves the breakers to its
    caller: they need a quote for every position, and a decision records only those that admission looked at.
    """
    context = record.context
    if context.answer:
        return _answer_again(tx, context, context.answer)
    if context.exit_id:
        return _exit_again(tx, context, context.exit_id)
    if record.response is None:
        raise CannotReplay(f"decision {context.id} has no raw response; start after it")
    policy = tx.ledger.policy
    if context.dialect and context.dialect not in policy.contract_rules().known_dialects:
        raise CannotReplay(f"decision {context.id} was read in the dialect {context.dialect}; declare it in the policy")
    rules = policy.contract_rules(context.account, context.dialect)
    checked = restrained(examine(record.response, rules), rules, context.restraint)
    if isinstance(checked, Finding):
        return refusal(checked, context.id)
    snapshot = AccountSnapshot(tx.ledger, context.account, context.time, context.id, context.labels.bot)
    admission = admit(checked.entries, snapshot, atomic=context.atomic, restraint=context.restraint)
    return replace(_placed(tx, snapshot, admission), notes=checked.notes)


def _answer_again(tx: Transaction, context: Context, answer: AnswerRecord) -> Decision | None:
    asked = tx.ledger.accounts[context.account].questions.get(answer.question_id)
    if asked is None or context.time >= asked.question.expires_at or answer.option not in asked.question.options:
        return None
    return settle(tx, context.account, asked, answer.option, context.id)[1]


def _exit_again(tx: Transaction, context: Context, exit_id: str) -> Decision | None:
    if (held := tx.ledger.accounts[context.account].exits.get(exit_id)) is None:
        return None
    snapshot = AccountSnapshot(tx.ledger, context.account, context.time, context.id, held.bot, exit_id)
    return _placed(tx, snapshot, admit([sell_of(held)], snapshot))


def _placed(tx: Transaction, snapshot: AccountSnapshot, admission: Admission) -> Decision:
    return decision_of(carry_out(tx, snapshot, admission), (), snapshot.decision_id)
