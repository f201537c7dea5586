import asyncio
from contextlib import ExitStack
from contextvars import copy_context
from pathlib import Path

import pytest

from executors.ccxt import CcxtBroker
from executors.protocol import PROTECTIVE
from gateway.config import parse_config
from gateway.runtime.connect import connect
from tests.executors.alpaca import Alpaca
from tests.executors.binance import Binance
from tests.executors.bybit import Bybit
from tests.executors.coinbase import Coinbase
from tests.executors.okx import Okx
from tests.executors.standin import KEYS


class Blocking:
    """A broker whose calls return when they are done, under a deadline as the gateway sets one."""

    def __init__(self, broker, runner, seconds):
        self.broker, self.runner, self.seconds = broker, runner, seconds

    def protectively(self, name, *args):
        context = copy_context()
        context.run(PROTECTIVE.set, True)
        return self.runner.run(asyncio.wait_for(getattr(self.broker, name)(*args), self.seconds), context=context)

    def bars(self, *args):
        async def gathered():
            return [bar async for page in self.broker.bars(*args) for bar in page]

        return self.runner.run(asyncio.wait_for(gathered(), self.seconds))

    def __getattr__(self, name):
        return lambda *args: self.runner.run(asyncio.wait_for(getattr(self.broker, name)(*args), self.seconds))


@pytest.fixture
def keys(monkeypatch):
    for variable, key in KEYS.items():
        monkeypatch.setenv(variable, key)


@pytest.fixture
def plugin(monkeypatch):
    folder = Path(__file__).parent / "plugin"
    monkeypatch.syspath_prepend(folder)
    return folder


@pytest.fixture
def alpaca():
    with Alpaca() as standin:
        yield standin


def _exchange(kind):
    @pytest.fixture(name=kind.NAME)
    def standin():
        pytest.importorskip("ccxt")
        with kind() as standin:
            yield standin

    return standin


binance, bybit, okx, coinbase = map(_exchange, (Binance, Bybit, Okx, Coinbase))


@pytest.fixture
def connected(keys):
    """Connects the account `main` of a configuration."""
    with asyncio.Runner() as runner, ExitStack() as stack:

        def connected(config):
            settings = parse_config(config).policy.accounts["main"]
            broker = Blocking(connect("main", settings), runner, settings.broker_timeout.total_seconds())
            stack.callback(broker.close)
            if isinstance(broker.broker, CcxtBroker):
                runner.run(broker.broker.prepare())
                # At its usual rate, the throttle would spend seconds on each test.
                broker.broker._exchange.rateLimit = 0.001
            return broker

        yield connected
