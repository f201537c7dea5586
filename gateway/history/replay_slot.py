"""Replays inside a running gateway, which has room for one, whoever asks."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager

from contracts.problems import Problem
from gateway.history.replay import Replay
from gateway.history.replay_report import Change, Progress, Summary
from gateway.history.replay_stream import stream
from gateway.runtime.engine import Engine
from gateway.storage.history import History

_replaying: set[Engine] = set()


@contextmanager
def replay_slot(engine: Engine) -> Iterator[None]:
    if engine in _replaying:
        raise Problem("overloaded", "another replay is running; ask again when it has ended")
    _replaying.add(engine)
    try:
        yield
    finally:
        _replaying.discard(engine)


def stream_live(engine: Engine, replay: Replay) -> AsyncGenerator[Progress | Change | Summary]:
    """Up to the journal's present end. Read it inside `replay_slot`."""
    ledger = engine.ledger
    return stream(replay, History(engine.store.database, ledger.seq), ledger.quotes, shared=True)
