"""One line of results."""

from typing import NamedTuple

HEADER = "| Work | ordergate | Beside | Its figure | Result | Aim | |\n|---|--:|---|--:|--:|--:|---|"


class Row(NamedTuple):
    work: str
    ours: str
    peer: str = ""
    theirs: str = ""
    result: str = ""
    aim: str = ""
    is_met: bool | None = None

    def __str__(self) -> str:
        return "| " + " | ".join([*self[:-1], {True: "met", False: "**missed**", None: ""}[self.is_met]]) + " |"


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.0f} µs" if seconds < 0.001 else f"{seconds * 1000:,.1f} ms"
