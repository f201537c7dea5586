"""What a halt, or a restriction to reducing, says to an order."""

from collections.abc import Mapping

from contracts.controls import QUARANTINE, STRICTNESS, Control, keys_over
from contracts.exits import Exit
from contracts.findings import Finding, finding


def strictest(controls: Mapping[str, Control], keys: tuple[str, ...], *, for_exit: bool) -> Control | None:
    """Of equals, one that a person set. A quarantine does not bind an exit."""
    found = [controls[key] for key in keys if key in controls]
    if for_exit:
        found = [control for control in found if control.tripped != QUARANTINE]
    return max(found, key=lambda control: (STRICTNESS[control.state], not control.tripped), default=None)


def stopped_by(control: Control, *, opens: bool) -> Finding | None:
    if control.state == "halted":
        return finding("halted", what=control.target, by=control.by, why=control.reason)
    return finding("reduce_only", what=control.target, by=control.by, why=control.reason) if opens else None


def halt_on_exit(controls: Mapping[str, Control], account: str, armed: Exit) -> Control | None:
    """The halt that keeps an exit from selling, if there is one."""
    control = strictest(controls, keys_over(account, armed.bot, armed.ticker), for_exit=True)
    return control if control and control.state == "halted" else None
