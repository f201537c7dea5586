"""One log line for each rejected action and each refused response."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from contracts.decisions import Decision
from gateway.monitoring.logs import write_lines


def log_rejections(account: str, decision: Decision) -> None:
    log_all_rejections([(account, decision)])


def log_all_rejections(decisions: Iterable[tuple[str, Decision]]) -> None:
    """Log the rejections of (account, decision) pairs, in one write."""
    stamp = {"level": "warning", "time": datetime.now(UTC)}
    lines: list[dict[str, Any]] = []
    for account, decision in decisions:
        origin = {"account": account, "decision": decision.id}
        if code := decision.code:
            lines.append({**origin, "code": code, "reason": decision.reason, "event": "response_refused", **stamp})
        for it in decision.verdicts:
            if it.status == "rejected":
                what = {"index": it.index, "ticker": it.ticker, "action": it.action, "code": it.code}
                lines.append({**origin, **what, "reason": it.reason, "event": "action_rejected", **stamp})
    if lines:
        write_lines(lines)
