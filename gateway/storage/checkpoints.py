"""Checkpoints: the ledger at one journal entry, so that start-up need not replay the entries before it."""

import zlib
from hashlib import sha256

from msgspec import DecodeError, Raw
from msgspec.json import decode, encode
from msgspec.structs import asdict, replace

from gateway.core.ledger import Ledger
from gateway.storage.database import Difference, Reader, Row, as_bytes
from portfolio.versioned import Versioned

CHECKPOINT_FORMAT = 4
"""Raise it when the ledger's shape changes. A checkpoint in another format is ignored, and the journal is replayed."""


def checkpoint_row(published: Ledger) -> Row:
    """For a thread. msgspec keeps the GIL for a whole call, so each account gets a call of its own."""
    accounts = {name: Raw(encode(it)) for name, it in published.accounts.items()}
    fields = asdict(published) | {"accounts": accounts, "quotes": {}, "quotes_version": 0, "owned": ()}
    # Orders wait while the row is written, and this makes it a tenth as long.
    body = zlib.compress(encode(fields), 1)
    return CHECKPOINT_FORMAT, body, sha256(body).digest()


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
