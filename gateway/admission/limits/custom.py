"""Runs a rule of the user's own: a function that returns None to pass an order, or a reason to block it."""

import decimal

from contracts.findings import finding
from contracts.limits import ProposedOrder
from gateway.admission.limits.proposal import Objection, Proposal
from gateway.config.functions import load_function


def rule(it: Proposal, name: str) -> Objection | None:
    function, proposed = load_function(it.limits.rules[name]), _proposed(it)
    # A context of its own, so that a rule cannot change how the books are computed.
    with decimal.localcontext(decimal.DefaultContext):
        answer = function(proposed)
    if answer is None:
        return None
    if isinstance(answer, str):
        return Objection(finding("custom_rule", name=name, why=answer))
    return Objection(
        finding("rule_failed", name=name, why=f"it returned {type(answer).__name__}, not None or a reason")
    )


def _proposed(it: Proposal) -> ProposedOrder:
    desk, order = it.desk, it.order
    return ProposedOrder(
        account=desk.name,
        bot=desk.bot,
        time=desk.now,
        ticker=order.ticker,
        side=order.side,
        quantity=order.quantity,
        price=order.price,
        notional=it.notional,
        limit_price=order.limit_price,
        available_cash=desk.cash_left,
        equity=desk.market.equity(desk.portfolio),
        positions={ticker: position.quantity for ticker, position in desk.portfolio.positions.items()},
    )
