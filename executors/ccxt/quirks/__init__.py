"""Where each exchange departs from CCXT's unified interface, by CCXT's id."""

from executors.ccxt.ids import HexIdFormat, IdFormat
from executors.ccxt.quirks import binance, bybit, coinbase, okx
from executors.ccxt.quirks.fields import Permissions, Quirks, StopKind

__all__ = ["QUIRKS", "Permissions", "Quirks", "StopKind", "quirks_of"]

QUIRKS = {
    "alpaca": Quirks(buys_block_sells=True),
    "binance": binance.SPOT,
    "binanceus": binance.US,
    "binanceusdm": binance.FUTURES,
    **dict.fromkeys(("bybit", "bybiteu", "bybitid"), bybit.QUIRKS),
    "coinbase": coinbase.QUIRKS,
    "gate": Quirks(IdFormat(30, prefix="t-")),
    "hyperliquid": Quirks(HexIdFormat()),
    "kraken": Quirks(IdFormat(18)),
    **dict.fromkeys(("okx", "okxus", "myokx"), okx.QUIRKS),
}


def quirks_of(name: str) -> Quirks:
    return QUIRKS.get(name, Quirks())
