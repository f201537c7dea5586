"""Reads of past decisions, orders, controls and policies. None of them waits for the writer."""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.json import Decoder

from contracts.controls import Control, Scope
from contracts.decisions import Decision
from contracts.orders import OrderStatus
from contracts.reading import MAX_ACTIONS
from gateway.config import Policy
from gateway.core.records import Context, seq_of
from gateway.storage.archives import Archived, archived
from gateway.storage.database import Database, Difference, Row, from_micros
from gateway.storage.history import decode_context, decode_decision
from gateway.storage.outcomes import OF_KIND, SHADOW
from gateway.storage.rows import order_position
from gateway.storage.sql import marks, time_range, where_all
from gateway.storage.times import seq_from, seq_until
from portfolio.orders import TrackedOrder

SHARED_SCOPES = ("all", "ticker")
"""A control in these bears on every account, so every reader sees it."""

_control = Decoder(Control).decode
_order = Decoder(TrackedOrder).decode
_policy = Decoder(Policy).decode


class StoredDecision(Struct, frozen=True):
    context: Context
    decision: Decision


class Revision(Struct, frozen=True):
    revision: int
    time: datetime
    author: str
    source: Literal["file", "http"]


class DecisionFilter(Struct, frozen=True):
    accounts: tuple[str, ...] | None = None
    status: str | None = None
    code: str | None = None
    bot: str | None = None
    model: str | None = None
    prompt: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    before: str | None = None
    """The id of the last decision on the page before."""
    shadow: str | None = None
    """A limit that it breached in shadow mode."""
    kind: str | None = None


class Lookups:
    def __init__(self, database: Database) -> None:
        self.database = database

    async def decision(self, id: str) -> StoredDecision | None:
        rows = await self.database.fetch("SELECT context, reply FROM decisions WHERE seq = ?", seq_of(id))
        return next((found for found in map(stored_decision, rows) if found.context.id == id), None)

    async def decisions(self, wanted: DecisionFilter, limit: int) -> list[StoredDecision]:
        """The decisions that match, the newest first."""
        ends = [seq_of(wanted.before)] if wanted.before else []
        ends += [await seq_until(self.database, wanted.until)] if wanted.until else []
        prefixed = ("", wanted.code), (SHADOW, wanted.shadow), (OF_KIND, wanted.kind)
        codes = [prefix + name for prefix, name in prefixed if name]
        also = [f"EXISTS (SELECT 1 FROM decision_codes {it} WHERE {it}.code = ? AND {it}.seq = f.seq)" for it in "op"]
        time = "(SELECT time FROM decisions d WHERE d.seq = f.seq)" if codes else "time"
        where, parameters = where_all(
            {
                **dict(zip(("code = ?", *also), codes, strict=False)),
                "status = ?": wanted.status,
                "bot = ?": wanted.bot,
                "model = ?": wanted.model,
                "prompt = ?": wanted.prompt,
                "seq >= ?": await seq_from(self.database, wanted.since) if wanted.since else None,
                "seq < ?": min(ends, default=None),
            }
        )
        if wanted.accounts is not None:
            where += f" AND account IN ({marks(wanted.accounts)})"
            parameters += wanted.accounts
        exact, times = where_all(time_range(time, wanted.since, wanted.until))
        table = "decision_codes" if codes else "decisions"
        page = f"SELECT seq FROM {table} f WHERE {where} AND {exact} ORDER BY seq DESC LIMIT ?"
        sql = f"SELECT context, reply FROM decisions WHERE seq IN ({page}) ORDER BY seq DESC"
        return [stored_decision(row) for row in await self.database.fetch(sql, *parameters, *times, limit)]

    async def answers(self, decision_id: str) -> list[StoredDecision]:
        sql = "SELECT context, reply FROM decisions WHERE parent = ? ORDER BY seq"
        return [stored_decision(row) for row in await self.database.fetch(sql, seq_of(decision_id))]

    async def response(self, decision_id: str) -> bytes | None:
        rows = await self.database.fetch("SELECT body FROM responses WHERE seq = ?", seq_of(decision_id))
        return rows[0][0] if rows else None

    async def loop_steps(self, decision_id: str) -> bytes | None:
        rows = await self.database.fetch("SELECT body FROM loop_steps WHERE seq = ?", seq_of(decision_id))
        return rows[0][0] if rows else None

    async def archive(self, decision_id: str) -> Archived | None:
        """The archive that holds a decision's raw response. None if there is none, or its seal does not match."""
        with suppress(Difference):
            return next(iter(await archived(self.database, seq := seq_of(decision_id), seq)), None)
        return None

    async def order(self, id: str) -> TrackedOrder | None:
        found = await self._orders("position = ?", order_position(id))
        return next((tracked for tracked in found if tracked.order.id == id), None)

    async def orders_of(self, decision_id: str) -> list[TrackedOrder]:
        first = seq_of(decision_id) * MAX_ACTIONS
        return await self._orders("position >= ? AND position < ?", first, first + MAX_ACTIONS)

    async def orders(
        self, account: str, status: OrderStatus | None, before: str | None, limit: int
    ) -> list[TrackedOrder]:
        """An account's orders, the newest first."""
        conditions = {"account = ?": account, "status = ?": status, "position < ?": before and order_position(before)}
        where, parameters = where_all(conditions)
        return await self._orders(f"{where} ORDER BY position DESC LIMIT ?", *parameters, limit)

    async def policy(self, revision: int) -> Policy | None:
        rows = await self.database.fetch("SELECT body FROM policies WHERE revision = ?", revision)
        return _policy(rows[0][0]) if rows else None

    async def revisions(self, before: int | None, limit: int) -> list[Revision]:
        """The policy's revisions, the newest first."""
        where, parameters = where_all({"revision < ?": before})
        sql = f"SELECT revision, time, author, source FROM policies WHERE {where} ORDER BY revision DESC LIMIT ?"
        rows = await self.database.fetch(sql, *parameters, limit)
        return [Revision(number, from_micros(time), author, source) for number, time, author, source in rows]

    async def controls(
        self, scope: Scope | None, name: str | None, visible: Collection[str] | None, before: int | None, limit: int
    ) -> list[tuple[int, Control]]:
        """Changes of state and their positions, newest first. `visible` has the keys of accounts and bots to show."""
        where, parameters = where_all({"scope = ?": scope, "name = ?": name, "position < ?": before})
        if visible is not None:
            where += f" AND (scope IN ({marks(SHARED_SCOPES)}) OR scope || ' ' || name IN ({marks(visible)}))"
            parameters += [*SHARED_SCOPES, *visible]
        sql = f"SELECT position, body FROM controls WHERE {where} ORDER BY position DESC LIMIT ?"
        return [(position, _control(body)) for position, body in await self.database.fetch(sql, *parameters, limit)]

    async def _orders(self, where: str, *parameters: object) -> list[TrackedOrder]:
        return [
            _order(body) for (body,) in await self.database.fetch(f"SELECT body FROM orders WHERE {where}", *parameters)
        ]


def stored_decision(row: Row) -> StoredDecision:
    return StoredDecision(decode_context(row[0]), decode_decision(row[1]))
