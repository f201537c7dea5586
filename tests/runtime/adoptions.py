"""Checks each adoption against the broker's own records, since it would also cover up any mistake of the gateway's."""

from collections import Counter
from decimal import Decimal

from tests.runtime.venue import CASH, PRICES


class AdoptionChecks:
    def __init__(self, venue, seen):
        self.venue, self.seen = venue, seen
        self.settled = {}
        """By order: what it had filled, where an adoption took that in and the order's own record does not show it."""
        self._adopted = Counter()
        """The surprises that the books hold."""
        self._in_doubt = set()
        """The tickers, and `CASH`, that may drift for a reason that the manual gives."""

    def is_outstanding(self, ticker):
        """Whether its position has changed at the broker in a way that the books have yet to adopt."""
        return self.venue.surprises[ticker] > self._adopted[ticker]

    def note_restore(self):
        self.venue.surprises.update([CASH, *PRICES])

    def note_clock_step(self):
        """Only its time tells whether a payment, or a fee that orders do not show, is in a balance that was adopted."""
        if hasattr(self.venue, "payments"):
            self._in_doubt.add(CASH)
        self._in_doubt |= self._with_unreported_fees()

    def _with_unreported_fees(self):
        return {ticker for ticker, it in self.venue.asset_rules.items() if it.unreported_fee_pct}

    def check(self, model, event, positions):
        """`model` has the books from just before it."""
        differing = {it for it in PRICES if positions[it] != model.positions[it]}
        if event["by"] != "ada" and model.adoptions:
            self._in_doubt |= differing  # A part of a share, which is put down to a split.
            return
        cash = Decimal(event["cash"]) + sum(Decimal(it.get("margin", 0)) for it in event["positions"].values())
        reading = self.venue.readings[cash, frozenset(positions.items())]
        causes = self._in_doubt.union(reading.surprises - self._adopted, self._taken_for_fees())
        if model.awaits_resume:
            causes |= self._with_unreported_fees()  # No shortfall is taken for a fee until then.
        causes |= self._settle(model, reading.fills, differing, is_surprised=bool(causes))
        if model.adoptions:
            is_explained = causes or reading.has_unlisted_payment or model.has_cash_of(event)
            assert differing <= causes and is_explained, "the books drifted, and nothing had happened"
        self._adopted = reading.surprises
        if len(self.venue.settled) > reading.payments:
            self._in_doubt.add(CASH)  # It came just after the balance was read, and may be taken to be in it.

    def _taken_for_fees(self):
        """The tickers of fills that the broker did not report when asked, and that are small enough to be a fee."""
        for it in self.venue.tickets:
            pct = self.venue.asset_rules[ticker := it.order.ticker].unreported_fee_pct or 0
            traded = sum(each.now.filled_quantity for each in self.venue.tickets if each.order.ticker == ticker)
            if 0 < it.misreported <= traded * pct / 100:
                yield ticker

    def _settle(self, model, fills, differing, is_surprised):
        """Returns the tickers with a fill that the books lack. The gateway must have asked about each of its own."""
        lacking = [(it, filled, model.orders.get(it.order.id)) for it, filled in fills]
        lacking = [
            (it, filled, placed)
            for it, filled, placed in lacking
            if filled > max(placed.quantity if placed else 0, self.settled.get(it.order.id, 0))
        ]
        for ticket, filled, placed in lacking:
            id, ticker = ticket.order.id, ticket.order.ticker
            # Something else may have left the position as the books have it, so that nothing points to the order.
            is_hidden = ticker not in differing and (is_surprised or len(lacking) > 1)
            assert not placed or ticket.misreported >= filled or is_hidden, f"nobody asked about the fill of order {id}"
            self.settled[id] = filled
            self.seen["fill settled by an adoption" if placed else "lost order adopted"] += 1
            if placed:
                self._in_doubt.add(ticker)  # The broker may yet report it.
        return {ticket.order.ticker for ticket, _, _ in lacking}
