"""Broker settings. They hold the names of the environment variables with the keys, and never a key."""

import re
from collections.abc import Collection, Iterator
from importlib.metadata import EntryPoint, entry_points
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from gateway.config.endpoints import Url, Variable, is_loopback
from gateway.config.values import Label, Name, Ticker

BUILT_IN = ("paper", "alpaca", "ccxt")
PERPETUAL_VENUES = {"binanceusdm": ("USDT", "USDC"), "bybit": ("USDT",), "hyperliquid": ("USDC",)}
"""Those that have been tested, and the currencies that their perpetuals may settle in."""
_PLUGIN_GROUP = "ordergate.executors"
_ALPACA_PAPER = "https://paper-api.alpaca.markets"
_ALPACA_DATA = "https://data.alpaca.markets"


class AlpacaSettings(Struct, frozen=True, omit_defaults=True):
    base_url: Url = _ALPACA_PAPER
    data_url: Url = _ALPACA_DATA
    key_id_env: Variable = "APCA_API_KEY_ID"
    secret_key_env: Variable = "APCA_API_SECRET_KEY"
    live: bool = False
    symbols: dict[Ticker, Label] = {}
    """Alpaca's name for a ticker, where it differs."""
    bar_feed: Literal["iex", "sip"] = "iex"
    """For stocks. The last 15 minutes of `sip` need a subscription."""
    feed: Literal["iex", "sip", "delayed_sip", "boats", "overnight", "otc"] | None = None
    """For stocks' quotes. Left out, it is `sip` for a key with a subscription, and else `iex`."""

    def faults(self) -> Iterator[str]:
        yield from _url_faults("base_url", self.base_url, self.live, _ALPACA_PAPER)
        yield from _url_faults("data_url", self.data_url, self.live, _ALPACA_DATA)
        yield from _symbol_faults(self.symbols)


class CcxtSettings(Struct, frozen=True, omit_defaults=True):
    exchange: Name
    api_key_env: Variable = "CCXT_API_KEY"
    secret_env: Variable = "CCXT_SECRET"
    live: bool = False
    symbols: dict[Ticker, Label] = {}
    password_env: Variable | None = None
    """For an exchange whose keys have a passphrase."""
    base_url: Url | None = None
    """Takes the place of every host of the exchange."""
    wallet_address_env: Variable = "CCXT_WALLET_ADDRESS"
    private_key_env: Variable = "CCXT_PRIVATE_KEY"
    """Hyperliquid takes these two in place of a key and a secret."""

    def faults(self) -> Iterator[str]:
        if self.base_url is not None:
            yield from _url_faults("base_url", self.base_url, self.live)
        yield from _symbol_faults(self.symbols)

    def perpetual_faults(self, currency: str, tickers: Collection[str]) -> Iterator[str]:
        """Each starts with its key within the account. `tickers` are the listed ones."""
        if (currencies := PERPETUAL_VENUES.get(self.exchange)) is None:
            tested = ", ".join(PERPETUAL_VENUES)
            yield f"ccxt.exchange: perpetuals have not been tested at {self.exchange}; use one of {tested}"
        elif currency not in currencies:
            yield f"currency: perpetuals at {self.exchange} settle in {' or '.join(currencies)}, not {currency}"
        suffix = f"/{currency}:{currency}"
        for ticker, symbol in self.symbols.items():
            coin = re.escape(re.split("[-/]", ticker)[0].removesuffix(currency))
            if not symbol.endswith(suffix):
                yield f"ccxt.symbols.{ticker}: {symbol} is no perpetual in {currency}; one reads BTC{suffix}"
            elif re.fullmatch(f"(10+|1M|K){coin}|{coin}10+", lot := symbol.removesuffix(suffix)):
                yield f"ccxt.symbols.{ticker}: one {lot} is many coins, so sizes would be wrong; list {lot}-{currency}"
        if tickers and not any(it in self.symbols or it.endswith(f"-{currency}") for it in tickers):
            yield (
                f"ccxt.symbols: no instrument names a perpetual; list one such as BTC-{currency}, "
                f'or set symbols = {{ BTC = "BTC{suffix}" }}'
            )


def plugins() -> dict[str, EntryPoint]:
    """The installed executors of third parties. None is imported."""
    return {plugin.name: plugin for plugin in entry_points(group=_PLUGIN_GROUP) if plugin.name not in BUILT_IN}


def _url_faults(key: str, url: str, live: bool, harmless: str | None = None) -> Iterator[str]:
    parts = urlsplit(url)
    if is_loopback(parts.hostname or ""):
        return
    if parts.scheme != "https":
        yield f"{key}: plain http would expose the keys; use https for anything but loopback"
    elif not live and url.rstrip("/") != harmless:
        yield f"{key}: {url} may trade real money; if that is meant, set live = true"


def _symbol_faults(symbols: dict[str, str]) -> Iterator[str]:
    tickers: dict[str, str] = {}
    for ticker, symbol in symbols.items():
        if (first := tickers.setdefault(symbol, ticker)) != ticker:
            yield f"symbols: {first} and {ticker} are both {symbol}; keep one, and make the other its alias"
