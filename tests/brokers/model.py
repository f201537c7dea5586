"""A second set of books, kept from the stored JSON with none of the gateway's code."""

import json
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

ENDED = {"filled", "cancelled", "expired", "rejected"}


@dataclass
class Placed:
    side: str
    ticker: str
    holds: Decimal
    funded_by: list[str]
    size: Decimal
    is_sent: bool = False
    ending: str | None = None
    reason: str = ""
    quantity: Decimal = Decimal(0)
    value: Decimal = Decimal(0)
    fees: Decimal = Decimal(0)

    @property
    def outstanding(self):
        used = self.value + self.fees if self.side == "buy" else self.quantity
        return 0 if self.ending else max(0, self.holds - used)


def nonzero(amounts):
    return {key: amount for key, amount in amounts.items() if amount}


class Model:
    def __init__(self, disk):
        self.disk, self.seq, self.adoptions = disk, 0, 0
        self.cash, self.positions, self.orders, self.states, self.sent = 0, Counter(), {}, {}, set()

    def admitted(self):
        """By id, the orders that stored decisions told their bots about."""
        replies = [json.loads(reply) for (reply,) in self.disk.execute("SELECT reply FROM decisions")]
        return {it["order"]["id"]: it["order"] for reply in replies for it in reply["verdicts"] if "order" in it}

    def check_send(self, order):
        self.catch_up()
        assert order.id not in self.sent, f"duplicate order {order.id}"
        self.sent.add(order.id)
        told = self.admitted().get(order.id)
        assert told, f"unadmitted order {order.id}"
        assert (told["ticker"], told["side"], Decimal(told["quantity"])) == (order.ticker, order.side, order.quantity)
        assert self.orders[order.id].is_sent, f"order {order.id} was sent before that was committed"

    def check_books(self, ledger, account):
        self.catch_up()
        books, reserved = ledger.accounts[account].portfolio, Counter()
        for order in self.orders.values():
            reserved["" if order.side == "buy" else order.ticker] += order.outstanding
        assert ledger.seq == self.seq, "the ledger is not the one that is stored"
        assert books.reserved == nonzero(reserved), "reservations do not add up"
        assert books.cash == self.cash, "cash is not what the fills add up to"
        assert {ticker: it.quantity for ticker, it in books.positions.items()} == nonzero(self.positions)

    def catch_up(self):
        for seq, body in self.disk.execute("SELECT seq, body FROM journal WHERE seq > ? ORDER BY seq", (self.seq,)):
            self.seq = seq
            for event in json.loads(body)["events"]:
                self._take(event)

    def _take(self, event):
        match event:
            case {"type": "Adopted", "cash": cash, "positions": positions}:
                self.cash, self.adoptions = Decimal(cash), self.adoptions + 1
                self.positions = Counter({ticker: Decimal(it["quantity"]) for ticker, it in positions.items()})
            case {"type": "StateSet", "control": control}:
                self.states[control["target"]["scope"]] = control["state"]
            case {"type": "OrderPlaced", "order": order}:
                holds = Decimal(order["reserved_cash" if order["side"] == "buy" else "quantity"])
                funders, size = order.get("funded_by", []), Decimal(order["quantity"])
                self.orders[order["id"]] = Placed(order["side"], order["ticker"], holds, funders, size)
            case {"type": "OrderReported", "order_id": id, "report": {"status": "sent"}}:
                self._claim(self.orders[id])
            case {"type": "OrderReported", "order_id": id, "report": report}:
                self._report(self.orders[id], report)

    def _claim(self, order):
        assert not order.is_sent and not order.ending, "duplicate order: it was claimed twice, or after it ended"
        barring = {"halted", "reducing"} if order.side == "buy" and not self._only_covers(order) else {"halted"}
        assert not barring & set(self.states.values()), "an order was sent during a halt"
        assert all(self.orders[id].ending == "filled" for id in order.funded_by), "a buy went ahead of its sells"
        order.is_sent = True
        if order.side == "buy":
            promised = sum(it.outstanding for it in self.orders.values() if it.is_sent and it.side == "buy")
            assert promised <= self.cash, "a buy was sent without its cash"

    def _only_covers(self, order):
        return order.size <= -self.positions[order.ticker]

    def _report(self, order, report):
        quantity, value, fees = (Decimal(report.get(key, 0)) for key in ("filled_quantity", "filled_value", "fees"))
        sign = 1 if order.side == "buy" else -1
        if quantity > order.quantity:
            self.positions[order.ticker] += sign * (quantity - order.quantity)
            self.cash -= sign * (value - order.value)
            order.quantity, order.value = quantity, value
        if fees > order.fees:
            self.cash -= fees - order.fees
            order.fees = fees
        if report["status"] in ENDED and not order.ending:
            order.ending, order.reason = report["status"], report.get("reason", "")
