"""Reads a store from its start to a fixed head, in pages of bounded size."""

from collections.abc import AsyncIterator, Iterator
from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.json import Decoder

from contracts.decisions import Decision
from contracts.market import Quote
from gateway.config import Policy
from gateway.core.events import Decided
from gateway.core.journal import Entry, Link, decode_entry
from gateway.core.records import Context, Record, record_digest
from gateway.storage.archives import Archived, archived
from gateway.storage.database import Difference, Reader, Row, StoreError, as_bytes
from gateway.storage.sql import Conditions, where_all

BEFORE_ALL = -(2**63)
"""Below every key, even one that an edit has made negative."""
_ROWS_PER_PAGE = 500
_BYTES_PER_PAGE = 2 * 1024 * 1024
_ENTRIES = """journal j LEFT JOIN decisions d ON d.seq = j.seq LEFT JOIN responses r ON r.seq = j.seq
    LEFT JOIN loop_steps s ON s.seq = j.seq"""

decode_context = Decoder(Context).decode
decode_decision = Decoder(Decision).decode


class Step(Struct, frozen=True):
    """A journal entry whose hash was verified, and its decision, verified against the entry's digests."""

    link: Link
    entry: Entry
    record: Record | None = None
    response_digest: bytes | None = None
    archive: Archived | None = None
    """Where the record's raw response and loop steps are, when the store no longer holds them."""


class History(Struct, frozen=True):
    reader: Reader
    head: int
    """The last journal entry to read."""

    @classmethod
    async def of(cls, reader: Reader) -> "History":
        ((head,),) = await reader.fetch("SELECT coalesce(max(seq), 0) FROM journal")
        return cls(reader, head)

    async def pages(self, after: int = 0) -> AsyncIterator[Iterator[Step]]:
        """Verified entries, in lazy pages. Finish each before the next. Raises at the first `Difference`.

        The chain up to the entry `after` is taken on trust.
        """
        start = await self.reader.fetch("SELECT hash FROM journal WHERE seq = ?", after) if after else []
        chain = _Chain(after, as_bytes(start[0][0]) if start else b"")
        blobs = "j.body", "j.hash", "d.context", "d.reply", "r.body", "s.body"
        async for rows in self.scan(_ENTRIES, "j.seq", blobs, {"j.seq <= ?": self.head}, after or BEFORE_ALL):
            # After the rows, so that it knows of any that were archived meanwhile.
            spans = await archived(self.reader, rows[0][0], rows[-1][0])
            yield (chain.step(spans, *row) for row in rows)

    async def scan(
        self, source: str, key: str, blobs: tuple[str, ...], conditions: Conditions, last: int = BEFORE_ALL
    ) -> AsyncIterator[list[Row]]:
        """Pages of (key, *blobs) rows, in order of key, starting after `last`."""
        where, given = where_all(conditions)
        rest = f"FROM {source} WHERE {key} > ? AND {where} ORDER BY {key} LIMIT ?"
        size = " + ".join(f"coalesce(length({blob}), 0)" for blob in blobs)
        while sizes := await self.reader.fetch(f"SELECT {size} {rest}", last, *given, _ROWS_PER_PAGE):
            sql = f"SELECT {key}, {', '.join(blobs)} {rest}"
            rows = await self.reader.fetch(sql, last, *given, _that_fit(sizes))
            yield [(row[0], *(None if blob is None else as_bytes(blob) for blob in row[1:])) for row in rows]
            last = rows[-1][0]

    async def has_account(self, name: str) -> bool:
        """Whether any stored policy has an account of this name."""
        async for rows in self.scan("policies", "revision", ("body",), {}):
            if any(name in msgspec.json.decode(body, type=Policy).accounts for _, body in rows):
                return True
        return False

    async def quotes(self) -> dict[str, Quote]:
        """The latest quote of each ticker. Earlier ones survive only in the decisions that used them."""
        rows = await self.reader.fetch("SELECT ticker, body FROM quotes")
        return {ticker: msgspec.json.decode(body, type=Quote) for ticker, body in rows}


class _Chain:
    def __init__(self, seq: int, hash: bytes) -> None:
        self._seq, self._hash = seq, hash

    def step(self, spans: list[Archived], seq: int, body: bytes, hash: bytes, *stored: bytes | None) -> Step:
        if seq < 1:
            raise Difference(0, f"the journal has an entry {seq}, and begins at 1")
        if seq != self._seq + 1:
            raise Difference(self._seq + 1, f"journal entry {self._seq + 1} is missing")
        if sha256(self._hash + body).digest() != hash:
            raise Difference(seq, f"journal entry {seq} does not match its hash")
        self._seq, self._hash = seq, hash
        try:
            link, entry = Link(seq, body, hash), decode_entry(body)
            decided = next((event for event in entry.events if isinstance(event, Decided)), None)
            return _decided(link, entry, decided, spans, *stored) if decided else Step(link, entry)
        except msgspec.DecodeError as error:
            raise StoreError(f"journal entry {seq} is from a newer version; upgrade ordergate") from error


def _decided(link: Link, entry: Entry, decided: Decided, spans: list[Archived], *stored: bytes | None) -> Step:
    """Verify a decision's rows against its digests. A raw response may be absent only if it was archived."""
    seq, (context, reply, response, steps) = link.seq, stored
    if context is None or reply is None:
        raise Difference(seq, f"decision {decided.id} is missing")
    if record_digest(context, reply) != decided.record_digest:
        raise Difference(seq, f"decision {decided.id} does not match its digest in the journal")
    decoded, archive = decode_context(context), None
    if decided.response_digest is None:
        response = None
    elif response is None:
        if (archive := next((span for span in spans if span.holds(seq)), None)) is None:
            raise Difference(seq, f"the raw response of decision {decided.id} is missing, and was not archived")
    elif sha256(response).digest() != decided.response_digest:
        raise Difference(seq, f"the raw response of decision {decided.id} does not match its digest in the journal")
    if (steps is not None or not archive) and decoded.steps_digest != digest_of(steps):
        raise Difference(seq, f"the loop's steps of decision {decided.id} are missing, or do not match their digest")
    record = Record(seq, decoded, decode_decision(reply), context, reply, response, steps)
    return Step(link, entry, record, decided.response_digest, archive)


def digest_of(stored: bytes | None) -> bytes | None:
    return None if stored is None else sha256(stored).digest()


def _that_fit(sizes: list[Row]) -> int:
    """How many rows make a page. At least one."""
    total = 0
    for count, (size,) in enumerate(sizes, 1):
        if (total := total + size) >= _BYTES_PER_PAGE:
            return count
    return len(sizes)
