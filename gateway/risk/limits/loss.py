"""Limits on how far marked equity may fall. Reaching one trips it."""

from decimal import Decimal

from contracts.amounts import HUNDRED, ZERO
from contracts.findings import finding
from gateway.risk.limits.proposal import Objection, Proposal
from gateway.risk.measures import equity, marks, percent
from portfolio.marks import Marks


def max_daily_loss_pct(it: Proposal, limit: Decimal) -> Objection | None:
    return daily_loss(marks(it.snapshot), equity(it.snapshot), limit)


def max_drawdown_pct(it: Proposal, limit: Decimal) -> Objection | None:
    return drawdown(marks(it.snapshot), equity(it.snapshot), limit)


def daily_loss(marks: Marks, now: Decimal, limit: Decimal) -> Objection | None:
    if (lost := _lost(marks.day_start, now, limit)) is None:
        return None
    return Objection(finding("max_daily_loss_pct", observed=lost, limit=limit), limit, lost)


def drawdown(marks: Marks, now: Decimal, limit: Decimal) -> Objection | None:
    if (lost := _lost(marks.peak, now, limit)) is None:
        return None
    return Objection(finding("max_drawdown_pct", observed=lost, limit=limit), limit, lost)


def _lost(start: Decimal, now: Decimal, limit: Decimal) -> Decimal | None:
    """The percentage lost since `start`, if it has reached `limit`."""
    is_reached = now < start and start > ZERO and (start - now) * HUNDRED >= start * limit
    return percent(start - now, start) if is_reached else None
