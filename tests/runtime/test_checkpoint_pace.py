"""How often checkpoints are written, on a clock that jumps."""

import asyncio
from types import SimpleNamespace

import pytest

from gateway.runtime import checkpoints
from tests.runtime.node import on_fake_time


@pytest.mark.parametrize(
    ("seconds_taken", "entries_a_second", "written"), [(0.001, 1000, 59), (0.1, 200, 3), (0.1, 1000, 12)]
)
def test_a_slow_checkpoint_is_rare_unless_entries_pile_up(monkeypatch, seconds_taken, entries_a_second, written):
    store, times = SimpleNamespace(checkpointed=0), []

    class Writer:
        @property
        def ledger(self):
            return SimpleNamespace(seq=round(asyncio.get_running_loop().time() * entries_a_second))

    async def write(store, writer):
        store.checkpointed = writer.ledger.seq
        times.append(store.checkpointed)
        await asyncio.sleep(seconds_taken)

    async def for_a_minute():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(checkpoints.keep_checkpointing(store, Writer()), 60)

    monkeypatch.setattr(checkpoints, "checkpoint_if_due", write)
    on_fake_time(for_a_minute())
    assert len(times) == written
