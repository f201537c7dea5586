"""Writes the statistics in the background, about once a second."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta
from typing import Self

from msgspec import Struct

from contracts.actions import ContractRules
from contracts.decisions import Decision
from gateway.core.records import Labels
from gateway.monitoring import equity_curves as curves
from gateway.monitoring import stats_buckets as buckets
from gateway.monitoring.check_sampler import Sampler
from gateway.monitoring.labels import CHECK_ACCOUNT
from gateway.monitoring.logs import log
from gateway.monitoring.stats_tally import LabelCap, Tally
from gateway.runtime.engine import Engine
from gateway.storage import StoreError, checks, counts, schema
from gateway.storage.database import from_micros, micros
from gateway.storage.outcomes import outcome_of
from gateway.storage.sql import MICROS, Write, prune_writes, seconds

_PAUSE_SECONDS = 1
_PRUNE_SECONDS = 5
_ENTRIES_PER_WRITE = 5000
_MOST_GROUPS = 1000
_MOST_UNWRITTEN_CELLS = 50_000


class _Group(Struct, gc=False):
    times: int
    first: datetime
    last: datetime


def _bucket_of(time: datetime) -> tuple[datetime, datetime]:
    start = from_micros(seconds(time) // buckets.FINEST * buckets.FINEST * MICROS)
    return start, start + timedelta(seconds=buckets.FINEST)


class Stats:
    """Counts decisions into the roll-ups. Stored ones are read behind a cursor that commits with their counts."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._cap = LabelCap()
        self._groups: dict[tuple[str, Labels, str], _Group] = {}
        self._bucket = _bucket_of(engine.clock())
        self._unstored = Tally(self._cap)
        self._sampler = Sampler()
        self._curves = curves.CurveRecorder()
        self._prunings = 0
        self._turn = 0

    def count(self, account: str, labels: Labels, decision: Decision) -> None:
        """Count a decision that is not stored. It never waits, and a crash loses the last second of these."""
        self._count((account, labels, outcome_of(decision)), self._engine.clock())

    def count_check(
        self, labels: Labels, decision: Decision, response: bytes, rules: ContractRules | None = None
    ) -> None:
        """Count a check, and offer its text to the sample if anything in it was turned down."""
        outcome, now = outcome_of(decision), self._engine.clock()
        self._count((CHECK_ACCOUNT, labels, outcome), now)
        if decision.status != "admitted":
            self._sampler.offer(labels, decision, outcome, response, now, self._engine.ledger.revision, rules)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        """Write in the background until exit, and once more then."""
        stopping = asyncio.Event()
        task = asyncio.create_task(self._keep_writing(stopping))
        try:
            yield self
        finally:
            stopping.set()
            await task
            await self._try_flush()

    async def flush(self) -> bool:
        """Write what is due, in one commit. True when stored decisions are still waiting to be counted."""
        self._tally_groups()
        unstored, self._unstored = self._unstored, Tally(self._cap)
        try:
            return await self._write(unstored)
        except StoreError:
            if len(unstored) <= _MOST_UNWRITTEN_CELLS:
                self._unstored.absorb(unstored)
            raise

    async def _write(self, unstored: Tally) -> bool:
        # Before any wait, so that the sample holds no check that these counts lack.
        database, writes = self._engine.store.database, self._samples(self._engine.clock())
        counted, last = await counts.cursor(database)
        through, tally = min(last, counted + _ENTRIES_PER_WRITE), Tally(self._cap)
        if through > counted:
            for row in await counts.decision_groups(database, counted, through, buckets.FINEST):
                tally.add(row[:4], *row[4:])
        if unstored:
            writes += counts.count_writes(unstored.cells())
        stored = [*counts.count_writes(tally.cells()), counts.cursor_write(through)] if through > counted else []
        if writes or stored:
            self._turn += 1
            writes += counts.rollup_writes(self._turn, buckets.KEPT)
            async with self._engine.writer.transaction() as transaction:
                # Another node may have counted the same decisions meanwhile.
                if stored and (await counts.cursor(transaction))[0] == counted:
                    writes += stored
                await transaction.commit(writes)
        return through < last

    def _samples(self, now: datetime) -> list[Write]:
        sampler, self._sampler = self._sampler, Sampler()
        writes = checks.sample_writes(sampler.samples) + self._curves.sample(self._engine.ledger, now)
        if (due := seconds(now) // _PRUNE_SECONDS) != self._prunings:
            self._prunings = due
            writes += prune_writes(schema.COUNTS, buckets.KEPT, now) + prune_writes(schema.EQUITY, curves.KEPT, now)
        return writes

    def _count(self, key: tuple[str, Labels, str], now: datetime) -> None:
        # A group is counted in one bucket, so it must not reach across an edge.
        if not self._bucket[0] <= now < self._bucket[1]:
            self._tally_groups()
            self._bucket = _bucket_of(now)
        if (group := self._groups.get(key)) is not None:
            group.times += 1
            group.last = now
            return
        if len(self._groups) >= _MOST_GROUPS:
            self._tally_groups()
        self._groups[key] = _Group(1, now, now)

    def _tally_groups(self) -> None:
        for (account, labels, outcome), group in self._groups.items():
            source = account, labels.bot, labels.model, labels.prompt
            self._unstored.add(source, outcome, group.times, micros(group.first), micros(group.last))
        self._groups.clear()

    async def _keep_writing(self, stopping: asyncio.Event) -> None:
        while not stopping.is_set():
            if not await self._try_flush():
                with suppress(TimeoutError):
                    await asyncio.wait_for(stopping.wait(), _PAUSE_SECONDS)

    async def _try_flush(self) -> bool:
        try:
            return await self.flush()
        except Exception as error:
            log.warning("statistics_delayed", error=str(error), exc_info=not isinstance(error, StoreError))
            return False
