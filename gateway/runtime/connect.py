"""Finds the executor that an account names, and gives it its keys."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from contracts.amounts import own_arithmetic
from executors.alpaca import AlpacaBroker
from executors.ccxt import CcxtBroker, PerpetualBroker
from executors.keys import read_key
from executors.protocol import Broker, BrokerError
from executors.symbols import PerpetualSymbols, Symbols
from gateway.config import AccountSettings, Policy
from gateway.config.brokers import BUILT_IN, AlpacaSettings, plugins

_SIGNED_BY_WALLET = frozenset({"hyperliquid"})


def connect(name: str, settings: AccountSettings) -> Broker:
    """Build the account's executor, without calling it. Raises `BrokerError`, naming the fix, if that fails."""
    # A paper account calls a broker only for quotes.
    executor = ("ccxt" if settings.ccxt else "alpaca") if settings.is_paper else settings.executor
    with _naming_account(name):
        return _FACTORIES.get(executor, _plugin)(settings)


async def check_connections(policy: Policy) -> None:
    """Raise `BrokerError` if any account's executor lacks a key or a package. No broker is called."""
    for name, settings in policy.accounts.items():
        if settings.connection:
            broker = connect(name, settings)
            with _naming_account(name):
                if isinstance(broker, CcxtBroker):
                    await broker.prepare()
                await asyncio.wait_for(broker.close(), settings.broker_timeout.total_seconds())


@contextmanager
def _naming_account(account: str) -> Iterator[None]:
    try:
        with own_arithmetic():
            yield
    except BrokerError as error:
        raise BrokerError(f"accounts.{account}: {error}") from None
    except Exception as error:
        # A third party's message may quote a key.
        raise BrokerError(f"accounts.{account}: its executor failed to start ({type(error).__name__})") from None


def _alpaca(settings: AccountSettings) -> Broker:
    alpaca = settings.alpaca or AlpacaSettings()
    return AlpacaBroker(
        base_url=alpaca.base_url,
        data_url=alpaca.data_url,
        key_id=read_key(alpaca.key_id_env),
        secret_key=read_key(alpaca.secret_key_env),
        symbols=Symbols(alpaca.symbols, settings.currency),
        timeout=settings.broker_timeout.total_seconds(),
        has_margin=settings.accounting.carries_shorts,
        bar_feed=alpaca.bar_feed,
        feed=alpaca.feed,
    )


def _ccxt(settings: AccountSettings) -> Broker:
    if (ccxt := settings.ccxt) is None:
        raise BrokerError("its ccxt table is missing")
    is_perpetual, timeout = settings.accounting.is_isolated, settings.broker_timeout.total_seconds()
    variables = {"apiKey": ccxt.api_key_env, "secret": ccxt.secret_env, "password": ccxt.password_env}
    if is_perpetual and ccxt.exchange in _SIGNED_BY_WALLET:
        variables = {"walletAddress": ccxt.wallet_address_env, "privateKey": ccxt.private_key_env}
    keys = {} if settings.is_paper else {key: read_key(it) for key, it in variables.items() if it}
    if not is_perpetual:
        symbols = Symbols(ccxt.symbols, settings.currency)
        return CcxtBroker(
            ccxt.exchange, keys=keys, live=ccxt.live, base_url=ccxt.base_url, symbols=symbols, timeout=timeout
        )
    return PerpetualBroker(
        ccxt.exchange,
        keys=keys,
        live=ccxt.live,
        base_url=ccxt.base_url,
        symbols=PerpetualSymbols(ccxt.symbols, settings.currency),
        timeout=timeout,
        # Only paper works funding out from a rate. A venue says what it took.
        funding_interval=settings.funding_interval if settings.is_paper else None,
    )


def _plugin(settings: AccountSettings) -> Broker:
    if (plugin := plugins().get(settings.executor)) is None:
        known = ", ".join([*BUILT_IN, *sorted(plugins())])
        raise BrokerError(f"nothing installed provides the executor {settings.executor}; there are {known}")
    broker: Broker = plugin.load()(dict(settings.options))
    return broker


_FACTORIES: dict[str, Callable[[AccountSettings], Broker]] = {"alpaca": _alpaca, "ccxt": _ccxt}
