"""Takes one stored decision through admission and the paper executor again."""

from contracts.decisions import Decision
from gateway.core.ledger import Ledger
from gateway.core.pipeline import Answered, Request, execute
from gateway.core.records import Record
from gateway.core.transaction import Transaction
from gateway.history.replay_report import CannotReplay
from gateway.parsing.dialects import without_dialect
from gateway.risk import read_response


def decide_again(tx: Transaction, record: Record) -> Decision | None:
    """None for an answer that fits no open question, or an exit that is not armed.

    Unlike `decide`, it keeps the stored id, so orders and questions keep theirs. It also leaves the breakers to its
    caller: they need a quote for every position, and a decision records only those that admission looked at.
    """
    request = _request(tx.ledger, record)
    return None if request is None else execute(tx, record.context, request)[1]


def _request(ledger: Ledger, record: Record) -> Request | None:
    context = record.context
    account, policy = ledger.accounts[context.account], ledger.policy
    if answer := context.answer:
        asked = account.questions.get(answer.question_id)
        if asked is None or context.time >= asked.question.expires_at or answer.option not in asked.question.options:
            return None
        return Answered(asked, answer.option)
    if context.exit_id:
        return account.exits.get(context.exit_id)
    if record.response is None:
        raise CannotReplay(f"decision {context.id} has no raw response; start after it")
    if context.dialect and context.dialect not in policy.contract_rules().known_dialects:
        raise CannotReplay(f"decision {context.id} was read in the dialect {context.dialect}; declare it in the policy")
    rules = policy.trading_rules(context.account, context.dialect)
    return read_response(record.response, without_dialect(rules) if context.signal else rules, context.restraint)
