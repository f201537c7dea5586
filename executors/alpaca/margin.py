"""Alpaca's terms for a margin account: what can be shorted, and the maintenance margin at a price."""

from decimal import ROUND_UP, Decimal

from msgspec.structs import replace

from contracts.amounts import HUNDRED, ONE
from contracts.brokers import AssetRules
from executors.alpaca.wire import MarginAccount, MarginAsset

LEAST_EQUITY = Decimal(2000)
# From each price upwards: the percentage of a position's value, and the dollars a share if that is more.
_LONG = (("0", "100", "0"), ("2.5", "50", "0"), ("6.01", "30", "0"))
_SHORT = (("0", "100", "2.5"), ("5", "30", "5"))


def with_margin(rules: AssetRules, asset: MarginAsset, account: MarginAccount, price: Decimal | None) -> AssetRules:
    if asset.kind != "us_equity":
        return replace(rules, maintenance_margin_pct=HUNDRED)
    may_short = account.shorting_enabled and (account.equity or 0) >= LEAST_EQUITY
    long = _maintenance(asset.margin_requirement_long, _LONG, price)
    return replace(
        rules,
        short_step=ONE if may_short and asset.shortable and asset.needs_no_locate else None,
        maintenance_margin_pct=long if asset.marginable else max(long, HUNDRED),
        short_maintenance_margin_pct=_maintenance(asset.margin_requirement_short, _SHORT, price),
    )


def _maintenance(stated: Decimal | None, table: tuple[tuple[str, str, str], ...], price: Decimal | None) -> Decimal:
    """The asset's own figure or the table's, whichever is more. With neither, nothing is lent."""
    if not price:
        return stated or HUNDRED
    _, percent, a_share = next(map(Decimal, row) for row in reversed(table) if price >= Decimal(row[0]))
    return max(stated or percent, percent, (a_share * HUNDRED / price).to_integral_value(ROUND_UP))
