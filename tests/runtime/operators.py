"""The operator of a history, who reads what the gateway shows and the broker's own records, and follows the manual."""

import asyncio
from datetime import timedelta
from decimal import Decimal

from contracts.controls import Target
from contracts.market import Quote
from gateway.core.breakers import set_state
from gateway.core.decide import answer
from gateway.core.dispatch import resolve
from gateway.core.exits import remove_exit
from gateway.core.orders import cancel
from gateway.core.quotes import take_quotes
from gateway.core.reconcile import adopt
from gateway.core.records import Labels
from gateway.core.split_lag import unposted_splits
from gateway.core.transfers import move_cash
from tests.runtime.model import RESUMED
from tests.runtime.node import ACCOUNT
from tests.runtime.venue import PRICES

_OWN = Target("account", ACCOUNT)
_LITTLE_CASH, _DEPOSIT = 2000, 25000
# What the last order of a history may cost.
ENOUGH_CASH = 8000


class Operator:
    def __init__(self, history):
        self.history, self.random, self.venue, self.seen = history, history.random, history.venue, history.seen
        self.moves = {self._cancel: 1.2, self.halt: 0.6, self._plan_transfer: 0.5}
        self._transfers, self.paid_in = [], 0

    async def keep_watch(self):
        while not self.history.is_calm:
            await asyncio.sleep(self.random.choice([0.3, 0.7, 1.5]))
            await self.look()

    async def look(self):
        if self.history.node is None:
            return
        await self._mend_file()
        self._set_clock()
        if self.history.has_account:
            await self.settle_with_broker()
            await self._move_money()
            await self._answer_questions()
            await self.confirm_quotes()
            await self._resume()

    async def settle_with_broker(self):
        history = self.history
        if not history.has_account:
            return
        drift = history.account.broker.drift
        lost_by_broker = {it.name for it in drift.differences if it.kind == "order" and it.books} if drift else ()
        for id, tracked in list(history.account.orders.items()):
            if tracked.status == "unknown" or id in lost_by_broker:
                await self._resolve(id)
        # Cancelling changes what the broker says, so the drift that was shown is not the one to adopt.
        if not self._cancel_lost_orders() and drift and history.shares.is_as_shown(drift.holdings):
            await self._adopt(drift)

    async def _adopt(self, drift):
        """Every split was posted, so a refusal that suspects one is for shares that were sold and bought again."""
        if await self.history.refusal_of(adopt, ACCOUNT, "ada", "checked") == "split_unposted":
            await self.history.attempt(_remove_repriced_exits, drift.holdings)

    async def confirm_quotes(self):
        """For an hour after a split, a real move back towards the old price is suspect until an operator says not."""
        for ticker in self.history.shares.quoted.keys() - self.venue.closed:
            true = self.history.market.prices[ticker] / self.history.shares.quoted[ticker]
            if (held := self.history.ledger.quotes[ticker]).suspect and held.suspect.bid == held.suspect.ask == true:
                await self.history.attempt(_confirm_quote, ticker, true)

    async def halt(self, _=None):
        target = self.random.choice([Target("all")] * 2 + [Target("ticker", self.random.choice(list(PRICES))), _OWN])
        # Any other state of the account itself would be a resume, after a restore.
        state = "halted" if target == _OWN else self.random.choice(["reducing", "halted"])
        await self.history.attempt(set_state, target, state, "ada", "a drill")

    async def _cancel(self, _):
        orders = self.history.account.orders if self.history.has_account else {}
        if ids := [id for id, it in orders.items() if not it.order.stop_price]:
            await self.history.attempt(cancel, ACCOUNT, self.random.choice(ids), "on request")

    async def _plan_transfer(self, _):
        self._transfers.append(self.random.choice([1, -1]) * self.random.randrange(100, _LITTLE_CASH))

    def _gets_round_to_it(self, chance):
        return self.history.is_calm or self.random.random() < chance

    async def _mend_file(self):
        history, policy = self.history, self.history.ledger.policy
        names, sound = ((it.accounts.keys(), it.instruments.keys()) for it in (policy, history.policy))
        is_wrong = history.file is not history.policy or history.ledger.kept or names != sound
        if is_wrong and self._gets_round_to_it(0.3):
            await history.faults.mend_file()

    def _set_clock(self):
        """Only one that makes every quote stale is noticed."""
        if self.history.clock_error - self.history.market.lead > timedelta(minutes=1) and self._gets_round_to_it(0.3):
            self.history.faults.set_clock(0)
            self.seen["clock set right"] += 1

    async def _resolve(self, id):
        """A hasty operator does not wait for an order that may still be on its way."""
        history, ticket = self.history, self.venue.ticket(id)
        if ticket is None and self._gets_round_to_it(0.2 if id in self.venue.on_its_way else 0.8):
            if history.send_checks:
                history.send_checks.resolved.add(id)
            await history.attempt(resolve, ACCOUNT, id, None, "ada", "it is not there")
        elif ticket and not ticket.is_open and not (it := history.shares.report(id, ticket.now)).fee_quantity:
            price = it.filled_quantity and round(it.filled_value / it.filled_quantity, 6)
            if price * it.filled_quantity == it.filled_value:
                filled = (it.filled_quantity, price, it.fees) if price else None
                if await history.attempt(resolve, ACCOUNT, id, filled, "ada", "it has ended") and filled:
                    self.seen["resolve with a fill"] += 1

    def _cancel_lost_orders(self):
        """At the broker, since a restore has made them none of the gateway's. A close may be left there for a time."""
        broker, known = self.history.account.broker, self.history.model.orders
        shown = broker.foreign_orders.union(it.name for it in (broker.drift.differences if broker.drift else ()))
        lost = [it for it in self.venue.open_tickets if it.order.id in shown and it.order.id not in known]
        lost = [it for it in lost if it.order.opens or self._gets_round_to_it(0.15)]
        for ticket in lost:
            self.venue.end(ticket, "cancelled")
            self.seen["lost order cancelled at the broker"] += 1
        return any(it.order.id not in broker.foreign_orders for it in lost)

    async def _move_money(self):
        history, control = self.history, self.history.ledger.controls.get(_OWN.key)
        broker, cash = history.account.broker, history.account.portfolio.available_cash()
        if broker.drift or broker.restored or not (broker.opened or history.account.is_paper):
            return
        is_called = control and control.tripped == "maintenance_margin"
        if (cash < (ENOUGH_CASH if history.is_calm else _LITTLE_CASH) or is_called) and self._gets_round_to_it(0.5):
            self.seen["deposit for a margin call" if is_called else "deposit into a dry account"] += 1
            await self._transfer(_DEPOSIT + self.random.randrange(1000) - min(0, int(cash)))
        elif self._transfers:
            await self._transfer(self._transfers.pop())

    async def _transfer(self, amount):
        """It is posted once the money has moved, or else left to the broker's list of payments or to an adoption."""
        history, amount, key = self.history, Decimal(amount), f"transfer {self.seen['transfer']}"
        self.seen["transfer"] += 1
        self.paid_in += max(0, amount)
        self.venue.move_money(amount, "transfer")
        if history.account.is_paper or self._gets_round_to_it(0.7):
            for _ in range(self.random.choice([1, 2])):
                await history.insist(move_cash, ACCOUNT, amount, "ada", "as agreed", key)

    async def _answer_questions(self):
        for id in list(self.history.account.questions):
            if (option := self.random.choice(["approve"] * 5 + ["reject"])) == "approve":
                self.history.model.approved.add(id)
            await self.history.attempt(answer, ACCOUNT, id, option, Labels(), "ada")

    async def _resume(self):
        """Now and then it tries while the cause remains, which the gateway has to refuse or undo."""
        history = self.history
        is_in_doubt = history.account.broker.drift or any(
            it.status == "unknown" for it in history.account.orders.values()
        )
        is_hasty = not history.is_calm and self.random.random() < 0.2
        stopped = {it.target: it.tripped for it in history.ledger.controls.values() if it.tripped != "unconfigured"}
        for target, cause in (stopped | ({_OWN: "restored"} if history.model.awaits_resume else {})).items():
            is_ready = is_hasty or not is_in_doubt or (target != _OWN and not cause)
            is_ours, why = target.scope != "account" or target == _OWN, RESUMED if target == _OWN else "all clear"
            if is_ready and is_ours and await history.attempt(set_state, target, "active", "ada", why):
                self.seen[f"resumed after {cause or 'a halt'}"] += 1


def _confirm_quote(tx, ticker, price):
    take_quotes(tx, {ticker: Quote(price, price)}, confirm=True)


def _remove_repriced_exits(tx, holdings):
    for ticker in unposted_splits(tx.ledger, ACCOUNT, holdings, tx.now):
        for it in tx.ledger.accounts[ACCOUNT].exits.on(ticker):
            remove_exit(tx, ACCOUNT, it.id, "ada")
