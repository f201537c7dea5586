"""Binance: spot, Binance.US and USD-M futures."""

from functools import partial

from executors.ccxt.convert import Record
from executors.ccxt.exchange import Exchange
from executors.ccxt.history import DAY, Listing, past_orders
from executors.ccxt.ids import IdFormat
from executors.ccxt.quirks.fields import Permissions, Quirks, StopKind, is_spot, skip_currencies

FUTURES_LISTING = Listing(("fetch_orders",), 1000, 7 * DAY, 90 * DAY)
_SPOT_LISTING = Listing(("fetch_orders",), 1000, DAY, 90 * DAY, has_latest=True)
_SPOT_IDS = IdFormat(cancelled="c")
_STOP_TYPES: dict[str, StopKind] = {"STOP_LOSS": "stop", "STOP_LOSS_LIMIT": "stop_limit"}


def _adapt(exchange: Exchange) -> None:
    skip_currencies(exchange)
    # CCXT picks the error codes by host name, so behind `base_url` a refusal would read as unknown.
    exchange.exceptions["exact"] |= exchange.exceptions["spot" if is_spot(exchange) else "linear"]["exact"]


def _market_lot(market: Record) -> Record:
    """CCXT leaves out the step. A figure of 0 is switched off."""
    lot: Record = next((it for it in market["info"]["filters"] if it["filterType"] == "MARKET_LOT_SIZE"), {})
    return {"min": lot.get("minQty"), "max": lot.get("maxQty"), "step": lot.get("stepSize")}


def _stop_orders(market: Record) -> StopKind:
    return next((kind for name, kind in _STOP_TYPES.items() if name in market["info"]["orderTypes"]), None)


async def _permissions(exchange: Exchange) -> Permissions | None:
    """The account's own `canTrade` says nothing of the key, and the practice hosts lack this endpoint."""
    if "sapi" not in exchange.urls["api"]:
        return None
    key = await exchange.sapiGetAccountApiRestrictions()
    can_trade = key["enableSpotAndMarginTrading" if is_spot(exchange) else "enableFutures"]
    return Permissions(can_trade is True, key["enableWithdrawals"] is True)


SPOT = Quirks(
    _SPOT_IDS,
    options={"fetchMargins": False},
    adapt=_adapt,
    market_lot=_market_lot,
    stop_orders=_stop_orders,
    past_orders=partial(past_orders, _SPOT_LISTING),
    permissions=_permissions,
)
US = Quirks(_SPOT_IDS, market_lot=_market_lot, past_orders=SPOT.past_orders)
FUTURES = Quirks(
    adapt=_adapt, market_lot=_market_lot, past_orders=partial(past_orders, FUTURES_LISTING), permissions=_permissions
)
