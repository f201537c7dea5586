"""One log line for each rejected action and each refused response."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from contracts.decisions import Decision
from gateway.monitoring.logs import write_lines


def log_rejections(account: str, decision: Decision) -> None:
    log_all_rejections([(account, decision)])


def log_all_rejections(decisions: Iterable[tuple[str, Decision]]) -> None:
    """Each decision comes with its account. All their lines go out in one write."""
    now = datetime.now(UTC)
    lines: list[dict[str, Any]] = []
    for account, decision in decisions:
        if decision.code:
            lines.append(
                {
                    "account": account,
                    "decision": decision.id,
                    "code": decision.code,
                    "reason": decision.reason,
                    "event": "response_refused",
                    "level": "warning",
                    "time": now,
                }
            )
        for verdict in decision.verdicts:
            if verdict.status == "rejected":
                lines.append(
                    {
                        "account": account,
                        "decision": decision.id,
                        "index": verdict.index,
                        "ticker": verdict.ticker,
                        "action": verdict.action,
                        "code": verdict.code,
                        "reason": verdict.reason,
                        "event": "action_rejected",
                        "level": "warning",
                        "time": now,
                    }
                )
    if lines:
        write_lines(lines)
