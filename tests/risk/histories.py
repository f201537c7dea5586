"""A paper account driven at random, beside an independent model of it in plain fractions."""

from fractions import Fraction as F

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from msgspec.structs import replace

from gateway.core.journal import follow
from gateway.core.ledger import Ledger
from gateway.core.orders import cancel
from tests.harness import Core

ACCOUNT = """
[instruments]
A = { step = "0.001", price = "100" }
B = { step = "1", price = "7.77" }
C = { step = "5", price = "0.03" }

[accounts.paper]
cash = "10000"
fee_bps = "13"
fee_per_order = "0.5"
slippage_bps = "25"
positions = { A = { quantity = "10.0005", avg_price = "90" }, B = { quantity = "300", avg_price = "9" } }
"""
FEE_RATE, FEE, SLIPPAGE = F(13, 10000), F(1, 2), F(25, 10000)
PRICES = {"A": F(100), "B": F("7.77"), "C": F("0.03")}

tickers = st.sampled_from("ABC")
moves = st.integers(70, 130)
sizes = st.one_of(
    st.tuples(st.just("pct"), st.sampled_from(["-5", "0", "0.01", "5", "10", "33.3", "50", "100", "100.1"])),
    st.tuples(st.just("quantity"), st.sampled_from(["0", "0.5", "3", "10", "10.0005", "300", "5000"])),
    st.tuples(st.just("notional"), st.sampled_from(["0.4", "50", "999.99", "4000", "20000"])),
)
intents = st.tuples(tickers, st.sampled_from(["buy", "sell"]), sizes, st.none() | moves)


def near(ticker, percent):
    return f"{float(PRICES[ticker] * percent / 100):.4f}"


class PaperAccount(RuleBasedStateMachine):
    """The model takes from the gateway only each admitted quantity. It works out every fill and balance itself."""

    config = ACCOUNT

    def __init__(self):
        super().__init__()
        self.core = Core(self.config)
        self.cash, self.held = F(10000), {"A": F("10.0005"), "B": F(300), "C": F(0)}
        self.quotes = {ticker: (price, price) for ticker, price in PRICES.items()}
        self.resting = {}

    @rule(intents=st.lists(intents, min_size=1, max_size=3), atomic=st.sampled_from([False, False, False, True]))
    def submit(self, intents, atomic):
        actions = [
            {
                "ticker": ticker,
                "action": side,
                key: size,
                "limit_price": move and near(ticker, move),
                "time_in_force": "gtc",
            }
            for ticker, side, (key, size), move in intents
        ]
        verdicts = self.core.submit(*actions, atomic=atomic)["verdicts"]
        admitted = [(action, it["order"]) for action, it in zip(actions, verdicts, strict=True) if "order" in it]
        assert len(admitted) == sum(verdict["status"] == "admitted" for verdict in verdicts)
        assert not atomic or len(admitted) in (0, len(actions))
        cash = self.cash - self.reserved_cash()
        free = {ticker: self.held[ticker] - self.on_order(ticker, "sell") for ticker in self.held}
        for action, placed in admitted:
            limit = action["limit_price"] and F(action["limit_price"])
            order = action["ticker"], action["action"], F(placed["quantity"]), limit
            self.check_size(action, order, cash, free[action["ticker"]])
            self.admitted(order)
            self.resting[placed["id"]] = order
        assert self.reserved_cash() <= self.cash
        self.match()

    @rule(ticker=tickers, move=moves, spread=st.integers(0, 2))
    def quote(self, ticker, move, spread):
        bid, ask = near(ticker, move), near(ticker, move + spread)
        self.core.quote(ticker, bid, ask)
        self.quotes[ticker] = F(bid), F(ask)
        self.quoted(ticker)
        self.match()

    @precondition(lambda self: self.resting)
    @rule(data=st.data())
    def cancel(self, data):
        order_id = data.draw(st.sampled_from(list(self.resting)))
        self.core.run(cancel, "paper", order_id, "test")
        del self.resting[order_id]

    @invariant()
    def the_books_match_the_model_and_are_never_negative(self):
        books = self.core.portfolio()
        assert F(books.cash) == self.cash
        assert F(books.available_cash()) == self.cash - self.reserved_cash() >= 0
        for ticker, held in self.held.items():
            assert F(books.quantity(ticker)) == held
            assert F(books.free_quantity(ticker)) == held - self.on_order(ticker, "sell") >= 0
        assert self.core.ledger.accounts["paper"].orders.keys() == self.resting.keys()

    def teardown(self):
        rebuilt = Ledger()
        follow(rebuilt, self.core.links)
        # Quotes are kept beside the journal, and `owned` belongs to one fork.
        assert rebuilt == replace(self.core.ledger, quotes={}, quotes_version=0, owned=rebuilt.owned)

    def admitted(self, order):
        """Told of each order before the model counts it."""

    def quoted(self, ticker):
        """Told of each quote before any order meets it."""

    def filled(self, ticker, side):
        """Told of each fill once the model has booked it. It may cancel resting orders."""

    def check_size(self, action, order, cash, free):
        ticker, side, quantity, limit = order
        assert quantity > 0
        if "quantity" in action:
            assert quantity <= F(action["quantity"])
        elif side == "buy":
            assert self.most_it_costs(order) <= (
                cash * F(action["pct"]) / 100 if "pct" in action else F(action["notional"])
            )
        elif "notional" in action:
            # It brings in at least its limit, and at least the bid.
            assert all(quantity * price <= F(action["notional"]) for price in (limit or 0, self.quotes[ticker][0]))
        else:
            assert quantity == free if action["pct"] == "100" else quantity <= free * F(action["pct"]) / 100

    def most_it_costs(self, order):
        ticker, _, quantity, limit = order
        return quantity * (limit or self.quotes[ticker][1] * (1 + SLIPPAGE)) * (1 + FEE_RATE) + FEE

    def reserved_cash(self):
        return sum(self.most_it_costs(order) for order in self.resting.values() if order[1] == "buy")

    def on_order(self, ticker, side):
        return sum(order[2] for order in self.resting.values() if order[:2] == (ticker, side))

    def match(self):
        for order_id, (ticker, side, quantity, limit) in list(self.resting.items()):
            sign, touch = (1, self.quotes[ticker][1]) if side == "buy" else (-1, self.quotes[ticker][0])
            if order_id not in self.resting or (limit and sign * touch > sign * limit):
                continue
            price = touch * (1 + sign * SLIPPAGE)
            value = quantity * (limit if limit and sign * price > sign * limit else price)
            self.cash -= sign * value + value * FEE_RATE + FEE
            self.held[ticker] += sign * quantity
            del self.resting[order_id]
            self.filled(ticker, side)
