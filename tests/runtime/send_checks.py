"""Checks each call to the broker against what really happened, which a store cannot know and a restore cannot undo."""

import asyncio
from decimal import Decimal

_MARGIN, _TICK = Decimal("0.02"), Decimal("0.01")
# `intent_ttl`, the most that two steps of the clock can hide, and a commit.
_LONGEST_WAIT = 3 + 4 + 1


class SendChecks:
    def __init__(self, venue, market, seen):
        self.venue, self.market, self.seen, self.protected_buys = venue, market, seen, {}
        self.admitted_at, self.prices, self.orders_of_key, self.sells, self.resolved = {}, {}, {}, {}, set()

    def forget_what_was_sent(self):
        """The manual promises nothing through a restore where the broker cannot list its orders."""
        self.orders_of_key.clear()
        self.sells.clear()

    def note_admissions(self, model):
        for id in model.orders.keys() - self.admitted_at.keys():
            self.admitted_at[id] = asyncio.get_running_loop().time()

    def check_send(self, order, model):
        self.note_admissions(model)
        placed, waited = model.orders[order.id], asyncio.get_running_loop().time() - self.admitted_at[order.id]
        if placed.is_stop_order:
            self._check_stop_order(order, placed, model)
            return
        assert placed.funded_by or waited <= _LONGEST_WAIT, f"order {order.id} was sent {waited:.0f} s late"
        price = order.price * placed.ratio
        # A short under the bid is sized at the bid, and may still fill as low as its bot allowed.
        self.prices[order.id] = order.limit_price * placed.ratio if order.short and placed.has_limit else price
        is_sound = price in self.market.believable[order.ticker]
        if placed.stop_id:
            assert is_sound, f"a stop sold on an unconfirmed glitch, at {price}"
            self._check_level(placed, price, model)
            self._check_stop(order, placed, model)
            return
        if order.id in model.stops:
            self.protected_buys[order.id] = order.ticker, placed.way
        self._check_replacement(placed, model)
        assert is_sound or placed.has_limit, f"order {order.id} was sized on an unconfirmed glitch, at {price}"
        earlier = self.orders_of_key.setdefault(key := model.key_of(placed.decision_id), {})
        traded = {decision for id, decision in earlier.items() if self.venue.ticket(id)}
        assert traded <= {placed.decision_id}, f"{key} traded twice"
        earlier[order.id] = placed.decision_id

    def check_costs(self):
        for ticket in self.venue.tickets:
            if ticket.order.opens and not ticket.is_overcharged:
                sized = ticket.now.filled_quantity * self.prices[ticket.order.id]
                worse = (ticket.now.filled_value - sized) * (-1 if ticket.order.short else 1)
                assert worse <= sized * _MARGIN, f"entry {ticket.order.id} cost more than its margin allows"

    def _check_replacement(self, placed, model):
        olds = (model.cancelled_with(placed) | set(placed.replaces)) & placed.beside.keys()
        self.seen["replacements sent"] += bool(olds)
        for id in olds:
            assert model.orders[id].ending, "a replacement was sent before the old order was known to be gone"
            is_alike = (model.orders[id].side, model.orders[id].way) == (placed.side, placed.way)
            if id not in self.resolved and (ticket := self.venue.ticket(id)) and is_alike:
                most = placed.beside[id]
                assert not ticket.is_open and _committed(ticket) <= most, "an order and its replacement could both fill"

    def _check_stop_order(self, order, placed, model):
        """It has the level that was last set for its shares."""
        moves = [it for it in placed.moves_when_sent if it > placed.stop_id]
        # A buy that was working when the position's levels were set may have kept its own.
        levels = [model.stops[id].level for id in (placed.stop_id, *moves)]
        last = next((it for it in reversed(levels) if it), None)
        own = levels[0] if placed.stop_id in model.orders else last
        # After a split a level may lie between two ticks, and goes to the one that is further from the market.
        beyond = (placed.way * (it / placed.ratio - order.stop_price) for it in (last, own) if it)
        assert any(0 <= it < _TICK for it in beyond), "a stop order has a level that nobody set"
        assert (order.time_in_force, order.opens) == ("gtc", False)
        self.seen["stop orders sent"] += 1
        self._check_stop(order, placed, model)

    def _check_level(self, placed, price, model):
        stops = [model.stops[id] for id in (placed.stop_id, *placed.moves)]
        # The broker's overpriced fills can start a peak too.
        is_overcharged = any(it.is_overcharged and it.order.ticker == placed.ticker for it in self.venue.tickets)
        way, prices = placed.way, self.market.believable[placed.ticker]
        best = min(prices) if way < 0 else max(prices) * (Decimal("1.3") if is_overcharged else 1)
        is_fixed = any(it.level and way * (price - it.level) <= 0 for it in stops)
        is_trailed = any(it.trail and way * (price - best * it.trail) <= 0 for it in stops)
        is_target = any(it.target and way * (price - it.target) >= 0 for it in stops)
        assert is_fixed or is_trailed or is_target, "a stop fired before its level"
        self.seen["closes at a take-profit"] += is_target
        self.seen["covers by a stop"] += way < 0
        self.seen["sells by a trailing stop"] += not (is_fixed or is_target)
        self.seen["sells by a moved stop"] += bool(placed.moves)

    def _check_stop(self, order, placed, model):
        """A buy's stop sells what it bought. After a `set_exits`, stops sell the position and later protected buys."""
        if placed.moves:
            key, stop = placed.moves[-1], model.stops[placed.moves[-1]]
            later = (id for id, side in self.protected_buys.items() if side == (order.ticker, placed.way))
            most = stop.covers + sum(self._filled(id) - stop.booked.get(id, 0) for id in later)
        else:
            key, most = placed.stop_id, self._filled(placed.stop_id)
        # One that an operator declared absent, and that arrived later, is the operator's mistake.
        earlier = [(self.venue.ticket(id), part) for id, part in self.sells.get(key, ()) if id not in self.resolved]
        sold = sum(min(part, _committed(ticket)) for ticket, part in earlier if ticket)
        assert sold + placed.size <= most, f"the stop of {key} sold twice"
        self.sells.setdefault(key, []).append((order.id, placed.size))
        # A restore may bring back the buy's stop as it was before it was moved.
        if placed.moves and (buy := model.orders.get(placed.stop_id)):
            before = sum(part for _, part in self.sells.get(placed.stop_id, ()))
            self.sells.setdefault(placed.stop_id, []).append((order.id, max(0, buy.quantity - before)))

    def _filled(self, id):
        return ticket.now.filled_quantity if (ticket := self.venue.ticket(id)) else 0


def _committed(ticket):
    """Without what the broker filled beyond the order, or after it had said that the order was over."""
    ending = next((it for it in ticket.reports if it.status not in ("open", "partially_filled")), None)
    return min(ticket.order.quantity, ending.filled_quantity) if ending else ticket.order.quantity
