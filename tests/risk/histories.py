"""A paper account driven at random, beside an independent model of it in plain fractions."""

from datetime import timedelta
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
STEPS = {"A": F("0.001"), "B": F(1), "C": F(5)}

tickers = st.sampled_from("ABC")
moves = st.integers(70, 130)
sizes = st.one_of(
    st.tuples(st.just("pct"), st.sampled_from(["-5", "0", "0.01", "5", "10", "33.3", "50", "100", "100.1"])),
    st.tuples(st.just("quantity"), st.sampled_from(["0", "0.5", "3", "10", "10.0005", "300", "5000"])),
    st.tuples(st.just("notional"), st.sampled_from(["0.4", "50", "999.99", "4000", "20000"])),
)
intents = st.tuples(tickers, st.sampled_from(["buy", "sell"]), sizes, st.none() | moves)
shares = st.sampled_from(["0", "0.5", "3", "10", "24", "60", "100", "100.1", "-1"])
targets = st.tuples(st.sampled_from(["rebalance", "rebalance", "buy", "sell"]), shares)
whole_portfolios = st.sampled_from([(100, 0, 0), (50, 50, 0), (5, 35, 60), (20, 10, 4), (2, 15, 1)]).flatmap(
    st.permutations
)


def action_of(ticker, word, size, move=None):
    terms = {"limit_price": move and near(ticker, move), "time_in_force": "gtc"}
    return {"ticker": ticker, "action": word, size[0]: size[1], **terms}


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
        self.resting, self.fills = {}, {}
        self.proceeds = 0
        """Of the batch's market sells, where they pay for its buys."""

    @rule(intents=st.lists(intents, min_size=1, max_size=3), atomic=st.sampled_from([False, False, False, True]))
    def submit(self, intents, atomic):
        self.send([action_of(*it) for it in intents], atomic)

    @rule(aims=st.dictionaries(tickers, targets, min_size=1))
    def aim(self, aims):
        self.send_twice([action_of(ticker, word, ("target_pct", share)) for ticker, (word, share) in aims.items()])

    @rule(ticker=tickers, share=shares, move=moves)
    def aim_at_a_price(self, ticker, share, move):
        self.send([action_of(ticker, "rebalance", ("target_pct", share), move)])

    @rule(weights=whole_portfolios)
    def rebalance(self, weights):
        is_free = not self.resting
        actions = [action_of(it, "rebalance", ("target_pct", share)) for it, share in zip("ABC", weights, strict=True)]
        codes = {it.get("code") for it in self.send_twice(actions)}
        assert not is_free or codes <= {None, "order_too_small"}, "targets that fit were lost"

    @rule(data=st.data(), intent=intents, by_id=st.booleans(), atomic=st.booleans())
    def cancel_and_replace(self, data, intent, by_id, atomic):
        ticker, side, size, move = intent
        if self.resting and data.draw(st.booleans()):
            ticker, side, *_ = data.draw(st.sampled_from(list(self.resting.values())))
        wanted = data.draw(st.sampled_from([*self.resting, "gone"])) if by_id else None
        olds = [id for id, order in self.resting.items() if order[0] == ticker and wanted in (None, id)]
        last = self.fills.get((ticker, side))
        may_have_filled = not olds and (by_id or (last and self.core.now - last < timedelta(days=1)))
        cancel = {"ticker": ticker, "action": "cancel"} | ({"order_id": wanted} if by_id else {})
        cancelled, new = self.send([cancel, action_of(ticker, side, size, move)], atomic)
        assert cancelled.get("cancels", []) == (olds if not atomic or "order" in new else [])
        assert "order" not in new if may_have_filled else new.get("code") != "not_replaced"

    def send_twice(self, actions):
        before, verdicts = self.equity(), self.send(actions)
        # The manual's promise ends where costs reach 2%, of which a buy may have paid its own 1%.
        is_cheap = before - self.equity() < before / 100 and self.cost_rate() < F(1, 100)
        if is_cheap and all(it["status"] == "admitted" for it in verdicts) and not self.resting:
            assert not any("order" in it for it in self.send(actions)), "the same targets traded twice"
        return verdicts

    def send(self, actions, atomic=False):
        verdicts = self.core.submit(*actions, atomic=atomic)["verdicts"]
        judged = [(action, it) for action, it in zip(actions, verdicts, strict=True) if it["status"] == "admitted"]
        assert not atomic or len(judged) in (0, len(actions))
        for id in (id for it in verdicts for id in it.get("cancels", ())):
            del self.resting[id]
        admitted = [(action, it["order"]) for action, it in judged if "order" in it]
        assert len(admitted) == sum("order" in it for it in verdicts)
        assert all("order" in it or "target_pct" in action or "cancels" in it for action, it in judged)
        if has_targets := any("target_pct" in it for it in actions):
            self.check_targets(actions, verdicts)
            admitted.sort(key=lambda it: it[1]["side"] == "buy")
        cash = self.cash - self.reserved_cash()
        free = {ticker: self.held[ticker] - self.on_order(ticker, "sell") for ticker in self.held}
        for action, placed in admitted:
            ticker, limit = action["ticker"], action["limit_price"] and F(action["limit_price"])
            assert action["action"] in ("rebalance", placed["side"])
            order = ticker, placed["side"], F(placed["quantity"]), limit
            if not has_targets:
                self.check_size(action, order, cash, free[ticker])
            elif order[1] == "sell" and not limit:
                self.proceeds += order[2] * self.quotes[ticker][0] * (1 - SLIPPAGE) * (1 - FEE_RATE) - FEE
            self.admitted(order)
            self.resting[placed["id"]] = order
        assert self.reserved_cash() <= self.cash + self.proceeds
        self.proceeds = 0
        self.match()
        return verdicts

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

    def check_targets(self, actions, verdicts):
        """Once its orders fill, a position is its share of the arrival equity, within a step and the costs."""
        equity, rate = self.equity(), self.cost_rate()
        steps = {ticker: STEPS[ticker] * self.mid(ticker) * (1 + rate) for ticker in STEPS}
        for action, verdict in zip(actions, verdicts, strict=True):
            ticker, share, order = action["ticker"], F(action["target_pct"]) / 100, verdict.get("order")
            buying = self.on_order(ticker, "buy")
            before = (self.held[ticker] + buying - self.on_order(ticker, "sell")) * self.mid(ticker)
            gap = share * equity - before
            if not 0 <= share <= 1:
                assert verdict["code"] == "target_out_of_range"
            elif verdict.get("code") == "target_conflict":
                assert gap <= 0 if action["action"] == "buy" else action["action"] == "sell" and gap > 0
            elif verdict["status"] == "admitted":
                traded = F(order["quantity"]) * self.mid(ticker) * (1 if order["side"] == "buy" else -1) if order else 0
                leeway = steps[ticker] + (abs(gap) * rate + FEE if order else share * equity / 50 + 4 * FEE)
                # Where cash runs out, buys bear what their siblings lose to costs and steps.
                if gap > 0 and len(actions) > 1 and (not order or "target_after_costs" in str(verdict["notes"])):
                    leeway += equity * (rate + F(1, 50)) + sum(steps.values())
                assert 0 <= traded / gap <= 1 if traded else not order, "it went past its target"
                # A full exit leaves working buys alone.
                assert abs(gap - traded) <= (leeway if share else buying * self.mid(ticker))

    def cost_rate(self):
        return max(ask * (1 + SLIPPAGE) * (1 + FEE_RATE) / self.mid(it) - 1 for it, (_, ask) in self.quotes.items())

    def mid(self, ticker):
        return sum(self.quotes[ticker]) / 2

    def equity(self):
        return self.cash + sum(held * self.mid(ticker) for ticker, held in self.held.items())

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
            self.fills[ticker, side] = self.core.now
            self.filled(ticker, side)
