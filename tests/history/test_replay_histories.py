"""Random histories replay unchanged: under their own policy, and as a what-if under that same policy."""

import random
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from itertools import product

import pytest

from contracts.controls import Target
from contracts.market import Quote
from contracts.problems import Problem
from gateway.core.breakers import set_state
from gateway.core.decide import Submission, decide
from gateway.core.journal import follow
from gateway.core.ledger import Ledger
from gateway.core.orders import cancel
from gateway.core.quotes import take_quotes
from gateway.core.records import Labels
from gateway.core.transfers import move_cash
from gateway.core.views.portfolio import portfolio_view
from tests.harness import CONFIG, Core
from tests.history.cores import replayed

OTHER = '[accounts.other]\ncash = 60000\nfee_bps = 3\nfee_per_order = 1\nslippage_bps = 7\ntimezone = "Asia/Tokyo"\n'
LIMITS = [
    *("max_order_notional = 20000", "max_position_pct = 30", "min_cash_pct = 20", 'max_total_exposure."*" = 130000'),
    *("max_orders_per_minute = 4", "max_orders_per_day = 12", 'min_hold = "1m"', 'reentry_cooldown = "2h"'),
    *('duplicate_window = "1h"', "max_daily_loss_pct = 2", "max_drawdown_pct = 4", "price_collar_pct = 6"),
    *('max_quote_age = "1d"', "review_above_notional = 9000", 'quarantine = { rejections = 5, window = "1h" }'),
    *("tighten_only = true", 'restricted = ["TLT"]', 'shadow = ["max_drawdown_pct", "min_cash_pct"]'),
]
MARGIN_LIMITS = [
    *("max_gross_exposure_pct = 400", "max_risk_per_trade_pct = 5", "require_stop = true"),
    "min_liquidation_distance_pct = 7",
]
PRICES = {"SPY": 500, "GLD": 200, "TLT": 100, "AAPL": 250, "IWM": 150, "SAN": 80}
TARGETS = [("all", ""), ("account", "paper"), ("account", "other"), ("bot", "a"), ("ticker", "SPY")]


class Day:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.core, self.prices = Core(self.config()), dict(PRICES)

    def config(self):
        return "\n".join([CONFIG, OTHER, "[limits]", *(it for it in LIMITS if self.random.random() < 0.45)])

    def live(self, steps):
        moves = {self.submit: 8, self.quote: 8, self.wait: 4, self.answer: 3, self.resume: 2}
        moves |= {self.cancel: 1, self.move_cash: 1, self.halt: 0.4, self.babble: 0.4}
        moves |= {self.rebalance: 1.5, self.reprice: 1.5, self.set_exits: 1.5}
        for move in self.random.choices(list(moves), moves.values(), k=steps):
            with suppress(Problem):
                move(self.random.choice(["paper", "other"]))
        return self

    def submit(self, account):
        pick, actions = self.random.choice, []
        for ticker in self.random.sample(list(PRICES), pick([1, 1, 2, 3])):
            action = {"ticker": ticker, "action": pick(["buy", "buy", "sell"]), "pct": pick([0, 5, 5, 12, 30, 100])}
            if self.random.random() < 0.5:
                price = round(self.prices[ticker] * self.random.uniform(0.95, 1.05), 2)
                action |= {"limit_price": str(price), "time_in_force": pick(["day", "gtc"])}
            actions.append(action)
        self.core.submit(*actions, account=account, bot=pick(["a", "b", None]), atomic=self.random.random() < 0.1)

    def rebalance(self, account):
        pick, actions = self.random.choice, []
        for ticker in self.random.sample(list(PRICES), pick([1, 2, 4])):
            aim = {"action": pick(["rebalance"] * 3 + ["buy", "sell"]), "target_pct": pick([0, 0, 5, 20, 60, 101])}
            actions.append({"ticker": ticker, **aim, "limit_price": pick([None, None, self.near(ticker)])})
        self.core.submit(*actions, account=account, bot=pick(["a", "b", None]), atomic=self.random.random() < 0.1)

    def reprice(self, account):
        pick = self.random.choice
        for old in list(self.core.ledger.accounts[account].orders.values())[-1:]:
            ticker, named = old.order.ticker, pick([{}, {}, {"order_id": old.order.id}, {"order_id": "gone"}])
            size = pick([{"quantity": str(old.order.quantity)}, {"pct": 100}, {"target_pct": 10}])
            new = {"ticker": ticker, "action": old.order.side, **size, "limit_price": self.near(ticker)}
            self.core.submit({"ticker": ticker, "action": "cancel", **named}, new, account=account, bot=old.bot)

    def set_exits(self, account):
        pick = self.random.choice
        ticker = pick([*self.core.portfolio(account).positions, "SAN"])
        levels = {key: pick([None, self.near(ticker), "4%"]) for key in ("stop_loss", "take_profit", "trailing_stop")}
        self.core.submit({"ticker": ticker, "action": "set_exits", **levels}, account=account, bot=pick(["a", None]))

    def near(self, ticker):
        return f"{self.prices.get(ticker, 80) * self.random.uniform(0.95, 1.05):.2f}"

    def babble(self, account):
        self.core.run(decide, Submission(account, b"no idea", Labels("a")))

    def quote(self, _):
        quotes = {}
        for ticker in self.random.sample(list(PRICES)[:-1], self.random.randint(1, 3)):
            self.prices[ticker] *= self.random.uniform(0.92, 1.08)
            bid = Decimal(f"{self.prices[ticker]:.2f}")
            quotes[ticker] = Quote(bid, bid + Decimal(self.random.choice(["0", "0.3"])))
        self.core.run(take_quotes, quotes)

    def wait(self, _):
        self.core.now += timedelta(seconds=self.random.choice([0.3, 5, 70, 1000, 30_000, 90_000]))
        # Requests can arrive before upkeep does.
        if self.random.random() < 0.7:
            self.core.wait()

    def answer(self, account):
        for id, asked in list(self.core.ledger.accounts[account].questions.items())[-2:]:
            self.core.answer({"question": {"id": id}}, self.random.choice(asked.question.options), account)

    def cancel(self, account):
        for id in list(self.core.ledger.accounts[account].orders)[:1]:
            self.core.run(cancel, account, id, "cancelled on request")

    def move_cash(self, account):
        self.core.run(move_cash, account, Decimal(self.random.choice([-20000, -500, 7000])), "ada", "funding")

    def halt(self, _):
        self.core.run(
            set_state, Target(*self.random.choice(TARGETS)), self.random.choice(["reducing", "halted"]), "ada", "drill"
        )

    def resume(self, _):
        for control in list(self.core.ledger.controls.values())[:2]:
            self.core.run(set_state, control.target, "active", "ada", "all clear")


class LeveragedDay(Day):
    """`paper` is a margin account and `other` a perpetual one, with rates and moves that reach their margins."""

    def config(self):
        pick = self.random.choice
        instruments = [
            f"{ticker} = {{ step = 0.1, price = {price}, maintenance_margin_pct = {pick([2, 4, 9])},"
            f" borrow_rate_pct = {pick([0, 7])}, funding_rate_pct = {pick([0, 0.01, -0.3])} }}"
            for ticker, price in PRICES.items()
        ]
        limits = [it for it in LIMITS if self.random.random() < 0.12]
        limits += [it for it in MARGIN_LIMITS if self.random.random() < 0.15]
        accounts = '[accounts.paper]\nkind = "margin"\ncash = 30000\nfee_bps = 2', f'{OTHER}kind = "perpetual"'
        interval, most = f'funding_interval = "{pick(["1h", "8h"])}"', f"max_leverage = {pick([3, 10, 25, 25])}"
        return "\n".join(["[instruments]", *instruments, *accounts, interval, "[limits]", most, *limits])

    def submit(self, account):
        pick, actions = self.random.choice, []
        for ticker in self.random.sample(list(PRICES), pick([1, 1, 2, 3])):
            action = {"ticker": ticker, "action": pick(["buy", "buy", "short", "short", "sell", "cover", "close"])}
            if action["action"] in ("buy", "short"):
                action |= pick([{"pct": 10}, {"notional": 8000}, {"notional": 30000}, {"notional": 120000}])
                action |= {"leverage": pick([None, 3, 10, 10])} if account == "other" else {}
                action |= pick([{}, {}, {"stop_loss": "5%"}, {"trailing_stop": "4%"}, {"take_profit": "6%"}])
            else:
                action["pct"] = pick([30, 100])
            if self.random.random() < 0.3:
                action |= {"limit_price": self.near(ticker), "time_in_force": pick(["day", "gtc"])}
            actions.append(action)
        self.core.submit(*actions, account=account, bot=pick(["a", "b", None]), atomic=self.random.random() < 0.1)

    def quote(self, account):
        super().quote(account)
        if self.random.random() < 0.1:
            ticker, held = self.random.choice(list(self.core.ledger.quotes.items()))
            self.core.run(take_quotes, {ticker: Quote(held.bid, held.ask, funding_rate_pct=Decimal("0.2"))})


def assert_unchanged(core, policy, **options):
    changes, summary = replayed(core, policy, **options)
    assert (changes, summary.notes) == ([], [])
    for it in summary.accounts:
        assert it.equity_before == it.equity_after == portfolio_view(core.ledger, it.account).equity
    return summary


SEEDS = range(60)
IN_JOURNALS = b"LevelsSet", b"PeaksRaised", b'"replaces"', b'"trigger":"trailing_stop'


def test_the_same_policy_changes_no_verdict_and_no_equity():
    seen = Counter()
    for seed in SEEDS:
        core = Day(seed).live(150).core
        assert assert_unchanged(core, core.ledger.policy).decisions == len(core.records), seed
        seen.update(it.code or it.status for record in core.records for it in record.decision.verdicts)
        seen["answer"] += sum(record.context.answer is not None for record in core.records)
        for word in (b"max_drawdown_pct", b"max_daily_loss_pct", b"quarantine"):
            seen[word] += any(b'"tripped":"' + word in link.body for link in core.links)
        seen["late fill"] += any(b'"filled"' in it.body and b'"Decided"' not in it.body for it in core.links)
        seen.update(word for word in IN_JOURNALS for link in core.links if word in link.body)
    assert all(seen[it] > 3 for it in (*IN_JOURNALS, "not_replaced", "target_conflict")), seen
    wanted = {"admitted", "answer", "late fill", "reduce_only", "halted", "stale_quote", "max_total_exposure"}
    assert all(seen[it] > 3 for it in wanted | {b"max_drawdown_pct", b"max_daily_loss_pct", b"quarantine"}), seen


@pytest.mark.parametrize("kind", [Day, LeveragedDay])
def test_the_journal_gives_the_live_accounts_after_every_step(kind):
    """An order that fills at once is applied in one step live, and in two from the journal."""
    for seed in SEEDS[:6]:
        day, followed = kind(seed), Ledger()
        for _ in range(100):
            core = day.live(1).core
            follow(followed, core.links[followed.seq :])
            assert followed.accounts == core.ledger.accounts, seed


def test_the_same_policy_changes_nothing_with_shorts_and_margin():
    seen = Counter()
    for seed in SEEDS[:25]:
        core = LeveragedDay(seed).live(150).core
        for policy in (None, core.ledger.policy):
            assert assert_unchanged(core, policy).decisions == len(core.records), seed
        seen.update(it.code or it.action for record in core.records for it in record.decision.verdicts)
        seen.update(it.type for account in core.ledger.accounts.values() for it in account.adjustments)
        seen.update(f"exit {it.decision.verdicts[0].action}" for it in core.records if it.context.exit_id)
        seen["call"] += sum(b'"tripped":"maintenance_margin' in link.body for link in core.links)
    wanted = "short", "cover", "exit cover", "exit sell", "liquidation", "funding", "borrow_fee", "call"
    assert all(seen[it] > 3 for it in (*wanted, "max_leverage", "min_liquidation_distance_pct")), seen


@pytest.mark.parametrize(("kind", "seed"), [*product([Day], SEEDS[:15]), *product([LeveragedDay], SEEDS[:8])])
def test_a_history_with_reloads(kind, seed):
    day = kind(seed)
    for _ in range(3):
        day.live(50).core.configure(day.config())
    day.core.wait(seconds=1)
    since, core = day.core.now, day.live(60).core
    assert assert_unchanged(core, None).decisions == len(core.records)
    assert_unchanged(core, core.ledger.policy, since=since)

    # Any other policy must get through it too, and leave the real books as they are.
    _, summary = replayed(core, kind(seed + 1000).core.ledger.policy)
    assert summary.decisions == len(core.records)
    assert [it.equity_before for it in summary.accounts] == [
        portfolio_view(core.ledger, it).equity for it in ("paper", "other")
    ]
