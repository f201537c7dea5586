"""A second set of books, kept from the stored JSON with none of the gateway's code."""

import json
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from math import inf

ENDED = {"filled", "cancelled", "expired", "rejected"}
RESUMED = "checked after the restore"


@dataclass
class Stop:
    """The levels of one entry, or those that were set for a whole position."""

    ticker: str
    way: int
    """1 for a long, -1 for a short."""
    level: Decimal | None
    trail: Decimal | None
    """The share of the peak at which it sells."""
    start: Decimal
    """The price that it was set at."""
    covers: Decimal = Decimal(0)
    booked: dict[str, Decimal] = field(default_factory=dict)
    """For a whole position: its shares, and what each order had filled by then."""


def _stop(ticker, way, levels, start):
    level, distance = levels.get("stop_loss", "%"), levels.get("trailing_stop")
    trail = distance and 1 - way * Decimal(distance[:-1]) / 100
    return Stop(ticker, way, None if level[-1] == "%" else Decimal(level), trail, Decimal(start))


@dataclass
class Placed:
    side: str
    ticker: str
    holds: Decimal
    funded_by: list[str]
    size: Decimal
    decision_id: str
    has_limit: bool
    stop_id: str | None
    """For a stop's sell: the buy that carried the stop, or the `set_exits` that made it."""
    replaces: list[str]
    beside: dict[str, Decimal]
    """The orders that were working on its ticker when it was placed, and what each had filled."""
    moves: list[str]
    """The `set_exits` that its ticker had had by then."""
    way: int
    """Of the position that it is for."""
    leverage: Decimal | None
    is_stop_order: bool
    is_sent: bool = False
    moves_when_sent: list[str] = field(default_factory=list)
    ending: str | None = None
    reason: str = ""
    quantity: Decimal = Decimal(0)
    value: Decimal = Decimal(0)
    fees: Decimal = Decimal(0)

    @property
    def opens(self):
        return (self.side == "buy") == (self.way > 0)

    @property
    def outstanding(self):
        used = self.value / (self.leverage or 1) + self.fees if self.opens else self.quantity
        return 0 if self.ending else max(0, self.holds - used)


def nonzero(amounts):
    return {key: amount for key, amount in amounts.items() if amount}


class Model:
    def __init__(self, disk, account):
        self.disk, self.account, self.seq, self.adoptions = disk, account, 0, 0
        self.cash, self.positions, self.orders, self.states, self.sent = 0, Counter(), {}, {}, set()
        self.protected = Counter()
        """By ticker and way, the fewest shares that must be under a stop."""
        self.stops, self.moves, self._highs = {}, {}, {}
        self.listed, self.is_configured = set(), False
        self.awaits_resume, self._statements = False, []

    def restored_from(self, backup, statements):
        """The books of a backup. `statements` is where the broker notes what it says that it holds."""
        model = type(self)(backup, self.account)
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

    def cancelled_with(self, order):
        """The orders on its ticker that its own decision told the bot it was cancelling."""
        replies = (json.loads(reply) for (reply,) in self.disk.execute("SELECT reply FROM decisions"))
        verdicts = next(it["verdicts"] for it in replies if it["id"] == order.decision_id)
        return {id for it in verdicts for id in it.get("cancels", ()) if self.orders[id].ticker == order.ticker}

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
        books = ledger.accounts[account].portfolio
        assert ledger.seq == self.seq, "the ledger is not the one that is stored"
        self._check_reservations(books.reserved)
        self._check_cash(books)
        assert {ticker: it.quantity for ticker, it in books.positions.items()} == nonzero(self.positions)
        for side, shares in self.protected.items():
            stops = ledger.accounts[account].exits.values()
            assert sum(it.quantity for it in stops if (it.ticker, it.sign) == side) >= shares, "a stop vanished"

    def _check_cash(self, books):
        assert books.cash == self.cash, "cash is not what the fills add up to"

    def _check_reservations(self, reserved, rounding=0):
        """An order and the replacement that waits for it share one reservation, which must do for either."""
        working = {id: it for id, it in self.orders.items() if not it.ending}
        pairs = [(old, new) for new, it in working.items() for old in it.replaces if old in working]
        olds, news = {old for old, _ in pairs}, {new for _, new in pairs}
        beaten = {new for old, new in pairs if working[old].quantity > working[new].beside[old]}

        def total(asset, without=()):
            orders = (it for id, it in working.items() if id not in without)
            return sum(it.outstanding for it in orders if asset == ("" if it.opens else it.ticker))

        for asset in {"", *reserved, *(it.ticker for it in working.values())}:
            least = max(total(asset, news), total(asset, olds | beaten))
            assert least - rounding <= reserved.get(asset, 0) <= total(asset) + rounding, "reservations do not add up"

    def check_peaks(self, tx):
        """A trailing stop remembers each good bid that was ever committed while it stood, whatever crashed since."""
        accounts = (it.accounts.get(self.account) for it in (tx.published, tx.ledger))
        before, after = (it.exits if it else {} for it in accounts)
        self._highs = {id: high for id, high in self._highs.items() if id in before and id in after}
        for id in (id for id, it in before.items() if it.trailing_stop and id in after):
            quote, last = tx.quotes.get(after[id].ticker), tx.published.quotes.get(after[id].ticker)
            if quote and last and quote.bid != last.bid and abs(tx.now - quote.time) < timedelta(minutes=1):
                best = -quote.ask if after[id].short else quote.bid
                self._highs[id] = max(self._highs.get(id, -inf), -inf if quote.suspect else best)
            assert after[id].sign * after[id].peak >= self._highs.get(id, -inf), "a trailing stop lost its peak"

    def catch_up(self):
        for seq, body in self.disk.execute("SELECT seq, body FROM journal WHERE seq > ? ORDER BY seq", (self.seq,)):
            self.seq = seq
            events = json.loads(body)["events"]
            is_restore = any(it["type"] == "Restored" for it in events)
            if policies := [it["policy"] for it in events if it["type"] == "PolicyChanged"]:
                self._configure(policies[-1])
            for event in events:
                self._take(event, is_restore)
                for (ticker, way), shares in self.protected.items():
                    self.protected[ticker, way] = max(0, min(shares, way * self.positions[ticker]))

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
                    self.awaits_resume = False
                    assert self._is_reconciled(), "a restored store was resumed before it was reconciled"
            case {"type": "ExitsSpent", "quantities": quantities}:
                for id, sold in quantities.items():
                    self.protected[self.stops[id].ticker, self.stops[id].way] -= Decimal(sold)
            case {"type": "LevelsSet", "id": id, "ticker": ticker, "levels": levels}:
                way = -1 if self.positions[ticker] < 0 else 1
                stop = self.stops[id] = _stop(ticker, way, levels, levels["bid"])
                stop.booked = {id: it.quantity for id, it in self.orders.items()}
                self.protected[ticker, way] = stop.covers = abs(self.positions[ticker])
                self.moves[ticker, way] = [*self.moves.get((ticker, way), ()), id]
            case {"type": "OrderPlaced", "order": order}:
                self._place(order, event)
            case {"type": "OrderReported", "order_id": id, "report": {"status": "sent"}} if is_restore:
                self.orders[id].is_sent = True  # It may have been, after the backup.
            case {"type": "OrderReported", "order_id": id, "report": {"status": "sent"}}:
                self._claim(self.orders[id])
            case {"type": "OrderReported", "order_id": id, "report": report}:
                self._report(self.orders[id], report, id in self.stops)

    def _is_reconciled(self):
        return (self.cash, nonzero(self.positions)) in self._statements

    def _place(self, order, event):
        ticker, size, way = order["ticker"], Decimal(order["quantity"]), -1 if order.get("short") else 1
        if (stop := _stop(ticker, way, order, order["price"])).level or stop.trail:
            self.stops[order["id"]] = stop
        rests = "stop_price" in order
        holds = Decimal(order["reserved_cash"]) if (order["side"] == "buy") == (way > 0) else 0 if rests else size
        beside = {id: it.quantity for id, it in self.orders.items() if it.ticker == ticker and not it.ending}
        origin = event["decision_id"], "limit_price" in order, event.get("exit_id")
        others = order.get("replaces", []), beside, self.moves.get((ticker, way), [])
        leverage = Decimal(order["leverage"]) if "leverage" in order else None
        self.orders[order["id"]] = Placed(
            order["side"], ticker, holds, order.get("funded_by", []), size, *origin, *others, way, leverage, rests
        )

    def _claim(self, order):
        assert not order.is_sent and not order.ending, "duplicate order: it was claimed twice, or after it ended"
        barring = {"halted", "reducing"} if self.adds_exposure(order) else {"halted"}
        states = {self.states.get(target) for target in ("all", self.account, order.ticker)}
        assert not barring & states, "an order was sent during a halt"
        assert all(self.orders[id].ending == "filled" for id in order.funded_by), "a buy went ahead of its sells"
        order.is_sent, order.moves_when_sent = True, self.moves.get((order.ticker, order.way), [])
        self._check_beside_stop_orders(order)
        if order.opens:
            promised = sum(it.outstanding for it in self.orders.values() if it.is_sent and it.opens)
            assert self._can_pay(promised), "a buy was sent without its cash"

    def _check_beside_stop_orders(self, order):
        working = (it for it in self.orders.values() if it.is_sent and not it.ending and it.ticker == order.ticker)
        closes = [it for it in working if not it.opens]
        if not order.opens and any(it.is_stop_order for it in closes):
            assert sum(it.size - it.quantity for it in closes) <= order.way * self.positions[order.ticker], (
                "a stop order and another close could sell the same shares"
            )
            assert not order.stop_id or [it.stop_id for it in closes].count(order.stop_id) == 1, "one stop, two orders"

    def _can_pay(self, amount):
        return amount <= self.cash

    def adds_exposure(self, order):
        """A cash account's buy may only cover a short that it adopted."""
        return order.opens and order.size > -self.positions[order.ticker]

    def _report(self, order, report, has_stop):
        quantity, value, fees = (Decimal(report.get(key, 0)) for key in ("filled_quantity", "filled_value", "fees"))
        sign = 1 if order.side == "buy" else -1
        if quantity > order.quantity:
            self.positions[order.ticker] += sign * (quantity - order.quantity)
            if has_stop or order.stop_id:
                self.protected[order.ticker, order.way] += order.way * sign * (quantity - order.quantity)
            self.cash -= sign * (value - order.value)
            order.quantity, order.value = quantity, value
        if fees > order.fees:
            self.cash -= fees - order.fees
            order.fees = fees
        if report["status"] in ENDED and not order.ending:
            order.ending, order.reason = report["status"], report.get("reason", "")
