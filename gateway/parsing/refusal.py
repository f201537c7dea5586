"""How reading stops early: by a refusal, or by running out of work."""

from typing import Self

from contracts.findings import Finding, finding
from contracts.reading import MAX_ACTIONS

# A step is about one value. The largest batch, with twenty fields an action and given twice, fits.
STEPS = 60_000
_LEAST_SKIMMING = 64 * 1024
_SKIMMING_A_BYTE = 8


class Refusal(Exception):
    """Refuses the whole response."""

    def __init__(self, reason: Finding) -> None:
        self.finding = reason


def ambiguous(detail: str) -> Refusal:
    return Refusal(finding("response_ambiguous", detail=detail))


def malformed(detail: str) -> Refusal:
    return Refusal(finding("response_malformed", detail=detail))


def no_decision(detail: str) -> Refusal:
    return Refusal(finding("no_decision", detail=detail))


def truncated(detail: str) -> Refusal:
    return Refusal(finding("response_truncated", detail=detail))


class Budget:
    """Bounds the work that one response may cause, however ugly it is."""

    __slots__ = ("_body", "_left", "skimming")

    def __init__(self, body: bytes, steps: int = STEPS) -> None:
        self._body = body
        self._left = steps
        self.skimming = _LEAST_SKIMMING + _SKIMMING_A_BYTE * len(body)
        """How many characters may still be tried in vain as valid JSON, which costs no steps."""

    @classmethod
    def for_tracing(cls, body: bytes) -> Self:
        """Tracing also walks the valid JSON that `read` left to msgspec. A megabyte of that would take seconds."""
        return cls(body, 3 * STEPS)

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left >= 0:
            return
        if self._body.lower().count(b"action") > MAX_ACTIONS:
            raise Refusal(finding("too_many_actions", limit=MAX_ACTIONS))
        raise malformed("it has too many separate pieces to search for a decision")
