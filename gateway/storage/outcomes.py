"""Encodes a decision's verdict counts as a short text, so that SQL can group decisions with the same counts."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, cast, get_args

from contracts.decisions import Decision

Kind = Literal["admitted", "rejected", "pending", "refused", "shadow"]
KINDS: tuple[Kind, ...] = get_args(Kind)
Outcome = Literal[Kind, "failed"]
"""What a list can be asked for. `failed` is rejected or refused."""

SHADOW = "shadow:"
"""Before a limit's name, it makes the code of a breach in shadow mode."""
OF_KIND = "kind:"
"""Before a kind of action, it makes the code under which a decision that holds one is found."""


def outcome_of(decision: Decision) -> str:
    """The decision's counts by kind and code, such as `admitted:=2 rejected:no_quote=1 shadow:min_hold=1`."""
    if decision.code:
        return f"refused:{decision.code}=1"
    admitted = 0
    others: dict[str, int] = {}
    for verdict in decision.verdicts:
        if verdict.status == "admitted":
            admitted += 1
        else:
            key = f"{verdict.status}:{verdict.code}"
            others[key] = others.get(key, 0) + 1
        for breach in verdict.shadow:
            key = SHADOW + breach.name
            others[key] = others.get(key, 0) + 1
    outcome = f"admitted:={admitted}" if admitted else ""
    for key, count in others.items():
        outcome += f" {key}={count}"
    return outcome


def kinds_of(outcome: Outcome) -> tuple[Kind, ...]:
    return ("rejected", "refused") if outcome == "failed" else (outcome,)


def holding(column: str, kinds: Iterable[Kind], code: str | None) -> tuple[str, list[str]]:
    """SQL for whether the outcome in `column` has one of `kinds`, with `code` if that is given, and its values."""
    parts = [f"{kind}:{code}=" if code else f"{kind}:" for kind in kinds]
    # LIKE would take a code's underscores for wildcards.
    return "(" + " OR ".join(f"replace({column}, ?, '') <> {column}" for _ in parts) + ")", parts


@lru_cache(4096)
def parts_of(outcome: str) -> tuple[tuple[Kind, str, int], ...]:
    """Each kind and code in an outcome, with its count. An admitted action's code is empty."""
    parts = (part.replace("=", ":").split(":") for part in outcome.split())
    return tuple((cast(Kind, kind), code, int(count)) for kind, code, count in parts)
