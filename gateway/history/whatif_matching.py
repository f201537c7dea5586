"""Decides where a what-if's ledger matches the real one closely enough to copy a recorded outcome."""

from datetime import datetime
from decimal import Decimal

from contracts.controls import LOSS_LIMITS, Target
from gateway.config import Policy
from gateway.core.ledger import Ledger
from gateway.risk.limits.market import is_closed
from portfolio import Portfolio
from portfolio.orders import TrackedOrder


class LedgerMatcher:
    """Compares the two ledgers. Both change in place, so each answer holds for the current entry only."""

    def __init__(self, ours: Ledger, real: Ledger) -> None:
        self._ours, self._real = ours, real
        self.loss_rules = {name: rule for name in ours.policy.accounts if (rule := _loss_rule(ours.policy, name))}
        """The loss limits of each what-if account that has any."""

    def has_real_match(self, tracked: TrackedOrder, now: datetime) -> bool:
        """Whether a real paper order on the same terms sees the same quotes, or a broker was sent this same order."""
        name, order = tracked.account, tracked.order
        account = self._real.accounts[name]
        real = account.find(order.id)
        if real is None or not on_same_terms(tracked, real):
            return False
        if not account.is_paper:
            as_sent = (real.order.quantity, real.order.time_in_force) == (order.quantity, order.time_in_force)
            return as_sent and self._can_follow(tracked, real, now)
        if real.order.expires_at != order.expires_at:
            return False
        ignores_quotes = is_closed(self._real.policy, name, order.ticker, now)
        return not ignores_quotes or is_closed(self._ours.policy, name, order.ticker, now)

    def has_breaker(self, name: str) -> bool:
        """Whether the what-if's account can reach a loss limit or a margin call."""
        if name not in self._ours.accounts or name not in self._ours.policy.accounts:
            return False
        return name in self.loss_rules or self._ours.accounts[name].portfolio.accounting.lends

    def has_same_margin(self, name: str) -> bool:
        """Whether any quote would leave both accounts equally far above their maintenance margin."""
        ours, real = self._ours.accounts[name].portfolio, self._real.accounts[name].portfolio
        held = ours.positions if ours.accounting.carries_shorts else ()
        rates = ((_maintenance(self._ours.policy, it), _maintenance(self._real.policy, it)) for it in held)
        return same_books(ours, real) and all(one == other for one, other in rates)

    def is_in_sync(self, name: str) -> bool:
        """Whether the real account's breaker would do the same as the what-if's, at any quote."""
        ours, real, key = self._ours.accounts[name], self._real.accounts[name], Target("account", name).key
        return (
            self.has_same_margin(name)
            and ours.marks == real.marks
            and self.loss_rules.get(name, ()) == _loss_rule(self._real.policy, name)
            and (key in self._ours.controls or key not in self._real.controls)
        )

    def _can_follow(self, tracked: TrackedOrder, real: TrackedOrder, now: datetime) -> bool:
        if tracked.sent_at:
            return True
        awaited = map(self._ours.accounts[tracked.account].orders.get, tracked.order.funded_by + tracked.order.replaces)
        return tracked.status == real.status == "new" and all(self.has_real_match(it, now) for it in awaited if it)


def same_books(one: Portfolio, other: Portfolio) -> bool:
    return (one.cash, one.receivable, one.positions) == (other.cash, other.receivable, other.positions)


def on_same_terms(one: TrackedOrder, other: TrackedOrder) -> bool:
    ours, theirs = one.order, other.order
    return (ours.ticker, ours.side, ours.limit_price) == (theirs.ticker, theirs.side, theirs.limit_price)


def _maintenance(policy: Policy, ticker: str) -> Decimal | None:
    instrument = policy.instrument(ticker)
    return instrument.maintenance_margin_pct if instrument else None


def _loss_rule(policy: Policy, name: str) -> tuple[object, ...]:
    """The settings that an account's breaker depends on. Empty if it has no loss limit."""
    if name not in policy.accounts:
        return ()
    limits = policy.account_limits[name].general
    rules = [(key, limit, limits.is_shadow(key)) for key in LOSS_LIMITS if (limit := getattr(limits, key)) is not None]
    return (policy.accounts[name].timezone, *rules) if rules else ()
