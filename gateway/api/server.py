"""Starts a whole gateway, and stops it in order."""

import asyncio
import gc
import os
import signal
import sys
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web
from msgspec import Struct

from contracts.problems import Problem
from gateway.api.app import create_app
from gateway.api.listener import listening
from gateway.config import Config
from gateway.config.endpoints import is_loopback
from gateway.core.restore import Copy
from gateway.llm.models import Models
from gateway.llm.transport import MissingKey
from gateway.monitoring.commit_log import log_commit
from gateway.monitoring.logs import log
from gateway.monitoring.metrics import Metrics
from gateway.monitoring.scorecard_blocks import BlockWriter
from gateway.monitoring.scorecard_returns import return_gauge
from gateway.monitoring.stats import Stats
from gateway.notify.notifier import check_destinations, notifying
from gateway.runtime.broker_supervisor import BrokerSupervisor
from gateway.runtime.connect import connect
from gateway.runtime.engine import Engine, utc_now
from gateway.runtime.settings import Settings, check_brokers
from gateway.runtime.strategies import keep_offering
from gateway.storage import Store, StoreError, open_store

_T = TypeVar("_T")
# The loop and SQLite's thread give up the GIL at each system call, and by default would wait 5 ms to get it back.
_SWITCH_SECONDS = 0.0001
# Nearly all that a commit allocates is freed when it ends, so a collection in the middle of one finds nothing.
_ALLOCATIONS_A_COLLECTION = 20_000


class CannotStart(Exception):
    """The gateway could not start. The message names the cause and the fix."""


class Server(Struct, frozen=True):
    url: str
    engine: Engine
    settings: Settings
    stats: Stats


@asynccontextmanager
async def serving(
    config: Config,
    db: str,
    host: str = "127.0.0.1",
    port: int = 0,
    clock: Callable[[], datetime] = utc_now,
    *,
    config_path: Path | None = None,
    stopwatch: Callable[[], float] = time.monotonic,
    force: bool = False,
    restored: bool = False,
) -> AsyncIterator[Server]:
    """Run a gateway. On exit, requests in flight are answered and committed before the store closes."""
    if not config.tokens and not is_loopback(host):
        why = "without tokens the gateway serves loopback only; make one with `ordergate token`"
        raise CannotStart(f"cannot listen on {host}: {why}")
    async with AsyncExitStack() as stack:
        try:
            await check_brokers(config.policy)
            check_destinations(config)
            store = await open_store(db)
            stack.push_async_callback(store.close)
            ledger, copy = await store.load(), await _copy_of(store, restored, clock())
            engine = Engine(store, ledger, clock)
            stack.push_async_callback(engine.stop)
            metrics = Metrics(engine, has_model=config.model is not None, readers=[return_gauge])
            models = Models(config.model, metrics.models.count_call, stopwatch)
            stack.push_async_callback(models.close)
            settings = Settings(engine, config, config_path, check_destinations)
            engine.writer.listeners += [metrics.count_commit, log_commit]
            await settings.start(copy, force=force)
            supervisor = BrokerSupervisor(engine, connect)
            stack.push_async_callback(supervisor.stop)
            await supervisor.start()
        except (StoreError, Problem, MissingKey) as error:
            raise CannotStart(str(error)) from error
        stack.callback(asyncio.create_task(keep_offering(engine)).cancel)
        stats = await stack.enter_async_context(Stats(engine).running())
        await stack.enter_async_context(BlockWriter(engine).running())
        app = create_app(engine, metrics, settings, stats, models)
        url = await _listen(stack, app, host, port)
        await stack.enter_async_context(notifying(engine, settings, url))
        yield Server(url, engine, settings, stats)


def run(main: Coroutine[Any, Any, _T]) -> _T:
    """`asyncio.run`, on uvloop where it is installed, and with the interpreter set up for serving."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_ALLOCATIONS_A_COLLECTION)
    try:
        import uvloop
    except ImportError:
        return asyncio.run(main)
    return uvloop.run(main)


def stop_signal() -> asyncio.Event:
    """An event that SIGTERM or Ctrl-C sets."""
    return _set_on("SIGTERM", "SIGINT")


def reload_signal() -> asyncio.Event:
    """An event that SIGHUP sets."""
    return _set_on("SIGHUP")


async def keep_reloading(settings: Settings, wanted: asyncio.Event) -> None:
    while await wanted.wait():
        wanted.clear()
        try:
            # A refusal has been logged, and a signal has nobody to answer.
            with suppress(Problem):
                await settings.reload()
        except Exception:
            log.exception("reload_failed")


def _set_on(*signals: str) -> asyncio.Event:
    event = asyncio.Event()
    for name in signals:
        # Windows has no SIGHUP, and its event loop takes no handlers.
        with suppress(KeyError, NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(signal.Signals[name], event.set)
    return event


async def _copy_of(store: Store, is_declared: bool, now: datetime) -> Copy | None:
    name = await store.database.copy_name()
    return Copy(name, await store.last_written() or now, is_declared) if name or is_declared else None


async def _listen(stack: AsyncExitStack, app: web.Application, host: str, port: int) -> str:
    try:
        return await stack.enter_async_context(listening(app, host, port))
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise CannotStart(f"cannot listen on {host} port {port}: {why}; give another --port or --host") from error
