"""A second set of books, kept from the stored JSON with none of the gateway's code.

Its quantities and prices are in the shares that the history began with, whatever has been split since.
"""

from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from math import inf

from msgspec.json import decode

ENDED = {"filled", "cancelled", "expired", "rejected"}
RESUMED = "checked after the restore"
STRATEGY = "the-rule"
_TOTALS = "filled_quantity", "filled_value", "fees", "fee_quantity"
_MOVING_SHARES = {"OrderReported", "Adopted", "Liquidated", "ExitsSpent", "ExitRemoved", "ActionRecorded"}
_PAPER_STEP, _ONE = Decimal("0.001"), Decimal(1)


@dataclass
class Stop:
    """The levels of one entry, or those that were set for a whole position."""

    ticker: str
    way: int
    """1 for a long, -1 for a short."""
    level: Decimal | None
    target: Decimal | None
    trail: Decimal | None
    """The share of the peak at which it sells."""
    start: Decimal
    """The price that it was set at."""
    covers: Decimal = Decimal(0)
    booked: dict[str, Decimal] = field(default_factory=dict)
    """For a whole position: its shares, and what each order had filled by then."""


def _stop(ticker, way, levels, start, ratio):
    fixed = (levels.get(key, "%") for key in ("stop_loss", "take_profit"))
    trail = (distance := levels.get("trailing_stop")) and 1 - way * Decimal(distance[:-1]) / 100
    return Stop(
        ticker, way, *(None if it[-1] == "%" else Decimal(it) * ratio for it in fixed), trail, Decimal(start) * ratio
    )


@dataclass(eq=False)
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
    ratio: Decimal
    """Of the splits before it was placed."""
    is_strategys: bool
    is_sent: bool = False
    moves_when_sent: list[str] = field(default_factory=list)
    ending: str | None = None
    reason: str = ""
    quantity: Decimal = Decimal(0)
    value: Decimal = Decimal(0)
    fees: Decimal = Decimal(0)
    coins_paid: Decimal = Decimal(0)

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
    _earns_dividends = True

    def __init__(self, disk, account):
        self.disk, self.account, self.seq, self.adoptions = disk, account, 0, 0
        self.cash, self.positions, self.orders, self.states, self.sent = 0, Counter(), {}, {}, set()
        self.working, self._filled, self.seen = {}, [], Counter()
        self.protected = Counter()
        """By ticker and way, the fewest shares that must be under a stop."""
        self.stops, self.moves, self._highs, self._ratios_at_peaks = {}, {}, {}, {}
        self.listed, self.is_configured, self.is_paper = set(), False, False
        self.awaits_resume, self._restored_beside, self._has_list = False, None, False
        self.on_adoption = lambda model, event, positions: None
        self.corporate_actions, self._ratios, self._adopted, self._transfers = {}, {}, {}, set()
        self.approved, self._questions, self._answered, self._review_above = set(), {}, None, None
        self._strategy_holds = Counter()
        self._read_until, self._decisions, self._admitted, self._checked = 0, {}, {}, None

    def restored_from(self, backup, venue):
        """The books of a backup, beside a broker that has kept its state."""
        model = type(self)(backup, self.account)
        model.approved = self.approved
        model.catch_up()
        venue.statements.clear()
        model.sent, model.awaits_resume, model._restored_beside = self.sent, True, venue
        model.on_adoption, model.seen = self.on_adoption, self.seen
        return model

    def ratio(self, ticker):
        """The shares that the books should count for each one that the history began with."""
        return self._ratios.get(ticker, _ONE)

    def may_have_adopted(self, ticker, ratio):
        """Whether an adoption changed the position as this split would, which the gateway takes to have been it."""
        before, after = self._adopted.get(ticker, (0, inf))
        return after != inf and abs(after - before * ratio) < 1

    def has_cash_of(self, adopted):
        return self.cash == Decimal(adopted["cash"])

    def replies(self):
        return dict(self.disk.execute("SELECT key, reply FROM decisions WHERE key IS NOT NULL"))

    def _read_decisions(self):
        sql = "SELECT seq, key, reply FROM decisions WHERE seq > ? ORDER BY seq"
        for seq, key, body in self.disk.execute(sql, (self._read_until,)):
            self._read_until, reply = seq, decode(body)
            self._decisions[reply["id"]] = key, reply["verdicts"]
            self._admitted |= {it["order"]["id"]: it["order"] for it in reply["verdicts"] if "order" in it}

    def key_of(self, decision_id):
        return self._decisions[decision_id][0]

    def admitted(self):
        """By id, the orders that stored decisions told their bots about."""
        self._read_decisions()
        return self._admitted

    def cancelled_with(self, order):
        """The orders on its ticker that its own decision told the bot it was cancelling."""
        _, verdicts = self._decisions[order.decision_id]
        return {id for it in verdicts for id in it.get("cancels", ()) if self.orders[id].ticker == order.ticker}

    def check_send(self, order):
        assert order.id not in self.sent, f"duplicate order {order.id}"
        self.sent.add(order.id)
        told = self.admitted().get(order.id)
        assert told, f"unadmitted order {order.id}"
        assert (told["ticker"], told["side"], Decimal(told["quantity"])) == (order.ticker, order.side, order.quantity)
        assert self.orders[order.id].is_sent, f"order {order.id} was sent before that was committed"

    def check_books(self, ledger, name):
        self.catch_up()
        assert ledger.seq == self.seq, "the ledger is not the one that is stored"
        account = ledger.accounts.get(name)
        if account is None or (self._checked and self._checked[0] is account and self._checked[1] == self.seq):
            return
        self._checked, books = (account, self.seq), account.portfolio
        self._check_reservations(books.reserved)
        self._check_cash(books)
        held = {ticker: it.quantity / self.ratio(ticker) for ticker, it in books.positions.items()}
        assert held == nonzero(self.positions), "a position is not what the fills add up to"
        covered = Counter()
        for it in account.exits.values():
            covered[it.ticker, it.sign] += it.quantity / self.ratio(it.ticker)
        assert all(covered[side] >= shares for side, shares in self.protected.items()), "a stop vanished"
        is_within = (shares <= way * self.positions[ticker] for (ticker, way), shares in covered.items())
        assert all(is_within), "the stops cover more than is held"

    def _check_cash(self, books):
        assert books.cash == self.cash, "cash is not what the fills add up to"

    def _check_reservations(self, reserved, rounding=0):
        """An order and the replacement that waits for it share one reservation, which must do for either."""
        working = self.working
        pairs = [(old, new) for new, it in working.items() for old in it.replaces if old in working]
        olds, news = {old for old, _ in pairs}, {new for _, new in pairs}
        beaten = {new for old, new in pairs if working[old].quantity > working[new].beside[old]}
        holds = {asset: {} for asset in reserved}
        for id, it in working.items():
            asset, ratio = ("", 1) if it.opens else (it.ticker, self.ratio(it.ticker))
            holds.setdefault(asset, {})[id] = it.outstanding * ratio
        for asset, amounts in holds.items():
            least = most = sum(amounts.values())
            if pairs:
                least -= min(sum(amounts.get(id, 0) for id in ids) for ids in (news, olds | beaten))
            assert least - rounding <= reserved.get(asset, 0) <= most + rounding, "reservations do not add up"

    def check_peaks(self, tx):
        """A trailing stop remembers each good bid that was ever committed while it stood, whatever crashed since."""
        accounts = (it.accounts.get(self.account) for it in (tx.published, tx.ledger))
        before, after = (it.exits if it else {} for it in accounts)
        # A split restates the last quote, which is no new bid.
        is_split, self._ratios_at_peaks = self._ratios_at_peaks != self._ratios, self._ratios.copy()
        # One that a close ends, and that its entry's next fill arms again, is a new stop.
        filled, self._filled = self._filled, []
        closed = {it.ticker for it in filled if not it.opens}
        kept = [
            id for id in before if id in after and not (after[id].ticker in closed and self.orders.get(id) in filled)
        ]
        self._highs = {id: high for id, high in self._highs.items() if id in kept}
        for id in (id for id in kept if before[id].trailing_stop):
            quote, last = tx.quotes.get(after[id].ticker), tx.published.quotes.get(after[id].ticker)
            ratio = self.ratio(after[id].ticker)
            is_new = quote and last and quote.bid != last.bid and not is_split
            if is_new and abs(tx.now - quote.time) < timedelta(minutes=1):
                best = (-quote.ask if after[id].short else quote.bid) * ratio
                self._highs[id] = max(self._highs.get(id, -inf), -inf if quote.suspect else best)
            assert after[id].sign * after[id].peak * ratio >= self._highs.get(id, -inf), "a trailing stop lost its peak"

    def catch_up(self):
        for seq, body in self.disk.execute("SELECT seq, body FROM journal WHERE seq > ? ORDER BY seq", (self.seq,)):
            self.seq = seq
            events, self._answered = decode(body)["events"], None
            is_restore = any(it["type"] == "Restored" for it in events)
            if policies := [it["policy"] for it in events if it["type"] == "PolicyChanged"]:
                self._configure(policies[-1])
            for event in events:
                if event.get("account", self.account) == self.account:
                    self._take(event, is_restore)
                if event["type"] in _MOVING_SHARES:
                    for shares in self.protected, self._strategy_holds:
                        for (ticker, way), it in shares.items():
                            shares[ticker, way] = max(0, min(it, way * self.positions[ticker]))

    def _configure(self, policy):
        live = {*nonzero(self.positions), *(it.ticker for it in self.working.values())}
        settings, listed = policy.get("accounts", {}).get(self.account), set(policy.get("instruments", ()))
        if self.is_configured:
            assert settings or not live, "a file shed an account with positions or orders"
            assert not live & self.listed - listed, "a file shed an instrument that is held or on order"
        self.is_configured, self.listed = settings is not None, listed
        self._review_above = settings and settings.get("limits", {}).get("review_above_notional")

    def _take(self, event, is_restore):
        match event["type"], event:
            case "OrderReported", {"order_id": id, "report": {"status": "sent"}} if is_restore:
                self.orders[id].is_sent = True  # It may have been, after the backup.
            case "OrderReported", {"order_id": id, "report": {"status": "sent"}}:
                self._claim(self.orders[id])
            case "OrderReported", {"order_id": id, "report": report}:
                self._report(self.orders[id], report, id in self.stops)
                if self.orders[id].ending:
                    self.working.pop(id, None)
            case "OrderPlaced", {"order": order}:
                self._place(order, event)
            case "AccountOpened", {"cash": cash, "executor": executor}:
                self.cash, self.is_paper = Decimal(cash), executor == "paper"
            case "Adopted", {"cash": cash, "positions": held}:
                positions = Counter(
                    {ticker: Decimal(it["quantity"]) / self.ratio(ticker) for ticker, it in held.items()}
                )
                self.on_adoption(self, event, positions)
                self._adopted |= {
                    it: (was, positions[it]) for it, was in self.positions.items() if was != positions[it]
                }
                self.cash, self.positions, self.adoptions = Decimal(cash), positions, self.adoptions + 1
            case "StateSet", {"control": control}:
                self.states[control["target"].get("name") or "all"] = control["state"]
                if control["reason"] == RESUMED and control["target"]["name"] == self.account and self.awaits_resume:
                    self.awaits_resume = False
                    assert self.is_paper or self._is_reconciled(), (
                        "a restored store was resumed before it was reconciled"
                    )
            case "OrdersMissed", {"orders": orders}:
                self._has_list = orders is not None
            case "ExitsSpent", {"quantities": quantities}:
                self._spend(quantities)
            case "ExitRemoved", {"id": id, "by": "ada"}:
                self.protected[self.stops[id].ticker, self.stops[id].way] = 0  # She removes all of a ticker's.
            case "ExitRemoved", {"id": id}:
                # What a close has left of it is less than a share.
                self.protected[self.stops[id].ticker, self.stops[id].way] -= 1 / self.ratio(self.stops[id].ticker)
            case "LevelsSet", {"id": id, "ticker": ticker, "levels": levels}:
                way = -1 if self.positions[ticker] < 0 else 1
                stop = self.stops[id] = _stop(ticker, way, levels, levels["bid"], self.ratio(ticker))
                stop.booked = {id: it.quantity for id, it in self.orders.items()}
                self.protected[ticker, way] = stop.covers = abs(self.positions[ticker])
                self.moves[ticker, way] = [*self.moves.get((ticker, way), ()), id]
            case "QuestionAsked", {"asked": asked}:
                self._questions[asked["question"]["id"]] = asked
            case "QuestionClosed", {"id": id, "outcome": outcome}:
                assert id in self._questions, "a question was answered twice"
                asked = self._questions.pop(id)
                self._answered = asked if outcome == "answered" else None
            case "CashMoved", {"amount": amount, "key": key}:
                assert key not in self._transfers, "a transfer was booked twice"
                self._transfers.add(key)
                self._receive(Decimal(amount), "transfer")
            case "IncomeBooked", {"amount": amount, "kind": kind}:
                self._receive(Decimal(amount), kind)
            case "ActionRecorded", {"record": {"action": action, "status": status}}:
                assert self.corporate_actions.get(action["id"]) != "applied", "a corporate action applied twice"
                self.corporate_actions[action["id"]] = status
                if status == "applied":
                    self._apply(action, event["record"])

    def _spend(self, quantities):
        spent = Counter()
        for id, sold in quantities.items():
            stop = self.stops[id]
            spent[stop.ticker, stop.way] += Decimal(sold) / self.ratio(stop.ticker)
        self.protected.subtract(spent)
        # What a backup's own journal has spent was checked when it was written.
        for side, shares in spent.items() if self._restored_beside else ():
            assert shares <= self._closed_unseen(*side), "a restore took a stop that had not sold"
            self.seen["positions whose stops a restore reduced"] += 1

    def _closed_unseen(self, ticker, way):
        """The most that stops can have sold: the broker's closes that the books lack, and the shares that are gone."""
        venue, side = self._restored_beside, "sell" if way > 0 else "buy"
        lost = (it.order for it in venue.tickets if it.order.id not in self.orders)
        gone = (way * (self.positions[ticker] - held.get(ticker, 0)) for _, held in venue.statements)
        closed = sum(it.quantity for it in lost if (it.ticker, it.side) == (ticker, side))
        # With no list, the size of an exit's open order is not known, and the whole exit is left to it.
        return inf if closed and not self._has_list else closed + max([0, *gone])

    def _receive(self, amount, why):
        self.cash += amount
        self.seen[f"{why} booked"] += 1

    def _apply(self, action, record):
        """A broker pays a dividend and a part of a share itself."""
        ticker = action.get("ticker")
        self.seen[f"{action['type']} applied"] += 1
        if action["type"] == "dividend" and self.is_paper and self._earns_dividends:
            self._receive(self.positions[ticker] * self.ratio(ticker) * Decimal(action["per_share"]), "dividend")
        elif action["type"] == "split":
            new, _, old = action["ratio"].partition("/")
            ratio = self._ratios[ticker] = self.ratio(ticker) * int(new) / int(old or 1)
            if self.is_paper and (odd := self.positions[ticker] * ratio % _PAPER_STEP):
                self._sell_in_lieu(ticker, odd / ratio, Decimal(record["price"]) * ratio)
            for shares in (self.protected, self._strategy_holds) if self.is_paper else ():
                for side in [it for it in shares if it[0] == ticker]:
                    shares[side] -= shares[side] * ratio % _PAPER_STEP / ratio

    def _sell_in_lieu(self, ticker, quantity, price):
        self.positions[ticker] -= quantity
        self.cash += quantity * price

    def _is_reconciled(self):
        return (self.cash, nonzero(self.positions)) in self._restored_beside.statements

    def _place(self, order, event):
        ticker, ratio, way = order["ticker"], self.ratio(order["ticker"]), -1 if order.get("short") else 1
        if (stop := _stop(ticker, way, order, order["price"], ratio)).level or stop.trail:
            self.stops[order["id"]] = stop
        size, rests = Decimal(order["quantity"]) / ratio, "stop_price" in order
        holds = Decimal(order["reserved_cash"]) if (order["side"] == "buy") == (way > 0) else 0 if rests else size
        beside = {id: it.quantity for id, it in self.working.items() if it.ticker == ticker}
        origin = (self._answered or event)["decision_id"], "limit_price" in order, event.get("exit_id")
        others = order.get("replaces", []), beside, self.moves.get((ticker, way), [])
        terms = way, Decimal(order["leverage"]) if "leverage" in order else None, rests, ratio
        placed = Placed(
            order["side"],
            ticker,
            holds,
            order.get("funded_by", []),
            size,
            *origin,
            *others,
            *terms,
            event.get("bot") == STRATEGY,
        )
        if not placed.stop_id:
            self._check_review(order)
            self._check_strategy(placed)
        self.orders[order["id"]] = self.working[order["id"]] = placed

    def _check_review(self, order):
        amount = Decimal(order["quantity"]) * Decimal(order["price"])
        if asked := self._answered:
            assert asked["question"]["id"] in self.approved, "an order that was declined was placed"
            is_as_shown = Decimal(order["quantity"]) <= Decimal(asked["quantity"])
            assert is_as_shown, "an approval traded more than was shown"
            self.seen["approved orders"] += 1
        else:
            assert not self._review_above or amount <= Decimal(self._review_above), "a large order skipped its review"

    def _check_strategy(self, placed):
        if placed.is_strategys:
            holds = self._strategy_holds[placed.ticker, placed.way]
            is_busy = any(it.is_strategys and not it.is_stop_order for it in self.working.values())
            assert not is_busy and (not placed.opens or holds * placed.ratio < 1), "a strategy had two positions"
            assert placed.opens or placed.size <= holds, "a strategy closed what was not its own"
            self.seen[f"strategy {'entries' if placed.opens else 'closes'}"] += 1

    def _claim(self, order):
        assert not order.is_sent and not order.ending, "duplicate order: it was claimed twice, or after it ended"
        barring = {"halted", "reducing"} if self.adds_exposure(order) else {"halted"}
        states = {self.states.get(target) for target in ("all", self.account, order.ticker)}
        assert not barring & states, "an order was sent during a halt"
        assert all(self.orders[id].ending == "filled" for id in order.funded_by), "a buy went ahead of its sells"
        order.is_sent, order.moves_when_sent = True, self.moves.get((order.ticker, order.way), [])
        self._check_beside_stop_orders(order)
        if order.opens:
            promised = sum(it.outstanding for it in self.working.values() if it.is_sent and it.opens)
            assert self._can_pay(promised), "a buy was sent without its cash"

    def _check_beside_stop_orders(self, order):
        working = (it for it in self.working.values() if it.is_sent and it.ticker == order.ticker)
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
        quantity, value, fees, coins = (Decimal(report.get(key, 0)) for key in _TOTALS)
        sign, filled = 1 if order.side == "buy" else -1, max(0, quantity / order.ratio - order.quantity)
        if gained := sign * filled - (coins_paid := max(0, coins - order.coins_paid)):
            self.positions[order.ticker] += gained
            if has_stop or order.stop_id or order.is_strategys:
                self.protected[order.ticker, order.way] += order.way * gained
            if order.is_strategys:
                self._strategy_holds[order.ticker, order.way] += order.way * gained
        if coins_paid:
            order.coins_paid = coins
            self.seen["fee in a coin, with its fill" if filled else "fee in a coin, from the balance"] += 1
        if filled:
            self._filled.append(order)
            self.cash -= sign * (value - order.value)
            order.quantity, order.value = order.quantity + filled, value
        if fees > order.fees:
            self.cash -= fees - order.fees
            order.fees = fees
        if report["status"] in ENDED and not order.ending:
            order.ending, order.reason = report["status"], report.get("reason", "")
