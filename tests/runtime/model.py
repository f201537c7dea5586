"""A second set of books, kept from the stored JSON with none of the gateway's code."""

import json
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

ENDED = {"filled", "cancelled", "expired", "rejected"}
RESUMED = "checked after the restore"


@dataclass
class Placed:
    side: str
    ticker: str
    holds: Decimal
    funded_by: list[str]
    size: Decimal
    decision_id: str
    has_limit: bool
    stop_loss: Decimal | None
    stop_id: str | None
    """For a stop's sell: the buy that carried the stop."""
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
    def __init__(self, disk, account):
        self.disk, self.account, self.seq, self.adoptions = disk, account, 0, 0
        self.cash, self.positions, self.orders, self.states, self.sent = 0, Counter(), {}, {}, set()
        self.protected = Counter()
        """By ticker, the fewest shares that must be under a stop."""
        self.listed, self.is_configured = set(), False
        self.awaits_resume, self._statements = False, []

    def restored_from(self, backup, statements):
        """The books of a backup. `statements` is where the broker notes what it says that it holds."""
        model = Model(backup, self.account)
        model.catch_up()
        statements.clear()
        model.sent, model.awaits_resume, model._statements = self.sent, True, statements
        return model

    def key_of(self, decision_id):
        replies = self.disk.execute("SELECT key, reply FROM decisions")
        return next(key for key, reply in replies if json.loads(reply)["id"] == decision_id)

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
        for ticker, shares in self.protected.items():
            stops = ledger.accounts[account].exits.values()
            assert sum(it.quantity for it in stops if it.ticker == ticker) >= shares, "a stop vanished"

    def catch_up(self):
        for seq, body in self.disk.execute("SELECT seq, body FROM journal WHERE seq > ? ORDER BY seq", (self.seq,)):
            self.seq = seq
            events = json.loads(body)["events"]
            is_restore = any(it["type"] == "Restored" for it in events)
            if policies := [it["policy"] for it in events if it["type"] == "PolicyChanged"]:
                self._configure(policies[-1])
            for event in events:
                self._take(event, is_restore)
                for ticker, shares in self.protected.items():
                    self.protected[ticker] = max(0, min(shares, self.positions[ticker]))

    def _configure(self, policy):
        live = {*nonzero(self.positions), *(it.ticker for it in self.orders.values() if not it.ending)}
        is_configured, listed = self.account in policy.get("accounts", ()), set(policy.get("instruments", ()))
        if self.is_configured:
            assert is_configured or not live, "a file shed an account with positions or orders"
            assert not live & self.listed - listed, "a file shed an instrument that is held or on order"
        self.is_configured, self.listed = is_configured, listed

    def _take(self, event, is_restore):
        match event:
            case {"type": "Adopted", "cash": cash, "positions": positions}:
                self.cash, self.adoptions = Decimal(cash), self.adoptions + 1
                self.positions = Counter({ticker: Decimal(it["quantity"]) for ticker, it in positions.items()})
            case {"type": "StateSet", "control": control}:
                self.states[control["target"].get("name") or "all"] = control["state"]
                if control["reason"] == RESUMED and self.awaits_resume:
                    books, self.awaits_resume = (self.cash, nonzero(self.positions)), False
                    assert books in self._statements, "a restored store was resumed before it was reconciled"
            case {"type": "ExitsSpent", "quantities": quantities}:
                for id, sold in quantities.items():
                    self.protected[self.orders[id].ticker] -= Decimal(sold)
            case {"type": "OrderPlaced", "order": order}:
                holds = Decimal(order["reserved_cash" if order["side"] == "buy" else "quantity"])
                funders, size = order.get("funded_by", []), Decimal(order["quantity"])
                level = Decimal(order["stop_loss"]) if order.get("stop_loss", "%")[-1] != "%" else None
                origin = event["decision_id"], "limit_price" in order, level, event.get("exit_id")
                self.orders[order["id"]] = Placed(order["side"], order["ticker"], holds, funders, size, *origin)
            case {"type": "OrderReported", "order_id": id, "report": {"status": "sent"}} if is_restore:
                self.orders[id].is_sent = True  # It may have been, after the backup.
            case {"type": "OrderReported", "order_id": id, "report": {"status": "sent"}}:
                self._claim(self.orders[id])
            case {"type": "OrderReported", "order_id": id, "report": report}:
                self._report(self.orders[id], report)

    def _claim(self, order):
        assert not order.is_sent and not order.ending, "duplicate order: it was claimed twice, or after it ended"
        barring = {"halted", "reducing"} if order.side == "buy" and not self.only_covers(order) else {"halted"}
        states = {self.states.get(target) for target in ("all", self.account, order.ticker)}
        assert not barring & states, "an order was sent during a halt"
        assert all(self.orders[id].ending == "filled" for id in order.funded_by), "a buy went ahead of its sells"
        order.is_sent = True
        if order.side == "buy":
            promised = sum(it.outstanding for it in self.orders.values() if it.is_sent and it.side == "buy")
            assert promised <= self.cash, "a buy was sent without its cash"

    def only_covers(self, order):
        return order.size <= -self.positions[order.ticker]

    def _report(self, order, report):
        quantity, value, fees = (Decimal(report.get(key, 0)) for key in ("filled_quantity", "filled_value", "fees"))
        sign = 1 if order.side == "buy" else -1
        if quantity > order.quantity:
            self.positions[order.ticker] += sign * (quantity - order.quantity)
            if order.stop_loss or order.stop_id:
                self.protected[order.ticker] += sign * (quantity - order.quantity)
            self.cash -= sign * (value - order.value)
            order.quantity, order.value = quantity, value
        if fees > order.fees:
            self.cash -= fees - order.fees
            order.fees = fees
        if report["status"] in ENDED and not order.ending:
            order.ending, order.reason = report["status"], report.get("reason", "")
