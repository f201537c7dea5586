"""Seeded histories, beside a model that counts everything in the shares of the first day."""

from datetime import timedelta
from decimal import Decimal
from fractions import Fraction as F
from random import Random

import msgspec
import pytest

from gateway.core.journal import decode_entry, follow
from gateway.core.ledger import Ledger
from gateway.history.books import Books as BookRows
from tests.corporate.actions import CONFIG, Books
from tests.harness import buy, cover, sell, short
from tests.history.cores import replayed

ROOMY = CONFIG.replace("_pct = 1", "_pct = 90")
SIGNS = {"paper": 1, "shares": -1}
RATIOS = [F(2), F(4), F(3), F(3, 2), F(21, 20), F(1, 2), F(1, 3), F(1, 5)]


def close(one, other):
    return abs(F(one) - other) < F(1, 10**6)


def written(amount):
    return f"{Decimal(amount.numerator) / amount.denominator:.14f}"


class History:
    """A split changes only `units`, the shares that one of the first day has become. So it cannot move a value."""

    def __init__(self, seed):
        self.random, self.core = Random(seed), Books(ROOMY)
        self.units, self.price, self.ids = F(1), F(200), iter(range(1000))
        self.cash, self.owned = dict.fromkeys(SIGNS, F(100_000)), dict.fromkeys(SIGNS, F(0))

    def trade(self):
        name, quantity = self.random.choice(list(SIGNS)), self.random.randint(1, 12)
        opens = self.random.random() < 0.7
        order = {(1, True): buy, (1, False): sell, (-1, True): short, (-1, False): cover}[SIGNS[name], opens]
        levels = {"stop_loss": "60%", "take_profit": "70%", "trailing_stop": "60%"} if opens else {}
        if self.core.submit(order("GLD", quantity=quantity, **levels), account=name)["status"] == "admitted":
            change = SIGNS[name] * (1 if opens else -1) * quantity / self.units
            self.owned[name] += change
            self.cash[name] -= change * self.price

    def quote(self):
        self.price = F(self.random.randint(190, 210))
        assert self.core.tick("GLD", written(self.price / self.units)).accepted

    def split(self):
        ratio = self.random.choice([it for it in RATIOS if F(1, 6) <= self.units * it <= 12])
        self.core.wait(days=8)
        self.units *= ratio
        match self.random.choice(
            ["at once", "pending", "suspect first"] if max(ratio, 1 / ratio) >= 2 else ["at once"]
        ):
            case "pending":
                self.core.split(str(ratio), f"s{next(self.ids)}", effective=self.core.now + timedelta(hours=1))
                self.core.wait(hours=2)
            case way:
                if way == "suspect first":
                    self.core.tick("GLD", written(self.price / self.units))
                self.core.split(str(ratio), f"s{next(self.ids)}")
        for name, owned in self.owned.items():
            whole = int(owned * self.units) / self.units
            self.owned[name], self.cash[name] = whole, self.cash[name] + (owned - whole) * self.price

    def dividend(self):
        per_share = F(self.random.randint(1, 99), 100)
        self.core.dividend(written(per_share), f"d{next(self.ids)}")
        for name, owned in self.owned.items():
            self.cash[name] += owned * self.units * per_share

    def fee(self):
        self.core.post(f"f{next(self.ids)}", type="fee", account="paper", amount="3")
        self.cash["paper"] -= 3

    def check(self):
        assert self.core.ledger.controls == {}
        for name, owned in self.owned.items():
            view = self.core.view(name)
            assert self.core.portfolio(name).quantity("GLD") == owned * self.units
            assert sum(it.quantity for it in view.exits) == abs(owned * self.units)
            assert close(view.cash, self.cash[name])
            assert close(view.equity, self.cash[name] + owned * self.price)
            assert view.equity == 100_000 + view.realised_pnl + view.unrealised_pnl + view.income - view.fees


@pytest.mark.parametrize("seed", range(12))
def test_equity_and_cash_follow_the_model_and_the_journal_replays(seed):
    it = History(seed)
    for step in it.random.choices([it.trade, it.quote, it.split, it.dividend, it.fee], [8, 3, 3, 2, 1], k=50):
        step()
        it.check()
    core = it.core
    follow(rebuilt := Ledger(), core.links)
    stored = msgspec.json.decode(msgspec.json.encode(core.ledger), type=Ledger)
    for other in (rebuilt, stored):
        assert (other.accounts, other.corporate_actions) == (core.ledger.accounts, core.ledger.corporate_actions)
    for policy in (None, ROOMY):
        changes, summary = replayed(core, policy)
        assert changes == []
        assert all(
            each.equity_before == each.equity_after == core.view(each.account).equity for each in summary.accounts
        )
    books = BookRows()
    rows = [
        row for link in core.links for row in books.rows(link.seq, decode_entry(link.body)) if row.account == "paper"
    ]
    totals = [sum(getattr(row, column) for row in rows) for column in ("cash", "quantity", "income")]
    assert totals == [core.view().cash, core.portfolio().quantity("GLD"), core.view().income]


def test_a_what_if_splits_and_is_paid_on_its_own_shares():
    core = Books(CONFIG.replace("max_drawdown_pct = 1", "max_order_notional = 3000", 1))
    core.submit(buy("GLD", quantity=100, stop_loss=180))
    core.split("4")
    core.dividend("1", "two")
    core.quote("GLD", 51)
    _, summary = replayed(core, CONFIG)
    assert (summary.accounts[0].equity_before, summary.accounts[0].equity_after) == (100_000, 100_000 + 400 + 400)
