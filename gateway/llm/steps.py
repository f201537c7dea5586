"""Records each model call of one repair loop."""

from typing import Any

from msgspec.structs import replace

from contracts.decisions import Decision
from contracts.findings import Finding, printable, shortened
from contracts.loop import Step, StepName
from gateway.llm import replies
from gateway.llm.client import Completion

ATTEMPTS: tuple[StepName, ...] = ("generate", "repair")
_LONGEST_REASON = 1000


class Steps:
    """The steps so far. Each is added as failed, and stays so unless its result is recorded next."""

    def __init__(self) -> None:
        self.taken: list[Step] = []

    @property
    def attempts(self) -> int:
        return sum(step.step in ATTEMPTS for step in self.taken)

    def longest(self, *names: StepName) -> float:
        return max((step.seconds for step in self.taken if step.step in names), default=0.0)

    def add(self, name: StepName, call: Completion) -> None:
        """Records a call, unless it made no HTTP request."""
        if call.http_requests:
            raw, text = (call.body.decode(errors="replace"), replies.text_in(call.body)) if call.body else (None, None)
            spent = round(call.seconds, 3), call.http_requests, call.tokens
            self.taken.append(Step(name, call.model, *spent, "failed", raw, text, tuple(call.errors)))

    def conclude(self, result: str, answer: dict[str, Any] | None = None) -> None:
        reason = printable(shortened(replies.reason_in(answer), _LONGEST_REASON)) if answer else None
        self.taken[-1] = replace(self.taken[-1], result=result, reason=reason)

    def note_verdicts(self, of: Decision, notes: tuple[Finding, ...] | None = None) -> None:
        notes = of.notes if notes is None else notes
        self.taken[-1] = replace(
            self.taken[-1], result=of.status, code=of.code, reason=of.reason, notes=notes, verdicts=of.verdicts
        )
