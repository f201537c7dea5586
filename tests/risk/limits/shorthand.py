"""Shorthand for the tests of limits. Account `paper` opens with 150,000 in equity, 100,000 of it in cash."""

from decimal import Decimal

from contracts.controls import Target
from gateway.core.breakers import set_state
from gateway.core.transfers import move_cash
from tests.harness import CONFIG, MONDAY, Core, outcomes

GROUPS = '[groups]\nindex = ["SPY", "QQQ"]\nsafe = ["GLD", "TLT"]\n'


def policy(limits="", account="", more=""):
    text = CONFIG.replace("[accounts.paper]\n", f"[accounts.paper]\n{account}\n")
    return f"{text}\n{GROUPS}\n[accounts.paper.limits]\n{limits}\n{more}"


def limited(limits="", account="", more="", now=MONDAY):
    return Core(policy(limits, account, more), now)


def verdict(core, action, **options):
    (only,) = core.submit(action, **options)["verdicts"]
    return only


def outcome(core, action, **options):
    (only,) = outcomes(core.submit(action, **options))
    return only


def put(core, state, scope="account", name="paper", **options):
    return core.run(set_state, Target(scope, name), state, "ada", "a drill", **options)


def state(core, key="account paper"):
    return control.state if (control := core.ledger.controls.get(key)) else "active"


def deposit(core, amount):
    core.run(move_cash, "paper", Decimal(amount), "ada", "funding")


def working(core, account="paper"):
    return [f"{it.order.side} {it.order.ticker}" for it in core.ledger.accounts[account].orders.values()]
