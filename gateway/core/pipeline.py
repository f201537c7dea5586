"""The one path from a request to its decision: judge it, place its orders, and record it.

A submission, an answer and a protective exit run all three steps. A replay stops after the second, and a dry run after
the first.
"""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from contracts.action_table import CLOSES
from contracts.actions import Action
from contracts.decisions import Decision, decision_of, refusal
from contracts.exits import Exit
from contracts.findings import Finding
from contracts.loop import state_of
from contracts.orders import OrderView
from gateway.core.events import QuestionAsked, QuestionClosed, RungPlaced
from gateway.core.exit_events import LevelsSet
from gateway.core.ledger import Ledger
from gateway.core.orders import cancel_each, place
from gateway.core.records import RULES, Context
from gateway.core.transaction import Reply, Transaction
from gateway.parsing.contract import Checked
from gateway.risk import AccountSnapshot, Admission, admit, admit_answer
from gateway.risk.market import MOST_QUOTES_RECORDED
from gateway.risk.sizing import next_close
from gateway.risk.stop_orders import admit_stop_order
from portfolio.account import OpenQuestion

# A page of orders reads each of its rows whole.
_MOST_IN_ONE_ROW = 20


class Answered(Struct, frozen=True):
    asked: OpenQuestion
    option: str


Request = Checked | Finding | Answered | Exit
"""A response that was read, the refusal of one that was not, an answer to a question, or an exit that is due."""


class Judged(Struct, frozen=True):
    request: Request
    snapshot: AccountSnapshot
    admission: Admission

    def decision(self, orders: Mapping[int, OrderView]) -> Decision:
        """`orders` shows each admitted order, by the index of its action."""
        request, id = self.request, self.snapshot.decision_id
        if type(request) is Finding:
            return refusal(request, id)
        verdicts = [replace(it, order=orders[it.index]) if it.index in orders else it for it in self.admission.verdicts]
        return decision_of(verdicts, request.notes if isinstance(request, Checked) else (), id)


def judge(ledger: Ledger, context: Context, request: Request) -> Judged:
    """Gives the verdicts, and changes nothing."""
    bot = request.asked.bot if isinstance(request, Answered) else context.labels.bot
    snapshot = AccountSnapshot(
        ledger, context.account, context.time, context.id, bot, context.exit_id, context.stop_order
    )
    match request:
        case Checked():
            admission = admit(request.entries, snapshot, atomic=context.atomic, restraint=context.restraint)
        case Answered():
            admission = admit_answer(request.asked, request.option, snapshot)
        case Exit() if context.stop_order:
            admission = admit_stop_order(request, context.stop_order, snapshot)
        case Exit():
            quantity = next_close(request, snapshot)
            admission = admit([Action(0, request.ticker, CLOSES[request.short], quantity=quantity)], snapshot)
        case Finding():
            admission = Admission([])
    return Judged(request, snapshot, admission)


def execute(tx: Transaction, context: Context, request: Request) -> tuple[Context, Decision]:
    """Judges it, and carries out all that is admitted. The context comes back with the quotes that were seen."""
    name, answered = context.account, request.asked if isinstance(request, Answered) else None
    if answered:
        tx.emit(QuestionClosed(name, answered.question.id, "answered"))
    judged = judge(tx.ledger, context, request)
    snapshot, admission = judged.snapshot, judged.admission
    if len(snapshot.portfolio.positions) > MOST_QUOTES_RECORDED and name not in snapshot.market.totals:
        snapshot.market.holdings(snapshot.portfolio)  # For a what-if, which has no other word of their prices.
    for asked in admission.questions:
        tx.emit(QuestionAsked(name, asked))
    # Levels are set on the exits that admission saw, which a cancel or a fill would change.
    for id, ticker, levels in admission.levels:
        tx.emit(LevelsSet(name, id, ticker, levels, snapshot.bot))
    if doomed := {id for it in admission.verdicts for id in it.cancels}:
        cancel_each(tx, name, lambda it: it.order.id in doomed, f"decision {context.id} cancelled it")
    views = place(tx, snapshot, admission.orders)
    decision = judged.decision(views)
    if answered and any(it.decision_id == answered.decision_id for it in snapshot.account.questions.values()):
        for placed in admission.proposals:
            tx.emit(RungPlaced(name, answered.decision_id, placed.order.ticker, placed.notional))
    loop = context.loop and replace(context.loop, state=state_of(decision))
    all_filled = len(views) <= _MOST_IN_ONE_ROW and {it.status for it in views.values()} == {"filled"}
    seen, totals = snapshot.market.seen, snapshot.market.totals
    return replace(context, quotes=seen, totals=totals, loop=loop, rules=RULES, all_filled=all_filled), decision


def record(
    tx: Transaction, context: Context, request: Request, response: bytes | None, steps: bytes | None = None
) -> tuple[Reply, Decision]:
    """Executes it, as one journal entry. `context` comes from `Transaction.begin_decision`."""
    context, decision = execute(tx, context, request)
    return tx.end_decision(context, decision, response, steps), decision
