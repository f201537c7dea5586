"""Replays and verifies what a node left on its disk."""

from gateway.history.replay import Replay
from gateway.history.verify import verify
from gateway.storage import Store
from gateway.storage.history import History
from tests.runtime.node import Memory


async def replayed(disk, other=None):
    reader, replay = Memory(disk), Replay(other)
    pages = (await History.of(reader)).pages()
    changes = [it async for page in pages for step in page for it in replay.step(step.entry, step.record)]
    return changes, replay.summary((await Store(reader).load()).quotes)


async def verified(disk):
    return await verify(await History.of(Memory(disk)), (), lambda _: None)
