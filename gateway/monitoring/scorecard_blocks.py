"""Sums decisions for the scorecard, and stores each block of the journal once it is complete."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from gateway.monitoring.logs import log
from gateway.monitoring.scorecard_figures import scores_of
from gateway.runtime.engine import Engine
from gateway.storage import StoreError, scores
from gateway.storage.database import Reader
from gateway.storage.scores import Block, Key, Scope, Score

_PAUSE_SECONDS = 1
# Orders wait while a block is written. A flood of labels would make a wide one long, so its parts serve instead.
_MOST_ROWS = 10_000


async def summed(reader: Reader, scope: Scope, spans: Iterable[range]) -> dict[Key, Score]:
    """Sums from the decisions themselves."""
    sums: dict[Key, Score] = defaultdict(Score)
    for span in spans:
        async for page in scores.decisions(reader, scope, span):
            for it in page:
                for code, score in scores_of(it.context, it.decision).items():
                    score.first_seen = score.last_seen = it.time
                    sums[*it.source, code].add(score)
    return sums


class BlockWriter:
    """It begins where the store's blocks end, so on a store from an earlier release it sums the whole history."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._start = 0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        stopping = asyncio.Event()
        task = asyncio.create_task(self._keep_writing(stopping))
        try:
            yield
        finally:
            stopping.set()
            await task

    async def write_next(self) -> bool:
        """Write the next block if it is complete, and the wider ones that it completes. False if it is not."""
        database, (size, *wider) = self._engine.store.database, scores.SIZES
        if self._is_complete():
            self._start = await scores.summed_to(database)
        if not self._is_complete():
            return False
        end = self._start + size
        await self._write(Block(size, self._start), await summed(database, Scope(), [range(self._start, end)]))
        for block in (Block(it, end - it) for it in wider if end % it == 0):
            if (sums := await scores.merged(database, block, _MOST_ROWS)) is not None:
                await self._write(block, sums)
        return True

    def _is_complete(self) -> bool:
        return self._start + scores.SIZES[0] <= self._engine.ledger.seq + 1

    async def _write(self, block: Block, sums: dict[Key, Score]) -> None:
        writes = scores.block_writes(block, sums)
        async with self._engine.writer.transaction() as transaction:
            await transaction.commit(writes)

    async def _keep_writing(self, stopping: asyncio.Event) -> None:
        while not stopping.is_set():
            try:
                if await self.write_next():
                    continue
            except Exception as error:
                log.warning("statistics_delayed", error=str(error), exc_info=not isinstance(error, StoreError))
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), _PAUSE_SECONDS)
