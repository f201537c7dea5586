"""The command that runs every second: corporate actions, quote ages, breakers, expiries and exits."""

from gateway.core.breakers import check_all_breakers
from gateway.core.corporate_actions import apply_due
from gateway.core.events import QuestionClosed
from gateway.core.exits import fire_exits
from gateway.core.income import lapse_dividends
from gateway.core.orders import expire
from gateway.core.quotes import age_quotes
from gateway.core.transaction import Transaction


def run_upkeep(tx: Transaction) -> None:
    apply_due(tx)
    lapse_dividends(tx)
    age_quotes(tx)
    check_all_breakers(tx)
    for name in tx.ledger.policy.accounts:
        account = tx.ledger.accounts[name]
        for id in [id for id, asked in account.questions.items() if tx.now >= asked.question.expires_at]:
            tx.emit(QuestionClosed(name, id, "expired"))
        expire(tx, name)
    fire_exits(tx)
