"""Keeps a dispatcher and the feeds running for each account that has a broker, so none waits for another."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import structlog

from contracts.amounts import own_arithmetic
from executors.protocol import BarHistory, Broker, BrokerError
from gateway.config import AccountSettings
from gateway.core.quotes import take_feed
from gateway.core.transaction import Transaction
from gateway.runtime.announcements import Announcements
from gateway.runtime.bar_feed import BarFeed
from gateway.runtime.broker_connection import PLACES, BrokerConnection, logging_failures
from gateway.runtime.dispatcher import Dispatcher
from gateway.runtime.engine import Engine

log = structlog.get_logger()

Connect = Callable[[str, AccountSettings], Broker]

_IDLE_SECONDS = 0.1
_RETRY_SECONDS = 1
_START_SECONDS = 5
_STOP_SECONDS = 5
# With the other waits, it fits in the 60 s that the files in deploy/ allow for a stop.
_LONGEST_SEND_SECONDS = 25


def _executor_settings(settings: AccountSettings) -> tuple[object, ...]:
    """The settings that an executor is built from. A change in them needs a new executor."""
    return settings.connection, settings.broker_timeout, settings.funding_interval


async def _until(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


class _AccountTasks:
    """One account's tasks. Among several nodes, only the one that holds the account's lock does anything."""

    def __init__(
        self, engine: Engine, name: str, settings: AccountSettings, broker: Broker, places: asyncio.Semaphore
    ) -> None:
        self._executor_settings = _executor_settings(settings)
        self.connection = BrokerConnection(engine, name, broker, places=places)
        self._wake_dispatching, self._wake_protecting = asyncio.Event(), asyncio.Event()
        self._broker = broker
        self._dispatcher: Dispatcher | None = None
        self._feed = BrokerConnection(engine, name, broker, None if settings.is_paper else {})
        self._stopping = asyncio.Event()
        self._feeding = [asyncio.create_task(self._repeat(self._feed_quotes))]
        self._announcements = Announcements(self._feed if settings.is_paper else self.connection)
        if self.connection.lists_actions:
            self._feeding.append(asyncio.create_task(self._repeat(self._announcements.poll)))
        if isinstance(broker, BarHistory):
            bars = BarFeed(
                BrokerConnection(engine, name, broker, {}), self._feed if settings.is_paper else self.connection
            )
            engine.bar_feeds[name] = bars.fetch
            self._feeding.append(asyncio.create_task(self._repeat(bars.step)))
        if settings.is_paper:
            engine.feeds[name] = self._quote
        loops = () if settings.is_paper else (self._protect, self._dispatch)
        self._dispatching = [asyncio.create_task(self._repeat(work)) for work in loops]

    @property
    def is_current(self) -> bool:
        """Whether the policy still has this executor's settings. If not, no further order may go through it."""
        settings = self.connection.engine.ledger.policy.accounts.get(self.connection.name)
        return settings is not None and _executor_settings(settings) == self._executor_settings

    async def has_started(self) -> bool:
        has_reconciled = not self._dispatching or (self._dispatcher and self._dispatcher.has_reconciled)
        if has_reconciled and self._announcements.has_asked:
            return True
        return not await self.connection.engine.store.database.leads(self.connection.name)

    def wake(self) -> None:
        self._wake_protecting.set()
        self._wake_dispatching.set()

    async def stop(self) -> None:
        """Stop the tasks. A send under way gets time to finish, or its order would be left unknown."""
        self._stopping.set()
        self.connection.engine.feeds.pop(self.connection.name, None)
        self.connection.engine.bar_feeds.pop(self.connection.name, None)
        self.wake()
        for task in self._feeding:
            task.cancel()
        if sending := self._sending():
            await asyncio.wait(sending, timeout=_STOP_SECONDS + self._seconds_to_send())
        for task in (sending := self._sending()):
            task.cancel()
        await asyncio.wait([*self._feeding, *sending])
        self.connection.forget_failures()
        try:
            with own_arithmetic():
                await asyncio.wait_for(self._broker.close(), _STOP_SECONDS)
        except Exception as error:
            # It must not keep other accounts from being stopped or started.
            log.warning("broker_close_failed", account=self.connection.name, error=type(error).__name__)

    def _seconds_to_send(self) -> float:
        """What an order that awaits its broker's first answer may still take."""
        ledger, name = self.connection.engine.ledger, self.connection.name
        settings = ledger.policy.accounts.get(name)
        if settings is None or all(it.status != "sent" for it in ledger.accounts[name].orders.values()):
            return 0
        return min(settings.broker_timeout.total_seconds(), _LONGEST_SEND_SECONDS)

    def _sending(self) -> list[asyncio.Task[None]]:
        return self._dispatching + (self._dispatcher.tasks if self._dispatcher else [])

    async def _repeat(self, work: Callable[[], Awaitable[None]]) -> None:
        connection = self.connection
        while not self._stopping.is_set():
            with logging_failures(connection.name):
                if await connection.engine.store.database.leads(connection.name) and self.is_current:
                    await work()
                    continue
                # A protective sell that is under way ends first, so that `stop` still finds it.
                if self._dispatcher and (tasks := self._dispatcher.tasks):
                    await asyncio.wait(tasks)
                self._dispatcher = None
                connection.forget_failures()
            await _until(self._stopping, _RETRY_SECONDS)

    async def _dispatch(self) -> None:
        self._dispatcher = self._dispatcher or Dispatcher(self.connection)
        self._wake_dispatching.clear()
        if not await self._dispatcher.step():
            await _until(self._wake_dispatching, _IDLE_SECONDS)
        await asyncio.sleep(0)

    async def _protect(self) -> None:
        self._wake_protecting.clear()
        if self._dispatcher:
            self._dispatcher.protect()
        await _until(self._wake_protecting, _IDLE_SECONDS)

    async def _feed_quotes(self) -> None:
        connection = self._feed
        await self._quote(connection.followed)
        await asyncio.sleep(connection.engine.ledger.settings(connection.name).quotes_every.total_seconds())

    async def _quote(self, tickers: list[str]) -> None:
        if quotes := await self._announcements.cleared(await self._feed.quotes(tickers)):
            await self._feed.engine.run(lambda tx: take_feed(tx, quotes))


class BrokerSupervisor:
    def __init__(self, engine: Engine, connect: Connect) -> None:
        self._engine = engine
        self._connect = connect
        self._tasks: dict[str, _AccountTasks] = {}
        self._places = asyncio.Semaphore(PLACES)
        self._supervising: asyncio.Task[None] | None = None
        engine.writer.listeners.append(self._wake)

    async def start(self) -> None:
        """Start the tasks, and wait briefly for the first reconciliations and corporate actions."""
        await self._match_policy()
        self._supervising = asyncio.create_task(self._supervise())
        for _ in range(int(_START_SECONDS / _IDLE_SECONDS)):
            if all([await tasks.has_started() for tasks in list(self._tasks.values())]):
                return
            await asyncio.sleep(_IDLE_SECONDS)

    async def stop(self) -> None:
        if self._supervising:
            self._supervising.cancel()
            await asyncio.wait([self._supervising])
        await asyncio.gather(*(tasks.stop() for tasks in self._tasks.values()))

    def _wake(self, tx: Transaction) -> None:
        for name in self._tasks.keys() & tx.ledger.owned:
            self._tasks[name].wake()

    async def _supervise(self) -> None:
        revision = self._engine.ledger.revision
        while True:
            await asyncio.sleep(_IDLE_SECONDS)
            if revision != (revision := self._engine.ledger.revision):
                await self._match_policy()

    async def _match_policy(self) -> None:
        """Stop the tasks of accounts whose broker settings changed, and start those that are missing."""
        for name, tasks in list(self._tasks.items()):
            if not tasks.is_current:
                await self._tasks.pop(name).stop()
        wanted = {name: it for name, it in self._engine.ledger.policy.accounts.items() if it.connection}
        for name in wanted.keys() - self._tasks.keys():
            try:
                broker = self._connect(name, wanted[name])
                self._tasks[name] = _AccountTasks(self._engine, name, wanted[name], broker, self._places)
            except BrokerError as error:
                self._engine.broker_errors[name] = str(error)
                log.error("broker_unusable", account=name, error=str(error))
