"""The production engine and dispatcher, on a clock that jumps and a store in memory. A node can die at any step."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import cache, lru_cache

from msgspec.structs import replace

from contracts.market import Quote
from contracts.problems import Problem
from executors.protocol import BrokerError
from gateway.config import parse_config
from gateway.core.policy import apply_file
from gateway.core.quotes import take_feed, take_quotes
from gateway.core.restore import restoring
from gateway.runtime.broker_connection import BrokerConnection
from gateway.runtime.dispatcher import Dispatcher
from gateway.runtime.engine import Engine
from gateway.storage import Store, StoreError
from gateway.storage.schema import CREATE_MIGRATIONS, upgrade
from gateway.storage.sqlite import _SQL_TYPES
from tests.harness import MONDAY
from tests.runtime.fake_loop import FakeLoop
from tests.runtime.venue import PRICES

ACCOUNT = "live"
CALLS = ("submit", "lookup", "cancel", "holdings", "rules")
CRASHES = {
    f"crash {when} {what}": chance
    for when in ("before", "after")
    for what, chance in {"commit": 0.005, "submit": 0.015, "lookup": 0.004, "cancel": 0.04}.items()
} | {
    f"crash {when} {what}": chance
    for when in ("before", "after")
    for what, chance in {"holdings": 0.015, "rules": 0.04}.items()
}
STORE_FAULTS = {"commit that fails": 0.01, "commit that fails and lands": 0.01}
FUNDING_PCT, BORROW_PCT = "0.25", "36"
_QUIET_FEED = timedelta(seconds=5)
PAPER = 'executor = "paper"'
_RATES = f'funding_rate_pct = "{FUNDING_PCT}", borrow_rate_pct = "{BORROW_PCT}"'


def config(settings=""):
    instruments = "\n".join(f'{ticker} = {{ step = "0.001", {_RATES} }}' for ticker in PRICES)
    timing = 'broker_timeout = "1s"\nintent_ttl = "3s"\nunknown_timeout = "5s"\nreconcile_every = "3s"'
    return f"[instruments]\n{instruments}\n[accounts.{ACCOUNT}]\n{timing}\n{settings}\n"


@cache
def policy(settings=""):
    """No file can name the venue, which is not installed."""
    parsed = parse_config(config(settings)).policy
    if PAPER in settings:
        return parsed
    return replace(parsed, accounts=parsed.accounts | {ACCOUNT: replace(parsed.accounts[ACCOUNT], executor="venue")})


def on_fake_time(main):
    return FakeLoop().run(main)


def clock():
    return _after(asyncio.get_running_loop().time())


@lru_cache(1)
def _after(seconds):
    return MONDAY + timedelta(seconds=seconds)


@cache
def _empty_store():
    disk = sqlite3.connect(":memory:", isolation_level=None)
    for statement in (CREATE_MIGRATIONS, *upgrade(0, _SQL_TYPES)):
        disk.execute(statement)
    return disk


def new_disk():
    _empty_store().backup(disk := sqlite3.connect(":memory:"))
    return disk


class Memory:
    """A `Database`. `step` is told of each point at which it can fail, and raises to make it."""

    shared = False

    def __init__(self, disk, step=lambda *_: None):
        self._disk, self._step = disk, step

    async def fetch(self, sql, *parameters):
        return self._disk.execute(sql, parameters).fetchall()

    @asynccontextmanager
    async def transaction(self):
        yield self

    async def commit(self, writes):
        await asyncio.sleep(0)
        self._step("crash before commit", "commit that fails")
        with self._disk:
            for table, rows in writes:
                if rows:
                    self._disk.executemany(table.insert(), rows)
        self._step("crash after commit", "commit that fails and lands")

    async def require_room(self):
        pass

    async def leads(self, account):
        return True

    async def close(self):
        pass


class Node:
    """One life of a gateway process. Once dead it reaches neither the store nor the broker."""

    def __init__(self, disk, venue, happens, on_call=lambda call, order: None, clock=clock):
        self.died = asyncio.Event()
        self._venue, self._happens, self._on_call, self._clock = venue, happens, on_call, clock
        self._store, self._tasks, self._dispatchers = Store(Memory(disk, self._step)), [], []
        self.concurrent = venue.is_capable
        if venue.is_capable:
            self.lookup_many = self._relayed("lookup_many", "lookup")
        if venue.lists_history:
            self.history = self._relayed("past_orders", "holdings")
        if hasattr(venue, "payments"):
            self.payments = self._relayed("payments", "payments")

    async def start(self, policy, dispatchers=1, copy=None):
        def start_up(tx):
            with restoring(tx, copy):
                apply_file(tx, policy, "test", "keep")

        self.engine = Engine(self._store, await self._store.load(), self._clock)
        await self.run(start_up)
        if not (self._venue.market and self.engine.ledger.quotes):
            await self.run(take_quotes, {ticker: Quote(price, price) for ticker, price in PRICES.items()})
        self._dispatchers = [Dispatcher(BrokerConnection(self.engine, ACCOUNT, self)) for _ in range(dispatchers)]
        loops = self._protect, self._dispatch
        self._tasks = [asyncio.create_task(loop(it)) for it in self._dispatchers for loop in loops]
        if self._venue.market:
            self._tasks.append(asyncio.create_task(self._feed(BrokerConnection(self.engine, ACCOUNT, self._venue, {}))))

    def run(self, command, *args, **kwargs):
        return self.engine.run(lambda tx: command(tx, *args, **kwargs))

    async def kill(self):
        self.died.set()
        self._tasks += [task for it in self._dispatchers for task in it.tasks]
        for task in self._tasks:
            task.cancel()
        for task in self._tasks:
            with suppress(asyncio.CancelledError):
                await task
        await self.engine.stop()

    def __getattr__(self, call):
        """It stands between its dispatchers and the venue."""
        if call not in CALLS:
            raise AttributeError(call)
        return self._relayed(call, call)

    def _relayed(self, call, step):
        async def relayed(*args):
            self._step(f"crash before {step}")
            if call in ("submit", "cancel"):
                self._on_call(call, *args)
            answer = await getattr(self._venue, call)(*args)
            self._step(f"crash after {step}")
            return answer

        return relayed

    def _step(self, crash, fault=None):
        if self.died.is_set() or self._happens(crash):
            self.died.set()
            raise StoreError("the process is dead")
        if fault and self._happens(fault):
            raise StoreError(fault)

    @property
    def _has_account(self):
        return ACCOUNT in self.engine.ledger.policy.accounts

    async def _feed(self, connection):
        while not self.died.is_set():
            with suppress(BrokerError, Problem):
                if self._has_account and self._are_news(quotes := await connection.quotes(PRICES)):
                    await self.run(take_feed, quotes)
            await asyncio.sleep(1)

    def _are_news(self, quotes):
        """A price that stands still is only given every few seconds, which spares half of a history's commits."""
        held, now = self.engine.ledger.quotes, self._clock()
        return any(
            (it := held.get(ticker)) is None
            or (it.bid, it.ask, it.suspect) != (quote.bid, quote.ask, None)
            or not timedelta(0) <= now - it.time < _QUIET_FEED
            for ticker, quote in quotes.items()
        )

    async def _protect(self, dispatcher):
        while self.concurrent and not self.died.is_set():
            if self._has_account:
                dispatcher.protect()
            await asyncio.sleep(0.3)

    async def _dispatch(self, dispatcher):
        while not self.died.is_set():
            with suppress(BrokerError, Problem):
                if self._has_account and await dispatcher.step():
                    await asyncio.sleep(0)
                    continue
            await asyncio.sleep(0.3)
