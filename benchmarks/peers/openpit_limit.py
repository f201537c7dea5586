"""OpenPit with one size limit. It is handed orders that are sized already."""

from collections.abc import Callable, Iterable

import openpit
from openpit.param import AccountId, Price, Side, TradeAmount, Volume
from openpit.pretrade.policies import OrderSizeBrokerBarrier, OrderSizeLimit, build_order_size_limit

from contracts.orders import Order

_SIDES = {"buy": Side.BUY, "sell": Side.SELL}


def admitting(orders: Iterable[Order]) -> Callable[[], int]:
    """A function that builds each order, submits it and counts those that pass."""
    barrier = OrderSizeBrokerBarrier(limit=OrderSizeLimit(max_notional=Volume("1000000")))
    engine = openpit.Engine.builder().no_sync().builtin(build_order_size_limit().broker_barrier(barrier)).build()
    account = AccountId.from_int(1)
    terms = [(openpit.Instrument(it.ticker, "USD"), _SIDES[it.side], str(it.quantity), str(it.price)) for it in orders]

    def admit() -> int:
        passed = 0
        for instrument, side, quantity, price in terms:
            operation = openpit.OrderOperation(
                instrument=instrument,
                account_id=account,
                side=side,
                trade_amount=TradeAmount.quantity(quantity),
                price=Price(price),
            )
            if (result := engine.execute_pre_trade(order=openpit.Order(operation=operation))).ok:
                result.reservation.commit()
                passed += 1
        return passed

    return admit
