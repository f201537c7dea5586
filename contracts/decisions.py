"""Verdicts and decisions, as they appear on the wire."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from contracts.action_table import ActionWord
from contracts.actions import Action, TimeInForce
from contracts.codes import Disposition
from contracts.exits import Exit
from contracts.feedback import feedback_on, feedback_on_refusal
from contracts.findings import Finding
from contracts.limits import Breach
from contracts.orders import OrderView

VerdictStatus = Literal["admitted", "rejected", "pending"]
DecisionStatus = Literal["admitted", "rejected", "pending", "partial", "refused"]


class Question(Struct, frozen=True):
    id: str
    text: str
    options: tuple[str, ...]
    expires_at: datetime


class Verdict(Struct, frozen=True, omit_defaults=True, gc=False):
    """What became of one action. A rejected one shows its ticker and action only where they could be read."""

    index: int
    status: VerdictStatus
    notes: tuple[Finding, ...]
    ticker: str | None = None
    action: ActionWord | None = None
    pct: Decimal | None = None
    quantity: Decimal | None = None
    notional: Decimal | None = None
    limit_price: Decimal | None = None
    time_in_force: TimeInForce | None = None
    code: str | None = None
    disposition: Disposition | None = None
    reason: str | None = None
    order: OrderView | None = None
    question: Question | None = None
    breach: Breach | None = None
    shadow: tuple[Breach, ...] = ()
    """The limits in shadow mode that it breached."""
    stop_loss: str | None = None
    take_profit: str | None = None
    trailing_stop: str | None = None
    target_pct: Decimal | None = None
    order_id: str | None = None
    leverage: Decimal | None = None
    position_quantity: Decimal | None = None
    cancels: tuple[str, ...] = ()
    """The orders that a cancel is for. At a broker, each works until the broker confirms."""
    exits: tuple[Exit, ...] = ()
    """The ticker's exits, as a `set_exits` leaves them."""


class Decision(Struct, frozen=True, omit_defaults=True, kw_only=True, gc=False):
    """The answer to one response. A refused one has a `code` and a `reason`, and no verdicts."""

    id: str | None = None
    status: DecisionStatus
    code: str | None = None
    reason: str | None = None
    notes: tuple[Finding, ...]
    verdicts: tuple[Verdict, ...]
    revision: int | None = None
    """Of the policy that it ran under. A check has none."""
    feedback: str | None = None
    """Given `reject` findings, a message that asks the model to correct them."""


def verdict_on(action: Action, objection: Finding | None = None, question: Question | None = None) -> Verdict:
    """Admit `action`; or reject it with `objection`; or, given a question too, leave it pending."""
    status: VerdictStatus = "admitted"
    code = disposition = reason = None
    if objection:
        status = "pending" if question else "rejected"
        code, disposition, reason = objection.code, objection.disposition, objection.message
    return Verdict(
        action.index,
        status,
        action.notes,
        action.ticker,
        action.action,
        action.pct,
        action.quantity,
        action.notional,
        action.limit_price,
        action.time_in_force,
        code,
        disposition,
        reason,
        None,
        question,
        None,
        (),
        action.stop_loss,
        action.take_profit,
        action.trailing_stop,
        action.target_pct,
        action.order_id,
        action.leverage,
        action.position_quantity,
    )


def decision_of(verdicts: Sequence[Verdict], notes: tuple[Finding, ...], id: str | None = None) -> Decision:
    statuses = {verdict.status for verdict in verdicts} or {"admitted"}
    feedback = feedback_on(verdicts) if "rejected" in statuses else None
    status: DecisionStatus = statuses.pop() if len(statuses) == 1 else "partial"
    return Decision(id=id, status=status, notes=notes, verdicts=tuple(verdicts), feedback=feedback)


def refusal(why: Finding, id: str | None = None) -> Decision:
    feedback = feedback_on_refusal(why)
    return Decision(
        id=id, status="refused", code=why.code, reason=why.message, notes=(), verdicts=(), feedback=feedback
    )
