"""The orders table. A decision whose orders all filled at once has one row with no body: its journal entry has them."""

from msgspec.json import Decoder, encode

from contracts.reading import MAX_ACTIONS
from gateway.core.events import OrderPlaced, OrderReported
from gateway.core.journal import decode_entry
from gateway.core.records import seq_of
from gateway.core.transaction import Transaction
from gateway.storage.database import Row
from portfolio.orders import TrackedOrder

WITH_ENTRIES = f"orders o LEFT JOIN journal j ON o.body IS NULL AND j.seq = o.position / {MAX_ACTIONS}"
BODIES = "o.body", "j.body"
"""The columns of `WITH_ENTRIES` that `orders_in` takes."""

_decode = Decoder(TrackedOrder).decode


def order_position(order_id: str) -> int:
    """An order's sort key: its decision's journal entry, then its index in the batch."""
    seq, index = seq_of(order_id), order_id.partition("-")[2]
    return seq * MAX_ACTIONS + int(index) if seq and index.isdecimal() else 0


def order_rows(tx: Transaction) -> list[Row]:
    shared = {
        it.context.id: (it.seq * MAX_ACTIONS, it.context.account, "filled", None)
        for it in tx.records
        if it.context.all_filled
    }
    own = [(id, it) for id, it in tx.orders.items() if it.decision_id not in shared]
    return [*shared.values(), *((order_position(id), it.account, it.status, encode(it)) for id, it in own)]


def orders_in(body: bytes | None, entry_body: bytes) -> list[TrackedOrder]:
    """The orders of one row, by position."""
    if body is not None:
        return [_decode(body)]
    entry, orders = decode_entry(entry_body), {}
    for it in entry.events:
        if type(it) is OrderPlaced:
            orders[it.order.id] = it.tracked(entry.time)
        elif type(it) is OrderReported and it.order_id in orders:
            orders[it.order_id] = orders[it.order_id].after(it.report, entry.time)[0]
    return [orders[id] for id in sorted(orders, key=order_position)]
