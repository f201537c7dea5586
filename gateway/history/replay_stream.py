"""Feeds a replay from a store, in slices short enough to share a process with admission."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator

from contracts.market import Quote
from gateway.history.replay import Replay
from gateway.history.replay_report import CannotReplay, Change, Progress, Summary
from gateway.storage.database import Difference
from gateway.storage.history import History, Step

_SLICE_SECONDS = 0.1
_SHARED_SLICE_SECONDS = 0.002
_PAUSE_SECONDS = 0.001


async def stream(
    replay: Replay, history: History, latest: dict[str, Quote], *, shared: bool = False
) -> AsyncGenerator[Progress | Change | Summary]:
    """Progress follows every slice, and the summary comes last. `shared` leaves time for a gateway in this process."""
    yield Progress(0, history.head)
    seconds = _SHARED_SLICE_SECONDS if shared else _SLICE_SECONDS
    async for page in _pages(history):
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
    yield replay.summary(latest)


async def _pages(history: History) -> AsyncIterator[Iterator[Step]]:
    try:
        async for page in history.pages():
            yield page
    except Difference as difference:
        raise CannotReplay(f"{difference}; run `ordergate audit verify`") from None


def _slice(replay: Replay, page: Iterator[Step], seconds: float) -> tuple[int, list[Change]] | None:
    """The last entry that it took, and what changed. None once the page is used up."""
    deadline, seq, found = time.monotonic() + seconds, 0, []
    try:
        for step in page:
            seq = step.link.seq
            found += replay.step(step.entry, step.record, step.archive.file if step.archive else None)
            if replay.is_over or time.monotonic() >= deadline:
                break
    except Difference as difference:
        raise CannotReplay(f"{difference}; run `ordergate audit verify`") from None
    return (seq, found) if seq else None
