"""The gateway without HTTP: the ledger, its writer, and the upkeep that runs every second."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime

import structlog

from contracts.action_table import WORDS
from contracts.actions import Action
from contracts.bars import BarsTaken
from contracts.decisions import Decision
from contracts.findings import Finding
from contracts.problems import Problem
from executors.protocol import BrokerError
from gateway.core.decide import Examined, Submission, decide, dry_run, prepare
from gateway.core.ledger import Ledger
from gateway.core.transaction import Reply, Transaction
from gateway.core.upkeep import run_upkeep
from gateway.runtime.checkpoints import checkpoint_if_due, keep_checkpointing
from gateway.runtime.quote_intake import QuoteIntake
from gateway.runtime.workers import run_parser
from gateway.runtime.writer import Writer
from gateway.storage import Store

log = structlog.get_logger()

_UPKEEP_SECONDS = 1
_MOST_QUOTES_ASKED = 200


def utc_now() -> datetime:
    return datetime.now(UTC)


class Engine:
    def __init__(self, store: Store, ledger: Ledger, clock: Callable[[], datetime] = utc_now) -> None:
        self.store = store
        self.clock = clock
        self.writer = Writer(store, ledger, clock)
        self.run = self.writer.run
        self.take_quotes = QuoteIntake(self.writer).take
        self.broker_errors: dict[str, str] = {}
        """By account: why a kind of call from this node to its broker is failing."""
        self.notify_errors: dict[str, str] = {}
        """By destination: why this node's notifications are not arriving."""
        self.feeds: dict[str, Callable[[list[str]], Awaitable[None]]] = {}
        """By paper account with a broker's feed: fetches and commits the quotes of some tickers."""
        self.bar_feeds: dict[str, Callable[[str, str, datetime, datetime], Awaitable[BarsTaken]]] = {}
        """By account whose broker gives bars: fetches and stores a ticker's, of one timeframe and period."""
        self._tasks = [
            asyncio.create_task(self._keep_up()),
            asyncio.create_task(keep_checkpointing(store, self.writer)),
        ]
        if store.database.shared:
            self._tasks.append(asyncio.create_task(self.writer.follow()))

    @property
    def ledger(self) -> Ledger:
        """The committed ledger, plus any halts that the store failed to commit."""
        return self.writer.unstored.over(self.writer.ledger)

    async def decide(self, submission: Submission) -> Reply:
        # A response that a model was paid for is not turned away for want of a reader.
        examined = await run_parser(
            submission.response, lambda: prepare(self.ledger, submission), always=submission.origin is not None
        )
        await self._quote_unlisted(submission.account, examined)
        actions = 0 if type(examined.result) is Finding else len(examined.result.entries)
        return await self.run(
            lambda tx: decide(tx, submission, examined),
            key=submission.scoped_key,
            weight=actions + len(submission.response) // 1024,
        )

    async def dry_run(self, submission: Submission) -> Decision:
        examined = await run_parser(submission.response, lambda: prepare(self.ledger, submission))
        await self._quote_unlisted(submission.account, examined)
        return await run_parser(
            submission.response, lambda: dry_run(self.ledger, self.clock(), submission, examined), always=True
        )

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        await self.writer.stop()
        await checkpoint_if_due(self.store, self.writer)

    async def _quote_unlisted(self, account: str, examined: Examined) -> None:
        """A feed follows only what is listed, held or on order, so any other ticker is quoted when it is named."""
        feed, ledger = self.feeds.get(account), self.ledger
        if feed is None or ledger.policy.unlisted_step is None or isinstance(examined.result, Finding):
            return
        named = {it.ticker for it in examined.result.entries if isinstance(it, Action) and WORDS[it.action].intents}
        followed = ledger.policy.instruments.keys() | ledger.accounts[account].portfolio.positions.keys()
        if wanted := sorted(named - followed - ledger.policy.listings.keys()):
            # Admission then names the quote that is missing.
            with suppress(BrokerError):
                await feed(wanted[:_MOST_QUOTES_ASKED])

    async def _keep_up(self) -> None:
        while True:
            await asyncio.sleep(_UPKEEP_SECONDS)
            try:
                # A trial first, so that an idle gateway leaves the store alone.
                run_upkeep(trial := Transaction(self.ledger, self.clock()))
                if trial.changes or self.writer.failing:
                    await self.run(run_upkeep, urgent=True)
            except Problem as problem:
                log.warning("upkeep_delayed", code=problem.code)
            except Exception:
                log.exception("upkeep_failed")
