"""Stored samples of each account's equity."""

from collections.abc import Collection, Mapping
from datetime import datetime
from decimal import Decimal

from msgspec import Struct

from gateway.storage import schema
from gateway.storage.database import Reader, from_micros, micros
from gateway.storage.sql import Write, marks, seconds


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
