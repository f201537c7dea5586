"""What a client adds to a decision."""

from contracts.decisions import Decision
from contracts.loop import Loop


class Submitted(Decision, frozen=True, kw_only=True):
    replayed: bool = False
    """The key had been used for this request. This is the first decision, and nothing more was traded."""


class Proposed(Submitted, frozen=True, kw_only=True):
    loop: Loop
