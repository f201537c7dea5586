"""Stored orders read back as the ledger had them, whether or not they have a row of their own."""

from itertools import chain

from contracts.reading import MAX_ACTIONS
from gateway.core.decide import Submission
from tests.harness import batch, buy, sell
from tests.storage.test_store import on_a_loop, running

RESTING = buy("QQQ", quantity=1, limit_price=390)
HOLD = {"ticker": "TLT", "action": "hold", "pct": 0}
BATCHES = [
    [buy("SPY", quantity=1), HOLD, sell("GLD", pct=10), buy("QQQ", quantity=2, stop_loss=300)],
    [HOLD, buy("SPY", quantity=2), buy("AAPL", quantity=1)],
    [buy("SPY", quantity=3), RESTING, buy("AAPL", quantity=2)],
    [HOLD],
    # Its sell is placed before its buy, and its cancel ends an order of another decision.
    [{"ticker": "AAPL", "action": "buy", "target_pct": 9}, sell("GLD", pct=5), {"ticker": "QQQ", "action": "cancel"}],
    [buy("SPY", quantity=1, limit_price=501 + rung) for rung in range(21)],
]


@on_a_loop
async def test_every_way_of_reading_orders_gives_each_once_and_whole(store_location):
    async with running(store_location) as engine:
        placed, store = {}, engine.store
        engine.writer.listeners.append(lambda tx: placed.update(tx.orders))
        ids = [(await engine.decide(Submission("paper", batch(*it)))).id for it in BATCHES]
        of_each = [[placed[key] for at in range(MAX_ACTIONS) if (key := f"{id}-{at}") in placed] for id in ids]
        assert list(map(len, of_each)) == [3, 2, 3, 0, 2, 21]
        assert await store.database.fetch("SELECT count(*), count(body) FROM orders") == [(27, 24)]

        assert [await store.orders_of(id) for id in ids] == of_each
        assert [await store.order(id) for id in placed] == list(placed.values())
        assert [await store.order(it) for it in (f"{ids[0]}-1", f"{ids[1]}-0", f"{ids[3]}-0", "x")] == [None] * 4

        newest_first = list(chain(*of_each))[::-1]
        for status in None, "filled", "cancelled":
            wanted = [it for it in newest_first if status in (None, it.status)]
            assert await store.orders("paper", status, None, 100) == wanted
            for at, last in enumerate(wanted):
                for limit in 1, 2, 4:
                    assert await store.orders("paper", status, last.order.id, limit) == wanted[at + 1 :][:limit]
        assert await store.orders("other", None, None, 100) == []
