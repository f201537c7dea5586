"""What the passing of time does."""

from contracts.amounts import exactly
from gateway.commands.breakers import watch_all
from gateway.commands.exits import fire_exits
from gateway.commands.orders import expire
from gateway.commands.quotes import age_quotes
from gateway.ledger.draft import Draft
from gateway.ledger.events import QuestionClosed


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
