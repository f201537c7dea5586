"""Runs a what-if replay that a message asked for, and summarises it."""

import asyncio
from contextlib import aclosing
from datetime import date, datetime, timedelta

from gateway.assistant import reports
from gateway.assistant.effects import Actor, with_limits
from gateway.assistant.state_machine import RunReplay
from gateway.history.replay import Replay
from gateway.history.replay_report import CannotReplay, Change, Summary
from gateway.history.replay_stream import replay_slot, stream_live
from gateway.runtime.engine import Engine
from portfolio.days import midnight

_MOST_SECONDS = 45
_CHANGES_SHOWN = 5


async def run_replay(engine: Engine, actor: Actor, wanted: RunReplay) -> tuple[str, list[str]]:
    """Returns a line of counts, and lines of details that hold account data. Raises `CannotReplay` or a `Problem`."""
    shown: list[Change] = []
    with replay_slot(engine):
        replay = _prepared(engine, actor, wanted)
        try:
            async with asyncio.timeout(_MOST_SECONDS), aclosing(stream_live(engine, replay)) as lines:
                async for line in lines:
                    if isinstance(line, Change) and len(shown) < _CHANGES_SHOWN:
                        shown.append(line)
                    elif isinstance(line, Summary):
                        summary = line
        except TimeoutError:
            raise CannotReplay(f"it takes over {_MOST_SECONDS} seconds; use `ordergate replay`") from None
    counts = f"Decisions replayed: {summary.decisions}. Verdicts changed: {summary.changed} of {summary.verdicts}."
    return counts, reports.replay_lines(summary, shown)


def bounds_of(period: dict[str, str], zone: str) -> tuple[datetime | None, datetime | None]:
    """A period's start and end. Its last day is included."""

    def moment(given: str | None, days_after: int) -> datetime | None:
        if given is None or "T" in given:
            return datetime.fromisoformat(given) if given else None
        return midnight(zone, date.fromisoformat(given) + timedelta(days=days_after))

    return moment(period.get("from"), 0), moment(period.get("to"), 1)


def _prepared(engine: Engine, actor: Actor, wanted: RunReplay) -> Replay:
    since, until = bounds_of(wanted.period, engine.ledger.settings(actor.account).timezone)
    return Replay(
        with_limits(engine.ledger.policy, actor, wanted.limits), account=actor.account, since=since, until=until
    )
