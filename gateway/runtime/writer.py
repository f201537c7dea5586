"""The single writer: commands run one after another, and all that were waiting share one commit."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any, TypeVar

import structlog
from msgspec import Struct
from msgspec.structs import replace

from contracts.problems import Problem
from gateway.core.corporate_actions import apply_due
from gateway.core.ledger import Ledger
from gateway.core.transaction import ConversationIndex, Key, Reply, Speaker, Transaction
from gateway.runtime.unstored_halts import UnstoredHalts
from gateway.storage import Store, StoreError
from gateway.storage.conversations import conversation_index
from gateway.storage.database import SqlTransaction

log = structlog.get_logger()

_T = TypeVar("_T")

# A job weighs about one for each action or kilobyte, and never less than `_LEAST_WEIGHT`.
_LEAST_WEIGHT = 10
_BATCH_WEIGHT = 2_000
_QUEUE_WEIGHT = 40_000
_URGENT_JOBS = 200
_RESERVED_JOBS = 200
_HALT_NOT_STORED = (
    "the halt is in force on this node, but the store could not commit. It will be stored ahead of this node's next"
    " write; until then other nodes do not know of it and a restart would lose it, so send it again until it succeeds"
)


class _Job(Struct):
    command: Callable[[Transaction], Any]
    key: Key | None
    speaker: Speaker | None
    weight: int
    future: asyncio.Future[Any]
    or_halt: Callable[[Transaction], object] | None = None
    result: Any = None
    error: Exception | None = None


class Writer:
    def __init__(self, store: Store, ledger: Ledger, clock: Callable[[], datetime]) -> None:
        self.ledger = ledger
        """Only ever what has been committed."""
        self.listeners: list[Callable[[Transaction], None]] = []
        """Told of each commit, after it is durable."""
        self.unstored = UnstoredHalts()
        self.failing = False
        self.failures = 0
        self._store = store
        self._clock = clock
        self._urgent: deque[_Job] = deque()
        self._queue: deque[_Job] = deque()
        self._weight = 0
        self._has_work = asyncio.Event()
        self._write_lock = asyncio.Lock()
        self._stopping = False
        self._task = asyncio.create_task(self._serve())

    @property
    def waiting(self) -> int:
        return len(self._urgent) + len(self._queue)

    def run(
        self,
        command: Callable[[Transaction], _T],
        *,
        key: Key | None = None,
        speaker: Speaker | None = None,
        weight: int = 0,
        urgent: bool = False,
        reserved: bool = False,
        or_halt: Callable[[Transaction], object] | None = None,
    ) -> asyncio.Future[_T]:
        """Queue a command, whose future resolves once it is durable. An urgent one goes ahead of even a full queue.

        `reserved` is for an operator's halt: it has places that other urgent work cannot fill. If the commit fails,
        the states that `or_halt` would tighten hold on this node all the same, and are stored ahead of the next write.
        """
        if self._stopping:
            raise Problem("stopping", "the gateway is stopping; nothing was done, so send the request again")
        if len(self._urgent) >= _URGENT_JOBS + reserved * _RESERVED_JOBS if urgent else self._weight >= _QUEUE_WEIGHT:
            raise Problem("overloaded", "the queue is full; nothing was done, so send the request again shortly")
        future = asyncio.get_running_loop().create_future()
        job = _Job(command, key, speaker, max(weight, _LEAST_WEIGHT), future, or_halt)
        (self._urgent if urgent else self._queue).append(job)
        self._weight += job.weight
        self._has_work.set()
        return job.future

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[SqlTransaction]:
        """A database transaction between two batches, for tables outside the journal. Orders wait while it is open."""
        try:
            async with self._write_lock, self._store.database.transaction() as transaction:
                yield transaction
        except StoreError:
            self.failing = True
            raise

    async def follow(self) -> None:
        """Publish what other nodes commit, until cancelled. A write still catches up, under the lock."""
        store = self._store
        while True:
            reader = await store.database.changed()
            try:
                self._publish(await store.refresh(reader, self.ledger))
            except Exception as error:
                if not self.failing:
                    log.error("follow_failed", error=str(error), exc_info=not isinstance(error, StoreError))
                # A node that cannot tell how old its ledger is, is not ready. The next commit that works clears it.
                self.failing = True

    async def stop(self) -> None:
        """Finish what is queued, and take no more."""
        if self.unstored.controls and not self._stopping:
            # One last try. Its failure is logged below, and nobody waits for its answer.
            self.run(lambda _: None, urgent=True, reserved=True).cancel()
        self._stopping = True
        self._has_work.set()
        await self._task
        for control in self.unstored.controls.values():
            log.error("halt_lost", target=str(control.target), state=control.state, by=control.by)

    async def _serve(self) -> None:
        while self.waiting or not self._stopping:
            if not self.waiting:
                self._has_work.clear()
                await self._has_work.wait()
                continue
            batch = self._take_batch()
            try:
                await self._commit(batch)
            except Exception as error:
                self._fail(batch, error)
            for job in batch:
                _resolve(job)

    def _take_batch(self) -> list[_Job]:
        batch: list[_Job] = []
        floor = self._weight - _BATCH_WEIGHT
        while self.waiting and self._weight > floor:
            batch.append((self._urgent or self._queue).popleft())
            self._weight -= batch[-1].weight
        return batch

    async def _commit(self, batch: list[_Job]) -> None:
        store = self._store
        async with self.transaction() as transaction:
            # A commit that reported failure may have landed all the same.
            if self.failing or store.database.shared:
                self._publish(await store.refresh(transaction, self.ledger))
            replies = await store.replies(transaction, {job.key for job in batch if job.key})
            indexes = {
                it: await conversation_index(transaction, it) for it in {job.speaker for job in batch if job.speaker}
            }
            tx = self._run_batch(batch, replies, indexes)
            if not tx.changes:
                if not self.failing:
                    return
                await store.database.require_room()
            await store.commit(transaction, tx)
        self.ledger, self.failing = _newest(self.ledger, tx.ledger), False
        self.unstored.controls.clear()
        for listener in self.listeners:
            try:
                listener(tx)
            except Exception:
                log.exception("listener_failed")

    def _publish(self, stored: Ledger) -> None:
        if stored.revision > self.ledger.revision:
            log.info("policy_followed", revision=stored.revision)
        self.ledger = _newest(self.ledger, stored)

    def _run_batch(
        self, batch: list[_Job], replies: dict[Key, Reply], indexes: dict[Speaker, ConversationIndex]
    ) -> Transaction:
        """Run the batch in a new transaction. If a job fails after making changes, start again without that job."""
        now = self._clock()
        while True:
            tx = Transaction(self.ledger, now, replies, indexes)
            self.unstored.apply(tx)
            apply_due(tx)
            if all(_attempt(job, tx) for job in batch if job.error is None):
                return tx

    def _fail(self, batch: list[_Job], error: Exception) -> None:
        self.failing = True
        self.failures += 1
        log.error("commit_failed", error=str(error), exc_info=not isinstance(error, StoreError))
        detail = "the store could not commit; send the request again, with the same Idempotency-Key"
        for job in batch:
            job.error = Problem("store_unavailable", detail)
            try:
                if job.or_halt and self.unstored.hold(job.or_halt, self.ledger, self._clock()):
                    job.error = Problem("store_unavailable", _HALT_NOT_STORED, in_force="this_node")
            except Exception as refusal:
                job.error = refusal


def _newest(published: Ledger, found: Ledger) -> Ledger:
    """The newer books and the newer quotes of two ledgers. A read and a commit can finish in either order."""
    books = found if found.seq >= published.seq else published
    prices = found if found.quotes_version >= published.quotes_version else published
    return books if books is prices else replace(books, quotes=prices.quotes, quotes_version=prices.quotes_version)


def _attempt(job: _Job, tx: Transaction) -> bool:
    """Run a job. False when it failed after changing the transaction, which must then be discarded."""
    changes = tx.changes
    try:
        job.result = job.command(tx)
        tx.end_entry()
    except Exception as error:
        job.error = error
        return tx.changes == changes
    return True


def _resolve(job: _Job) -> None:
    if job.future.cancelled():
        return
    if job.error is None:
        job.future.set_result(job.result)
    else:
        job.future.set_exception(job.error)
