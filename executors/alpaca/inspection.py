"""What would keep an account at Alpaca from trading, each with its fix."""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from contracts.brokers import Inspection, Obstacle
from executors.alpaca.client import Client
from executors.alpaca.margin import LEAST_EQUITY

_IS_LIVE = {"paper-api.alpaca.markets": False, "api.alpaca.markets": True}
_ASK = "Ask Alpaca's support why."
_BLOCKS = {
    "account_blocked": Obstacle("Alpaca has blocked the account", _ASK),
    "trading_blocked": Obstacle("Alpaca has blocked the account's orders", _ASK),
    "trade_suspended_by_user": Obstacle(
        "trading is suspended in the account's settings", "Turn off suspend_trade in Alpaca's dashboard."
    ),
}


class _Account(Struct, frozen=True):
    status: str
    crypto_status: str | None = None
    account_blocked: bool = False
    trading_blocked: bool = False
    trade_suspended_by_user: bool = False
    shorting_enabled: bool = False
    equity: Decimal | None = None


class _Clock(Struct, frozen=True):
    timestamp: Annotated[datetime, Meta(tz=True)]


async def inspect(trading: Client, *, has_margin: bool) -> Inspection:
    account = await trading.get("/v2/account", _Account)
    clock = await trading.get("/v2/clock", _Clock)
    # A key works at one of the two hosts only. Nothing in a reply says which one a proxy leads to.
    is_live = _IS_LIVE.get(urlsplit(trading.url).hostname or "")
    return Inspection(is_live, clock.timestamp, tuple(_obstacles(account, has_margin)), has_checked_permissions=True)


def _obstacles(account: _Account, has_margin: bool) -> Iterator[Obstacle]:
    if account.status not in ("ACTIVE", "PAPER_ONLY"):
        yield Obstacle(f"the account's status is {account.status[:40]!a}", "Finish what Alpaca's dashboard asks for.")
    yield from (obstacle for flag, obstacle in _BLOCKS.items() if getattr(account, flag))
    if account.crypto_status not in ("ACTIVE", "PAPER_ONLY"):
        fix = "To trade crypto, sign its agreement in Alpaca's dashboard."
        yield Obstacle("crypto is not active on the account", fix, blocks_trading=False)
    if has_margin and not account.shorting_enabled:
        fix = 'Turn off no_shorting in Alpaca\'s dashboard, or use kind = "cash".'
        yield Obstacle("the account may not short", fix, blocks_trading=False)
    if has_margin and (account.equity or 0) < LEAST_EQUITY:
        what = f"shorts and loans need ${LEAST_EQUITY:,} of equity"
        yield Obstacle(what, 'Deposit the rest, or use kind = "cash".', blocks_trading=False)
