"""Follows a paper account's journal, and holds each event and then the books to the model.

From the journal it takes each admitted order and the sequence of events. It works out every price, fee, level and
balance itself, and after each command it looks for what should have happened and did not.
"""

import json
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from fractions import Fraction as F
from itertools import combinations

from tests.risk.margin.accounts import view
from tests.risk.margin.model import DUST, Lot, Ticket, breaches, is_near, level_at

BORROW_PCT = {"A": "3.6", "B": "90", "C": "0"}
FUNDING_PCT = {"A": "0.01", "B": "-0.05", "C": "0.3"}
FUNDING_HOURS = 8
LEVELS = "stop_loss", "take_profit", "trailing_stop"
_MIDNIGHT = datetime(2026, 1, 1, tzinfo=UTC)


def ticket_of(order):
    way = -1 if order.get("short") else 1
    limit, leverage = (order.get(key) and F(order[key]) for key in ("limit_price", "leverage"))
    levels = {key: order[key] for key in LEVELS if key in order}
    opens, waits_for = (order["side"] == "buy") == (way > 0), tuple(order.get("funded_by", ()))
    return Ticket(order["ticker"], way, opens, F(order["quantity"]), limit, leverage, levels, waits_for)


class Auditor:
    def __init__(self, core, books, limits, seen):
        self.core, self.books, self.limits, self.seen = core, books, limits, seen
        self.state, self.lots, self.paid_in = "active", {}, books.cash
        self.funding_pct = {ticker: F(it) for ticker, it in FUNDING_PCT.items()}
        self._read, self._exit_of, self._filled, self._due = len(core.links), {}, set(), {}
        self._arrival = self._batch = None

    def pass_time(self, duration):
        """Call it before the gateway's clock moves."""
        books, now = self.books, self.core.now
        period = timedelta(hours=FUNDING_HOURS if books.is_isolated else 24)
        for _ in range((now - _MIDNIGHT) // period, (now + duration - _MIDNIGHT) // period):
            for ticker, it in books.held.items():
                borrow = F(BORROW_PCT[ticker]) / 360 if it.way < 0 else 0
                rate = it.way * self.funding_pct[ticker] if books.is_isolated else borrow
                books.pay(ticker, it.size * books.mid(ticker) * rate / 100)
                self.seen["financing"] += bool(rate)
        # The next command may bring a quote, which comes too late for these.
        self._due = {ticker: books.quotes[ticker] for ticker in books.held if books.cushion(ticker) < 0}

    def quote(self, ticker, bid, ask):
        self.books.quotes[ticker] = bid, ask
        for lot in self.lots.values():
            if lot.ticker == ticker:
                lot.follow(self._closing_price(lot))

    def transfer(self, amount):
        self.books.cash += amount
        self.paid_in += amount

    def follow(self, verdicts=(), actions=()):
        for link in self.core.links[self._read :]:
            self._arrival = None
            for event in json.loads(link.body)["events"]:
                match event:
                    case {"type": "OrderPlaced", "order": order}:
                        self._place(order, event.get("exit_id"))
                    case {"type": "OrderReported", "order_id": id, "report": report}:
                        self._report(id, report)
                    case {"type": "Liquidated", "ticker": ticker}:
                        self._liquidate(ticker)
                    case {"type": "LevelsSet", "id": id}:
                        index = int(id.rpartition("-")[2])
                        self._set_levels(id, actions[index], verdicts[index])
                    case {"type": "StateSet", "control": control}:
                        self._set_state(control)
        self._read, self._due = len(self.core.links), {}
        self._check_books()
        self._check_nothing_is_overdue()

    def check_exits_fired(self, ticker=None):
        """A quote answers for its own ticker's, and the upkeep for all."""
        exits = self.core.ledger.accounts["paper"].exits
        for id, lot in self.lots.items():
            if ticker in (None, lot.ticker) and lot.is_reached(price := self._closing_price(lot)):
                is_dust = lot.way > 0 and self.books.costs.fee(lot.size * price) > lot.size * price * F("0.99")
                excuse = "halted" if self.state == "halted" else "order_too_small" if is_dust else "nothing"
                assert exits[id].held_by == excuse, "a stop was reached, and neither closed nor said why"
                self.seen["exit held"] += 1

    def _closing_price(self, lot):
        return self.books.touch(lot.ticker, buys=lot.way < 0)

    def _place(self, placed, exit_id):
        books, id, order = self.books, placed["id"], ticket_of(placed)
        order = replace(order, price=books.sized_at(order))
        if self._arrival is None:
            self._arrival, self._batch = books.copy(), {}
        assert self.state != "halted", "an order was admitted during a halt"
        if order.opens:
            assert self.state == "active", "reducing admitted an entry"
            ticker, other = order.ticker, -order.way
            assert not books.size(ticker, other) + books.on_order(ticker, other, True), "an order could cross zero"
            self._check_limits(order)
        else:
            closing = order.size + books.on_order(order.ticker, order.way, False)
            assert closing <= books.size(order.ticker, order.way), "a close could open a position"
        if exit_id:
            lot = self.lots[exit_id]
            assert lot.is_reached(self._closing_price(lot)), "an exit fired before its level"
            assert (order.opens, order.way, order.size) == (False, lot.way, lot.size)
            self._exit_of[id] = exit_id
            self.seen["exit of a long" if lot.way > 0 else "exit of a short"] += 1
        books.working[id] = self._batch[id] = order

    def _check_limits(self, order):
        """Whichever of its batch's closes fill, so long as those that it waits for do."""
        closes = [id for id, it in self._batch.items() if not it.opens and id not in order.waits_for]
        rungs = [it for it in self._batch.values() if it.opens and it.ticker == order.ticker]
        for others in (it for count in range(len(closes) + 1) for it in combinations(closes, count)):
            books, filled = self._arrival.copy(), {*order.waits_for, *others}
            for id, it in self._batch.items():
                if id in filled:
                    books.close(it.ticker, it.way, it.size, books.mid(it.ticker), 0)
                elif it.opens and filled >= set(it.waits_for):
                    books.working[id] = it
            assert not (broken := breaches(books, order, self.limits, rungs)), f"an entry was admitted over {broken}"
        self.seen["entry that waits"] += bool(order.waits_for)

    def _report(self, id, report):
        books = self.books
        if report["status"] == "open":
            return
        order = books.working.pop(id)
        if report["status"] != "filled":
            is_own_doing = any(it in report["reason"] for it in ("costs rose", "is not there"))
            is_dust = not order.opens and books.costs.fee(order.size * order.price) > order.size * order.price / 2
            assert order.waits_for or is_dust or not is_own_doing, "an admitted order was lost"
            return
        assert books.is_marketable(order) and self._filled >= set(order.waits_for), "an order filled too early"
        assert self.state == "active" or (self.state == "reducing" and not order.opens), "a fill during a halt"
        price = books.fill_price(order)
        needs_margin = order.opens and order.limit and not order.buys and books.is_isolated
        if needs_margin and books.takes(replace(order, price=price)) > books.available():
            price = min(price, order.price)  # There is not enough for a higher price.
        assert F(report["filled_value"]) == order.size * price, "a fill has the wrong price"
        fee = books.costs.fee(order.size * price)
        self._filled.add(id)
        self.seen[("entry" if order.opens else "close") + (" of a long" if order.way > 0 else " of a short")] += 1
        if not order.opens:
            books.close(order.ticker, order.way, order.size, price, fee)
            self.lots.pop(self._exit_of.get(id), None)
            self._shrink_lots(order.ticker)
            return
        books.enter(order, price, fee)
        if order.levels:
            stop, target, trail = (order.levels.get(key) for key in LEVELS)
            levels = level_at(stop, price, -order.way), level_at(target, price, order.way), trail, trail and price
            self.lots[id] = Lot(order.ticker, order.way, order.size, *levels)

    def _liquidate(self, ticker):
        books, then = self.books, self.books.copy()
        it = books.held[ticker]
        then.quotes[ticker] = self._due.pop(ticker, books.quotes[ticker])
        assert books.is_isolated and then.cushion(ticker) < DUST, "a position was liquidated above maintenance"
        price = then.touch(ticker, buys=it.way < 0)
        books.close(ticker, it.way, it.size, price, books.costs.fee(it.size * price))
        self._shrink_lots(ticker)
        self.seen["liquidation past the margin" if it.profit(price) < -it.margin else "liquidation"] += 1

    def _shrink_lots(self, ticker):
        lots = {id: it for id, it in self.lots.items() if it.ticker == ticker}
        excess = sum(it.size for it in lots.values()) - sum(self.books.size(ticker, way) for way in (1, -1))
        for id, lot in lots.items():
            cut = max(0, min(excess, lot.size))
            lot.size, excess = lot.size - cut, excess - cut
            if not lot.size:
                del self.lots[id]

    def _set_levels(self, id, action, verdict):
        ticker = action["ticker"]
        held = self.books.held[ticker]
        lots = {id: self.lots.pop(id) for id, it in list(self.lots.items()) if it.ticker == ticker}
        if rest := held.size - sum(it.size for it in lots.values()):
            lots[id] = Lot(ticker, held.way, rest)
        for lot in lots.values():
            lot.stop = level_at(verdict.get("stop_loss"), held.entry, -held.way) or lot.stop
            lot.target = level_at(verdict.get("take_profit"), held.entry, held.way) or lot.target
            if "trailing_stop" in verdict:
                lot.trail = verdict["trailing_stop"]
                lot.follow(self._closing_price(lot))
        # The verdict says which of those that are now alike became one.
        merged = {it["id"]: replace(lots[it["id"]], size=F(it["quantity"])) for it in verdict["exits"]}
        assert _sizes_by_levels(merged) == _sizes_by_levels(lots), "a stop vanished"
        self.lots |= merged
        self.seen["levels set"] += 1

    def _set_state(self, control):
        self.state = control["state"]
        if control.get("tripped"):
            assert control["tripped"] == "maintenance_margin" and not self.books.is_isolated
            assert self._due or self.books.cushion() < DUST, "a margin call above maintenance"
            self.seen["margin call"] += 1

    def _check_books(self):
        books, theirs, shown = self.books, self.core.portfolio(), view(self.core)
        sizes = {ticker: F(it.quantity) for ticker, it in theirs.positions.items()}
        assert sizes == {ticker: it.way * it.size for ticker, it in books.held.items()}, "positions differ"
        invested = sum(it.margin if books.is_isolated else it.cost for it in theirs.positions.values())
        earned = theirs.realised - theirs.fees - theirs.financing
        assert F(theirs.cash + invested) == self.paid_in + F(earned), "cash, margin and profit do not add up"
        if books.is_isolated:
            assert theirs.cash >= 0 and theirs.cash > books.cash - DUST, "a position lost more than its margin"
        for name in ("cash", "realised", "fees", "financing"):
            assert is_near(getattr(books, name), getattr(theirs, name)), f"{name} differs"
        assert is_near(books.equity(), shown.equity), "equity differs"
        assert is_near(books.available(), theirs.available_cash()), "available cash differs"
        for ticker, it in books.held.items():
            position = theirs.positions[ticker]
            assert is_near(it.entry, position.avg_price) and is_near(it.margin, position.margin), "a position differs"
        account = self.core.ledger.accounts["paper"]
        assert account.orders.keys() == books.working.keys()
        assert account.exits.keys() == self.lots.keys(), "a stop vanished, or outlived its position"
        for id, lot in self.lots.items():
            it = account.exits[id]
            assert (lot.size, lot.way < 0) == (it.quantity, it.short)
            assert all(map(is_near, lot.levels, (it.stop_loss, it.take_profit, it.trailing_price))), "a level differs"

    def _check_nothing_is_overdue(self):
        books = self.books
        if books.is_isolated:
            assert all(books.cushion(it) > -DUST for it in books.held), "a position is past its liquidation price"
        else:
            assert books.cushion() > -DUST or self.state != "active", "an account is active below maintenance"
        for order in books.working.values():
            assert self.state == "active" or not order.opens, "an entry outlived a halt"
            assert not books.is_marketable(order) or books.working.keys() & order.waits_for, "an order did not fill"
            closing = books.on_order(order.ticker, order.way, False)
            assert closing <= books.size(order.ticker, order.way), "a close outlived its position"


def _sizes_by_levels(lots):
    sizes = Counter()
    for lot in lots.values():
        sizes[tuple(it and round(it, 9) for it in lot.levels)] += lot.size
    return sizes
