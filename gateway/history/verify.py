"""Rebuilds the ledger and every derived row from the journal, and finds the first record that differs."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from gateway.core.events import OrderPlaced
from gateway.core.ledger import Ledger
from gateway.core.transaction import Transaction
from gateway.history.compare import first_difference
from gateway.history.verify_tables import DERIVED, TableCheck
from gateway.storage.checkpoints import read_checkpoint
from gateway.storage.database import Difference, Reader
from gateway.storage.history import History, Step
from gateway.storage.rows import writes_for

_REBUILT = "the gateway starts from the journal once the checkpoint is deleted"


class Head(Struct, frozen=True):
    """An entry of the journal's hash chain. Its hash covers every entry up to it."""

    seq: int
    hash: bytes

    def __str__(self) -> str:
        return f"{self.seq}:{self.hash.hex()}"


class Verified(Struct, frozen=True):
    head: Head
    decisions: int
    archived: int
    """How many of them have their raw response in an archive file."""
    checkpoint: int | None
    """The entry at which every balance was compared. None when the store has no checkpoint yet."""


async def verify(history: History, noted: Iterable[Head], progress: Callable[[int], object]) -> Verified:
    """Raises the first `Difference`. `history` must read one snapshot, since orders and checkpoints are updated."""
    checkpoint, unreadable = None, []
    try:
        checkpoint = await read_checkpoint(history.reader)
    except Difference as difference:
        # Said last: it can be deleted, and must not hide anything worse.
        unreadable.append(Difference(0, f"{difference}; {_REBUILT}"))
    audit = _Audit(history.reader, noted, checkpoint)
    async for page in history.pages():
        found = []
        try:
            for step in page:
                audit.take(step)
        except Difference as difference:
            found.append(difference)
        for check in audit.tables.values():
            found += await check.compare()
        if found:
            _raise_first(found + [it for check in audit.tables.values() for it in check.suspects()])
        progress(audit.ledger.seq)
    _raise_first(await audit.finish() or unreadable)
    head = Head(audit.ledger.seq, audit.ledger.hash)
    return Verified(head, audit.decisions, audit.archived, checkpoint.seq if checkpoint else None)


class _Audit:
    def __init__(self, reader: Reader, noted: Iterable[Head], checkpoint: Ledger | None) -> None:
        self.ledger, self.decisions, self.archived = Ledger(), 0, 0
        self.tables = {derived.table.name: TableCheck(derived, reader) for derived in DERIVED}
        self._noted, self._checkpoint = list(noted), checkpoint
        self._check_known_hashes()

    def take(self, step: Step) -> None:
        """Applies an entry. The store's own code gives the rows to expect, so a new event needs nothing here."""
        tx = self._tx(step)
        self.ledger = tx.ledger
        self.decisions += len(tx.records)
        self.archived += step.archive is not None
        for table, rows in writes_for(tx):
            if rows and (check := self.tables.get(table.name)):
                for row in rows:
                    check.expect(row, step.link.seq, step.record.context.id if step.record else None)
        self._check_known_hashes()

    async def finish(self) -> list[Difference]:
        head = self.ledger.seq
        claims = [(noted.seq, "--expect") for noted in self._noted]
        claims += [(self._checkpoint.seq, "the checkpoint")] if self._checkpoint else []
        found = [
            Difference(head + 1, f"the journal ends at entry {head}, and {who} names entry {seq}")
            for seq, who in claims
            if not 0 <= seq <= head
        ]
        for check in self.tables.values():
            found += await check.finish(head)
        return found

    def _tx(self, step: Step) -> Transaction:
        tx, link = Transaction(self.ledger, step.entry.time), step.link
        # Nobody else reads this ledger, so its accounts need no copying.
        tx.ledger.owned = self.ledger.owned
        for event in step.entry.events:
            try:
                if isinstance(event, OrderPlaced):
                    tx.ledger.accounts[event.account].portfolio.require_backing(event.order, event.expected)
                tx.emit(event)
            except Exception as error:
                why = f"{type(event).__name__} does not fit the books ({type(error).__name__}: {error})"
                raise Difference(link.seq, f"journal entry {link.seq} cannot have happened: its {why}") from error
        tx.ledger.seq, tx.ledger.hash = link.seq, link.hash
        tx.links, tx.entries, tx.records = [link], [step.entry], [step.record] if step.record else []
        return tx

    def _check_known_hashes(self) -> None:
        ledger, seq = self.ledger, self.ledger.seq
        if any(noted.seq == seq and noted.hash != ledger.hash for noted in self._noted):
            why = "the chain was rewritten at or before it, or this is another store"
            raise Difference(seq, f"journal entry {seq} has the hash {ledger.hash.hex()}, not the one expected: {why}")
        if (
            self._checkpoint
            and self._checkpoint.seq == seq
            and (why_not := first_difference(self._checkpoint, ledger.fork()))
        ):
            raise Difference(seq, f"the checkpoint at entry {seq} differs: {why_not}; {_REBUILT}")


def _raise_first(found: list[Difference]) -> None:
    if found:
        raise min(found, key=lambda difference: difference.seq)
