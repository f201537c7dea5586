"""Checkpoints: the ledger at one journal entry, so that start-up need not replay the entries before it."""

import time
import zlib
from collections.abc import Container, Iterator, Mapping
from hashlib import sha256

from msgspec import DecodeError, Struct
from msgspec.json import decode, encode
from msgspec.structs import asdict, replace

from gateway.core.ledger import Ledger
from gateway.storage.database import Difference, Reader, Row, as_bytes
from portfolio.versioned import Versioned

CHECKPOINT_FORMAT = 4
"""Raise it when the ledger's shape changes. A checkpoint in another format is ignored, and the journal is replayed."""
_PAUSE_A_SECOND_TAKEN = 9


def checkpoint_row(published: Ledger) -> Row:
    """For a thread. It never holds the whole text, since each thread of a pool would keep that much memory."""
    fields = asdict(published) | {"quotes": {}, "quotes_version": 0, "owned": ()}
    # Orders wait while the row is written, and this makes it a tenth as long.
    packer = zlib.compressobj(1)
    body = b"".join([*map(packer.compress, _pieces(fields)), packer.flush()])
    return CHECKPOINT_FORMAT, body, sha256(body).digest()


def _pieces(
    fields: Mapping[str, object], opened: Container[str] = ("accounts", "policy", "file_policy")
) -> Iterator[bytes]:
    """An object as JSON. msgspec keeps the GIL for a whole call, so each account gets a call of its own."""
    yield b"{"
    for place, (name, value) in enumerate(fields.items()):
        yield b"," * bool(place) + encode(name) + b":"
        if name in opened and isinstance(value, dict):
            yield from _pieces(value, ())
        elif name in opened and isinstance(value, Struct):
            yield from _pieces(asdict(value))
        else:
            began = time.thread_time()
            text = encode(value)
            # The loop gives the GIL up at each system call, and would otherwise wait for one account each time.
            time.sleep((time.thread_time() - began) * _PAUSE_A_SECOND_TAKEN)
            yield text
    yield b"}"


async def read_checkpoint(reader: Reader) -> Ledger | None:
    """None if the store has none in this format. One that is damaged is a `Difference`."""
    for body, digest in await reader.fetch("SELECT body, digest FROM checkpoints WHERE format = ?", CHECKPOINT_FORMAT):
        if sha256(as_bytes(body)).digest() != digest:
            raise Difference(0, "the checkpoint does not match its digest")
        try:
            return replace(decode(zlib.decompress(as_bytes(body)), type=Ledger), quotes=Versioned({}))
        except (DecodeError, zlib.error) as error:
            raise Difference(0, f"the checkpoint cannot be read: {error}") from None
    return None
