"""A replay that a message asks for."""

import asyncio
from contextlib import aclosing
from datetime import date, timedelta

from gateway.assistant import reports
from gateway.assistant.effects import Actor, with_limits
from gateway.assistant.turn import RunReplay
from gateway.history.replay import Replay
from gateway.history.replay_report import CannotReplay, Change, Summary
from gateway.history.replay_slot import replay_slot, stream_live
from gateway.runtime.engine import Engine
from portfolio.days import midnight

_MOST_SECONDS = 45
_CHANGES_SHOWN = 5


async def run_replay(engine: Engine, actor: Actor, wanted: RunReplay) -> tuple[str, list[str]]:
    """Its counts, and the details that come from the books. Raises `CannotReplay` or a `Problem`."""
    with replay_slot(engine):
        try:
            async with asyncio.timeout(_MOST_SECONDS):
                summary, shown = await _run(engine, _prepared(engine, actor, wanted))
        except TimeoutError:
            raise CannotReplay(f"it takes over {_MOST_SECONDS} seconds; use `ordergate replay`") from None
    counts = f"Decisions replayed: {summary.decisions}. Verdicts changed: {summary.changed} of {summary.verdicts}."
    return counts, reports.replay_lines(summary, shown)


def _prepared(engine: Engine, actor: Actor, wanted: RunReplay) -> Replay:
    zone = engine.ledger.settings(actor.account).timezone
    since, until = (
        midnight(zone, date.fromisoformat(day) + timedelta(days=after)) if day else None
        for day, after in ((wanted.period.get("from"), 0), (wanted.period.get("to"), 1))
    )
    return Replay(
        with_limits(engine.ledger.policy, actor, wanted.limits), account=actor.account, since=since, until=until
    )


async def _run(engine: Engine, replay: Replay) -> tuple[Summary, list[Change]]:
    shown: list[Change] = []
    async with aclosing(stream_live(engine, replay)) as lines:
        async for line in lines:
            if isinstance(line, Change) and len(shown) < _CHANGES_SHOWN:
                shown.append(line)
            elif isinstance(line, Summary):
                summary = line
    return summary, shown
