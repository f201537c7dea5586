"""Exits through a faulty broker, a failing store and crashes, in seeded histories."""

import asyncio
from decimal import Decimal

from structlog.testing import capture_logs

from contracts.controls import Target
from contracts.market import Quote
from gateway.core.breakers import set_state
from gateway.core.decide import Submission, decide
from gateway.core.events import OrderPlaced
from gateway.core.journal import decode_entry
from gateway.core.ledger import Ledger
from gateway.core.quotes import take_quotes
from tests.harness import batch, buy, sell
from tests.runtime.node import ACCOUNT, on_fake_time
from tests.runtime.rereading import replayed, verified
from tests.runtime.simulation import History


class Protected(History):
    async def live(self):
        background = [asyncio.create_task(it()) for it in (self._keep_a_node_up, self._keep_trading)]
        for number in range(40):
            await asyncio.sleep(self.random.choice([0.1, 0.6, 1.5]))
            await self.random.choice([self._bot] * 4 + [self._quote] * 4 + [self._operate, self._halt])(str(number))
        for task in background:
            task.cancel()
        await self.node.kill()

    async def _operate(self, _):
        await self.operator.settle_with_broker()

    async def _halt(self, _):
        await self.attempt(set_state, Target("all"), self.random.choice(["reducing", "halted"]), "ada", "a drill")
        await asyncio.sleep(1)
        await self.attempt(set_state, Target("all"), "active", "ada", "all clear")

    async def _bot(self, key):
        protected = buy("SPY", quantity=self.random.choice([2, 7]), stop_loss="3%", take_profit="3%")
        action = self.random.choice([protected] * 3 + [sell("SPY", pct=50), sell("SPY", pct=100, limit_price=520)])
        await self.attempt(decide, Submission(ACCOUNT, batch(action), key=key))

    async def _quote(self, _):
        price = Decimal(self.random.choice([470, 490, 500, 510, 530]))
        await self.attempt(take_quotes, {"SPY": Quote(price, price)})

    def check(self):
        """At every event of the journal, as it was stored."""
        ledger, fired = Ledger(), 0
        for (body,) in self.disk.execute("SELECT body FROM journal ORDER BY seq"):
            for event in (entry := decode_entry(body)).events:
                if isinstance(event, OrderPlaced) and event.exit_id:
                    account, fired = ledger.accounts[ACCOUNT], fired + 1
                    assert event.order.quantity <= account.exits[event.exit_id].quantity
                    assert event.order.quantity <= account.portfolio.free_quantity("SPY")
                    assert account.exits[event.exit_id].order_id is None
                event.apply(ledger, entry.time)
                for account in ledger.accounts.values():
                    assert sum(it.quantity for it in account.exits.values()) <= max(
                        0, account.portfolio.quantity("SPY")
                    )
        return fired


def test_exits_never_oversell_and_their_history_verifies_and_replays():
    fired = 0
    for seed in range(180, 200):
        with capture_logs() as logs:
            on_fake_time((history := Protected(seed)).live())
        assert (history.broken, [it for it in logs if it.get("exc_info")]) == ([], []), seed
        fired += history.check()
        asyncio.run(verified(history.disk))
        for policy in (None, history.policy):
            changes, summary = asyncio.run(replayed(history.disk, policy))
            (it,) = summary.accounts
            assert (changes, summary.notes, it.equity_after) == ([], [], it.equity_before), seed
    assert fired > 20
