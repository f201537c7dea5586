"""Holds back the notices of troubles that mostly end by themselves, and drops those that do."""

from collections.abc import Container
from datetime import datetime, timedelta

from msgspec.structs import replace

from gateway.core.ledger import Ledger
from gateway.notify.notices import TRANSIENT, Notice

_GRACE = timedelta(seconds=20)
_MOST_WAITING = 5000

Waiting = dict[str, Notice]
"""By the order or the exit that each is about, the oldest first."""


def held_back(notice: Notice, waiting: Waiting) -> bool:
    """Put a notice among the `waiting` if it is of that kind."""
    if notice.type == "order.unknown":
        subject = f"order {notice.data['order']}"
    elif notice.type == "exit.held":
        subject = f"exit {notice.data['exit']}"
        if notice.data["code"] not in TRANSIENT:
            waiting.pop(subject, None)
            return False
    else:
        return False
    return (subject in waiting or len(waiting) < _MOST_WAITING) and bool(waiting.setdefault(subject, notice))


def drop_released(waiting: Waiting, held: Container[str]) -> None:
    """An exit that is held again gets its whole grace again."""
    for subject, notice in list(waiting.items()):
        if notice.type == "exit.held" and notice.data["exit"] not in held:
            del waiting[subject]


def next_due(waiting: Waiting, now: datetime) -> str | None:
    subject, first = next(iter(waiting.items()), (None, None))
    return subject if first and abs(now - first.time) >= _GRACE else None


def if_it_lasts(notice: Notice, ledger: Ledger) -> Notice | None:
    """The notice as things stand now, or None when its trouble is over."""
    if (account := ledger.accounts.get(notice.data["account"])) is None:
        return None
    if notice.type == "order.unknown":
        return notice if (tracked := account.orders.get(notice.data["order"])) and tracked.is_in_doubt else None
    armed = account.exits.get(notice.data["exit"])
    return replace(notice, data=notice.data | {"code": armed.held_by}) if armed and armed.held_by else None
