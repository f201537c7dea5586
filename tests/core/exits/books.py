"""Shorthand for the tests of exits. SPY is at 500, and the account holds none."""

from decimal import Decimal

from tests.harness import buy
from tests.risk.limits.shorthand import verdict


def protect(core, ticker="SPY", quantity=10, bot=None, **fields):
    """The id of the buy."""
    return verdict(core, buy(ticker, quantity=quantity, **fields), bot=bot)["order"]["id"]


def exits(core):
    return list(core.ledger.accounts["paper"].exits.values())


def levels(core):
    return [(it.quantity, it.stop_loss, it.take_profit) for it in exits(core)]


def held_by(core):
    return [it.held_by for it in exits(core)]


def sales(core):
    """The quantity and the fill price of each sell that an exit asked for."""
    orders = (it.decision.verdicts[0].order for it in core.records if it.context.exit_id)
    return [(it.quantity, it.fill_price) for it in orders]


def position(core, ticker="SPY") -> Decimal:
    return core.portfolio().quantity(ticker)
