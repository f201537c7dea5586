"""The gateway without HTTP: the ledger, its writer, and the upkeep that runs every second."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime

import structlog

from contracts.decisions import Decision
from contracts.findings import Finding
from contracts.problems import Problem
from gateway.core.decide import Submission, decide, dry_run, prepare
from gateway.core.ledger import Ledger
from gateway.core.transaction import Reply, Transaction
from gateway.core.upkeep import run_upkeep
from gateway.runtime.workers import run_parser
from gateway.runtime.writer import Writer
from gateway.storage import Store

log = structlog.get_logger()

_UPKEEP_SECONDS = 1


def utc_now() -> datetime:
    return datetime.now(UTC)


class Engine:
    def __init__(self, store: Store, ledger: Ledger, clock: Callable[[], datetime] = utc_now) -> None:
        self.store = store
        self.clock = clock
        self.writer = Writer(store, ledger, clock)
        self.run = self.writer.run
        self.broker_errors: dict[str, str] = {}
        """By account: why a kind of call from this node to its broker is failing."""
        self._tasks = [asyncio.create_task(self._keep_up())]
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
        actions = 0 if type(examined.result) is Finding else len(examined.result.entries)
        return await self.run(
            lambda tx: decide(tx, submission, examined),
            key=submission.scoped_key,
            weight=actions + len(submission.response) // 1024,
        )

    async def dry_run(self, submission: Submission) -> Decision:
        return await run_parser(submission.response, lambda: dry_run(self.ledger, self.clock(), submission))

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        await self.writer.stop()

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
