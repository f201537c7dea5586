"""Writes and reads archive files: gzipped JSON Lines, one decision a line, each checked against the journal."""

import gzip
import zlib
from collections.abc import AsyncIterator, Callable, Generator
from contextlib import closing
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from gateway.core.records import Record
from gateway.storage.archives import Texts
from gateway.storage.database import Difference, StoreError
from gateway.storage.history import History, Step, digest_of

SUFFIX = ".jsonl.gz"
_LONGEST_LINE = 128 * 1024 * 1024
_CHUNK_ROWS = 500
_CHUNK_BYTES = 512 * 1024


class _Line(Struct, frozen=True, omit_defaults=True):
    """Files outlive versions: add fields only with defaults, and never rename one."""

    seq: int
    id: str
    time: datetime
    account: str
    response: str | None = None
    response_base64: bytes | None = None
    """In place of a `response` that is not UTF-8."""
    steps: str | None = None


class Chunk(Struct):
    """All responses of the journal entries from `first` to `last`, few enough for one short commit."""

    first: int
    last: int
    texts: list[Texts] = []
    size: int = 0

    @property
    def is_full(self) -> bool:
        return len(self.texts) >= _CHUNK_ROWS or self.size >= _CHUNK_BYTES

    def add(self, texts: Texts) -> None:
        self.texts.append(texts)
        self.last, self.size = texts.seq, self.size + len(texts.response) + len(texts.steps or b"")


_decode_line = msgspec.json.Decoder(_Line).decode


async def write_file(history: History, after: int, path: Path, progress: Callable[[int], object]) -> int:
    """Writes every stored response after the entry `after`, and returns how many."""
    count = 0
    with path.open("wb") as raw, gzip.GzipFile("", "wb", 6, raw, mtime=0) as file:
        async for page in history.pages(after):
            records = [step.record for step in page if step.record]
            lines = [_line_of(it, it.response) for it in records if it.response is not None]
            file.write(b"".join(msgspec.json.encode(line) + b"\n" for line in lines))
            count += len(lines)
            progress(count)
    return count


async def read_file(history: History, path: Path) -> AsyncIterator[Chunk]:
    """Yields the file in chunks, which are contiguous unless the file skips a response.

    Raises a `Difference` at the first line that does not match the journal.
    """
    with closing(_lines(path)) as lines:
        if (line := next(lines, None)) is None:
            raise Difference(0, f"{path} is empty, so it is not an archive")
        chunk = Chunk(line.seq, line.seq)
        async for page in history.pages(max(0, min(line.seq - 1, history.head))):
            for step in page:
                if step.link.seq == line.seq:
                    if chunk.is_full:
                        yield chunk
                        chunk = Chunk(chunk.last + 1, line.seq)
                    chunk.add(_checked(line, step, path))
                    if (line := next(lines, None)) is None:
                        yield chunk
                        return
                elif step.response_digest is not None:
                    if chunk.texts:
                        yield chunk
                    chunk = Chunk(line.seq, line.seq)
        why = "which is out of order or not in the journal; is it from another store, or a later state of this one?"
        raise Difference(0, f"{path} has a line for entry {line.seq}, {why}")


def _line_of(record: Record, response: bytes) -> _Line:
    context, steps = record.context, None if record.steps is None else record.steps.decode()
    try:
        return _Line(record.seq, context.id, context.time, context.account, response.decode(), None, steps)
    except UnicodeDecodeError:
        return _Line(record.seq, context.id, context.time, context.account, None, response, steps)


def _checked(line: _Line, step: Step, path: Path) -> Texts:
    context = step.record.context if step.record else None
    if not context or (line.id, line.time, line.account) != (context.id, context.time, context.account):
        why = "which the journal does not have there; is it from another store?"
        raise Difference(line.seq, f"{path} has decision {line.id[:40]} at entry {line.seq}, {why}")
    response = line.response_base64 if line.response is None else line.response.encode()
    steps = None if line.steps is None else line.steps.encode()
    if response is None or digest_of(response) != step.response_digest:
        raise Difference(line.seq, f"the raw response of decision {line.id} in {path} does not match its digest")
    if context.steps_digest != digest_of(steps):
        raise Difference(line.seq, f"the loop's steps of decision {line.id} in {path} do not match their digest")
    return Texts(line.seq, response, steps)


def _lines(path: Path) -> Generator[_Line]:
    number = 1
    try:
        with gzip.open(path) as file:
            while text := file.readline(_LONGEST_LINE):
                yield _decode_line(text)
                number += 1
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise Difference(0, f"{path} is damaged at line {number}, or is not an archive: {error}") from None
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}") from None
