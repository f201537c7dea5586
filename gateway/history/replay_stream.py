"""Runs a replay over a store, in time slices short enough to share a process with admission."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager

from contracts.market import Quote
from contracts.problems import Problem
from gateway.history.replay import Replay
from gateway.history.replay_report import CannotReplay, Change, Progress, Summary
from gateway.runtime.engine import Engine
from gateway.storage.database import Difference
from gateway.storage.history import History, Step

_SLICE_SECONDS = 0.1
_SHARED_SLICE_SECONDS = 0.002
_PAUSE_SECONDS = 0.001
_replaying: set[Engine] = set()


async def stream(
    replay: Replay, history: History, latest: dict[str, Quote], *, shared: bool = False
) -> AsyncGenerator[Progress | Change | Summary]:
    """Progress follows every slice, and the summary comes last. `shared` leaves time for a gateway in this process."""
    yield Progress(0, history.head)
    seconds = _SHARED_SLICE_SECONDS if shared else _SLICE_SECONDS
    try:
        async for page in history.pages():
            # In a thread, since one large response or slow rule cannot be cut into slices.
            while not replay.is_over and (done := await asyncio.to_thread(_slice, replay, page, seconds)):
                seq, found = done
                for change in found:
                    yield change
                yield Progress(history.head if replay.is_over else seq, history.head)
                if shared:
                    await asyncio.sleep(_PAUSE_SECONDS)
            if replay.is_over:
                break
    except Difference as difference:
        raise CannotReplay(f"{difference}; run `ordergate audit verify`") from None
    yield replay.summary(latest)


@contextmanager
def replay_slot(engine: Engine) -> Iterator[None]:
    """Allows one replay at a time in a running gateway."""
    if engine in _replaying:
        raise Problem("overloaded", "another replay is running; ask again when it has ended")
    _replaying.add(engine)
    try:
        yield
    finally:
        _replaying.discard(engine)


def stream_live(engine: Engine, replay: Replay) -> AsyncGenerator[Progress | Change | Summary]:
    """Replays a running gateway's journal up to its current end. Use it inside `replay_slot`."""
    ledger = engine.ledger
    return stream(replay, History(engine.store.database, ledger.seq), ledger.quotes, shared=True)


def _slice(replay: Replay, page: Iterator[Step], seconds: float) -> tuple[int, list[Change]] | None:
    """Replays entries for `seconds`. Returns the last one's number and the changes, or None if the page is used up."""
    deadline, seq, found = time.monotonic() + seconds, 0, []
    for step in page:
        seq = step.link.seq
        found += replay.step(step.entry, step.record, step.archive.file if step.archive else None)
        if replay.is_over or time.monotonic() >= deadline:
            break
    return (seq, found) if seq else None
