"""Keeps a delivery running for each destination in the configuration, so that none waits for another."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import structlog

from contracts.problems import Problem
from gateway.config import Config
from gateway.config.notify import Destination
from gateway.notify.delivery import Delivery, LockLost
from gateway.notify.senders import NotDelivered, Unusable, sender_for
from gateway.runtime.engine import Engine
from gateway.runtime.settings import Settings
from gateway.storage import StoreError

log = structlog.get_logger()

_RETRY_SECONDS = 1
_SAVE_SECONDS = 2


def check_destinations(config: Config) -> None:
    try:
        for name, destination in config.notify.items():
            sender_for(name, destination)
    except Unusable as error:
        raise Problem("invalid_policy", str(error)) from None


@asynccontextmanager
async def notifying(engine: Engine, settings: Settings, own_url: str) -> AsyncIterator[None]:
    task = asyncio.create_task(_follow_reloads(engine, settings, own_url))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _follow_reloads(engine: Engine, settings: Settings, own_url: str) -> None:
    running: dict[tuple[str, Destination, str], asyncio.Task[None]] = {}
    # No browser can open the address that means every address.
    own_url = own_url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    async with asyncio.TaskGroup() as group:
        while True:
            config, first_seq = settings.config, settings.applied_after
            wanted = [(name, it, config.public_url or own_url) for name, it in config.notify.items()]
            # One that is unchanged runs on, since a send that was cut off would be repeated.
            for key in [it for it, task in running.items() if it not in wanted or task.done()]:
                running[key].cancel()
                await asyncio.wait([running.pop(key)])
                engine.notify_errors.pop(key[0], None)
            running |= {it: group.create_task(_deliver(engine, *it, first_seq)) for it in wanted if it not in running}
            await settings.reloaded(config)


async def _deliver(engine: Engine, name: str, destination: Destination, url: str, first_seq: int) -> None:
    delivery = Delivery(engine, name, destination, await asyncio.to_thread(sender_for, name, destination), url)
    while True:
        try:
            if await delivery.leads():
                await delivery.run(first_seq)
            engine.notify_errors.pop(name, None)
        except NotDelivered:
            return  # It answered 410. A reload or a restart tries it again.
        except asyncio.CancelledError:
            with suppress(TimeoutError):
                await asyncio.wait_for(delivery.save(), _SAVE_SECONDS)
            raise
        except (StoreError, LockLost):
            pass
        except Exception as error:
            if engine.notify_errors.get(name) != type(error).__name__:
                log.exception("notify_failed", destination=name, error=type(error).__name__)
            engine.notify_errors[name] = type(error).__name__
        await asyncio.sleep(_RETRY_SECONDS)
