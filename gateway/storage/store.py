"""Loads the ledger, keeps it up to date with the journal, and commits transactions."""

import re
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from contracts.market import Quote
from gateway.config import Policy
from gateway.core.journal import BrokenJournal, Link, decode_entry, follow
from gateway.core.ledger import Ledger
from gateway.core.records import Context
from gateway.core.transaction import Key, Reply, Transaction
from gateway.storage import schema
from gateway.storage.checkpoints import read_checkpoint
from gateway.storage.database import Database, Difference, Reader, Snapshot, SqlTransaction, StoreError, as_bytes
from gateway.storage.equity import transfer_write
from gateway.storage.lookups import Lookups
from gateway.storage.postgres import Postgres, PostgresSnapshot
from gateway.storage.rows import writes_for
from gateway.storage.sqlite import Sqlite, SqliteSnapshot
from portfolio.versioned import versioned_copy

_LINKS_PER_READ = 500
_RESTORE = "restore the store from a backup"
_FILES_REMEMBERED = 100
# Wider than what is accepted: a mistyped URL must not become a file's name, or be quoted with its password.
_SERVER = re.compile(r"^\s*postgres(ql)?:|://|\bpassword\s*=", re.IGNORECASE)
_HEADS = """SELECT (SELECT hash FROM journal WHERE seq = ?), (SELECT coalesce(max(seq), 0) FROM journal),
    (SELECT coalesce(max(version), 0) FROM quotes)"""


class Store(Lookups):
    checkpointed = 0
    """The journal entry of the last checkpoint that this process loaded or began."""

    async def load(self) -> Ledger:
        ((decided,),) = await self.database.fetch("SELECT coalesce(max(seq), 0) FROM decisions")
        checkpoint = await self._checkpoint()
        ledger, self.checkpointed = await self.catch_up(self.database, checkpoint), checkpoint.seq
        # A chain that has lost its end is still a chain, so only the other tables can tell.
        if ledger.seq < decided:
            raise StoreError(f"journal entry {ledger.seq + 1} is missing; {_RESTORE}")
        return ledger

    async def catch_up(self, reader: Reader, published: Ledger) -> Ledger:
        """`published`, plus whatever the store holds beyond it."""
        ledger = published.fork()
        try:
            async for links in journal_after(reader, ledger.seq):
                follow(ledger, links)
        except BrokenJournal as error:
            raise StoreError(f"{error}; {_RESTORE}") from error
        except msgspec.DecodeError as error:
            raise StoreError(f"journal entry {ledger.seq + 1} is from a newer version; upgrade ordergate") from error
        sql = "SELECT ticker, version, body FROM quotes WHERE version > ?"
        if rows := await reader.fetch(sql, ledger.quotes_version):
            ledger.quotes = versioned_copy(ledger.quotes)
            for ticker, _, body in rows:
                ledger.quotes[ticker] = msgspec.json.decode(body, type=Quote)
            ledger.quotes_version = max(row[1] for row in rows)
        return ledger

    async def refresh(self, reader: Reader, published: Ledger) -> Ledger:
        """`catch_up` for a running node: one read when nothing is new, and an error if the store has gone back."""
        ((hash, seq, quotes_version),) = await reader.fetch(_HEADS, published.seq)
        if (hash or b"") != published.hash or quotes_version < published.quotes_version:
            raise StoreError(
                f"the store has lost commits that this node saw, up to journal entry {published.seq};"
                " if it was restored or failed over on purpose, restart the node"
            )
        if (seq, quotes_version) == (published.seq, published.quotes_version):
            return published
        return await self.catch_up(reader, published)

    async def last_written(self) -> datetime | None:
        rows = await self.database.fetch("SELECT body FROM journal ORDER BY seq DESC LIMIT 1")
        return decode_entry(as_bytes(rows[0][0])).time if rows else None

    async def superseded(self, policy: Policy) -> int | None:
        """The revision that a file with this policy made, if another file has been applied since."""
        sql = f"SELECT revision FROM policies WHERE source = 'file' ORDER BY revision DESC LIMIT {_FILES_REMEMBERED}"
        for age, (revision,) in enumerate(await self.database.fetch(sql)):
            if await self.policy(revision) == policy:
                return revision if age else None
        return None

    async def replies(self, reader: Reader, keys: Collection[Key]) -> dict[Key, Reply]:
        if not keys:
            return {}
        sql = f"""SELECT account, key, status, context, reply FROM (VALUES {",".join(["(?,?)"] * len(keys))}) AS wanted
            CROSS JOIN decisions WHERE account = wanted.column1 AND key = wanted.column2"""
        rows = await reader.fetch(sql, *(part for key in keys for part in key))
        replies = {}
        for account, key, status, context_json, body in rows:
            context = msgspec.json.decode(context_json, type=Context)
            replies[account, key] = Reply(context.id, body, status == "refused", context.fingerprint)
        return replies

    async def commit(self, transaction: SqlTransaction, tx: Transaction) -> None:
        # One without changes is committed only to learn whether a failed store takes writes again.
        trial = [] if tx.changes else [("trial write", tx.now.isoformat().encode())]
        await transaction.commit([*writes_for(tx), transfer_write(tx), (schema.CURSORS, trial)])

    async def close(self) -> None:
        await self.database.close()

    async def _checkpoint(self) -> Ledger:
        """The ledger at the last valid checkpoint, or else an empty one, from which to replay the journal."""
        with suppress(Difference):
            sql = "SELECT 1 FROM journal WHERE seq = ? AND hash = ?"
            if (it := await read_checkpoint(self.database)) and await self.database.fetch(sql, it.seq, it.hash):
                return it
        return Ledger()


async def open_store(location: str) -> Store:
    database: Database = await Postgres.open(_url(location)) if is_server(location) else Sqlite(Path(location))
    return Store(database)


async def open_snapshot(location: str) -> Snapshot:
    """Open a read-only view. It is safe beside a running gateway: it locks, creates and migrates nothing."""
    return await PostgresSnapshot.open(_url(location)) if is_server(location) else SqliteSnapshot(Path(location))


def is_server(location: str) -> bool:
    """Whether `--db` looks like a PostgreSQL URL. That may hold a password, so it is never shown."""
    return bool(_SERVER.search(location))


def _url(location: str) -> str:
    if not location.startswith(("postgresql://", "postgres://")):
        raise StoreError("--db takes the path of a SQLite file, or a postgresql:// URL")
    return location


async def journal_after(reader: Reader, seq: int) -> AsyncIterator[list[Link]]:
    sql = f"SELECT seq, body, hash FROM journal WHERE seq > ? ORDER BY seq LIMIT {_LINKS_PER_READ}"
    while rows := await reader.fetch(sql, seq):
        yield [Link(seq, as_bytes(body), hash) for seq, body, hash in rows]
        if len(rows) < _LINKS_PER_READ:
            return
        seq = rows[-1][0]
