"""Moves raw responses between a store and an archive file, and finds archived ones that no given file holds."""

import os
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from gateway.history.archive_file import read_file
from gateway.storage.archives import Archived, archived, put_back, remove, with_responses
from gateway.storage.database import Reader, StoreError
from gateway.storage.history import History
from gateway.storage.maintenance import Maintenance
from gateway.storage.times import seq_from

_Progress = Callable[[int], object]
"""Called with the number of responses done so far."""


class Due(Struct, frozen=True):
    """The responses that are old enough, and the entries that they lie between."""

    responses: int
    first: int
    last: int


class Batch(Struct, frozen=True):
    """The range and counts of a chunk that was read back and verified."""

    first: int
    last: int
    responses: int
    steps: int


async def due(reader: Reader, older_than: datetime) -> Due | None:
    """Finds responses before `older_than`, to the second. If the clock stepped back, stops at the first newer one."""
    end = await seq_from(reader, older_than)
    ((count, first, last),) = await reader.fetch(
        "SELECT count(*), min(seq), max(seq) FROM responses WHERE seq < ?", end
    )
    return Due(count, first, last) if count else None


async def read_back(history: History, path: Path, written: int, progress: _Progress) -> list[Batch]:
    """Verifies a written and synced file against the journal. Only the batches that it returns may be deleted."""
    _forget_cached(path)
    batches, count = [], 0
    async for chunk in read_file(history, path):
        batches.append(
            Batch(chunk.first, chunk.last, len(chunk.texts), sum(it.steps is not None for it in chunk.texts))
        )
        progress(count := count + len(chunk.texts))
    if count != written:
        raise StoreError(f"{written} responses were written to {path}, and {count} were read back")
    return batches


async def delete(
    store: Maintenance, batches: list[Batch], file: str, older_than: datetime, progress: _Progress
) -> None:
    count = 0
    for batch in batches:
        async with store.transaction() as transaction:
            await remove(transaction, Archived(batch.first, batch.last, file, older_than), batch.responses, batch.steps)
        progress(count := count + batch.responses)


async def restore(store: Maintenance, path: Path, progress: _Progress) -> int:
    """Puts a file's responses back, skipping those that the store holds already. Returns how many."""
    count = 0
    async for chunk in read_file(await History.of(store), path):
        async with store.transaction() as transaction:
            count += await put_back(transaction, chunk.first, chunk.last, chunk.texts)
        progress(count)
    return count


async def check_files(history: History, paths: Iterable[Path]) -> tuple[dict[Path, int], list[Archived]]:
    """How many responses each file holds, all matching the journal; and the archived ranges that none of them holds."""
    counts, unseen = dict.fromkeys(paths, 0), await archived(history.reader)
    for path in counts:
        async for chunk in read_file(history, path):
            counts[path] += len(chunk.texts)
            unseen = [rest for span in unseen for rest in span.without(chunk.first, chunk.last)]
    return counts, await with_responses(history.reader, unseen)


def _forget_cached(path: Path) -> None:
    """Evicts the file from the page cache where the system allows, so that it is read from the disk."""
    if hasattr(os, "posix_fadvise"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
