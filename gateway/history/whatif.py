"""Simulates the recorded history under another policy, on a second ledger.

The journal records what quotes caused, but few of the quotes. So where this ledger is in the same state as the real
one, it copies the recorded outcome: an unrecorded quote would have done the same to both. Everywhere else, the
production commands run on the last known prices.
"""

from collections import Counter
from datetime import datetime, timedelta

from msgspec.structs import replace

from contracts.controls import LOSS_LIMITS, MAINTENANCE, QUARANTINE, RESTORED, Control
from contracts.decisions import Decision
from contracts.market import Quote
from contracts.problems import Problem
from gateway.config import Policy
from gateway.core.breakers import check_breakers, check_losses, set_state
from gateway.core.broker_events import Adopted, CancelRequested, Reconciled, RulesLearned
from gateway.core.controls import GATEWAY, count_strikes, set_control, tighten
from gateway.core.corporate_events import ActionRecorded, DividendsLapsed, IncomeBooked
from gateway.core.events import AccountOpened, OrderReported, PolicyChanged, QuestionClosed
from gateway.core.exit_events import ExitAdded, ExitMoved, ExitReached, ExitRemoved, PeaksRaised
from gateway.core.journal import AnyEvent, Entry
from gateway.core.ledger import Ledger
from gateway.core.margin_events import Charged, Liquidated
from gateway.core.orders import EXPIRED, STALE, book, cancel, match
from gateway.core.policy import cancel_restricted
from gateway.core.records import Context, Record
from gateway.core.restore_events import RecoveryStep
from gateway.core.risk_events import CashMoved, Marked, StateSet
from gateway.core.strategy_events import StrategySet
from gateway.core.transaction import Transaction
from gateway.core.transfers import apart_from_pnl, move_cash
from gateway.history.replay_decision import decide_again
from gateway.history.replay_prices import Prices
from gateway.history.replay_report import CannotReplay
from gateway.history.whatif_adoption import adoption_for, cuts_a_position
from gateway.history.whatif_corporate import follow_action, follow_income
from gateway.history.whatif_exits import (
    drop_unmatched_stop_orders,
    fire_unmatched_exits,
    follow_levels,
    follow_strategy,
    has_same_exit,
    prepare_exit,
    raise_unmatched_peaks,
)
from gateway.history.whatif_margin import MarginFollower
from gateway.history.whatif_matching import LedgerMatcher, on_same_terms
from gateway.risk.market import Market
from portfolio.orders import TrackedOrder

_EXPIRY_INTERVAL = timedelta(seconds=1)


class WhatIf:
    """The simulated ledger. The caller updates `real` in place; each method says whether to call it before or after."""

    def __init__(self, real: Ledger, policy: Policy, prices: Prices, now: datetime) -> None:
        self.ledger = replace(real.fork(), policy=policy, quotes=prices.known, recorded=prices.totals)
        self._keep_executors()
        real.owned.clear()
        self._unseen_trips: Counter[str] = Counter()
        """By account: real breaker trips, at quotes that this ledger could not be valued at."""
        self._refused_withdrawals: Counter[str] = Counter()
        self._own_exits: Counter[str] = Counter()
        self._by_totals: Counter[str] = Counter()
        self._margin = MarginFollower(self.ledger, real)
        self._real, self._prices, self._expired_at = real, prices, now
        self._matcher = LedgerMatcher(self.ledger, real)
        self.begin(now)
        for name in self._accounts():
            cancel_restricted(self._tx, name)

    def begin(self, now: datetime) -> None:
        """Call before each journal entry."""
        self._tx = Transaction(self.ledger, now)
        self._tx.ledger = self.ledger
        for name in self._accounts():
            self._margin.settle(self._tx, name)
        if now - self._expired_at >= _EXPIRY_INTERVAL:
            self._expired_at = now
            self._expire_own()

    def decide(self, record: Record) -> Decision | None:
        """Decides again on this ledger. Call before the real ledger applies the decision's entry."""
        context = record.context
        self._apply_quotes(context.quotes, totals_in=context)
        if context.account not in self.ledger.policy.accounts:
            return None
        # An account that the policy leaves out trades as it really did, and counts towards shared limits.
        for name in self._real.accounts.keys() - self.ledger.policy.accounts.keys():
            self.ledger.accounts[name] = self._real.accounts[name]
            self.ledger.owned.discard(name)
        if context.stop_order:
            is_alike = has_same_exit(self.ledger, self._real, context.account, context.exit_id)
            return decide_again(self._tx, record) if is_alike else None
        with self._prices.as_recorded(context.quotes):
            is_due = context.exit_id is None or prepare_exit(self._tx, context.account, context.exit_id)
            decision = decide_again(self._tx, record) if is_due else None
        if decision and not (context.answer or context.exit_id):
            count_strikes(self._tx, context.account, context.labels.bot, decision)
        return decision

    def placed(self, record: Record) -> None:
        """Fills on paper the orders that no broker was sent. Call after the real ledger applied the decision."""
        name = record.context.account
        if name in self._accounts() and not self.ledger.accounts[name].is_paper:
            drop_unmatched_stop_orders(self._tx, self._real, name)
            for tracked in list(self.ledger.accounts[name].orders.values()):
                if (quote := record.context.quotes.get(tracked.order.ticker)) and not self._has_real_match(tracked):
                    match(self._tx, tracked, quote)
        self._check_breakers()

    def follow(self, event: AnyEvent, entry: Entry) -> None:
        """Mirrors an event that is not part of a decision. Call before the real ledger applies it."""
        if isinstance(event, StateSet):
            self._set_state(event.control)
        elif isinstance(event, ActionRecorded):
            follow_action(self._tx, event, self._accounts())
        elif (name := getattr(event, "account", "")) not in self.ledger.policy.accounts:
            return
        elif isinstance(event, AccountOpened):
            self._tx.emit(event)
            self._keep_executors()
        elif isinstance(event, RulesLearned | Reconciled | RecoveryStep | DividendsLapsed) or (
            isinstance(event, Marked) and self._matcher.is_in_sync(name)
        ):
            self._tx.emit(event)
        elif isinstance(event, ExitReached | ExitRemoved):
            self._follow_exit(event)
        elif isinstance(event, PeaksRaised | ExitAdded | ExitMoved):
            follow_levels(self._tx, self._real, event)
        elif isinstance(event, StrategySet):
            follow_strategy(self._tx, self._real, event)
        elif isinstance(event, Charged):
            self._margin.follow_payment(self._tx, event)
        elif isinstance(event, IncomeBooked):
            follow_income(self._tx, self._real, event)
        elif isinstance(event, Liquidated):
            self._margin.follow_liquidation(self._tx, event)
        elif isinstance(event, Adopted):
            self._adopt(event)
        elif isinstance(event, OrderReported | CancelRequested) and not self.ledger.accounts[name].is_paper:
            drop_unmatched_stop_orders(self._tx, self._real, name)
            self._follow_broker(event, entry)
        elif isinstance(event, CashMoved):
            self._move_cash(event)
        elif isinstance(event, OrderReported):
            self._end_order(event, entry)
        elif isinstance(event, QuestionClosed):
            asked = self.ledger.accounts[name].questions.get(event.id)
            if asked and entry.time >= asked.question.expires_at:
                self._tx.emit(event)

    def filled(self, real: TrackedOrder, quote: Quote) -> None:
        """Mirrors a real fill, which implies `quote`. Call after the real ledger applied it."""
        if (account := self.ledger.accounts.get(real.account)) and real.account in self.ledger.policy.accounts:
            tracked = account.orders.get(real.order.id)
            if tracked and account.is_paper and on_same_terms(tracked, real):
                match(self._tx, tracked, quote)
        self._apply_quotes({real.order.ticker: quote}, real.order.side)

    def liquidated(self, real: Liquidated) -> None:
        """Offers the price of a real liquidation to all else. Call after the real ledger applied it."""
        self._apply_quotes({real.ticker: Quote(real.price, real.price)}, real.fill.side)

    def caveats(self) -> dict[str, Counter[str]]:
        """What it could not know, or did by itself: how often, by account."""
        margin = self._margin
        for name in self._accounts():
            margin.note_exposed(name)
        return {
            "real breaker trips at quotes that were not recorded, and might have tripped this policy too": (
                self._unseen_trips
            ),
            "withdrawals left out for lack of cash, which stays in its equity": self._refused_withdrawals,
            "protective exits that sold where no real one did": self._own_exits,
            "liquidations where no real one was": margin.liquidations,
            "tickers that a price which was not recorded might have liquidated, unlike the real position": Counter(
                name for name, _ in sorted(margin.exposed)
            ),
            "funding payments and borrow fees worked out from the last known price and rate": margin.estimates,
            "decisions valued from recorded totals, which hide the price and the age of each holding's quote": (
                self._by_totals
            ),
        }

    def _apply_quotes(
        self, quotes: dict[str, Quote], side: str | None = None, totals_in: Context | None = None
    ) -> None:
        """Runs new prices past the breakers, and past the orders and exits on `side` that have no real match."""
        # First at the old prices, which a new day starts from.
        self._check_breakers()
        if totals_in:
            self._take_totals(totals_in)
        if not (quotes or (totals_in and totals_in.totals)):
            return
        self._prices.update(quotes)
        self._check_breakers()
        for name in self._accounts():
            for tracked in [it for it in self.ledger.accounts[name].orders.values() if it.order.ticker in quotes]:
                if side in (None, tracked.order.side) and not self._has_real_match(tracked):
                    match(self._tx, tracked, quotes[tracked.order.ticker])
                    self._check_breakers()
        with self._prices.as_recorded(quotes):
            for name in self._accounts():
                held = self.ledger.accounts[name].portfolio.quantity
                closing = {it: quotes[it] for it in quotes if side in (None, "buy" if held(it) < 0 else "sell")}
                raise_unmatched_peaks(self._tx, self._real, name, closing)
                self._own_exits[name] += fire_unmatched_exits(self._tx, self._real, name, closing)
        self._check_breakers()

    def _take_totals(self, context: Context) -> None:
        self._prices.take_totals(self._real, context)
        is_same_policy = bool(context.totals) and self.ledger.policy == self._real.policy
        for name in context.totals.keys() & self._accounts():
            if not is_same_policy:
                self._margin.estimate_maintenance(name)
            if not (is_same_policy and self._matcher.has_same_margin(name)):
                self._by_totals[name] += 1

    def _check_breakers(self) -> None:
        for name in self._accounts():
            self._margin.liquidate_own(self._tx, name)
            if not self._matcher.has_breaker(name) or self._matcher.is_in_sync(name):
                continue
            account = self.ledger.accounts[name]
            # A holding with no recorded price did have a quote, so its cost is no stand-in here.
            if Market(self.ledger, name).equity(account.portfolio) is not None:
                is_margin_known = account.portfolio.accounting.is_isolated or self._matcher.has_same_margin(name)
                (check_losses if account.is_paper and is_margin_known else check_breakers)(self._tx, name)

    def _keep_executors(self) -> None:
        """Gives each account its real executor, and with it the broker's rules for orders and quotes."""
        policy, opened = self.ledger.policy, self.ledger.accounts
        for name in policy.accounts.keys() & opened.keys():
            if (kind := opened[name].portfolio.kind) != policy.accounts[name].kind:
                raise CannotReplay(f'the books of {name} are of another kind; set accounts.{name}.kind = "{kind}"')
        accounts = {
            name: replace(settings, executor=opened[name].executor if name in opened else "paper")
            for name, settings in policy.accounts.items()
        }
        self.ledger.policy = replace(policy, accounts=accounts)

    def _adopt(self, event: Adopted) -> None:
        """Applies the changes made at the broker outside the gateway, which would have hit this ledger too."""
        real = self._real.accounts[event.account].portfolio
        if self._matcher.is_in_sync(event.account):
            self._tx.emit(event)
            return
        with apart_from_pnl(self._tx, event.account, counting_losses=cuts_a_position(real, event)):
            self._tx.emit(adoption_for(self.ledger.accounts[event.account].portfolio, real, event))

    def _follow_exit(self, event: ExitReached | ExitRemoved) -> None:
        if isinstance(event, ExitReached):
            self._apply_quotes(event.quotes)
            with self._prices.as_recorded(event.quotes):
                prepare_exit(self._tx, event.account, event.id)
        elif ours := self.ledger.accounts[event.account].exits.get(event.id):
            # The gateway removes only a remainder that is too small to sell.
            real = self._real.accounts[event.account].exits[event.id]
            if event.by != GATEWAY or ours.quantity == real.quantity:
                self._tx.emit(event)

    def _follow_broker(self, event: OrderReported | CancelRequested, entry: Entry) -> None:
        """Gives an order in both ledgers its real outcome, unless the real policy cancelled it before it was sent."""
        if (tracked := self.ledger.accounts[event.account].find(event.order_id)) is None:
            return
        if isinstance(event, CancelRequested):
            if tracked.is_working and len(entry.events) == 1:
                cancel(self._tx, event.account, event.order_id, event.why)
        elif not self._has_real_match(tracked):
            self._end_order(event, entry)
        elif tracked.is_news(event.report):
            is_policy = event.report != STALE and any(isinstance(it, StateSet | PolicyChanged) for it in entry.events)
            if tracked.sent_at or event.report.status != "cancelled" or not is_policy:
                book(self._tx, tracked, event.report)

    def _set_state(self, control: Control) -> None:
        target, matcher = control.target, self._matcher
        has_breaker = target.scope == "account" and matcher.has_breaker(target.name)
        is_own = has_breaker and not matcher.is_in_sync(target.name)
        if control.tripped == MAINTENANCE and has_breaker and matcher.has_same_margin(target.name):
            tighten(self._tx, control)
        elif control.tripped in (*LOSS_LIMITS, MAINTENANCE):
            if is_own and (control.tripped == MAINTENANCE or target.name in matcher.loss_rules):
                self._unseen_trips[target.name] += target.key not in self.ledger.controls
            elif target.name in matcher.loss_rules:
                tighten(self._tx, control)
        elif is_own and control.state == "active":
            self._resume(control)
        elif control.tripped == RESTORED and not self._real.accounts[target.name].is_paper:
            self._tx.emit(StateSet(control))  # A restore cancels nothing at a broker.
        elif control.tripped != QUARANTINE:
            set_control(self._tx, control)

    def _resume(self, control: Control) -> None:
        target, held = control.target, self.ledger.controls.get(control.target.key)
        has_margin = self.ledger.accounts[target.name].portfolio.accounting.carries_shorts
        if has_margin and not (held and held.tripped in LOSS_LIMITS):
            # `set_state` would judge its margin at the last known prices, even where the journal knows better.
            set_control(self._tx, control)
            self._check_breakers()
        else:
            set_state(self._tx, target, control.state, control.by, control.reason)

    def _move_cash(self, event: CashMoved) -> None:
        available = self.ledger.accounts[event.account].portfolio.available_cash()
        if self._matcher.is_in_sync(event.account) and (event.amount > 0 or -event.amount <= available):
            self._tx.emit(event)
            return
        try:
            move_cash(self._tx, event.account, event.amount, event.by, event.reason)
        except Problem:
            self._refused_withdrawals[event.account] += 1

    def _end_order(self, event: OrderReported, entry: Entry) -> None:
        if (tracked := self.ledger.accounts[event.account].orders.get(event.order_id)) is None:
            return
        if event.report.status == "expired" and tracked.is_overdue(entry.time):
            book(self._tx, tracked, EXPIRED)
        # A cancel that a policy causes shares its entry with the cause. A person's stands alone.
        elif event.report.status == "cancelled" and len(entry.events) == 1:
            cancel(self._tx, event.account, event.order_id, event.report.reason or "")

    def _expire_own(self) -> None:
        """Expires the orders and questions that only this ledger has. Shared ones expire when the journal says so."""
        now = self._tx.now
        for name in self._accounts():
            account, real = self.ledger.accounts[name], self._real.accounts[name]
            for tracked in [
                it for it in account.orders.values() if it.is_overdue(now) and not self._has_real_match(it)
            ]:
                # An entry falls with the close that was to pay for it.
                if tracked.order.id in self.ledger.accounts[name].orders:
                    book(self._tx, tracked, EXPIRED)
            for id, asked in list(account.questions.items()):
                if now >= asked.question.expires_at and real.questions.get(id) != asked:
                    self._tx.emit(QuestionClosed(name, id, "expired"))

    def _accounts(self) -> list[str]:
        return [name for name in self.ledger.policy.accounts if name in self.ledger.accounts]

    def _has_real_match(self, tracked: TrackedOrder) -> bool:
        return self._matcher.has_real_match(tracked, self._tx.now)
