"""Calls an account's executor from a command, with no gateway running."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import asdict

from contracts.amounts import own_arithmetic
from contracts.brokers import Inspection
from contracts.findings import shortened
from executors.keys import redacted
from executors.protocol import Broker, BrokerError, Inspectable
from gateway.config import AccountSettings
from gateway.config.brokers import AlpacaSettings
from gateway.runtime.connect import connect

_T = TypeVar("_T")
_LONGEST_TEXT = 300


class Connection(Struct, frozen=True):
    broker: Broker
    settings: AccountSettings

    async def call(self, request: Callable[[], Awaitable[_T]], timeouts: int = 1) -> _T:
        """Any failure becomes a `BrokerError` that is safe to print."""
        seconds = self.settings.broker_timeout.total_seconds() * timeouts
        try:
            async with asyncio.timeout(seconds):
                with own_arithmetic():
                    return await request()
        except BrokerError as error:
            raise BrokerError(self.shown(str(error))) from None
        except TimeoutError:
            raise BrokerError(f"the broker did not answer within {seconds:g} s") from None
        except Exception as error:
            # A third party's message may quote a key.
            raise BrokerError(f"the executor raised {type(error).__name__}") from None

    async def inspection(self) -> Inspection | None:
        """None from an executor that has none."""
        return await self.call(self.broker.inspect, 3) if isinstance(self.broker, Inspectable) else None

    def shown(self, text: str) -> str:
        """A broker's text, without any key that the account's settings name."""
        table = self.settings.ccxt or self.settings.alpaca or AlpacaSettings()
        variables = [it for key, it in asdict(table).items() if key.endswith("_env") and it]
        keys = [key for it in variables if (key := os.environ.get(it, "").strip())]
        return shortened(redacted(text, keys), _LONGEST_TEXT)


@asynccontextmanager
async def connected(name: str, settings: AccountSettings) -> AsyncIterator[Connection]:
    connection = Connection(connect(name, settings), settings)
    try:
        yield connection
    finally:
        with suppress(BrokerError):
            await connection.call(connection.broker.close)


def is_live(settings: AccountSettings, inspection: Inspection | None) -> bool | None:
    """True if the file or the broker says so. None when nothing says what the orders reach."""
    if any(it and it.live for it in (settings.alpaca, settings.ccxt)):
        return True
    return inspection.is_live if inspection else None
