"""Writes a checkpoint every so many journal entries, apart from the commits that orders wait for."""

import asyncio

import structlog

from gateway.runtime.writer import Writer
from gateway.storage import Store, StoreError, schema
from gateway.storage.checkpoints import checkpoint_row

log = structlog.get_logger()

ENTRIES_APART = 1000
_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1, 30
# The loop shares the interpreter with a checkpoint, so a large ledger's must be rare enough to stay out of the p99.
_PAUSE_A_SECOND_TAKEN = 200


async def keep_checkpointing(store: Store, writer: Writer) -> None:
    clock, took = asyncio.get_running_loop().time, 0.0
    while True:
        await asyncio.sleep(min(max(took * _PAUSE_A_SECOND_TAKEN, _PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS))
        began = clock()
        await checkpoint_if_due(store, writer)
        took = clock() - began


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
