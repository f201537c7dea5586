"""The lines of a replay's output, and the comparison of a recorded decision with its replay."""

from datetime import datetime
from decimal import Decimal
from itertools import zip_longest
from typing import Literal

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict

from contracts.action_table import ActionWord, Side
from contracts.decisions import Decision, Verdict, VerdictStatus
from gateway.core.records import RULES, Record


class CannotReplay(Exception):
    """The replay cannot start or go on. The message names the cause and the fix."""


class Outcome(Struct, frozen=True):
    """`quantity` is the order's. `absent` stands for an action that was not read, or an answer to no open question."""

    status: VerdictStatus | Literal["refused", "absent"]
    code: str | None = None
    quantity: Decimal | None = None
    reason: str | None = None
    side: Side | UnsetType = UNSET
    """Of a `rebalance`, which can go the other way in a replay."""


class Progress(Struct, frozen=True, tag="progress"):
    """How far the replay is, in journal entries."""

    done: int
    total: int


class Change(Struct, frozen=True, omit_defaults=True, tag="change"):
    """A verdict that differs in the replay. `index` is null where neither side has one, as when a refusal changes."""

    decision_id: str
    time: datetime
    account: str
    index: int | None
    ticker: str | None
    action: ActionWord | None
    before: Outcome
    after: Outcome
    differs: list[str]
    """The fields that differ."""
    rule_changed: bool = False
    """True if another release judged it, and this release's rules give another verdict under the same policy."""


class Equities(Struct, frozen=True):
    """An account's real and replayed equity, at the same last known quotes. Null when a position has no quote."""

    account: str
    equity_before: Decimal | None
    equity_after: Decimal | None


class Summary(Struct, frozen=True, omit_defaults=True, tag="summary"):
    decisions: int
    verdicts: int
    changed: int
    accounts: list[Equities]
    notes: list[str]
    """Caveats: what the replay left out, or could not know."""
    rule_changes: int = 0
    """Verdicts that differ because a rule changed. `changed` leaves them out."""
    left_out: int = 0
    """Decisions in the range that were not replayed. `notes` says why."""


class Failure(Struct, frozen=True, tag="error"):
    detail: str


def changes(record: Record, again: Decision | None, *, in_full: bool) -> list[Change]:
    """The verdicts that differ in ticker, action, status, code or quantity; with `in_full`, in all but wording."""
    context, first, found = record.context, record.decision, []
    by_rule = in_full and context.rules != RULES
    pairs = list(zip_longest(first.verdicts, again.verdicts if again else ())) or [(None, None)]
    for old, new in pairs:
        if old and old == new:
            continue
        before, after = _outcome(first, old), _outcome(again, new)
        differs = [key for key in ("status", "code", "quantity") if getattr(before, key) != getattr(after, key)]
        differs += ["side"] if before.side and after.side and before.side != after.side else []
        if old and new and not differs:
            ours, theirs = _comparable(old), _comparable(new)
            differs = [key for key in (ours if in_full else ["ticker", "action"]) if ours[key] != theirs[key]]
        if differs:
            shown = old if old and (old.ticker or not new) else new
            index, ticker, action = (shown.index, shown.ticker, shown.action) if shown else (None, None, None)
            where = context.id, context.time, context.account
            found.append(Change(*where, index, ticker, action, before, after, differs, by_rule))
    return found


def _outcome(decision: Decision | None, verdict: Verdict | None) -> Outcome:
    if verdict:
        order = verdict.order
        side = order.side if order and verdict.action == "rebalance" else UNSET
        return Outcome(verdict.status, verdict.code, order.quantity if order else None, verdict.reason, side)
    if decision and decision.status == "refused":
        return Outcome("refused", decision.code, None, decision.reason)
    return Outcome("absent")


def _comparable(verdict: Verdict) -> dict[str, object]:
    """The verdict without its wording, which a later version may change."""
    order, question = verdict.order, verdict.question
    return asdict(verdict) | {
        "reason": None,
        "notes": [note.code for note in verdict.notes],
        "order": order and asdict(order) | {"reason": None},
        "question": question and asdict(question) | {"text": None},
    }
