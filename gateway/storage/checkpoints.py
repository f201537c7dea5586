"""Checkpoints: the ledger at one journal entry, so that start-up need not replay the entries before it."""

import time
import zlib
from collections.abc import Iterator
from hashlib import sha256

from msgspec import DecodeError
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
    # Orders wait while the row is written, and this makes it a tenth as long.
    packer = zlib.compressobj(1)
    body = b"".join([*map(packer.compress, _pieces(published)), packer.flush()])
    return CHECKPOINT_FORMAT, body, sha256(body).digest()


def _pieces(published: Ledger) -> Iterator[bytes]:
    """The ledger as JSON. msgspec keeps the GIL for a whole call, so each account gets a call of its own."""
    fields = asdict(published) | {"quotes": {}, "quotes_version": 0, "owned": ()}
    del fields["accounts"]
    took = 0.0
    yield encode(fields).removesuffix(b"}") + b',"accounts":{'
    for place, (name, account) in enumerate(published.accounts.items()):
        # The loop gives the GIL up at each system call, and would otherwise wait for one account each time.
        time.sleep(took * _PAUSE_A_SECOND_TAKEN)
        began = time.thread_time()
        text = encode(account)
        took = time.thread_time() - began
        yield from (b"," * bool(place) + encode(name) + b":", text)
    yield b"}}"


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
