"""One seeded history on a paper margin or perpetual account: what its bots, its operator and its market do."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction as F
from random import Random

import msgspec

from contracts.market import Quote
from contracts.problems import Problem
from gateway.core.decide import Submission, dry_run
from gateway.core.journal import follow
from gateway.core.ledger import Ledger
from gateway.core.orders import cancel
from gateway.core.quotes import take_quotes
from tests.harness import Core, batch
from tests.risk.limits.shorthand import deposit, put
from tests.risk.margin.auditor import BORROW_PCT, FUNDING_HOURS, FUNDING_PCT, LEVELS, Auditor, ticket_of
from tests.risk.margin.model import DUST, MAINTENANCE_PCT, PRICES, STEPS, Books, Costs, Ticket, breaches

KINDS = "margin", "perpetual"
LIMITS = {
    "require_stop": (0.12, [True]),
    "max_risk_per_trade_pct": (0.15, [1, 5]),
    "max_gross_exposure_pct": (0.4, [60, 150, 400]),
    "max_leverage": (0.85, [2, 5, 10, 100]),
    "min_liquidation_distance_pct": (0.4, [2, 8, 30]),
}
"""The chance that an account has each, and its values."""
WORDS = {"buy": (1, True), "short": (-1, True), "sell": (1, False), "cover": (-1, False)}
_MOVES = 50
_ENTRY_SIZES = {
    "pct": ["0.5", "10", "33.3", "50", "100", "100"],
    "notional": ["3", "999.99", "4000", "9000", "25000", "60000"],
    "quantity": ["0.02", "500", "3000", "12000", "40000"],
}
_TARGETS = ["0", "0", "3", "24", "60", "100"]


def written(amount):
    return f"{float(amount):.4f}"


def _config(kind, costs, limits, basis):
    instruments = "\n".join(
        f'{it} = {{ step = "{written(STEPS[it])}", price = "{written(PRICES[it])}", '
        f'maintenance_margin_pct = "{MAINTENANCE_PCT[kind][it]}", '
        f'borrow_rate_pct = "{BORROW_PCT[it]}", funding_rate_pct = "{FUNDING_PCT[it]}" }}'
        for it in PRICES
    )
    rows = "\n".join(f"{name} = {str(value).lower()}" for name, value in limits.items())
    return f"""
[instruments]
{instruments}
[accounts.paper]
kind = "{kind}"
cash = "10000"
cash_basis = "{basis}"
funding_interval = "{FUNDING_HOURS}h"
fee_bps = "{costs.fee_rate * 10000}"
fee_per_order = "{written(costs.fee_per_order)}"
slippage_bps = "{costs.slippage * 10000}"
[accounts.paper.limits]
{rows}
"""


def live(kind, seed):
    """Raises `AssertionError` at the first broken invariant. Returns a count of what happened."""
    history = History(kind, seed)
    try:
        history.live()
    except Exception as error:
        error.add_note("\n".join([f"live({kind!r}, {seed})", *map(str, history.log)]))
        raise
    return history.seen


class History:
    def __init__(self, kind, seed):
        self.random = random = Random(f"{kind} {seed}")
        self.pick, self.seen, self.asked = random.choice, Counter(), []
        self.limits = {name: self.pick(values) for name, (chance, values) in LIMITS.items() if self.chance(chance)}
        review = {"review_above_notional": 8000} if self.chance(0.2) else {}
        costs = Costs(F(self.pick([0, 5, 13]), 10000), F(self.pick([0, 1]), 2), F(self.pick([0, 25, 100]), 10000))
        config = _config(kind, costs, self.limits | review, self.pick(["arrival", "running"]))
        self.core, self.log = Core(config), [config]
        self.books = Books(kind, costs, F(10000), {ticker: (price, price) for ticker, price in PRICES.items()})
        self.auditor = Auditor(self.core, self.books, self.limits, self.seen)

    def chance(self, share):
        return self.random.random() < share

    def live(self):
        moves = {
            self.trade: 7, self.trade_several: 3, self.ladder: 1.5, self.aim: 2, self.reprice: 1.5, self.reverse: 0.7,
            self.set_exits: 1.5, self.answer: 2, self.cancel: 0.4, self.quote: 7, self.glitch: 0.4, self.wait: 1.5,
            self.transfer: 0.8, self.control: 1, self.rotate: 1.5,
        }  # fmt: skip
        for move in self.random.choices(list(moves), moves.values(), k=_MOVES):
            move()
            if self.auditor.state != "active" and self.chance(0.25):
                self.control()
        rebuilt = Ledger()
        follow(rebuilt, self.core.links)
        # Quotes are kept beside the journal, and `owned` belongs to one fork.
        ledger = msgspec.structs.replace(self.core.ledger, quotes={}, quotes_version=0, owned=rebuilt.owned)
        assert rebuilt == ledger, "the journal gives another ledger"

    def trade(self):
        action = self._order(self._ticker())
        before, state = self.books.copy(), self.auditor.state
        if action["action"] in ("buy", "short"):
            self._check_breach(action)
        (verdict,) = self._send(action)
        if "order" in verdict:
            self._check_size(before, action, ticket_of(verdict["order"]))
        elif action["action"] == "close" and action.get("pct") == "100" and state != "halted":
            ticker, held = action["ticker"], before.held.get(action["ticker"])
            if held and held.size > before.on_order(ticker, held.way, False):
                assert verdict["code"] in ("review_above_notional", "order_too_small"), "a position is trapped"

    def trade_several(self):
        tickers = self.random.sample(list(PRICES), self.pick([2, 3]))
        self._send(*map(self._order, tickers), atomic=self.chance(0.15))

    def ladder(self):
        order = self._order(ticker := self._ticker())
        self._send(*(order | self._limit(ticker, 1) for _ in range(self.pick([2, 3]))))

    def aim(self):
        actions = []
        for ticker in self.random.sample(list(PRICES), self.pick([1, 2, 3, 3])):
            word = self.pick(["rebalance", self._word(ticker), self._word(ticker)]).replace("close", "rebalance")
            terms = self._entry_terms(ticker, word) if word in ("buy", "short") else {}
            aim = {"ticker": ticker, "action": word, "target_pct": self.pick(_TARGETS)}
            actions.append(aim | terms | self._limit(ticker, 0.25))
        before = self.books.copy()
        for action, verdict in zip(actions, self._send(*actions), strict=True):
            if "order" in verdict:
                self._check_target(before, action, ticket_of(verdict["order"]), is_alone=len(actions) == 1)

    def rotate(self):
        """Out of a holding and into the others, which may have to wait for its closes."""
        if not (held := self.books.held.get(out := self._ticker())):
            return
        close = {"ticker": out, "action": "close"}
        actions = [close | {"pct": it} | self._limit(out, 0.7) for it in self.pick([["100"], ["30", "60"]])]
        for ticker in (it for it in PRICES if it != out):
            word = ("buy" if it.way > 0 else "short") if (it := self.books.held.get(ticker)) else self._word(ticker)
            terms = self._entry_terms(ticker, word) if word in ("buy", "short") else {}
            size = self.pick(
                [{"target_pct": "24"}, {"target_pct": "100"}, {"notional": written(held.size * held.entry)}]
            )
            actions.append({"ticker": ticker, "action": word} | size | terms)
        self._send(*actions)

    def reprice(self):
        if self.books.working:
            id, old = self.pick(list(self.books.working.items()))
            gone = {"ticker": old.ticker, "action": "cancel"} | ({"order_id": id} if self.chance(0.5) else {})
            cancelled, _ = self._send(gone, self._order(old.ticker))
            assert id in cancelled["cancels"] and id not in self.books.working
            self.seen["replacement"] += 1

    def reverse(self):
        if held := self.books.held.get(ticker := self._ticker()):
            entry = self._order(ticker, "short" if held.way > 0 else "buy")
            actions = self.random.sample([{"ticker": ticker, "action": "close", "pct": "100"}, entry], 2)
            assert "order" not in self._send(*actions)[actions.index(entry)], "an order could cross zero"

    def set_exits(self):
        if held := self.books.held.get(ticker := self._ticker()):
            self._send({"ticker": ticker, "action": "set_exits"} | self._levels(ticker, held.way, 0.5))

    def answer(self):
        """Often after the market has moved, or the position has changed sides."""
        questions = self.core.ledger.accounts["paper"].questions
        open_ones = [id for id, it in questions.items() if self.core.now < it.question.expires_at]
        if waiting := [it for it in self.asked if it[1]["question"]["id"] in open_ones]:
            action, verdict = self.pick(waiting)
            self.log.append(("approve", action))
            self._follow([action], self.core.answer(verdict, "approve")["verdicts"])
            self.seen["answer"] += 1

    def cancel(self):
        if self.books.working:
            self.log.append(("cancel", id := self.pick(list(self.books.working))))
            self.core.run(cancel, "paper", id, "test")
            self.auditor.follow()

    def quote(self):
        ticker = self._ticker()
        move = self.pick([self.random.uniform(-0.02, 0.02), self.random.uniform(-0.1, 0.1)] * 3 + [-0.4, 0.7])
        if (held := self.books.held.get(ticker)) and held.leverage and held.leverage > 2 and self.chance(0.2):
            # To about where its margin is gone.
            lost = held.margin / held.size * F(self.random.uniform(0.7, 1.05))
            move = (held.entry - held.way * lost) / self.books.mid(ticker) - 1
        bid = min(max(self.books.quotes[ticker][0] * (1 + F(move)), PRICES[ticker] / 5), PRICES[ticker] * 5)
        if self.chance(0.15):
            self._pass_time()
        self._quote(ticker, bid, bid * (1 + F(self.pick([0, 0, 1, 1, 30]), 1000)))

    def glitch(self):
        """The model never hears of it, so nothing may come of it."""
        self._quote(ticker := self._ticker(), *self.books.quotes[ticker])
        self.log.append(("glitch", ticker, wild := written(self.books.mid(ticker) * self.pick([F(1, 10), 10]))))
        self.core.tick(ticker, wild)
        self.auditor.follow()
        self._quote(ticker, *self.books.quotes[ticker])

    def wait(self):
        self._pass_time()
        self.core.wait()
        self.auditor.follow()
        self.auditor.check_exits_fired()

    def transfer(self):
        books = self.books
        amount = F(written(self.pick([F(2500), F(-1000), -books.available() * F("0.999"), -books.cash])))
        self.log.append(("transfer", written(amount)))
        try:
            deposit(self.core, written(amount))
        except Problem as problem:
            assert problem.code == "insufficient_cash" and amount < 0
        else:
            self.auditor.transfer(amount)
            assert amount >= 0 or books.available() > -DUST, "borrowed or reserved cash was withdrawn"
            self.seen["withdrawal"] += amount < 0
        self.auditor.follow()

    def control(self):
        state = self.pick(["reducing", "halted", None, None]) if self.auditor.state == "active" else "active"
        if state:
            self.log.append(state)
            put(self.core, state)
            self.auditor.follow()

    def _pass_time(self):
        self.log.append(duration := timedelta(minutes=self.pick([1, 1, 1, 200, 480, 1500, 14400])))
        self.auditor.pass_time(duration)
        self.core.now += duration

    def _quote(self, ticker, bid, ask):
        bid, ask = written(bid), written(ask)
        rate = self.pick(["0.02", "-0.1", "1.5"]) if self.chance(0.1) else None
        self.log.append(("quote", ticker, bid, ask, rate))
        quote = Quote(Decimal(bid), Decimal(ask), funding_rate_pct=rate and Decimal(rate))
        self.core.run(take_quotes, {ticker: quote}, confirm=True)
        self.auditor.quote(ticker, F(bid), F(ask))
        self.auditor.funding_pct |= {ticker: F(rate)} if rate else {}
        self.auditor.follow()
        self.auditor.check_exits_fired(ticker)

    def _send(self, *actions, atomic=False):
        self.log.append((*actions, atomic))
        return self._follow(actions, self.core.submit(*actions, atomic=atomic)["verdicts"])

    def _follow(self, actions, verdicts):
        self.log.append([it.get("reason") or it.get("order") for it in verdicts])
        for action, verdict in zip(actions, verdicts, strict=True):
            self.seen[verdict.get("code", "admitted")] += 1
            if "question" in verdict:
                self.asked.append((action, verdict))
            if "order" in verdict:
                order = ticket_of(verdict["order"])
                is_as_stated = WORDS.get(action["action"], (order.way, order.opens)) == (order.way, order.opens)
                assert is_as_stated and (action["action"] != "close" or not order.opens), "an order is not its word"
                assert not order.leverage or F(action.get("leverage", order.leverage)) == order.leverage
        self.auditor.follow(verdicts, actions)
        return verdicts

    def _ticker(self):
        return self.pick([*PRICES, *self.books.held, *(it.ticker for it in self.books.working.values())])

    def _word(self, ticker):
        """Mostly one that suits the position."""
        if self.chance(0.12):
            return self.pick([*WORDS, "close"])
        if held := self.books.held.get(ticker):
            return self.pick(["buy", "buy", "sell", "close"] if held.way > 0 else ["short", "short", "cover", "close"])
        return self.pick(["buy", "short"])

    def _order(self, ticker, word=None):
        word, key = word or self._word(ticker), self.pick(list(_ENTRY_SIZES))
        size, held = F(self.pick(_ENTRY_SIZES[key])), self.books.held.get(ticker)
        is_entry = word in ("buy", "short")
        if key != "pct" and held and not is_entry:
            size = max(STEPS[ticker], held.size * self.pick([0, F(1, 3), 1, F(11, 10)]))
            size *= self.books.mid(ticker) if key == "notional" else 1
        elif key == "quantity":
            size /= self.books.mid(ticker)
        terms = (self._entry_terms(ticker, word) if is_entry else {}) | self._limit(ticker, 0.3)
        return {"ticker": ticker, "action": word, key: "100" if size == 100 else written(size)} | terms

    def _entry_terms(self, ticker, word):
        needs_stop = self.limits.keys() & {"require_stop", "max_risk_per_trade_pct"}
        terms = self._levels(ticker, WORDS[word][0], 0.7 if needs_stop else 0.2)
        if self.books.is_isolated and self.chance(0.9):
            most, held = self.limits.get("max_leverage", 1), self.books.held.get(ticker)
            usual = held.leverage if held else min(most, self.pick([1, 2.5, 3, 7, 10, 20, 60]))
            terms["leverage"] = written(usual if self.chance(0.9) else most + 1)
        return terms

    def _levels(self, ticker, way, chance):
        levels = {}
        for key, side in zip(LEVELS, (-way, way, None), strict=True):
            if self.chance(chance):
                away = self.pick([1, 4, 9, 25])
                price = side and written(self.books.mid(ticker) * (100 + side * away) / 100)
                levels[key] = price if price and self.chance(0.5) else f"{away}%"
        return levels

    def _limit(self, ticker, chance):
        price = self.books.mid(ticker) * self.pick([75, 92, 97, 99, 100, 101, 103, 108, 130]) / 100
        terms = {"limit_price": written(price), "time_in_force": self.pick(["gtc", "gtc", "day"])}
        return terms if self.chance(chance) else {}

    def _rehearse(self, action):
        (verdict,) = dry_run(self.core.ledger, self.core.now, Submission("paper", batch(action))).verdicts
        return verdict

    def _check_breach(self, action):
        """`max_quantity` passes, one step more does not, and the model agrees that it should not."""
        self.log.append(("rehearse", action))
        breach, ticker = self._rehearse(action).breach, action["ticker"]
        if not (breach and breach.max_quantity):
            return
        largest, unsized = F(breach.max_quantity), {key: it for key, it in action.items() if key not in _ENTRY_SIZES}
        fits, over = (self._rehearse(unsized | {"quantity": written(it)}) for it in (largest, largest + STEPS[ticker]))
        assert fits.status != "rejected", f"max_quantity does not pass: {fits.reason}"
        assert over.status == "rejected", "more than max_quantity passes"
        self.seen[f"max_quantity under {over.code}"] += 1
        if not self.books.on_order(ticker, way := WORDS[action["action"]][0], True):
            leverage = F(over.leverage or 1) if self.books.is_isolated else None
            levels = {key: level for key in LEVELS if (level := action.get(key))}
            limit = F(action["limit_price"]) if "limit_price" in action else None
            order = Ticket(ticker, way, True, largest + STEPS[ticker], limit, leverage, levels)
            order = replace(order, price=self.books.sized_at(order))
            assert over.code in breaches(self.books, order, self.limits, leeway=-DUST), "a limit blocks what fits"

    def _check_size(self, books, action, order):
        """It is the most steps that the stated size covers."""
        ticker, step = order.ticker, STEPS[order.ticker]
        order = replace(order, price=books.sized_at(order))
        touch = books.touch(ticker, order.buys)
        price = order.price if order.opens else (min if order.buys else max)(touch, order.price)
        if "quantity" in action:
            stated, amount = F(action["quantity"]), lambda size: size
        elif "pct" in action and not order.opens:
            free = books.size(ticker, order.way) - books.on_order(ticker, order.way, False)
            stated, amount = free * F(action["pct"]) / 100, lambda size: size
        elif "pct" in action or (order.opens and order.buys and not books.is_isolated):
            stated = books.available() * F(action["pct"]) / 100 if "pct" in action else F(action["notional"])
            amount = lambda size: books.takes(replace(order, size=size))  # noqa: E731
        else:
            price *= 1 + books.costs.slippage if order.opens and order.buys and not order.limit else 1
            stated, amount = F(action["notional"]), lambda size: size * price
        assert amount(order.size) - DUST <= stated < amount(order.size + step) + DUST, "an order has the wrong size"

    def _check_target(self, books, action, order, is_alone):
        ticker, way, mid = order.ticker, order.way, books.mid(order.ticker)
        size = books.size(ticker, way) + books.on_order(ticker, way, True) - books.on_order(ticker, way, False)
        if not (share := F(action["target_pct"]) / 100):
            assert not order.opens and order.size == books.size(ticker, way) - books.on_order(ticker, way, False)
            return
        gap = (share * books.equity() - size * mid) * (1 if order.opens else -1)
        assert order.size * mid <= gap + DUST, "it went past its target"
        # The widest spread, slippage and fee come to under 3%.
        least = gap * F("0.97") - STEPS[ticker] * mid - books.costs.fee_per_order
        assert not is_alone or order.size * mid >= least, "it fell short of its target"
        self.seen["target"] += 1
