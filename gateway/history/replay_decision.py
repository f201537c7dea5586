"""Takes one stored decision through admission and the paper executor again."""

from msgspec.structs import replace

from contracts.decisions import Decision, decision_of, refusal
from contracts.findings import Finding
from gateway.core.decide import carry_out, settle
from gateway.core.exits import sell_of
from gateway.core.records import Answer, Context, Record
from gateway.core.transaction import Draft
from gateway.history.replay_report import CannotReplay
from gateway.parsing.contract import examine
from gateway.risk import Admission, Desk, admit, restrained


def decide_again(draft: Draft, record: Record) -> Decision | None:
    """None for an answer that fits no open question, or an exit that is not armed.

    Unlike `decide`, it keeps the stored id, so orders and questions keep theirs. It also leaves the breakers to its
    caller: they need a quote for every position, and a decision records only those that admission looked at.
    """
    context = record.context
    if context.answer:
        return _answer_again(draft, context, context.answer)
    if context.exit_id:
        return _exit_again(draft, context, context.exit_id)
    if record.response is None:
        raise CannotReplay(f"decision {context.id} has no raw response; start after it")
    policy = draft.ledger.policy
    if context.dialect and context.dialect not in policy.contract_rules().known_dialects:
        raise CannotReplay(f"decision {context.id} was read in the dialect {context.dialect}; declare it in the policy")
    rules = policy.contract_rules(context.account, context.dialect)
    checked = restrained(examine(record.response, rules), rules, context.restraint)
    if isinstance(checked, Finding):
        return refusal(checked, context.id)
    desk = Desk(draft.ledger, context.account, context.time, context.id, context.labels.bot)
    admission = admit(checked.entries, desk, atomic=context.atomic, restraint=context.restraint)
    return replace(_placed(draft, desk, admission), notes=checked.notes)


def _answer_again(draft: Draft, context: Context, answer: Answer) -> Decision | None:
    asked = draft.ledger.accounts[context.account].questions.get(answer.question_id)
    if asked is None or context.time >= asked.question.expires_at or answer.option not in asked.question.options:
        return None
    return settle(draft, context.account, asked, answer.option, context.id)[1]


def _exit_again(draft: Draft, context: Context, exit_id: str) -> Decision | None:
    if (held := draft.ledger.accounts[context.account].exits.get(exit_id)) is None:
        return None
    desk = Desk(draft.ledger, context.account, context.time, context.id, held.bot, exit_id)
    return _placed(draft, desk, admit([sell_of(held)], desk))


def _placed(draft: Draft, desk: Desk, admission: Admission) -> Decision:
    return decision_of(carry_out(draft, desk, admission), (), desk.decision_id)
