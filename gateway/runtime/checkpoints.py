"""Writes a checkpoint every so many journal entries, apart from the commits that orders wait for."""

import asyncio

import structlog

from gateway.runtime.writer import Writer
from gateway.storage import Store, StoreError, schema
from gateway.storage.checkpoints import checkpoint_row

log = structlog.get_logger()

ENTRIES_APART = 1000
_PAUSE_SECONDS = 1
# The loop shares the interpreter with a checkpoint, so a large ledger's must be rare enough to stay out of the p99.
_REST_A_SECOND_TAKEN = 200
# These end the rest, so that a start after a crash stays short.
_MOST_ENTRIES_APART = 5000


async def keep_checkpointing(store: Store, writer: Writer) -> None:
    clock, rested_at = asyncio.get_running_loop().time, 0.0
    while True:
        await asyncio.sleep(_PAUSE_SECONDS)
        if (began := clock()) >= rested_at or writer.ledger.seq - store.checkpointed >= _MOST_ENTRIES_APART:
            await checkpoint_if_due(store, writer)
            rested_at = clock() + (clock() - began) * _REST_A_SECOND_TAKEN


async def checkpoint_if_due(store: Store, writer: Writer) -> None:
    ledger = writer.ledger
    if ledger.seq - store.checkpointed < ENTRIES_APART or writer.failing:
        return
    # Even if it fails, or a disk without room for it would be tried every second.
    store.checkpointed = ledger.seq
    try:
        row = await asyncio.to_thread(checkpoint_row, ledger)
        async with writer.transaction() as transaction:
            await transaction.commit([(schema.CHECKPOINTS, [row])])
    except Exception as error:
        log.warning("checkpoint_failed", error=str(error), exc_info=not isinstance(error, StoreError))
