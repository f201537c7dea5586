"""What a market takes: its rules for admission, and the last check of an order before it is sent."""

from decimal import Decimal
from typing import NamedTuple

from contracts.amounts import ONE, ZERO, common_step, plain, round_down
from contracts.brokers import AssetRules
from contracts.orders import Order
from executors.ccxt.convert import Record, number
from executors.ccxt.exchange import Exchange
from executors.ccxt.ids import IdFormat
from executors.ccxt.quirks import Quirks, StopKind

_DECIMAL_PLACES, _TICK_SIZE = 2, 4
_BY_COST = "createMarketBuyOrderRequiresPrice"


class Lot(NamedTuple):
    step: Decimal
    least: Decimal
    most: Decimal | None
    most_at_market: Decimal | None
    """Where it is below `most`."""


def lot_of(market: Record, step: Decimal, quirks: Quirks) -> Lot:
    """A market order's own step and minimum bind every order, since an exit has to sell what a limit order bought."""
    amount, at_market = market["limits"].get("amount") or {}, quirks.market_lot(market)
    step = common_step(step, number(at_market.get("step")) or step)
    least = max(number(it.get("min")) for it in (amount, at_market))
    most, most_at_market = number(amount.get("max")) or None, round_down(number(at_market.get("max")), step)
    return Lot(step, least, most, most_at_market if most_at_market and not (most and most <= most_at_market) else None)


def rules_of(exchange: Exchange, market: Record, quirks: Quirks) -> AssetRules | None:
    """A market's steps and limits. None if it is closed, is not spot, or has a precision that no step can express."""
    step, tick = (_step(exchange, market["precision"].get(of)) for of in ("amount", "price"))
    if not market["spot"] or market["active"] is False or not step or not tick:
        return None
    lot, least_value = lot_of(market, step, quirks), number((market["limits"].get("cost") or {}).get("min"))
    return AssetRules(
        {"gtc": lot.step},
        ((ZERO, tick),),
        lot.least,
        lot.most,
        least_value,
        least_value,
        quirks.buys_block_sells,
        stop_orders=quirks.stop_orders(market),
        max_market_quantity=lot.most_at_market,
    )


def reason_not_to_send(exchange: Exchange, order: Order, symbol: str, quirks: Quirks) -> str | None:
    """Why a spot order must not be sent. None if it would go out unchanged."""
    if why := reason_to_change(exchange, order, symbol, quirks.ids, quirks.stop_orders(exchange.markets[symbol])):
        return why
    if order.limit_price is None and order.side == "buy" and not quirks.buys_by_quantity and _may_buy_by_cost(exchange):
        return f"{exchange.id} may read a market buy's quantity as a cost; give a limit_price"
    return None


def reason_to_change(exchange: Exchange, order: Order, symbol: str, ids: IdFormat, stops: StopKind) -> str | None:
    """Why `order` cannot go out as it is in any kind of market, such as that CCXT would round it."""
    if order.time_in_force != "gtc":
        return f"{exchange.id} takes only gtc orders"
    if len(ids.encode(order.id)) > ids.longest:
        return f"{exchange.id} takes client order ids of at most {ids.longest} characters"
    if why := _reason_against_stop(exchange.id, order, stops):
        return why
    if number(exchange.amount_to_precision(symbol, plain(order.quantity))) != order.quantity:
        return f"CCXT would change the quantity {plain(order.quantity)}"
    for name, price in ("limit", order.limit_price), ("stop", order.stop_price):
        if price is not None and number(exchange.price_to_precision(symbol, plain(price))) != price:
            return f"CCXT would change the {name} price {plain(price)}"
    return None


def _reason_against_stop(name: str, order: Order, stops: StopKind) -> str | None:
    """Where CCXT does not know a trigger price it drops it, and the order would trade at once."""
    if order.target_price is not None:
        return f"OCO orders are not placed at {name}"
    if order.stop_price is None:
        return None
    if stops is None:
        return f"stop orders are not placed in this market at {name}"
    if order.opens or order.stop_price <= ZERO:
        return "a stop order must be a close, with a stop price above 0"
    if stops == "stop_limit" and order.limit_price is None:
        return f"a stop order at {name} needs a limit price"
    return None


def _step(exchange: Exchange, precision: object) -> Decimal | None:
    if precision is None or exchange.precisionMode not in (_TICK_SIZE, _DECIMAL_PLACES):
        return None
    return number(precision) if exchange.precisionMode == _TICK_SIZE else ONE.scaleb(-number(precision))


def _may_buy_by_cost(exchange: Exchange) -> bool:
    """Whether the exchange may read a market buy's amount as a cost, which can be so wherever it has this option."""
    features = ((exchange.features or {}).get("spot") or {}).get("createOrder") or {}
    for_orders = exchange.options.get("createOrder")
    options = exchange.options | (for_orders if isinstance(for_orders, dict) else {})
    return _BY_COST in options or bool(features.get("marketBuyRequiresPrice"))
