"""Shorthand for corporate actions, and a broker that the test plays."""

from datetime import timedelta
from decimal import Decimal

import pytest

from contracts.brokers import AssetRules, Holding, Holdings
from contracts.orders import Report
from contracts.problems import Problem
from gateway.config.convert import convert
from gateway.config.corporate_actions import Announcement
from gateway.core.corporate_actions import announce
from gateway.core.decide import Submission, decide
from gateway.core.dispatch import claim, take_report
from gateway.core.reconcile import differences, learn_rules, reconcile
from gateway.core.records import Labels
from gateway.core.views.portfolio import portfolio_view
from tests.harness import Core, batch

LIMITS = "limits = { max_daily_loss_pct = 1, max_drawdown_pct = 1 }"
CONFIG = f"""
[instruments]
GLD = {{ step = "1", aliases = ["GOLD"] }}
SPY = {{ step = "1", price = "500" }}
[accounts.paper]
cash = "100000"
{LIMITS}
[accounts.shares]
kind = "margin"
cash = "100000"
{LIMITS}
[accounts.perps]
kind = "perpetual"
cash = "100000"
"""
BROKER = CONFIG + f'[accounts.live]\nexecutor = "alpaca"\n{LIMITS}\n'


def action(id="one", **fields):
    if effective := fields.get("effective"):
        fields["effective"] = effective.isoformat()
    return convert({"id": id, **fields}, Announcement).action()


class Books(Core):
    """GLD is at 200. A second passes before each command, as on a real clock."""

    def __init__(self, config=CONFIG):
        super().__init__(config)
        self.quote("GLD", 200)

    def run(self, command, *args, **kwargs):
        self.now += timedelta(seconds=1)
        return super().run(command, *args, **kwargs)

    def post(self, id="one", **fields):
        return self.run(announce, action(id, **fields), "ada")

    def split(self, ratio, id="one", **fields):
        return self.post(id, **{"type": "split", "ticker": "GLD", "ratio": ratio} | fields)

    def dividend(self, per_share, id="one", **fields):
        return self.post(id, **{"type": "dividend", "ticker": "GLD", "per_share": per_share} | fields)

    def view(self, account="paper"):
        return portfolio_view(self.ledger, account)

    def held(self, account="paper"):
        it = self.view(account).positions["GLD"]
        return it.quantity, it.avg_price, it.price

    def levels(self, account="paper"):
        return [(it.quantity, it.stop_loss, it.take_profit, it.peak) for it in self.view(account).exits]

    def compare(self, cash, quantity=0, avg_price=None):
        positions = {"GLD": Holding(Decimal(quantity), avg_price and Decimal(avg_price))} if quantity else {}
        holdings = Holdings(Decimal(cash), positions, frozenset())
        found = differences(self.ledger, "live", holdings)
        self.run(reconcile, "live", holdings, found)
        return found

    def open_broker(self, cash=100_000, quantity=0, avg_price=None):
        self.run(learn_rules, "live", {"GLD": AssetRules({"day": Decimal(1), "gtc": Decimal(1)}, stop_orders="stop")})
        self.compare(cash, quantity, avg_price)

    def send(self, action):
        reply = self.run(decide, Submission("live", batch(action), Labels(), key=str(self.now)))
        id = f"{reply.id}-0"
        assert self.run(claim, "live", id)
        self.report(id, "open")
        return id

    def report(self, id, status, quantity=0, value=0):
        self.run(take_report, "live", id, Report(status, Decimal(quantity), Decimal(value)))


def refusal(call, *args, **fields):
    with pytest.raises(Problem) as raised:
        call(*args, **fields)
    return raised.value.code
