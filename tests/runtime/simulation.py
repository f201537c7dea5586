"""One seeded history: bots, an operator, a faulty broker, crashes and other faults. Then calm, and the final checks."""

import asyncio
import json
import sqlite3
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from random import Random

from structlog.testing import capture_logs

from contracts.controls import Target
from contracts.problems import Problem
from gateway.core.breakers import set_state
from gateway.core.decide import Submission
from gateway.core.dispatch import resolve
from gateway.core.orders import cancel
from gateway.core.reconcile import adopt
from gateway.core.restore import Copy
from tests.harness import batch
from tests.runtime.bots import Bots
from tests.runtime.faults import Faults
from tests.runtime.final_checks import check_orders_and_books, check_stops
from tests.runtime.market import Market
from tests.runtime.model import RESUMED, Model
from tests.runtime.node import ACCOUNT, CRASHES, STORE_FAULTS, Node, clock, new_disk, on_fake_time, policy
from tests.runtime.send_checks import SendChecks
from tests.runtime.venue import FAULTS, Venue

CHANCES = FAULTS | STORE_FAULTS | CRASHES | {"two dispatchers": 0.25, "lost reply": 0.1}
_SETTINGS = 'cash_tolerance = 0\nfee_per_order = "0.05"\ncash_basis = "{}"'
_COUNTED = "rebalance", "set_exits", "cancel"
_MOVES = 14
_CALM_SECONDS = 14
# Longer than the broker takes to accept an order late and then to show it.
_RESTORE_SECONDS = 10


def simulate(seed, kind=None):
    """Raises `AssertionError` at the first broken invariant. `kind` is a subclass of `History`."""
    history = (kind or History)(seed)
    try:
        with capture_logs() as logs:
            on_fake_time(history.live())
        assert not [it for it in logs if it.get("exc_info")], "the gateway logged an exception"
    except Exception as error:
        # What follows from a broken invariant says less than the invariant.
        first = history.broken[0] if history.broken else error
        first.add_note(f"seed {seed}")
        raise first from None
    return history


class History:
    chances, base_settings = CHANCES, _SETTINGS
    new_venue, new_model, new_bots, new_faults, new_send_checks = Venue, Model, Bots, Faults, SendChecks

    def __init__(self, seed):
        self.random, self.seen, self.disk = Random(seed), Counter(), new_disk()
        self.settings = self.base_settings.format(self.random.choice(["arrival", "running"]))
        self.file = self.policy = policy(self.settings)
        self.venue, self.model = self.new_venue(self.happens, self.random), self.new_model(self.disk, ACCOUNT)
        self.is_calm, self.node, self.acknowledged, self.broken = False, None, {}, []
        self.market = self.bots = self.send_checks = self._copy = self._backup = None
        self.clock_error, self.is_account_in_file, self._submissions = timedelta(0), True, {}
        self.may_restart = asyncio.Event()
        self.may_restart.set()

    def happens(self, fault):
        if self.is_calm or self.random.random() >= self.chances[fault]:
            return False
        self.seen[fault] += 1
        return True

    @property
    def account(self):
        return self.node.engine.ledger.accounts[ACCOUNT]

    async def live(self):
        self.market = self.venue.market = Market(self.random)
        self.send_checks = self.new_send_checks(self.venue, self.market, self.seen)
        self.bots, faults = self.new_bots(self), self.new_faults(self)
        work = self._keep_a_node_up(), self._keep_the_account(faults), self._keep_trading()
        background = [asyncio.create_task(it) for it in work]
        await asyncio.sleep(1)
        moves = {self._cancel: 1.5, self._halt: 0.6, self._operate: 0.6} | self.bots.moves | faults.moves
        started = []
        for number, move in enumerate([self.bots.buy] * 2 + self.random.choices(list(moves), moves.values(), k=_MOVES)):
            started.append(asyncio.create_task(move(f"key-{number}")))
            await asyncio.sleep(self.random.choice([0, 0.1, 0.6, 1.5]))
        await asyncio.sleep(2)
        await asyncio.gather(*started)
        self.is_calm = True
        background.pop().cancel()
        await asyncio.sleep(_CALM_SECONDS)
        await self._check_the_end()
        self.send_checks.check_costs()
        assert not self.broken
        self.seen["orders admitted"] += len(self.send_checks.admitted_at)
        self.seen["orders at the broker"] += len(self.venue.tickets)
        for task in background:
            assert not task.done(), task.exception()
            task.cancel()
        await self.node.kill()

    async def wait_for_payments(self):
        """A cash account at this venue has none."""

    async def _check_the_end(self):
        await self.wait_for_payments()
        await check_orders_and_books(self)
        await self._check_stops()

    async def _check_stops(self):
        await check_stops(self)

    def stop_node(self):
        if self.node:
            self.node.died.set()

    def back_up(self):
        self.disk.backup(backup := sqlite3.connect(":memory:"))
        return backup

    async def restore(self, backup):
        """The broker keeps its state. The operator follows the manual, and the bots send their keys again."""
        if self._backup:
            return
        self._backup = backup
        async with asyncio.timeout(60):
            while self._backup is backup:
                self.stop_node()
                await asyncio.sleep(0.5)
        recovery = asyncio.create_task(self._recover())
        await asyncio.gather(recovery, *(self._retry(it, recovery) for it in list(self._submissions.values())))

    async def _retry(self, submission, recovery):
        await (recovery if self.random.random() < 0.7 else asyncio.sleep(self.random.uniform(0, 3)))
        await self._submit(submission)

    async def _recover(self):
        for _ in range(self.random.choice([1, 6, 6])):
            if self.model.awaits_resume:
                await asyncio.sleep(self.random.uniform(0.2, 3))
                await self._operate()

    def _swap_disk(self):
        self.disk.close()
        self.disk, self._backup = self._backup, None
        self.model = self.model.restored_from(self.disk, self.venue.statements)
        self.seen["restore" if self.venue.lists_history else "restore without the broker's history"] += 1
        ((last,),) = self.disk.execute("SELECT body FROM journal ORDER BY seq DESC LIMIT 1")
        self._copy = Copy(f"copy at {clock()}", datetime.fromisoformat(json.loads(last)["time"]))
        # The backup may be from before an earlier restore, after which a key was decided anew.
        kept = dict(self.disk.execute("SELECT key, reply FROM decisions"))
        self.acknowledged = {key: kept[key] for key in self.acknowledged if key in kept}
        if not self.venue.lists_history:
            self.send_checks.forget_what_was_sent()

    async def _keep_a_node_up(self):
        while True:
            if self._backup:
                await asyncio.sleep(_RESTORE_SECONDS)
                self._noting(self._swap_disk)()
            node = Node(self.disk, self.venue, self.happens, self._noting(self._check_call), self._clock)
            self.is_account_in_file = ACCOUNT in self.file.accounts
            with suppress(Problem):
                await node.start(self.file, self._dispatchers(), self._copy)
                node.engine.writer.listeners.append(self._noting(self._check_commit))
                self.node = node
                await node.died.wait()
            await node.kill()
            await asyncio.sleep(self.random.choice([0, 0.3, 0.3, 3]))
            await self.may_restart.wait()

    def _dispatchers(self):
        return 1 + self.happens("two dispatchers")

    def _clock(self):
        return clock() + self.clock_error

    def _check_call(self, call, order):
        self.model.catch_up()
        if call == "submit":
            self.model.check_send(order)
        assert not self.model.awaits_resume, f"a restored store sent a {call} before it was resumed"
        if call == "submit":
            adds = self.model.adds_exposure(self.model.orders[order.id])
            assert self.is_account_in_file or not adds, "an account that was kept for its stops bought"
            if self.send_checks:
                self.send_checks.check_send(order, self.model)

    def _check_commit(self, tx):
        self.model.check_books(tx.ledger, ACCOUNT)
        self.model.check_peaks(tx)
        if self.send_checks:
            self.send_checks.note_admissions(self.model)

    def _noting(self, check):
        """The gateway survives what a broker or a listener raises, so a failed check is kept for later."""

        def checked(*arguments):
            try:
                check(*arguments)
            except Exception as error:
                self.broken.append(error)

        return checked

    async def _keep_trading(self):
        while True:
            await asyncio.sleep(0.5)
            self.venue.tick()

    async def _keep_the_account(self, faults):
        """A file may drop an account that has nothing at stake. Its bots then complain."""
        while True:
            await asyncio.sleep(2)
            if self.node and ACCOUNT not in self.node.engine.ledger.policy.accounts:
                await faults.mend_file("force")  # The name that took its place may have a halt.

    async def send(self, key, *actions):
        """The ids of the orders that were admitted."""
        self._submissions[key] = Submission(ACCOUNT, batch(*actions), key=key)
        await self._submit(self._submissions[key])
        verdicts = json.loads(self.acknowledged.get(key, "{}")).get("verdicts", ())
        for it in verdicts:
            if it.get("code") == "not_replaced" or (it["status"] == "admitted" and it["action"] in _COUNTED):
                self.seen[it.get("code", f"{it['action']} admitted")] += 1
        return [it["order"]["id"] for it in verdicts if "order" in it]

    async def _submit(self, submission):
        for _ in range(300):
            try:
                if self.node and await self._is_answered(submission):
                    return
            except Problem as problem:
                if problem.code == "key_reused":
                    self.seen["key refused after a restore"] += 1
                    return
            await asyncio.sleep(0.4)
        raise AssertionError("a bot was never answered")

    async def _is_answered(self, submission):
        reply = await self.node.engine.decide(submission)
        assert self.acknowledged.setdefault(submission.key, reply.body) == reply.body, "one key, two decisions"
        self.seen["repeated key"] += reply.repeated
        return not self.happens("lost reply")

    async def _try(self, command, *args):
        if self.node and ACCOUNT in self.node.engine.ledger.policy.accounts:
            with suppress(Problem):
                await self.node.run(command, *args)
                self.seen[command.__name__] += 1

    def _working_orders(self):
        """A gateway that first started on a wrong file has never opened the account."""
        return self.account.orders if self.node and ACCOUNT in self.node.engine.ledger.accounts else {}

    async def _cancel(self, _):
        if orders := [id for id, it in self._working_orders().items() if not it.order.stop_price]:
            await self._try(cancel, ACCOUNT, self.random.choice(orders), "on request")

    async def _halt(self, _):
        await self._try(set_state, Target("all"), self.random.choice(["reducing", "halted"]), "ada", "a drill")
        await asyncio.sleep(1)
        await self.lift_halt()

    async def lift_halt(self):
        await self._try(set_state, Target("all"), "active", "ada", "all clear")

    async def _operate(self, _=None):
        """What the manual asks of an operator, who can see the broker's own records."""
        for id, tracked in list(self._working_orders().items()):
            ticket = self.venue.ticket(id)
            if tracked.status == "unknown" and ticket is None:
                if self.send_checks:
                    self.send_checks.resolved.add(id)
                await self._try(resolve, ACCOUNT, id, None, "ada", "it is not there")
        await self._try(adopt, ACCOUNT, "ada", "checked")
        if self.model.awaits_resume:
            await self._try(set_state, Target("account", ACCOUNT), "active", "ada", RESUMED)
