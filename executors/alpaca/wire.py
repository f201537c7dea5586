"""Alpaca's JSON for accounts, assets and quotes, and its conversion to the gateway's types."""

from datetime import datetime, time
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from contracts.actions import TimeInForce
from contracts.amounts import ONE, ZERO
from contracts.brokers import AssetRules, Holding, Hours

_FRACTION = Decimal("1e-9")
_STOCK_TICKS = ((ZERO, Decimal("0.0001")), (ONE, Decimal("0.01")))
_REGULAR_HOURS = Hours("America/New_York", time(9, 30), time(16))
_SMALLEST_BUY = ONE
_SMALLEST_CRYPTO_BUY, _LARGEST_CRYPTO_ORDER = Decimal(10), Decimal(200_000)
# The first tier's taker fee, and room for each execution's to be rounded up.
_LARGEST_CRYPTO_FEE_PCT = Decimal("0.26")


class ErrorBody(Struct, frozen=True):
    message: str


class Account(Struct, frozen=True):
    cash: Decimal
    currency: str = "USD"


class MarginAccount(Struct, frozen=True):
    shorting_enabled: bool = False
    equity: Decimal | None = None


class Position(Struct, frozen=True):
    symbol: str
    asset_class: str
    qty: Decimal
    side: Literal["long", "short"]
    avg_entry_price: Decimal

    def order_symbol(self, currency: str) -> str:
        """The symbol as orders spell it: BTC/USD for the position BTCUSD."""
        if self.asset_class == "crypto" and "/" not in self.symbol and self.symbol.endswith(currency):
            return f"{self.symbol.removesuffix(currency)}/{currency}"
        return self.symbol

    def holding(self) -> Holding:
        return Holding(self.qty.copy_abs().copy_negate() if self.side == "short" else self.qty, self.avg_entry_price)


class AssetSymbol(Struct, frozen=True):
    symbol: str


class Asset(Struct, frozen=True):
    symbol: str
    status: str
    tradable: bool
    fractionable: bool
    kind: str = field(name="class")
    min_order_size: Decimal = ZERO
    min_trade_increment: Decimal | None = None
    price_increment: Decimal | None = None

    def rules(self) -> AssetRules | None:
        if not self.tradable or self.status != "active":
            return None
        if self.kind == "us_equity":
            steps: dict[TimeInForce, Decimal] = {"day": _FRACTION if self.fractionable else ONE, "gtc": ONE}
            return AssetRules(
                steps,
                _STOCK_TICKS,
                min_buy_notional=_SMALLEST_BUY,
                buys_block_sells=True,
                stop_orders="stop",
                has_oco=True,
                stop_hours=_REGULAR_HOURS,
            )
        if self.kind == "crypto" and self.min_trade_increment and self.price_increment:
            return AssetRules(
                {"gtc": self.min_trade_increment},
                ((ZERO, self.price_increment),),
                self.min_order_size,
                min_buy_notional=_SMALLEST_CRYPTO_BUY,
                buys_block_sells=True,
                stop_orders="stop_limit",
                max_notional=_LARGEST_CRYPTO_ORDER,
                unreported_fee_pct=_LARGEST_CRYPTO_FEE_PCT,
            )
        return None


class MarginAsset(Asset, frozen=True):
    """With the fields that only a margin account reads."""

    marginable: bool = False
    shortable: bool = False
    borrow_status: str | None = None
    easy_to_borrow: bool = False
    margin_requirement_long: Decimal | None = None
    margin_requirement_short: Decimal | None = None

    @property
    def needs_no_locate(self) -> bool:
        """`easy_to_borrow` is deprecated, and counts only where its successor is missing."""
        return self.easy_to_borrow if self.borrow_status is None else self.borrow_status == "easy_to_borrow"


class LatestQuote(Struct, frozen=True):
    """A price of 0 means that there is none."""

    bid: Decimal = field(name="bp")
    ask: Decimal = field(name="ap")
    time: Annotated[datetime, Meta(tz=True)] = field(name="t")


class LatestQuotes(Struct, frozen=True):
    quotes: dict[str, LatestQuote]
