"""The simulation's histories with `exits_at = "broker"`, at a venue that holds stop orders."""

import asyncio
from decimal import Decimal

from msgspec.structs import replace

from contracts.orders import Report
from tests.runtime.final_checks import check_recovery, eventually
from tests.runtime.market import cents

_OFFERS = [{"stop_orders": "stop"}, {"stop_orders": "stop", "has_oco": True}, {"stop_orders": "stop_limit"}]
# Longer than the pause after two refusals in a row, and then after three.
_SECONDS_TO_REST = 90
_TICK = Decimal("0.01")


def way_of(order):
    return -1 if order.short else 1


class HoldsStops:
    """For a `Venue`. A stop is triggered by the true price, whatever the feed says and with no gateway running."""

    def __init__(self, happens, random=None):
        super().__init__(happens, random)
        self.triggered = set()
        if random:
            self.offer(**random.choice(_OFFERS), buys_block_sells=random.random() < 0.4)

    def offer(self, **rules):
        self.asset_rules = {ticker: replace(it, **rules) for ticker, it in self.asset_rules.items()}

    def stops(self, ticker=None):
        return [it for it in self.tickets if it.is_open and it.order.stop_price and ticker in (None, it.order.ticker)]

    def _accept(self, order):
        """Where buys block sells, a plain stop and an entry cannot both be open. An OCO is exempt."""
        others = [it.order for it in self.tickets if it.is_open and it.order.ticker == order.ticker]
        ticket = super()._accept(order)
        if self.asset_rules[order.ticker].buys_block_sells and ticket.is_open:
            pairs = [(order, it) for it in others] + [(it, order) for it in others]
            if any(one.opens and other.stop_price and not other.target_price for one, other in pairs):
                ticket.reports = [Report("rejected", reason="a stop could cross it")]
        return ticket

    def _fill_somehow(self, ticket):
        order, way = ticket.order, way_of(ticket.order)
        if order.stop_price and order.ticker not in self.closed:
            price = self.market.prices[order.ticker]
            if way * (price - order.stop_price) <= 0 or (
                order.target_price and way * (price - order.target_price) >= 0
            ):
                self.triggered.add(order.id)
            if order.id not in self.triggered:
                return
        super()._fill_somehow(ticket)


def holding_stops(venue):
    return type(f"{venue.__name__}WithStops", (HoldsStops, venue), {})


class _SetsStopsOften:
    """For `Bots`. A long's take-profit is out of reach, and is there to make its order an OCO."""

    def __init__(self, history):
        super().__init__(history)
        self.moves[self._move_exits] = 4

    def _stop(self, ticker, chance, *more):
        levels = super()._stop(ticker, max(chance, 0.8), *more)
        is_long = Decimal(levels.get("stop_loss", "Infinity")) < self.market.prices[ticker]
        return levels | {"take_profit": "900%"} if is_long and self.random.random() < 0.5 else levels


def with_stop_orders(base):
    class WithStopOrders(base):
        base_settings = f'exits_at = "broker"\n{base.base_settings}'
        new_venue = holding_stops(base.new_venue)
        new_bots = type("StoppingBots", (_SetsStopsOften, base.new_bots), {})

        async def _check_stops(self):
            await eventually(self, _check_in_step, _SECONDS_TO_REST, self.operator.look)
            self.seen["stops at the broker at the end"] += len(self.venue.stops())
            if self.venue.stops() and self.random.random() < 0.5:
                await _fall_while_down(self)
            await super()._check_stops()

    return WithStopOrders


def _check_in_step(history):
    """From the venue's own records: no stop is left over, none is missing, and none could sell what is not there."""
    venue, account = history.venue, history.account
    for ticker, rules in venue.asset_rules.items():
        ratio, resting = history.model.ratio(ticker), venue.stops(ticker)
        working = [it for it in venue.open_tickets if it.order.ticker == ticker and not it.order.stop_price]
        free = abs(venue.positions.get(ticker, 0)) - sum(_left(it) for it in working if not it.order.opens)
        exits = [it for it in account.exits.values() if it.ticker == ticker and it.stop_loss]
        for it in resting:
            armed = account.exits.get(history.model.orders[it.order.id].stop_id)
            is_alike = armed and abs(armed.stop_loss - it.order.stop_price / ratio) < _TICK
            assert is_alike and _left(it) * ratio <= armed.quantity, (
                "a stop rests for an exit that is gone or has changed"
            )
        assert (held := sum(map(_left, resting))) <= max(free, 0), (
            f"the stops on {ticker} could sell more than is there"
        )
        is_blocked = rules.buys_block_sells and any(it.order.opens for it in working)
        if not (is_blocked or any(it.held_by or it.order_id for it in exits)):
            # The gateway keeps each part of a share.
            step = rules.steps["gtc"]
            whole = min(free * ratio // step, sum(it.quantity // step for it in exits)) * step
            assert held * ratio >= whole, f"a stop on {ticker} is not at the broker"


async def _fall_while_down(history):
    """The gateway is down while a price passes a stop. The broker sells, and the gateway finds that out."""
    ticket = history.random.choice(history.venue.stops())
    order = ticket.order
    history.may_restart.clear()
    history.stop_node()
    await asyncio.sleep(1)
    price = cents(order.stop_price * (1 - way_of(order) * Decimal("0.01")))
    history.market.move(order.ticker, price / history.market.prices[order.ticker])
    history.venue.fill_marketable(entries=False)
    history.seen["stops that sold while the gateway was down"] += ticket.now.status == "filled"
    history.may_restart.set()

    def check_booked(_):
        assert history.model.orders[order.id].quantity == ticket.now.filled_quantity, "a stop's fill was not booked"

    await eventually(history, check_booked, _SECONDS_TO_REST, entries=False)
    await check_recovery(history)


def _left(ticket):
    return ticket.order.quantity - ticket.now.filled_quantity
