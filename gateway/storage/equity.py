"""Stored samples of each account's equity, and its equity on both sides of each transfer."""

from collections.abc import Collection, Mapping
from datetime import datetime
from decimal import Decimal

from msgspec import Struct
from msgspec.json import decode, encode

from gateway.core.transaction import Transaction, Transfer
from gateway.storage import schema
from gateway.storage.database import Reader, from_micros, micros
from gateway.storage.sql import DAY, Write, marks, seconds, time_range, where_all


class Point(Struct, frozen=True):
    time: datetime
    equity: Decimal
    cash: Decimal
    net_deposits: Decimal


def point_write(width: int, points: Mapping[str, Point]) -> Write:
    """The write that stores each account's point. Of several nodes' samples for one bucket, the first stays."""
    return schema.EQUITY, [
        (
            width,
            seconds(it.time) // width * width,
            name,
            micros(it.time),
            *map(str, (it.equity, it.cash, it.net_deposits)),
        )
        for name, it in points.items()
    ]


async def points(
    reader: Reader, account: str, widths: Collection[int], since: datetime, until: datetime
) -> list[Point]:
    """An account's samples in a range, the oldest first."""
    sql = f"""SELECT time, equity, cash, net_deposits FROM equity
        WHERE width IN ({marks(widths)}) AND bucket > ? - width AND bucket <= ?
        AND account = ? AND time >= ? AND time < ? ORDER BY time"""
    rows = await reader.fetch(sql, *widths, seconds(since), seconds(until), account, micros(since), micros(until))
    return [Point(from_micros(time), *map(Decimal, amounts)) for time, *amounts in rows]


async def oldest(reader: Reader, account: str) -> datetime | None:
    """The time of an account's first sample, which is kept for ever."""
    sql = "SELECT time FROM equity WHERE width = ? AND account = ? ORDER BY bucket LIMIT 1"
    rows = await reader.fetch(sql, DAY, account)
    return from_micros(rows[0][0]) if rows else None


def transfer_write(tx: Transaction) -> Write:
    return schema.TRANSFERS, [
        (it.account, micros(it.time), tx.ledger.seq, place, encode(it)) for place, it in enumerate(tx.transfers)
    ]


async def transfers(reader: Reader, account: str, since: datetime, until: datetime | None) -> list[Transfer]:
    where, values = where_all({"account = ?": account, **time_range("time", since, until)})
    rows = await reader.fetch(f"SELECT body FROM transfers WHERE {where} ORDER BY time, seq, place", *values)
    return [decode(body, type=Transfer) for (body,) in rows]
