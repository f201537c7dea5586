"""The command that runs every second: it ages quotes, checks breakers, fires exits and expires orders."""

from gateway.core.breakers import check_all_breakers
from gateway.core.events import QuestionClosed
from gateway.core.exits import fire_exits
from gateway.core.orders import expire
from gateway.core.quotes import age_quotes
from gateway.core.transaction import Transaction


def run_upkeep(tx: Transaction) -> None:
    age_quotes(tx)
    check_all_breakers(tx)
    for name in tx.ledger.policy.accounts:
        account = tx.ledger.accounts[name]
        for id in [id for id, asked in account.questions.items() if tx.now >= asked.question.expires_at]:
            tx.emit(QuestionClosed(name, id, "expired"))
        expire(tx, name)
    fire_exits(tx)
