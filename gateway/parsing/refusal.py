"""The exception that refuses a whole response, and the limit on the work spent reading one."""

from collections.abc import Sequence
from typing import Self

from contracts.findings import Finding, finding
from contracts.reading import MAX_ACTIONS, Span

# A step is about one value. The largest batch, with twenty fields an action and given twice, fits.
STEPS = 60_000
CHARACTERS_A_STEP = 128
_LEAST_STRICT_CHARACTERS = 64 * 1024
_STRICT_CHARACTERS_A_BYTE = 8


class Refusal(Exception):
    """Stops reading, and refuses the whole response with `finding`. In a traced text, `spans` may say where."""

    def __init__(self, reason: Finding, spans: Sequence[Span] = ()) -> None:
        self.finding = reason
        self.spans = spans


def ambiguous(detail: str, spans: Sequence[Span] = ()) -> Refusal:
    return Refusal(finding("response_ambiguous", detail=detail), spans)


def malformed(detail: str) -> Refusal:
    return Refusal(finding("response_malformed", detail=detail))


def no_decision(detail: str) -> Refusal:
    return Refusal(finding("no_decision", detail=detail))


def truncated(detail: str) -> Refusal:
    return Refusal(finding("response_truncated", detail=detail))


class Budget:
    """Counts the steps spent on one response, and refuses it when they run out."""

    __slots__ = ("_body", "_left", "strict_characters")

    def __init__(self, body: bytes, steps: int = STEPS) -> None:
        self._body = body
        self._left = steps
        self.strict_characters = _LEAST_STRICT_CHARACTERS + _STRICT_CHARACTERS_A_BYTE * len(body)
        """How many more characters may be tried as valid JSON and fail. Such tries cost no steps."""

    @classmethod
    def for_tracing(cls, body: bytes) -> Self:
        """A larger budget for finding spans, which parses in Python the valid JSON that `read` leaves to msgspec."""
        return cls(body, 3 * STEPS)

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left >= 0:
            return
        if self._body.lower().count(b"action") > MAX_ACTIONS:
            raise Refusal(finding("too_many_actions", limit=MAX_ACTIONS))
        raise malformed("it has too many separate pieces to search for a decision")
