"""The simulation's histories at an exchange that takes its fee from what a fill delivers."""

from decimal import ROUND_UP, Decimal

from msgspec.structs import replace

from contracts.orders import Report
from tests.runtime.simulation import History
from tests.runtime.venue import PRICES, RULES, Venue

_RATE, _STEP, _CENT = Decimal("0.002"), Decimal("0.001"), Decimal("0.01")


class CoinVenue(Venue):
    """Half of them show the fee on the order, and the others only in their balances. None lends a coin."""

    def __init__(self, happens, random):
        super().__init__(happens, random)
        self.shows_fees = random.random() < 0.5
        most = None if self.shows_fees else Decimal("0.25")
        rules = replace(RULES, steps=dict.fromkeys(RULES.steps, _STEP), unreported_fee_pct=most)
        self.asset_rules = dict.fromkeys(PRICES, rules)

    def fill(self, ticket, quantity=None, price=None, fee=0):
        order, was = ticket.order, ticket.now
        super().fill(ticket, quantity, price)
        quantity, value = ticket.now.filled_quantity - was.filled_quantity, ticket.now.filled_value - was.filled_value
        coins = (quantity * _RATE).quantize(_STEP) if order.side == "buy" else Decimal(0)
        cash = (value * _RATE).quantize(_CENT, ROUND_UP) if order.side == "sell" else Decimal(0)
        self.trade(order.ticker, -coins, cash)
        if self.shows_fees:
            ticket.reports[-1] = replace(ticket.now, fees=was.fees + cash, fee_quantity=was.fee_quantity + coins)

    def _accept(self, order):
        ticket = super()._accept(order)
        if order.side == "sell" and order.quantity > self.positions.get(order.ticker, 0):
            ticket.reports = [Report("rejected", reason="the coins are not there")]
        return ticket


class Coins(History):
    new_venue, has_corporate_actions = CoinVenue, False
