"""Checks each call to the broker against what really happened, which a store cannot know and a restore cannot undo."""

import asyncio
from decimal import Decimal

_MARGIN = Decimal("1.02")
# `intent_ttl`, the most that two steps of the clock can hide, and a commit.
_LONGEST_WAIT = 3 + 4 + 1


class SendChecks:
    def __init__(self, venue, market):
        self.venue, self.market = venue, market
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
        assert placed.funded_by or waited <= _LONGEST_WAIT, f"order {order.id} was sent {waited:.0f} s late"
        self.prices[order.id] = price = Decimal(model.admitted()[order.id]["price"])
        is_sound = price in self.market.believable[order.ticker]
        if placed.stop_id:
            assert is_sound, f"a stop sold on an unconfirmed glitch, at {price}"
            assert price <= model.orders[placed.stop_id].stop_loss, "a stop sold above its level"
            self._check_stop(order, placed.stop_id)
            return
        assert is_sound or placed.has_limit, f"order {order.id} was sized on an unconfirmed glitch, at {price}"
        earlier = self.orders_of_key.setdefault(key := model.key_of(placed.decision_id), {})
        traded = {decision for id, decision in earlier.items() if self.venue.ticket(id)}
        assert traded <= {placed.decision_id}, f"{key} traded twice"
        earlier[order.id] = placed.decision_id

    def check_costs(self):
        for ticket in self.venue.tickets:
            if ticket.order.side == "buy" and not ticket.is_overcharged:
                most = ticket.now.filled_quantity * self.prices[ticket.order.id] * _MARGIN
                assert ticket.now.filled_value <= most, f"buy {ticket.order.id} cost more than its margin allows"

    def _check_stop(self, order, stop_id):
        earlier = self.sells.setdefault(stop_id, [])
        # One that an operator declared absent, and that arrived later, is the operator's mistake.
        tickets = [ticket for id in earlier if id not in self.resolved and (ticket := self.venue.ticket(id))]
        bought = self.venue.ticket(stop_id).now.filled_quantity
        assert sum(map(_committed, tickets)) + order.quantity <= bought, f"the stop of {stop_id} sold twice"
        earlier.append(order.id)


def _committed(ticket):
    """Without what the broker filled beyond the order, or after it had said that the order was over."""
    ending = next((it for it in ticket.reports if it.status not in ("open", "partially_filled")), None)
    return min(ticket.order.quantity, ending.filled_quantity) if ending else ticket.order.quantity
