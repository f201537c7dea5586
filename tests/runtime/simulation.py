"""One seeded history: bots, an operator, a faulty broker, crashes and other faults. Then calm, and the final checks."""

import asyncio
import json
import sqlite3
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from random import Random

from structlog.testing import capture_logs

from contracts.problems import Problem
from gateway.core.decide import Submission
from gateway.core.restore import Copy
from tests.harness import batch
from tests.runtime import final_checks
from tests.runtime.adoptions import AdoptionChecks
from tests.runtime.bots import Bots
from tests.runtime.corporate_actions import CorporateActions
from tests.runtime.faults import Faults
from tests.runtime.market import Market
from tests.runtime.model import Model, decode
from tests.runtime.node import ACCOUNT, CRASHES, STORE_FAULTS, Node, clock, new_disk, on_fake_time, policy
from tests.runtime.operators import Operator
from tests.runtime.send_checks import SendChecks
from tests.runtime.shares import Shares, in_new_shares
from tests.runtime.venue import FAULTS, Venue

CHANCES = FAULTS | STORE_FAULTS | CRASHES | {"two dispatchers": 0.25, "lost reply": 0.1}
RAN_TO_THE_END, TRADED_LATE = "ran to the end", "traded in the last quarter"
QUARTERS = [f"bots' orders in quarter {number}" for number in range(1, 5)]
SHARED_SETTINGS = 'fee_per_order = "0.05"\n'
_OPTIONS = {
    'cash_basis = "running"': 0.5,
    "limits.review_above_notional = 15000": 0.3,
    "limits.max_drawdown_pct = 6": 0.3,
}
_COUNTED = "rebalance", "set_exits", "cancel"
# Besides the entry that each begins with.
_MOVES_A_QUARTER = 3, 4, 3, 4
# Longer than the broker takes to accept an order late and then to show it.
_RESTORE_SECONDS = 10
_LONGEST_WAIT = 300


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
    chances, base_settings, is_paper, has_corporate_actions = (
        CHANCES,
        f"{SHARED_SETTINGS}cash_tolerance = 0",
        False,
        True,
    )
    new_venue, new_model, new_bots, new_faults, new_send_checks = Venue, Model, Bots, Faults, SendChecks

    def __init__(self, seed):
        self.random, self.seen, self.disk = Random(seed), Counter(), new_disk()
        options = (it for it, chance in _OPTIONS.items() if self.random.random() < chance)
        self.settings = "\n".join([self.base_settings, *options])
        self.file = self.policy = policy(self.settings)
        self.venue, self.model = self.new_venue(self.happens, self.random), self.new_model(self.disk, ACCOUNT)
        self.shares, self.operator = Shares(self.venue), Operator(self)
        self.adoption_checks = AdoptionChecks(self.venue, self.seen)
        self.is_calm, self.node, self.acknowledged, self.broken = False, None, {}, []
        self.market = self.bots = self.faults = self.send_checks = self._copy = self._backup = None
        self.clock_error, self.is_account_in_file, self._submissions = timedelta(0), True, {}
        self.backups, self._quarter_of_move, self._quarter_of_order = [], {}, {}
        self.may_restart, self._is_up = asyncio.Event(), asyncio.Event()
        self.may_restart.set()

    def happens(self, fault):
        if self.is_calm or self.random.random() >= self.chances[fault]:
            return False
        self.seen[fault] += 1
        return True

    @property
    def ledger(self):
        return self.node.engine.ledger

    @property
    def account(self):
        return self.node.engine.ledger.accounts[ACCOUNT]

    @property
    def has_account(self):
        """A wrong file may drop an account that has nothing at stake."""
        return self.node is not None and ACCOUNT in self.ledger.policy.accounts

    @property
    def is_up(self):
        return self._is_up.is_set() and not self.node.died.is_set() and self.has_account

    @property
    def is_restoring(self):
        return self._backup is not None or self.model.awaits_resume

    def is_quoted(self, ticker):
        """Whether the gateway believes the true price, and has no doubt of it."""
        quote = self.ledger.quotes[ticker]
        return not quote.suspect and quote.bid * self.model.ratio(ticker) == self.market.prices[ticker]

    def obstacle(self):
        """What keeps a bot from entering, whatever it sends."""
        if not self.is_up or self.is_restoring:
            return "the gateway, or the account, is not there"
        controls = self.ledger.controls.values()
        return next((it for it in controls if it.target.scope != "account" or it.target.name == ACCOUNT), None)

    async def live(self):
        self.market = self.venue.market = Market(self.random, self.venue.closed)
        self.send_checks = self.new_send_checks(self.venue, self.market, self.seen)
        self.bots, self.faults = self.new_bots(self), self.new_faults(self)
        self.model.on_adoption = self._noting(self.adoption_checks.check)
        node = asyncio.create_task(self._keep_a_node_up())
        others = [asyncio.create_task(it) for it in (self._keep_trading(), self.operator.keep_watch())]
        await asyncio.sleep(1)
        await self._make_moves()
        self.is_calm = True
        await asyncio.gather(*others)
        self._count_orders()
        await self._check_the_end()
        self.send_checks.check_costs()
        assert not self.broken
        assert not node.done(), node.exception()
        node.cancel()
        await self.node.kill()
        self.seen.update(self.model.seen + self.venue.seen + Counter([RAN_TO_THE_END]))

    async def _make_moves(self):
        """Most wait until the operator has the account trading again. The others meet it as it is."""
        moves = self.operator.moves | self.bots.moves | self.faults.moves
        moves |= CorporateActions(self).moves if self.has_corporate_actions else {}
        started = []
        for quarter, size in zip(QUARTERS, _MOVES_A_QUARTER, strict=True):
            for move in self.bots.buy, *self.random.choices(list(moves), moves.values(), k=size):
                if move == self.bots.buy or self.random.random() < 0.6:
                    await self.until(lambda: not self.obstacle(), "an operator could not get the account going again")
                assert not self.broken
                self._quarter_of_move[key := f"key-{len(started)}"] = quarter
                started.append(asyncio.create_task(move(key)))
                await asyncio.sleep(self.random.choice([0, 0.1, 0.6, 1.5]))
        await asyncio.gather(asyncio.sleep(1.5), *started)

    async def until(self, is_so, complaint):
        for _ in range(_LONGEST_WAIT * 2):
            if self.broken or is_so():
                return
            await asyncio.sleep(0.5)
        raise AssertionError(f"{complaint}: {self.obstacle()}")

    def _count_orders(self):
        went_out = Counter(it for id, it in self._quarter_of_order.items() if self.is_paper or self.venue.ticket(id))
        self.seen.update(went_out)
        self.seen[TRADED_LATE] += QUARTERS[-1] in went_out
        self.seen["orders admitted"] += len(self.send_checks.admitted_at)
        self.seen["orders at the broker"] += len(self.venue.tickets)

    async def _check_the_end(self):
        await final_checks.check_left_alone(self)
        await final_checks.check_recovery(self)
        await final_checks.check_trading(self)
        await self._check_stops()
        await final_checks.check_store(self)

    async def _check_stops(self):
        await final_checks.check_stops(self)

    def stop_node(self):
        if self.node:
            self.node.died.set()

    def back_up(self):
        self.disk.backup(backup := sqlite3.connect(":memory:"))
        self.backups.append(backup)
        return backup

    async def restore(self, backup):
        """The broker keeps its state. The bots send their keys again, some before the operator is done."""
        if self._backup or backup not in self.backups:
            return
        self._backup = backup
        self.stop_node()
        await self.until(lambda: self._backup is not backup, "the store was never restored")
        recovery = asyncio.create_task(self.until(lambda: not self.is_restoring, "a restore was never completed"))
        await asyncio.gather(recovery, *(self._retry(it, recovery) for it in list(self._submissions.values())))

    async def _retry(self, submission, recovery):
        await (recovery if self.random.random() < 0.7 else asyncio.sleep(self.random.uniform(0, 3)))
        await self._submit(submission)

    def _swap_disk(self):
        self.disk.close()
        self.disk, self._backup = self._backup, None
        self.model = self.model.restored_from(self.disk, self.venue)
        self.adoption_checks.note_restore()
        self.seen["restore" if self.venue.lists_history else "restore without the broker's history"] += 1
        ((last,),) = self.disk.execute("SELECT body FROM journal ORDER BY seq DESC LIMIT 1")
        self._copy = Copy(f"copy at {clock()}", datetime.fromisoformat(json.loads(last)["time"]))
        # The backup may be from before an earlier restore, after which a key was decided anew.
        kept = self.model.replies()
        self.acknowledged = {key: kept[key] for key in self.acknowledged if key in kept}
        if not self.venue.lists_history:
            self.send_checks.forget_what_was_sent()

    async def _keep_a_node_up(self):
        while True:
            if self._backup:
                await asyncio.sleep(_RESTORE_SECONDS)
                self._noting(self._swap_disk)()
            node = Node(self.disk, self.shares, self.happens, self._noting(self._check_call), self.clock)
            self.is_account_in_file = ACCOUNT in self.file.accounts
            with suppress(Problem):
                await node.start(self.file, self._dispatchers(), self._copy)
                node.engine.writer.listeners.append(self._noting(self._check_commit))
                self.node = node
                if not self._backup:
                    self._is_up.set()
                    await node.died.wait()
            self._is_up.clear()
            await node.kill()
            self._noting(self.model.catch_up)()
            await asyncio.sleep(self.random.choice([0, 0.3, 0.3, 3]))
            await self.may_restart.wait()

    def _dispatchers(self):
        return 1 + self.happens("two dispatchers")

    def clock(self):
        return clock() + self.clock_error

    def _check_call(self, call, order):
        self.model.catch_up()
        if call == "submit":
            self.model.check_send(order)
        assert not self.model.awaits_resume, f"a restored store sent a {call} before it was resumed"
        if call == "submit":
            placed = self.model.orders[order.id]
            assert self.is_account_in_file or not self.model.adds_exposure(placed), (
                "an account that was kept for its stops bought"
            )
            self._check_shares(placed)
            if self.send_checks:
                self.send_checks.check_send(order, self.model)

    def _check_shares(self, placed):
        ticker, held = placed.ticker, self.model.positions[placed.ticker]
        is_current = ticker in self.venue.closed or placed.ratio == self.shares.quoted.get(ticker, 1)
        assert is_current, "an order in old shares was sent after a split"
        is_ahead = placed.ratio != 1 and ticker not in self.shares.held
        assert not (is_ahead and 0 != held == self.venue.positions.get(ticker)), (
            "an order went ahead of the broker's split"
        )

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
        while not self.is_calm:
            self.venue.tick()
            await asyncio.sleep(0.5)

    async def send(self, key, *actions):
        """The ids of the orders that were admitted."""
        written = (in_new_shares(it, self.model.ratio(it["ticker"])) for it in actions)
        self._submissions[key] = Submission(ACCOUNT, batch(*written), key=key)
        await self._submit(self._submissions[key])
        verdicts = decode(self.acknowledged.get(key, b"{}")).get("verdicts", ())
        for it in verdicts:
            if it["status"] == "rejected" or (it["status"] == "admitted" and it["action"] in _COUNTED):
                self.seen[f"rejected as {it['code']}" if "code" in it else f"{it['action']} admitted"] += 1
        ids = [it["order"]["id"] for it in verdicts if "order" in it]
        if quarter := self._quarter_of_move.get(key.partition(".")[0]):
            self._quarter_of_order |= dict.fromkeys(ids, quarter)
        return ids

    async def _submit(self, submission):
        for _ in range(_LONGEST_WAIT):
            await self._is_up.wait()
            try:
                if await self._is_answered(submission):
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

    async def attempt(self, command, *args):
        """Runs an operator's command once, and says whether it is known to have worked."""
        return self.has_account and await self.refusal_of(command, *args) is None

    async def insist(self, command, *args):
        """Runs it until the gateway has answered, be it with a refusal."""
        while True:
            await self._is_up.wait()
            if await self.refusal_of(command, *args) not in ("store_unavailable", "stopping"):
                return
            await asyncio.sleep(0.4)

    async def refusal_of(self, command, *args):
        try:
            await self.node.run(command, *args)
        except Problem as problem:
            return problem.code
        self.seen[command.__name__.strip("_")] += 1
        return None
