"""Reads of past decisions, orders, controls and policies. None of them waits for the writer."""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from itertools import islice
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
from gateway.storage.decision_filter import DecisionFilter as DecisionFilter
from gateway.storage.decision_filter import matching
from gateway.storage.history import decode_context, decode_decision
from gateway.storage.orders import BODIES, WITH_ENTRIES, order_position, orders_in
from gateway.storage.sql import marks, where_all
from portfolio.orders import TrackedOrder

SHARED_SCOPES = ("all", "ticker")
"""A control in these bears on every account, so every reader sees it."""

_control = Decoder(Control).decode
_policy = Decoder(Policy).decode


class StoredDecision(Struct, frozen=True):
    context: Context
    decision: Decision


class Revision(Struct, frozen=True):
    revision: int
    time: datetime
    author: str
    source: Literal["file", "http"]


class Lookups:
    def __init__(self, database: Database) -> None:
        self.database = database

    async def decision(self, id: str) -> StoredDecision | None:
        rows = await self.database.fetch("SELECT context, reply FROM decisions WHERE seq = ?", seq_of(id))
        return next((found for found in map(stored_decision, rows) if found.context.id == id), None)

    async def decisions(self, wanted: DecisionFilter, limit: int) -> list[StoredDecision]:
        """The decisions that match, the newest first."""
        page, values = await matching(self.database, wanted, limit)
        sql = f"SELECT context, reply FROM decisions WHERE seq IN ({page}) ORDER BY seq DESC"
        return [stored_decision(row) for row in await self.database.fetch(sql, *values)]

    async def answers(self, *decision_ids: str) -> list[StoredDecision]:
        sql = f"SELECT context, reply FROM decisions WHERE parent IN ({marks(decision_ids)}) ORDER BY seq"
        return [stored_decision(row) for row in await self.database.fetch(sql, *map(seq_of, decision_ids))]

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
        rows = await self._orders("position IN (?, ?)", order_position(id), seq_of(id) * MAX_ACTIONS)
        return next((it for row in rows for it in orders_in(*row) if it.order.id == id), None)

    async def orders_of(self, decision_id: str) -> list[TrackedOrder]:
        first = seq_of(decision_id) * MAX_ACTIONS
        rows = await self._orders("position >= ? AND position < ? ORDER BY position", first, first + MAX_ACTIONS)
        return [it for row in rows for it in orders_in(*row)]

    async def orders(
        self, account: str, status: OrderStatus | None, before: str | None, limit: int
    ) -> list[TrackedOrder]:
        """An account's orders, the newest first."""
        end = order_position(before) if before else None
        where, parameters = where_all({"account = ?": account, "status = ?": status, "position < ?": end})
        # The first row may hold only orders from `before` on.
        rows = await self._orders(f"{where} ORDER BY position DESC LIMIT ?", *parameters, limit + 1)
        found = (it for row in rows for it in reversed(orders_in(*row)))
        return list(islice((it for it in found if end is None or order_position(it.order.id) < end), limit))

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

    async def _orders(self, where: str, *parameters: object) -> list[Row]:
        return await self.database.fetch(f"SELECT {', '.join(BODIES)} FROM {WITH_ENTRIES} WHERE {where}", *parameters)


def stored_decision(row: Row) -> StoredDecision:
    return StoredDecision(decode_context(row[0]), decode_decision(row[1]))
