"""What the repair loop reports, and what it tells admission."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from contracts.action_table import Side
from contracts.decisions import Decision, Verdict, VerdictStatus
from contracts.findings import Finding, finding

LoopState = Literal["accepted", "partial", "review"]
StepName = Literal["decide", "generate", "repair", "judge"]
ReaderName = Literal["route", "extract", "patch"]
"""The calls that read a person's message."""
Ending = Literal[
    "done",
    "nothing_to_do",
    "other_tools",
    "unchanged",
    "max_calls",
    "max_repairs",
    "deadline",
    "model_failed",
    "caller_left",
]


class Tokens(Struct, frozen=True):
    """As the provider counted them."""

    prompt: int = 0
    completion: int = 0

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(self.prompt + other.prompt, self.completion + other.completion)


class Loop(Struct, frozen=True):
    """An attempt is a `generate` or a `repair` call. A call takes several HTTP requests when some are retried."""

    state: LoopState
    attempts: int
    calls: int
    http_requests: int
    tokens: Tokens
    seconds: float
    ended: Ending
    reason: str
    """Why it ended, in words."""


class Step(Struct, frozen=True, omit_defaults=True):
    """One call to a model, and what came of it."""

    step: StepName
    model: str
    seconds: float
    http_requests: int
    tokens: Tokens
    result: str
    """The status of an attempt's dry run, `act`, `wait`, `pass`, `veto`, `unreadable`, `other_tools` or `failed`."""
    raw: str | None = None
    """The provider's whole reply."""
    text: str | None = None
    """What the model wrote in it."""
    errors: tuple[str, ...] = ()
    """One for each HTTP request that failed."""
    code: str | None = None
    reason: str | None = None
    notes: tuple[Finding, ...] = ()
    verdicts: tuple[Verdict, ...] = ()
    """Of the whole candidate, after this attempt."""


class LoopRecord(Loop, frozen=True):
    steps: list[Step]


class Proposed(Decision, frozen=True, kw_only=True):
    """The decision on what a model proposed."""

    loop: Loop


class Shown(Struct, frozen=True):
    """The order that a person saw, and so the most that their word covers."""

    quantity: Decimal
    amount: Decimal | None = None
    """With the tolerance for a rise in the price."""
    side: Side | None = None
    """For a `rebalance`, which could otherwise turn round before it is confirmed."""


class Restraint(Struct, frozen=True, omit_defaults=True):
    """What a loop or a confirmation adds to a response, by action index. It can hold an order back, never admit one."""

    repaired: frozenset[int] = frozenset()
    """A person must confirm any of these that comes to a full exit."""
    withdrawn: frozenset[int] = frozenset()
    judged: dict[int, VerdictStatus] | None = None
    """The actions that the judge passed, as it saw them. None without a judge."""
    bar: Finding | None = None
    """Why nothing at all may be admitted or asked about."""
    shown: dict[int, Shown] | None = None
    """The orders that a person confirmed. None when no confirmation was asked for."""
    cancels: tuple[str, ...] | None = None
    """The working orders that a person confirmed the cancel of, whoever placed them. No other can be cancelled."""

    def objection(self, index: int, status: VerdictStatus) -> Finding | None:
        """To an action that would otherwise get `status`."""
        if self.bar or self.judged is None or self.judged.get(index) in ("admitted", status):
            return self.bar
        return finding("not_judged", why="this action was not admitted when the judge saw the others")


UNRESTRAINED = Restraint()


def state_of(decision: Decision) -> LoopState:
    if decision.status == "admitted":
        return "accepted"
    return "partial" if any(verdict.status == "admitted" for verdict in decision.verdicts) else "review"
