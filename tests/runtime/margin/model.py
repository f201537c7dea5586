"""The simulation's model, for accounts that carry shorts. It holds the stored journal to their five invariants."""

from decimal import Decimal
from fractions import Fraction as F

from tests.risk.margin.model import DUST, Holding, is_near
from tests.runtime.margin.books import SignedBooks
from tests.runtime.model import Model, nonzero

TOLERANCE = Decimal("0.000001")


def check_move(order, before, after):
    """What one fill did to a position. `order` has a side, and says whether it opens."""
    assert order.opens or order.side == "buy" or after >= 0, "a sell opened a short"
    assert order.opens or abs(after) < abs(before), "a close raised exposure"
    assert before * after >= 0 and (not order.opens or abs(after) > abs(before)), "an order crossed zero"


class SignedModel(Model):
    def __init__(self, disk, account):
        super().__init__(disk, account)
        self.books, self.fees, self.financing, self.paid_in = None, 0, 0, 0
        self._at_broker = {}
        """By ticker, what the journal says that the broker has beyond the books."""
        self._capital = self._compared = None

    @property
    def _earns_dividends(self):
        return not self.books.is_isolated

    def _receive(self, amount, why):
        super()._receive(amount, why)
        self.books.pay(None, -amount)
        self.fees -= amount if why == "fee" else 0
        self.paid_in += 0 if why == "fee" else amount

    def _sell_in_lieu(self, ticker, quantity, price):
        super()._sell_in_lieu(ticker, quantity, price)
        self.books.trade(ticker, -quantity, price)

    def has_cash_of(self, adopted):
        """Reports have no times, so a perpetual's entry and close may be booked in another order than they filled in.

        That moves profit between the balance and the entry price, and only a loss past the margin changes their sum.
        """
        if not self.books.is_isolated:
            return self.books.cash == F(adopted["cash"])
        ours = self.books.balance - sum(it.way * it.size * it.entry for it in self.books.held.values())
        theirs = F(adopted["cash"]) + sum(
            F(it.get("margin", 0)) - F(it["cost"]) for it in adopted["positions"].values()
        )
        return abs(ours - theirs) <= TOLERANCE or self.seen["close past the margin"] > 0

    def adds_exposure(self, order):
        return order.opens

    def _can_pay(self, amount):
        return not self.books.is_isolated or amount < self.books.cash + DUST

    def _is_reconciled(self):
        held, balance = nonzero(self.positions), self.books.balance
        return any(it == held and abs(F(cash) - balance) <= TOLERANCE for cash, it in self._restored_beside.statements)

    def _check_reservations(self, reserved):
        """The gateway cuts the margin of each fill at 18 decimals."""
        super()._check_reservations(reserved, TOLERANCE if self.books.is_isolated else 0)

    def _check_cash(self, theirs):
        ours = self.books
        figures = theirs.cash, theirs.realised, theirs.fees, theirs.financing, ours.cash, self.fees, self.financing
        if self._compared == (now := (figures, theirs.positions.copy(), ours.held.copy())):
            return  # Fractions are slow, and most commits move no money.
        self._compared = now
        invested = theirs.margin if ours.is_isolated else sum(it.cost for it in theirs.positions.values())
        capital = theirs.cash + invested - (theirs.realised - theirs.fees - theirs.financing) - self.paid_in
        assert self._capital in (None, capital), "cash, margin and profit do not add up"
        self._capital = capital
        assert (theirs.fees, theirs.financing) == (self.fees, self.financing), "fees and financing do not add up"
        if ours.is_isolated:
            assert theirs.cash > ours.cash - DUST, "a position lost more than its margin"
            assert is_near(ours.cash, theirs.cash), "cash is not what the fills add up to"
        else:
            assert ours.cash == theirs.cash, "cash is not what the fills add up to"
        for ticker in ours.held.keys() & theirs.positions.keys():
            it, position = ours.held[ticker], theirs.positions[ticker]
            entry = position.avg_price * self.ratio(ticker)
            assert is_near(it.entry, entry) and is_near(it.margin, position.margin), "a position differs"

    def _take(self, event, is_restore):
        match event:
            case {"type": "AccountOpened", "kind": kind}:
                self._open(kind == "perpetual", event)
            case {"type": "Adopted"}:
                self._open(self.books.is_isolated, event)
            case {"type": "Reconciled", "drift": drift}:
                found = drift["differences"] if drift else ()
                self._at_broker = {
                    it["name"]: (Decimal(it["broker"]) - Decimal(it["books"])) / self.ratio(it["name"])
                    for it in found
                    if it["kind"] == "position"
                }
            case {"type": "Charged", "ticker": ticker, "amount": amount}:
                self.books.pay(ticker, amount)
                self.financing += Decimal(amount)
                self.seen["financing booked"] += 1
        super()._take(event, is_restore)

    def _open(self, is_isolated, event):
        self.books, self._capital, self._at_broker = SignedBooks(is_isolated, event["cash"]), None, {}
        for ticker, it in event["positions"].items():
            quantity, leverage = F(it["quantity"]) / F(self.ratio(ticker)), F(it["leverage"]) if is_isolated else None
            terms = F(it["cost"]) / quantity, F(it.get("margin", 0)), leverage
            self.books.held[ticker] = Holding(abs(quantity), 1 if quantity > 0 else -1, *terms)

    def _claim(self, order):
        """By all that the journal knows, the order cannot cross zero, whichever of those at the broker fill first."""
        super()._claim(order)
        sent = [it for it in self.working.values() if it.ticker == order.ticker and it.is_sent]
        held = self.positions[order.ticker]
        if order.opens:
            is_opposed = held * order.way < 0 or any(it.opens and it.way != order.way for it in sent)
            assert not is_opposed, "an order that was sent could cross zero"
            return
        held = order.way * min(order.way * it for it in (held, held + self._at_broker.get(order.ticker, 0)))
        closing = sum(it.outstanding for it in sent if not it.opens and it.way == order.way)
        assert closing <= order.way * held, (
            f"a {'sell' if order.way > 0 else 'cover'} that was sent could open a position"
        )

    def _report(self, order, report, has_stop):
        was = order.quantity, order.value, order.fees
        super()._report(order, report, has_stop)
        if size := order.quantity - was[0]:
            price = F(order.value - was[1]) / F(size)
            self._fill(order, size if order.side == "buy" else -size, price)
        self._pay_fee(order.fees - was[2])

    def _fill(self, order, quantity, price):
        it = self.books.held.get(order.ticker)
        self.seen[f"{'entry' if order.opens else 'close'} of a {'long' if order.way > 0 else 'short'}"] += 1
        self.seen["exit of a short"] += bool(order.stop_id and order.way < 0)
        if it and self.books.is_isolated and not order.opens:
            self.seen["close past the margin"] += it.profit(price) < -it.margin
        self.books.trade(order.ticker, quantity, price, order.leverage)

    def _pay_fee(self, fee):
        self.books.pay(None, fee)
        self.fees += fee


class PaperModel(SignedModel):
    """On paper nothing surprises the gateway, so each fill is held to the invariants, with its fee."""

    def _take(self, event, is_restore):
        match event:
            case {"type": "Liquidated", "ticker": ticker, "quantity": quantity, "price": price, "fee": fee}:
                ratio = self.ratio(ticker)
                self._liquidate(ticker, Decimal(quantity) / ratio, Decimal(price) * ratio, Decimal(fee))
            case {"type": "Charged", "ticker": ticker, "amount": amount} if self.books.is_isolated:
                assert F(amount) < self.books.held[ticker].margin + DUST, "a position lost more than its margin"
        super()._take(event, is_restore)

    def _liquidate(self, ticker, quantity, price, fee):
        books, cash = self.books, self.books.cash
        assert books.is_isolated and books.cushion(ticker, price) < DUST, "a position was liquidated above maintenance"
        assert quantity == books.quantity(ticker), "a liquidation was not of the whole position"
        self.seen["liquidation"] += 1
        self.seen["close past the margin"] += books.held[ticker].profit(F(price)) < -books.held[ticker].margin
        books.trade(ticker, -quantity, price)
        self.positions[ticker] = 0
        self._pay_fee(fee)
        assert books.cash > cash - DUST, "a position lost more than its margin"

    def _report(self, order, report, has_stop):
        before, cash = self.positions[order.ticker], self.books.cash
        super()._report(order, report, has_stop)
        if report["status"] == "filled":
            check_move(order, before, self.positions[order.ticker])
            if self.books.is_isolated and not order.opens:
                assert self.books.cash > cash - DUST, "a position lost more than its margin"
