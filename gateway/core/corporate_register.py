"""The corporate actions that the ledger remembers."""

from datetime import datetime
from functools import cached_property

from msgspec import Struct

from contracts.corporate_actions import ActionRecord

MOST_PENDING = 1000
KEPT_OF_A_TYPE = 1000


class ActionRegister(Struct, frozen=True, dict=True):
    pending: tuple[ActionRecord, ...] = ()
    """The soonest first."""
    ended: tuple[ActionRecord, ...] = ()
    """Those that were applied or withdrawn, the oldest first."""
    forgotten_until: dict[str, datetime] = {}
    """By type: an id that was effective up to this time may have been dropped."""

    @cached_property
    def _by_id(self) -> dict[str, ActionRecord]:
        return {it.action.id: it for it in self.ended + self.pending}

    @cached_property
    def _splits(self) -> dict[str | None, list[ActionRecord]]:
        found: dict[str | None, list[ActionRecord]] = {}
        for it in self.ended + self.pending:
            if it.action.type == "split" and it.status != "withdrawn" and not it.blocked:
                found.setdefault(it.action.ticker, []).append(it)
        return found

    def find(self, id: str) -> ActionRecord | None:
        return self._by_id.get(id)

    def splits_of(self, ticker: str, status: str = "applied") -> list[ActionRecord]:
        return [it for it in self._splits.get(ticker, ()) if it.status == status]

    def next_split(self, ticker: str) -> datetime | None:
        return next((it.when for it in self.splits_of(ticker, "pending")), None)

    def with_record(self, new: ActionRecord) -> "ActionRegister":
        """Each type has its own room, so that daily interest never pushes a split out."""
        pending, kind = [it for it in self.pending if it.action.id != new.action.id], new.action.type
        if new.status == "pending":
            return ActionRegister(
                tuple(sorted([*pending, new], key=lambda it: it.when)), self.ended, self.forgotten_until
            )
        ended, forgotten = [*self.ended, new], self.forgotten_until
        if len(alike := [at for at, it in enumerate(ended) if it.action.type == kind]) > KEPT_OF_A_TYPE:
            dropped = ended.pop(alike[0])
            time = min(dropped.action.effective or dropped.time, dropped.time)
            forgotten = forgotten | {kind: max(time, forgotten.get(kind, time))}
        return ActionRegister(tuple(pending), tuple(ended), forgotten)
