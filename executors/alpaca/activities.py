"""An account's activities other than trades: cash that came or went, and corporate actions that moved its shares."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated

from msgspec import Meta, Struct

from contracts.amounts import ZERO
from contracts.brokers import Payment, PaymentType
from contracts.corporate_actions import ActionType, CorporateAction
from executors.alpaca.client import Client
from executors.protocol import BrokerError
from executors.symbols import Symbols

_A_PAGE = 100
_MOST_PAGES = 20
# CFEE is left out: a crypto fee is booked from the balance, hours before it is listed.
_PAYMENT_TYPES: dict[str, PaymentType] = {
    **dict.fromkeys(("DIV", "DIVCGL", "DIVCGS", "DIVROC", "DIVTXEX", "CGD", "SPLIT"), "dividend"),
    **dict.fromkeys(("DIVFEE", "DIVFT", "DIVNRA", "DIVTW", "INTNRA", "INTTW", "FEE", "PTC", "PTR"), "fee"),
    **dict.fromkeys(("CSD", "CSW", "JNLC"), "transfer"),
    "INT": "interest",
}
_CRYPTO_FEE = "Coin Pair Transaction Fee"
# A SPLIT gives quantities and no ratio, so without its announcement it cannot be applied.
_ACTION_TYPES: dict[str, ActionType] = {
    "MA": "merger",
    "NC": "renaming",
    "SPIN": "spin_off",
    "SPLIT": "other",
    "REORG": "other",
}


class _Activity(Struct, frozen=True):
    id: str
    activity_type: str
    activity_sub_type: str | None = None
    status: str = "executed"
    created_at: Annotated[datetime, Meta(tz=True)] | None = None
    net_amount: Decimal | None = None
    currency: str | None = None
    symbol: str | None = None
    qty: Decimal | None = None
    description: str | None = None


async def payments(trading: Client, symbols: Symbols, since: datetime, *, has_margin: bool) -> list[Payment]:
    found = []
    for time, it in await _listed(trading, _PAYMENT_TYPES, since):
        if it.net_amount and it.currency in (None, "", symbols.currency) and _CRYPTO_FEE not in (it.description or ""):
            is_loan = has_margin and it.activity_sub_type == "MGN"
            # A split's cash is for a part of a share, and must not settle a dividend that is due on its ticker.
            ticker = symbols.ticker(it.symbol) if it.symbol and it.activity_type != "SPLIT" else ""
            kind = "financing" if is_loan else _PAYMENT_TYPES[it.activity_type]
            found.append(Payment(it.id, time, ticker, it.net_amount.copy_negate(), kind))
    return found


async def account_actions(trading: Client, symbols: Symbols, since: datetime) -> list[CorporateAction]:
    """Shares that leave come first, so that each names the ticker that they became."""
    rows = [row for row in await _listed(trading, _ACTION_TYPES, since) if row[1].activity_sub_type != "CNC"]
    return list(_actions(sorted(rows, key=lambda row: row[1].qty or ZERO), symbols))


def _actions(rows: list[tuple[datetime, _Activity]], symbols: Symbols) -> Iterator[CorporateAction]:
    for time, it in rows:
        alike = (other for at, other in rows if (at.date(), other.activity_type) == (time.date(), it.activity_type))
        others = {other.symbol for other in alike if other.symbol and other.symbol != it.symbol}
        kind = _ACTION_TYPES[it.activity_type]
        new = symbols.ticker(others.pop()) if len(others) == 1 and kind != "other" else None
        if it.symbol:
            note = f"Alpaca lists a {it.activity_type} activity, and has announced nothing"
            ticker = symbols.ticker(it.symbol)
            yield CorporateAction(f"alpaca:{it.id}", kind, ticker, effective=time, note=note, new_ticker=new)


async def _listed(trading: Client, types: Collection[str], since: datetime) -> list[tuple[datetime, _Activity]]:
    after = f"{since.astimezone(UTC) - timedelta(seconds=1):%Y-%m-%dT%H:%M:%SZ}"
    query = {"activity_types": ",".join(types), "after": after, "direction": "asc", "page_size": str(_A_PAGE)}
    listed: list[_Activity] = []
    for _ in range(_MOST_PAGES):
        listed += (page := await trading.get("/v2/account/activities", list[_Activity], query))
        if len(page) < _A_PAGE:
            standing = (it for it in listed if it.status == "executed" and it.activity_type in types)
            return [(it.created_at, it) for it in standing if it.created_at and it.created_at >= since]
        query["page_token"] = page[-1].id
    raise BrokerError(f"the account has {len(listed)} activities or more to list, which is too many")
