"""Gets the right to send an order, even when the commit that grants it fails and lands all the same."""

import asyncio
from datetime import datetime
from weakref import WeakValueDictionary

from contracts.orders import Order
from contracts.problems import Problem
from gateway.core.dispatch import claim, reclaim
from gateway.core.transaction import Transaction
from gateway.runtime.engine import Engine

_RETRY_SECONDS = 0.2
# A claim is known by its time, which two callers on one clock could share. So they take turns.
_TURNS: WeakValueDictionary[tuple[Engine, str], asyncio.Lock] = WeakValueDictionary()


async def claimed(engine: Engine, name: str, order_id: str) -> Order | None:
    """The order, if this caller is to make its one send.

    Nobody else can know that a claim which seemed to fail was not followed by a send. So after one, this goes on asking
    until the store answers or the gateway stops, even if another node has taken over the account.
    """
    times: set[datetime] = set()

    def attempt(tx: Transaction) -> Order | None:
        if order := claim(tx, name, order_id):
            times.add(tx.now)
            return order
        return reclaim(tx, name, order_id, times)

    async with _TURNS.setdefault((engine, order_id), asyncio.Lock()):
        while True:
            try:
                return await engine.run(attempt, urgent=True)
            except Problem as problem:
                if not times or problem.code not in ("store_unavailable", "overloaded"):
                    raise
            await asyncio.sleep(_RETRY_SECONDS)
