"""What a halt, or a restriction to reducing, says to an order."""

from contracts.action_table import Side
from contracts.controls import Control
from contracts.findings import Finding, finding


def stopped_by(control: Control, side: Side) -> Finding | None:
    if control.state == "halted":
        return finding("halted", what=control.target, by=control.by, why=control.reason)
    return finding("reduce_only", what=control.target, by=control.by, why=control.reason) if side == "buy" else None
