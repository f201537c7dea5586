"""Halts that the store could not commit. They hold on this node, and go into its next commit ahead of all else."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

import structlog
from msgspec.structs import replace

from contracts.controls import STRICTNESS, Control
from contracts.problems import Problem
from gateway.core.controls import tighten
from gateway.core.ledger import Ledger
from gateway.core.transaction import Transaction

log = structlog.get_logger()


class UnstoredHalts:
    def __init__(self) -> None:
        self.controls: dict[str, Control] = {}
        """By their target's key."""

    def hold(self, command: Callable[[Transaction], object], committed: Ledger, now: datetime) -> bool:
        """Keep in memory the states that `command` tightens. True if its halt is now in force but not stored."""
        tx = Transaction(before := self.over(committed), now)
        result = command(tx)
        stricter = _stricter(tx.ledger.controls, before)
        for control in stricter.values():
            log.error("halt_not_stored", target=str(control.target), state=control.state, by=control.by)
        self.controls |= stricter
        # A repeat tightens nothing, and is owed the same answer.
        held = self.controls.get(result.target.key) if isinstance(result, Control) else None
        return bool(stricter) or (held is not None and held.state == getattr(result, "state", None))

    def over(self, committed: Ledger) -> Ledger:
        """The committed ledger, with these halts applied."""
        if not self.controls:
            return committed
        return replace(committed, controls=committed.controls | _stricter(self.controls, committed))

    def apply(self, tx: Transaction) -> None:
        """Add these halts to a transaction. Safe to repeat, since a commit that reported failure may have landed."""
        for control in self.controls.values():
            # Other nodes may have used up the room for halts, which must not keep this one from writing for ever.
            with suppress(Problem):
                tighten(tx, control)
            tx.end_entry()


def _stricter(controls: dict[str, Control], ledger: Ledger) -> dict[str, Control]:
    held = ledger.controls
    return {
        key: it for key, it in controls.items() if key not in held or STRICTNESS[it.state] > STRICTNESS[held[key].state]
    }
