"""What the passing of time does."""

from contracts.amounts import exactly
from gateway.core.breakers import watch_all
from gateway.core.events import QuestionClosed
from gateway.core.exits import fire_exits
from gateway.core.orders import expire
from gateway.core.quotes import age_quotes
from gateway.core.transaction import Draft


@exactly
def keep_up(draft: Draft) -> None:
    age_quotes(draft)
    watch_all(draft)
    for name in draft.ledger.policy.accounts:
        account = draft.ledger.accounts[name]
        for id in [id for id, asked in account.questions.items() if draft.now >= asked.question.expires_at]:
            draft.emit(QuestionClosed(name, id, "expired"))
        expire(draft, name)
    fire_exits(draft)
