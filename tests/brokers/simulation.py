"""One seeded history: bots, an operator, a faulty broker and crashes. Then calm, and a reckoning."""

import asyncio
from collections import Counter
from contextlib import suppress
from random import Random

from structlog.testing import capture_logs

from contracts.controls import Target
from gateway.commands.breakers import set_state
from gateway.commands.decide import Submission
from gateway.commands.dispatch import resolve
from gateway.commands.orders import cancel
from gateway.commands.reconcile import adopt
from gateway.problems import Problem
from tests.brokers.model import Model, nonzero
from tests.brokers.node import ACCOUNT, CRASHES, STORE_FAULTS, Node, new_disk, on_fake_time, policy
from tests.brokers.venue import FAULTS, PRICES, Venue
from tests.harness import batch

CHANCES = FAULTS | STORE_FAULTS | CRASHES | {"two dispatchers": 0.25, "lost reply": 0.1}
MATCHED = "ended matched"
_SETTINGS = 'cash_tolerance = 0\nfee_per_order = "0.05"\ncash_basis = "{}"'
_MOVES = 9
_CALM_SECONDS = 14


def simulate(seed):
    """Raises `AssertionError` at the first broken invariant."""
    history = History(seed)
    try:
        with capture_logs() as logs:
            on_fake_time(history.live())
        assert not [it for it in logs if it.get("exc_info")], "the gateway logged an exception"
    except Exception as error:
        error.add_note(f"seed {seed}")
        raise
    return history


class History:
    def __init__(self, seed):
        self.random, self.seen, self.disk = Random(seed), Counter(), new_disk()
        self.policy = policy(_SETTINGS.format(self.random.choice(["arrival", "running"])))
        self.venue, self.model = Venue(self.happens, self.random), Model(self.disk)
        self.is_calm, self.node, self.acknowledged, self.broken = False, None, {}, []

    def happens(self, fault):
        if self.is_calm or self.random.random() >= CHANCES[fault]:
            return False
        self.seen[fault] += 1
        return True

    @property
    def account(self):
        return self.node.engine.ledger.accounts[ACCOUNT]

    async def live(self):
        background = [asyncio.create_task(it()) for it in (self._keep_a_node_up, self._keep_trading)]
        await asyncio.sleep(1)
        moves = {self._bot: 6, self._cancel: 2, self._halt: 0.6, self._operate: 0.6}
        started = []
        for number, move in enumerate(self.random.choices(list(moves), moves.values(), k=_MOVES)):
            started.append(asyncio.create_task(move(f"key-{number}")))
            await asyncio.sleep(self.random.choice([0, 0.1, 0.6, 1.5]))
        await asyncio.sleep(2)
        self.is_calm = True
        await asyncio.gather(*started)
        background.pop().cancel()
        await asyncio.sleep(_CALM_SECONDS)
        await self._reckon()
        assert not background[0].done(), background[0].exception()
        background[0].cancel()
        await self.node.kill()

    async def _keep_a_node_up(self):
        while True:
            node = Node(self.disk, self.venue, self.happens, self._noting(self.model.check_send))
            with suppress(Problem):
                await node.start(self.policy, 1 + self.happens("two dispatchers"))
                node.engine.writer.listeners.append(self._noting(lambda it: self.model.check_books(it.ledger, ACCOUNT)))
                self.node = node
                await node.died.wait()
            await node.kill()
            await asyncio.sleep(self.random.choice([0, 0.3, 0.3, 3]))

    def _noting(self, check):
        """The gateway survives what a broker or a listener raises, so a failed check is kept for later."""

        def checked(argument):
            try:
                check(argument)
            except Exception as error:
                self.broken.append(error)

        return checked

    async def _keep_trading(self):
        while True:
            await asyncio.sleep(0.5)
            self.venue.tick()

    async def _bot(self, key):
        actions = []
        for ticker in self.random.sample(list(PRICES), self.random.choice([1, 2, 2, 3])):
            side = self.random.choice(["buy", "buy", "sell"] if actions or ticker == "SPY" else ["buy", "sell", "sell"])
            limit = {"limit_price": str(PRICES[ticker]), "time_in_force": "gtc"} if self.random.random() < 0.4 else {}
            actions.append({"ticker": ticker, "action": side, "pct": self.random.choice([10, 30, 50, 100]), **limit})
        submission = Submission(ACCOUNT, batch(*actions), key=key)
        for _ in range(100):
            if node := self.node:
                with suppress(Problem):
                    reply = await node.engine.decide(submission)
                    assert self.acknowledged.setdefault(key, reply.body) == reply.body, "one key, two decisions"
                    self.seen["repeated key"] += reply.repeated
                    if not self.happens("lost reply"):
                        return
            await asyncio.sleep(0.4)
        raise AssertionError("a bot was never answered")

    async def _try(self, command, *args):
        if self.node:
            with suppress(Problem):
                await self.node.run(command, *args)
                self.seen[command.__name__] += 1

    async def _cancel(self, _):
        if self.node and self.account.orders:
            await self._try(cancel, ACCOUNT, self.random.choice(list(self.account.orders)), "on request")

    async def _halt(self, _):
        await self._try(set_state, Target("all"), self.random.choice(["reducing", "halted"]), "ada", "a drill")
        await asyncio.sleep(1)
        await self._try(set_state, Target("all"), "active", "ada", "all clear")

    async def _operate(self, _=None):
        """What the manual asks of an operator, who can see the broker's own records."""
        for id, tracked in list(self.account.orders.items()) if self.node else ():
            ticket = self.venue.ticket(id)
            if tracked.status == "unknown" and ticket is None:
                await self._try(resolve, ACCOUNT, id, None, "ada", "it is not there")
        await self._try(adopt, ACCOUNT, "ada", "checked")

    def _matches(self):
        books, venue = self.account.portfolio, self.venue
        ours = books.cash, {ticker: it.quantity for ticker, it in books.positions.items()}
        open_there = {it.order.id for it in venue.tickets if it.is_open} - self.account.broker.foreign_orders
        open_here = {id for id, tracked in self.account.orders.items() if tracked.status != "new"}
        return (*ours, open_here) == (venue.cash, nonzero(venue.positions), open_there)

    async def _reckon(self):
        if self.broken:
            raise self.broken[0]
        self.model.check_books(await self.node.engine.store.load(), ACCOUNT)
        stored = self.disk.execute("SELECT key, reply FROM decisions").fetchall()
        assert sorted(stored) == sorted(self.acknowledged.items()), "an acknowledged decision was lost or doubled"
        assert self.model.admitted().keys() == self.model.orders.keys(), "an admitted order was lost"
        for id, order in self.model.orders.items():
            self._check_fate(id, order)
        self.seen["orders admitted"] += len(self.model.orders)
        self.seen["orders at the broker"] += len(self.venue.tickets)
        control = self.node.engine.ledger.controls.get(f"account {ACCOUNT}")
        if self._matches():
            assert not self.account.broker.drift, "the books match, and a drift is shown"
            self.seen[MATCHED] += 1
            self.seen["matched, and waiting to be resumed"] += control is not None
            return
        assert control and control.tripped in ("drift", "order_unknown"), "the books differ, and nothing stopped"
        self.seen[f"ended stopped: {control.tripped}"] += 1
        for _ in range(2):
            await self._operate()
            await asyncio.sleep(5)
        assert self._matches(), "an operator could not bring the books back"
        assert not self.broken, self.broken

    def _check_fate(self, id, order):
        ticket, tracked = self.venue.ticket(id), self.account.orders.get(id)
        if ticket is None:
            is_waiting = tracked and any(sell in self.account.orders for sell in order.funded_by)
            assert not order.quantity, f"order {id} has a fill that never happened"
            assert order.ending or is_waiting or tracked.status == "unknown", f"order {id} was lost"
            if order.is_sent and order.ending:
                assert order.reason.startswith("resolved by"), f"order {id} was given up without evidence"
            return
        booked, real = (order.quantity, order.value), (ticket.now.filled_quantity, ticket.now.filled_value)
        # An operator who steps in may settle a fill by adoption.
        if self.model.adoptions == 1:
            assert (booked, not order.ending) == (real, ticket.is_open), f"order {id} is not as the broker has it"
        assert booked <= real, f"order {id} has a fill that never happened"
